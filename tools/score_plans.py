"""Checks `plan` against shardings written by an expert, and against published training runs."""

import sys
import time

from score_estimates import describe, parse_spec, read_rows, slice_name, training_setup
from transformers_for_scoring import PUBLIC_MODELS, Config, train_step

import systolic

MOST_SECONDS, MOST_EXCESS, MOST_RANK = 30, 1.05, 3
# The model, the batch, the sequence, the slice, and whether the layers are a loop.
STEPS = {
    "350M": (Config(24, 1024, 16, 16, 64, 2816, 32768), 64, 1024, "v5e-16", True),
    "1B, unrolled": (Config(16, 2048, 16, 16, 128, 5632, 32768), 32, 2048, "v4-32", False),
    "7B": (Config(32, 4096, 32, 32, 128, 11008, 32768), 64, 2048, "v5e-64", True),
    "7B, small batch": (Config(32, 4096, 32, 32, 128, 11008, 32768), 64, 512, "v6e-64", True),
    "70B": (PUBLIC_MODELS["llama-70b"], 512, 4096, "v5p-1024", True),
}


def expert_meshes(devices):
    """Data parallelism, FSDP, and FSDP with each degree of tensor parallelism."""
    return [(devices, 1, 1)] + [(1, devices // tensor, tensor) for tensor in (1, 2, 4, 8)]


def matches_experts(name, config, batch, sequence, device, is_scanned):
    def step(mesh=None):
        traced = train_step(
            config, batch, sequence, "full", mesh, is_eager=True, is_scanned=is_scanned
        )
        return traced.lower(lowering_platforms=("tpu",))

    plain = step()
    start = time.perf_counter()
    best = systolic.plan(plain, device)[0]
    taken = time.perf_counter() - start
    meshes = expert_meshes(len(describe(device)["devices"]))
    reports = {mesh: systolic.estimate(step(mesh), device) for mesh in meshes}
    seconds, mesh = min((report.seconds, mesh) for mesh, report in reports.items() if report.fits)
    print(
        f"{name:17}{device:10}{taken:5.1f} s   {tuple(best.mesh.values())!s:14}{mesh!s:14}"
        f"{best.seconds / seconds:.3f}"
    )
    return best.fits and taken < MOST_SECONDS and best.seconds < MOST_EXCESS * seconds


def ranks_published(row):
    spec = parse_spec(row)
    *setup, published = training_setup(row, spec)
    plans = systolic.plan(train_step(*setup), slice_name(row))
    meshes = [tuple(plan.mesh.values()) for plan in plans if plan.fits]
    rank = meshes.index(published) + 1 if published in meshes else None
    print(f"{spec['model']:15}{slice_name(row):13}{published!s:15}{rank or '-'} of {len(meshes)}")
    return rank is not None and rank <= MOST_RANK


def main():
    rows = [row for row in read_rows(__doc__) if row["kind"] == "train_throughput"]
    print(
        "Model            Slice     Search    Plan's mesh   Expert's      Modelled time, as a ratio"
    )
    matched = [matches_experts(name, *step) for name, step in STEPS.items()]
    print("\nModel          Slice        Published      Rank")
    ranked = list(map(ranks_published, rows))
    print(f"\nWithin 5% of the expert's best, in under 30 s: {sum(matched)} of {len(matched)}")
    print(f"The published mesh is among the best three: {sum(ranked)} of {len(ranked)}")
    sys.exit(0 if all(matched + ranked) else 1)


if __name__ == "__main__":
    main()
