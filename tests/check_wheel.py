"""The wheel in dist/, in a new environment outside the checkout. `make test-wheel` runs this.

The wheel's package is an installation prefix, so the tests of those run here too.
"""

import re
import sys

import pytest

from command import ROOT, shell
from test_install import (  # noqa: F401
    project,
    test_cmake,
    test_each_header_stands_alone_in_c_and_cpp,
    test_pkg_config,
    test_the_command_uses_its_own_library,
    test_the_man_page_has_every_command_and_option,
)

# What a manylinux wheel may expect of any system.
SYSTEM = r"/(ld-linux|lib(c|m|gcc_s|z)\.so)"

JOB = """
import subprocess, jax, jax.numpy as jnp, numpy as np, systolic
assert jax.default_backend() == "systolic"
x = np.diag(np.float32([3, 2, 1]))
np.testing.assert_allclose(jax.jit(lambda x: jnp.sin(1e6 * x))(x), np.sin(1e6 * x), atol=1e-6)
np.testing.assert_allclose(jnp.linalg.svd(x, compute_uv=False), [3, 2, 1])
assert f"{systolic.library_path().parent}/libopenblas" in open("/proc/self/maps").read()
model = systolic.export(jnp.square, x[0], path="square")
subprocess.run(["cc", "use_model.c", *model.compile_flags, *model.link_flags], check=True)
"""


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    (wheel,) = ROOT.glob("dist/*.whl")
    assert wheel.stat().st_size < 40e6
    shell(f"unset PYTHONPATH; {sys.executable} -m venv {folder}; {folder}/bin/pip install {wheel}")
    return folder


@pytest.fixture(scope="module")
def prefix(environment):
    return next(environment.glob("lib/*/site-packages/systolic"))


def test_it_needs_only_what_every_linux_has(environment, prefix):
    files = f"{prefix}/bin/systolic {prefix}/lib/libsystolic.so {prefix}/lib/libopenblas.so.0"
    for library in re.findall(r"=> (\S+)", shell(f"ldd {files}")):
        assert library.startswith(str(environment)) or re.search(SYSTEM, library)


def test_jax_and_the_command(environment, monkeypatch):
    for variable in ("PYTHONPATH", "SYSTOLIC_LIBRARY", "JAX_PLATFORMS"):
        monkeypatch.delenv(variable)
    shell(f"{environment}/bin/systolic exec -- {environment}/bin/python -; ./a.out", input=JOB)
