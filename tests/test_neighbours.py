"""The libraries share a process well: with the program, and with other compilers and runtimes."""

import ctypes.util
import importlib.util
import re
import sys

import pytest

from command import BUILD, ROOT, shell

# Compiles and runs a program through the C API, with LLVM, the pool and LAPACK.
WORK = f"""
import ctypes, os
from ctypes import byref, c_void_p
os.environ["SYSTOLIC_EXECUTOR"] = "native"

def work():
    library = ctypes.CDLL("{BUILD}/libsystolic.so", ctypes.RTLD_GLOBAL)
    def call(name, *arguments):
        getattr(library, name).restype = c_void_p
        assert getattr(library, name)(*arguments) is None, name
    text = b'''HloModule m
      ENTRY e {{ i = f32[300,300] iota(), iota_dimension=0
        j = f32[300,300] iota(), iota_dimension=1
        same = pred[300,300] compare(i, j), direction=EQ
        eye = f32[300,300] convert(same)
        twice = f32[300,300] add(eye, eye)
        square = f32[300,300] dot(twice, twice),
          lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}
        ROOT root = f32[300,300] cholesky(square), lower=true }}'''
    client, program, executable, result = (c_void_p() for _ in range(4))
    call("sy_client_create", None, byref(client))
    call("sy_program_parse", text, ctypes.c_size_t(len(text)), None, None, byref(program))
    call("sy_compile", client, program, None, byref(executable))
    call("sy_execute", executable, None, 0, None, byref(result), 1)
    values = (ctypes.c_float * 90000)()
    call("sy_buffer_read", result, values, ctypes.c_size_t(ctypes.sizeof(values)))
    assert values[:2] == [2, 0] and values[-1] == 2
"""


def python(script):
    return shell(f"{sys.executable} -", input=WORK + script, timeout=120)


def global_symbols(options, library):
    listing = shell(f"nm --defined-only --extern-only --format=just-symbols {options} {library}")
    return set(listing.split())


def declared(prefix):
    headers = "".join(header.read_text() for header in ROOT.glob("include/*.h"))
    return set(re.findall(rf"\b({prefix}\w+)\(", headers))


@pytest.mark.parametrize(("options", "name"), [("-D", "libsystolic.so"), ("", "libsystolic.a")])
def test_the_library_exports_only_its_api(options, name):
    symbols = global_symbols(options, BUILD / name) - declared("sy_")
    assert {each for each in symbols if not each.startswith("sy_pjrt_")} == {"GetPjrtApi"}


def test_the_other_libraries_keep_to_their_prefixes():
    runtime = global_symbols("", BUILD / "libsystolic_runtime.a")
    assert "sy_model_run" in runtime and all(each.startswith("sy_") for each in runtime)
    assert global_symbols("-D", BUILD / "libsystolic_tpu.so") - declared("sy_") == declared("tpu_")


def test_it_leaves_the_choice_of_libstdcxx_to_others():
    assert "libstdc++" not in shell(f"readelf -d {BUILD}/libsystolic.so")


def test_signals_and_floating_point_are_left_as_they_were():
    python("""
import re, signal
def state():
    status = open("/proc/thread-self/status").read()
    action, handlers = ctypes.create_string_buffer(256), []
    for number in signal.valid_signals():
        ctypes.CDLL(None).sigaction(number, None, action)
        handlers.append(action.raw[:8])
    return handlers, re.findall("Sig(?:Blk|Ign).*", status), float("5e-324") * 2
before = state()
work()
assert state() == before
""")


LLVM = ctypes.util.find_library("LLVM-19")
# A second copy of LLVM that shared our symbols would abort: it registers the same options.
NEIGHBOURS = {
    "llvm": f"""
    llvm = ctypes.CDLL("{LLVM}", ctypes.RTLD_GLOBAL)
    llvm.LLVMInitializeX86TargetInfo()
    llvm.LLVMGetTargetFromName.restype = c_void_p
    assert llvm.LLVMGetTargetFromName(b"x86-64") and not llvm.LLVMGetTargetFromName(b"aarch64")
    """,
    "jaxlib": """
    import jax, numpy as np
    with jax.default_device(jax.devices("cpu")[0]):
        assert jax.jit(lambda x: jax.numpy.linalg.cholesky(x @ x))(2 * np.eye(99))[0, 0] == 2
    """,
    "torch": """
    import torch
    x = 2 * torch.eye(500)
    assert torch.linalg.cholesky(x @ x)[0, 0] == 2
    """,
}


@pytest.mark.parametrize("order", ["other(); work(); other()", "work(); other(); work()"])
@pytest.mark.parametrize("name", NEIGHBOURS)
def test_one_process_with(name, order):
    if not (LLVM if name == "llvm" else importlib.util.find_spec(name)):
        pytest.skip(f"{name} is not installed")
    python(f"def other():{NEIGHBOURS[name]}\n{order}")


@pytest.mark.parametrize("name", ["systolic", "libsystolic.so", "libsystolic_tpu.so"])
def test_libraries_are_not_sought_in_the_current_folder(name):
    (path,) = re.findall(r"runpath: \[(.*)\]", shell(f"readelf -d {BUILD}/{name}"))
    assert all(entry.startswith("$ORIGIN") for entry in path.split(":"))
