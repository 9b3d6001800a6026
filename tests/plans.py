"""Running a function on both backends, and reading the plan that we made of it."""

import re

import jax
import jax.numpy as jnp
import numpy as np


def sample(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def run_and_list(device, folder, function, *arguments, tolerance=1e-5, donate=(), **options):
    """Runs a function here and on XLA, requires agreement, and returns the steps of our plan."""
    expected = jax.jit(function)(*jax.device_put(arguments, jax.devices("cpu")[0]))
    options["systolic_dump"] = str(folder)
    ours = jax.jit(function, donate_argnums=donate, compiler_options=options)
    found = ours(*(jnp.array(x, copy=True, device=device) for x in arguments))
    for got, want in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
    listing = (folder / "plan.txt").read_text().split("\n\n")[0]
    return re.findall(r"^ +\d+  (.*)", listing, re.MULTILINE)


def count(steps, start):
    return sum(step.startswith(start) for step in steps)
