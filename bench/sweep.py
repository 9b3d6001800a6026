"""Times many small programs on Systolic and on XLA's CPU backend, and lists our worst ratios.

A ratio above 1 means that Systolic is faster. Each time is the best of several calls through JAX.
With --command, Systolic is also timed from C, through `systolic bench`.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import jax
import numpy as np
from cases import Case, all_cases

UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}


def best_time(call: Callable[[], object], clock: Callable[[], float], seconds: float) -> float:
    times: list[float] = []
    while len(times) < 4 or sum(times[2:]) < seconds:
        start = clock()
        jax.block_until_ready(call())
        times.append(clock() - start)
    return min(times)


def time_from_c(command: str, program: str, seconds: float) -> float:
    arguments = [command, "bench", "-", "--time", str(seconds), "--no-steps"]
    report = subprocess.run(arguments, input=program, capture_output=True, text=True, check=True)
    value, unit = re.findall(r"fastest took ([\d.]+) (\w+)", report.stdout)[0]
    return float(value) * UNITS[unit]


def disagreement(ours: object, theirs: object) -> float:
    """The largest relative error of any result."""
    errors = [0.0]
    for got, want in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        a, b = (np.nan_to_num(np.asarray(x).astype(np.complex128)) for x in (got, want))
        errors.append(float(np.linalg.norm(a - b) / max(np.linalg.norm(b), 1e-30)))
    return max(errors)


def measure(case: Case, options: argparse.Namespace) -> float:
    jax.config.update("jax_enable_x64", case.dtype == "float64")
    clock = time.process_time if options.cpu_time else time.perf_counter
    function, values = jax.jit(case.function), case.arguments()
    times, results = [], []
    for platform in ("cpu", "systolic"):
        arguments = jax.device_put(values, jax.devices(platform)[0])
        results.append(function(*arguments))
        times.append(best_time(lambda a=arguments: function(*a), clock, options.seconds))  # type: ignore[misc]
    theirs, ours = times
    line = f"{case.name:36}{ours * 1e6:12.1f}{theirs * 1e6:12.1f}{theirs / ours:8.2f}x"
    if options.command:
        program = function.lower(*arguments).as_text()
        line += f"{time_from_c(options.command, program, options.seconds) * 1e6:12.2f}"
    error = disagreement(results[1], results[0])
    if error > (0.1 if case.dtype.endswith("float16") else 1e-3):
        line += f"  results differ by {error:.2g}"
    print(line, flush=True)
    return theirs / ours


def main() -> int:
    os.environ.setdefault("SYSTOLIC_CACHE", "off")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the cases that match")
    parser.add_argument("--seconds", type=float, default=0.05, help="to spend on each timing")
    parser.add_argument("--command", help="the path of the systolic command")
    parser.add_argument("--cpu-time", action="store_true", help="for one core of a busy machine")
    options = parser.parse_args()
    print(f"{'microseconds':36}{'Systolic':>12}{'XLA':>12}{'ratio':>9}{'from C':>12}")
    cases = [case for case in all_cases() if re.search(options.pattern, case.name)]
    if not cases:
        parser.error(f"no case matches {options.pattern!r}")
    ratios = sorted((measure(case, options), case.name) for case in cases)
    mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
    print(f"\ngeometric mean of {len(ratios)} cases: {mean:.2f}x; the worst:")
    for ratio, name in ratios[:10]:
        print(f"{ratio:8.2f}x  {name}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
