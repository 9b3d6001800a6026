"""Shows how compile time grows with an unrolled program: compile_scaling.py PATH_OF_COMMAND"""

import os
import re
import subprocess
import sys

MATRIX = "f32[16,64]"


def unrolled_program(ops: int) -> str:
    """Layers of ten ops each, with a constant of their own so that few kernels repeat."""
    lines = [
        f"x0 = {MATRIX} parameter(0)",
        "w = f32[64,64] parameter(1)",
        "zero = f32[] constant(0)",
    ]
    layers = ops // 10
    for i in range(layers):
        lines += [
            f"d{i} = {MATRIX} dot(x{i}, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}",
            f"c{i} = f32[] constant({1 + i / layers})",
            f"b{i} = {MATRIX} broadcast(c{i}), dimensions={{}}",
            f"m{i} = {MATRIX} multiply(d{i}, b{i})",
            f"t{i} = {MATRIX} tanh(m{i})",
            f"r{i} = f32[16] reduce(t{i}, zero), dimensions={{1}}, to_apply=add",
            f"s{i} = {MATRIX} broadcast(r{i}), dimensions={{0}}",
            f"u{i} = {MATRIX} subtract(t{i}, s{i})",
            f"v{i} = {MATRIX} reverse(u{i}), dimensions={{1}}",
            f"x{i + 1} = {MATRIX} add(x{i}, v{i})",
        ]
    add = "add {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b)\n}"
    return "\n".join(["HloModule unrolled", add, "ENTRY main {", *lines, "}"])


def main() -> None:
    os.environ["SYSTOLIC_CACHE"] = "off"
    for ops in (1_000, 10_000, 100_000):
        command = [sys.argv[1], "bench", "-", "--time", "0.001", "--no-steps"]
        done = subprocess.run(
            command, input=unrolled_program(ops), capture_output=True, text=True, check=True
        )
        times = re.findall(r"^(read|compile|first run) +(.*)", done.stdout, re.MULTILINE)
        print(f"{ops:7} ops: " + ", ".join(" ".join(pair) for pair in times))


if __name__ == "__main__":
    main()
