"""Compiling and running under JAX."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify, io_callback, serialize_executable, sparse
from jax.experimental.buffer_callback import buffer_callback
from jax.experimental.custom_partitioning import custom_partitioning
from numpy.testing import assert_allclose, assert_array_equal

from command import succeed

pytestmark = pytest.mark.usefixtures("device")


def compiled(function, *arguments, **options):
    return jax.jit(function, **options).lower(*arguments).compile()


# XLA has got each of the next four wrong.


@pytest.mark.parametrize("donated", [(), (0,)])
def test_rows_written_over_their_own_array(donated):
    def shift(x):
        return lax.dynamic_update_slice(x, x[:3], (1, 0, 0)).reshape(4)

    x = jnp.arange(1, 5, dtype=jnp.int32).reshape(4, 1, 1)
    assert_array_equal(jax.jit(shift, donate_argnums=donated)(x), [1, 1, 2, 3])


@pytest.mark.parametrize(("dtype", "count"), [(np.float64, 16_385), (np.float32, 32_769)])
def test_sum_of_squares_of_many_small_products(dtype, count):
    rows = np.zeros((count, 3), dtype)
    rows[:, 0] = np.arange(count)
    with jax.enable_x64():
        result = jax.jit(jax.vmap(lambda row: jnp.sum((jnp.eye(3, dtype=dtype) @ row) ** 2)))(rows)
    assert_array_equal(result, (rows**2).sum(axis=1))


@pytest.mark.parametrize("position", [0, 4097, 1_000_002])
def test_one_nan_reaches_the_maximum_and_minimum(position):
    x = np.linspace(-1, 1, 1_000_003, dtype=np.float32)
    x[position] = np.nan
    assert np.isnan(jax.jit(lambda x: (x.max(), x.min()))(x)).all()


def test_filling_an_array_an_element_a_step_is_linear():
    def fill(x):
        return lax.fori_loop(0, len(x), lambda i, x: x.at[i].set(i), x)

    # Copying the array at every step would move 64 TB.
    n = 4_000_000
    assert_array_equal(jax.jit(fill)(jnp.zeros(n, jnp.int32)), np.arange(n))


def test_threads_share_an_executable():
    x = jnp.arange(64.0)
    step = jax.jit(lambda x, n: lax.fori_loop(0, n, lambda _, x: x + 1, x).sum())
    x = jax.device_put(x, x.device)
    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda n: float(step(x, n) + 1), range(200)))
    assert sums == [2017 + 64 * n for n in range(200)]


def test_costs_and_memory():
    a = jnp.ones((64, 32))
    program = compiled(lambda a, b: a @ b, a, a.T @ a, donate_argnums=0)
    assert program.cost_analysis()["flops"] >= 2 * 64 * 32 * 32
    memory = program.memory_analysis()
    assert memory.argument_size_in_bytes == 4 * (64 * 32 + 32 * 32)
    assert memory.output_size_in_bytes == memory.alias_size_in_bytes == 4 * 64 * 32
    assert "dot" in program.as_text()
    assert program.output_formats.layout.major_to_minor == (0, 1)


def test_costs_before_compiling():
    a = jnp.ones((64, 64))
    assert jax.jit(jnp.matmul).lower(a, a).cost_analysis()["flops"] >= 2 * 64**3


def test_a_sink_keeps_its_operand():
    def square_unused(a):
        lax.dce_sink(a @ a, prevent_mlir_dce=True)
        return a

    a = jnp.ones((64, 64))
    program = compiled(square_unused, a)
    assert program.cost_analysis()["flops"] >= 2 * 64**3
    assert_array_equal(program(a), a)


def test_scheduling_hints_are_accepted():
    def thrice(x):
        twice = 2 * x
        jax.ffi.ffi_call("control_dep", (), has_side_effect=True)(x, twice)
        return x + twice

    assert_array_equal(jax.jit(thrice)(jnp.arange(3)), [0, 3, 6])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("all_gather", {"tiled": True}),
        ("psum", {}),
        ("psum_scatter", {"tiled": True}),
        ("all_to_all", {"split_axis": 0, "concat_axis": 1, "tiled": True}),
        ("ppermute", {"perm": [(0, 1), (1, 3), (3, 2), (2, 0)]}),
    ],
)
def test_asynchronous_collectives(devices, name, options):
    from jax._src.lax import parallel

    mesh, rows = jax.sharding.Mesh(np.reshape(devices, (4, 2)), ("i", "j")), jax.P(("i", "j"))

    @jax.shard_map(mesh=mesh, in_specs=rows, out_specs=rows)
    def both(x):
        later = getattr(parallel, f"{name}_start")(x, "i", **options)
        return later.done(), getattr(lax, name)(x, "i", **options)

    x = jax.device_put(np.arange(64.0).reshape(32, 2), jax.NamedSharding(mesh, rows))
    program = compiled(both, x)
    assert_array_equal(*program(x))
    assert program.as_text().startswith("HloModule")


def test_custom_partitioning_shards_the_body(devices):
    @custom_partitioning
    def row_sums(x):
        return x.sum(axis=1)

    def partition(mesh, operands, result):
        return mesh, row_sums, result.sharding, (operands[0].sharding,)

    row_sums.def_partition(partition, sharding_rule="i j -> i")
    rows = jax.NamedSharding(jax.sharding.Mesh(devices, "i"), jax.P("i"))
    x = jax.device_put(np.arange(32.0).reshape(16, 2), rows)
    program = compiled(row_sums, x)
    assert_array_equal(program(x), 4 * np.arange(16) + 1)
    assert "all-gather" not in program.as_text()


def test_shardings_are_reported_while_compiling(devices):
    mesh, seen = jax.sharding.Mesh(np.reshape(devices, (4, 2)), ("i", "j")), []

    def step(_, x):
        jax.debug.inspect_array_sharding(x.T, callback=seen.append)
        return x + 1

    x = jax.device_put(np.zeros((8, 8)), jax.NamedSharding(mesh, jax.P("i")))
    program = compiled(lambda x: lax.fori_loop(0, 3, step, x), x)
    assert [sharding.shard_shape((8, 8)) for sharding in seen] == [(8, 2)]
    assert_array_equal(program(x), np.full((8, 8), 3))
    assert "all-gather" not in program.as_text()
    with pytest.raises(jax.errors.JaxRuntimeError, match="ZeroDivisionError"):
        compiled(lambda x: jax.debug.inspect_array_sharding(x, callback=lambda _: 1 / 0) or x, x)


def test_a_future_may_be_ordered(devices):
    from jax._src.lax.parallel import all_gather_start

    mesh = jax.sharding.Mesh(devices, "i")

    @jax.shard_map(mesh=mesh, in_specs=jax.P("i"), out_specs=jax.P(), check_vma=False)
    def gather(x):
        future = all_gather_start(x, "i", tiled=True)
        jax.ffi.ffi_call("control_dep", (), has_side_effect=True)(x, getattr(future, "x", x))
        return future.done()

    x = jax.device_put(np.arange(8), jax.NamedSharding(mesh, jax.P("i")))
    assert_array_equal(jax.jit(gather)(x), np.arange(8))


@pytest.mark.parametrize("name", ["erf", "erfc", "erf_inv", "lgamma", "digamma", "sinh"])
def test_the_text_names_special_functions(name):
    assert f'"chlo.{name}"' in compiled(getattr(lax, name), jnp.ones(4)).as_text()


def test_the_text_is_simplified():
    def wasteful(x):
        return jnp.sin(x) * (jnp.cos(0.0) * 2) + jnp.sin(x)

    text = compiled(wasteful, jnp.ones(4)).as_text()
    assert text.count(" sine(") == 1
    assert " cosine(" not in text
    kept = compiled(wasteful, jnp.ones(4), compiler_options={"systolic_optimize": False}).as_text()
    assert " cosine(" in kept


def test_a_product_with_compressed_rows():
    dense = np.triu(np.arange(12, dtype=np.float32).reshape(3, 4))
    assert_array_equal(sparse.BCSR.fromdense(dense) @ jnp.arange(4.0), dense @ np.arange(4))


@pytest.mark.parametrize("platforms", [["cpu"], ["tpu", "cpu"]])
def test_what_was_exported_for_the_cpu_runs(device, platforms):
    def scale(x):
        return lax.platform_dependent(x, cpu=lambda x: 2 * x, tpu=lambda x: 3 * x)

    x = jnp.arange(3.0)
    result = jax.export.export(jax.jit(scale), platforms=platforms)(x).call(x)
    assert result.device == device
    assert_array_equal(result, [0, 2, 4])


def test_what_is_exported_here_runs_on_the_cpu():
    x = np.float32([0.5, 4])
    exported = jax.export.export(jax.jit(lax.lgamma), platforms=["cpu"])(x)
    on_cpu = exported.call(jax.device_put(x, jax.devices("cpu")[0]))
    assert on_cpu.device.platform == "cpu"
    assert_allclose(on_cpu, np.log([np.sqrt(np.pi), 6]), rtol=1e-5)
    assert_allclose(exported.call(x), on_cpu, rtol=1e-5)


def test_saved_executables_load(device):
    x = jnp.arange(4.0)
    saved = serialize_executable.serialize(compiled(lambda x: x * 3, x))
    loaded = serialize_executable.deserialize_and_load(
        *pickle.loads(pickle.dumps(saved)), backend="systolic", execution_devices=[device]
    )
    assert_array_equal(loaded(x), [0, 3, 6, 9])


def test_a_damaged_executable_is_refused(device):
    saved = bytearray(compiled(lambda x: x * 3, jnp.ones(4)).runtime_executable().serialize())
    saved[saved.index(b"SYSTOLIC") + 100] ^= 1
    with pytest.raises(jax.errors.JaxRuntimeError, match="checksum"):
        device.client.deserialize_executable(bytes(saved), [device])


def test_the_command_runs_a_saved_executable(tmp_path):
    saved = compiled(lambda: jnp.arange(4) * 3).runtime_executable().serialize()
    (tmp_path / "saved").write_bytes(saved[saved.index(b"SYSTOLIC") :])
    succeed("run", tmp_path / "saved", "--out", tmp_path)
    assert_array_equal(np.load(tmp_path / "0.npy"), [0, 3, 6, 9])


def test_compiler_options(tmp_path):
    options = {"systolic_dump": str(tmp_path), "systolic_optimize": False, "xla_dump_to": ""}
    assert jax.jit(lambda x: x + 1, compiler_options=options)(1) == 2
    assert any("add" in file.read_text() for file in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"systolic_speed": 11}, "No such compile option: 'systolic_speed'"),
        ({"systolic_fusion_limit": "2"}, "takes an int"),
        ({"systolic_disable_passes": "cse,magic"}, 'unknown pass "magic"'),
    ],
)
def test_bad_compiler_options(options, message):
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        jax.jit(lambda x: x + 1, compiler_options=options)(1)


def test_cpu_branches_are_taken():
    def choose(**branches):
        return jax.jit(lambda: lax.platform_dependent(**branches, default=lambda: 0))()

    assert choose(cpu=lambda: 1, tpu=lambda: 2) == 1
    assert choose(tpu=lambda: 2) == 0


def test_random_bits_match_the_cpu(device):
    def draw():
        return jax.random.bits(jax.random.key(7), (1000,))

    with jax.default_device(jax.devices("cpu")[0]):
        expected = draw()
    assert draw().device == device
    assert_array_equal(draw(), expected)


def test_linear_algebra():
    a = np.random.default_rng(0).normal(size=(9, 9)).astype(np.float32)
    assert_allclose(jnp.linalg.svd(a)[1], np.linalg.svd(a)[1], rtol=1e-4)
    assert_allclose(a @ jnp.linalg.inv(a), np.eye(9), atol=1e-4)


def test_ordered_callbacks_in_a_loop(capsys):
    seen = []

    def step(i, total):
        jax.debug.print("step {}", i, ordered=True)
        io_callback(lambda i: seen.append(int(i)), None, i, ordered=True)
        return total + jax.pure_callback(np.square, total, i)

    assert jax.jit(lambda: lax.fori_loop(0, 4, step, jnp.int32(0)))() == 14
    jax.effects_barrier()
    assert seen == [0, 1, 2, 3]
    assert capsys.readouterr().out == "".join(f"step {i}\n" for i in range(4))


def test_a_callback_may_wait_for_another_program(device):
    count = jax.jit(lambda x: lax.while_loop(lambda x: x < 50, lambda x: x + 1, x))

    def again(x):
        return np.asarray(count(jax.device_put(np.asarray(x), device)))

    assert jax.jit(lambda x: jax.pure_callback(again, x, x) + 1)(count(jnp.int32(0))) == 51


def test_a_callback_that_raises():
    def explode(x):
        raise ValueError("no thank you")

    with pytest.raises(jax.errors.JaxRuntimeError, match="no thank you"):
        jax.jit(lambda x: jax.pure_callback(explode, x, x))(1.0).block_until_ready()


def test_buffer_callbacks():
    def accumulate(context, total, x, y):
        np.asarray(total)[...] += y
        assert not y.writeable

    x = jnp.arange(3)
    call = buffer_callback(accumulate, x, input_output_aliases={0: 0})
    assert_array_equal(jax.jit(call)(x, x + 10), [10, 12, 14])
    assert_array_equal(x, [0, 1, 2])


def test_checkify():
    error, _ = jax.jit(checkify.checkify(jnp.log, checkify.nan_checks))(-1.0)
    assert "nan generated" in error.get()


@pytest.mark.skipif(not hasattr(lax, "log2"), reason="this JAX computes them from log and exp")
def test_powers_of_two_are_exact():
    exponents = np.arange(-126, 128, dtype=np.float32)
    assert_array_equal(lax.exp2(exponents), 2**exponents)
    assert_array_equal(lax.log2(2**exponents), exponents)


@pytest.mark.skipif(not hasattr(lax, "fma"), reason="this JAX has no lax.fma")
def test_fma_rounds_once(device):
    above_one = np.float32(1 + 2**-23)
    assert lax.fma(above_one, above_one, np.float32(-1 - 2**-22)) == np.float32(2**-46)
