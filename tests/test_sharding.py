"""Sharded JAX programs give the CPU's one-device results, with an expert's collectives."""

import math
import re
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

WIDTH, HEADS, HIDDEN, WORDS, EXPERTS, CAPACITY = 32, 8, 128, 64, 8, 8
BYTES = {"f32": 4, "s32": 4, "bf16": 2, "s8": 1}
COLLECTIVE = re.compile(r"= (.*) (all-[a-z-]+|reduce-scatter|collective-permute)\(")
ARRAY = re.compile(r"(\w+)\[([\d,]*)\]")


def mesh_of(devices, *shape):
    return Mesh(np.array(devices).reshape(shape), tuple("xyz"[: len(shape)]))


def random(*shape):
    return np.random.default_rng(shape).normal(0, 0.2, shape).astype(np.float32)


def assert_close(found, expected, tolerance=1e-5):
    for x, y in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(x, y, rtol=0, atol=tolerance * max(1, np.abs(y).max()))


def run(function, arguments, folder, **options):
    """The results, and how many arrays of each size in bytes each kind of collective gives."""
    results = jax.jit(function, compiler_options={"systolic_dump": str(folder), **options})(
        *arguments
    )
    (text,) = (path.read_text() for path in folder.rglob("*simplified.hlo"))
    return results, Counter(
        (kind, BYTES[dtype] * math.prod(int(size) for size in dims.split(",") if size))
        for arrays, kind in COLLECTIVE.findall(text)
        for dtype, dims in ARRAY.findall(arrays)
    )


def weight_specs(fsdp=None, model=None, experts=None):
    """The shape and the sharding of each weight of a one-layer transformer."""
    projection = (WIDTH, HEADS, WIDTH // HEADS), P(fsdp, model)
    specs = {
        "embed": ((WORDS, WIDTH), P(model, fsdp)),
        **dict.fromkeys("qkv", projection),
        "out": ((HEADS, WIDTH // HEADS, WIDTH), P(model, None, fsdp)),
        "up": ((WIDTH, HIDDEN), P(fsdp, model)),
        "down": ((HIDDEN, WIDTH), P(model, fsdp)),
        "unembed": ((WIDTH, WORDS), P(fsdp, model)),
    }
    if experts:
        specs["router"] = (WIDTH, EXPERTS), P()
        specs["up"] = (EXPERTS, WIDTH, HIDDEN), P(experts)
        specs["down"] = (EXPERTS, HIDDEN, WIDTH), P(experts)
    return specs


def normalise(x):
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6)


def attend(w, x):
    q, k, v = (jnp.einsum("bsd,dhe->bshe", x, w[name]) for name in "qkv")
    scores = jnp.einsum("bshe,bthe->bhst", q, k)
    scores = jax.nn.softmax(jnp.where(jnp.tri(x.shape[1], dtype=bool), scores, -1e9))
    return jnp.einsum("bshe,hed->bsd", jnp.einsum("bhst,bthe->bshe", scores, v), w["out"])


def feed_forward(w, x, pin):
    if "router" not in w:
        return jnp.tanh(x @ w["up"]) @ w["down"]
    gates = jax.nn.softmax(x @ w["router"])
    chosen = jax.nn.one_hot(gates.argmax(-1), EXPERTS)
    slots = chosen[..., None] * jax.nn.one_hot(jnp.cumsum(chosen.astype(int), 1) - 1, CAPACITY)
    routed = pin("experts", jnp.einsum("bsec,bsd->ebcd", slots, x))
    routed = jnp.tanh(jnp.einsum("ebcd,edf->ebcf", routed, w["up"]))
    routed = jnp.einsum("ebcf,efd->ebcd", routed, w["down"])
    return jnp.einsum("bsec,ebcd->bsd", slots * gates[..., None], routed)


def gradients(w, tokens, pin):
    def loss(w):
        x = pin("residual", w["embed"][tokens])
        x = pin("residual", x + attend(w, normalise(x)))
        x = pin("residual", x + feed_forward(w, normalise(x), pin))
        return jnp.mean(jnp.square(x @ w["unembed"]))

    return jax.tree.map(jnp.subtract, w, jax.grad(loss)(w))


def train(mesh, specs, batch, data, folder, pins=None, tolerance=1e-5, **options):
    """Checks a step on `batch` tokens that are sharded as `data`, and gives its collectives."""

    def pin(name, x):
        if name not in (pins or {}):
            return x
        return jax.lax.with_sharding_constraint(x, NamedSharding(mesh, pins[name]))

    weights = {name: random(*shape) for name, (shape, _) in specs.items()}
    tokens = np.random.default_rng(0).integers(WORDS, size=batch, dtype=np.int32)
    expected = jax.jit(lambda w, t: gradients(w, t, lambda _, x: x))(weights, tokens)
    shardings = {name: NamedSharding(mesh, spec) for name, (_, spec) in specs.items()}
    arguments = jax.device_put((weights, tokens), (shardings, NamedSharding(mesh, data)))
    found, collectives = run(lambda w, t: gradients(w, t, pin), arguments, folder, **options)
    assert_close(found, expected, tolerance)
    assert all(found[name].sharding.is_equivalent_to(shardings[name], 3) for name in specs)
    return collectives


def for_each_weight(kind, specs, divisor=1):
    return Counter((kind, 4 * math.prod(shape) // divisor) for shape, _ in specs.values())


def test_data_parallelism(devices, tmp_path):
    specs = weight_specs()
    found = train(mesh_of(devices, 8), specs, (32, 32), P("x"), tmp_path)
    assert found == for_each_weight("all-reduce", specs)


def test_fsdp(devices, tmp_path):
    specs = weight_specs(fsdp="x")
    found = train(mesh_of(devices, 8), specs, (32, 32), P("x"), tmp_path)
    gathers = for_each_weight("all-gather", specs)
    assert found == gathers + for_each_weight("reduce-scatter", specs, 8)


# One after the embedding, attention and the MLP, and one before the last two and the logits.
ACTIVATION_SUMS = 6


def test_tensor_parallelism(devices, tmp_path):
    found = train(mesh_of(devices, 8), weight_specs(model="x"), (4, 32), P(), tmp_path)
    assert found == {("all-reduce", 4 * 4 * 32 * WIDTH): ACTIVATION_SUMS}


@pytest.mark.parametrize("shardy", [True, False])
def test_fsdp_with_tensor_parallelism(devices, tmp_path, shardy):
    specs = weight_specs(fsdp="x", model="y")
    jax.config.update("jax_use_shardy_partitioner", shardy)
    try:
        found = train(mesh_of(devices, 2, 4), specs, (32, 32), P("x"), tmp_path)
    finally:
        jax.config.update("jax_use_shardy_partitioner", True)
    assert found == (
        for_each_weight("all-gather", specs, 4)
        + for_each_weight("reduce-scatter", specs, 8)
        + Counter({("all-reduce", 4 * 16 * 32 * WIDTH): ACTIVATION_SUMS})
    )


def test_sequence_parallelism(devices, tmp_path):
    pins = {"residual": P(None, "x")}
    found = train(mesh_of(devices, 8), weight_specs(model="x"), (1, 8), P(), tmp_path, pins)
    whole = 4 * 8 * WIDTH
    assert found[("reduce-scatter", whole // 8)] == found[("all-gather", whole)] == ACTIVATION_SUMS
    assert all(size <= 4 * 8 for _, size in found if size not in (whole, whole // 8))


def test_expert_parallelism(devices, tmp_path):
    specs = weight_specs(experts="x")
    found = train(mesh_of(devices, 8), specs, (16, 32), P("x"), tmp_path, {"experts": P("x")})
    del specs["up"], specs["down"]
    exchanges = Counter({("all-to-all", 4 * 16 * CAPACITY * WIDTH): 4})
    assert found == for_each_weight("all-reduce", specs) + exchanges


@pytest.mark.parametrize(("setting", "shrink", "tolerance"), [("bf16", 2, 1e-2), ("int8", 4, 2e-2)])
def test_compressed_gradients(devices, tmp_path, setting, shrink, tolerance):
    x, y = random(256, 64), random(256, 96)
    mesh = mesh_of(devices, 2, 4)
    arguments = jax.device_put((x, y), NamedSharding(mesh, P(("x", "y"))))

    def products(x, y):
        scattered = jax.lax.with_sharding_constraint(y.T @ x, NamedSharding(mesh, P(None, "y")))
        return x.T @ y, scattered

    found, collectives = run(products, arguments, tmp_path, systolic_gradient_compression=setting)
    assert_close(found, (x.T @ y, y.T @ x), tolerance)
    assert max(size for _, size in collectives) == 4 * 64 * 96 // shrink


def test_manual_code_nests_and_leaves_an_axis_automatic(devices):
    mesh = mesh_of(devices, 2, 2, 2)

    @jax.shard_map(in_specs=P(None, "y"), out_specs=P(), axis_names={"y"})
    def inner(block):
        return jax.lax.psum(block * (1 + jax.lax.axis_index("y")), "y")

    @jax.shard_map(mesh=mesh, in_specs=P("x"), out_specs=P("x"), axis_names={"x"})
    def outer(rows):
        return jax.lax.ppermute(inner(rows), "x", [(0, 1), (1, 0)]).sum(-1)

    x = random(4, 6, 8)
    found = jax.jit(outer)(jax.device_put(x, NamedSharding(mesh, P("x", "y", "z"))))
    assert_close(found, np.roll(x[:, :3] + 2 * x[:, 3:], 2, 0).sum(-1))


def test_small_all_reduces_travel_together(devices):
    def totals(x, large):
        first, second = jax.lax.psum(x, "x"), jax.lax.psum(x[0, :3] * 2, "x")
        counts = jax.lax.psum((x > 0).astype(int), "x"), jax.lax.psum((x[0] < 0).astype(int), "x")
        apart = jax.lax.psum(x, "y"), jax.lax.pmax(x, "x"), jax.lax.psum(large, "x")
        return jax.tree.map(jnp.ravel, (first, second, counts, apart, jax.lax.psum(first, "x")))

    arguments, spec = (random(8, 5), random(8, 5000)), P(("x", "y"))
    mesh = mesh_of(devices, 4, 2)
    mapped = jax.shard_map(totals, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    compiled = jax.jit(mapped).lower(*arguments).compile()
    assert compiled.as_text().count(" all-reduce(") == 6
    by_device = jax.vmap(jax.vmap(totals, axis_name="y"), axis_name="x")
    expected = by_device(*(x.reshape(4, 2, 1, -1) for x in arguments))
    assert_close(compiled(*arguments), jax.tree.map(jnp.ravel, expected))


def test_only_manual_axes_draw_their_own_random_numbers(devices):
    @jax.shard_map(
        mesh=mesh_of(devices, 2, 4),
        in_specs=(),
        out_specs=P("x"),
        axis_names={"x"},
        check_vma=False,
    )
    def draw_by_row():
        return jax.lax.rng_uniform(0.0, 1.0, (1, 16))

    outside, inside = jax.jit(lambda: (jax.lax.rng_uniform(0.0, 1.0, (16,)), draw_by_row()))()
    assert len({np.asarray(shard.data).tobytes() for shard in outside.addressable_shards}) == 1
    assert len({np.asarray(shard.data).tobytes() for shard in inside.addressable_shards}) == 2


def test_uneven_shards_hide_their_padding(devices):
    sharding = NamedSharding(mesh_of(devices, 2, 4), P("x", "y"))

    def statistics(x):
        return x.T @ x, x.min(1), x.argmax(0), jnp.log(x * x).sum(), x[:, 1:] - x[:, :-1]

    x = random(7, 13)
    found = jax.jit(lambda x: statistics(jax.lax.with_sharding_constraint(x, sharding)))(x)
    assert_close(found, statistics(x))


def test_the_text_of_a_compiled_program_is_that_of_one_device(devices):
    def many_ops(x, kernel, indices):
        y = jax.lax.conv(x[:, None], kernel, (1, 1), "SAME")[:, 0]
        y = jax.lax.reduce_window(y, -jnp.inf, jax.lax.max, (1, 2, 1), (1, 1, 1), "SAME")
        y = jax.lax.fori_loop(0, 3, lambda i, y: jax.lax.cond(i > 1, jnp.sort, jnp.sin, y), y)
        y = y.at[indices].add(jnp.where(np.tri(4, dtype=bool), y[indices], 0))
        y = jax.scipy.linalg.solve_triangular(y, jnp.fft.fft(y).real)
        jax.debug.callback(lambda _: None, jax.lax.top_k(y, 2))
        return jnp.einsum("bij,bik->jk", y, y, precision="highest")

    x = jax.device_put(random(16, 4, 4), NamedSharding(mesh_of(devices, 8), P("x")))
    text = jax.jit(many_ops).lower(x, random(1, 1, 3, 3), np.arange(3)).compile().as_text()
    assert "f32[2,4,4]{2,1,0} parameter(0)" in text
    assert "f32[4,4]{1,0} all-reduce(" in text


def test_tokens_pass_through_manual_code(devices):
    seen = []

    @jax.shard_map(mesh=mesh_of(devices, 8), in_specs=P("x"), out_specs=P("x"))
    def report(x):
        io_callback(lambda block: seen.append(int(block[0])), None, x, ordered=True)
        return x

    jax.jit(report)(np.arange(8))
    jax.effects_barrier()
    assert sorted(seen) == list(range(8))


@pytest.mark.filterwarnings("ignore:Some donated buffers")
def test_only_shards_that_fit_a_result_are_donated(devices):
    x, y = jax.device_put([random(8, 2), random(8, 8)], NamedSharding(mesh_of(devices, 8), P("x")))
    jax.jit(lambda x, y: y + x @ x.T, donate_argnums=(0, 1))(x, y)
    assert (x.is_deleted(), y.is_deleted()) == (False, True)
