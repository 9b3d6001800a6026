"""Times the step of examples/train_sharded.py, and a sharded add, on 8 devices and on one.

    python bench/devices.py [ROUNDS [LAYERS WIDTH BATCH LENGTH]]

The contenders take turns, so that they meet the same noise, and the best time of each counts. On a
busy machine, trust the CPU time of all threads more than the wall time.
"""

import os
import sys
import time
from pathlib import Path

os.environ.update(JAX_PLATFORMS="cpu,systolic", JAX_NUM_CPU_DEVICES="8", SYSTOLIC_DEVICE="host-8")
sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))

import jax  # noqa: E402
import numpy as np  # noqa: E402
import train_sharded as example  # noqa: E402

WARM_UP_ROUNDS, ADDS = 3, 200


def training(devices):
    mesh, sizes = example.make_mesh(devices), example.Sizes(*map(int, sys.argv[2:]))
    state, text = example.make_state(mesh, sizes), example.make_batch(mesh, sizes, 1)
    step = example.make_step(mesh, state)

    def run():
        nonlocal state
        state, _ = jax.block_until_ready(step(state, text))

    return run, 1


def adding(devices):
    x = example.place(example.make_mesh(devices), np.ones(64, np.float32), ("data", "model"))
    add = jax.jit(lambda v: v + v)
    return lambda: add(x).block_until_ready(), ADDS


def best_seconds(contenders, rounds):
    """Wall time and CPU time."""
    best = dict.fromkeys(contenders, np.inf)
    for _ in range(WARM_UP_ROUNDS + rounds):
        for name, (run, calls) in contenders.items():
            start = np.array([time.perf_counter(), time.process_time()])
            for _ in range(calls):
                run()
            taken = [time.perf_counter(), time.process_time()] - start
            best[name] = np.minimum(best[name], taken / calls)
    return best


def main():
    rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 10
    ours, xla = jax.devices("systolic"), jax.devices("cpu")
    devices = {"host-8": ours, "host": ours[:1], "XLA, 8 devices": xla, "XLA, 1 device": xla[:1]}
    for work, unit, scale in ((training, "ms", 1e3), (adding, "us", 1e6)):
        best = best_seconds({name: work(chosen) for name, chosen in devices.items()}, rounds)
        for name, seconds in best.items():
            wall, cpu = (
                f"{taken * scale:9.1f} {unit}{ratio:6.2f}x"
                for taken, ratio in zip(seconds, seconds / best["host-8"], strict=True)
            )
            print(f"{work.__name__:9}{name:16}wall{wall}   CPU{cpu}")


if __name__ == "__main__":
    main()
