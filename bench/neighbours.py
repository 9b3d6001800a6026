"""Times eight processes together, against the same eight in turn: neighbours.py PATH_OF_COMMAND"""

import subprocess
import sys
import tempfile
import time

PROCESSES = 8
PRODUCT = "dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
# A loop of steps that the pool shares out: the side of the matrix, the step, and the trips.
CASES = {
    "short steps": (128, "sine(x)", 20_000),
    "long steps": (512, PRODUCT, 80),
}


def loop(side: int, step: str, trips: int) -> str:
    matrix = f"f32[{side},{side}]"
    state = f"(s32[], {matrix})"
    return f"""HloModule loop
test {{
  s = {state} parameter(0)
  i = s32[] get-tuple-element(s), index=0
  n = s32[] constant({trips})
  ROOT more = pred[] compare(i, n), direction=LT
}}
body {{
  s = {state} parameter(0)
  i = s32[] get-tuple-element(s), index=0
  x = {matrix} get-tuple-element(s), index=1
  one = s32[] constant(1)
  j = s32[] add(i, one)
  y = {matrix} {step}
  ROOT next = {state} tuple(j, y)
}}
ENTRY main {{
  zero = s32[] constant(0)
  x = {matrix} parameter(0)
  s = {state} tuple(zero, x)
  ROOT w = {state} while(s), condition=test, body=body
}}"""


def seconds(command: list[str], at_once: int) -> float:
    start = time.perf_counter()
    for _ in range(PROCESSES // at_once):
        running = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(at_once)]
        if any(process.wait() for process in running):
            sys.exit("a run failed")
    return time.perf_counter() - start


def main() -> None:
    for name, case in CASES.items():
        with tempfile.NamedTemporaryFile("w", suffix=".hlo") as program:
            print(loop(*case), file=program, flush=True)
            command = [sys.argv[1], "run", program.name, "--random"]
            in_turn, together = seconds(command, 1), seconds(command, PROCESSES)
        print(
            f"{name}: {in_turn:.2f} s in turn, {together:.2f} s together: {together / in_turn:.2f}x"
        )


if __name__ == "__main__":
    main()
