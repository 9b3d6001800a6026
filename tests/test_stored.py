"""Containers that earlier releases wrote must open in every later one. Never regenerate them."""

import numpy as np

from command import ROOT, refuse, succeed

VERSION_1 = ROOT / "tests" / "stored" / "container-1.bin"
# With a description, options, an entry and machine code for a build that is gone.
DESCRIBED = ROOT / "tests" / "stored" / "container-1-described.bin"
# From the builder: HLO text with our own ops, and shardings on its ports.
BUILT = ROOT / "tests" / "stored" / "container-1-built.bin"


def test_a_described_container_runs_with_or_without_trust():
    assert "s32[3] 1 8 27" in succeed("run", DESCRIBED)
    assert "s32[3] 1 8 27" in succeed("run", DESCRIBED, "--trust-code")
    assert '"lift_constants": true' in succeed("inspect", DESCRIBED)


def test_a_built_container_keeps_its_shardings(tmp_path):
    assert "f32[2,2] 0 2 4 6" in succeed("run", BUILT, "--device", "host-2", ramp(tmp_path))
    succeed("compile", BUILT, "--device", "host-2", "-o", tmp_path / "again")
    described = succeed("inspect", tmp_path / "again")
    assert "x, in shards of f32[2,1]" in described
    assert "f32[2,2], in shards of f32[1,2]" in described


def ramp(folder):
    np.save(folder / "x.npy", np.arange(4, dtype=np.float32).reshape(2, 2))
    return folder / "x.npy"


def test_version_1_runs():
    assert "s32[3] 1 4 9" in succeed("run", VERSION_1)
    assert "no description" in succeed("inspect", VERSION_1)


def test_a_damaged_container_is_refused(tmp_path):
    damaged = tmp_path / "damaged.bin"
    damaged.write_bytes(VERSION_1.read_bytes().replace(b"{1, 2, 3}", b"{1, 2, 4}"))
    assert "damaged" in refuse("run", damaged).removeprefix(f"systolic: {damaged}")
