"""Runs `random_programs`' programs on XLA's CPU backend or on NumPy. peer.c has the protocol."""

import json
import math
import os
import socket
import struct
import sys

import numpy as np
import reference

os.environ.update(
    JAX_PLATFORMS="cpu",
    JAX_ENABLE_X64="1",
    TPU_SKIP_MDS_QUERY="1",
    XLA_FLAGS="--xla_allow_excess_precision=false --xla_backend_optimization_level=0",
)


def split(data, shapes):
    arrays = []
    for shape, dtype in shapes:
        arrays.append(np.frombuffer(data, dtype, math.prod(shape)).reshape(shape))
        data = data[arrays[-1].nbytes :]
    return arrays


def run_numpy(text, data):
    function = json.loads(text)
    parameters = [node for node in function["nodes"] if node["op"] == "PARAMETER"]
    shapes = [(node["shape"], reference.DTYPES[node["dtype"]]) for node in parameters]
    with np.errstate(all="ignore"):
        return reference.call(function, split(data, shapes))


def run_xla(text, data):
    import jax  # Only if it is asked for, since it is slow to load.
    from jax._src.interpreters import mlir

    (device,) = jax.devices()
    with mlir.make_ir_context():
        main = next(f for f in mlir.ir.Module.parse(text).body if f.name.value == "main")
        types = {mlir.dtype_to_ir_type(dtype): dtype for dtype in reference.DTYPES.values()}
        shapes = [(type.shape, types[type.element_type]) for type in main.type.inputs]
    inputs = [jax.device_put(x.copy()) for x in split(data, shapes)]
    return device.client.compile_and_load(text, [device]).execute(inputs)


def main():
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # XLA crashes at length.
    line = socket.socket(fileno=sys.stdin.fileno()).makefile("rwb")
    for header in line:
        evaluator, *sizes = header.split()
        text, data = (line.read(int(size)) for size in sizes)
        try:
            results = (run_xla if evaluator == b"xla" else run_numpy)(text.decode(), data)
            answer, sign = b"".join(np.asarray(x).tobytes() for x in results), 1
        except Exception as error:
            answer, sign = repr(error).encode(), -1
        line.write(struct.pack("q", sign * len(answer)) + answer)
        line.flush()


if __name__ == "__main__":
    main()
