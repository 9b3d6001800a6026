"""Runs the waiting tests of one of JAX's test files: worker.py FILE JOURNAL SECONDS [FLAG...]

An empty journal is first filled with all of the file's tests. JAX reads the flags.
"""

import faulthandler
import gc
import os
import sys
from pathlib import Path

import jax
import pytest
from journal import FAILED, PASSED, RUNNING, SKIPPED, WAITING, Journal
from lists import LEFT_OUT

TRACEBACK_LIMIT = 4000


def name_of(node_id: str) -> str:
    return node_id.partition("::")[2]


class Recorder:
    """A pytest plugin."""

    def __init__(self, file: Path, journal: Journal, seconds: float) -> None:
        self.file, self.journal, self.seconds = file, journal, seconds
        self.stderr = os.dup(2)  # Tests redirect the original.
        self.outcomes: dict[str, str] = {}

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if not self.journal.read():
            names = [name_of(item.nodeid) for item in items]
            kept = [name for name in names if not LEFT_OUT.cause(self.file.stem, name)]
            self.journal.record(kept, WAITING)
        waiting = set(self.journal.having(WAITING))
        items[:] = [item for item in items if name_of(item.nodeid) in waiting]
        gc.freeze()  # Or every full collection walks all the test cases.

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.outcomes.clear()
        self.journal.record([name_of(nodeid)], RUNNING)
        faulthandler.dump_traceback_later(self.seconds, exit=True, file=self.stderr)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        is_subtest = hasattr(report, "context")
        if report.failed:
            self.outcomes.setdefault(FAILED, report.longreprtext[-TRACEBACK_LIMIT:])
        elif report.skipped and not is_subtest:
            reason = (
                report.longrepr[2] if isinstance(report.longrepr, tuple) else "expected to fail"
            )
            self.outcomes.setdefault(SKIPPED, reason)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        outcome = next((each for each in (FAILED, SKIPPED) if each in self.outcomes), PASSED)
        self.journal.record([name_of(nodeid)], outcome, self.outcomes.get(outcome, ""))


def check_backend(tests_are_for: str) -> None:
    """Starting the backend here also keeps test files from asking the CPU for more devices."""
    platform = os.environ["JAX_PLATFORMS"].split(",")[0]
    devices = jax.devices()
    computed_on = (jax.numpy.arange(2) + 1).device
    if any(device.platform != platform for device in [*devices, computed_on]):
        sys.exit(f"wanted the platform {platform}, but JAX has {devices}")
    if platform != "cpu" and "systolic" not in computed_on.client.platform_version.lower():
        sys.exit(f"wanted Systolic, but JAX has {computed_on.client.platform_version}")
    if platform != "tpu" and len(devices) != jax.config.jax_num_cpu_devices:
        sys.exit(f"wanted {jax.config.jax_num_cpu_devices} devices, but JAX has {devices}")
    if tests_are_for != ("tpu" if platform == "tpu" else "cpu"):
        sys.exit(f"tests would be selected as for {tests_are_for}")
    jax.clear_caches()


def main() -> int:
    file, journal, seconds = Path(sys.argv[1]), Journal(Path(sys.argv[2])), float(sys.argv[3])
    faulthandler.enable()
    faulthandler.dump_traceback_later(seconds, exit=True)
    from jax._src import test_util

    jax.config.parse_flags_with_absl()
    check_backend(test_util.device_under_test())
    # JAX's wheel leaves out a few modules that only tests use. The installed ones come first.
    sys.modules["jax._src"].__path__.append(str(file.parent.parent / "jax/_src"))
    # Unlike pytest's default mode, this one keeps the checkout's own `jax` off the path.
    options = ["--import-mode=importlib", "--assert=plain", "--capture=no", "--tb=native", "-q"]
    options += ["-p", "no:cacheprovider", "-p", "no:faulthandler"]
    return pytest.main([*options, str(file)], plugins=[Recorder(file, journal, seconds)])


if __name__ == "__main__":
    sys.exit(main())
