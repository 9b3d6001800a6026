"""The builder's operations on whole arrays, through sy_run_operation, against NumPy and JAX."""

import ctypes
import re
from ctypes import POINTER, Structure, byref, c_bool, c_char_p, c_double, c_int, c_int64, c_void_p

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import special

from command import BUILD, ROOT


def enum_of(header, name):
    """The numbers of an enum that counts from 1, by the lower-case ends of its names."""
    text = re.sub("//.*", "", (ROOT / "include" / header).read_text())
    names = re.findall(r"SY_(?:OP_)?(\w+)", re.search(rf"enum {name} {{(.*?)}}", text, re.S)[1])
    return {name.lower(): number for number, name in enumerate(names, 1)}


OPCODES = enum_of("systolic_builder.h", "sy_opcode")
DTYPES = {
    np.dtype(dtype): enum_of("systolic.h", "sy_dtype")[name]
    for name, dtype in dict(
        pred=bool, s8=np.int8, s32=np.int32, f32=np.float32, bf16=jnp.bfloat16, c64=np.complex64
    ).items()
}


class Ints(Structure):
    _fields_ = (("at", POINTER(c_int64)), ("count", c_int))


class Shape(Structure):
    _fields_ = (("dtype", c_int), ("rank", c_int), ("dims", POINTER(c_int64)))


class Window(Structure):
    _fields_ = (
        *((name, Ints) for name in ("sizes", "strides", "dilations", "pad_low", "pad_high")),
        *(("pad_same", c_bool), ("input_dilations", Ints), ("groups", c_int)),
        *(("layout", c_char_p), ("kernel_layout", c_char_p)),
    )


class Operation(Structure):
    _fields_ = (
        *(("opcode", c_int), ("dtype", c_int), ("axes", Ints)),
        *((name, c_bool) for name in ("keep_dims", "transpose_x", "transpose_y", "causal")),
        *(("scale", c_double), ("epsilon", c_double), ("window", Window)),
    )


def to_c(value):
    if isinstance(value, tuple):
        return Ints((c_int64 * len(value))(*value), len(value))
    if isinstance(value, dict):
        return Window(**{key: to_c(item) for key, item in value.items()})
    if isinstance(value, type):
        return DTYPES[np.dtype(value)]
    return value.encode() if isinstance(value, str) else value


@pytest.fixture(scope="module")
def run():
    library = ctypes.CDLL(str(BUILD / "libsystolic.so"))
    library.sy_status_message.restype = c_char_p
    library.sy_buffer_shape.restype = Shape

    def pointer(name, *arguments):
        function = getattr(library, name)
        function.restype = c_void_p
        return c_void_p(function(*arguments))

    def make(name, *arguments):
        made = c_void_p()
        if status := pointer(name, *arguments, byref(made)):
            raise ValueError(library.sy_status_message(status).decode())
        return made

    device = pointer("sy_client_device", make("sy_client_create", b"host"), 0)

    def upload(x):
        shape = Shape(DTYPES[x.dtype], x.ndim, to_c(x.shape).at)
        return make("sy_buffer_create", device, shape, x.tobytes())

    def run(name, *arrays, **fields):
        operation = Operation(OPCODES[name], **{key: to_c(v) for key, v in fields.items()})
        inputs = (c_void_p * len(arrays))(*map(upload, arrays))
        result = make("sy_run_operation", byref(operation), inputs, len(arrays))
        shape = library.sy_buffer_shape(result)
        dtype = next(dtype for dtype, number in DTYPES.items() if number == shape.dtype)
        array = np.empty(shape.dims[: shape.rank], dtype)
        ctypes.memmove(array.ctypes.data, pointer("sy_buffer_data", result), array.nbytes)
        return array

    return run


def normal(*shape, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), np.float32)


def close(found, expected, tolerance=2e-5):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    wide = np.promote_types(found.dtype, np.float64)
    np.testing.assert_allclose(found.astype(wide), np.asarray(expected, wide), tolerance, tolerance)


UNARY = dict(
    negate=lax.neg,
    round_away=lax.round,
    round_even=jnp.round,
    real=jnp.real,
    imag=jnp.imag,
    relu=jax.nn.relu,
    sigmoid=jax.nn.sigmoid,
    gelu=lambda x: jax.nn.gelu(x, approximate=False),
    gelu_tanh=jax.nn.gelu,
    swish=jax.nn.swish,
    **{"not": np.invert},
)
BINARY = dict(
    remainder=np.fmod,
    shift_right=lax.shift_right_logical,
    shift_signed=lax.shift_right_arithmetic,
    mulhi=lambda x, y: (x.astype(np.int64) * y >> 32).astype(np.int32),
    next_after=np.nextafter,
    zeta=special.zeta,
    polygamma=lambda n, x: special.polygamma(n.astype(int), x),
    **{name: getattr(np, f"bitwise_{name}") for name in ("and", "or", "xor")},
)
ON_INTEGERS = {"not", "clz", "popcnt", "and", "or", "xor", "mulhi"}


@pytest.mark.parametrize("name", list(OPCODES)[: OPCODES["less"]])
def test_elementwise(run, name):
    x, y = normal(2, 1, 5), np.float32([[2], [3], [4]])
    if name in ON_INTEGERS or name.startswith("shift"):
        x, y = (x * 2**29).astype(np.int32), y.astype(np.int32)
    if name in ("zeta", "polygamma"):
        x, y = y, np.abs(x) + 1
    reference = {**UNARY, **BINARY, "popcnt": lax.population_count}.get(name)
    reference = reference or getattr(lax, name, None) or getattr(jnp, name)
    operands = (x,) if OPCODES[name] < OPCODES["add"] else (x, y)
    close(run(name, *operands), reference(*np.broadcast_arrays(*operands)))


def test_three_operands_and_conversions(run):
    x, y, z = normal(4, 1), normal(3), normal()
    close(run("select", x > 0, y, z), np.where(x > 0, y, z))
    close(run("clamp", z, x, y), np.clip(x, z, y))
    close(run("fma", x, y, z), x * y + z)
    close(run("convert", x, dtype=np.int8), x.astype(np.int8))
    close(run("transpose", normal(2, 3, 4)), normal(2, 3, 4).T)
    close(run("transpose", normal(2, 3, 4), axes=(-1, 0, 1)), normal(2, 3, 4).transpose(2, 0, 1))


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "product"])
def test_reductions(run, name):
    reference = getattr(jnp, name.removesuffix("uct"))
    x = normal(3, 4, 5)
    for axes, keep in [((), False), ((-1,), True), ((2, 0), False), ((2, 0), True)]:
        close(run(name, x, axes=axes, keep_dims=keep), reference(x, axes or None, keepdims=keep))
    for other in (x > 0, (x * 3).astype(np.int32), x.astype(jnp.bfloat16)):
        close(run(name, other, axes=(1,)), reference(other, 1))


@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_positions(run, name):
    reference = getattr(np, name)
    x = np.round(normal(6, 300))  # With many ties.
    x[1, [70, 9, 200]], x[2], x[3] = np.nan, np.inf, -np.inf
    for array in (x, x > 0, np.round(normal(6, 300)).astype(np.int8)):
        for axis in (0, -1, None):
            found = run(name, array, axes=() if axis is None else (axis,), keep_dims=True)
            close(found, reference(array, axis, keepdims=True).astype(np.int32))
    x = normal(3, 4, 5)
    close(run(name, x, axes=(2, 0)), np.int32(reference(x.swapaxes(0, 1).reshape(4, -1), 1)))
    with pytest.raises(ValueError, match="elements to choose among"):
        run(name, normal(0, 3), axes=(0,))


def test_softmax(run):
    x = normal(3, 4, 50) * 100
    close(run("softmax", x), jax.nn.softmax(x))
    close(run("softmax", x, axes=(0, 1)), jax.nn.softmax(x, (0, 1)))
    close(run("log_softmax", x, axes=(1,)), jax.nn.log_softmax(x, 1))


def test_normalisations(run):
    x, scale, offset = normal(3, 4, 50) + 30, normal(50), normal(50, seed=1)

    def standard(x, axes):
        return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.1)

    close(run("layer_norm", x, scale, offset, epsilon=0.1), standard(x, 2) * scale + offset, 1e-4)
    close(run("layer_norm", x, axes=(1, 2), epsilon=0.1), standard(x, (1, 2)), 1e-4)
    close(run("rms_norm", x, scale), x / np.sqrt((x * x).mean(2, keepdims=True)) * scale)
    expected = standard(x, (0, 1)) * scale + offset
    close(run("batch_norm", x, scale, offset, epsilon=0.1), expected, 1e-4)
    given = (x.swapaxes(1, 2), scale, offset, x.mean((0, 1)), x.var((0, 1)))
    close(run("batch_norm", *given, axes=(1,), epsilon=0.1), expected.swapaxes(1, 2), 1e-4)
    narrow = x.astype(jnp.bfloat16)
    expected = standard(narrow.astype(np.float32), 2).astype(jnp.bfloat16)
    close(run("layer_norm", narrow, epsilon=0.1), expected, 2**-7)


@pytest.mark.parametrize("left", [(5,), (3, 5), (2, 1, 3, 5)])
@pytest.mark.parametrize("right", [(5,), (5, 4), (6, 5, 4)])
def test_matmul(run, left, right):
    x, y = normal(*left), normal(*right)

    def swapped(x):
        return x.swapaxes(-1, -2) if x.ndim > 1 else x

    close(run("matmul", x, y), x @ y)
    close(run("matmul", swapped(x), y, transpose_x=True), x @ y)
    close(run("matmul", x, swapped(y), transpose_y=True), x @ y)
    x, y = (x * 40).astype(np.int8), (y * 40).astype(np.int8)
    close(run("matmul", x, y, dtype=np.int32), x.astype(np.int32) @ y)


@pytest.mark.parametrize(
    ("shape", "kernel", "window", "layouts"),
    [
        ((2, 9, 8, 4), (3, 2, 4, 6), {}, "NHWC HWIO"),
        ((2, 9, 8, 4), (3, 2, 2, 6), dict(strides=(2, 3), pad_same=True, groups=2), "NHWC HWIO"),
        ((2, 4, 9), (4, 1, 3), dict(layout="NCW", dilations=(2,), groups=4), "NCW OIW"),
        ((2, 9, 8, 4), (2, 3, 4, 6), dict(kernel_layout="WHOI", groups=1), "NHWC WHOI"),
        ((1, 5, 4, 3, 2), (2, 2, 2, 2, 3), dict(dilations=(2, 1, 1), pad_same=True), "NDHWC DHWIO"),
        ((2, 5, 3), (3, 3, 2), dict(input_dilations=(2,), pad_low=(2,), pad_high=(-1,)), "NWC WIO"),
    ],
)
def test_convolution(run, shape, kernel, window, layouts):
    layout, kernel_layout = layouts.split()
    if kernel_layout.endswith("OI"):
        kernel = (*kernel[:2], kernel[3], kernel[2])
    x, w, ones = normal(*shape), normal(*kernel), (1,) * (len(shape) - 2)
    padding = list(zip(window.get("pad_low", ()), window.get("pad_high", ()), strict=True))
    expected = lax.conv_general_dilated(
        *(x, w, window.get("strides", ones)),
        padding or ("SAME" if "pad_same" in window else "VALID"),
        *(window.get("input_dilations"), window.get("dilations")),
        *((layout, kernel_layout, layout), window.get("groups", 1)),
    )
    close(run("convolution", x, w, window=window), expected)


def test_pools(run):
    x, window = normal(2, 7, 6, 3), dict(sizes=(3, 2), strides=(2, 2), pad_same=True)

    def pool(x, start, op):
        return lax.reduce_window(x, start, op, (1, 3, 2, 1), (1, 2, 2, 1), "SAME")

    close(run("max_pool", x, window=window), pool(x, -np.inf, lax.max))
    expected = pool(x, 0.0, lax.add) / pool(np.ones_like(x), 0.0, lax.add)
    found = run("average_pool", x.transpose(0, 3, 1, 2), window=window | dict(layout="NCHW"))
    close(found, expected.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("key_heads", [4, 2, 1])
@pytest.mark.parametrize("causal", [False, True])
def test_attention(run, key_heads, causal):
    q, k, v = normal(2, 4, 70, 8), normal(2, key_heads, 90, 8), normal(2, key_heads, 90, 8, seed=1)

    def expected(**options):
        swapped = (x.swapaxes(1, 2) for x in (q, k, v))
        return jax.nn.dot_product_attention(*swapped, is_causal=causal, **options).swapaxes(1, 2)

    bias = normal(1, 4, 1, 90)
    mask = normal(2, 1, 70, 90) > 0
    close(run("attention", q, k, v, causal=causal), expected())
    close(run("attention", q, k, v, bias, causal=causal, scale=0.5), expected(bias=bias, scale=0.5))
    close(run("attention", q, k, v, mask, causal=causal), expected(mask=mask))
    close(run("attention", q[0, 0], k[0, 0], v[0, 0], causal=causal), expected()[0, 0])


def test_embedding(run):
    table, ids = normal(200, 3), np.int8([[0, 127], [-100, 5]])
    expected = table[ids]
    expected[1, 0] = np.nan
    close(run("embedding", table, ids), expected)
    close(run("embedding", np.int32([7, 8]), np.int32([1, 2])), np.int32([8, 0]))
