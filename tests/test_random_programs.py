"""A quick share of the random programs, against NumPy and XLA. ctest has the other comparisons."""

import sys

from command import call, succeed


def test_against_numpy_and_xla():
    done = call("random_programs", 0, 600, "--python", sys.executable, "numpy", "xla/15")
    assert done.returncode == 0, done.stdout + done.stderr
    agreeing = {line.split()[0]: int(line.split()[1]) for line in done.stdout.splitlines()}
    assert agreeing["numpy"] > 400
    assert agreeing["xla"] > 20


def test_a_complex_transpose_of_a_stretched_axis():
    program = """HloModule m
        ENTRY main {
          x = c64[1,1] parameter(0)
          twice = c64[2,1,1] broadcast(x), dimensions={2,0}
          ROOT y = c64[1,2,1] transpose(twice), dimensions={2,0,1}
        }"""
    options = ("--random", "--disable-pass", "simplify", "--disable-pass", "layout")
    _, first, second = succeed("run", "-", *options, input=program).strip().split(" (")
    assert first == second
