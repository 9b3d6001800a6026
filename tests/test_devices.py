"""Several devices under JAX and the command. Each JAX script runs in a process of its own."""

import os
import re
import shutil
import socket
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from command import BUILD, ROOT

PRELUDE = """
import jax, jax.numpy as jnp, numpy as np, pytest
from jax import lax
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

def mesh_of(*sizes):
    names = "xyz"[: len(sizes)]
    return jax.make_mesh(sizes, tuple(names), (AxisType.Auto,) * len(sizes))

def on_each(function, *arrays):
    '''Runs `function` on a row of each array, on each of eight devices.'''
    def row(*rows):
        return function(*(x[0] for x in rows))[None]
    mapped = jax.shard_map(row, mesh=mesh_of(8), in_specs=P("x"), out_specs=P("x"), check_vma=False)
    return np.asarray(jax.jit(mapped)(*arrays))

rng = np.random.default_rng(0)
"""


def mpirun(ranks):
    if not shutil.which("mpirun") or not (BUILD / "libsystolic_mpi.so").exists():
        pytest.skip("Open MPI is not installed")
    return ["mpirun", "--bind-to", "none", "-n", str(ranks)]


def systolic(*words, ranks=1, **environment):
    return subprocess.run(
        [*(mpirun(ranks) if ranks > 1 else []), BUILD / "systolic", *map(str, words)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )


def try_jax(device, script, **options):
    code = PRELUDE + textwrap.dedent(script)
    return systolic("exec", "--device", device, "--", sys.executable, "-c", code, **options)


def run_jax(device, script, **options):
    done = try_jax(device, script, **options)
    assert done.returncode == 0, done.stderr
    return done


def test_collectives():
    run_jax(
        "host-8",
        """
        equal = np.testing.assert_array_equal
        for shape, dtypes in [((8, 8), [jnp.bfloat16]), ((40, 1000), [np.float32, np.int32])]:
            for dtype in dtypes:
                x = rng.integers(-9, 9, (8, *shape)).astype(dtype)
                total = x.sum(0, dtype=dtype)
                equal(on_each(lambda v: lax.psum(v, "x"), x), [total] * 8)
                equal(on_each(lambda v: lax.pmax(v, "x"), x), [x.max(0)] * 8)
                for axis in range(2):
                    equal(
                        on_each(lambda v: lax.all_gather(v, "x", axis=axis, tiled=True), x),
                        [np.concatenate(x, axis)] * 8,
                    )
                    scatter = dict(scatter_dimension=axis, tiled=True)
                    equal(
                        on_each(lambda v: lax.psum_scatter(v, "x", **scatter), x),
                        np.split(total, 8, axis),
                    )
                    for other in range(2):
                        pieces = [np.split(v, 8, axis) for v in x]
                        equal(
                            on_each(lambda v: lax.all_to_all(v, "x", axis, other, tiled=True), x),
                            [np.concatenate([p[k] for p in pieces], other) for k in range(8)],
                        )
            moved = on_each(lambda v: lax.ppermute(v, "x", [(i, i + 1) for i in range(7)]), x)
            equal(moved, np.concatenate([0 * x[:1], x[:-1]]))

        # A sum adds the members in order.
        x = rng.normal(size=(8, 70001)).astype(np.float32)
        equal(on_each(lambda v: lax.psum(v, "x"), x)[3], np.cumsum(x, 0)[-1])
        """,
    )


def test_ragged_all_to_all():
    run_jax(
        "host-8",
        """
        sizes = rng.integers(0, 3, (8, 8), dtype=np.int32)
        starts, targets = sizes.cumsum(1) - sizes, sizes.cumsum(0) - sizes
        rows, old = rng.normal(size=(2, 8, 16, 3)).astype(np.float32)
        expected = old.copy()
        for a, b in np.ndindex(8, 8):
            count = sizes[a, b]
            expected[b, targets[a, b] :][:count] = rows[a, starts[a, b] :][:count]
        def exchange(*operands):
            return lax.ragged_all_to_all(*operands, axis_name="x")
        found = on_each(exchange, rows, old, starts, sizes, targets, sizes.T)
        np.testing.assert_array_equal(found, expected)
        with pytest.raises(Exception, match="sends 99 rows from row 0 of 16"):
            on_each(exchange, rows, old, starts, sizes * 0 + 99, targets, sizes.T)
        """,
    )


def test_sharded_programs():
    run_jax(
        "host-8",
        """
        assert [d.id for d in jax.devices()] == list(range(8))
        mesh = mesh_of(4, 2)
        a, b = rng.normal(size=(2, 256, 256)).astype(np.float32)
        x = jax.device_put(a, NamedSharding(mesh, P("x", "y")))
        w = jax.device_put(b, NamedSharding(mesh, P("y")))
        y = jax.jit(lambda x, w: jnp.tanh(x @ w))(x, w)
        np.testing.assert_allclose(y, np.tanh(a @ b), atol=1e-4)
        assert y.sharding.is_equivalent_to(NamedSharding(mesh, P("x")), 2)

        # Copies share memory until one of them is donated.
        first = jax.device_put(a, jax.devices()[0])
        copy = jax.device_put(first, jax.devices()[5])
        assert copy.unsafe_buffer_pointer() == first.unsafe_buffer_pointer()
        doubled = jax.jit(lambda v: 2 * v, donate_argnums=0)(first)
        np.testing.assert_array_equal(doubled, 2 * a)
        np.testing.assert_array_equal(copy, a)
        assert (copy + 1).devices() == {jax.devices()[5]}

        seen = []
        def report(v):
            jax.debug.callback(lambda value: seen.append(int(value)), v)
            return v
        on_each(report, np.arange(8))
        assert sorted(seen) == list(range(8))
        with jax.set_mesh(mesh_of(8)):
            found = on_each(lambda v: jax.pure_callback(jnp.negative, v, v), np.arange(8))
        np.testing.assert_array_equal(found, -np.arange(8))
        """,
    )


def test_automatic_sharding_as_a_compile_option():
    run_jax(
        "host-8",
        """
        def layers(x, up, down):
            return jnp.tanh(x @ up) @ down
        arrays = [rng.normal(size=(n, 512)).astype(np.float32) / 9 for n in (4096, 512, 512)]
        copies = jax.device_put(arrays, NamedSharding(mesh_of(8), P()))
        sharded = jax.jit(layers, compiler_options={"systolic_auto_shard": True})
        def flops(f):
            return f.lower(*copies).compile().cost_analysis()["flops"]
        assert flops(sharded) < flops(jax.jit(layers)) / 7
        np.testing.assert_allclose(sharded(*copies), layers(*arrays), atol=1e-4)
        """,
    )


def test_divergent_devices():
    run_jax(
        "host-8",
        """
        x = np.arange(8, dtype=np.float32)
        halves = [[0, 1, 2, 3], [4, 5, 6, 7]]
        def shift_low_half(v):
            pairs = [(g[i], g[i - 1]) for g in halves for i in range(4)]
            return lax.cond(v < 4, lambda: lax.ppermute(v, "x", pairs), lambda: -v)
        np.testing.assert_array_equal(on_each(shift_low_half, x), [1, 2, 3, 0, -4, -5, -6, -7])
        with pytest.raises(Exception, match="0 waits in the all-reduce.* 6, which has finished"):
            on_each(lambda v: lax.cond(v < 6, lambda: lax.psum(v, "x"), lambda: v), x)
        """,
    )


SHARDED = """HloModule sharded, num_partitions=4
sum {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[5,7] parameter(0), sharding={devices=[2,2]<=[4]}
  zero = f32[] constant(0)
  rows = f32[5] reduce(x, zero), dimensions={1}, to_apply=sum
  square = f32[5,7] multiply(x, x)
  ROOT both = (f32[5], f32[5,7]) tuple(rows, square)
}
"""


@pytest.fixture
def sharded(tmp_path):
    """The words that run a program with uneven shards, and a check of what it wrote."""
    x = np.arange(35, dtype=np.float32).reshape(5, 7)
    np.save(tmp_path / "x.npy", x)
    (tmp_path / "p.hlo").write_text(SHARDED)

    def check():
        np.testing.assert_array_equal(np.load(tmp_path / "out/0.npy"), x.sum(1))
        np.testing.assert_array_equal(np.load(tmp_path / "out/1.npy"), x * x)

    return ["run", tmp_path / "p.hlo", tmp_path / "x.npy", "--out", tmp_path / "out"], check


def test_command_shards_and_joins(sharded):
    words, check = sharded
    assert "needs 4 devices" in systolic(*words).stderr
    done = systolic(*words, "--device", "host-4")
    assert done.returncode == 0, done.stderr
    check()


def test_virtual_tpu():
    done = run_jax(
        "v5e-8",
        """
        assert jax.default_backend() == "tpu"
        assert {d.device_kind for d in jax.devices()} == {"TPU v5 lite"}
        assert sorted(d.coords for d in jax.devices()) == [[*at, 0] for at in np.ndindex(2, 4)]
        assert [d.id for d in mesh_of(8).devices] == [0, 1, 2, 3, 7, 6, 5, 4]
        np.testing.assert_array_equal(on_each(lambda v: lax.psum(v, "x"), np.arange(8)), [28] * 8)

        a = jnp.array([[0.3744, 0.1656], [0.4707, 0.1663]])
        b = jnp.array([[0.3946, 0.1186], [0.1569, 0.3145]])
        measured = [[0.17405128, 0.09669876], [0.21180916, 0.10805416]]
        np.testing.assert_allclose(a @ b, measured, rtol=1e-7)
        by_column = jax.vmap(jnp.dot)(jnp.stack([a, a]), b.T)
        np.testing.assert_allclose(by_column.T, np.array(a) @ np.array(b), rtol=1e-6)

        # Replicas take their own HBM, and the same host memory.
        def in_use():
            return np.array([d.memory_stats()["bytes_in_use"] for d in jax.devices()])
        before = in_use()
        copies = jax.device_put(np.ones((255, 255), np.float32), NamedSharding(mesh_of(8), P()))
        assert len({s.data.unsafe_buffer_pointer() for s in copies.addressable_shards}) == 1
        assert all(in_use() - before == 256 * 256 * 4)
        on_host = jax.device_put(copies, copies.sharding.with_memory_kind("pinned_host"))
        copies.delete()
        assert all(in_use() == before) and np.all(np.asarray(on_host) == 1)

        with pytest.raises(Exception, match=r"(?s)RESOURCE_EXHAUSTED.*f32.70000,70000"):
            jax.jit(lambda x: jnp.sort(jnp.outer(x, x))[::999, 9])(np.ones(70000, np.float32))

        big = np.ones(1 << 24, np.float32)
        source = jax.device_put(big, jax.devices()[0])
        held = []
        with pytest.raises(Exception, match=r"(?s)RESOURCE_EXHAUSTED.*f32.16777216"):
            while len(held) < 300:
                held.append(jax.device_put(source, jax.devices()[1]).block_until_ready())
        assert len(held) == jax.devices()[1].memory_stats()["bytes_limit"] // big.nbytes
        """,
    )
    assert done.stderr.count("devices are virtual") == 1


def test_host_that_is_too_small(tmp_path):
    (tmp_path / "p.hlo").write_text("""HloModule large, replica_count=65536
    ENTRY main {
      one = f32[] constant(1)
      ROOT all = f32[100000000] broadcast(one), dimensions={}
    }""")
    done = systolic("run", tmp_path / "p.hlo", "--device", "host-65536")
    assert done.returncode == 1 and "out of memory" in done.stderr


def losses(done):
    assert done.returncode == 0, done.stderr
    return [float(line.split()[-1]) for line in done.stdout.splitlines() if line.startswith("step")]


TRAINING = [
    sys.executable,
    ROOT / "examples/train_sharded.py",
    "--width=32",
    "--layers=1",
    "--batch=8",
    "--length=8",
    "--steps=4",
]


@pytest.fixture(scope="module")
def sharded_losses():
    return losses(systolic("exec", "--device", "v5e-16", *TRAINING))


def test_training_matches_one_device(sharded_losses):
    alone = losses(systolic("exec", "--device", "v5e-1", *TRAINING))
    assert len(alone) == 4
    np.testing.assert_allclose(sharded_losses, alone, rtol=1e-3)


def test_training_on_two_ranks_has_the_same_bits(sharded_losses):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    done = systolic("exec", "--device", "v5e-16", *TRAINING, f"--port={port}", ranks=2)
    assert losses(done) == sharded_losses


@pytest.mark.parametrize("ranks", [2, 4])
def test_command_on_several_ranks(sharded, ranks):
    words, check = sharded
    done = systolic(*words, "--device", "host-4", ranks=ranks)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("0: f32[5]") == 1
    check()


HAND_ON = """
    %sent{i} = "stablehlo.send"(%x{i}, %token) {{ATTRIBUTES}} : (ROW, TOKEN) -> TOKEN
    %x{next}, %got{i} = "stablehlo.recv"(%sent{i}) {{ATTRIBUTES}} : (TOKEN) -> (ROW, TOKEN)"""


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_messages_go_round_a_ring(tmp_path, ranks):
    hops = "".join(HAND_ON.format(i=i, next=i + 1) for i in range(3))
    program = f"""module attributes {{mhlo.num_partitions = 4 : i32}} {{
      sdy.mesh @mesh = <["x"=4]>
      func.func @main(%whole: WHOLE) -> WHOLE {{
        %moved = sdy.manual_computation(%whole) in_shardings=[CUT] out_shardings=[CUT]
            manual_axes={{"x"}} (%x0: ROW) {{
          %token = stablehlo.after_all : TOKEN {hops}
          sdy.return %x3 : ROW
        }} : (WHOLE) -> WHOLE
        return %moved : WHOLE
      }}
    }}"""
    for word, text in {
        "ATTRIBUTES": "channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, "
        "source_target_pairs = dense<[[0, 1], [1, 2], [2, 3], [3, 0]]> : tensor<4x2xi64>",
        "WHOLE": "tensor<4x50000xf32>",
        "ROW": "tensor<1x50000xf32>",
        "CUT": '<@mesh, [{"x"}, {}]>',
        "TOKEN": "!stablehlo.token",
    }.items():
        program = program.replace(word, text)
    x = np.arange(200000, dtype=np.float32).reshape(4, -1)
    np.save(tmp_path / "x.npy", x)
    (tmp_path / "p.mlir").write_text(program)
    words = tmp_path / "p.mlir", tmp_path / "x.npy", "--out", tmp_path, "--device", "host-4"
    done = systolic("run", *words, ranks=ranks, SYSTOLIC_TIMEOUT="60")
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "0.npy"), np.roll(x, 3, 0))


@pytest.mark.parametrize("ranks, length", [(2, 304), (2, 1208), (4, 1208)])
def test_collectives_across_ranks(ranks, length):
    """Short operands travel whole, and long ones in parts."""
    script = f"""
        assert jax.process_count() == {ranks} and len(jax.local_devices()) == 8 // {ranks}
        x = rng.integers(9, size=(8, 8, {length}), dtype=np.int32)
        sharding = NamedSharding(mesh_of(8), P("x"))
        rows = jax.make_array_from_callback(x.shape, sharding, lambda index: x[index])
        def check(function, expected):
            mapped = jax.shard_map(
                function, mesh=mesh_of(8), in_specs=P("x"), out_specs=P("x"), check_vma=False
            )
            for shard in jax.jit(mapped)(rows).addressable_shards:
                np.testing.assert_array_equal(shard.data, expected[shard.index])
        ring = [(i, (i + 3) % 8) for i in range(8)]
        check(lambda v: lax.ppermute(v, "x", ring), np.roll(x, 3, 0))
        check(lambda v: lax.all_to_all(v, "x", 1, 1, tiled=True), x.swapaxes(0, 1))
        check(lambda v: v + lax.pmin(v, "x"), x + x.min(0))
        check(lambda v: v + lax.psum(1.0 * v, "x"), x + x.sum(0))
        columns = np.stack(np.split(x.sum(0), 8, 1))
        check(lambda v: lax.psum_scatter(1.0 * v, "x", scatter_dimension=2, tiled=True), columns)
        def of_alternate(v):
            groups = [[6, 4, 2, 0], [1, 3, 5, 7]]
            return v + lax.psum(1.0 * v, "x", axis_index_groups=groups)
        check(of_alternate, x + np.stack([x[0::2].sum(0), x[1::2].sum(0)] * 4))
    """
    run_jax("host-8", script, ranks=ranks)


def test_a_forked_child_leaves_the_connection_alone():
    script = """
        import ctypes, os, signal
        sharding = NamedSharding(mesh_of(2), P("x"))
        x = jax.make_array_from_callback((2,), sharding, lambda _: np.ones(1, np.float32))
        assert jnp.sum(x) == 2
        if jax.process_index() == 1:
            if not (child := os.fork()):
                signal.alarm(20)
                ctypes.CDLL(None).exit(0)
            assert os.waitpid(child, 0)[1] == 0
        assert jnp.sum(x) == 2
    """
    run_jax("host-2", script, ranks=2, SYSTOLIC_TIMEOUT="60")


@pytest.mark.parametrize(
    "signal, seconds, message",
    [("SIGSTOP", 3, r"waited 3 s .* for rank 1 in the all-reduce"), ("SIGKILL", 60, "rank 1")],
)
def test_lost_rank_is_named(signal, seconds, message):
    script = f"""
        import os, signal
        sharding = NamedSharding(mesh_of(2), P("x"))
        x = jax.make_array_from_callback((2,), sharding, lambda _: np.ones(1, np.float32))
        if jax.process_index() == 1:
            os.kill(os.getpid(), signal.{signal})
        jnp.sum(x)
    """
    done = try_jax("host-2", script, ranks=2, SYSTOLIC_TIMEOUT=str(seconds))
    assert done.returncode and re.search(message, done.stderr), done.stderr
