"""The graph's ops in plain NumPy, written from the StableHLO specification and docs/numerics.md.

An op is a function of its node and its operands. Floats are computed in f64 and rounded once.
Regions on scalars are applied to whole arrays at a time.
"""

import itertools
import math

import ml_dtypes
import numpy as np
from scipy import special

FLOAT8 = ("e3m4", "e4m3", "e4m3fn", "e4m3fnuz", "e4m3b11fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
NAMES = {
    **{f"s{bits}": f"int{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"f8{name}": f"float8_{name}" for name in FLOAT8},
    **{f"f{name}": f"float{name[0]}_{name[1:]}" for name in ("4e2m1fn", "6e2m3fn", "6e3m2fn")},
    **dict(pred="bool", bf16="bfloat16", c64="complex64", c128="complex128"),
}
DTYPES = {ours: np.dtype(name) for ours, name in NAMES.items()}
INTEGERS = {dtype for name, dtype in DTYPES.items() if name[0] in "su"}


def widen(x):
    """To bool, int64, uint64, float64 or complex128."""
    if x.dtype in INTEGERS:
        return x.astype(np.int64 if ml_dtypes.iinfo(x.dtype).min else np.uint64)
    return x if x.dtype == bool else x.astype(complex if x.dtype.kind == "c" else float)


def bits_of(dtype):
    return ml_dtypes.iinfo(dtype).bits


def call(function, arguments):
    values = []
    for node in function["nodes"]:
        operands = [values[i] for i in node["operands"]]
        if node["op"] in ("PARAMETER", "RESULT"):
            values.append((operands[0] if operands else arguments)[node["INDEX"]])
            continue
        if node["op"] in ELEMENTWISE:
            value = ELEMENTWISE[node["op"]](*map(widen, operands))
        else:
            value = globals()[f"op_{node['op'].lower()}"](node, *operands)
        if isinstance(value, list) and len(value) == 1:
            (value,) = value
        if not isinstance(value, list):
            value = np.asarray(value).astype(DTYPES[node["dtype"]], copy=False)
        values.append(value)
    return [values[i] for i in function["results"]]


def on_elements(function, *arrays):
    """Applies a region on scalars."""
    return [np.broadcast_to(x, np.broadcast(*arrays).shape) for x in call(function, arrays)]


# Element by element

ELEMENTWISE = {
    **{
        name.upper(): getattr(np, name) for name in ("abs", "sign", "ceil", "floor", "real", "imag")
    },
    **{
        name.upper(): getattr(np, name) for name in ("sqrt", "cbrt", "exp", "expm1", "log", "log1p")
    },
    **{name.upper(): getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"A{name.upper()}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")},
    **{f"A{name.upper()}": getattr(np, f"arc{name}") for name in ("sinh", "cosh", "tanh")},
    **{name.upper(): getattr(np, name) for name in ("add", "subtract", "multiply")},
    **{name.upper(): getattr(np, f"bitwise_{name}") for name in ("and", "or", "xor", "not")},
    **dict(MAXIMUM=np.maximum, MINIMUM=np.minimum, NEGATE=np.negative, IS_FINITE=np.isfinite),
    **dict(ERF=special.erf, ERFC=special.erfc, ERF_INV=special.erfinv, LOGISTIC=special.expit),
    **dict(LGAMMA=special.gammaln, DIGAMMA=special.digamma, BESSEL_I1E=special.i1e),
    "ROUND_EVEN": np.rint,
    "ROUND_AWAY": lambda x: np.trunc(x) + np.sign(x) * (abs(x - np.trunc(x)) >= 0.5),
    "RSQRT": lambda x: x**-0.5,
    "COMPLEX": lambda x, y: x + 1j * y,
    "SELECT": np.where,
    "CLAMP": lambda low, x, high: np.minimum(np.maximum(x, low), high),
}


def on_integers(function, for_floats=None):
    """An op from a function of a width and Python's integers."""

    def op(node, *operands):
        dtype, wide = operands[0].dtype, [widen(x) for x in operands]
        if dtype not in INTEGERS:
            return for_floats(*wide)
        each = np.vectorize(lambda *xs: function(bits_of(dtype), *map(int, xs)) % 2**64, "O")
        return np.asarray(each(*wide)).astype(np.uint64)

    return op


def quotient(bits, x, y):
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1) if y else -1


def signed(bits, x):
    return (x + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


op_divide = on_integers(quotient, np.divide)
op_remainder = on_integers(lambda bits, x, y: x - y * quotient(bits, x, y), np.fmod)
op_power = on_integers(lambda _, x, y: pow(x, abs(y), 2**64) * (y >= 0 or abs(x) == 1), np.power)
op_shift_left = on_integers(lambda bits, x, y: x << y if 0 <= y < bits else 0)
op_shift_right = on_integers(lambda bits, x, y: x % 2**bits >> y if 0 <= y < bits else 0)
op_shift_signed = on_integers(lambda bits, x, y: signed(bits, x) >> (y if 0 <= y < bits else bits))
op_mulhi = on_integers(lambda bits, x, y: x * y >> bits)
op_clz = on_integers(lambda bits, x: bits - (x % 2**bits).bit_length())
op_popcnt = on_integers(lambda bits, x: (x % 2**bits).bit_count())


def op_compare(node, x, y):
    tests = (np.equal, np.not_equal, np.greater_equal, np.greater, np.less_equal, np.less)
    return tests[node["DIRECTION"]](widen(x), widen(y))


def round_to(x, mantissa_bits, lowest_exponent):
    unit = 2.0 ** (np.maximum(np.frexp(x)[1] - 1, lowest_exponent) - mantissa_bits)
    return np.rint(x / unit) * unit


def op_convert(node, x):
    dtype, x = DTYPES[node["dtype"]], widen(x)
    x = x if dtype.kind == "c" else x.real
    if dtype in INTEGERS and x.dtype == float:
        limits, x = ml_dtypes.iinfo(dtype), np.nan_to_num(x)
        inside = np.where((x > limits.min) & (x < limits.max), x, 0)
        inside = inside.astype(np.int64 if limits.min else np.uint64)
        return np.where(x <= limits.min, limits.min, np.where(x >= limits.max, limits.max, inside))
    if node["dtype"][0] in "bf" and dtype.itemsize < 4 and node["dtype"] != "f8e8m0fnu":
        info = ml_dtypes.finfo(dtype)  # Its own conversions round twice.
        return round_to(x.astype(float), info.nmant, info.minexp)
    return x


def op_reduce_precision(node, x):
    bias, info = 2 ** (node["EXPONENT_BITS"] - 1) - 1, ml_dtypes.finfo(x.dtype)
    x = round_to(widen(x), node["MANTISSA_BITS"], info.minexp)
    if node["EXPONENT_BITS"] >= info.nexp:
        return x
    return np.where(abs(x) >= 2.0 ** (bias + 1), x * np.inf, x * (abs(x) >= 2.0 ** (1 - bias)))


def op_bitcast(node, x):
    return np.frombuffer(x.tobytes(), DTYPES[node["dtype"]]).reshape(node["shape"])


def op_constant(node):
    data = bytes.fromhex(node["LITERAL"])
    return np.frombuffer(data, DTYPES[node["dtype"]]).reshape(node["shape"])


def op_map(node, *arrays):
    return on_elements(node["regions"][0], *arrays)


# Data movement


def op_iota(node):
    return np.indices(node["shape"])[node["AXIS"]]


def op_reshape(node, x):
    return x.reshape(node["shape"])


def op_broadcast(node, x):
    others = [axis for axis in range(len(node["shape"])) if axis not in node["AXES"]]
    return np.broadcast_to(
        np.expand_dims(x.transpose(np.argsort(node["AXES"])), others), node["shape"]
    )


def op_transpose(node, x):
    return x.transpose(node["AXES"])


def op_reverse(node, x):
    return np.flip(x, node["AXES"])


def op_concatenate(node, *pieces):
    return np.concatenate(pieces, node["AXIS"])


def op_slice(node, x):
    return x[(..., *map(slice, node["STARTS"], node["LIMITS"], node["STRIDES"]))]


def padded(x, value, low, high, steps):
    for axis, size in enumerate(x.shape):
        places = low[axis] + steps[axis] * np.arange(size)
        length = low[axis] + (size and (size - 1) * steps[axis] + 1) + high[axis]
        is_inside = (places >= 0) & (places < length)
        wider = np.full((length, *np.delete(x.shape, axis)), value, x.dtype)
        wider[places[is_inside]] = np.moveaxis(x, axis, 0)[is_inside]
        x = np.moveaxis(wider, 0, axis)
    return x


def op_pad(node, x, value):
    steps = [gap + 1 for gap in node["PAD_INTERIOR"]]
    return padded(x, value, node["PAD_LOW"], node["PAD_HIGH"], steps)


def clamped_slices(shape, starts, sizes):
    starts = [
        max(0, min(int(s), n - size)) for s, n, size in zip(starts, shape, sizes, strict=True)
    ]
    return ..., *(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))


def op_dynamic_slice(node, x, *starts):
    return x[clamped_slices(x.shape, starts, node["SIZES"])]


def op_update_slice(node, x, update, *starts):
    x = x.copy()
    x[clamped_slices(x.shape, starts, update.shape)] = update
    return x


def indexed_slices(node, rank, indices, sliced):
    """For each index vector: the starts that it stands for, and its view of `sliced`."""
    if node["INDEX_VECTOR_AXIS"] == indices.ndim:
        indices = indices[..., None]
    batch = [axis - (axis > node["INDEX_VECTOR_AXIS"]) for axis in node["INDICES_BATCH"]]
    indices = np.moveaxis(indices, node["INDEX_VECTOR_AXIS"], -1)
    sliced = np.moveaxis(sliced, node["WINDOW_AXES"], range(-len(node["WINDOW_AXES"]), 0))
    for place in np.ndindex(indices.shape[:-1]):
        starts = dict(zip(node["INDEX_MAP"], indices[place].tolist(), strict=True))
        starts.update(zip(node["OPERAND_BATCH"], (place[axis] for axis in batch), strict=True))
        yield [starts.get(axis, 0) for axis in range(rank)], sliced[(*place, ...)]


def op_gather(node, x, indices):
    result = np.empty(node["shape"], x.dtype)
    for starts, window in indexed_slices(node, x.ndim, indices, result):
        window[...] = x[clamped_slices(x.shape, starts, node["SIZES"])].reshape(window.shape)
    return result


def op_scatter(node, x, indices, updates):
    """As in XLA, a window that is partly outside is left out whole."""
    x = x.copy()
    for starts, window in indexed_slices(node, x.ndim, indices, updates):
        window = np.expand_dims(window, node["COLLAPSED_AXES"] + node["OPERAND_BATCH"])
        part = clamped_slices(x.shape, starts, window.shape)
        if [span.start for span in part[1:]] == starts:
            (x[part],) = on_elements(node["regions"][0], x[part], window)
    return x


# Reductions


def op_reduce(node, *operands):
    arrays, initial = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    axes, count = node["AXES"], math.prod(operands[0].shape[axis] for axis in node["AXES"])
    rows = [np.moveaxis(x, axes, range(len(axes))).reshape(count, *node["shape"]) for x in arrays]
    size = 1 << count.bit_length()
    rows = [
        np.concatenate([x, np.full((size - count, *node["shape"]), start)])
        for x, start in zip(rows, initial, strict=True)
    ]
    while len(rows[0]) > 1:
        rows = on_elements(node["regions"][0], *(x[0::2] for x in rows), *(x[1::2] for x in rows))
    return [x[0, ...] for x in rows]


def taps(node, x, value, sizes, counts):
    """For each place in a window along the last axes, its elements in all the windows."""
    lead, ones = x.ndim - len(sizes), [1] * len(sizes)
    low, high = ([0] * lead + node.get(key, []) for key in ("PAD_LOW", "PAD_HIGH"))
    x = padded(x, value, low, high, [1] * lead + node.get("BASE_DILATIONS", ones))
    for place in itertools.product(*map(range, sizes)):
        spans = zip(place, node.get("WINDOW_DILATIONS", ones), node["STRIDES"], counts, strict=True)
        yield (
            place,
            x[(..., *(slice(i * gap, i * gap + n * step, step) for i, gap, step, n in spans))],
        )


def op_reduce_window(node, x, initial):
    result = np.full(node["shape"], initial)
    for _, tap in taps(node, x, initial, node["SIZES"], node["shape"]):
        (result,) = on_elements(node["regions"][0], result, tap)
    return result


def op_select_and_scatter(node, x, source, initial):
    chosen, flat = np.full(source.shape, -1), x.ravel()
    for _, tap in taps(node, np.arange(x.size).reshape(x.shape), -1, node["SIZES"], source.shape):
        (stays,) = on_elements(node["regions"][0], flat[chosen], flat[tap])
        chosen = np.where((tap < 0) | (stays & (chosen >= 0)), chosen, tap)
    sums = np.full(x.size, widen(initial))
    np.add.at(sums, chosen.ravel(), widen(source).ravel())
    return sums.reshape(x.shape)


def stable_order(keys, axis, descends):
    keys = widen(keys)
    if descends:
        keys = -keys if keys.dtype == float else ~keys
    return np.argsort(keys, axis, kind="stable")


def op_sort(node, *arrays):
    """The generator's comparators are < or > on the first array."""
    descends = node["regions"][0]["nodes"][-1]["DIRECTION"] == 3
    order = stable_order(arrays[0], node["AXIS"], descends)
    return [np.take_along_axis(x, order, node["AXIS"]) for x in arrays]


def op_top_k(node, x):
    order = stable_order(x, -1, True)[..., : node["COUNT"]]
    return [np.take_along_axis(x, order, -1), order.astype(np.int32)]


# Numerical ops


def op_dot(node, x, y):
    left, right = list(range(x.ndim)), list(range(x.ndim, x.ndim + y.ndim))
    batch, summed = node.get("LHS_BATCH", []), node["LHS_CONTRACTING"]
    for i, j in zip(
        batch + summed, node.get("RHS_BATCH", []) + node["RHS_CONTRACTING"], strict=True
    ):
        right[j] = i
    free = [axis for axis in left + right if axis not in batch + summed]
    return np.einsum(widen(x), left, widen(y), right, batch + free)


def op_ragged_dot(node, x, y, sizes):
    """On matrices, with the groups on the last axis of `y`, if it has them."""
    x, y, groups = widen(x), widen(y), np.repeat(np.arange(len(sizes)), sizes)
    if node["RHS_GROUP"]:
        return np.einsum("ik,kji->ij", x, y[..., groups])
    return np.stack([x[:, groups == g] @ y[groups == g] for g in range(len(sizes))])


def op_convolution(node, x, kernel):
    x, kernel = widen(x).transpose(node["INPUT_AXES"]), widen(kernel).transpose(node["KERNEL_AXES"])
    kernel = np.flip(kernel, [2 + i for i, flips in enumerate(node["WINDOW_REVERSAL"]) if flips])
    groups = node["FEATURE_GROUPS"] * node["BATCH_GROUPS"]
    result = np.zeros([node["shape"][axis] for axis in node["OUTPUT_AXES"]], x.dtype)
    parts = np.split(x, groups, int(node["FEATURE_GROUPS"] > 1))
    for part, weights, sums in zip(
        parts, np.split(kernel, groups), np.split(result, groups, 1), strict=True
    ):
        for place, tap in taps(node, part, 0, kernel.shape[2:], result.shape[2:]):
            sums += np.einsum("ni...,oi->no...", tap, weights[(..., *place)])
    return result.transpose(np.argsort(node["OUTPUT_AXES"]))


def op_fft(node, x):
    transform = (np.fft.fftn, np.fft.ifftn, np.fft.rfftn, np.fft.irfftn)[node["FFT_TYPE"]]
    return transform(widen(x), node["SIZES"], range(-len(node["SIZES"]), 0))


def op_cholesky(node, x):
    return np.linalg.cholesky(widen(x), upper=not node["LOWER"])


def op_triangular_solve(node, a, b):
    a, b = (np.tril if node["LOWER"] else np.triu)(widen(a)), widen(b)
    if node["UNIT_DIAGONAL"]:
        a = np.where(np.eye(a.shape[-1]), 1, a)
    a = a.mT if node["TRANSPOSE"] else a
    return np.linalg.solve(a, b) if node["LEFT_SIDE"] else np.linalg.solve(a.mT, b.mT).mT


def op_batch_norm_inference(node, x, scale, offset, mean, variance):
    x = np.moveaxis(widen(x), node["AXIS"], -1)
    x = (x - mean) / np.sqrt(widen(variance) + node["EPSILON"]) * scale + offset
    return np.moveaxis(x, -1, node["AXIS"])


def op_batch_norm_training(node, x, scale, offset):
    others = tuple(axis for axis in range(x.ndim) if axis != node["AXIS"])
    moments = widen(x).mean(others), widen(x).var(others)
    results = op_batch_norm_inference(node, x, scale, offset, *moments), *moments
    return [result.astype(x.dtype) for result in results]


def op_rng_bits(node, state):
    from jax import lax

    arguments = state, node["shape"], DTYPES[node["dtype"]], lax.RandomAlgorithm(node["ALGORITHM"])
    return [np.asarray(x) for x in lax.rng_bit_generator(*arguments)]


# Control flow


def op_while(node, *state):
    while call(node["regions"][0], state)[0]:
        state = call(node["regions"][1], state)
    return list(state)


def op_case(node, index, *arguments):
    return call(node["regions"][index if 0 <= index < len(node["regions"]) else -1], arguments)


def op_call(node, *arguments):
    return call(node["regions"][0], arguments)


def op_barrier(node, *values):
    return list(values)
