"""What the planner promises: fusion, in-place updates and chains, with the right values."""

import os
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from command import succeed
from plans import count, sample


def test_an_optimiser_step_is_one_pass_in_place(run):
    def adam(p, m, s, g):
        m, s = 0.9 * m + 0.1 * g, 0.99 * s + 0.01 * g * g
        return p - m / (jnp.sqrt(abs(s)) + 1), m, s

    steps = run(adam, *(sample(100, 70, seed=i) for i in range(4)), donate=(0, 1, 2))
    assert len(steps) == 1
    assert "workspace" not in steps[0]


def test_the_fusion_limit_splits_kernels(run):
    def chain(x):
        for i in range(12):
            x = abs(x) - i
        return x

    assert len(run(chain, sample(1000))) == 1
    assert len(run(chain, sample(1000), systolic_fusion_limit=6)) >= 4


def test_softmax_keeps_its_intermediates_in_the_workers(run):
    steps = run(jax.nn.softmax, sample(301, 517))
    assert steps[0].startswith("up to step")
    assert not any("workspace" in step for step in steps)


def test_a_donated_cache_is_updated_in_place(run):
    def append(cache, row, at):
        cache = lax.dynamic_update_slice(cache, row + cache[at - 1], (at, 0))
        return cache, cache @ row[0]

    steps = run(append, sample(500, 64), sample(1, 64), np.int32(7), donate=(0,), tolerance=1e-4)
    assert count(steps, "copy") == 0


@pytest.mark.parametrize("trips", [0, 1, 4, 5])
def test_stencils_swap_buffers_instead_of_copying(run, trips):
    def smooth(u, v, trips):
        def inner(_, u):
            return u.at[1:-1].set((u[2:] + u[:-2]) / 2)

        def outer(_, state):
            u, v = state
            return jnp.roll(v, 1, 1) / 2, lax.fori_loop(0, trips, inner, u) + v.T

        return lax.fori_loop(0, trips, outer, (u, v))

    steps = run(smooth, sample(50, 50), sample(50, 50, seed=1), np.int32(trips))
    assert count(steps, "from step") >= 2


def test_a_scan_reads_stacked_weights_where_they_are(run):
    def layers(x, weights):
        return lax.scan(lambda h, w: (jnp.tanh(h @ w / 10), None), x, weights)[0]

    assert count(run(layers, sample(20, 96), sample(5, 96, 96)), "slide") == 1


@pytest.mark.parametrize("shape", [(300_001,), (4099, 77), (3, 70_001), (37, 41, 129)])
def test_long_reductions_are_blocked_correctly(run, shape):
    x = np.random.default_rng(0).integers(-9, 9, shape, np.int32)
    run(lambda x: (x.sum(), x.sum(0), x.min(-1), x.argmax(0), lax.reduce(x, 5, lax.max, (0,))), x)


def test_bits_depend_on_neither_threads_nor_executor(tmp_path):
    def model(x, w):
        h = jax.nn.softmax(jnp.tanh(x @ w))
        return h, h.sum(), (h * x).mean(0), jnp.cumsum(h, 1)

    program = tmp_path / "model.mlir"
    program.write_text(jax.jit(model).lower(sample(701, 130), sample(130, 130)).as_text())
    outcomes = set()
    for threads, executor in [("1", "interpreter"), ("1", "native"), ("2", "native")]:
        out = tmp_path / (threads + executor)
        settings = {"SYSTOLIC_THREADS": threads, "SYSTOLIC_EXECUTOR": executor}
        succeed("run", program, "--random", "--out", out, env=os.environ | settings)
        outcomes.add(tuple((out / f"{i}.npy").read_bytes() for i in range(4)))
    assert len(outcomes) == 1


@pytest.mark.parametrize("coordinates", [2, 3, 7])
def test_distances_between_all_points(run, coordinates):
    def distances(x, y):
        gaps = x[:, None] - y
        return (gaps * ((gaps**2).sum(-1, keepdims=True) + 0.1) ** -1.5).sum(1)

    run(distances, sample(70, coordinates), sample(45, coordinates), tolerance=1e-4)


def test_complex_numbers_are_transposed_whole(run):
    x = (sample(37, 50, 3) + 1j * sample(37, 50, 3, seed=1)).astype(np.complex64)
    run(lambda x: (x[::-1, 1:].transpose(1, 2, 0), x[..., 0].T, (x * x).T), x)


def test_short_rows_are_scattered_in_order(run):
    ids = np.random.default_rng(0).integers(-9, 60, 3000)
    run(lambda x, ids: jax.ops.segment_sum(x, ids, 50), sample(3000, 64), ids, tolerance=0)


SCATTERS = {
    "a histogram, in parts": (50_001, (300,)),
    "short rows, in parts": (20_003, (500, 3)),
    "long rows, in parts": (9001, (200, 4, 20)),
    "few long rows, by slabs": (900, (3001, 100)),
    "few blocks, by slabs": (900, (3001, 5, 16)),
    "few short rows": (9000, (70_000, 2)),
}


@pytest.mark.parametrize("executor", ["interpreter", "native"])
@pytest.mark.parametrize(("count", "shape"), SCATTERS.values(), ids=SCATTERS)
def test_scatters_that_cores_share(tmp_path, executor, count, shape):
    def scatter(x, places, rows):
        return x.at[places].add(rows), x.at[places].max(rows), x.at[places].set(rows)

    random = np.random.default_rng(0)
    x, rows = (random.integers(-9, 9, s).astype(np.float32) for s in (shape, (count, *shape[1:])))
    places = random.integers(0, shape[0] + 20, count, np.int32)
    (tmp_path / "scatter.mlir").write_text(jax.jit(scatter).lower(x, places, rows).as_text())
    np.savez(tmp_path / "in.npz", x, places, rows)
    settings = os.environ | {"SYSTOLIC_EXECUTOR": executor}
    succeed("run", tmp_path / "scatter.mlir", tmp_path / "in.npz", "--out", tmp_path, env=settings)
    inside = places < shape[0]
    sums, maxima, last = x.copy(), x.copy(), x.copy()
    np.add.at(sums, places[inside], rows[inside])
    np.maximum.at(maxima, places[inside], rows[inside])
    last[places[inside]] = rows[inside]
    for i, expected in enumerate((sums, maxima, last)):
        np.testing.assert_array_equal(np.load(tmp_path / f"{i}.npy"), expected)


@pytest.mark.parametrize("components", [(2,), (3,), (9,), (2, 3)])
@pytest.mark.parametrize("mode", ["constant", "edge", "wrap", "reflect"])
def test_stencils_on_fields_of_few_components(run, components, mode):
    def smooth(u):
        p = jnp.pad(u, [(1, 1), (2, 1)] + [(0, 0)] * len(components), mode)
        return p[2:, 1:-2] + p[:-2, 3:] + p[1:-1, :-3] + jnp.roll(u, 1, 1) - jnp.roll(u, -1, 1)

    run(smooth, sample(67, 90, *components))


@pytest.mark.parametrize("trips", [1, 3])
def test_independent_small_steps_run_at_once(run, trips):
    def ensemble(x, *weights):
        def step(_, states):
            return [jnp.tanh(jnp.tanh(s @ w) @ w.T) for s, w in zip(states, weights, strict=True)]

        states = lax.fori_loop(0, trips, step, [x + i for i in range(len(weights))])
        return states, sum(states)

    weights = (sample(64, 60 + i, seed=i) / 8 for i in range(9))
    steps = run(ensemble, sample(32, 64), *weights, donate=(0,))
    assert sum("all at once" in step for step in steps) >= 2


def test_a_transposed_bias_is_gathered_once_and_not_for_each_entry(run):
    steps = run(
        lambda x, bias: x + bias.transpose(2, 0, 1), sample(9, 4, 30, 40), sample(30, 40, 4)
    )
    assert len(steps) == 2


def test_a_transposition_stays_out_of_a_chain_so_that_it_goes_in_blocks(run):
    steps = run(lambda x, w: jnp.tanh(x.T) @ w, sample(128, 1100), sample(128, 64) / 16)
    assert count(steps, "up to step") == 0


@pytest.mark.parametrize("shape", [(100, 3001), (3001, 100)])
def test_a_narrow_transposition_has_many_tasks(run, shape):
    (step,) = run(lambda x: x.T, sample(*shape))
    assert int(re.search(r"(\d+) tasks", step)[1]) >= 8


@pytest.mark.parametrize("axis", [0, 1])
def test_argmax_counts_in_32_bits_with_x64(run, tmp_path, axis):
    x = sample(3000, 20).round()
    x[5, 7] = x[9, 7] = x[5, 11] = np.nan
    with jax.enable_x64():
        run(lambda x: (x.argmax(axis), x.argmin(axis)), x)
    assert "carry i64" not in (tmp_path / "plan.txt").read_text()


def test_a_scatter_of_columns_is_shared_by_rows(run):
    places = np.random.default_rng(0).integers(0, 500, 700, np.int32)
    steps = run(lambda x, i, u: x.at[:, i].add(u), sample(100, 500), places, sample(100, 700))
    assert "100 tasks" in steps[-1]
