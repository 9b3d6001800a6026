"""Files as editors and NumPy save them give the result of clean ones, or say why not."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from command import refuse, succeed

HLO = """HloModule m
ENTRY main {
  x = f32[2] constant({1.5, 2})
  ROOT y = f32[2] add(x, x), metadata={op_name="NAME" source_file="NAME.py"}
}
"""
STABLEHLO = """module @"NAME" {
  func.func @main() -> (tensor<2xf32> {jax.result_info = "NAME"}) {
    %x = stablehlo.constant dense<[1.5, 2.0]> : tensor<2xf32>
    %y = func.call @"NAME"(%x) : (tensor<2xf32>) -> tensor<2xf32> loc("NAME.py":1:2)
    return %y : tensor<2xf32>
  }
  func.func private @"NAME"(%x: tensor<2xf32>) -> tensor<2xf32> {
    %y = stablehlo.add %x, %x : tensor<2xf32>
    return %y : tensor<2xf32>
  }
}
"""
each_format = pytest.mark.parametrize("text", [HLO, STABLEHLO], ids=["hlo", "stablehlo"])

SAME_PROGRAM = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "comments": lambda text: "// größe {\n" + text.replace("\n", ' // " } 行\n'),
    "all three": lambda text: "\ufeff// ü\r\n" + text.replace("\n", " // ü\r\n"),
    "non-ASCII names": lambda text: text.replace("NAME", "größe/模型"),
    "no last line end": str.rstrip,
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(content, name="modèle"):
    with open(name, "wb") as file:
        file.write(content if isinstance(content, bytes) else content.encode())
    return name


@each_format
@pytest.mark.parametrize("change", SAME_PROGRAM)
def test_a_program_reads_the_same(text, change):
    changed = saved(SAME_PROGRAM[change](text))
    assert succeed("run", changed).endswith("f32[2] 3 4\n")
    assert succeed("run", saved(succeed("print", changed), "again")).endswith("f32[2] 3 4\n")


@each_format
def test_a_program_that_cannot_be_read_says_why(text):
    assert "carriage return" in refuse("run", saved(text.replace("\n", "\r")))
    assert ":2: a line ends" in refuse("run", saved(f"\n// note\r{text}"))
    assert "UTF-16" in refuse("run", saved(text.encode("utf-16")))
    assert "is empty" in refuse("run", saved(""))


@pytest.mark.parametrize(
    "text",
    [
        HLO.replace("{1.5, 2}", "{...}"),
        STABLEHLO.replace("dense<[1.5, 2.0]>", "dense_resource<__elided__>"),
    ],
)
def test_elided_constants_are_named(text):
    assert "elided" in refuse("run", saved(text))


def doubling(dtype, shape):
    array = f"{dtype}[{','.join(map(str, shape))}]"
    wide = array.replace(dtype, "f32")
    return saved(
        f"ENTRY main {{ x = {array} parameter(0) y = {wide} convert(x) z = {wide} add(y, y) }}"
    )


CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    ("dtype", "array"),
    [
        ("f32", np.asfortranarray(CUBE)),
        ("f32", CUBE.astype(">f4")),
        ("s16", np.asfortranarray(CUBE.astype(">i2"))),
        ("f32", np.array(2.5, np.float32)),
        ("bf16", CUBE.astype(ml_dtypes.bfloat16)),
        ("bf16", np.asfortranarray(CUBE.astype(ml_dtypes.bfloat16))),
    ],
)
def test_an_array_reads_the_same(dtype, array, save):
    with open("données", "wb") as file:
        save(file, array)
    succeed("run", doubling(dtype, array.shape), "données", "--out", "out")
    np.testing.assert_array_equal(np.load("out/0.npy"), 2 * array.astype(np.float32))


@pytest.mark.parametrize("name", ["e4m3fnuz", "e5m2fnuz"])
def test_safetensors_of_fp8_without_negative_zero(name):
    array = np.array([1, -3], getattr(ml_dtypes, f"float8_{name}"))
    entry = {"dtype": f"F8_{name.upper()}", "shape": [2], "data_offsets": [0, 2]}
    header = json.dumps({"x": entry}).encode()
    Path("x.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + array.tobytes())
    succeed("run", doubling(f"f8{name}", [2]), "x.safetensors", "--out", ".")
    assert list(np.load("0.npy")) == [2, -6]


def test_a_bad_array_in_an_archive_is_named():
    np.savez("x.npz", x=CUBE, labels=np.array(["cat"]))
    assert "x.npz: labels.npy: " in refuse("run", doubling("f32", CUBE.shape), "x.npz")


def test_f64_for_f32_names_the_fix():
    np.save("x.npy", CUBE.astype(np.float64))
    assert "astype(numpy.float32)" in refuse("run", doubling("f32", CUBE.shape), "x.npy")
