"""What a program would need on a TPU slice, from its shapes alone."""

import contextlib
import ctypes
import functools
import json
import os
from collections.abc import Iterator
from ctypes import POINTER, byref, c_char_p, c_double, c_size_t, c_void_p
from typing import Any

from systolic._library import library_path

_STABLEHLO_VERSION = "1.15.0"  # Every JAX that we support can write it.


class _Report(ctypes.Structure):
    """sy_report, as far as Python reads it."""

    _fields_ = [("json", c_char_p), ("text", c_char_p), ("seconds", c_double)]


class _Slice(ctypes.Structure):
    """sy_slice_info, as far as Python reads it."""

    _fields_ = [("json", c_char_p)]


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(library_path()))
    loaded.sy_status_message.restype = c_char_p
    return loaded


def call(name: str, *arguments: object) -> None:
    """Calls a function that returns an sy_status."""
    function = getattr(library(), name)
    function.restype = c_void_p
    status = function(*arguments)
    if status is not None:
        message = library().sy_status_message(c_void_p(status)).decode(errors="replace")
        library().sy_status_free(c_void_p(status))
        raise ValueError(message)


def device_name(device: str | None) -> bytes | None:
    return None if device is None else os.fsencode(device)


def parse(program: Any) -> c_void_p:
    """A new sy_program, from what `estimate` accepts."""
    if hasattr(program, "lower") and hasattr(program, "jaxpr"):
        program = program.lower(lowering_platforms=("tpu",))
    if hasattr(program, "as_text"):
        from jax.extend.mlir import serialize_portable_artifact

        text = program.as_text(debug_info=True)
        # Unlike text, bytecode brings the Python source lines with it.
        program = serialize_portable_artifact(text, _STABLEHLO_VERSION, True)
    if isinstance(program, str):
        program = program.encode()
    if not isinstance(program, bytes):
        raise TypeError(f"expected a lowered or traced function, or a program, not {type(program)}")
    handle = c_void_p()
    call("sy_program_parse", program, c_size_t(len(program)), None, None, byref(handle))
    return handle


@contextlib.contextmanager
def parsed(program: Any) -> Iterator[c_void_p]:
    handle = parse(program)
    try:
        yield handle
    finally:
        library().sy_program_release(handle)


@contextlib.contextmanager
def reported(program: c_void_p, device: str | None) -> Iterator[_Report]:
    report = POINTER(_Report)()
    call("sy_estimate", program, device_name(device), byref(report))
    try:
        yield report.contents
    finally:
        library().sy_report_release(report)


def describe(device: str) -> dict[str, Any]:
    """A slice's chips, devices and links, as `systolic devices --json` prints them."""
    described = POINTER(_Slice)()
    call("sy_slice_describe", os.fsencode(device), byref(described))
    try:
        return dict(json.loads(described.contents.json))
    finally:
        library().sy_slice_release(described)


class Estimate(dict[str, Any]):
    """The figures of `systolic estimate --json`, as items and as attributes. Prints as a report."""

    def __init__(self, figures: dict[str, Any], text: str) -> None:
        super().__init__(figures)
        self.text = text

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __repr__(self) -> str:
        return self.text


def estimate(program: Any, device: str | None = None) -> Estimate:
    """Models one run on a slice such as "v5p-128", which defaults to $SYSTOLIC_DEVICE.

    `program` is what `jax.jit(f).lower(...)` or `.trace(...)` returns, or HLO or StableHLO.
    """
    with parsed(program) as handle, reported(handle, device) as report:
        return Estimate(json.loads(report.json), report.text.decode(errors="replace"))
