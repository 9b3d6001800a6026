"""Scores the TPU time model on published measurements, and fits its constants.

Each row becomes a program and goes through sy_estimate. Trial constants reach the model as any
user's would, in a slice's JSON file. A row's measured value is used only to score or to fit.
"""

import argparse
import contextlib
import csv
import functools
import json
import math
import os
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

os.environ.update(JAX_PLATFORMS="cpu", TPU_SKIP_MDS_QUERY="1")

import numpy as np
from transformers_for_scoring import PUBLIC_MODELS, Config, forward, train_step

from systolic import _estimate
from systolic._estimate import parsed, reported

describe = functools.cache(_estimate.describe)

FOLDS = 5
TARGETS = {"kernels": (("matmul", "add"), 10), "whole models": (("forward", "training"), 14)}
SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1}
# How hard a constant is pulled to its nominal value, against the error of one row.
PULL = 0.5
MOST_SHARE = 0.97  # Nothing has been seen to come nearer to a peak rate.
# Shares vary little from chip to chip, so it takes many rows to move one.
SHARE_PULLS = {"matrix_share": 100, "fused_share": 10, "hbm_share": 10, "link_share": 10}


@dataclass(eq=False)
class Case:
    kind: str
    chip: str
    family: str  # Rows of one family are held out together.
    device: str
    program: object
    seconds: float


def module(inputs, root, more="", replicas=1):
    parameters = "".join(f"p{i} = {shape} parameter({i})\n" for i, shape in enumerate(inputs))
    header = f"HloModule m, replica_count={replicas}\n{more}"
    return f"{header}\nENTRY main {{\n{parameters}ROOT r = {root}\n}}"


def hlo_shape(dtype, dims):
    return f"{dtype}[{dims.replace('x', ',')}]"


def matmul_case(row, spec):
    m, k, n = (int(spec[name]) for name in "MKN")
    root = f"bf16[{m},{n}] dot(p0, p1), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}"
    return module([f"bf16[{m},{k}]", f"bf16[{k},{n}]"], root), 2 * m * k * n / 1e12


def add_case(row, spec):
    shape = hlo_shape("bf16", spec["shape"])
    return module([shape, shape], f"{shape} add(p0, p1)"), None


def copy_case(row, spec):
    shape = f"bf16[{int(spec['bytes']) // 2}]"
    return module([shape], f"{shape} copy(p0)"), 2 * int(spec["bytes"]) / 1e9


def collective_module(row, spec, operand, root):
    """Groups are consecutive chips, or lie along the last axis; each core has its own."""
    info, size = describe(slice_name(row)), int(spec["group"].split()[0])
    devices, cores = len(info["devices"]), info["chip"]["devices_per_chip"]
    stride = info["dims"][0] * cores if "along" in spec["group"] else cores
    groups = np.arange(devices).reshape(-1, size, stride).transpose(0, 2, 1).reshape(-1, size)
    listed = json.dumps(groups.tolist()).replace("[", "{").replace("]", "}")
    add = "add {\na = f32[] parameter(0)\nb = f32[] parameter(1)\nROOT c = f32[] add(a, b)\n}"
    return module([operand], f"{root}, replica_groups={listed}", add, devices)


def all_gather_case(row, spec):
    dims = [int(size) for size in spec["out"].removeprefix("f32[").rstrip("]").split("x")]
    piece = [dims[0] // int(spec["group"].split()[0]), *dims[1:]]
    root = f"{row['dtype']}{dims} all-gather(p0), dimensions={{0}}"
    program = collective_module(row, spec, f"{row['dtype']}{piece}", root)
    return program, float(spec.get("traffic_GB", "nan"))


def all_reduce_case(row, spec):
    shape = f"f32[{int(spec['bytes'].split()[0]) // 4}]"
    return collective_module(row, spec, shape, f"{shape} all-reduce(p0), to_apply=add"), None


def forward_case(row, spec):
    config, batch = PUBLIC_MODELS[spec["model"].lower()], int(spec["batch"])
    if "seq" in spec:
        return forward(config, batch, int(spec["seq"])), None
    prefill = int(row["spec"].split("after a ")[1].split("-")[0])
    return forward(config, batch, 1, cached=prefill), None


def training_setup(row, spec):
    """The model, the batch, the sequence, the policy and the mesh."""
    info = describe(slice_name(row))
    width, heads, tensor = int(spec["emb"]), int(spec["heads"]), int(spec["tensor_parallel"])
    head_width = 256 if width >= 256 * heads else 128
    sizes = (heads, heads, head_width, int(spec["mlp"]), int(spec["vocab"]))
    mesh = (info["slices"], info["chips"] // info["slices"] // tensor, tensor)
    batch = int(spec["batch_per_chip"]) * info["chips"]
    return Config(int(spec["layers"]), width, *sizes), batch, int(spec["seq"]), spec["remat"], mesh


def training_case(row, spec):
    config, _, sequence, *_ = setup = training_setup(row, spec)
    tokens = int(spec["batch_per_chip"]) * sequence
    return train_step(*setup), config.training_flops(tokens, sequence) / 1e12


# Each gives a program, and the amount of work that the row's value is a rate of, if it is one.
BUILDERS = {
    "matmul": matmul_case,
    "add": add_case,
    "hbm_copy": copy_case,
    "all_gather": all_gather_case,
    "all_reduce": all_reduce_case,
    "forward": forward_case,
    "train_throughput": training_case,
}


def slice_name(row):
    if row["topology"].startswith("1 device"):
        return f"{row['chip']}:1x1"
    return (
        row["topology"].replace(" ", "")
        if " " in row["topology"]
        else "{chip}:{topology}".format(**row)
    )


def parse_spec(row):
    return dict(item.partition("=")[::2] for item in row["spec"].split(";"))


def read_rows(description):
    """Those of the file that the command line names."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("measurements", type=Path)
    path = parser.parse_args().measurements
    if not path.is_file():
        sys.exit(f"{path} is missing")
    with path.open() as file:
        return list(csv.DictReader(file))


def make_cases(rows):
    """Of the rows that give device time alone, and enough to rebuild their program."""
    for row in rows:
        spec = parse_spec(row)
        timing = spec.get("timing")
        if row["kind"] not in BUILDERS or timing in ("host", "program", "unstated"):
            continue
        program, work = BUILDERS[row["kind"]](row, spec)
        value = float(row["value"])
        seconds = value * SECONDS[row["unit"]] if row["unit"] in SECONDS else work / value
        kind = "training" if row["kind"] == "train_throughput" else row["kind"]
        if kind == "matmul" and timing != "kernel":
            kind = "matmul (trace)"
        family = spec.get("model", row["spec"])
        yield Case(kind, row["chip"], family, slice_name(row), program, seconds)


def nominal_constants(chip):
    """Where every fit starts: round figures, and a vector unit in proportion to the matrix unit."""
    vector_rate = chip["bf16_rate"] / 32 / (chip["matrix_side"] / 128) ** 2
    return {
        "launch_seconds": 1.1e-6,
        "gap_seconds": 0.8e-6,
        "matrix_share": 0.93,
        "fused_share": 0.85,
        "hbm_share": 0.93,
        "fill_bytes": 1.5e6,
        "vmem_rate": vector_rate,
        "vector_rate": vector_rate,
        "link_share": 0.9,
    }


@functools.cache
def predict(case, device):
    with reported(case.program, device) as report:
        return report.seconds


@functools.cache
def slice_file(device, constants, folder):
    info = describe(device)
    topology = {"kind": "torus" if any(info["wraps"]) else "mesh", "dims": info["dims"]}
    chip = {"base": info["chip"]["name"], **dict(constants)}
    with tempfile.NamedTemporaryFile("w", suffix=".json", dir=folder, delete=False) as file:
        json.dump({"chip": chip, "topology": topology, "slices": info["slices"]}, file)
    return file.name


def log_ratios(cases, constants, folder):
    """Of modelled to measured time."""
    files = [slice_file(case.device, tuple(constants.items()), folder) for case in cases]
    return np.log(list(map(predict, cases, files))) - np.log([case.seconds for case in cases])


def fit(cases, nominal, folder, rounds=4, step=0.1):
    """Gauss-Newton on the constants' logarithms, reweighted towards the least absolute error.

    The slopes are those at the nominal constants, so all the folds share their estimates.
    """
    if not cases:
        return nominal
    point = origin = np.log(list(nominal.values()))
    most = np.log([MOST_SHARE if name in SHARE_PULLS else math.inf for name in nominal])
    pulls = np.array([SHARE_PULLS.get(name, PULL) for name in nominal])

    def errors(point):
        return log_ratios(cases, dict(zip(nominal, np.exp(point), strict=True)), folder)

    lower = np.array([errors(origin - step * axis) for axis in np.eye(len(origin))])
    slopes = (errors(origin) - lower).T / step
    for _ in range(rounds):
        here, move = errors(point), np.zeros_like(point)
        for _ in range(30):
            weighted = slopes.T / np.maximum(abs(here + slopes @ move), 0.02)
            held = (point + move >= most) * 1e6  # A share stops at its limit.
            wanted = (
                pulls * (origin - point) + held * np.where(held, most - point, 0) - weighted @ here
            )
            move = np.linalg.solve(weighted @ slopes + np.diag(pulls + held), wanted)
        point = np.minimum(point + np.clip(move, -0.5, 0.5), most)
    return dict(zip(nominal, np.exp(point), strict=True))


def cross_validate(cases, nominal, folder):
    families = list(dict.fromkeys(case.family for case in cases))
    folds = np.array([families.index(case.family) % FOLDS for case in cases])
    ratios = np.zeros(len(cases))
    for fold in set(folds):
        kept = [case for case, at in zip(cases, folds, strict=True) if at != fold]
        held = [case for case, at in zip(cases, folds, strict=True) if at == fold]
        ratios[folds == fold] = log_ratios(held, fit(kept, nominal, folder), folder)
    return ratios


def print_scores(errors):
    """`errors` maps a kind and a chip to pairs: held out, and as built. Returns whether all met."""
    line = "{:<16}{:<6}{:>5}{:>10.1f}%{:>10.1f}%".format
    print("\nMean absolute error\nKind            Chip   Rows   Held out   As built")
    for (kind, chip), pairs in sorted(errors.items()):
        print(line(kind, chip, len(pairs), *np.mean(pairs, 0)))
    all_met = True
    for name, (kinds, target) in TARGETS.items():
        pairs = [pair for (kind, _), listed in errors.items() if kind in kinds for pair in listed]
        if pairs:
            met = np.mean(pairs, 0)[0] < target
            verdict = f"  target {target}%: {'met' if met else 'MISSED'}"
            print(line(name, "all", len(pairs), *np.mean(pairs, 0)) + verdict)
            all_met &= met
    return all_met


def main():
    by_chip, errors = defaultdict(list), defaultdict(list)
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        for case in make_cases(read_rows(__doc__)):
            case.program = stack.enter_context(parsed(case.program))
            by_chip[case.chip].append(case)
        print("Constants fitted on all rows, for src/tpu/chip.c")
        for chip, cases in sorted(by_chip.items()):
            nominal = nominal_constants(describe(cases[0].device)["chip"])
            fitted = ", ".join(f"{value:.3g}" for value in fit(cases, nominal, folder).values())
            print(f"  {chip:<4} {{{fitted}}}", flush=True)
            for case, ratio in zip(cases, cross_validate(cases, nominal, folder), strict=True):
                ratios = np.array([math.exp(ratio), predict(case, case.device) / case.seconds])
                errors[case.kind, chip].append(100 * abs(ratios - 1))
    sys.exit(0 if print_scores(errors) else 1)


if __name__ == "__main__":
    main()
