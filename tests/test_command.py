"""The systolic command, as a user meets it: options, inputs, outputs and errors."""

import io
import json
import os
import pty
import re
import struct
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from command import BUILD, ROOT, call, refuse, succeed

SUBTRACT = """HloModule subtract
ENTRY main {
  x = f32[2,3] parameter(0)
  y = f32[2,3] parameter(1)
  ROOT z = f32[2,3] subtract(x, y)
}
"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)
Y = X * X + 1


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("subtract.hlo").write_text(SUBTRACT)
    np.save("x.npy", X)
    np.save("y.npy", Y)


def result(*arguments):
    succeed("run", *arguments, "--out", "out")
    return np.load("out/0.npy")


def identity(shape):
    Path("identity.hlo").write_text(f"HloModule m\nENTRY e {{\n ROOT x = {shape} parameter(0)\n}}")
    return "identity.hlo"


def test_summary():
    assert succeed("run", "subtract.hlo", "x.npy", "y.npy") == "0: f32[2,3] -1 -1 -3 -7 -13 -21\n"
    np.save("long.npy", np.array([*range(9), np.nan], np.float32))
    summary = succeed("run", identity("f32[10]"), "long.npy")
    assert summary == "0: f32[10] 0 1 2 3 4 5 6 7 ...  min 0  max 8  mean 4  1 NaN\n"


@pytest.mark.parametrize(
    "write",
    [
        lambda file: np.savez(file, X, Y),
        lambda file: np.savez(file, first=X, second=Y),
        lambda file: np.savez(file, y=Y, unused=X, x=X),
        lambda file: np.savez(file, **{"1": Y, "0": X}),
        lambda file: np.savez_compressed(file, y=Y, x=np.asfortranarray(X)),
        lambda file: save_file({"y": Y, "x": X, "mask": np.ones(3, bool)}, file, {"note": "text"}),
        lambda file: save_file({"a": X, "b": Y}, file),
    ],
)
def test_archives_match_by_name_number_or_position(write):
    write("inputs.npz")
    np.testing.assert_array_equal(result("subtract.hlo", "inputs.npz"), X - Y)


def test_named_inputs_are_placed_before_positional_ones():
    np.savez("named.npz", x=X)
    np.testing.assert_array_equal(result("subtract.hlo", "y.npy", "named.npz"), X - Y)


def test_unaligned_safetensors():
    header = json.dumps({"x": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}})
    header += " " * ((1 - len(header)) % 4)
    Path("x.safetensors").write_bytes(
        struct.pack("<Q", len(header)) + header.encode() + X.tobytes()
    )
    np.testing.assert_array_equal(result("subtract.hlo", "x.safetensors", "y.npy"), X - Y)


@pytest.mark.parametrize(
    ("name", "dtype"),
    {
        "pred": bool,
        "s8": np.int8,
        "u16": ">u2",
        "s64": ">i8",
        "f16": np.float16,
        "f64": ">f8",
        "c64": ">c8",
        "c128": np.complex128,
        "s4": ml_dtypes.int4,
        "bf16": ml_dtypes.bfloat16,
        "f8e4m3fn": ml_dtypes.float8_e4m3fn,
        "f8e5m2": ml_dtypes.float8_e5m2,
    }.items(),
)
@pytest.mark.parametrize(("dims", "order"), [((), "C"), ((0, 2), "C"), ((2, 3, 4), "F")])
def test_npy_round_trip(name, dtype, dims, order):
    array = np.array(np.arange(1, np.prod(dims) + 1).reshape(dims) % 7, order=order).astype(dtype)
    np.save("input.npy", array)
    found = result(identity(f"{name}{list(dims)}"), "input.npy")
    found = found.view(dtype) if found.dtype.kind == "V" else found
    assert (found.shape, found.dtype.name) == (dims, array.dtype.name)
    assert (found == array).all()


def test_random_inputs_follow_the_seed():
    first, again, other = (
        result(identity("f32[1000]"), "--random", "--seed", seed) for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()
    assert -1 <= first.min() < -0.9 and 0.9 < first.max() <= 1


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (["x.npy"], "no input for parameter 1 (y), which is f32[2,3]"),
        (["x.npy", "y.npy", "y.npy"], "y.npy: too many inputs: the program has 2 parameters"),
        (["x.npy", "turned.npy"], "parameter 1 (y) is f32[2,3], but the array is f32[3,2]"),
        (["wide.npz", "y.npy"], "wide.npz: parameter 0 (x) is f32[2,3], but x is f64[2,3]"),
        (["x.npz", "x.npz"], "parameter 0 (x) is given twice"),
        (["absent.npy"], "absent.npy: No such file"),
        (["subtract.hlo"], "not a .npy, .npz or .safetensors file"),
        (["words.npy"], "the element type '<U1' is not supported"),
        (["."], "not a regular file"),
    ],
)
def test_wrong_inputs(inputs, message):
    np.save("turned.npy", X.T)
    np.save("words.npy", np.array(["a"]))
    np.savez("wide.npz", x=X.astype(np.float64))
    np.savez("x.npz", x=X)
    assert message in refuse("run", "subtract.hlo", *inputs, "--out", "out")
    assert not Path("out").exists()


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.safetensors"])
def test_truncated_files(name):
    np.savez("x.npz", x=X)
    save_file({"x": X}, "x.safetensors")
    whole = Path(name).read_bytes()
    for size in (0, 7, 9, 40, len(whole) - 1):
        Path(name).write_bytes(whole[:size])
        assert refuse("run", "subtract.hlo", name, "y.npy").startswith(f"systolic: {name}: ")


def test_damaged_archive_member():
    archive = io.BytesIO()
    np.savez(archive, x=X)
    Path("x.npz").write_bytes(archive.getvalue().replace(X.tobytes(), Y.tobytes()))
    assert "x.npy: it is damaged" in refuse("run", "subtract.hlo", "x.npz", "y.npy")


TWO_RESULTS = """HloModule m
ENTRY e {
  small = s32[2] iota(), iota_dimension=0
  large = s32[100000] iota(), iota_dimension=0
  ROOT both = (s32[2], s32[100000]) tuple(small, large)
}"""


def test_a_failed_write_leaves_no_files():
    limited = [
        "sh",
        "-c",
        'trap "" XFSZ; ulimit -f 8; exec "$0" run - --out a/b',
        BUILD / "systolic",
    ]
    done = subprocess.run(limited, input=TWO_RESULTS, capture_output=True, text=True, check=False)
    assert "File too large" in done.stderr
    assert os.listdir("a/b") == []
    Path("a/b/1.npy").mkdir()
    assert "1.npy: Is a directory" in refuse("run", "-", "--out", "a/b", input=TWO_RESULTS)
    assert os.listdir("a/b") == ["1.npy"]


CASES = """func.func @main() -> tensor<i32> {
  %0 = stablehlo.constant dense<7> : tensor<i32>
  return %0 : tensor<i32>
}
// -----
func.func @main() {
  %0 = stablehlo.constant dense<[1, 2, 3]> : tensor<3xi32>
  check.expect_eq_const %0, dense<[1, 5, 6]> : tensor<3xi32>
  return
}
"""


def test_cases_keep_their_line_numbers():
    Path("cases.mlir").write_text(CASES)
    assert re.search(r"cases\.mlir:8:\d+: .*\[1\]", refuse("run", "cases.mlir"))
    assert succeed("run", "cases.mlir", "--case", 1).endswith("0: s32[] 7\n")
    assert "has no case 3" in refuse("run", "cases.mlir", "--case", 3)
    assert "--case" in refuse("run", "cases.mlir", "--out", "out")
    refuse("run", "cases.mlir", "--case", 2, "--out", "out")
    assert not Path("out").exists()


def test_conformance_runner_reports_failures():
    Path("suite").mkdir()
    Path("suite/cases.mlir").write_text(CASES)
    done = call("conformance", "suite", "absent")
    assert done.returncode == 1
    assert "FAIL suite/cases.mlir#2 (line 6)" in done.stdout
    assert done.stdout.endswith("1 passed, 1 failed, 1 skipped\n")
    Path("known.txt").write_text("# Causes\nsuite/cases.mlir#2: wrong on purpose\n")
    assert call("conformance", "--known", "known.txt", "suite").returncode == 0
    Path("known.txt").write_text("# Causes\nsuite/cases.mlir#1: no longer wrong\n")
    assert "passes, but is listed" in call("conformance", "--known", "known.txt", "suite").stdout


def test_entry():
    text = "HloModule m\nother {\n c = s32[] constant(1)\n}\nENTRY e {\n c = s32[] constant(2)\n}"
    assert succeed("run", "-", input=text) == "0: s32[] 2\n"
    assert succeed("run", "-", "--entry=other", input=text) == "0: s32[] 1\n"
    assert "no computation named 'third'" in refuse("run", "-", "--entry", "third", input=text)


def test_passes_can_be_turned_off():
    text = "HloModule m\nENTRY e {\n c = s32[] constant(3)\n ROOT d = s32[] multiply(c, c)\n}"
    assert "constant(9)" in succeed("print", "-", "--optimized", input=text)
    for option in (["-O0"], ["--lift-constants"], ["--disable-pass=cse", "--disable-pass", "fold"]):
        assert "multiply(" in succeed("print", "-", "--optimized", *option, input=text)
    assert "nonsense" in refuse("run", "-", "--disable-pass", "nonsense", input=text)


def test_options_keep_the_demo_s_results_and_dumps_read_back():
    demo = ROOT / "examples/transformer.mlir"
    expected = result(demo, "--random", "--dump", "stages")
    for option in (["-O0"], ["--fusion-limit", 2]):
        np.testing.assert_allclose(result(demo, "--random", *option), expected, atol=1e-2)
    stages = list(Path("stages").glob("*.hlo"))
    assert len(stages) > 1
    for stage in stages:
        assert succeed("print", stage).count("\n") == stage.read_text().count("\n")


def test_bench_and_devices():
    report = succeed("bench", "subtract.hlo", "--time", 0.01)
    assert re.search(r"compile +[\d.]+ .?s\n.*GFLOP/s, [\d.]+ GB/s", report, re.DOTALL)
    one_thread = {**os.environ, "SYSTOLIC_THREADS": "1"}
    assert re.fullmatch(r"0: host \(\w+, 1 thread\)\n", succeed("devices", env=one_thread))
    assert "abacus" in refuse("devices", "--device", "abacus")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Usage"),
        (["walk"], "there is no command 'walk'"),
        (["estmate"], "did you mean estimate?"),
        (["subtract.hlo"], "did you mean `systolic run subtract.hlo`?"),
        (["--device", "host", "run"], "a command must come before the option --device"),
        (["run", "p", "--devcie=host"], "no option --devcie; did you mean --device?"),
        (["print", "p", "--optimised"], "did you mean --optimized?"),
        (["plan", "p"], "as in --device v5e-8"),
        (["run", "p", "--seed", "-1"], "takes a whole number"),
        (["run"], "run needs a PROGRAM"),
        (["run", "p", "--out"], "--out needs a value"),
        (["run", "p", "--fusion-limit", "2.5"], "takes a positive integer, not '2.5'"),
        (["run", "p", "--random=yes"], "--random takes no value"),
        (["print", "p", "--random"], "print has no option --random"),
        (["print", "p", "q"], "unexpected argument 'q'"),
    ],
)
def test_usage_errors(arguments, message):
    assert message in refuse(*arguments, status=2)


def on_a_terminal(*arguments, is_piped=False):
    """What the command writes to a terminal."""
    ours, theirs = pty.openpty()
    output = subprocess.PIPE if is_piped else theirs
    command = [BUILD / "systolic", *map(str, arguments)]
    subprocess.run(command, stdout=output, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.write(theirs, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    return shown.decode().removesuffix("end")


def test_a_long_command_shows_progress_only_on_a_terminal():
    arguments = "bench", ROOT / "examples/transformer.mlir", "--time", 1.5, "--no-steps"
    progress, _, report = on_a_terminal(*arguments).rpartition("\r\x1b[K")
    assert "\n" not in progress and re.search(r"\w: [\d.]+ s", progress)
    assert report.startswith("device")
    assert on_a_terminal(*arguments, is_piped=True) == ""


@pytest.mark.parametrize("example", ["minimal", "minimal_static"])
def test_both_libraries_run_the_minimal_example(example):
    Path("p.hlo").write_text(SUBTRACT.replace("parameter(1)", "multiply(x, x)"))
    native = {**os.environ, "SYSTOLIC_EXECUTOR": "native"}
    assert call(example, "p.hlo", "x.npy", "z.npy", env=native).returncode == 0
    np.testing.assert_array_equal(np.load("z.npy"), X - X * X)


@pytest.mark.parametrize("device", ["v5e-4", "host-4"])
def test_the_service_example_survives_a_failed_device(device):
    done = call("serve", device)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "device 2 has failed" in done.stdout
    assert int(re.search(r"(\d+) right answers, \d+ errors, 0 mistakes", done.stdout)[1]) >= 392
