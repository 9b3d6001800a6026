"""What the manual's Python and shell examples take as given."""

import sys

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from safetensors.numpy import save_file

import systolic
from command import BUILD, ROOT

X, WEIGHTS = np.ones((64, 32), np.float32), np.ones((32, 32), np.float32)
TRAIN = "import jax; assert jax.jit(jax.grad(abs))(1.0).device.platform != 'cpu'"
MAIN = "int main(void) { return 0; }"


def layer(x, weights):
    return jax.nn.relu(x @ weights)


def trace_for(batch):
    return jax.jit(layer).trace(jax.ShapeDtypeStruct((batch, 32), np.float32), WEIGHTS)


def names(devices):
    return {
        "jax": jax,
        "systolic": systolic,
        "NamedSharding": NamedSharding,
        "P": PartitionSpec,
        "mesh": Mesh(devices, "data"),
        "f": layer,
        "step": layer,
        "arguments": (X, WEIGHTS),
        "abstract_arguments": [jax.ShapeDtypeStruct(a.shape, a.dtype) for a in (X, WEIGHTS)],
        "trace_for": trace_for,
    }


def furnish(folder):
    """Makes `folder` look like a built checkout, with some files of the user's own in it."""
    for name in ("bench", "examples", "include", "python"):
        (folder / name).symlink_to(ROOT / name)
    (folder / "build").symlink_to(BUILD)
    (folder / ".venv").symlink_to(sys.prefix)
    model = jax.jit(layer).lower(X, WEIGHTS).as_text(debug_info=True)
    files = {"model.mlir": model, "step.mlir": model, "train.py": TRAIN}
    files["softmax.mlir"] = jax.jit(jax.nn.softmax).lower(X).as_text()
    for name, text in (files | dict.fromkeys(["main.c", "server.c", "robot.c"], MAIN)).items():
        (folder / name).write_text(text)
    np.save(folder / "x.npy", X)
    save_file({"weights": WEIGHTS}, folder / "weights.safetensors")
