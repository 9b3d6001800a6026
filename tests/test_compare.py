"""`systolic compare`, between the host and a virtual TPU, whose products round to bf16."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from command import call, refuse

X, W = np.ones((8, 64), np.float32), np.ones((64, 64), np.float32)


@pytest.fixture
def compare(tmp_path):
    def run(function, *options, arguments=(X, W), devices="host,v5e-1"):
        path = tmp_path / "program.mlir"
        path.write_text(jax.jit(function).lower(*arguments).as_text(debug_info=True))
        done = call("systolic", "compare", path, "--device", devices, *options)
        assert done.returncode == ("DIVERGES" in done.stdout), done.stderr
        return done.stdout

    return run


def test_results_are_judged_one_by_one(compare):
    def f(x, w):
        return x + 1, jnp.dot(x, w, precision="highest"), x @ w, jnp.log(x)

    lines = compare(f).splitlines()
    assert [line.split()[2].rstrip(":") for line in lines] == [
        "equal",
        "agrees",
        "DIVERGES",
        "equal",
    ]
    assert "DIVERGES" not in compare(f, "--tolerance", "0.05")
    assert compare(f, "--exact").count("DIVERGES") == 2


def test_bisect_descends_into_loops_branches_and_calls(compare):
    @jax.jit
    def layer(x, w):
        return jnp.tanh(x @ w)

    def f(x, w):
        def step(i, x):
            return lax.cond(i >= 2, lambda x: layer(x, w), lambda x: x * 1.5, x)

        return lax.fori_loop(0, 5, step, jnp.sin(x))

    report = compare(f, "--bisect")
    assert "first op to diverge: dot(f32[8,64], f32[64,64]) at " in report
    assert report.index("trip 3 of") < report.index("branch 1 of") < report.index("call of layer")
    assert "The devices compute this op differently" in report


def test_bisect_finds_a_value_that_later_agrees_again(compare):
    report = compare(lambda x, w: (jnp.minimum(x @ w, -99) + x)[:2] @ w, "--bisect")
    assert "diverge: dot(f32[8,64]" in report


def test_an_op_that_only_magnifies(compare):
    report = compare(lambda x, w: jnp.sin(x @ w * 1000), "--bisect", "--tolerance", "0.05")
    assert "diverge: sine(" in report
    assert "on equal operands: f32[8,64] equal" in report


def test_a_sharded_program(tmp_path):
    path = tmp_path / "sharded.hlo"
    path.write_text("""HloModule m, num_partitions=4
        ENTRY main {
          x = f32[8,64] parameter(0), sharding={devices=[4,1]<=[4]}
          y = f32[8,64] negate(x)
          z = f32[8,8] dot(y, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}
          ROOT e = f32[8,8] abs(z)
        }""")
    done = call("systolic", "compare", path, "--device", "host-4,v5e-4", "--bisect")
    assert "diverge: dot(f32[8,64], f32[8,64]) at " in done.stdout, done.stderr
    assert "sharded.hlo:5" in done.stdout
    assert "needs two devices" in refuse("compare", path, "--device", "host-4")


def test_bf16_products_are_those_of_a_tpu(compare):
    assert compare(lambda x, w: x @ w, "--bf16", "--exact").split() == ["0:", "f32[8,64]", "equal"]
