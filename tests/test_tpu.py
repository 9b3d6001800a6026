"""What a virtual TPU is made of, and what it computes."""

import csv
import json
import re
import sys

import numpy as np
import pytest

from command import ROOT, refuse, succeed

MEASURED = ROOT.parent / "shared/tpu/measured.csv"
UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


def describe(name):
    return json.loads(succeed("devices", "--json", "--device", name))


def measured(kind):
    if not MEASURED.is_file():
        pytest.skip(f"{MEASURED} is missing")
    with MEASURED.open() as file:
        rows = [row for row in csv.DictReader(file) if row["kind"] == kind]
    assert rows
    return rows


@pytest.mark.parametrize(
    ("name", "kind", "topology", "chips", "devices", "links"),
    [
        ("v2-8", "TPU v2", "2x2 mesh", 4, 8, 4),
        ("V3-2048", "TPU v3", "32x32 torus", 1024, 2048, 2048),
        ("v4-8", "TPU v4", "2x2x1 mesh", 4, 4, 4),
        ("v4-32", "TPU v4", "2x2x4 mesh", 16, 16, 28),
        ("v4-384", "TPU v4", "4x4x12 torus", 192, 192, 576),
        ("v5e-1", "TPU v5 lite", "1x1 mesh", 1, 1, 0),
        ("v5litepod-16", "TPU v5 lite", "4x4 mesh", 16, 16, 24),
        ("v5e-128", "TPU v5 lite", "8x16 cylinder", 128, 128, 240),
        ("v5p:4X4x8", "TPU v5", "4x4x8 torus", 128, 128, 384),
        ("v5p-17920", "TPU v5", "16x20x28 torus", 8960, 8960, 26880),
        ("2xv6e-256", "TPU v6 lite", "16x16 torus", 512, 512, 512),
        ("tpu7x-8", "TPU7x", "2x2x1 mesh", 4, 8, 4),
        ("7x-2", "TPU7x", "1x1x1 mesh", 1, 2, 0),
    ],
)
def test_names(name, kind, topology, chips, devices, links):
    info = describe(name)
    assert (info["chip"]["kind"], info["topology"], info["chips"]) == (kind, topology, chips)
    places = {(d["slice"], *d["coords"], d["core_on_chip"]) for d in info["devices"]}
    assert (len(places), len(info["links"])) == (devices, links)


@pytest.mark.parametrize(
    "name", ["v5e", "v5e-0", "v5e-12", "v5e-512", "v4-1", "v5e:32x2", "v5p:4x", "v4-99999999999"]
)
def test_bad_names(name):
    assert f"there is no slice {name}" in refuse("devices", "--device", name)


def custom(tmp_path, topology, **chip):
    path = tmp_path / "slice.json"
    path.write_text(json.dumps({"chip": chip, "topology": topology}))
    return path


@pytest.mark.parametrize(
    ("topology", "links"),
    [
        ({"kind": "line", "chips": 8}, 7),
        ({"kind": "ring", "chips": 8}, 8),
        ({"kind": "mesh", "dims": [2, 4]}, 10),
        ({"kind": "torus", "dims": [3, 3, 3]}, 81),
        ({"kind": "tree", "chips": 13, "arity": 3}, 12),
        ({"kind": "hypercube", "chips": 16}, 32),
        ({"kind": "graph", "chips": 3, "links": [[0, 2], [2, 1]]}, 2),
    ],
)
def test_custom_slices(tmp_path, topology, links):
    info = describe(custom(tmp_path, topology, hbm_bytes=2**20))
    assert (len(info["links"]), info["chip"]["usable_hbm_bytes"]) == (links, 2**20)


def test_faulty_custom_slices(tmp_path):
    def fault(topology, **chip):
        return refuse("devices", "--device", custom(tmp_path, topology, **chip))

    ring = {"kind": "ring", "chips": 4}
    assert 'no setting "hbm"' in fault(ring, hbm=1)
    assert '"hbm_rate" to be a number' in fault(ring, hbm_rate=0)
    assert "to chip 2" in fault({"kind": "graph", "chips": 3, "links": [[0, 1]]})
    assert "more than" in fault({"kind": "mesh", "dims": [2**20] * 3})


def test_usable_hbm():
    for row in measured("usable_hbm"):
        usable = describe(f"{row['chip']}:1x1")["chip"]["usable_hbm_bytes"]
        assert f"{usable / 2**30:.2f}" == row["value"]


def test_padded_sizes():
    for row in measured("padded_size"):
        program = f"ENTRY e {{\n p = {row['spec']} parameter(0)\n ROOT r = () tuple()\n}}"
        device = row["chip"].replace("unstated", "v3") + ":1x1"
        report = json.loads(succeed("estimate", "-", "--json", "--device", device, input=program))
        size = report["hbm_bytes"] / UNITS[row["unit"]]
        assert f"{size:.{len(row['value'].partition('.')[2])}f}" == row["value"], row["spec"]


def multiply(tmp_path, a, b, attribute="precision = [DEFAULT, DEFAULT]"):
    a, b = np.asarray(a, np.float32), np.asarray(b, np.float32)
    x, y, z = (f"tensor<{m}x{n}xf32>" for m, n in (a.shape, b.shape, (a @ b).shape))
    program = f"""func.func @main(%a: {x}, %b: {y}) -> {z} {{
      %c = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0], {attribute}
        : ({x}, {y}) -> {z}
      return %c : {z}
    }}"""
    np.savez(tmp_path / "in.npz", a, b)
    succeed("run", "-", tmp_path / "in.npz", "--device", "v5e-1", "--out", tmp_path, input=program)
    return np.load(tmp_path / "0.npy")


def test_a_real_tpus_product(tmp_path):
    a, b = [[0.3744, 0.1656], [0.4707, 0.1663]], [[0.3946, 0.1186], [0.1569, 0.3145]]
    expected = [[0.17405128, 0.09669876], [0.21180916, 0.10805416]]
    np.testing.assert_allclose(multiply(tmp_path, a, b), expected, rtol=1e-7)


def algorithm(operand, passes):
    return f"""algorithm = <lhs_precision_type = {operand}, rhs_precision_type = {operand},
      accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1,
      num_primitive_operations = {passes}, allow_imprecise_accumulation = false>"""


@pytest.mark.parametrize(
    ("attribute", "least", "most"),
    [
        ("precision = [DEFAULT, DEFAULT]", 1e-3, 2e-2),
        ("precision = [HIGH, HIGH]", 2e-6, 1e-4),
        ("precision = [HIGHEST, HIGHEST]", 0, 1e-6),
        (algorithm("bf16", 3), 2e-6, 1e-4),
        (algorithm("f32", 1), 0, 1e-6),
        (algorithm("f32", 1).replace("= <", "= #stablehlo.dot_algorithm<"), 0, 1e-6),
    ],
)
def test_passes(tmp_path, attribute, least, most):
    a, b = np.random.default_rng(0).normal(size=(2, 16, 16)).astype(np.float32)
    exact = a.astype(np.float64) @ b
    assert least <= abs(multiply(tmp_path, a, b, attribute) - exact).max() / exact.max() < most


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("precision", ["HIGH", "HIGHEST"])
def test_splitting_keeps_infinities(tmp_path, precision):
    largest = 3.4e38  # Would round up to infinity.
    a = [[np.inf, 1], [-np.inf, 1], [largest, 0], [np.nan, 1]]
    b = [[1, 0.9999], [1, 1]]
    product = multiply(tmp_path, a, b, f"precision = [{precision}, {precision}]")
    np.testing.assert_allclose(product, np.float32(a) @ np.float32(b), rtol=1e-4)


def test_refusals():
    def fault(body):
        return refuse("run", "-", "--random", "--device", "v5e-1", input=f"ENTRY e {{\n{body}\n}}")

    assert re.search("TPU v5 lite .* c128", fault("p = c128[2] parameter(0)"))
    kernel = 'k = f32[2] custom-call(), custom_call_target="tpu_custom_call"'
    assert "interpret=True" in fault(kernel)


FACTORISATIONS = """
import jax, numpy as np
from jax.lax import linalg

def close(a, b):
    np.testing.assert_allclose(a, b, atol=2e-4)

assert jax.default_backend() == "tpu"
parts = np.random.default_rng(0).normal(size=(2, 3, 7, 4)).astype(np.float32)
for a in (parts[0], parts[0] + 1j * parts[1]):
    q, r = map(np.asarray, linalg.qr(a, full_matrices=False))
    close(q @ r, a)
    lu, _, order = map(np.asarray, linalg.lu(a))
    lower = np.tril(lu, -1) + np.eye(7, 4)
    close(lower @ np.triu(lu)[:, :4], np.take_along_axis(a, order[..., None], 1))
    square = a.mT.conj() @ a
    for is_lower, half in ((True, np.tril(square)), (False, np.triu(square))):
        v, w = map(np.asarray, linalg.eigh(half, lower=is_lower, symmetrize_input=False))
        close(square @ v, v * w[:, None])
"""


def test_jaxs_tpu_factorisations():
    succeed("exec", "--device", "v5e-1", "--", sys.executable, "-c", FACTORISATIONS)
