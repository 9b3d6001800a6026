"""Real devices: finding TPUs in a made-up sysfs, and running programs through PJRT plugins."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from command import BUILD, ROOT, call, refuse, succeed

OWN = f"pjrt:{BUILD / 'libsystolic.so'}"
DISGUISED = BUILD / "libdisguised_plugin.so"
PROGRAMS = ROOT / "tests" / "programs"

ROW_SUMS = """
module attributes {mhlo.num_partitions = 4 : i32} {
  func.func @main(%x: tensor<6x8xf32> {mhlo.sharding = "{devices=[2,2]<=[4]}"}) -> tensor<6xf32> {
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
      : (tensor<6x8xf32>, tensor<f32>) -> tensor<6xf32>
    return %0 : tensor<6xf32>
  }
}"""


@pytest.fixture
def row_sums(tmp_path):
    path = tmp_path / "sums.mlir"
    path.write_text(ROW_SUMS)
    return path


def machine(root, chips=(), **variables):
    """The environment of a machine whose chips are (device id, subsystem id, functions)."""
    bus = root / "sys/bus/pci/devices"
    (root / "dev/vfio").mkdir(parents=True, exist_ok=True)
    functions = [("0000:00:01.0", 0x1AE0, 0x0042, 0x0058), ("0000:00:02.0", 0x8086, 0x005E, 0)]
    for index, (device, subsystem, count) in enumerate(chips):
        functions += [(f"0000:00:1{index}.{i}", 0x1AE0, device, subsystem) for i in range(count)]
        (root / f"dev/accel{index}").touch()
    for group, (address, *ids) in enumerate(functions):
        (bus / address).mkdir(parents=True)
        for name, value in zip(["vendor", "device", "subsystem_device"], ids, strict=True):
            (bus / address / name).write_text(f"0x{value:04x}\n")
        (bus / address / "iommu_group").symlink_to(f"../../../kernel/iommu_groups/{group}")
        (root / f"dev/vfio/{group}").touch()
    ours = ("TPU_", "PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    own = {"SYSTOLIC_SYSROOT": str(root), "HOME": str(root), "TPU_SKIP_MDS_QUERY": "1"}
    return kept | own | variables


def with_libtpu(root, chips=(), **variables):
    return machine(root, chips, TPU_LIBRARY_PATH=str(DISGUISED), DISGUISE="libtpu", **variables)


@pytest.mark.parametrize(
    ("chip", "line"),
    [
        ((0x27, 0x4E, 2), "TPU v2, 2 cores, PCI 0000:00:11, /dev/accel1"),
        ((0x27, 0x4F, 2), "TPU v3, 2 cores, PCI 0000:00:11, /dev/accel1"),
        ((0x5E, 0, 1), "TPU v4, 2 cores, PCI 0000:00:11, /dev/accel1"),
        ((0x63, 0, 1), "TPU v5 lite, 1 core, PCI 0000:00:11, /dev/vfio/3"),
        ((0x62, 0, 1), "TPU v5, 2 cores, PCI 0000:00:11, /dev/vfio/3"),
        ((0x6F, 0, 1), "TPU v6 lite, 1 core, PCI 0000:00:11, /dev/vfio/3"),
        ((0x76, 0, 2), "TPU7x, 2 cores, PCI 0000:00:11, /dev/vfio/4"),
    ],
)
def test_each_generation_is_recognised(tmp_path, chip, line):
    done = call("systolic", "devices", "--device", "tpu", env=machine(tmp_path, [chip] * 2))
    chips = [text for text in done.stdout.splitlines() if text.startswith("chip")]
    assert len(chips) == 2
    assert chips[1] == f"chip 1   {line}"
    assert "cannot find libtpu.so" in done.stderr


def test_without_a_tpu_it_says_where_it_looked(tmp_path, row_sums):
    message = refuse("run", row_sums, "--device", "tpu", env=with_libtpu(tmp_path))
    for words in ["sys/bus/pci/devices", "0x1ae0", "/dev/accel", "/dev/vfio", "v5e-8", "virtual"]:
        assert words in message


@pytest.mark.parametrize("variable", ["TPU_VISIBLE_CHIPS", "TPU_VISIBLE_DEVICES"])
def test_the_variables_describe_the_slice(tmp_path, variable):
    env = with_libtpu(
        tmp_path,
        [(0x5E, 0, 1)] * 4,
        TPU_NAME="ada",
        TPU_ACCELERATOR_TYPE="v4-32",
        TPU_WORKER_ID="3",
    )
    devices = ["devices", "--device", "tpu?device=v4-8"]
    text = succeed(*devices, env=env | {variable: "0,2"})
    assert "name     ada\nslice    v4-32\nworker   3 of 4\n" in text
    assert [line.endswith("hidden") for line in text.splitlines()[4:8]] == [False, True] * 2
    assert "3: TPU v4 at (1,1,0), core 0" in text
    assert "from 0 to 3" in refuse(*devices, env=env | {variable: "4"})
    assert "has 4 workers" in succeed(*devices, env=env | {"TPU_WORKER_ID": "4"})
    assert "here are TPU v4" in succeed(*devices, env=env | {"TPU_ACCELERATOR_TYPE": "v6e-8"})


def test_libtpu_is_found_in_a_wheel(tmp_path):
    library = tmp_path / "env[1]/lib/python3.11/site-packages/libtpu/libtpu.so"
    library.parent.mkdir(parents=True)
    library.symlink_to(DISGUISED)
    env = machine(tmp_path, [(0x63, 0, 1)], VIRTUAL_ENV=str(tmp_path / "env[1]"), DISGUISE="libtpu")
    assert f"libtpu   {library}\n" in succeed("devices", "--device", "tpu", env=env)


@pytest.mark.parametrize(
    ("variables", "slice_name"),
    [
        ({"TPU_ACCELERATOR_TYPE": "v5litepod-16", "TPU_NAME": "v4-8"}, "v5litepod-16"),
        ({"TPU_NAME": "my-v4-32-east", "TPU_GENERATION": "v6e"}, "v4-32"),
        ({"TPU_NAME": "ada", "TPU_GENERATION": "v6e"}, "v6e-8"),
        ({"TPU_GENERATION": "4"}, "v4-8"),
    ],
)
def test_virtual_takes_its_slice_from_the_environment(tmp_path, variables, slice_name):
    found = succeed("devices", "--device", "virtual", env=machine(tmp_path, **variables))
    assert found == succeed("devices", "--device", slice_name)


def test_virtual_needs_a_variable(tmp_path, row_sums):
    assert "TPU_GENERATION" in refuse("run", row_sums, "--device", "virtual", env=machine(tmp_path))


@pytest.mark.parametrize(
    ("topology", "asked"),
    [
        ("v5e:4x4", "v5e:4x4 chip_config_name='default' chips_per_host_bounds=2,2,1 num_slices=1"),
        ("v5p-8", "v5:2x2x1 chip_config_name='megacore' chips_per_host_bounds=2,2,1 num_slices=1"),
    ],
)
def test_a_topology_needs_no_chip(tmp_path, row_sums, topology, asked):
    env = with_libtpu(tmp_path)
    del env["TPU_SKIP_MDS_QUERY"]  # The command must set it for our stand-in, which only reads it.
    text = succeed("compile", row_sums, "--device", "tpu", "--topology", topology, env=env)
    assert f"loaded with TPU_SKIP_MDS_QUERY=1\ntopology {asked}\n" in text
    assert "of parameters" in text


def test_create_options_have_types(tmp_path, row_sums):
    settings = tmp_path / "plugin.json"
    options = {"a": "7", "b": 1}
    settings.write_text(json.dumps({"library_path": str(DISGUISED), "create_options": options}))
    name = f"pjrt:{settings}?b=2&c=true&d=0.5&e=[1,2]&f=x:y"
    compiling = ["compile", row_sums, "--topology", "host-4", "--device"]
    env = with_libtpu(tmp_path)
    assert "a='7' b=2 c=yes d=0.50 e=1,2 f='x:y'\n" in succeed(*compiling, name, env=env)
    assert "name=value" in refuse(*compiling, f"{name}&g", env=env)
    assert "list of integers" in refuse(*compiling, f"{name}&g=[0.5]", env=env)


def test_what_is_no_plugin_is_refused(tmp_path):
    def message(name, **variables):
        return refuse("devices", "--device", name, env=machine(tmp_path / name[-3:], **variables))

    assert "missing" in message(f"pjrt:{tmp_path}/missing")
    assert "gives nothing" in message(f"pjrt:{DISGUISED}")
    assert "PJRT 0.10;" in message(f"pjrt:{DISGUISED}?a=1", DISGUISE="ancient")
    assert 'unknown device "cat"' in message(f"{OWN}?device=cat")
    assert "?device=host" in message(f"{OWN}?b=2", SYSTOLIC_DEVICE=OWN)


def xla_cpu_plugin():
    paths = (Path(folder, "lammps_jax_pjrt_cpu/pjrt_c_api_cpu_plugin.so") for folder in sys.path)
    found = next(filter(Path.exists, paths), None)
    return found or pytest.skip(
        "lammps-jax-pjrt-cpu, a build of XLA's CPU plugin, is not installed"
    )


@pytest.fixture(params=["own", "old", "new", "xla"])
def plugin(request, monkeypatch):
    """The name of eight devices."""
    if request.param == "xla":
        return f"pjrt:{xla_cpu_plugin()}?cpu_device_count=8"
    monkeypatch.setenv("DISGUISE", request.param)
    return f"{OWN if request.param == 'own' else f'pjrt:{DISGUISED}'}?device=host-8"


def test_the_c_api_works_on_a_plugin(plugin):
    done = call("backend_test", plugin)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_commands_work_on_a_plugin(plugin, row_sums, tmp_path):
    x = np.arange(48, dtype=np.float32).reshape(6, 8)
    np.save(tmp_path / "x.npy", x)
    succeed("run", row_sums, tmp_path / "x.npy", "--device", plugin, "--out", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "0.npy"), x.sum(1))
    assert "run" in succeed("bench", row_sums, "--device", plugin, "--time", "0.01")


def test_every_op_can_be_written_for_a_plugin():
    done = call("conformance", "--device", f"{OWN}?device=host-8", PROGRAMS)
    assert done.returncode == 0, done.stdout


def test_xla_reads_what_is_written_for_it():
    known = ROOT / "tests/conformance/known_xla_cpu.txt"
    device = f"pjrt:{xla_cpu_plugin()}?cpu_device_count=8"
    done = call("conformance", "--device", device, "--known", known, PROGRAMS)
    assert done.returncode == 0, done.stdout
