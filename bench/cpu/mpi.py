"""What tracing adds to an MPI call."""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from . import machine
from .commands import ROOT, SOURCES, Failure, Words, output
from .figures import Spread
from .targets import verdict
from .tracers.wakeline import ensure_no_loss, select

LAUNCHERS = {"openmpi": ["mpirun.openmpi", "--allow-run-as-root"], "mpich": ["mpirun.mpich"]}
PAIR = "region pair"
MAX_PAIRS_A_CALL = 2


def traced(wakeline: Path, scratch: Path, command: Words) -> tuple[str, int]:
    """Gives what the command printed, and how many calls of MPI's its trace has."""
    trace = scratch / "trace"
    shutil.rmtree(trace, ignore_errors=True)
    printed = output(wakeline, "run", "-o", trace, "--", *command, cwd=scratch)
    ensure_no_loss(trace)
    [(calls,)] = select(trace, "calls", "select sum(count) from calls where api = 'mpi'")
    return printed, calls or 0


def row(case: str, spread: Spread, unit: str, limit: float) -> str:
    measured = f"{spread.middle:.1f}{unit} ({spread.low:.1f} to {spread.high:.1f})"
    return f"| {case} | {measured} | {limit:.1f}{unit} | {verdict(spread, limit)} |"


def calls(options: argparse.Namespace, scratch: Path, library: str) -> Iterator[str]:
    program = scratch / library
    output(
        f"mpicc.{library}",
        "-O2",
        "-g",
        f"-I{ROOT / 'include'}",
        SOURCES / "messages.c",
        "-o",
        program,
        "-ldl",
    )
    command = [*LAUNCHERS[library], "-n", "1", str(program), str(options.batches)]
    printed, recorded = traced(options.wakeline, scratch, command)
    added, made = defaultdict(list), len(["MPI_Init", "MPI_Finalize"])
    for case, count, ns in (line.split("\t") for line in printed.splitlines()):
        added[case].append(float(ns))
        made += int(count)
    if recorded != made:
        raise Failure(f"the trace has {recorded} of {made} calls")
    limit = MAX_PAIRS_A_CALL * Spread.of(added.pop(PAIR)).middle
    for case, values in added.items():
        yield row(f"{library}: {case}", Spread.of(values), " ns", limit)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run mpi", description=__doc__)
    parser.add_argument("--batches", type=int, default=21, help="of each kind of call (default: %(default)s)")
    parser.add_argument("--wakeline", type=Path, metavar="FILE", default=ROOT / "target/release/wakeline")
    options = parser.parse_args()
    if options.batches < 1:
        parser.error("--batches must be above 0")
    options.wakeline = options.wakeline.resolve()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        print(f"{machine.describe(scratch)}\n")
        print("| Case | Added (quartiles) | Limit | Verdict |\n|---|---|---|---|")
        for library in LAUNCHERS:
            is_installed = shutil.which(f"mpicc.{library}")
            rows = (
                calls(options, scratch, library) if is_installed else [f"| {library} | | | not installed |"]
            )
            print(*rows, sep="\n", flush=True)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"error: {failure}")
