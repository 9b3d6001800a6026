"""`cmake --install`, as projects outside the checkout use it. check_wheel.py tries the wheel."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from command import BUILD, ROOT, shell, succeed

SQUARE = "HloModule m\nENTRY e { x = f32[3] parameter(0)\n ROOT y = f32[3] multiply(x, x) }"
USE_MODEL = """
#include "square.h"
int main(void) {
  static char workspace[SQUARE_WORKSPACE_BYTES(1)];
  float x[3] = {1, 2, 3}, y[3];
  square_inputs inputs = {x};
  square_outputs outputs = {y};
  return square_run(&inputs, &outputs, workspace, sizeof workspace, 1) || y[2] != 9;
}
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved since."""
    folder = tmp_path_factory.mktemp("install")
    shell(f"cmake --install {BUILD} --prefix {folder}/first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(autouse=True)
def project(prefix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PKG_CONFIG_PATH", str(next(prefix.rglob("pkgconfig"))))
    monkeypatch.setenv("PATH", str(prefix / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("SYSTOLIC_EXECUTOR", "native")
    shutil.copy(ROOT / "examples/minimal.c", ".")
    Path("square.hlo").write_text(SQUARE)
    Path("use_model.c").write_text(USE_MODEL)
    np.save("x.npy", np.float32([1, 2, 3]))


def check_minimal(program):
    shell(f"rm -f y.npy; {program} square.hlo x.npy y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), [1, 4, 9])


def test_the_command_uses_its_own_library(prefix):
    assert str(prefix) in shell("ldd $(command -v systolic) | grep libsystolic")
    shell("systolic run square.hlo x.npy --out results")
    np.testing.assert_array_equal(np.load("results/0.npy"), [1, 4, 9])


def test_pkg_config():
    shell("cc minimal.c $(pkg-config --cflags --libs systolic) -o minimal")
    check_minimal("LD_LIBRARY_PATH=$(pkg-config --variable=libdir systolic) ./minimal")
    shell(
        "systolic compile square.hlo --emit c -o square\n"
        "cc use_model.c square.o $(pkg-config --cflags --libs systolic-runtime) -o use && ./use"
    )


def test_pkg_config_with_the_static_library():
    flags = shell("pkg-config --static --cflags --libs systolic")
    shell(f"cc minimal.c -o minimal {flags.replace('-lsystolic', '-l:libsystolic.a')}")
    check_minimal("./minimal")


def test_cmake(prefix):
    Path("tpu.c").write_text(
        "#include <systolic_tpu.h>\nint main() { return !tpu_runtime_create(); }"
    )
    Path("CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.20)
        project(user C)
        find_package(systolic 0.1 REQUIRED)
        add_executable(shared minimal.c)
        target_link_libraries(shared systolic::systolic)
        add_executable(tpu tpu.c)
        target_link_libraries(tpu systolic::tpu)
        systolic_add_model(square square.hlo)
        add_executable(use_model use_model.c)
        target_link_libraries(use_model square)
        if(TARGET systolic::static)
          add_executable(static minimal.c)
          target_link_libraries(static square systolic::static)
        endif()""")
    shell(f"cmake -B b -G Ninja -DCMAKE_PREFIX_PATH={prefix}; cmake --build b; b/use_model; b/tpu")
    check_minimal("b/shared")
    if any(prefix.rglob("libsystolic.a")):
        assert "libsystolic" not in shell("ldd b/static")
        check_minimal("b/static")


def test_each_header_stands_alone_in_c_and_cpp(prefix):
    headers = " ".join(str(prefix / "include" / each.name) for each in ROOT.glob("include/*.h"))
    for compiler in ("cc -x c -std=c99", "c++ -x c++ -std=c++11"):
        shell(f"{compiler} -Wall -Wextra -Wpedantic -Werror -fsyntax-only {headers}")


def test_the_man_page_has_every_command_and_option(prefix):
    source = prefix / "share/man/man1/systolic.1"
    assert shell(f"groff -man -ww -z {source} 2>&1") == ""
    page = shell(f"groff -man -Tascii -P-cbou -rLL=200n {source}")
    commands = re.findall(r"^  ([a-z]+) ", succeed("--help"), re.M)
    assert "run" in commands and "SYSTOLIC_THREADS" in page
    for command in commands:
        for word in [f"systolic {command}", *re.findall(r"-[-\w]+", succeed(command, "--help"))]:
            assert word in page
