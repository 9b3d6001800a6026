"""Times the first call of 200 eager jax.numpy functions, in a new process for each backend."""

import os
import subprocess
import sys
import time
import warnings

import jax
import jax.numpy as jnp
import numpy as np

COUNT = 200


def call(name: str, matrix: jax.Array) -> object:
    function = getattr(jnp, name)
    try:
        return function(matrix)
    except TypeError:
        return function(matrix, matrix)


def computes_on_matrices(name: str) -> bool:
    try:
        program = jax.make_jaxpr(lambda matrix: call(name, matrix))(np.ones((12, 12), np.float32))
    except Exception:
        return False
    return bool(program.eqns)


def choose_functions() -> list[str]:
    names = [
        name
        for name in dir(jnp)
        if name.islower() and not name.startswith(("_", "set_", "save", "load", "from"))
    ]
    names = [name for name in names if not isinstance(getattr(jnp, name), type)]
    return [name for name in names if computes_on_matrices(name)][:COUNT]


def time_first_calls(names: list[str]) -> float:
    matrix = jnp.asarray(np.random.default_rng(0).uniform(0.1, 0.9, (12, 12)).astype(np.float32))
    jax.block_until_ready(matrix[0] + 1)
    start = time.perf_counter()
    for name in names:
        jax.block_until_ready(call(name, matrix))
    return time.perf_counter() - start


def main() -> None:
    warnings.simplefilter("ignore")
    if len(sys.argv) > 1:
        print(time_first_calls(sys.argv[1:]))
        return
    os.environ.setdefault("SYSTOLIC_CACHE", "off")
    names = choose_functions()
    ours, theirs = (
        float(
            subprocess.check_output(
                [sys.executable, __file__, *names], env=os.environ | {"JAX_PLATFORMS": platform}
            )
        )
        for platform in ("systolic", "cpu")
    )
    print(f"{len(names)} first calls: {ours:.2f} s, XLA {theirs:.2f} s, {theirs / ours:.2f}x")


if __name__ == "__main__":
    main()
