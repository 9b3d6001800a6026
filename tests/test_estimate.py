"""The model of HBM and time, and the searches built on it."""

import functools
import json
import math
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import systolic
from command import ROOT, refuse, succeed

sys.path.insert(0, str(ROOT / "tools"))
from transformers_for_scoring import Config, train_step

GIB, MIB = 2**30, 2**20
EXAMPLE = ROOT / "examples/transformer.mlir"


def array(*shape, dtype=jnp.bfloat16, sharding=None):
    return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)


def estimate(fn, *arguments, device="v5e-1", **options):
    return systolic.estimate(jax.jit(fn, **options).trace(*arguments), device)


def test_a_large_product_runs_near_the_peak():
    report = estimate(lambda a, b: a @ b, array(8192, 8192), array(8192, 8192), device="v6e-1")
    assert report.flops == 2 * 8192**3
    assert 0.87 < report.flop_utilization < 0.95
    assert (report.hbm_bytes, report.fits, report.unknowns) == (3 * 128 * MIB, True, [])
    assert "modelled" in str(report)
    assert "test_estimate.py" in report.costliest_ops[0]["source"]
    assert "joules" not in report
    assert estimate(jnp.dot, array(8, 8), array(8, 8), device="v4-8").joules > 0


def test_padding_and_passes_cost_matrix_time():
    def matrix_seconds(k, precision=None):
        operands = array(4096, k, dtype=jnp.float32), array(k, 4096, dtype=jnp.float32)
        return estimate(lambda a, b: jnp.dot(a, b, precision=precision), *operands).matrix_seconds

    assert matrix_seconds(16) == matrix_seconds(128)
    assert matrix_seconds(129) == pytest.approx(2 * matrix_seconds(128))
    assert matrix_seconds(128, "highest") == pytest.approx(6 * matrix_seconds(128))


def test_fusion_decides_the_temporaries():
    x = array(16384, 16384)
    assert estimate(lambda a, b: jnp.tanh(a @ b + a) * 2, x, x).temporary_bytes == 0
    assert estimate(lambda a, b: (a @ b).sum(), x, x).temporary_bytes < MIB
    attention = estimate(
        lambda q, v: jax.nn.softmax(q @ q.T) @ v, array(16384, 128), array(16384, 128)
    )
    assert 512 * MIB <= attention.temporary_bytes < 513 * MIB


def test_a_result_takes_the_place_of_a_spent_operand():
    def centred_twice(a):
        product = a @ a
        centred = jnp.sin(product - product.mean()) * a
        return (centred @ a).sum()

    assert 512 * MIB <= estimate(centred_twice, array(16384, 16384)).temporary_bytes < 513 * MIB


def test_donation_and_updates_in_place():
    def update(cache, row):
        return jax.lax.dynamic_update_slice(cache, row, (5, 0))

    cache, row = array(2**22, 1024), array(8, 1024)
    kept, donated = estimate(update, cache, row), estimate(update, cache, row, donate_argnums=0)
    assert (kept.hbm_bytes // GIB, kept.fits) == (16, False)
    assert "donating" in kept.advice[0]
    assert (donated.hbm_bytes // GIB, donated.fits) == (8, True)
    assert donated.seconds < kept.seconds / 1000


def test_padding_is_explained():
    report = estimate(jnp.sum, array(8388608, 8, 4, dtype=jnp.int32))
    assert (report.argument_bytes, report.padding_bytes // GIB, report.fits) == (GIB, 31, False)
    assert "a last dimension of 4 pads to 128: 31.00 GiB wasted" in report.advice[0]


def test_loops_and_unknowns():
    x = array(2048, 2048)
    counted = estimate(lambda a: jax.lax.fori_loop(0, 50, lambda i, b: b @ a, a), x)
    assert (counted.flops, counted.unknowns) == (50 * 2 * 2048**3, [])
    endless = estimate(lambda a: jax.lax.while_loop(lambda b: b[0, 0] < 1, lambda b: b @ a, a), x)
    assert "trip count" in endless.unknowns[0]
    opaque = estimate(jax.ffi.ffi_call("mystery", x), x)
    assert "mystery has no cost estimate" in opaque.unknowns[0]
    stated = estimate(lambda a: jax.ffi.ffi_call("k", x)(a, cost_estimate={"flops": 10**12}), x)
    assert (stated.flops, stated.unknowns) == (10**12, [])


def test_rematerialisation_saves_memory():
    config = Config(8, 1024, 8, 8, 128, 4096, 1024)
    full, minimal = (
        systolic.estimate(train_step(config, 64, 1024, remat, (1, 2, 2)), "v5e-4")
        for remat in ("full", "minimal")
    )
    assert full.temporary_bytes < minimal.temporary_bytes / 2
    assert full.flops > 1.15 * minimal.flops


def test_offloaded_arrays_take_no_hbm():
    def temporaries(layers, remat):
        step = train_step(Config(layers, 1024, 8, 8, 128, 4096, 1024), 64, 1024, remat, (1, 4, 1))
        return systolic.estimate(step, "v5e-4").temporary_bytes

    offloaded, full = (
        temporaries(32, r) - temporaries(8, r) for r in ("qkv_proj_offloaded", "full")
    )
    assert offloaded == pytest.approx(full, rel=0.01)


def test_a_mesh_takes_the_axes_that_suit_it():
    mesh = AbstractMesh((16, 8), ("x", "y"), (AxisType.Auto,) * 2)
    x = array(8, 8192, 8192, sharding=NamedSharding(mesh, P("y")))
    gather = jax.jit(lambda a: a, out_shardings=NamedSharding(mesh, P())).trace(x)
    first, last = (systolic.estimate(gather, name) for name in ("v5p:8x4x4", "v5p:4x4x8"))
    assert first.seconds == last.seconds


def test_collectives_follow_the_topology(tmp_path):
    mesh = AbstractMesh((8,), ("x",), (AxisType.Auto,))
    x = array(8, 8192, 8192, sharding=NamedSharding(mesh, P("x")))
    gather = jax.jit(lambda a: a, out_shardings=NamedSharding(mesh, P())).trace(x)

    def seconds(kind, chips=8, slices=1):
        chip = {"link_rate": 1e9, "link_share": 1, "hop_seconds": 0, "network_rate": 1e7}
        topology = {"kind": kind, "chips": chips}
        path = tmp_path / "slice.json"
        path.write_text(json.dumps({"chip": chip, "topology": topology, "slices": slices}))
        return systolic.estimate(gather, str(path)).interconnect_seconds

    line = GIB * 7 / 8 / 1e9
    assert [seconds(kind) for kind in ("line", "tree", "ring", "hypercube")] == pytest.approx(
        [line, line, line / 2, line / 3]
    )
    transfers = GIB * 3 / 4 / 2e9 + GIB / 8 / 1e7
    assert transfers < seconds("ring", 4, 2) < 1.025 * transfers  # With the wait for the slower.
    with pytest.raises(ValueError, match="for 8 devices, but v5e-4 has 4"):
        systolic.estimate(gather, "v5e-4")


def test_the_largest_group_sets_the_time():
    def seconds(groups):
        text = f"""HloModule m, replica_count=4
        add {{ a = f32[] parameter(0) b = f32[] parameter(1) c = f32[] add(a, b) }}
        ENTRY e {{
          x = f32[65536] parameter(0)
          y = f32[65536] all-reduce(x), replica_groups={groups}, to_apply=add
        }}"""
        return systolic.estimate(text, "v5e-4").interconnect_seconds

    assert seconds("{{0},{1,2,3}}") == seconds("{{1,2,3},{0}}") > 0


def test_the_command(tmp_path):
    table = succeed("estimate", EXAMPLE, "--device", "v4-8,v6e-1")
    assert [line.split()[0] for line in table.splitlines()[-2:]] == ["v4-8", "v6e-1"]
    v4, v6e = json.loads(succeed("estimate", EXAMPLE, "--device", "v4-8,v6e-1", "--json"))
    assert v4["flops"] == v6e["flops"] and v4["matrix_seconds"] > v6e["matrix_seconds"]
    assert "names no TPU" in refuse("estimate", EXAMPLE, "--device", "host")
    assert "cannot write" in refuse("estimate", EXAMPLE, "--device", "v4-8", "--html", tmp_path)


def test_names_stay_text_in_the_page(tmp_path):
    name = "</script><img src=x>"
    program = f'ENTRY e {{\n k = f32[2] custom-call(), custom_call_target="{name}"\n}}'
    succeed("estimate", "-", "--device", "v5e-1", "--html", tmp_path / "page.html", input=program)
    page = (tmp_path / "page.html").read_text()
    embedded = page.split('id="reports">')[1].split("</script>")[0]
    assert json.loads(embedded)[0]["costliest_ops"][0]["op"] == name
    assert "<img" not in page


def test_plans_cut_a_transformer_as_an_expert_would():
    config = Config(32, 8192, 64, 8, 128, 28672, 32768)
    step = train_step(config, 16, 2048, "full")
    names = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(step.args_info)]
    plans = systolic.plan(step, "v5p-128")
    assert all(plan.fits and math.prod(plan.mesh.values()) == 64 for plan in plans)
    assert [plan.seconds for plan in plans] == sorted(plan.seconds for plan in plans)
    specs = dict(zip(names, plans[0].in_specs, strict=True))
    assert specs["[0][1]"] == P("fsdp", None)
    for weight in ("q", "k", "up", "gate"):
        assert specs[f"[0][0]['{weight}'][0]"] == P(None, "fsdp", "tensor")
    for weight in ("out", "down"):
        assert specs[f"[0][0]['{weight}'][0]"] == P(None, "tensor", "fsdp")


def test_a_plan_is_as_fast_as_an_experts():
    def step(mesh=None):
        return train_step(
            Config(4, 4096, 32, 32, 128, 11008, 8192), 64, 512, "full", mesh, is_eager=True
        )

    meshes = [(64, 1, 1), (1, 64, 1), (1, 32, 2), (1, 16, 4)]
    fastest = min(systolic.estimate(step(mesh), "v6e-64").seconds for mesh in meshes)
    assert systolic.plan(step(), "v6e-64")[0].seconds < 1.05 * fastest


def test_a_pasted_plan_is_the_plan_that_was_timed():
    def step(weights, x, place=lambda x: x):
        @jax.checkpoint
        def layer(x, pair):
            x = place(x)
            return x + jnp.tanh(x @ pair[0]) @ pair[1], None

        return jax.grad(lambda w: jnp.square(jax.lax.scan(layer, x, w)[0]).sum())(weights)

    shapes = (array(96, 4096, 16384), array(96, 16384, 4096)), array(4, 32768, 4096)
    plan = systolic.plan(jax.jit(step).trace(*shapes), "v5e-16")[0]
    assert plan.fits and plan.mesh["tensor"] > 1
    mesh = AbstractMesh(tuple(plan.mesh.values()), tuple(plan.mesh), (AxisType.Auto,) * 3)
    up, down, x = (NamedSharding(mesh, spec) for spec in plan.in_specs)

    def place(x):
        spec = plan.activation_specs[x.shape]
        return jax.lax.with_sharding_constraint(x, NamedSharding(mesh, spec))

    pasted = jax.jit(
        functools.partial(step, place=place),
        in_shardings=((up, down), x),
        out_shardings=tuple(NamedSharding(mesh, spec) for spec in plan.out_specs),
    )
    report = systolic.estimate(pasted.trace(*shapes), "v5e-16")
    assert report.seconds == pytest.approx(plan.seconds, rel=0.02)
    assert report.hbm_bytes == pytest.approx(plan.hbm_bytes, rel=0.05)


def test_a_sequence_is_cut_where_the_batch_is_too_small():
    step = train_step(Config(2, 1024, 8, 8, 128, 4096, 1024), 1, 32768, "full")
    plan = systolic.plan(step, "v5e-64")[0]
    assert plan.fits and plan.in_specs[-1][1] is not None


def test_a_plan_for_several_slices_asks_for_a_hybrid_mesh():
    assert "create_hybrid_device_mesh((1, " in succeed("plan", EXAMPLE, "--device", "2xv5e-4")


def test_a_planned_program_gives_the_same_result(tmp_path):
    assert "in_specs = [" in succeed("plan", EXAMPLE, "--device", "v5e-4")
    succeed("run", EXAMPLE, "--random", "--device", "v5e-1", "--out", tmp_path / "one")
    succeed("run", EXAMPLE, "--random", "--device", "v5e-4", "--auto-shard", "--out", tmp_path)
    one, four = np.load(tmp_path / "one/0.npy"), np.load(tmp_path / "0.npy")
    assert np.linalg.norm(four - one) < 0.01 * np.linalg.norm(one)


def test_best_batch_size():
    def program(batch):
        return jax.jit(jnp.dot).trace(array(batch, 2**20), array(2**20, 128))

    sizes = systolic.best_batch_size(program, "v5e-1", multiple_of=64)
    assert systolic.estimate(program(sizes.largest), "v5e-1").fits
    assert not systolic.estimate(program(sizes.largest + 64), "v5e-1").fits
    assert 64 < sizes.fastest <= sizes.largest
    assert systolic.best_batch_size(program, "v5e-1", most=3).largest == 3
    with pytest.raises(ValueError, match="even a batch of 65536"):
        systolic.best_batch_size(program, "v5e-1", multiple_of=65536)
    with pytest.raises(ZeroDivisionError):
        systolic.best_batch_size(lambda batch: batch / 0, "v5e-1")
