"""Reports each workload's share of the machine's limit.

    limits.py WORKLOADS.py GFLOPS GROUP...

The file has a `WORKLOADS` table and a `Maker` of inputs, and GFLOPS is the peak that bench_matmul
measures. The limit is the longer of two times: the workload's operations at that peak, and a sum
over as many bytes as its arguments and results have, in whichever cache they fit. The operations
of a loop count once, so loops have no meaningful share.
"""

import runpy
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from sweep import best_time

SECONDS = 0.3


def time_call(function: Callable[..., Any], *arguments: object) -> float:
    return best_time(lambda: function(*arguments), time.perf_counter, SECONDS)


def main() -> None:
    path, gigaflops, *groups = sys.argv[1:]
    module = runpy.run_path(path)
    print(f"{'share of':22}{'peak':>8}{'bandwidth':>11}")
    for name, entry in module["WORKLOADS"].items():
        if entry.group not in groups:
            continue
        function, values = entry.build(module["Maker"](0))
        arguments = jax.device_put(values)
        compiled = jax.jit(function).lower(*arguments).compile()
        costs: Any = compiled.cost_analysis()
        size = sum(x.nbytes for x in jax.tree.leaves((arguments, compiled(*arguments))))
        seconds = time_call(compiled, *arguments)
        reading = time_call(jax.jit(jnp.sum), jnp.ones(size // 4))
        computing = costs["flops"] / float(gigaflops) / 1e9
        print(f"{name:22}{computing / seconds:8.0%}{reading / seconds:11.0%}", flush=True)


if __name__ == "__main__":
    main()
