"""Loops: one kernel for a small one, and work moved out of a counted one, with the right values."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from plans import count, sample


def bodies(steps):
    """The steps inside each loop, if no loop holds another."""
    starts = [i + 1 for i, step in enumerate(steps) if step.startswith("go") and "unless" in step]
    return [list(itertools.takewhile(lambda s: not s.startswith("go"), steps[i:])) for i in starts]


@pytest.mark.parametrize("executor", ["interpreter", "native"])
@pytest.mark.parametrize("start", [1, 2, 27, 77031])
def test_a_small_loop_is_one_kernel_and_stops_in_time(run, monkeypatch, executor, start):
    def collatz(n, seen):
        def step(state):
            n, before, trips, seen = state
            after = jnp.where(n % 2, 3 * n + 1, n // 2)
            return after, n, trips + before % 7, seen.at[n % 40].add(1) + (seen.sum() > 99)

        return lax.while_loop(lambda state: state[0] != 1, step, (n, 0, 0, seen))

    monkeypatch.setenv("SYSTOLIC_EXECUTOR", executor)
    steps = run(collatz, np.int32(start), np.zeros(40, np.int32))
    assert [len(body) for body in bodies(steps)] == [1]


def test_a_loop_kernel_resumes_where_it_stopped(run):
    def fibonacci(a, b):
        return lax.fori_loop(0, 100_003, lambda _, s: (s[1], s[0] + s[1]), (a, b))

    run(fibonacci, np.arange(20, dtype=np.uint32), np.ones(20, np.uint32), tolerance=0)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_recurrent_layer_keeps_only_its_recurrence(run, reverse):
    def loss(w, xs):
        def cell(h, x):
            h = jnp.tanh(jnp.concatenate([x, h], -1) @ w)
            return h, h

        return (lax.scan(cell, jnp.zeros((5, 40)), xs, reverse=reverse)[1] ** 2).mean()

    steps = run(jax.grad(loss), sample(72, 40) / 8, sample(30, 5, 32))
    assert [count(body, "contraction") for body in bodies(steps)] == [1, 1]
    assert count(steps, "contraction") == 4


def test_a_sum_that_the_loop_reads_stays_in_it(run):
    def fast_weights(w, keys):
        def step(w, k):
            return w + k.T @ jnp.tanh(k @ w), None

        return lax.scan(step, w, keys)[0]

    steps = run(fast_weights, sample(24, 24) / 8, sample(12, 6, 24) / 8)
    assert count(steps, "contraction") == count(bodies(steps)[0], "contraction")


AHEAD = {
    "random": lambda i, x, w: jax.random.normal(jax.random.fold_in(jax.random.key(1), i), (7,)),
    "wrapped": lambda i, x, w: (x[i - 9] @ w).sum(0),
    "clamped": lambda i, x, w: (lax.dynamic_slice(x, (2 * i, i, 0), (2, 1, 9)) @ w)[1, 0],
    "on the right": lambda i, x, w: jnp.einsum("kn,bk->nb", w, x[i]).max(1),
    "batch": lambda i, x, w: jnp.einsum("bk,bkn->bn", x[i], jnp.stack([w, 2 * w, -w]))[2],
    "gathered": lambda i, x, w: jnp.exp(jnp.sin(w[(x[i, 0] * 3).astype(int)])).sum(0),
    "moved": lambda i, x, w: jnp.pad(jnp.cos(x[i].T[::-2]), 1, constant_values=2)[:, 1] ** 0.3,
}


@pytest.mark.parametrize("name", AHEAD)
def test_work_done_ahead_has_each_trips_values(run, name):
    def loop(x, w):
        def step(i, total):
            return 0.9 * total + jnp.nan_to_num(jnp.tanh(AHEAD[name](i, x, w)))

        return lax.fori_loop(3, 17, step, jnp.zeros(7))

    steps = run(loop, sample(20, 3, 9), sample(9, 7))
    assert [len(body) for body in bodies(steps)] == [1]


def test_a_dot_that_is_large_in_each_trip_is_not_computed_ahead(run, tmp_path):
    def loop(w, xs):
        return lax.scan(lambda total, x: (jnp.maximum(total, x @ w), None), w, xs)[0]

    run(loop, sample(128, 128) / 16, sample(30, 128, 128))
    assert int((tmp_path / "plan.txt").read_text().split()[1]) < 30 * 128 * 128 * 4


def test_an_index_that_takes_a_large_array_is_not_computed_ahead(run, tmp_path):
    def loop(table, w):
        def step(i, total):
            x = (w * i) % 11
            return total + jnp.cos(jnp.sin(table[(x > x.max() // 2).sum() % 9]))

        return lax.fori_loop(0, 50, step, table[0])

    run(loop, sample(9, 4), np.arange(100_000, dtype=np.int32))
    workspace_bytes = int((tmp_path / "plan.txt").read_text().split()[1])
    assert workspace_bytes < 1 << 20


@pytest.mark.parametrize(("first", "end", "fills"), [(0, 50, 0), (1, 50, 1), (0, 49, 1)])
def test_only_an_output_that_is_written_whole_needs_no_filling(run, first, end, fills):
    def rows(x):
        def step(i, state):
            return state[0] * 1.01, lax.dynamic_update_index_in_dim(state[1], state[0], i, 0)

        return lax.fori_loop(first, end, step, (x, jnp.full((50, 30), 7.0)))[1]

    steps = run(rows, sample(30))
    assert sum(step.endswith(": result0") for step in steps) == fills


@pytest.mark.parametrize(("neighbour", "is_packed"), [(1, True), (7, False)])
def test_a_list_of_scalars_becomes_lanes(run, tmp_path, neighbour, is_packed):
    def loss(rates, inputs):
        rates = list(rates)

        def step(state, x):
            pulls = [jnp.tanh(r * state[(i - 1) * neighbour % 20] + x) for i, r in enumerate(rates)]
            return [
                0.9 * s + 0.01 * i * p for i, (s, p) in enumerate(zip(state, pulls, strict=True))
            ], state[3]

        last, seen = lax.scan(step, [jnp.float32(i / 20) for i in range(20)], inputs)
        return sum(last) + seen.sum()

    run(jax.value_and_grad(loss), sample(20), sample(40), tolerance=1e-4)
    assert ("div f32x20" in (tmp_path / "plan.txt").read_text()) == is_packed


def test_cheap_branches_stay_in_a_loops_kernel(run):
    def follow(xs):
        def step(level, x):
            branches = [lambda: 0.9 * level + x, lambda: jnp.log(x), lambda: level / 2]
            return lax.switch((2 * x).astype(int), branches), level

        return lax.scan(step, 0.0, xs)

    steps = run(follow, sample(100))
    assert [len(body) for body in bodies(steps)] == [1]


def recurrent(w, u, xs):
    def step(h, x):
        h = jnp.tanh(x @ w + h @ u)
        return h, h

    return lax.scan(step, jnp.zeros((xs.shape[1], len(u))), xs)


def in_parts(steps):
    return sum("parts at once" in step for step in steps)


@pytest.mark.parametrize("batch", [6, 7, 101])
def test_a_batch_goes_through_a_loop_in_parts(run, batch):
    arguments = sample(9, 48) / 3, sample(48, 48) / 9, sample(400, batch, 9)
    assert in_parts(run(recurrent, *arguments, tolerance=1e-4)) == 1
    loss = jax.grad(lambda *arguments: recurrent(*arguments)[1].mean(), (0, 1, 2))
    assert in_parts(run(loss, *arguments, tolerance=1e-4)) >= 1


def test_parts_run_in_an_outer_loop_that_joins_them(run):
    def rounds(x, w):
        def inner(_, x):
            return jnp.sin(x @ w)

        def outer(_, x):
            x = lax.fori_loop(0, 60, inner, x)
            return x - x.mean(0) + 1

        return lax.fori_loop(0, 3, outer, x)

    assert in_parts(run(rounds, sample(50, 64), sample(64, 64) / 16, tolerance=1e-4)) == 1


def test_a_batch_whose_members_meet_stays_whole(run):
    def flock(x, w):
        return lax.fori_loop(0, 300, lambda _, x: jnp.sin(x @ w) - x.mean(0) / 2, x)

    assert not in_parts(run(flock, sample(50, 64), sample(64, 64) / 16, tolerance=1e-4))


@pytest.mark.parametrize("shape", [(37, 3), (20, 33, 2), (130, 2, 3)])
def test_a_state_of_few_components(run, shape):
    def simulate(state, push):
        def step(u, _):
            flux = jnp.stack([u[..., i - 1] * jnp.cos(u[..., i]) for i in range(shape[-1])], -1)
            u = u.at[1:-1].add(0.1 * (flux[2:] - flux[:-2]))
            return jnp.where(push > 0, u, 0.9 * u + flux / 9), (u, flux.reshape(-1))

        return lax.scan(step, state, length=9)

    run(simulate, sample(*shape), sample(*shape, seed=1))
    run(jax.grad(lambda *a: simulate(*a)[0].sum()), sample(*shape), sample(*shape, seed=1))


def test_a_short_light_loop_is_one_kernel(run):
    def mix(x, shifts):
        return lax.fori_loop(0, 5, lambda i, x: x ^ (x << shifts[i]) + 7, x)

    assert len(run(mix, np.arange(5000, dtype=np.uint32), np.arange(5, dtype=np.uint32))) == 1
