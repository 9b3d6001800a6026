"""Calling the programs in the build folder from tests."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("SYSTOLIC_BUILD", ROOT / "build"))


def call(program, *arguments, **options):
    command = [BUILD / program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def succeed(*arguments, **options):
    """What `systolic` prints."""
    done = call("systolic", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refuse(*arguments, status=1, **options):
    """The message that `systolic` fails with."""
    done = call("systolic", *arguments, **options)
    assert done.returncode == status, done.stderr
    return done.stderr


def shell(script, **options):
    """What a script prints. It must succeed."""
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
