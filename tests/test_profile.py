"""Traces, held to the rules of the Trace Event Format, and the steps that `bench` prints."""

import json
import os
import re
from decimal import Decimal

from command import ROOT, refuse, succeed

TRANSFORMER = ROOT / "examples" / "transformer.mlir"

ALL_REDUCE = r"""HloModule m, replica_count=2
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY e {
  x = f32[1000] parameter(0)
  y = f32[1000] negate(x), metadata={source_file="</script>\"é\n.py" source_line=5}
  ROOT z = f32[1000] all-reduce(y), replica_groups={}, to_apply=add
}"""


def read_events(path):
    events = json.loads(path.read_text(), parse_float=Decimal)["traceEvents"]
    open_ends = {}
    for event in events:
        if event["ph"] != "X":
            continue
        ends = open_ends.setdefault((event["pid"], event["tid"]), [])
        while ends and ends[-1] <= event["ts"]:
            ends.pop()
        assert not ends or event["ts"] + event["dur"] <= ends[-1], "spans must nest"
        ends.append(event["ts"] + event["dur"])
    return events


def of_kind(events, category):
    return [event for event in events if event.get("cat") == category]


def test_a_run_has_steps_transfers_and_memory(tmp_path):
    succeed("run", TRANSFORMER, "--random", "--profile", tmp_path / "trace")
    events = read_events(tmp_path / "trace")
    (run,) = of_kind(events, "run")
    steps = of_kind(events, "step")
    assert all(run["ts"] <= step["ts"] <= run["ts"] + run["dur"] for step in steps)
    lines = TRANSFORMER.read_text().splitlines()
    dots = [step["args"] for step in steps if step["name"] == "dot"]
    assert dots
    assert all("dot_general" in lines[int(dot["source"].split(":")[-2]) - 1] for dot in dots)
    assert max(max(event["args"].values()) for event in of_kind(events, "level")) > 1e6


def test_collectives_devices_and_odd_names(tmp_path):
    variables = {"SYSTOLIC_PROFILE": str(tmp_path / "trace-%p")}
    succeed(
        "run", "-", "--random", "--device", "host-2", input=ALL_REDUCE, env=os.environ | variables
    )
    (path,) = tmp_path.glob("trace-[0-9]*")
    events = read_events(path)
    (collective,) = of_kind(events, "collective")
    assert collective["args"]["bytes"] == 4000
    assert of_kind(events, "transfer")
    negations = [step["args"] for step in of_kind(events, "step") if step["name"] == "negate"]
    assert sorted(step["device"] for step in negations) == [0, 1]
    assert negations[0]["source"] == '</script>"é\n.py:5:0'


def test_a_trace_that_cannot_be_written_is_an_error(tmp_path):
    path = str(tmp_path / "missing" / "trace")
    assert "cannot write" in refuse("run", TRANSFORMER, "--random", "--profile", path)
    assert "SYSTOLIC_PROFILE" in refuse("devices", env=os.environ | {"SYSTOLIC_PROFILE": path})


def test_bench_lists_the_costliest_steps():
    report = succeed("bench", TRANSFORMER, "--time", 0.01)
    shares = re.findall(r"^ +\d+ +(\d+)% .*% .*transformer.mlir:\d+", report, re.MULTILINE)
    assert shares
    assert shares == sorted(shares, key=int, reverse=True)
    assert "peak" not in succeed("bench", TRANSFORMER, "--time", 0.01, "--no-steps")
