"""Arrays under JAX: transfers, views, donation and memories."""

import ctypes

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from jax.experimental.layout import Format, Layout
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.usefixtures("device")

CUBE = np.arange(3 * 37 * 70, dtype=np.float32).reshape(3, 37, 70)


def aligned(values, offset=0):
    raw = np.zeros(values.nbytes + 128, np.uint8)
    start = -raw.ctypes.data % 64 + offset
    array = raw[start : start + values.nbytes].view(values.dtype)
    array[:] = values
    return array


@jax.jit
def slowly(x):
    """x + 100, from the queue: only loops that count by ones are known to be short."""
    return lax.while_loop(lambda s: s[0] < 100, lambda s: (s[0] + 2, s[1] + 2), (0, x))[1]


@pytest.mark.parametrize(
    "view",
    [
        CUBE,
        CUBE.T,
        CUBE.transpose(1, 2, 0),
        CUBE[::-1, 3:30:2, ::-3],
        CUBE[:, :0],
        CUBE[1, 2, 3],
        np.broadcast_to(CUBE[0, 0], (5, 70)),
        np.broadcast_to(CUBE[0, :, :1], (37, 4)),
        CUBE.astype(np.int8).T,
        CUBE.astype(np.complex64)[:, ::2].T,
    ],
    ids=lambda view: f"{view.dtype}{view.strides}",
)
def test_strided_arrays_arrive(view, device):
    x = jax.device_put(view)
    assert x.device == device
    assert_array_equal(x, view)


@pytest.mark.parametrize(
    "name",
    [
        *("bool", "int4", "uint4", "int8", "uint16", "int64", "uint64"),
        *("float4_e2m1fn", "float8_e4m3fn", "float8_e5m2", "float8_e4m3b11fnuz"),
        *("bfloat16", "float16", "float64", "complex64", "complex128"),
    ],
)
def test_types_survive_a_program(name):
    values = np.array([0, 1, 2, 3, 4]).astype(getattr(ml_dtypes, name, name))
    with jax.enable_x64():
        result = np.asarray(jax.jit(lambda x: x[::-1])(values))
    assert result.dtype == values.dtype
    assert_array_equal(result.astype(np.complex64), values[::-1].astype(np.complex64))


def test_aligned_numpy_arrays_are_borrowed_and_never_written():
    host = aligned(np.arange(64, dtype=np.float32))
    x = jax.device_put(host)
    assert x.unsafe_buffer_pointer() == host.ctypes.data
    assert_array_equal(jax.jit(lambda x: x + 1, donate_argnums=0)(x), np.arange(1, 65))
    assert_array_equal(host, np.arange(64))


def test_other_numpy_arrays_are_copied():
    host = aligned(np.arange(64, dtype=np.float32), offset=16)
    x = jax.device_put(host)
    host[:] = 0
    assert_array_equal(x, np.arange(64))


def test_numpy_and_dlpack_view_results(device):
    x = slowly(jnp.arange(64.0)).block_until_ready()
    assert np.asarray(x).ctypes.data == x.unsafe_buffer_pointer()
    assert np.from_dlpack(x).ctypes.data == x.unsafe_buffer_pointer()
    host = aligned(np.arange(64, dtype=np.float32))
    imported = jnp.from_dlpack(host, copy=False)
    assert imported.device == device
    assert imported.unsafe_buffer_pointer() == host.ctypes.data


def test_donation_reuses_memory_and_deletes():
    x = jnp.zeros(1000) + 1
    address = x.unsafe_buffer_pointer()
    y = jax.jit(lambda x: x.at[3].set(7), donate_argnums=0)(x)
    assert x.is_deleted()
    assert y.unsafe_buffer_pointer() == address
    assert_array_equal(y[2:5], [1, 7, 1])


def test_donation_spares_a_numpy_view():
    x = jnp.zeros(1000) + 1
    view = np.asarray(x)
    y = jax.jit(lambda x: x * 5, donate_argnums=0)(x)
    assert_array_equal(y, 5)
    assert_array_equal(view, 1)


def test_donation_spares_an_earlier_reader():
    x = jnp.zeros(100_000) + 1
    earlier = [slowly(x) for _ in range(4)]
    assert_array_equal(jax.jit(lambda x: x * 5, donate_argnums=0)(x), 5)
    assert_array_equal(earlier, 101)


def test_a_donated_array_cannot_be_passed_twice():
    x = jnp.ones(4) + 1
    with pytest.raises((ValueError, RuntimeError), match="passed more than once"):
        jax.jit(lambda a, b: a + b, donate_argnums=0)(x, x)
    assert_array_equal(x, 2)


def test_a_chain_of_queued_programs_and_copies():
    step = jax.jit(slowly, donate_argnums=0)
    x = jnp.zeros(1000)
    for _ in range(100):
        x = jax.device_put(step(x), may_alias=False) - 99
    assert_array_equal(x, 100)


def test_memory_kinds():
    pinned = jnp.zeros(()).sharding.with_memory_kind("pinned_host")
    x = jax.device_put(slowly(jnp.arange(4.0)), pinned)
    assert x.sharding.memory_kind == "pinned_host"
    assert_array_equal(x, 100 + np.arange(4))
    assert jax.jit(lambda: jnp.ones(3), out_shardings=pinned)().sharding == pinned


def test_arrays_move_between_backends(device):
    there = jax.device_put(jnp.arange(5), jax.devices("cpu")[0])
    assert_array_equal(jax.device_put(there + 1, device) * 2, [2, 4, 6, 8, 10])


def test_memory_statistics(device):
    x = jnp.ones(1 << 20).block_until_ready()
    holding = device.memory_stats()
    x.delete()
    assert holding["bytes_in_use"] - device.memory_stats()["bytes_in_use"] >= 4 << 20
    assert holding["peak_bytes_in_use"] >= holding["bytes_in_use"]


def test_running_out_of_memory_is_an_error():
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
        jnp.ones((1 << 24, 1 << 24)).block_until_ready()


@pytest.mark.parametrize("major_to_minor", [(2, 1, 0), (1, 0, 2), (0, 2, 1)])
def test_an_array_lies_in_the_order_that_it_is_given(major_to_minor):
    values = np.arange(2 * 3 * 50, dtype=np.float32).reshape(2, 3, 50)
    wanted = Format(Layout(major_to_minor), jax.sharding.SingleDeviceSharding(jax.devices()[0]))
    array = jax.device_put(values, wanted)
    assert array.format.layout.major_to_minor == major_to_minor
    stored = ctypes.string_at(array.unsafe_buffer_pointer(), values.nbytes)
    assert stored == values.transpose(major_to_minor).tobytes()
    np.testing.assert_array_equal(array, values)
    np.testing.assert_array_equal(array.sum(1), values.sum(1))

    doubled = jax.jit(lambda x: 2 * x, out_shardings=wanted, donate_argnums=0)(array)
    assert doubled.format.layout.major_to_minor == major_to_minor
    np.testing.assert_array_equal(doubled, 2 * values)
