"""Runs JAX's own tests on Systolic and on XLA's CPU backend, and compares them.

With several host devices, XLA gets as many. A virtual TPU is compared with nothing: JAX's tests
for a TPU are run, and all that it does not skip must pass.

Results are kept, so a run that was stopped goes on where it was. Delete them to start afresh.
"""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

from journal import CRASHED, FAILED, HUNG, PASSED, PROCESS, RUNNING, SKIPPED, WAITING, Journal
from lists import LEFT_OUT
from score import Score, as_on_tpu

OURS, XLA = "systolic", "cpu"
SHARDING_FILES = ["pjit_test", "shard_map_test", "pmap_test", "array_test", "multi_device_test"]
TPU_FILES = ["lax_test", "linalg_test", "nn_test"]
NORMAL_EXITS = (0, 1, 5)  # pytest's: all passed, some failed, there were none.
LOG_LIMIT = 3000


def host_device_count(device: str) -> int | None:
    """None for a virtual TPU."""
    match = re.fullmatch(r"host(?:-(\d+))?", device)
    return int(match[1] or 1) if match else None


class Suite:
    """The tests of a checkout, on one kind of device and in one x64 mode."""

    def __init__(self, options: argparse.Namespace, x64: str) -> None:
        self.options, self.x64 = options, x64
        self.host_devices = host_device_count(options.device)
        name = f"jax-{version('jax')}-{options.device}-cases-{options.cases}-x64-{x64}"
        self.folder = options.results / name

    def journal(self, file: Path, platform: str) -> Journal:
        return Journal(self.folder / platform / f"{file.stem}.jsonl")

    def environment(self, platform: str) -> dict[str, str]:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_", "XLA_"))}
        inherited.pop("PYTHONDONTWRITEBYTECODE", None)
        return inherited | {
            "JAX_PLATFORMS": platform,
            "JAX_ENABLE_X64": str(self.x64 == "on"),
            "JAX_NUM_GENERATED_CASES": str(self.options.cases),
            "JAX_NUM_CPU_DEVICES": str(self.host_devices or 1),
            "PYTHONHASHSEED": "0",  # The same test must get the same number in every process.
            "PYTHONPYCACHEPREFIX": str(self.options.results / "bytecode"),
            "SYSTOLIC_CACHE": "off",
            "SYSTOLIC_DEVICE": self.options.device,
            "TPU_SKIP_MDS_QUERY": "1",
        }

    def command(self, file: Path, journal: Journal) -> list[str | Path]:
        worker = [sys.executable, Path(__file__).with_name("worker.py")]
        worker += [file, journal.path, str(self.options.timeout)]
        if self.host_devices:
            return [*worker, "--jax_test_dut=cpu"]
        return [self.options.command, "exec", "--device", self.options.device, "--", *worker]

    def run_process(self, file: Path, platform: str) -> None:
        """Leaves fewer tests waiting, whatever happens to the process."""
        journal = self.journal(file, platform)
        before = journal.read()
        log = journal.path.with_suffix(".log")
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("w") as output:
            status = subprocess.call(
                self.command(file, journal),
                env=self.environment(platform),
                cwd=log.parent,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        text = log.read_text(errors="replace")
        death = re.search(r"(Timeout) \(\d+:|Fatal Python error", text)
        start = max(0, death.start() - LOG_LIMIT // 4) if death else max(0, len(text) - LOG_LIMIT)
        detail = f"{text[start : start + LOG_LIMIT]}\nexit status {status}"
        fate = HUNG if death and death[1] else CRASHED if status < 0 else FAILED
        after = journal.read()
        if unfinished := journal.having(RUNNING):
            journal.record(unfinished, HUNG if fate == HUNG else CRASHED, detail)
        elif after == before and journal.having(WAITING):
            journal.record(journal.having(WAITING), fate, f"could not be started\n{detail}")
        elif status not in NORMAL_EXITS or death or (status == 1 and not after):
            journal.record([PROCESS], fate, detail)
        journal.path.touch()

    def run_waiting(self, file: Path, platform: str) -> None:
        journal = self.journal(file, platform)
        if interrupted := journal.having(RUNNING):
            journal.record(interrupted, WAITING)
        while not journal.path.exists() or journal.having(WAITING):
            self.run_process(file, platform)

    def run_file(self, file: Path) -> None:
        ours, xla = self.journal(file, OURS), self.journal(file, XLA)
        if self.options.retry and ours.path.exists():
            self.forget_failures(ours, xla)
        self.run_waiting(file, OURS)
        if self.host_devices:
            self.run_reference(file)
        print(f"x64 {self.x64}: {file.stem}: {self.score([file]).brief()}", flush=True)

    def run_reference(self, file: Path) -> None:
        xla = self.journal(file, XLA)
        results, reference = self.journal(file, OURS).read(), xla.read()
        wanted = [t for t, r in results.items() if r.outcome != PASSED or not self.options.quick]
        if reference or PROCESS not in results:  # Or else we may not know its tests.
            xla.record([t for t in wanted if t not in reference and t != PROCESS], WAITING)
        self.run_waiting(file, XLA)

    @staticmethod
    def forget_failures(ours: Journal, xla: Journal) -> None:
        if PROCESS in ours.read():
            ours.path.unlink()
            return
        hopeless = set(xla.having(FAILED, SKIPPED))
        failures = ours.having(FAILED, SKIPPED, CRASHED, HUNG)
        ours.record([test for test in failures if test not in hopeless], WAITING)

    def score(self, files: list[Path]) -> Score:
        score = Score(on_tpu=not self.host_devices)
        for file in files:
            journal = self.journal(file, OURS)
            ours = journal.read() if journal.path.exists() else None
            reference = (
                self.journal(file, XLA).read() if self.host_devices else as_on_tpu(ours or {})
            )
            score.add(file.stem, ours, reference)
        return score


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("checkout", type=Path, help="JAX's source, at the tag of the installed version")
    add("files", nargs="*", help="patterns such as 'lax*', in the order to run them")
    add("--device", type=str.lower, default="host", help="host, host-8, or a TPU such as v5e-1")
    add("--command", type=Path, default=Path("build/systolic"), help="starts a virtual TPU")
    add("--results", type=Path, default=Path("build/jax-suite"), help="where results are kept")
    add(
        "--x64",
        choices=["off", "on"],
        action="append",
        help="(default: both on host, otherwise off)",
    )
    add("--cases", type=int, default=1, help="JAX_NUM_GENERATED_CASES; JAX's own default is 10")
    add("--jobs", type=int, default=1, help="files to run at once")
    add("--timeout", type=float, default=300, help="seconds after which a test has hung")
    add("--quick", action="store_true", help="run XLA only on the tests that we do not pass")
    add("--retry", action="store_true", help="run again the tests that we did not pass")
    add("--report", action="store_true", help="run nothing; report the results so far")
    options = parser.parse_intermixed_args()
    options.checkout, options.results = options.checkout.resolve(), options.results.resolve()
    options.command = options.command.resolve()
    count = host_device_count(options.device)
    options.files = options.files or (
        ["*"] if count == 1 else SHARDING_FILES if count else TPU_FILES
    )
    options.x64 = options.x64 or (["off", "on"] if count == 1 else ["off"])
    return options


def find_files(checkout: Path, patterns: list[str]) -> list[Path]:
    source = checkout / "jax/version.py"
    if not source.is_file() or f'_version = "{version("jax")}"' not in source.read_text():
        sys.exit(f"{checkout} is not a checkout of the installed JAX, {version('jax')}")
    files = sorted((checkout / "tests").glob("*_test.py"))
    chosen = [file for pattern in patterns for file in files if file.with_suffix("").match(pattern)]
    if not chosen:
        sys.exit(f"no test file matches {patterns}")
    return [file for file in dict.fromkeys(chosen) if not LEFT_OUT.cause(file.stem)]


def main() -> int:
    options = parse_options()
    files = find_files(options.checkout, options.files)
    suites = [Suite(options, x64) for x64 in options.x64]
    for suite in [] if options.report else suites:
        with ThreadPoolExecutor(options.jobs) as pool:
            list(pool.map(suite.run_file, files))
    scores = [suite.score(files) for suite in suites]
    for suite, score in zip(suites, scores, strict=True):
        print(f"\nx64 {suite.x64}, results in {suite.folder}\n{score.report()}")
    return 0 if all(score.is_as_expected() for score in scores) else 1


if __name__ == "__main__":
    sys.exit(main())
