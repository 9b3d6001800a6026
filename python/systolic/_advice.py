"""Searches on the model: for shardings, and for a batch size."""

import ast
import ctypes
import json
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_double, c_int64, c_void_p
from dataclasses import dataclass
from typing import Any

from jax.sharding import PartitionSpec

from systolic._estimate import call, device_name, library, parse, parsed

_ABORTED = 10  # An sy_code.
_Build = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_int64, POINTER(c_void_p))


class _Plans(ctypes.Structure):
    """sy_plans, as far as Python reads it."""

    _fields_ = [("json", c_char_p)]


class _BatchSearch(ctypes.Structure):
    _fields_ = [
        ("build", _Build),
        ("context", c_void_p),
        ("device", c_char_p),
        ("multiple_of", c_int64),
        ("most", c_int64),
    ]


class BatchSizes(ctypes.Structure):
    """The `largest` batch that fits, the `fastest`, and the latter's `examples_per_second`."""

    _fields_ = [("largest", c_int64), ("fastest", c_int64), ("examples_per_second", c_double)]

    def __repr__(self) -> str:
        return f"BatchSizes(largest={self.largest}, fastest={self.fastest}; modelled)"


@dataclass(frozen=True)
class Plan:
    """A mesh, and specs for the flattened arguments and results. The figures are modelled."""

    mesh: dict[str, int]
    in_specs: list[PartitionSpec]
    out_specs: list[PartitionSpec]
    activation_specs: dict[tuple[int, ...], PartitionSpec]  # By shape, for arrays between layers.
    seconds: float
    hbm_bytes: int
    fits: bool
    unknown_count: int


def _read_spec(text: str) -> PartitionSpec:
    return PartitionSpec(*ast.literal_eval(f"[{text[2:-1]}]"))


def _read_plan(fields: dict[str, Any]) -> Plan:
    for key in ("in_specs", "out_specs"):
        fields[key] = list(map(_read_spec, fields[key]))
    fields["activation_specs"] = {
        tuple(item["shape"]): _read_spec(item["spec"]) for item in fields["activation_specs"]
    }
    return Plan(**fields)


def plan(program: Any, device: str | None = None) -> list[Plan]:
    """The best few shardings that fit, fastest first; or else those that need the least HBM."""
    plans = POINTER(_Plans)()
    with parsed(program) as handle:
        call("sy_plan", handle, device_name(device), byref(plans))
    try:
        return [_read_plan(fields) for fields in json.loads(plans.contents.json)["plans"]]
    finally:
        library().sy_plans_release(plans)


def best_batch_size(
    fn: Callable[[int], Any], device: str | None = None, *, multiple_of: int = 1, most: int = 2**24
) -> BatchSizes:
    """Searches for the batch size. `fn(batch)` returns a program, as `estimate` takes it."""
    raised: list[BaseException] = []
    make_status = library().sy_status_make
    make_status.restype = c_void_p

    def build(context: None, batch: int, out_program: Any) -> Any:
        try:
            out_program[0] = parse(fn(batch))
        except BaseException as error:
            raised.append(error)
            return make_status(_ABORTED, b"the function raised an exception")
        return None

    sizes = BatchSizes()
    search = _BatchSearch(_Build(build), None, device_name(device), multiple_of, most)
    try:
        call("sy_best_batch_size", byref(search), byref(sizes))
    except ValueError:
        if not raised:
            raise
    if raised:
        raise raised[0]
    return sizes
