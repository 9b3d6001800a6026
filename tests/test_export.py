"""Ahead of time: exported models are linked into C and C++ programs, and run."""

import functools
import platform
import re
import shutil
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import systolic
from command import BUILD, ROOT, refuse, shell, succeed

STRICT = "-Wall -Wextra -Wpedantic -Wconversion -Werror"
INCLUDE = f"-I. -I{ROOT / 'include'}"
RUNTIME = f"-L{BUILD} -lsystolic_runtime -lm"
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="is for x86")


def sample(*shape, dtype=np.float32):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(dtype)


def bytes_sample(*shape):
    return (sample(*shape) * 127).astype(np.int8)


def attention(q, k, v):
    return jax.nn.softmax(jnp.where(jnp.tri(len(q), dtype=bool), q @ k.T, -jnp.inf)) @ v


def attention_gradients(*arguments):
    return jax.grad(lambda *heads: jax.vmap(attention)(*heads).mean(), (0, 1, 2))(*arguments)


def convolution(x, w):
    return lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))


def recurrence(h, xs, w):
    return lax.scan(lambda h, x: (jnp.tanh(h @ w + x), h.sum()), h, xs)


def linear_algebra(x):
    square = x @ x.T + 8 * jnp.eye(len(x))
    return jnp.linalg.cholesky(square), jnp.linalg.solve(square, x)


def wide_dot(dtype):
    return functools.partial(jnp.dot, preferred_element_type=dtype)


BUILT_IN = sample(40, 24)
MODELS = {
    "dot": (jnp.dot, sample(131, 300), sample(300, 277)),
    "skinny": (lambda a, b: (a @ b, a @ b.T), sample(3, 256), sample(256, 256)),
    "bf16": (wide_dot(jnp.float32), *(sample(n, 96, dtype=jnp.bfloat16) for n in (70, 96))),
    "f16": (wide_dot(jnp.float32), *(sample(n, 96, dtype=np.float16) for n in (70, 96))),
    "s8": (wide_dot(jnp.int32), bytes_sample(67, 130), bytes_sample(130, 90)),
    "attention": (attention, sample(200, 32), sample(200, 32) / 2, sample(200, 48)),
    "attention_gradients": (attention_gradients, *(sample(4, 130, n) / 2 for n in (16, 16, 24))),
    "loop_in_parts": (
        lambda h, w: lax.fori_loop(0, 99, lambda _, h: jnp.tanh(h @ w + 1), h),
        sample(21, 64),
        sample(64, 64) / 16,
    ),
    "convolution": (convolution, sample(2, 20, 20, 64), sample(3, 3, 64, 64)),
    "recurrence": (recurrence, sample(8), sample(50, 8), sample(8, 8)),
    "order": (lambda x: (jnp.sort(x), lax.top_k(x, 3)[1], jnp.cumsum(x, 1)), sample(9, 500)),
    "fourier": (lambda x: (jnp.fft.rfft(x), jnp.fft.ifft(x)), sample(6, 120)),
    "linear_algebra": (linear_algebra, sample(8, 8)),
    "built_in": (lambda x: (jax.nn.gelu(x @ BUILT_IN), x > 0, x % 0.3), sample(33, 40)),
    "random": (lambda seed: jax.random.uniform(jax.random.key(seed), (999,)), np.int32(7)),
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def link(models, folder, cpu="host", compiler="cc", libraries=RUNTIME):
    """One program that holds all the models."""
    objects = [
        systolic.export(*model, path=folder / name, cpu=cpu).object
        for name, model in models.items()
    ]
    (folder / "models.def").write_text("".join(f"MODEL({name})\n" for name in models))
    sources = " ".join(map(str, [ROOT / "tests/run_models.c", *objects]))
    shell(f"{compiler} {INCLUDE} {sources} {libraries} -o run_models", cwd=folder)
    return folder / "run_models"


def run(command, name, model, threads=0):
    inputs = b"".join(np.asarray(x).tobytes() for x in model[1:])
    return subprocess.run([*command, name, str(threads)], input=inputs, capture_output=True)


def check_against_xla(done, model):
    assert done.returncode == 0, done.stderr
    rest = done.stdout
    for expected in map(np.asarray, jax.tree.leaves(jax.jit(model[0])(*model[1:]))):
        actual = np.frombuffer(rest, expected.dtype, expected.size).reshape(expected.shape)
        tolerance = 1e-4 if expected.dtype.kind in "fc" else 0
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
        rest = rest[expected.nbytes :]
    assert not rest


@pytest.fixture(scope="module")
def host_program(tmp_path_factory):
    return link(MODELS, tmp_path_factory.mktemp("host"))


@pytest.mark.parametrize("name", MODELS)
def test_any_number_of_threads_gives_the_bits_of_the_jit(host_program, device, name):
    function, *arguments = model = MODELS[name]
    jitted = b"".join(
        np.asarray(x).tobytes() for x in jax.tree.leaves(jax.jit(function)(*arguments))
    )
    for threads in (1, 2, 1000, 0):
        done = run([host_program], name, model, threads)
        assert (done.stderr, done.stdout) == (b"", jitted)


@pytest.fixture(scope="module")
def arm_program(tmp_path_factory):
    if not (shutil.which("qemu-aarch64") and (BUILD / "aarch64/libsystolic_runtime.a").exists()):
        pytest.skip("needs qemu-user and `make runtime-aarch64`")
    libraries = f"-static -L{BUILD}/aarch64 -lsystolic_runtime -lm"
    folder = tmp_path_factory.mktemp("arm")
    return link(MODELS, folder, "aarch64", "aarch64-linux-gnu-gcc", libraries)


@pytest.mark.parametrize("name", MODELS)
def test_aarch64(arm_program, name):
    check_against_xla(run(["qemu-aarch64", arm_program], name, MODELS[name]), MODELS[name])


def test_aarch64_has_only_the_neon_microkernels(arm_program):
    symbols = shell(f"aarch64-linux-gnu-nm --defined-only {arm_program}")
    assert re.findall(r"(\w+)_microkernels$", symbols, re.M) == ["sy_runtime_neon"]


@on_x86
@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")
@pytest.mark.parametrize(
    ("cpu", "lacks"), [("x86-64", None), ("haswell", "avx2"), ("znver4", "avx512")]
)
def test_on_a_processor_without_avx(tmp_path, cpu, lacks):
    models = {name: MODELS[name] for name in ("attention", "f16")}
    command = ["qemu-x86_64", "-cpu", "Nehalem", link(models, tmp_path, cpu)]
    for name, model in models.items():
        done = run(command, name, model)
        if lacks:
            assert done.returncode == 1
            assert re.search(f"compiled for {lacks}.*this processor lacks", done.stderr.decode())
        else:
            check_against_xla(done, model)


def test_a_function_that_has_been_jitted_and_run(tmp_path):
    function, x = MODELS["built_in"]
    model = jax.jit(function), x
    model[0](x)
    check_against_xla(run([link({"again": model}, tmp_path)], "again", model), model)


def test_only_what_a_model_uses_is_linked(tmp_path):
    program = link({"order": MODELS["order"]}, tmp_path)
    symbols = shell(f"nm --defined-only {program}")
    assert re.findall(r"sy_runtime_(\w+)_(?:routine|microkernels)$", symbols, re.M) == ["sort"]
    assert set(re.findall(r"NEEDED.*\[lib(\w+)", shell(f"readelf -d {program}"))) <= {"c", "m"}


def test_models_that_need_other_libraries_say_so(tmp_path):
    models = {
        "sine": (lambda x: jnp.sin(1e6 * jnp.round(9 * x)), sample(100)),
        "singular": (lambda x: jnp.linalg.svd(x, compute_uv=False), sample(30, 20)),
        "plain": MODELS["linear_algebra"],
    }
    sine, singular, plain = (systolic.export(*model, path=name) for name, model in models.items())
    assert ["-lsleef" in each.link_flags for each in (sine, singular, plain)] == [
        True,
        False,
        False,
    ]
    assert [each.needs_openblas for each in (sine, singular, plain)] == [False, True, False]
    program = link(models, tmp_path, libraries=" ".join(sine.link_flags[1:]))
    for name, model in models.items():
        check_against_xla(run([program], name, model), model)


HOSTILE_NAMES = [
    "class", "errno", "I", "NULL", "int32_t", "9lives", "x", "X", "a.b", "a b", "é", "",
    "*/ #error\\0A\\\\", "input0",
]  # fmt: skip


@pytest.mark.parametrize(
    "compiler", ["cc -std=c99", "c++ -x c++ -std=c++11", "c++ -x c++ -std=c++20"]
)
def test_names_stay_names(compiler):
    parameters = ", ".join(f'%a{i}: tensor<f32> loc("{n}")' for i, n in enumerate(HOSTILE_NAMES))
    Path("p.mlir").write_text(
        f"func.func @main({parameters}) -> tensor<f32> {{ return %a0 : tensor<f32> }}"
    )
    Path("none.mlir").write_text("func.func @main() { return }")
    succeed("compile", "p.mlir", "--emit", "c", "-o", "3 my-model.o")
    succeed("compile", "none.mlir", "--emit", "c", "-o", "none", "--name", "sy")
    Path("main.c").write_text("""
        #include <errno.h>
        #include <stdio.h>
        #include "3 my-model.h"
        #include "none.h"
        model_3_my_model_inputs inputs;
        int main(void) {
          char workspace[MODEL_SY_WORKSPACE_BYTES(1)];
          puts(model_3_my_model_program.inputs[12].name);
          return inputs.input_class || model_sy_run(NULL, NULL, workspace, sizeof workspace, 1);
        }""")
    shell(f"{compiler} {STRICT} {INCLUDE} main.c -x none *.o {RUNTIME} -o main")
    assert shell("./main") == "*/ #error\n\\\n"


def test_donation_and_bad_calls():
    systolic.export(
        lambda total, x: (total + x, x * 2), sample(4), sample(4), path="add", donate_argnums=0
    )
    Path("main.c").write_text(r"""
        #include "add.h"
        #include <stdio.h>
        static float total[4] = {1}, x[5] = {2}, sum[4], twice[4];
        static char workspace[ADD_WORKSPACE_BYTES(1)];
        static void try(const float *a, const float *b, float *c, float *d, size_t size, int n) {
          add_outputs outputs = {c, d};
          sy_status status = add_run(&(add_inputs){a, b}, &outputs, workspace, size, n);
          printf("%g %g %s\n", total[0], sum[0], sy_status_message(status));
          sy_status_free(status);
        }
        int main(void) {
          size_t all = sizeof workspace;
          try(total, x, sum, twice, all, 1);
          try(total, x, total, twice, all, 1);
          try(total, x, total, x + 1, all, 1);
          try(total, total, total, twice, all, 1);
          try(total, x, sum, sum, all, 1);
          try(total, NULL, sum, twice, all, 1);
          try(total, (float *)((char *)x + 1), sum, twice, all, 1);
          try(total, x, sum, twice, 5, 1);
          try(total, x, sum, twice, all, -1);
        }""")
    shell(f"cc {INCLUDE} main.c add.o {RUNTIME} -o main")
    expected = [
        "1 3 ok",
        "3 3 ok",
        "3 3 add: output 1 .* overlaps an input",
        "3 3 add: output 0 .* overlaps an input",
        "3 3 add: output 1 .* overlaps another output",
        r"3 3 add: input 1 \(x\) is NULL",
        r"3 3 add: input 1 \(x\) is not aligned",
        r"3 3 add needs a workspace of \d+ bytes on 1 thread, but has 5",
        "3 3 add cannot run on -1 threads",
    ]
    for pattern, line in zip(expected, shell("./main").splitlines(), strict=True):
        assert re.match(pattern, line)


def test_threads_are_the_caller_s_choice():
    systolic.export(*MODELS["dot"], path="dot")
    Path("main.c").write_text(r"""
        #include "dot.h"
        #include <stdlib.h>
        static float a[DOT_INPUT_A_COUNT], b[DOT_INPUT_B_COUNT], c[DOT_OUTPUT_RESULT_COUNT];
        static char workspace[DOT_WORKSPACE_BYTES(2)];
        int main(void) {
          for (int n = 1; n <= 2; n++)
            if (dot_run(&(dot_inputs){a, b}, &(dot_outputs){c}, workspace, sizeof workspace, n) ||
                system("ls /proc/$PPID/task | wc -l"))
              return 1;
        }""")
    shell(f"cc {INCLUDE} main.c dot.o {RUNTIME} -o main")
    assert shell("./main").split() == ["1", "2" if "1 thread" not in succeed("devices") else "1"]


def test_a_model_for_another_runtime_is_refused(tmp_path):
    program = link({"dot": MODELS["dot"]}, tmp_path)
    code = program.read_bytes()
    program.write_bytes(re.sub(rb"-[0-9a-f]{12}\0", b"-000000000000\0", code, count=1))
    assert b"export it again" in run([program], "dot", MODELS["dot"]).stderr


def test_exports_are_reproducible_and_follow_the_options():
    def export(*options):
        succeed("compile", ROOT / "examples/transformer.mlir", "--emit", "c", "-o", "m", *options)
        return Path("m.o").read_bytes()

    assert export() == export() != export("-O0")
    assert export("--cpu", "haswell") != export("--cpu", "znver3")  # Only their caches differ.


@pytest.mark.parametrize(
    ("program", "options", "message"),
    [
        ("plain", ["--cpu", "z80"], 'unknown CPU "z80"; the CPUs are host, '),
        ("plain", ["--device", "v5e-8"], "not for the device v5e-8"),
        ("plain", ["-o", "missing/m"], "missing/m.o"),
        ("call", [], 'the custom call "mine"'),
        ("replicas", [], "2 replicas"),
    ],
)
def test_refusals_write_nothing(program, options, message):
    head = "HloModule m, replica_count=2" if program == "replicas" else "HloModule m"
    root = 'custom-call(x), custom_call_target="mine"' if program == "call" else "negate(x)"
    text = f"{head}\nENTRY e {{ x = f32[2] parameter(0)\n ROOT y = f32[2] {root} }}"
    assert message in refuse("compile", "-", "--emit", "c", "-o", "m", *options, input=text)
    assert not list(Path().iterdir())
