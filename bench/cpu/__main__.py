"""Installs the tracers, runs the schedule and prints the report."""

from __future__ import annotations

import argparse
import json
import os
import signal
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from . import machine, report
from .commands import BUILD, Failure
from .figures import Results
from .measure import measure, prepare
from .options import parse
from .schedule import schedule
from .tracers import BASELINE, OURS, all_tracers
from .tracers.base import Tracer
from .workloads import WORKLOADS


def install(options: argparse.Namespace, scratch: Path) -> tuple[list[Tracer], list[str]]:
    """Gives the tracers that work here, and a line about each that was asked for."""
    ready, lines = [], []
    workloads = [row for row in WORKLOADS if row.name in options.workloads]
    for tracer in all_tracers(options.wakeline):
        if tracer.name not in (BASELINE, *options.tracers) or not any(map(tracer.can_trace, workloads)):
            continue
        try:
            if version := tracer.install(scratch):
                lines.append(f"{tracer.name} {version}")
            ready.append(tracer)
        except Failure as reason:
            if tracer.name.startswith(OURS):
                raise
            lines.append(f"{tracer.name} **skipped**: {reason}")
            print(lines[-1], file=sys.stderr)
    return ready, lines


def benchmark(options: argparse.Namespace, scratch: Path) -> int:
    facts = [machine.describe(scratch)]
    tracers, versions = install(options, scratch)
    facts += [*versions, f"rounds: {options.rounds}, scale: {options.scale:g}"]
    workloads = [row.scaled(options.scale) for row in WORKLOADS if row.name in options.workloads]
    for workload in workloads:
        prepare(workload, scratch)
    # Or the build and the workloads' files are written back during the first round.
    os.sync()

    results = Results([])
    plan = list(schedule(workloads, tracers, options.rounds))
    for position, (round, workload, tracer) in enumerate(plan, 1):
        run = measure(workload, tracer, round, scratch)
        results.runs.append(run)
        print(f"[{position}/{len(plan)}] {workload.name}, {tracer.name} {run.fault or ''}", file=sys.stderr)

    (BUILD / "runs.json").write_text(json.dumps([asdict(run) for run in results.runs], indent=1))
    print("## Machine and versions\n", *(f"- {fact}" for fact in facts), "", sep="\n")
    print(report.render(workloads, [tracer.name for tracer in tracers], results))
    return int(any(not run.readings or (run.fault and run.tracer.startswith(OURS)) for run in results.runs))


def main() -> int:
    options = parse()
    # Unwind as for Ctrl-C, which stops the daemon and removes the scratch files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="wakeline-bench-") as scratch:
            return benchmark(options, Path(scratch).resolve())
    except Failure as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


sys.exit(main())
