"""Compiling a JAX function ahead of time, for a C or C++ program."""

import ctypes
import dataclasses
import os
from collections.abc import Callable
from ctypes import byref, c_bool, c_char_p, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import jax

from systolic._estimate import call, parsed
from systolic._library import library_path


class _Options(ctypes.Structure):
    """sy_export_options"""

    _fields_ = [("name", c_char_p), ("cpu", c_char_p), ("compile", c_void_p)]


class _Report(ctypes.Structure):
    """sy_export_report"""

    _fields_ = [
        ("isa", c_char_p),
        ("libraries", c_char_p),
        ("needs_openblas", c_bool),
        ("object_bytes", c_size_t),
        ("workspace_bytes", c_size_t),
        ("thread_bytes", c_size_t),
    ]


@dataclasses.dataclass(frozen=True)
class Exported:
    """The files that `export` wrote, and what a C compiler needs to use them."""

    header: Path
    object: Path
    isa: str
    compile_flags: tuple[str, ...]
    link_flags: tuple[str, ...]  # The object file comes first. The library is this machine's.
    needs_openblas: bool


def _lower(function: Any, arguments: tuple[object, ...], jit_options: dict[str, Any]) -> Any:
    from systolic._jax_internals import lower_with_constants

    if jit_options or not isinstance(function, jax.stages.Wrapped):
        function = jax.jit(function, **{"keep_unused": True, **jit_options})
    platform = "systolic" if jax.default_backend() == "systolic" else "cpu"
    return lower_with_constants(function.trace(*arguments), platform)


def export(
    function: Callable[..., object],
    *arguments: object,
    path: str | os.PathLike[str],
    name: str | None = None,
    cpu: str = "host",
    **jit_options: Any,
) -> Exported:
    """Writes `path`.o and `path`.h, which compute `function` on arguments of these shapes.

    An argument may be a `jax.ShapeDtypeStruct`. Arrays that the function closes over are built in.
    `name` starts the header's identifiers, and `cpu` is as for `systolic compile --cpu`. Other
    options, such as `donate_argnums`, go to `jax.jit`.
    """
    options, report = _Options(name.encode() if name else None, cpu.encode()), _Report()
    with parsed(_lower(function, arguments, jit_options)) as program:
        call("sy_program_export", program, os.fsencode(path), byref(options), byref(report))
    given = Path(path)
    stem = given.with_suffix("") if given.suffix in (".h", ".o") else given
    header, object_file = Path(f"{stem}.h"), Path(f"{stem}.o")
    libraries = library_path().parent
    return Exported(
        header,
        object_file,
        report.isa.decode(),
        (f"-I{stem.parent}", f"-I{libraries.parent / 'include'}"),
        (str(object_file), f"-L{libraries}", *report.libraries.decode().split()),
        report.needs_openblas,
    )
