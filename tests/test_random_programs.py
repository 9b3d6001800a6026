"""A quick share of the random programs, against NumPy and XLA. ctest has the other comparisons."""

import sys

from command import call


def test_against_numpy_and_xla():
    done = call("random_programs", 0, 600, "--python", sys.executable, "numpy", "xla/15")
    assert done.returncode == 0, done.stdout + done.stderr
    agreeing = {line.split()[0]: int(line.split()[1]) for line in done.stdout.splitlines()}
    assert agreeing["numpy"] > 400
    assert agreeing["xla"] > 20
