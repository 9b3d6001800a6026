"""HLO text, against XLA: we run what it prints, and it runs what we print."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.mlir import hlo_to_stablehlo
from jaxlib._hlo import hlo_module_from_text

from command import refuse, succeed

CPU = jax.devices("cpu")[0]


def contractions(x):
    image, kernel = x.reshape(1, 4, 6, 2), x[:4].reshape(2, 3, 2, 2)
    labels = ("NHWC", "HWIO", "NCHW")
    y = lax.conv_general_dilated(image, kernel, (2, 1), ((1, 0), (-1, 2)), (1, 2), (2, 1), labels)
    return y, jnp.einsum("bi,bj->bij", x, x, precision="highest"), (x.T @ x).T


def movement(x):
    index = jnp.argmax(x[0])
    return (
        lax.pad(x[1:7:2, ::-1], 9.0, ((1, -1, 2), (0, 3, 0))),
        jnp.concatenate([x.T.reshape(8, 6), x]),
        lax.dynamic_update_slice(x, lax.dynamic_slice(x, (index, 1), (2, 2)), (1, index)),
        jnp.take_along_axis(x, jnp.argsort(x)[:, :2], 1),
        x.at[jnp.array([1, 1, 5])].add(x[:3]),
    )


def reductions(x):
    def pool(x):
        return lax.reduce_window(x, -jnp.inf, lax.max, (2, 3), (2, 1), "SAME")

    return pool(x), jax.grad(lambda x: pool(x).sum())(x), *lax.top_k(x, 2), jax.nn.softmax(x)


def control(x):
    index = jnp.argmin(x[1]) % 3
    loop = lax.fori_loop(0, 5, lambda i, y: y.at[i].set(y[i + 1] * 2), x)
    chosen = lax.switch(index, [jnp.sin, lambda y: y + loop, jnp.negative], x)
    return lax.optimization_barrier((loop, lax.cond(index > 0, jnp.abs, jnp.square, chosen)))


def numbers(x):
    spectrum = jnp.fft.rfft(x) * np.array([1 + 2j, -0.1j, 3e-9, 1e9], np.complex64)
    special = np.array([np.nan, -np.inf, -0.0, 1 / 3, 1e-30, 3e38], np.float32)
    narrow = x.astype(jnp.bfloat16) > jnp.array([0.1, 0.7, -1, 0, 2, 3], jnp.bfloat16)
    bits = lax.bitcast_convert_type(x, jnp.uint8)
    return spectrum, x + special, narrow, bits, lax.reduce_precision(x, 5, 2)


def run_on_systolic(text, x, folder):
    np.save(folder / "x.npy", x)
    count = succeed("run", "-", folder / "x.npy", "--out", folder, input=text).count("\n")
    return [np.load(folder / f"{i}.npy") for i in range(count)]


def run_on_xla(text, x):
    proto = hlo_module_from_text(text).as_serialized_hlo_module_proto()
    executable = CPU.client.compile_and_load(hlo_to_stablehlo(proto), [CPU])
    return executable.execute([jax.device_put(x, CPU)])


@pytest.mark.parametrize("function", [contractions, movement, reductions, control, numbers])
def test_agreement_with_xla(function, tmp_path):
    x = np.random.default_rng(0).standard_normal((8, 6), np.float32)
    lowered = jax.jit(function).lower(jax.device_put(x, CPU))
    compiled = lowered.compile()
    printed = succeed("print", "-", input=lowered.as_text())
    assert succeed("print", "-", input=printed) == printed
    outcomes = {
        "before optimisation": run_on_systolic(lowered.as_text("hlo"), x, tmp_path),
        "after optimisation": run_on_systolic(compiled.as_text(), x, tmp_path),
        "printed": run_on_systolic(printed, x, tmp_path),
        "printed, on XLA": run_on_xla(printed, x),
    }
    for route, results in outcomes.items():
        for found, expected in zip(results, compiled(x), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, err_msg=route)


ADD = "add {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b)\n}\n"


def module(body, header=""):
    """The body starts on line 9."""
    return f"HloModule m{header}\n{ADD}ENTRY e {{\n x = f32[4,4] parameter(0)\n{body}\n}}\n"


@pytest.mark.parametrize(
    ("body", "printed"),
    [
        (
            "y = f32[4,4] all-reduce(x), replica_groups=[2,4]<=[4,2]T(1,0), to_apply=add",
            "replica_groups={{0,2,4,6},{1,3,5,7}}",
        ),
        (
            "s = (f32[4,4], f32[8,4]) all-gather-start(x), dimensions={0}, channel_id=3,"
            " replica_groups=mesh['a'=2,'b'=3] {'a'}, use_global_device_ids=true\n"
            "y = f32[8,4] all-gather-done(s)",
            "replica_groups={{0,3},{1,4},{2,5}}, channel_id=3, use_global_device_ids=true",
        ),
        (
            "y = f32[4,4] all-reduce(x), replica_groups={{0},{1,2}}, to_apply=add",
            "replica_groups={{0},{1,2}}",
        ),
        ("y = f32[4,4] reverse(x), dimensions={1 /* :) */}// Rows", "dimensions={1}"),
        ("y = f32[4,4] collective-permute(x), source_target_pairs={{0,1},{1,0}}", "{{0,1},{1,0}}"),
        ("y = f32[4,4] all-to-all(x), dimensions={1}, replica_groups={{0,1}}", "dimensions={1}"),
        (
            'y = (f32[4,4]{0,1}, s32[]) custom-call(x), custom_call_target="f\\n\\"\\377",'
            " operand_layout_constraints={f32[4,4]{0,1}}, api_version=API_VERSION_TYPED_FFI,"
            " output_to_operand_aliasing={{0}: (0, {})}, backend_config={n = 1 : i32}",
            "(f32[4,4]{0,1}, s32[]) custom-call(%parameter.0), output_to_operand_aliasing={{0}: (0,"
            " {})}, operand_layout_constraints={f32[4,4]{0,1}},"
            ' custom_call_target="f\\012\\"\\377",'
            ' backend_config="{n = 1 : i32}", api_version=API_VERSION_TYPED_FFI',
        ),
        (
            "t = token[] after-all()\ni = ((f32[], s32[2]), token[]) infeed(t)\n"
            "d = (f32[], s32[2]) get-tuple-element(i), index=0\n"
            "o = token[] outfeed(d, t), outfeed_shape=(f32[], s32[2])",
            "outfeed_shape=(f32[], s32[2])",
        ),
        (
            "t = token[] after-all()\n"
            "s = (f32[4,4], u32[], token[]) send(x, t), channel_id=1, is_host_transfer=true\n"
            "u = token[] send-done(s), channel_id=1, is_host_transfer=true\n"
            "r = (s32[], u32[], token[]) recv(u), channel_id=2, is_host_transfer=true\n"
            "v = (s32[], token[]) recv-done(r), channel_id=2, is_host_transfer=true",
            "(s32[], token[]) recv-done(",
        ),
        (
            "y = f32[4,4] cholesky(x), lower=true\n"
            "z = f32[4,4] triangular-solve(y, x), left_side=true, transpose_a=ADJOINT",
            "left_side=true, transpose_a=ADJOINT",
        ),
        (
            "s = u64[2] constant({18446744073709551615, 0})\n"
            "y = (u64[2], u32[3]) rng-bit-generator(s), algorithm=rng_three_fry",
            "{18446744073709551615, 0}",
        ),
        ("c = f32[4] constant({-nan, nan(0x1), 1e-45, -0})", "{-nan, nan(0x1), 1.4013e-45, -0}"),
        ("c = pred[2,0] constant({ {}, {} })", "constant({{}, {}})"),
        (
            "c = f32[] constant(1)\ny = f32[] call(c, c), to_apply=add, is_composite=true,"
            ' frontend_attributes={composite.attributes={n = 1},composite.name="a.b"}',
            'composite.name="a.b",composite.attributes="{n = 1}"',
        ),
    ],
)
def test_printing(body, printed):
    text = succeed("print", "-", input=module(body))
    assert printed in text
    hlo_module_from_text(text)
    assert printed in succeed("print", "-", input=text)


@pytest.mark.parametrize(
    ("algorithm", "precision"),
    [
        ("dot_bf16_bf16_f32", None),
        ("dot_any_f8_any_f8_f32", None),
        ("dot_bf16_bf16_f32_x3", "high"),
        ("dot_bf16_bf16_f32_x6", "highest"),
        ("dot_tf32_tf32_f32_x3", "highest"),
        ("dot_f32_f32_f32", "highest"),
    ],
)
def test_an_algorithm_sets_the_precision(algorithm, precision):
    dot = "y = f32[4,4] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
    text = succeed("print", "-", input=module(f"{dot}, algorithm={algorithm}"))
    assert re.findall(r"operand_precision={(\w+)", text) == ([precision] if precision else [])


def test_an_all_to_all_of_a_tuple(tmp_path):
    text = """HloModule m, replica_count=2
    ENTRY e {
      i = u32[] replica-id()
      ten = u32[] constant(10)
      j = u32[] add(i, ten)
      t = (u32[], u32[]) all-to-all(i, j), replica_groups={{1,0}}
    }"""
    succeed("run", "-", "--device", "host-2", "--out", tmp_path, input=text)
    assert [np.load(tmp_path / f"{i}.npy").ravel()[0] for i in range(2)] == [11, 10]


def test_donations():
    header = ", input_output_alias={ {1,0}: (0, {}, must-alias) }, buffer_donor={ (1, {1}) }"
    body = (
        "p = (s32[], s32[2]) parameter(1)\nt = (f32[4,4]) tuple(x)\n"
        "r = ((s32[], s32[2]), (f32[4,4])) tuple(p, t)"
    )
    text = succeed("print", "-", input=module(body, header))
    assert "input_output_alias={ {2}: (0, {}, may-alias) }, buffer_donor={ (2, {}) }" in text
    hlo_module_from_text(text)


def test_an_empty_tuple_takes_no_donation():
    text = """func.func @main(%x: tensor<f32> {tf.aliasing_output = 0}) -> tuple<> {
      %t = "stablehlo.tuple"() : () -> tuple<>
      return %t : tuple<>
    }"""
    assert "alias" not in succeed("print", "-", input=text)


def test_stack_frames_give_sources():
    tables = (
        '\nFileNames\n1 "model.py"\n\nFunctionNames\n1 "f"\n\nFileLocations\n'
        "1 {file_name_id=1 function_name_id=1 line=12 end_line=12 column=4 end_column=9}\n\n"
        "StackFrames\n1 {file_location_id=1 parent_frame_id=1}\n"
    )
    body = 'y = f32[] custom-call(), custom_call_target="absent", metadata={stack_frame_id=1}'
    assert "model.py:12:4: " in refuse("run", "-", input=module(body, tables))


def test_byte_order_mark_and_crlf():
    text = module("y = f32[4,4] negate(x)")
    windows = "\ufeff" + text.replace("\n", "\r\n")
    assert succeed("print", "-", input=windows) == succeed("print", "-", input=text)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = f32[4,4] add(x, z)", "9:21: expected a value that is defined above, found 'z'"),
        ("y = f32[4,4] add(x x)", "9:20: expected ',' or ')', found 'x'"),
        ("y = f33[4,4] negate(x)", "9:5: expected a type, found 'f33'"),
        ("y = f32[4,4] negative(x)", "9:14: expected a supported operation, found 'negative'"),
        ("y = f32[4,4] negate(x), k=1", "9:25: expected an attribute of negate, found 'k'"),
        ("y = pred[4,4] compare(x, x)", "9:15: expected the attribute 'direction'"),
        ("y = f32[4,4] reverse(x)", "9:14: expected the attribute 'dimensions'"),
        ("y = f32[4,4] iota(), iota_dimension=1.5", "9:38: expected the end of the value"),
        ("y = f32[4] copy(x)", "9:12: expected the type f32[4,4], found f32[4]"),
        ("y = f32[4,5] add(x, x)", "9:14: add"),
        ("y = f32[4,4]{1,1} negate(x)", "9:16: expected a layout that names each dimension once"),
        ("y = f32[<=4] negate(x)", "9:9: dynamic dimensions are not supported"),
        ("y = f32[15] bitcast(x)", "9:13: expected an operand with as many bytes as f32[15]"),
        ("y = f32[] get-tuple-element(x), index=0", "9:11: expected a tuple, found f32[4,4]"),
        ("y = f32[] call(x), to_apply=e", "9:29: expected a computation that is defined above"),
        ("y = pred[4,4] compare(x, x), direction=L", "9:40: expected EQ, NE, GE, GT, LE or LT"),
        ("x = f32[] constant(1)", "9:1: expected a name that is not yet taken, found 'x'"),
        ("y = f32[] parameter(2)", "9:11: expected each parameter number below 2 once, found 2"),
        ("c = s8[] constant(128)", "9:19: expected a value of type s8, found '128'"),
        ("c = s8[3] constant({1, 2})", "9:25: expected more of the 3 entries along dimension 0"),
        ("c = s8[1] constant({1, 2})", "9:22: expected the end of the 1 entries"),
        ("c = f32[99] constant({...})", "9:22: expected the elements of this f32[99] constant"),
        ('y = f32[] custom-call(), custom_call_target="f', "9:45: expected '\"' to close"),
        ("y = " + "(" * 100, "expected tuples that nest less deeply"),
    ],
)
def test_errors_name_the_place(body, message):
    error = refuse("print", "-", input=module(body))
    assert error.startswith("systolic: <stdin>:")
    assert message in error
