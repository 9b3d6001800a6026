"""Programs past a limit are refused at once, and those that only look costly are not.

Each runs under caps on memory and processor time, which a refusal that came late would break.
"""

import resource

import pytest

from command import call

MOST_BYTES, MOST_SECONDS = 2 << 30, 20
SCALAR = "tensor<f32>"
ADD = "add { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }"
HUGE = 1 << 40


def apply_caps():
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))


def run(program, tmp_path):
    path = tmp_path / "program"
    path.write_text(program)
    return call("systolic", "run", path, "--random", preexec_fn=apply_caps)


def hlo(body, before="", header=""):
    return f"HloModule m{header}\n{ADD}\n{before}\nENTRY main {{\n{body}\n}}"


def mlir(body, result=SCALAR):
    return f"func.func @main(%x: {SCALAR}) -> {result} {{\n{body}\n}}"


def calls(depth, width):
    """Each function calls the one before `width` times."""
    functions = ["f0 { x = f32[] parameter(0) ROOT y = f32[] sine(x) }"]
    for i in range(depth):
        steps = " ".join(f"x{j + 1} = f32[] call(x{j}), to_apply=f{i}" for j in range(width))
        functions.append(f"f{i + 1} {{ x0 = f32[] parameter(0) {steps} }}")
    body = f"x = f32[] parameter(0) ROOT y = f32[] call(x), to_apply=f{depth}"
    return hlo(body, "\n".join(functions))


def nested_regions(depth):
    opening = '%y = "stablehlo.case"(%i) ({\n' * depth
    closing = f"stablehlo.return %y : {SCALAR}\n}}) : (tensor<i32>) -> {SCALAR}\n" * depth
    index = "%i = stablehlo.constant dense<0> : tensor<i32>\n"
    core = f"%y = stablehlo.sine %x : {SCALAR}\n"
    return mlir(f"{index}{opening}{core}{closing}return %y : {SCALAR}")


def doubling_aliases(first, pair):
    return "\n".join([first, *(pair.format(i + 1, i) for i in range(100))]) + "\n"


def doubling_concatenations(count):
    steps = [
        f"x{i + 1} = f32[{2 << i}] concatenate(x{i}, x{i}), dimensions={{0}}" for i in range(count)
    ]
    last = f"ROOT y = f32[1] slice(x{count}), slice={{[5:6]}}"
    return hlo("\n".join(["x0 = f32[1] constant({3})", *steps, last]))


REFUSED = {
    "rank": (hlo(f"x = f32[{','.join('1' * 65)}] parameter(0)"), "64"),
    "rank in StableHLO": (
        mlir(f"%y = stablehlo.iota dim = 0 : tensor<{'1x' * 100_000}f32>\nreturn"),
        "too many dimensions",
    ),
    "elements": (hlo(f"x = f32[{HUGE},{HUGE}] parameter(0)"), "too large"),
    "elements beside a zero": (hlo(f"x = f32[0,{HUGE},{HUGE}] parameter(0)"), "too large"),
    "elements for an empty array": (
        mlir("%c = stablehlo.constant dense<[[1.0]]> : tensor<1x0xf32>\nreturn"),
        "1.0",
    ),
    "a size that is no integer": (hlo(f"x = f32[{1 << 64}] parameter(0)"), "expected"),
    "padding": (
        hlo(
            "x = f32[4] parameter(0) z = f32[] constant(0)\n"
            f"y = f32[4] pad(x, z), padding=0_0_{(1 << 63) - 1}"
        ),
        "pad",
    ),
    "an input beyond memory": (hlo(f"x = f32[{HUGE}] parameter(0)"), "out of host memory alloc"),
    "a result beyond memory": (hlo(f"x = f32[{HUGE}] iota(), iota_dimension=0"), "out of memory"),
    "a result beyond the cap": (
        hlo(f"x = s8[{3 << 30}] iota(), iota_dimension=0"),
        "out of memory",
    ),
    "a literal that is too short": (hlo(f"x = f32[{HUGE}] constant({{1, 2}})"), "expected"),
    "nested tuples": (hlo(f"x = {'(' * 100_000}f32[]{')' * 100_000} parameter(0)"), "nest"),
    "nested literals": (
        mlir(f"%c = stablehlo.constant dense<{'[' * 100_000}1{']' * 100_000}> : {SCALAR}"),
        "expected",
    ),
    "nested attributes": (f"module attributes {{a = {'[' * 100_000}}} {{}}", "nest"),
    "nested regions": (nested_regions(5000), "nest"),
    "nested calls": (calls(5000, 1), "nest"),
    "calls that double": (calls(100, 2), "ops"),
    "tuples that double": (
        doubling_aliases(f"!t0 = tuple<{SCALAR}>", "!t{0} = tuple<!t{1}, !t{1}>")
        + mlir("%y = stablehlo.custom_call @f() : () -> !t100\nreturn"),
        "too many elements",
    ),
    "attributes that double": (
        doubling_aliases("#a0 = [1]", "#a{0} = [#a{1}, #a{1}]")
        + mlir(
            f"%y = stablehlo.custom_call @f(%x) {{backend_config = {{a = #a100}}}} : "
            f"({SCALAR}) -> {SCALAR}\nreturn %y : {SCALAR}"
        ),
        "as text",
    ),
    "partitions": (hlo("x = f32[] parameter(0)", header=f", num_partitions={1 << 30}"), "device"),
    "devices in a sharding": (
        hlo(
            f"x = f32[4] parameter(0), sharding={{devices=[{HUGE}]<=[{HUGE}]}}",
            header=", num_partitions=2",
        ),
        "no set of devices",
    ),
}

ACCEPTED = {
    "calls that double, within the limit": (calls(12, 2), "f32[]"),
    "calls at the depth limit": (calls(250, 1), "f32[]"),
    "a constant that doubles": (doubling_concatenations(40), "3"),
    "a huge splat": (
        mlir(
            f"%c = stablehlo.constant dense<7.0> : tensor<{HUGE}xf32>\n"
            f"%e = stablehlo.negate %c : tensor<{HUGE}xf32>\n"
            f"%y = stablehlo.slice %e [9:10] : (tensor<{HUGE}xf32>) -> tensor<1xf32>\n"
            "return %y : tensor<1xf32>",
            "tensor<1xf32>",
        ),
        "-7",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_past_a_limit_comes_a_refusal(name, tmp_path):
    program, words = REFUSED[name]
    done = run(program, tmp_path)
    assert done.returncode == 1, done.stderr
    assert words in done.stderr.replace(str(tmp_path), "")
    assert not done.stderr.endswith("out of host memory\n")
    assert len(done.stderr) < 1000


@pytest.mark.parametrize("name", ACCEPTED)
def test_what_only_looks_costly_runs(name, tmp_path):
    program, words = ACCEPTED[name]
    done = run(program, tmp_path)
    assert done.returncode == 0, done.stderr
    assert words in done.stdout


def test_an_empty_constant_of_many_rows_prints_briefly_and_reads_back(tmp_path):
    empty = f"tensor<{HUGE}x0xf32>"
    path = tmp_path / "empty.mlir"
    path.write_text(mlir(f"%c = stablehlo.constant dense<> : {empty}\nreturn %c : {empty}", empty))
    printed = call("systolic", "print", path, preexec_fn=apply_caps).stdout
    assert f"f32[{HUGE},0]" in run(printed, tmp_path).stdout
