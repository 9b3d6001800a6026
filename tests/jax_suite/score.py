"""Of the tests that XLA's CPU backend passes, the share that we pass."""

import re
from collections import Counter

from journal import CRASHED, HUNG, PASSED, PROCESS, RUNNING, SKIPPED, WAITING, Result
from lists import KNOWN

INTERNALS = "XLA internals: "  # How the causes begin whose tests are not scored.
ON_TPU = "On a TPU: "


def summary(result: Result) -> str:
    errors = re.findall(r"^[\w.]*(?:Error|Exception|Warning)\b.*", result.detail, re.MULTILINE)
    lines = errors or result.detail.splitlines() or [""]
    return f"{result.outcome}: {lines[-1][:160]}"


def as_on_tpu(ours: dict[str, Result]) -> dict[str, Result]:
    """A real TPU is taken to pass every test that does not skip itself on a virtual one."""
    return {t: r if r.outcome == SKIPPED else Result(PASSED) for t, r in ours.items()}


class Score:
    def __init__(self, on_tpu: bool) -> None:
        self.on_tpu = on_tpu
        self.files = 0
        self.unfinished: list[str] = []
        self.passed = 0
        self.assumed = 0  # Those of `passed` that XLA was not run on.
        self.uncounted = 0
        self.deaths = 0
        self.known: Counter[str] = Counter()
        self.unexpected: list[str] = []
        self.notes: list[str] = []

    def add(self, file: str, ours: dict[str, Result] | None, xla: dict[str, Result]) -> None:
        outcomes = {result.outcome for result in [*(ours or {}).values(), *xla.values()]}
        unchecked = any(
            r.outcome != PASSED and t not in xla for t, r in (ours or {}).items() if t != PROCESS
        )
        if ours is None or outcomes & {WAITING, RUNNING} or unchecked:
            self.unfinished.append(file)
            return
        self.files += 1
        for test in ours | xla:
            self.add_test(file, test, ours.get(test, Result("not collected")), xla.get(test))

    def add_test(self, file: str, test: str, ours: Result, xla: Result | None) -> None:
        died = ours.outcome in (CRASHED, HUNG)
        self.deaths += died
        cause = KNOWN.cause(file, test)
        if cause and cause.startswith(ON_TPU) and not self.on_tpu:
            cause = None
        if xla and xla.outcome != PASSED:
            self.uncounted += 1
            if died or test == PROCESS:
                self.notes.append(f"{file}::{test}: {ours.outcome}; on XLA, {xla.outcome}")
        elif ours.outcome == PASSED:
            self.passed += 1
            self.assumed += xla is None
            if cause:
                self.notes.append(f"{file}::{test}: passes, but is listed as a known failure")
        elif cause:
            self.known[cause] += 1
        else:
            self.unexpected.append(f"{file}::{test}: {summary(ours)}")

    @property
    def internals(self) -> int:
        return sum(count for cause, count in self.known.items() if cause.startswith(INTERNALS))

    @property
    def total(self) -> int:
        return self.passed + self.known.total() + len(self.unexpected)

    def is_as_expected(self) -> bool:
        return self.passed > 0 and not (self.unexpected or self.deaths or self.unfinished)

    def brief(self) -> str:
        return f"{self.passed} of {self.total}, {len(self.unexpected)} unexpected"

    def report(self) -> str:
        def share(count: int, total: int) -> str:
            return f"{count} of {total} ({count / max(total, 1):.2%})"

        why = "JAX skips them on a TPU" if self.on_tpu else "XLA skips or fails them"
        lines = [f"UNEXPECTED {line}" for line in self.unexpected]
        lines += [f"NOTE {line}" for line in self.notes]
        lines += [f"{count:6} known: {cause}" for cause, count in self.known.most_common()]
        if self.unfinished:
            lines += [f"Not run to the end, so not counted: {' '.join(self.unfinished)}"]
        lines += [
            f"Files: {self.files}. Crashes and hangs: {self.deaths}.",
            f"Not counted, since {why}: {self.uncounted}.",
            f"Not scored, since they inspect XLA's internals: {share(self.internals, self.total)}.",
            f"Passed: {share(self.passed, self.total - self.internals)}.",
        ]
        if self.assumed:
            lines += [
                f"XLA was not run on {self.assumed} of our passes; they count as its own too."
            ]
        return "\n".join(lines)
