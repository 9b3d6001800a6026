"""Dots and convolutions on every path that the compiler picks, against JAX's CPU backend."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax


@pytest.fixture(autouse=True)
def _x64():
    with jax.enable_x64():
        yield


def small(shape, dtype=np.float32, seed=0):
    """Small integers, whose sums are exact in any order."""
    rng = np.random.default_rng([seed, *shape])
    x = rng.integers(-2, 3, shape)
    if jnp.issubdtype(dtype, jnp.complexfloating):
        x = x + 1j * rng.integers(-2, 3, shape)
    return x.astype(dtype)


def run(platform, function, *arguments):
    results = jax.jit(function)(*jax.device_put(arguments, jax.devices(platform)[0]))
    return [np.asarray(result) for result in jax.tree.leaves(results)]


def agree(function, *arguments):
    ours, theirs = (run(platform, function, *arguments) for platform in ("systolic", "cpu"))
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("formula", "left", "right"),
    [
        ("i,i", (700,), (700,)),
        ("i,j->ij", (40,), (50,)),
        ("ij,jk", (3, 3), (3, 3)),
        ("ij,jk", (500, 3), (3, 3)),
        ("ij,j", (70, 90), (90,)),
        ("bij,bjk->bik", (50, 4, 4), (50, 4, 4)),
        ("bij,bjk->kib", (5, 20, 30), (5, 30, 10)),
        ("ijb,jkb->ikb", (5, 6, 20), (6, 7, 20)),
        ("ijb,jkb->ikb", (40, 6, 9), (6, 40, 9)),
        ("ijb,bjk->bik", (16, 9, 300), (300, 9, 11)),
        ("il,eljk->eijk", (6, 7), (50, 7, 5, 6)),
        ("jl,beilk->beijk", (9, 7), (3, 20, 4, 7, 13)),
        ("btd,dshk->sbthk", (2, 50, 70), (70, 3, 5, 26)),
        ("cb,bca->a", (48, 12), (12, 48, 200)),
        ("uabk,cku->abc", (1, 7, 2, 16), (3, 16, 1)),
        ("ij,jk", (900, 12), (12, 5)),
        ("bqhd,bkhd->bhqk", (2, 20, 3, 16), (2, 30, 3, 16)),
        ("aibjckdlemfngo,onmlkjiz->abcdefgz", (2,) * 14, (2,) * 7 + (9,)),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_einsum(formula, left, right, dtype):
    agree(functools.partial(jnp.einsum, formula), small(left, dtype), small(right, dtype, 1))


@pytest.mark.parametrize(
    ("operands", "result"),
    [
        (np.bool_, np.bool_),
        (np.int8, np.int8),
        (np.int8, np.int32),
        (np.int8, np.float32),
        (np.uint8, np.uint32),
        (np.int16, np.int16),
        (np.uint16, np.uint32),
        (np.uint32, np.uint32),
        (np.int32, np.int64),
        (np.uint64, np.uint64),
        (jnp.float8_e4m3fn, np.float32),
        (jnp.bfloat16, jnp.bfloat16),
        (np.float16, np.float32),
        (np.float32, np.float64),
        (np.complex128, np.complex128),
    ],
)
@pytest.mark.parametrize("size", [3, 30])
def test_types(operands, result, size):
    dot = functools.partial(lax.dot, preferred_element_type=result)
    agree(dot, small((size, size + 1), operands), small((size + 1, size + 2), operands))


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float64])
def test_a_result_whose_columns_lie_in_several_stretches(dtype):
    project = functools.partial(jnp.einsum, "td,dsk->stk")
    agree(project, small((100, 40), dtype), small((40, 3, 700), dtype))


@pytest.mark.parametrize("rows", [1, 4, 40])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, jnp.bfloat16])
def test_converted_weights(rows, dtype):
    def layers(x, weights, scale):
        wide = weights.astype(np.float32)
        return x @ wide, x @ (wide * scale)

    agree(layers, small((rows, 60)), small((60, 70), dtype), small((70,)))


def test_convert_that_changes_values_is_kept():
    def product(x, y):
        return lax.dot(x.astype(np.uint16), y.astype(np.uint16), preferred_element_type=np.int32)

    agree(product, small((20, 30), np.int8), small((30, 20), np.int8))


NHWC = {"dimension_numbers": ("NHWC", "HWIO", "NHWC")}


@pytest.mark.parametrize(
    ("image", "kernel", "options"),
    [
        ((2, 12, 11, 32), (3, 3, 32, 48), NHWC),
        ((2, 12, 11, 3), (7, 7, 3, 16), NHWC | {"window_strides": (2, 2)}),
        ((2, 12, 11, 20), (3, 3, 1, 20), NHWC | {"feature_group_count": 20}),
        (
            (2, 12, 11, 6),
            (3, 2, 1, 12),
            NHWC | {"feature_group_count": 6, "window_strides": (2, 3)},
        ),
        ((2, 12, 11, 16), (3, 3, 1, 48), NHWC | {"feature_group_count": 16}),
        ((2, 12, 11, 12), (3, 3, 4, 15), NHWC | {"feature_group_count": 3, "rhs_dilation": (2, 1)}),
        ((6, 5, 5, 4), (2, 2, 4, 6), NHWC | {"batch_group_count": 3}),
        ((2, 6, 5, 9), (4, 4, 9, 1), NHWC | {"lhs_dilation": (2, 3), "padding": ((3, -1), (0, 2))}),
        ((2, 32, 12, 11), (48, 32, 3, 3), {}),
        # Few output features.
        ((2, 30, 41, 16), (3, 3, 16, 3), NHWC),
        ((2, 30, 57, 3), (5, 4, 3, 1), NHWC | {"window_strides": (1, 2), "rhs_dilation": (2, 1)}),
        ((2, 9, 70), (4, 9, 1), {}),
        ((2, 3, 5, 4, 30), (2, 3, 2, 3, 3), {"padding": ((0, 1), (2, 0), (-1, 3))}),
        (
            (2, 6, 27, 9),
            (4, 6, 9, 3),
            NHWC | {"lhs_dilation": (2, 3), "padding": ((2, 2), (7, -1))},
        ),
        ((2, 9, 30, 5), (1, 9, 2, 3), {"lhs_dilation": (2, 1), "padding": ((-1, 4), (1, 1))}),
        ((3, 28, 28, 1), (4, 4, 1, 20), NHWC | {"window_strides": (2, 2)}),
        ((2, 9, 12, 11), (10, 9, 1, 1), {"window_strides": (2, 2)}),
        ((2, 8, 12, 11), (8, 1, 3, 3), {"feature_group_count": 8}),
        ((2, 9, 30), (10, 9, 16), {"lhs_dilation": (8,), "padding": ((11, 11),)}),
        ((1, 8, 4, 5, 6), (9, 8, 3, 2, 3), {}),
        # So many ways to overlap the padding that the input is padded first.
        ((1, 1, 36, 36), (3, 1, 36, 36), {"padding": ((35, 35), (35, 35))}),
    ],
)
def test_convolution_and_its_gradients(image, kernel, options):
    options = {"window_strides": (1,) * (len(image) - 2), "padding": "SAME"} | options

    def all_three(x, w):
        y, pull_back = jax.vjp(functools.partial(lax.conv_general_dilated, **options), x, w)
        return y, pull_back(small(y.shape))

    agree(all_three, small(image), small(kernel))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float64, jnp.bfloat16, np.complex64])
def test_convolution_types(dtype):
    convolve = functools.partial(lax.conv, window_strides=(1,), padding="SAME")
    agree(convolve, small((2, 9, 20), dtype), small((10, 9, 3), dtype))


def test_winograd_is_as_accurate_as_the_direct_sum():
    rng = np.random.default_rng(0)
    x, w = np.maximum(rng.normal(size=(2, 16, 16, 64)), 0), rng.normal(size=(3, 3, 64, 64))
    x, w = x.astype(np.float32), w.astype(np.float32)

    def convolve(x, w, precision=None):
        return lax.conv_general_dilated(x, w, (1, 1), "SAME", precision=precision, **NHWC)

    (exact,) = run("cpu", convolve, x.astype(np.float64), w.astype(np.float64))
    (fast,) = run("systolic", convolve, x, w)
    (direct,) = run("systolic", functools.partial(convolve, precision="highest"), x, w)
    assert not np.array_equal(fast, direct)
    assert np.linalg.norm(fast - exact) < 1.2 * np.linalg.norm(direct - exact)
