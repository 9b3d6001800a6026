"""The disk cache and saved executables, across processes."""

import json
import os
import resource
import signal
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from command import ROOT, call, refuse, succeed

TRANSFORMER = ROOT / "examples" / "transformer.mlir"
IMAGE_SECTION = 6

# Far too much work for the interpreter.
HOT = """ENTRY e {
  i = f32[4000000] iota(), iota_dimension=0
  x = f32[4000000] parameter(0)
  s = f32[4000000] sine(x)
  t = f32[4000000] tanh(s)
  ROOT y = f32[4000000] add(t, i)
}"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SYSTOLIC_CACHE", "cache")
    (tmp_path / "small.hlo").write_text(scaler(3))
    return tmp_path / "cache" / f"executables-{os.geteuid()}"


def scaler(factor):
    return f"""ENTRY e {{
      x = s32[3] constant({{1, 2, 3}})
      n = s32[3] constant({{{factor}, {factor}, {factor}}})
      ROOT y = s32[3] multiply(x, n)
    }}"""


def entries(cache):
    return [path for path in cache.iterdir() if path.name != "ledger"]


def run(*arguments, **variables):
    """What a run prints, and the kinds of compilation in its profile."""
    output = succeed("run", *arguments, "--profile", "trace", env=os.environ | variables)
    with open("trace") as trace:
        events = json.load(trace)["traceEvents"]
    return output, {event["name"] for event in events if event.get("cat") == "compile"}


def test_a_new_process_starts_on_machine_code(cache):
    cold = run(TRANSFORMER, "--random", SYSTOLIC_EXECUTOR="native")
    assert cold[1] == {"compile", "machine code"}
    assert run(TRANSFORMER, "--random", SYSTOLIC_EXECUTOR="native") == (cold[0], {"load"})
    assert run(TRANSFORMER, "--random", SYSTOLIC_EXECUTOR="interpreter") == (cold[0], {"load"})
    assert cache.stat().st_mode & 0o777 == 0o700
    assert [entry.stat().st_mode & 0o777 for entry in entries(cache)] == [0o600]


def test_kernels_that_go_native_later_are_written_back(cache, tmp_path):
    (tmp_path / "hot.hlo").write_text(HOT)
    succeed("compile", "hot.hlo")
    assert run("hot.hlo", "--random")[1] == {"load", "machine code"}
    assert run("hot.hlo", "--random")[1] == {"load"}


def test_what_differs_misses(cache, tmp_path):
    assert run("small.hlo")[1] == {"compile"}
    assert run("small.hlo", "-O0")[1] == {"compile"}
    assert run("small.hlo", "--device", "v5e-1")[1] == {"compile"}
    if "generic" not in succeed("devices"):
        assert run("small.hlo", SYSTOLIC_ISA="generic")[1] == {"compile"}
    (tmp_path / "small.hlo").write_text(scaler(4))
    assert run("small.hlo") == ("0: s32[3] 4 8 12\n", {"compile"})


def test_a_plan_does_not_depend_on_threads(cache, tmp_path):
    """The key leaves them out."""
    for threads in ("1", "64"):
        succeed(
            "compile",
            TRANSFORMER,
            "--dump",
            threads,
            env=os.environ | {"SYSTOLIC_THREADS": threads},
        )
    assert (tmp_path / "1" / "plan.txt").read_text() == (tmp_path / "64" / "plan.txt").read_text()


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: entry.write_bytes(b""),
        lambda entry: entry.write_bytes(entry.read_bytes()[:-9]),
        lambda entry: entry.write_bytes(entry.read_bytes()[:-1] + b"\xff"),
        lambda entry: entry.chmod(0o666),
    ],
)
def test_a_damaged_or_open_entry_is_a_miss_and_is_mended(cache, damage):
    expected, _ = run("small.hlo")
    damage(*entries(cache))
    assert run("small.hlo") == (expected, {"compile"})
    assert run("small.hlo") == (expected, {"load"})


def test_an_entry_under_another_name_is_a_miss(cache, tmp_path):
    run("small.hlo")
    (first,) = entries(cache)
    (tmp_path / "other.hlo").write_text(scaler(5))
    run("other.hlo")
    (second,) = set(entries(cache)) - {first}
    first.replace(second)
    assert run("other.hlo") == ("0: s32[3] 5 10 15\n", {"compile"})


def test_a_directory_that_others_can_write_is_not_used(cache):
    run("small.hlo")
    cache.chmod(0o777)
    assert run("small.hlo")[1] == run("small.hlo", "-O0")[1] == {"compile"}
    assert len(entries(cache)) == 1


def test_where_it_lives(cache, tmp_path, monkeypatch):
    run("small.hlo", SYSTOLIC_CACHE="off")
    assert not cache.parent.exists()
    assert not (tmp_path / "off").exists()
    run("small.hlo", SYSTOLIC_CACHE="small.hlo/impossible")
    monkeypatch.delenv("SYSTOLIC_CACHE")
    run("small.hlo", HOME=str(tmp_path), XDG_CACHE_HOME="")
    assert entries(tmp_path / ".cache" / "systolic" / cache.name)
    bad_limit = os.environ | {"SYSTOLIC_CACHE": "cache", "SYSTOLIC_CACHE_MB": "lots"}
    assert "SYSTOLIC_CACHE_MB" in refuse("run", "small.hlo", env=bad_limit)


def test_processes_share_a_bounded_cache(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("SYSTOLIC_CACHE_MB", "1")

    def run_large(n):
        text = f"ENTRY e {{ ROOT x = s32[50000] constant({{{n}{', 7' * 49999}}}) }}"
        return succeed("run", "-", input=text)

    numbers = [n % 8 for n in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for n, output in zip(numbers, pool.map(run_large, numbers), strict=True):
            assert f"s32[50000] {n} 7" in output
    assert 0 < sum(entry.stat().st_size for entry in entries(cache)) <= 1 << 20


def limit_files(action):
    def prepare():
        signal.signal(signal.SIGXFSZ, action)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    return {"preexec_fn": prepare, "restore_signals": False}


def test_a_full_disk_or_a_kill_damages_nothing(cache, tmp_path):
    full, fatal = limit_files(signal.SIG_IGN), limit_files(signal.SIG_DFL)
    assert "3 6 9" in succeed("run", "small.hlo", **full)
    assert not entries(cache)
    succeed("compile", "small.hlo", "-o", "saved")
    before = (tmp_path / "saved").read_bytes()
    assert "cannot write saved" in refuse("compile", "small.hlo", "-O0", "-o", "saved", **full)
    killed = call("systolic", "compile", "small.hlo", "-O0", "-o", "saved", **fatal)
    assert killed.returncode == -signal.SIGXFSZ
    assert (tmp_path / "saved").read_bytes() == before


def test_saving_over_a_file_keeps_its_links_and_its_privacy(cache, tmp_path):
    (tmp_path / "private").touch(0o600)
    (tmp_path / "link").symlink_to("private")
    succeed("compile", "small.hlo", "-o", "link")
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600
    assert "3 6 9" in succeed("run", "private")


def test_saved_code_runs_only_if_vouched_for(cache):
    succeed("compile", TRANSFORMER, "-o", "saved")
    expected, _ = run(TRANSFORMER, "--random", SYSTOLIC_CACHE="off")
    assert run("saved", "--random") == (expected, {"load"})
    assert run("saved", "--random", "--trust-code", SYSTOLIC_CACHE="off") == (expected, {"load"})
    for arguments in [(), ("--trust-code", "--fusion-limit", 50)]:
        assert "compile" in run("saved", "--random", *arguments, SYSTOLIC_CACHE="off")[1]


def sections(container):
    found, at = {}, 24
    while at < len(container):
        tag, size = struct.unpack_from("<QQ", container, at)
        found[tag] = container[at + 16 : at + 16 + size]
        at += 16 + size
    return found


def test_inspect(cache, tmp_path):
    succeed("compile", TRANSFORMER, "--device", "v5e-1", "--disable-pass", "cse", "-o", "saved")
    description = json.loads(succeed("inspect", "saved", "--json"))
    assert description["target"]["chip"] == "TPU v5 lite"
    assert description["parameters"][0] == {"name": "x", "shape": "f32[128,256]"}
    assert "cse" not in description["passes"]
    assert "fusion" in description["passes"]
    assert description["flops"] > 4e8
    assert description["memory"]["needed"] > 3e6
    image = sections((tmp_path / "saved").read_bytes())[IMAGE_SECTION]
    assert description["file"]["compiled_bytes"] == len(image)
    assert "TPU v5 lite" in succeed("inspect", "saved")
    assert "not an executable" in refuse("inspect", "small.hlo")


def test_the_wrong_device_is_refused_until_it_is_compiled_for(cache, tmp_path):
    succeed("compile", "small.hlo", "--device", "v5e-1", "-o", "saved")
    assert '"TPU v5 lite", but the device is "TPU v4"' in refuse("run", "saved", "--device", "v4-8")
    assert "3 6 9" in succeed("run", "saved", "--device", "v5e-4")
    succeed("compile", "saved", "-o", "for_host")
    assert "3 6 9" in succeed("run", "for_host")
    succeed("compile", "-", "-o", "wide", input="ENTRY e { ROOT x = c128[] parameter(0) }")
    assert "lacks the feature c128" in refuse("run", "wide", "--device", "v5e-1")


JAX_PROGRAM = """
import jax, jax.numpy as jnp, numpy as np
jax.config.update("jax_compilation_cache_dir", "jax")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
f = jax.jit(lambda x: jnp.tanh(x @ x).sum())
print(f(np.ones((64, 64), np.float32)))
"""


def test_jax_starts_from_the_cache_and_is_profiled(cache, tmp_path):
    (tmp_path / "model.py").write_text(JAX_PROGRAM)
    variables = {"JAX_PLATFORMS": "systolic", "SYSTOLIC_EXECUTOR": "native"}
    for expected in ({"compile", "machine code"}, {"load"}):
        output = subprocess.check_output(
            [sys.executable, "model.py"], env=os.environ | variables | {"SYSTOLIC_PROFILE": "trace"}
        )
        assert float(output) == 64 * 64
        events = json.loads((tmp_path / "trace").read_text())["traceEvents"]
        assert {event["name"] for event in events if event.get("cat") == "compile"} == expected
        sources = [event["args"]["source"] for event in events if event.get("cat") == "step"]
        assert sources
        assert all("model.py:5:" in source for source in sources)
