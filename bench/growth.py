"""Shows how reading and compiling grow with each way of being large: growth.py PATH_OF_COMMAND

Each program is compiled at two sizes, and the command's processor time is compared.
"""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

SIZES = (10_000, 100_000)  # In ops, roughly.
VECTOR, MATRIX = "f32[8]", "f32[16,16]"
CONTRACTING = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"


def hlo(*lines: str, before: Iterable[str] = (), header: str = "") -> str:
    return "\n".join([f"HloModule m{header}", *before, "ENTRY main {", *lines, "}"])


def listed(pattern: str, count: int) -> str:
    return ", ".join(pattern.format(i) for i in range(count))


def chain(ops: int) -> str:
    steps = (f"x{i + 1} = {VECTOR} sine(x{i})" for i in range(ops))
    return hlo(f"x0 = {VECTOR} parameter(0)", *steps)


def stablehlo_on_one_line(ops: int) -> str:
    tensor = "tensor<8xf32>"
    steps = " ".join(f"%x{i + 1} = stablehlo.sine %x{i} : {tensor}" for i in range(ops))
    return f"func.func @main(%x0: {tensor}) -> {tensor} {{ {steps} return %x{ops} : {tensor} }}"


def donated_parameters(ops: int) -> str:
    count = ops // 2
    steps = (f"p{i} = {VECTOR} parameter({i}) y{i} = {VECTOR} sine(p{i})" for i in range(count))
    root = f"t = ({listed(VECTOR, count)}) tuple({listed('y{}', count)})"
    return hlo(*steps, root, header=f", buffer_donor={{{listed('({}, {{}})', count)}}}")


def concatenation(ops: int) -> str:
    count = ops // 2
    pieces = (
        f"s{i} = f32[1] slice(x), slice={{[{2 * i}:{2 * i + 1}]}} y{i} = f32[1] sine(s{i})"
        for i in range(count)
    )
    root = f"t = f32[{count}] concatenate({listed('y{}', count)}), dimensions={{0}}"
    return hlo(f"x = f32[{ops}] parameter(0)", *pieces, root)


def updates_in_place(ops: int) -> str:
    steps = (
        f"i{i} = s32[] constant({i}) s{i} = f32[4] dynamic-slice(x{i}, i{i}), "
        f"dynamic_slice_sizes={{4}} n{i} = f32[4] sine(s{i}) "
        f"x{i + 1} = f32[100000] dynamic-update-slice(x{i}, n{i}, i{i})"
        for i in range(ops // 4)
    )
    return hlo("x0 = f32[100000] parameter(0)", *steps)


def long_lived_values(ops: int) -> str:
    count = ops // 2
    forward = (f"x{i + 1} = {MATRIX} dot(x{i}, x0), {CONTRACTING}" for i in range(count))
    backward = (
        f"x{count + i + 1} = {MATRIX} dot(x{count + i}, x{count - i}), {CONTRACTING}"
        for i in range(count)
    )
    return hlo(f"x0 = {MATRIX} parameter(0)", *forward, *backward)


def functions(ops: int) -> str:
    count = ops // 3
    callees = (f"f{i} {{ a = {VECTOR} parameter(0) b = {VECTOR} sine(a) }}" for i in range(count))
    steps = (f"x{i + 1} = {VECTOR} call(x{i}), to_apply=f{i}" for i in range(count))
    return hlo(f"x0 = {VECTOR} parameter(0)", *steps, before=callees)


def loop_state(ops: int) -> str:
    count = ops // 2
    state = f"(pred[], {listed(VECTOR, count)})"
    steps = " ".join(
        f"x{i} = {VECTOR} get-tuple-element(t), index={i + 1} "
        f"y{(i + 1) % count} = {VECTOR} sine(x{i})"
        for i in range(count)
    )
    test = f"test {{ t = {state} parameter(0) go = pred[] get-tuple-element(t), index=0 }}"
    root = f"go = pred[] constant(false) r = {state} tuple(go, {listed('y{}', count)})"
    body = f"body {{ t = {state} parameter(0) {steps} {root} }}"
    loop = f"y = {state} while(x), condition=test, body=body"
    return hlo(f"x = {state} parameter(0)", loop, before=(test, body))


def large_constant(ops: int) -> str:
    return hlo(f"c = f32[{20 * ops}] constant({{{listed('{}.5', 20 * ops)}}})")


def sharded(ops: int) -> str:
    steps = (
        f"x{i + 1} = {MATRIX} " + (f"sine(x{i})" if i % 5 else f"dot(x{i}, x0), {CONTRACTING}")
        for i in range(ops)
    )
    first = f"x0 = {MATRIX} parameter(0), sharding={{devices=[2,2]<=[4]}}"
    return hlo(first, *steps, header=", num_partitions=4")


PROGRAMS = (
    chain,
    stablehlo_on_one_line,
    donated_parameters,
    concatenation,
    updates_in_place,
    long_lived_values,
    functions,
    loop_state,
    large_constant,
    sharded,
)


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds_to_compile(program: str, folder: Path) -> float:
    (folder / "program").write_text(program)
    command = [sys.argv[1], "compile", folder / "program", "-o", folder / "out", "--device=host-4"]
    start = children_seconds()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return children_seconds() - start


def main() -> None:
    os.environ.update(SYSTOLIC_CACHE="off", SYSTOLIC_EXECUTOR="interpreter")
    print(f"{'ops':24}{SIZES[0]:8}{SIZES[1]:8}   ratio")
    with tempfile.TemporaryDirectory() as folder:
        for make in PROGRAMS:
            small, large = (seconds_to_compile(make(ops), Path(folder)) for ops in SIZES)
            name = make.__name__.replace("_", " ")
            print(f"{name:24}{small:7.2f}s{large:7.2f}s{large / small:8.1f}", flush=True)


if __name__ == "__main__":
    main()
