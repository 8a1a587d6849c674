"""What a Python region costs beside pydftracer's, and a C marker in a program that is not recorded."""

from __future__ import annotations

import argparse
import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

from . import machine
from .commands import ROOT, SOURCES, Failure, Words, compile_c, output
from .figures import Spread
from .mpi import row
from .tracers.base import Tracer
from .tracers.dftracer import DFTracer
from .tracers.wakeline import Wakeline
from .workloads import WORKLOADS

FORMS = {"context": "`with`", "decorator": "a decorator", "argument": "`with` and an argument"}
MAX_PERCENT_OF_PEER, MAX_IDLE_NS = 20, 2
REGIONS = next(workload for workload in WORKLOADS if workload.name == "regions")


def python(api: str, form: str, count: int) -> Words:
    return [f"PYTHONPATH={ROOT / 'python'}", sys.executable, SOURCES / "regions.py", api, form, str(count)]


def recorded_ns(tracer: Tracer, form: str, count: int, scratch: Path) -> float:
    trace = scratch / "trace"
    shutil.rmtree(trace, ignore_errors=True)
    command = ["env", *tracer.prefix(REGIONS, trace), "env", *python(tracer.name, form, count)]
    ns = float(output(*command, cwd=scratch))
    contents = tracer.read(REGIONS, trace, scratch)
    if (recorded := contents.events["work"] if contents else 0) != count:
        raise Failure(f"{tracer.name} recorded {recorded} of {count} regions")
    return ns


def python_row(options: argparse.Namespace, form: str, scratch: Path) -> str:
    costs: dict[Tracer, list[float]] = {Wakeline(options.wakeline): [], DFTracer(): []}
    for _ in range(options.rounds):
        for tracer in random.sample(list(costs), len(costs)):
            costs[tracer].append(recorded_ns(tracer, form, options.regions, scratch))
    ours, theirs = costs.values()
    idle = float(output("env", *python("wakeline", form, options.regions)))
    case = (
        f"Python, {FORMS[form]}: {Spread.of(ours).middle:.0f} ns ({idle:.0f} ns unrecorded), "
        f"against pydftracer's {Spread.of(theirs).middle:.0f} ns"
    )
    percents = [100 * one / other for one, other in zip(ours, theirs)]
    return row(case, Spread.of(percents), "%", MAX_PERCENT_OF_PEER)


def c_row(options: argparse.Namespace, scratch: Path) -> str:
    program = compile_c(SOURCES / "regions.c", scratch / "idle", ["-DAPI_WAKELINE", f"-I{ROOT / 'include'}"])
    runs = [json.loads(output(program, str(500 * options.regions))) for _ in range(options.rounds)]
    halves = [run["cpu_ns_per_op"] / 2 for run in runs]
    return row("A C marker, unrecorded, with its share of the loop", Spread.of(halves), " ns", MAX_IDLE_NS)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run markers", description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="default: %(default)s")
    parser.add_argument("--regions", type=int, default=100_000, help="in each run (default: %(default)s)")
    parser.add_argument("--wakeline", type=Path, metavar="FILE", default=ROOT / "target/release/wakeline")
    options = parser.parse_args()
    if min(options.rounds, options.regions) < 1:
        parser.error("--rounds and --regions must be above 0")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        print(f"{machine.describe(scratch)}, Python {sys.version.split()[0]}\n")
        print("| Case | Measured (quartiles) | Limit | Verdict |\n|---|---|---|---|")
        for form in FORMS:
            print(python_row(options, form, scratch), flush=True)
        print(c_row(options, scratch))


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"error: {failure}")
