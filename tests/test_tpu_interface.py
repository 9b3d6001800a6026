"""libsystolic_tpu, called as the Rust crate calls it, with structures declared from its ABI."""

import ctypes
from ctypes import Structure, byref, c_char, c_double, c_int32, c_size_t, c_uint64, c_void_p

import numpy as np
import pytest

from command import BUILD

PRODUCT = b"""HloModule m
ENTRY main {
  x = f32[1,2] parameter(0)
  y = f32[2] parameter(1)
  ROOT z = f32[1] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}"""
MIXED = b"""func.func @main(%i: tensor<2xi32>, %x: tensor<2xbf16>)
    -> (tensor<2xi32>, tensor<2xbf16>) {
  %j = stablehlo.multiply %i, %i : tensor<2xi32>
  %y = stablehlo.negate %x : tensor<2xbf16>
  return %j, %y : tensor<2xi32>, tensor<2xbf16>
}"""
SHARDED = b"""HloModule m, num_partitions=4
ENTRY main {
  x = f32[8] parameter(0), sharding={devices=[4]<=[4]}
  ROOT y = f32[8] reverse(x), dimensions={0}
}"""


class Info(Structure):
    _fields_ = (
        *(("id", c_char * 64), ("generation", c_int32), ("cores", c_int32)),
        *(("memory", c_uint64), ("peak", c_double), ("bandwidth", c_double)),
    )


class Shape(Structure):
    _fields_ = (("dimensions", c_int32 * 8), ("rank", c_int32), ("element_type", c_int32))


class Handle(c_void_p):
    """Unlike c_void_p itself, it is not turned into an integer when returned."""


@pytest.fixture
def tpu(monkeypatch, tmp_path):
    monkeypatch.delenv("SYSTOLIC_DEVICE", raising=False)
    monkeypatch.setenv("SYSTOLIC_SYSROOT", str(tmp_path))  # A machine with no TPU.
    library = ctypes.CDLL(str(BUILD / "libsystolic_tpu.so"))
    for name in ("runtime_create", "device_open", "program_compile", "memory_allocate"):
        getattr(library, f"tpu_{name}").restype = Handle
    library.sy_tpu_last_error.restype = ctypes.c_char_p
    return library


def compile_for(tpu, device, source, bf16=False):
    config = (c_int32 * 4)(3, 1, bf16, 1)
    return tpu.tpu_program_compile(device, source + b"!", c_size_t(len(source)), config)


def execute(tpu, program, inputs, output_shapes):
    """Gives the result code, and the outputs, which start as -1."""

    def described(arrays):
        pointers = (c_void_p * len(arrays))(*(x.ctypes.data for x in arrays))
        shapes = (Shape * len(arrays))(*(Shape(x.shape, x.ndim) for x in arrays))
        return pointers, shapes, c_size_t(len(arrays))

    inputs = [np.float32(x) for x in inputs]
    outputs = [np.full(shape, -1, np.float32) for shape in output_shapes]
    code = tpu.tpu_program_execute(program, *described(inputs), *described(outputs))
    return code, [x.tolist() for x in outputs]


def listed(tpu, capacity=16):
    infos = (Info * capacity)()
    return infos[: tpu.tpu_device_enumerate(infos, c_size_t(capacity))]


def test_only_named_devices_are_listed(tpu, monkeypatch):
    assert listed(tpu) == []
    monkeypatch.setenv("SYSTOLIC_DEVICE", "no such device")
    assert listed(tpu) == []
    assert not tpu.tpu_runtime_create()
    monkeypatch.setenv("SYSTOLIC_DEVICE", "host")
    assert [(info.id, info.generation, info.peak) for info in listed(tpu)] == [(b"host:0", 0, 0)]
    monkeypatch.setenv("SYSTOLIC_DEVICE", "v5e:2x4")
    assert (len(listed(tpu)), len(listed(tpu, 3))) == (8, 3)
    device, info = tpu.tpu_device_open(listed(tpu)[7].id), Info()
    assert tpu.tpu_get_device_info(device, byref(info)) == 0
    assert (info.id, info.generation, info.cores) == (b"v5e:2x4:7", 5, 1)
    assert (info.memory, info.peak, info.bandwidth) == (16 << 30, 197e12, 819e9)
    tpu.tpu_device_close(device)
    for wrong in (b"v5e-8:8", b"v5e-8", b"v5e-8:-1", None):
        assert not tpu.tpu_device_open(wrong)


def test_a_runtime_serves_as_a_device(tpu):
    runtime = tpu.tpu_runtime_create()
    inputs = [[[257, 1]], [257, 1]]
    assert execute(tpu, compile_for(tpu, runtime, PRODUCT), inputs, [1]) == (0, [[66050]])
    assert execute(tpu, compile_for(tpu, runtime, PRODUCT, True), inputs, [1]) == (0, [[65537]])
    assert compile_for(tpu, runtime, PRODUCT).value == compile_for(tpu, runtime, PRODUCT).value
    assert not compile_for(tpu, runtime, b"HloModule nonsense")
    assert tpu.tpu_synchronize(runtime) == 0
    tpu.tpu_runtime_destroy(runtime)


def test_wrong_shapes_write_nothing(tpu):
    runtime = tpu.tpu_runtime_create()
    program = compile_for(tpu, runtime, PRODUCT)
    assert execute(tpu, program, [[[1, 2]], [3, 4]], [(1, 2)]) == (3, [[[-1, -1]]])
    assert b"output 0 to have the dimensions of f32[1]" in tpu.sy_tpu_last_error()
    assert execute(tpu, program, [[1, 2], [3, 4]], [1]) == (3, [[-1]])
    assert execute(tpu, program, [[[1, 2]]], [1]) == (3, [[-1]])
    tpu.tpu_runtime_destroy(runtime)


def test_data_is_always_f32(tpu):
    device = tpu.tpu_device_open(b"host-4:2")
    program = compile_for(tpu, device, MIXED)
    assert execute(tpu, program, [[3, -4], [257, 2]], [2, 2]) == (0, [[9, 16], [-256, -2]])
    assert execute(tpu, program, [[0.5, 0], [0, 0]], [2, 2])[0] == 3
    first = tpu.tpu_device_open(b"host-4:0")
    sharded = compile_for(tpu, first, SHARDED)
    tpu.tpu_device_close(first)
    assert execute(tpu, sharded, [range(8)], [8]) == (0, [list(range(8))[::-1]])
    tpu.tpu_device_close(device)


def test_memory_is_that_of_the_device(tpu):
    device = tpu.tpu_device_open(b"v5e-1:0")
    memory = tpu.tpu_memory_allocate(device, c_size_t(1 << 20))
    assert memory
    assert not tpu.tpu_memory_allocate(device, c_size_t(17 << 30))
    assert not tpu.tpu_memory_allocate(device, c_size_t(2**64 - 1))
    tpu.tpu_device_close(device)
    tpu.tpu_memory_deallocate(memory)
