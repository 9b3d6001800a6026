"""Times a start from the disk cache against compiling to machine code, each in a new process.

python bench/cache_start.py build/systolic PROGRAM...

A start is from the program's bytes to an executable whose kernels are all native.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

REPEATS = 5
UNITS = {"s": 1e3, "ms": 1.0, "us": 1e-3}


def start_milliseconds(command: str, program: str, cache: str) -> float:
    report = subprocess.check_output(
        [command, "bench", program, "--time", "1e-6", "--no-steps"],
        env=os.environ | {"SYSTOLIC_EXECUTOR": "native", "SYSTOLIC_CACHE": cache},
        text=True,
    )
    times = re.findall(r"^(?:read|compile) +([\d.]+) (\w+)", report, re.MULTILINE)
    return sum(float(value) * UNITS[unit] for value, unit in times)


def main() -> None:
    command, *programs = sys.argv[1:]
    for program in programs:
        with tempfile.TemporaryDirectory() as cache:
            start_milliseconds(command, program, cache)
            cold, warm = (
                median(start_milliseconds(command, program, setting) for _ in range(REPEATS))
                for setting in ("off", cache)
            )
        name = Path(program).stem
        print(
            f"{name}: compiled in {cold:.2f} ms, from the cache {warm:.2f} ms, {cold / warm:.0f}x"
        )


if __name__ == "__main__":
    main()
