"""Finding libsystolic.so, and handing it foreign function handlers."""

import ctypes
import os
from collections.abc import Mapping
from ctypes import c_char_p, c_void_p, py_object
from pathlib import Path

_STAGES = ("instantiate", "prepare", "initialize", "execute")

_capsule_name = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def library_path() -> Path:
    """The PJRT plugin, which is also the C library: $SYSTOLIC_LIBRARY, or this package's own."""
    own = Path(__file__).with_name("lib") / "libsystolic.so"
    path = Path(os.environ.get("SYSTOLIC_LIBRARY") or own)
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing; build it, or set SYSTOLIC_LIBRARY to its path")
    return path.resolve()


def _address(capsule: object) -> c_void_p:
    return c_void_p(None if capsule is None else _capsule_pointer(capsule, _capsule_name(capsule)))


class HandlerRegistry:
    """The library's table of `jax.ffi` handlers. Takes capsules as `jax.ffi` does."""

    def __init__(self, path: Path) -> None:
        self._library = ctypes.CDLL(str(path))
        self._library.sy_pjrt_register_handler.restype = c_void_p
        self._library.sy_pjrt_register_type.restype = c_void_p
        self._library.sy_status_message.restype = c_char_p

    def add_handler(self, name: str, handler: object) -> None:
        bundle = handler if isinstance(handler, Mapping) else {"execute": handler}
        stages = (c_void_p * len(_STAGES))(*(_address(bundle.get(stage)) for stage in _STAGES))
        self._check(self._library.sy_pjrt_register_handler(name.encode(), stages))

    def add_type(self, description: Mapping[str, object]) -> None:
        type_id, info = _address(description["type_id"]), _address(description.get("type_info"))
        self._check(self._library.sy_pjrt_register_type(type_id, info))

    def _check(self, status: int | None) -> None:
        if status is not None:
            message = self._library.sy_status_message(c_void_p(status)).decode()
            self._library.sy_status_free(c_void_p(status))
            raise ValueError(message)
