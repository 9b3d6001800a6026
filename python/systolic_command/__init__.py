"""The wheel's `systolic` script. It stands apart from the package, which would import JAX."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(Path(__file__).parent.with_name("systolic") / "bin" / "systolic", sys.argv)
