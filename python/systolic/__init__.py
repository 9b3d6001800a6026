"""Systolic as a JAX backend. Select it with JAX_PLATFORMS=systolic; nothing needs importing."""

import functools
import os
import re
from pathlib import Path
from typing import NoReturn

import jax

from systolic._advice import BatchSizes, Plan, best_batch_size, plan
from systolic._estimate import Estimate, estimate
from systolic._export import Exported, export
from systolic._library import library_path

__all__ = [
    "PLATFORM",
    "BatchSizes",
    "Estimate",
    "best_batch_size",
    "estimate",
    "Exported",
    "export",
    "Plan",
    "plan",
    "library_path",
    "register",
]

PLATFORM = "systolic"
OLDEST_JAX = (0, 10, 2)
NEWEST_TESTED_JAX = "0.12.2"


def _unsupported(cause: object) -> RuntimeError:
    oldest = ".".join(map(str, OLDEST_JAX))
    return RuntimeError(
        f"Systolic works with JAX {oldest} to {NEWEST_TESTED_JAX}, not {jax.__version__}: {cause}"
    )


def _is_selected(platform: str) -> bool:
    return platform in (getattr(jax.config, "jax_platforms", None) or "").split(",")


def _jax_is_too_old() -> bool:
    return tuple(map(int, re.findall(r"\d+", jax.__version__)[:3])) < OLDEST_JAX


def _install() -> None:
    if _jax_is_too_old():
        raise _unsupported("upgrade JAX")
    try:
        from systolic import _jax_internals

        _jax_internals.install(PLATFORM, library_path())
    except (AttributeError, ImportError, KeyError, TypeError) as error:
        raise _unsupported(error) from error


def _fail(error: Exception) -> NoReturn:
    raise error


def register() -> None:
    """Offers the backend to JAX if `jax_platforms` names it. JAX calls this as it starts."""
    if _is_selected("tpu") and Path(os.environ.get("TPU_LIBRARY_PATH", "")).match("libsystolic*"):
        from systolic import _jax_internals

        _jax_internals.inline_custom_partitioning()
    if not _is_selected(PLATFORM):
        return
    try:
        _install()
    except (OSError, RuntimeError) as error:
        # JAX would only log an exception from here, and then say that it knows no such backend.
        from jax.extend.backend import register_backend_factory

        register_backend_factory(PLATFORM, functools.partial(_fail, error), fail_quietly=False)
