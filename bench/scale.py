#!/usr/bin/env python3
"""Reports on a generated trace of 1,024 ranks, here and on a local Dask cluster, and on a tenth of it.

Needs DuckDB and Dask's `distributed` in the Python that runs it. Ends with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from local_dask import local_cluster

BENCH = Path(__file__).resolve().parent
MOST_MIB, MOST_GROWTH = 1024, 12


@dataclass
class Run:
    output: bytes
    wall_s: float
    cpu_s: float
    peak_mib: float


def measure(*command: str | Path) -> Run:
    # `report --scheduler` must find this Python's Dask.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    began = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env={**os.environ, "PATH": path}) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"error: {' '.join(map(str, command))} failed")
    return Run(output, time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def generate(trace: Path, events: int, hosts: int) -> int:
    """In another process, since a child's peak memory starts from its parent's."""
    run = measure(sys.executable, BENCH / "big_trace.py", trace, f"--events={events}", f"--hosts={hosts}")
    print(f"Generated {int(run.output):,} events in {run.wall_s:.0f} s", file=sys.stderr)
    return int(run.output)


def median_wall_s(runs: list[Run]) -> float:
    return statistics.median(run.wall_s for run in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wakeline", type=Path, default=BENCH.parent / "target/release/wakeline")
    parser.add_argument("--events", type=int, default=100_000_000)
    parser.add_argument("--hosts", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.rounds < 1 or options.events < 10:
        parser.error("--rounds must be at least 1, and --events at least 10")
    if not options.wakeline.is_file():
        parser.error(f"{options.wakeline} is missing; build it with `cargo build --release`")

    report, cores = (options.wakeline.resolve(), "report", "--json"), len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory(prefix="wakeline-scale-") as folder:
        tenth, whole = Path(folder, "tenth"), Path(folder, "whole")
        few = generate(tenth, options.events // 10, options.hosts)
        events = generate(whole, options.events, options.hosts)
        megabytes = sum(part.stat().st_size for part in whole.glob("*/*")) / 1e6
        small, large = [], []
        for _ in range(options.rounds):
            small.append(measure(*report, tenth))
            large.append(measure(*report, whole))
        with local_cluster(workers=cores) as cluster:
            on_dask = measure(*report, whole, "--scheduler", cluster.address)

    print(
        f"1,024 ranks on {options.hosts} hosts, {megabytes:,.0f} MB; {cores} cores, {options.rounds} rounds\n"
    )
    print("| Report | Events | Wall time, s | CPU, s | Peak, MiB |\n| --- | --- | --- | --- | --- |")
    for count, runs in [(few, small), (events, large)]:
        cpu_s, peak_mib = statistics.median(run.cpu_s for run in runs), max(run.peak_mib for run in runs)
        print(f"| local | {count:,} | {median_wall_s(runs):.2f} | {cpu_s:.2f} | {peak_mib:.0f} |")
    print(f"| Dask, {cores} workers | {events:,} | {on_dask.wall_s:.2f} | | |\n")

    growth, peak_mib = median_wall_s(large) / median_wall_s(small), max(run.peak_mib for run in large)
    targets = {
        "The report counts every event": json.loads(on_dask.output)["events"] == events,
        "The reports are equal to the byte": all(run.output == on_dask.output for run in large),
        f"Peak of {peak_mib:.0f} MiB, under {MOST_MIB}": peak_mib < MOST_MIB,
        f"{growth:.1f} times as long as a tenth, at most {MOST_GROWTH}": growth <= MOST_GROWTH,
    }
    for target, is_met in targets.items():
        print(f"- {target}: {'met' if is_met else 'MISSED'}")
    sys.exit(not all(targets.values()))


if __name__ == "__main__":
    main()
