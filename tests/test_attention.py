"""Attention and its gradients run as chains, skip what masks remove, and give the right values."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from command import succeed
from plans import count, sample

ROWS, COLUMNS = np.ogrid[:200, :200]
MASKS = {
    "causal": ROWS >= COLUMNS,
    "window": abs(ROWS - COLUMNS) < 20,
    "padding": np.broadcast_to(COLUMNS < 130, (200, 200)),
    "rows masked whole": (ROWS >= COLUMNS) & (ROWS % 90 > 70),
    "nothing": np.zeros((200, 200), bool),
    "scattered": sample(200, 200) > 1,
}


def attend(q, k, v, mask):
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k).astype(jnp.promote_types(q.dtype, jnp.float32))
    weights = jax.nn.softmax(jnp.where(mask, scores / 8, -1e30))
    return jnp.einsum("bhqk,bkhd->bqhd", weights.astype(v.dtype), v)


def causal(q, k, v):
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


def gradients(attention):
    return jax.grad(lambda *arguments: jnp.sin(attention(*arguments)).sum(), (0, 1, 2))


def summing_chains(steps):
    return sum("summing" in step for step in steps)


@pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)
def test_attention_is_one_chain_that_honours_its_mask(run, mask):
    steps = run(attend, *(sample(2, 200, 3, 32, seed=i) for i in range(3)), mask)
    dots = [step for step in steps if step.startswith("contraction")]
    assert count(steps, "up to step") == 1
    assert [" worker" in dot and " parameter3" in dot for dot in dots] == [True, True]


def test_scores_that_are_also_used_unmasked_are_computed_whole(run):
    def both(q, k, mask):
        scores = jnp.einsum("hqd,hkd->hqk", q, k) / 8
        return jax.nn.softmax(jnp.where(mask, scores, -1e30)) + scores

    run(both, sample(3, 200, 32), sample(3, 200, 32, seed=1), MASKS["causal"])


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_grouped_attention_keeps_its_scores_in_the_cache(run, groups):
    def einsums(q, k, v):
        scores = jnp.einsum("btkgd,bskd->bkgts", q.reshape(2, 200, groups, -1, 32), k) / 6
        return jnp.einsum("bkgts,bskd->btkgd", jax.nn.softmax(scores), v)

    arguments = (
        sample(2, 200, 4, 32),
        sample(2, 200, groups, 32),
        sample(2, 200, groups, 32, seed=1),
    )
    for attention in (causal, einsums):
        steps = run(attention, *arguments)
        products = [step.split() for step in steps if step.startswith("contraction")]
        assert products[0][3].startswith("worker")
        assert products[1][1].startswith("worker")


@pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)
def test_the_backward_pass_is_one_chain(run, mask):
    arguments = (sample(2, 200, 3, 32, seed=i) for i in range(3))
    steps = run(gradients(attend), *arguments, mask, tolerance=1e-4)
    assert (count(steps, "up to step"), summing_chains(steps)) == (2, 1)
    assert "summing each 200" in " ".join(steps)


@pytest.mark.parametrize(("queries", "keys"), [(131, 257), (512, 67), (1030, 99)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (jnp.bfloat16, 0.3)])
def test_gradients_of_cross_attention(run, queries, keys, dtype, tolerance):
    q = sample(1, queries, 5, 17, dtype=dtype)
    k, v = (sample(1, keys, 5, depth, dtype=dtype) for depth in (17, 24))
    steps = run(gradients(attend), q, k, v, np.arange(keys) < 60, tolerance=tolerance)
    assert summing_chains(steps) == 1


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_gradients_of_grouped_attention(run, groups):
    keys = (sample(2, 200, groups, 32, seed=i) for i in (1, 2))
    assert summing_chains(run(gradients(causal), sample(2, 200, 4, 32), *keys, tolerance=1e-4)) == 1


def test_gradients_in_a_loop(run):
    def descend(*arguments):
        def step(_, state):
            return tuple(x - 0.1 * g for x, g in zip(state, gradients(causal)(*state), strict=True))

        return lax.fori_loop(0, 3, step, arguments)

    arguments = (sample(2, 150, 2, 16, seed=i) for i in range(3))
    assert summing_chains(run(descend, *arguments, tolerance=1e-4)) == 1


def test_long_sequences_need_no_matrix_of_scores(run, device):
    length, heads = 3000, 2
    arguments = [sample(1, length, heads, 48, seed=i) for i in range(3)]
    for function in (causal, gradients(causal)):
        run(function, *arguments, tolerance=1e-4)
        compiled = jax.jit(function).lower(*jax.device_put(arguments, device)).compile()
        per_thread = 6 << 20
        budget = heads * length * length * 4 // 2 + per_thread * os.cpu_count()
        assert compiled.memory_analysis().temp_size_in_bytes < budget


def test_recomputed_weights_are_those_of_the_forward_pass(run):
    """With huge scores, one rounding more or less would turn a weight of 1 into 0 or infinity."""

    def sharp(q, k, v):
        return jax.nn.softmax(jnp.einsum("hqd,hkd->hqk", q, k) * 0.3) @ v

    q, k, v = (sample(4, 1100, 8, seed=i) for i in range(3))
    run(jax.grad(lambda v, q, k: sharp(q, k, v).sum()), v, q * 1e6, k * 1e6)


def test_gradients_have_the_same_bits_on_any_threads(tmp_path):
    program = tmp_path / "gradients.mlir"
    program.write_text(jax.jit(gradients(causal)).lower(*[sample(1, 1024, 5, 16)] * 3).as_text())
    outcomes = set()
    for threads, executor in [("1", "interpreter"), ("2", "native")]:
        out = tmp_path / threads
        settings = {"SYSTOLIC_THREADS": threads, "SYSTOLIC_EXECUTOR": executor}
        succeed("run", program, "--random", "--out", out, env=os.environ | settings)
        outcomes.add(tuple((out / f"{i}.npy").read_bytes() for i in range(3)))
    assert len(outcomes) == 1
