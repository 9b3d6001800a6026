"""Writes the fuzzers' first inputs, a folder for each target: seeds.py FOLDER PATH_OF_COMMAND

They are the project's test programs, and small programs and arrays that are made here.
"""

import io
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from jax import export, lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_traceback_in_locations_limit", 0)

PROGRAMS = Path(__file__).parent.parent / "programs"
MOST_BYTES = 8192
MESH = Mesh(np.array(jax.devices()).reshape(2, 2), ("a", "b"))
# Each size differs from the others, so that a mutation can change one everywhere.
X, INDICES = np.ones((12, 6), np.float32), np.zeros(5, np.int32)

SLICES = (
    {"chip": {"base": "v5e", "hbm_bytes": 1 << 30}, "topology": {"kind": "torus", "dims": [4, 3]}},
    {"chip": {"base": "v4"}, "topology": {"kind": "tree", "arity": 2, "chips": 7}, "slices": 3},
    {"chip": {"base": "v2"}, "topology": {"kind": "graph", "chips": 3, "links": [[0, 1], [1, 2]]}},
    {"chip": {"base": "7x", "name": "x"}, "topology": {"kind": "hypercube", "chips": 8}},
)

Seed = tuple[str, bytes]


def sharded(x: Any, *axes: Any) -> Any:
    return lax.with_sharding_constraint(x, NamedSharding(MESH, P(*axes)))


def manual(body: Callable[[Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda x, i: jax.shard_map(body, mesh=MESH, in_specs=P("a"), out_specs=P("a"))(x)


def image(x: Any) -> Any:
    return x.reshape(1, 2, 6, 6)


FUNCTIONS: tuple[Callable[[Any, Any], Any], ...] = (
    lambda x, i: x[i],
    lambda x, i: x.at[i, i].get(mode="promise_in_bounds"),
    lambda x, i: x.at[i].add(x[:5], mode="promise_in_bounds"),
    lambda x, i: x.at[:, i].set(1, mode="promise_in_bounds", unique_indices=True),
    lambda x, i: jnp.take_along_axis(x[:5], i[:, None], 1, mode="promise_in_bounds"),
    lambda x, i: lax.dynamic_slice(x, (i[0], i[1]), (7, 3), allow_negative_indices=False),
    lambda x, i: lax.dynamic_update_slice(x, x[:7, :3], (i[0], i[1])),
    lambda x, i: lax.pad(x, 0.0, ((3, -2, 1), (0, 4, 2))),
    lambda x, i: jnp.concatenate([x[::-1], x[1:9:3]]).T.reshape(-1),
    lambda x, i: jax.nn.softmax(x @ x.T) @ x,
    lambda x, i: jnp.einsum("bij,bkj->bik", x.reshape(4, 3, 6), x.reshape(4, 3, 6)),
    lambda x, i: lax.conv(image(x), x.reshape(4, 2, 3, 3), (2, 1), "SAME"),
    lambda x, i: lax.conv_general_dilated(
        image(x), x.reshape(8, 1, 3, 3), (1, 1), ((1, 2), (0, 4)), (2, 1), (1, 2), None, 2
    ),
    lambda x, i: lax.reduce_window(x, 0.0, lax.add, (3, 2), (2, 1), ((1, 4), (0, 0)), (2, 1)),
    lambda x, i: jax.grad(
        lambda y: lax.reduce_window(y, -np.inf, lax.max, (3, 2), (2, 2), "SAME").sum()
    )(x),
    lambda x, i: (x.argmax(1), x.var(0)),
    lambda x, i: jnp.cumsum(x, 0),
    lambda x, i: (jnp.argsort(x, 0), lax.top_k(x, 3)),
    lambda x, i: lax.scan(lambda c, row: (c + row, c), x[0], x),
    lambda x, i: lax.fori_loop(0, 9, lambda k, y: y.at[k].set(y[i[0]]), x),
    lambda x, i: lax.switch(i[0], [jnp.sin, jnp.exp, jnp.abs], x),
    lambda x, i: jnp.fft.irfft(jnp.fft.rfft(x)),
    lambda x, i: jnp.linalg.cholesky(x[:6]),
    lambda x, i: lax.linalg.lu(x),
    lambda x, i: lax.linalg.triangular_solve(x[:6], x),
    lambda x, i: lax.rng_bit_generator(i[:4].astype(np.uint32), (7, 3)),
    lambda x, i: lax.bitcast_convert_type(x, np.uint8) >> 3,
    lambda x, i: (i // i[0], i % 3, i << i, lax.reduce_precision(x, 5, 10).astype(np.int8)),
    lambda x, i: lax.ragged_dot(x, jnp.ones((5, 6, 3)), i),
    lambda x, i: x * np.arange(6, dtype=np.float32) + jnp.tri(12, 6),
    lambda x, i: sharded(sharded(x, "a", "b") @ sharded(x.T, "b"), None, "a"),
    lambda x, i: sharded(sharded(x, ("a", "b"))[1:10].reshape(-1), "b"),
    lambda x, i: sharded(x, "a", "b")[i].at[i].add(1),
    lambda x, i: lax.conv(
        sharded(image(x), None, None, "a"), x.reshape(4, 2, 3, 3), (1, 1), "SAME"
    ),
    manual(lambda x: x + lax.psum(x, "a")),
    manual(lambda x: lax.all_to_all(lax.all_gather(x, "a", tiled=True), "a", 0, 1, tiled=True)),
    manual(lambda x: lax.psum_scatter(lax.ppermute(x, "a", [(0, 1), (1, 0)]), "a", tiled=True)),
)


def lowered_programs() -> Iterator[Seed]:
    for function in FUNCTIONS:
        jitted = jax.jit(function, keep_unused=True)
        lowered, exported = jitted.lower(X, INDICES), export.export(jitted)(X, INDICES)
        yield "stablehlo", lowered.as_text().encode()
        yield "hlo", lowered.as_text("hlo").encode()
        yield "bytecode", exported.mlir_module_serialized
    for function in FUNCTIONS[::5]:
        jitted = jax.jit(function)
        module = jitted.lower(X, INDICES).compiler_ir()
        yield "stablehlo", module.operation.get_asm(print_generic_op_form=True).encode()
        yield "hlo", jitted.lower(X, INDICES).compile().as_text().encode()
        yield "bytecode", bytes(export.export(jitted)(X, INDICES).serialize())


def stored_programs(command: str, scratch: Path) -> Iterator[Seed]:
    for path in sorted(PROGRAMS.glob("*/*")):
        for case in path.read_bytes().split(b"// -----"):
            yield "hlo" if path.suffix == ".hlo" else "stablehlo", case
            printing = [command, "print", "-"]
            yield "hlo", subprocess.run(printing, input=case, capture_output=True).stdout
    for function in FUNCTIONS[::9]:
        text = jax.jit(function).lower(X, INDICES).as_text()
        arguments = [command, "compile", "-", "-o", scratch, "--device", "host-4"]
        subprocess.run(arguments, input=text, text=True, check=True, stdout=subprocess.DEVNULL)
        yield "container", scratch.read_bytes()


def arrays() -> Iterator[Seed]:
    samples = [X[:2], X[:3].T, np.float64(1), X[0] > 0, X[0].astype(">c8"), np.zeros((0, 3), "i2")]
    for array in samples:
        for save in (np.save, np.savez, np.savez_compressed):
            file = io.BytesIO()
            save(file, array)
            yield "npy", file.getvalue()
    named = {"x": X[:2], "mask": X[0] > 0, "empty": np.zeros((0, 3), np.int16)}
    yield "safetensors", safetensors.numpy.save(named, {"note": "text"})
    yield "safetensors", safetensors.numpy.save({"i": INDICES})


def devices() -> Iterator[Seed]:
    for name in ("host", "host-8", "v2-8", "v4-32", "v5litepod-16", "v5p:4x4x8", "2xv6e-4", "7x-8"):
        yield "device", name.encode()
    for topology in SLICES:
        yield "device", json.dumps(topology).encode()


def main() -> None:
    folder, command = Path(sys.argv[1]), sys.argv[2]
    folder.mkdir(parents=True, exist_ok=True)
    programs = stored_programs(command, folder / "scratch")
    for number, (target, content) in enumerate(
        [*lowered_programs(), *programs, *arrays(), *devices()]
    ):
        if 0 < len(content) <= MOST_BYTES or target == "container":
            (folder / target).mkdir(exist_ok=True)
            (folder / target / f"seed-{number}").write_bytes(content)


if __name__ == "__main__":
    main()
