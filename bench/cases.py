"""The programs of the sweep: op families at several sizes and dtypes, and small whole programs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# Rows and columns: ten elements, L1, L2, L3, and about 100 MB of f32.
SIZES = {"tiny": (2, 5), "small": (30, 100), "medium": (300, 700), "large": (1500, 1300)}
HUGE = {"huge": (5000, 5000)}
FLOATS = ("float32", "float64", "bfloat16")
ALL = (*FLOATS, "float16", "int32", "int8", "complex64")


@dataclass(frozen=True)
class Case:
    name: str
    function: Callable[..., Any]
    shapes: tuple[tuple[int, ...], ...]
    dtype: str = "float32"

    def arguments(self) -> list[np.ndarray]:
        rng = np.random.default_rng(0)
        scale = 20 if self.dtype.startswith("int") else 1
        dtype = jnp.dtype(self.dtype)
        return [np.asarray(scale * rng.standard_normal(s, np.float32), dtype) for s in self.shapes]


def indices(count: int, bound: int) -> Array:
    return lax.optimization_barrier(jnp.arange(count, dtype=np.int32) * 7919 % bound)


def pool(x: Array) -> Array:
    return lax.reduce_window(x, -np.inf, lax.max, (3, 3), (2, 2), "SAME")


# Functions of a matrix, with the dtypes to try.
MATRIX_OPS: dict[str, tuple[Callable[[Array], Any], tuple[str, ...]]] = {
    "arithmetic": (lambda x: x * x + x, ALL),
    "exp": (jnp.exp, (*FLOATS, "complex64")),
    "log": (lambda x: jnp.log(abs(x)), FLOATS),
    "sin": (jnp.sin, FLOATS),
    "power": (lambda x: abs(x) ** x, FLOATS),
    "divide": (lambda x: x // (x | 1) + x % 7, ("int32",)),
    "compare": (lambda x: (x > 0) & (x < 1), ("float32", "int8")),
    "convert": (lambda x: x.astype(np.int32), FLOATS),
    "sum": (jnp.sum, ALL),
    "sum_rows": (lambda x: x.sum(1), ALL),
    "sum_columns": (lambda x: x.sum(0), ALL),
    "sum_fives": (lambda x: x.reshape(-1, 5).sum(1), ("float32",)),
    "sum_of_five_columns": (lambda x: x.reshape(-1, 5).sum(0), ("float32",)),
    "any": (lambda x: (x > 3).any(1), ("float32",)),
    "argmax_rows": (lambda x: x.argmax(1), FLOATS),
    "argmax_tens": (lambda x: x.reshape(-1, 10).argmax(1), FLOATS),
    "argmin_columns": (lambda x: x.argmin(0), ("float32",)),
    "logsumexp": (lambda x: jax.nn.logsumexp(x, 0), FLOATS),
    "cumsum_rows": (lambda x: x.cumsum(1), ("float32", "int32")),
    "cumsum_columns": (lambda x: x.cumsum(0), ("float32",)),
    "cumsum_flat": (lambda x: x.cumsum(), ("float32",)),
    "transpose": (jnp.transpose, ("float32", "float64", "bfloat16", "int8", "complex64")),
    "reverse": (lambda x: x[::-1, ::-1], ("float32", "int8")),
    "stride": (lambda x: x[:, ::2], ("float32", "bfloat16")),
    "pad": (lambda x: jnp.pad(x, 1), ("float32", "bfloat16", "int8")),
    "pad_reflect": (lambda x: jnp.pad(x, 1, "reflect"), ("float32",)),
    "roll": (lambda x: jnp.roll(x, 1, 0) + jnp.roll(x, -1, 1), ("float32", "bfloat16")),
    "concatenate": (lambda x: jnp.concatenate([x, -x, x], 1), ("float32", "bfloat16")),
    "interleave": (lambda x: jnp.stack([x, -x, 2 * x], -1), ("float32",)),
    "repeat": (lambda x: jnp.repeat(x, 2, 1), ("float32",)),
    "triangle": (jnp.tril, ("float32",)),
    "gather_rows": (lambda x: x[indices(len(x), len(x))], ("float32", "bfloat16")),
    "gather_elements": (lambda x: x.ravel()[indices(x.size, x.size)], ("float32",)),
    "scatter_rows": (lambda x: x.at[indices(len(x), len(x))].add(x), ("float32", "bfloat16")),
    "scatter_columns": (lambda x: x.at[:, indices(x.shape[1], x.shape[1])].add(x), ("float32",)),
    "histogram": (lambda x: jnp.zeros(64).at[indices(x.size, 64)].add(x.ravel()), ("float32",)),
    "max_pool": (pool, ("float32",)),
    "max_pool_grad": (jax.grad(lambda x: pool(x).sum()), ("float32",)),
    "sort": (jnp.sort, ("float32", "float64", "int32")),
    "top_k": (lambda x: lax.top_k(x, 3), ("float32",)),
    "fft": (jnp.fft.fft, ("complex64",)),
    "matvec": (lambda x: x @ x[0], (*FLOATS, "complex64")),
    "vecmat": (lambda x: x[:, 0] @ x, FLOATS),
    "gram": (lambda x: x[:256] @ x[:256].T, ALL),
    "uniform": (lambda x: jax.random.uniform(jax.random.key(x.argmax()), x.shape), ("float32",)),
}
HUGE_OPS = ("arithmetic", "sum", "sum_columns", "transpose", "pad", "matvec")


def convolve(x: Array, w: Array, stride: int = 1) -> Array:
    return lax.conv_general_dilated(x, w, (stride, stride), "SAME")


def unet(x: Array, down: Array, middle: Array, up: Array) -> Array:
    def norm(h: Array) -> Array:
        groups = h.reshape(len(h), 8, -1)
        centred = groups - groups.mean(-1, keepdims=True)
        return jax.nn.silu(centred * lax.rsqrt(groups.var(-1, keepdims=True) + 1e-5)).reshape(
            h.shape
        )

    skip = norm(convolve(x, down))
    low = norm(convolve(skip, middle, 2))
    high = jax.image.resize(low, skip.shape, "nearest")
    return (convolve(jnp.concatenate([high, skip], 1), up) ** 2).mean()


def graph_network(nodes: Array, message: Array, update: Array) -> Array:
    senders, receivers = indices(8 * len(nodes), len(nodes)), indices(8 * len(nodes), 997)
    for _ in range(2):
        edges = jax.nn.relu(jnp.concatenate([nodes[senders], nodes[receivers]], -1) @ message / 10)
        peak = lax.stop_gradient(jax.ops.segment_max(edges[:, 0], receivers, len(nodes)))
        weights = jnp.exp(edges[:, 0] - peak[receivers])
        gathered = jax.ops.segment_sum(edges * weights[:, None], receivers, len(nodes))
        nodes = nodes + jnp.tanh(gathered @ update / 50)
    return (nodes**2).mean()


def rotary_block(x: Array, qkv: Array, gate: Array, down: Array) -> Array:
    def rotate(t: Array) -> Array:
        angles = jnp.arange(t.shape[1])[:, None, None] * 1e4 ** -jnp.linspace(0, 1, 32)
        a, b = jnp.split(t, 2, -1)
        cos, sin = jnp.cos(angles), jnp.sin(angles)
        return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], -1).astype(t.dtype)

    qkv, gate, down = (w * len(w) ** -0.5 for w in (qkv, gate, down))
    normed = x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6)
    q, k, v = jnp.split((normed @ qkv).reshape(*x.shape[:2], -1, 64), [4, 6], 2)
    x = x + jax.nn.dot_product_attention(rotate(q), rotate(k), v, is_causal=True).reshape(x.shape)
    a, b = jnp.split(x @ gate, 2, -1)
    return ((jax.nn.silu(a) * b) @ down).astype(np.float32).mean()


def laplacian(u: Array) -> Array:
    return 4 * u - sum(jnp.roll(u, shift, axis) for shift in (1, -1) for axis in (0, 1))


def conjugate_gradients(b: Array) -> Array:
    solution: Array = jax.scipy.sparse.linalg.cg(
        lambda u: laplacian(u) + 0.01 * u, b, tol=0, maxiter=30
    )[0]
    return solution


def lattice_boltzmann(f: Array) -> Array:
    moves = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)])

    def step(_: int, f: Array) -> Array:
        density = f.sum(-1, keepdims=True)
        along = (f @ moves.astype(f.dtype) / density) @ moves.T.astype(f.dtype)
        f = 0.4 * f + 0.6 * density / 9 * (1 + along + along**2 / 2)
        return jnp.stack([jnp.roll(f[..., i], tuple(m), (0, 1)) for i, m in enumerate(moves)], -1)

    result: Array = lax.fori_loop(0, 10, step, 1 + f / 100)
    return result


def wave(u: Array) -> Any:
    def step(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        old, now = state
        edged = jnp.pad(now, 1)
        around = edged[2:, 1:-1] + edged[:-2, 1:-1] + edged[1:-1, 2:] + edged[1:-1, :-2]
        return now, 1.6 * now - old + 0.1 * around

    return lax.fori_loop(0, 50, step, (u, u))


def k_means(points: Array) -> Array:
    def step(_: int, centres: Array) -> Array:
        nearest = ((points[:, None] - centres) ** 2).sum(-1).argmin(1)
        members = jax.nn.one_hot(nearest, len(centres))
        return members.T @ points / (members.sum(0)[:, None] + 1)

    result: Array = lax.fori_loop(0, 5, step, points[:32])
    return result


def forward_algorithm(transitions: Array, emissions: Array) -> Array:
    def step(alpha: Array, emission: Array) -> tuple[Array, None]:
        return jax.nn.logsumexp(alpha[:, None] + transitions, 0) + emission, None

    return lax.scan(step, emissions[0], emissions)[0].max()


def stacked_layers(x: Array, weights: Array) -> Array:
    return lax.scan(lambda h, w: (jnp.tanh(h @ w / 20), None), x, weights)[0].sum()


def newton(a: Array, x: Array) -> Array:
    def solve(a: Array, x: Array) -> Array:
        def residual(x: Array) -> Array:
            return 5 * x + jnp.tanh(a @ x) - 1

        def step(_: int, x: Array) -> Array:
            change: Array = jnp.linalg.solve(jax.jacfwd(residual)(x), residual(x))
            return x - change

        result: Array = lax.fori_loop(0, 5, step, x)
        return result

    return jax.vmap(solve)(a, x)


def gradient(function: Callable[..., Array], count: int) -> Callable[..., Any]:
    return jax.grad(function, tuple(range(count)))


UNET_SHAPES = (2, 3, 48, 48), (32, 3, 3, 3), (32, 32, 3, 3), (3, 64, 3, 3)
ROTARY_SHAPES = (2, 200, 256), (256, 512), (256, 1024), (512, 256)
PROGRAMS = (
    Case("unet_grad", gradient(unet, 4), UNET_SHAPES),
    Case("graph_network_grad", gradient(graph_network, 3), ((2000, 48), (96, 48), (48, 48))),
    Case("rotary_block", rotary_block, ROTARY_SHAPES),
    Case("rotary_block_grad", gradient(rotary_block, 4), ROTARY_SHAPES, "bfloat16"),
    Case("conjugate_gradients", conjugate_gradients, ((200, 300),)),
    Case("lattice_boltzmann", lattice_boltzmann, ((100, 150, 9),)),
    Case("wave", wave, ((250, 300),), "float64"),
    Case("k_means", k_means, ((5000, 12),)),
    Case("forward_algorithm_grad", gradient(forward_algorithm, 2), ((20, 20), (500, 20))),
    Case("stacked_layers", stacked_layers, ((2, 400), (24, 400, 400))),
    Case("stacked_layers_grad", gradient(stacked_layers, 2), ((64, 200), (12, 200, 200))),
    Case("newton", newton, ((500, 6, 6), (500, 6))),
)


def einsum(formula: str, *shapes: tuple[int, ...]) -> Case:
    return Case(formula, lambda x, y: jnp.einsum(formula, x, y), shapes)


def upsample(x: Array, w: Array) -> Array:
    return lax.conv_transpose(x, w, (2, 2), "SAME")


def filter_gradient(x: Array, w: Array) -> Array:
    slope: Array = jax.grad(lambda w: (convolve(x, w) ** 2).sum())(w)
    return slope


# Contractions whose axes are short, or in an awkward order.
LAYOUTS = (
    einsum("ikc,jkc->ijc", (64, 64, 32), (64, 64, 32)),
    einsum("il,eljk->eijk", (8, 8), (400, 8, 8, 8)),
    einsum("btd,dshk->sbthk", (8, 500, 32), (32, 3, 4, 8)),
    einsum("cb,bca->a", (48, 12), (12, 48, 2000)),
    Case("three_features", convolve, ((2, 32, 64, 64), (3, 32, 3, 3))),
    Case("three_features_grad", filter_gradient, ((2, 32, 64, 64), (3, 32, 3, 3))),
    Case("one_input_grad", filter_gradient, ((32, 1, 28, 28), (32, 1, 5, 5))),
    Case("upsample_to_three", upsample, ((8, 32, 32, 64), (4, 4, 64, 3))),
)


def all_cases() -> Iterator[Case]:
    for name, (function, dtypes) in MATRIX_OPS.items():
        for dtype in dtypes:
            every_size = SIZES | (HUGE if name in HUGE_OPS else {})
            sizes = every_size if dtype == dtypes[0] else {"medium": SIZES["medium"]}
            for size, shape in sizes.items():
                yield Case(f"{name}/{dtype}/{size}", function, (shape,), dtype)
    for family, cases in (("layout", LAYOUTS), ("program", PROGRAMS)):
        for case in cases:
            yield Case(f"{family}/{case.name}", case.function, case.shapes, case.dtype)
