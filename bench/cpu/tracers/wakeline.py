"""Wakeline with default settings. Its traces are read by DuckDB, which shares no code with it."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import duckdb

from ..commands import ROOT, Failure, Words, output
from ..workloads import Workload
from .base import FAST_RATE, Contents, Tracer

# For each program: the table, and a query that gives names and counts.
IO = ("io", "select name, count(*) from io where finished and starts_with(path, '{data}/') group by 1")
REGIONS = ("regions", "select name, count(*) from regions where finished group by 1")
QUERIES = {
    "smallio": IO,
    "metastorm": IO,
    "buffered": IO,
    "regions": REGIONS,
    "counted": REGIONS,
    "locks": ("calls", "select name, count(*) from calls where name like 'pthread_mutex%' group by 1"),
    "recurse": ("samples", "select 'sample', count(*) from samples"),
    # A child has one image from its fork and one from its exec.
    "spawn": (
        "processes",
        "select 'child', count(*) from (select pid from processes group by 1 having count(*) = 2)",
    ),
}
# The same as in counted.c.
COUNTERS = ("page-faults", "task-clock", "minor-faults")
LOSSES = "select distinct code from diagnostics where severity = 'loss' order by 1"


def select(trace: Path, table: str, query: str) -> list[tuple[Any, ...]]:
    try:
        with duckdb.connect() as database:
            database.execute("set enable_progress_bar = false")
            database.read_parquet(str(trace / table / "*.parquet")).create_view(table)
            return database.sql(query).fetchall()
    except duckdb.Error as error:
        raise Failure(f"DuckDB cannot read the trace: {error}") from error


def ensure_no_loss(trace: Path) -> None:
    if losses := select(trace, "diagnostics", LOSSES):
        raise Failure(f"Wakeline did not record every event: {losses}")


class Wakeline(Tracer):
    name = "wakeline"
    flags: tuple[str, ...] = ()

    def __init__(self, ready: Path | None) -> None:
        self.must_build = ready is None
        self.executable = (ready or ROOT / "target/release/wakeline").resolve()

    def install(self, scratch: Path) -> str:
        if self.must_build:
            if not shutil.which("cargo"):
                raise Failure("there is no cargo: install Rust, or name an executable with --wakeline")
            build = ["cargo", "build", "--release", "--target-dir", "target"]
            if subprocess.run(build, cwd=ROOT, stdout=sys.stderr).returncode:
                raise Failure("`cargo build --release` failed")
        return output(self.executable, "--version").strip().removeprefix("wakeline ")

    def region_flags(self) -> Words:
        return ["-DAPI_WAKELINE", f"-I{ROOT / 'include'}"]

    def can_trace(self, workload: Workload) -> bool:
        return not workload.counted

    def prefix(self, workload: Workload, trace: Path) -> Words:
        return [self.executable, "run", "-o", trace, *self.flags, "--"]

    def read(self, workload: Workload, trace: Path, data: Path) -> Contents | None:
        table, query = QUERIES[workload.program]
        events = Counter(dict(select(trace, table, query.format(data=str(data).replace("'", "''")))))
        losses = [code for (code,) in select(trace, "diagnostics", LOSSES)]
        # Telemetry grows with time just as samples do, and would pass for part of their size.
        telemetry = trace.glob("counters/*") if workload.sampled else ()
        other_bytes = sum(file.stat().st_size for file in telemetry)
        report = "{}" if workload.soak else output(self.executable, "report", "--json", trace)
        return Contents(
            events, losses, events.pop("sample", 0), other_bytes, json.loads(report).get("overhead_s", 0)
        )


class FastWakeline(Wakeline):
    """Sampling as often as perf does."""

    name = "wakeline-1khz"
    flags = ("--sample-rate", str(FAST_RATE))

    def can_trace(self, workload: Workload) -> bool:
        return workload.sampled


class CountingWakeline(Wakeline):
    """Reading counters at each interval."""

    name = "wakeline-counters"
    flags: tuple[str, ...] = ("--counters", ",".join(COUNTERS))

    def can_trace(self, workload: Workload) -> bool:
        return workload.counted


class RegionCountingWakeline(CountingWakeline):
    """And at both ends of each region."""

    name = "wakeline-region-counters"
    flags = (*CountingWakeline.flags, "--region-counters=on")

    def read(self, workload: Workload, trace: Path, data: Path) -> Contents | None:
        query = "select name, count(value) from counters where scope = 'region' group by 1"
        readings, regions = Counter(dict(select(trace, "counters", query))), workload.events
        if short := [f"{readings[name]:,} of {name}" for name in COUNTERS if readings[name] != regions]:
            raise Failure(f"its {regions:,} regions have these readings: {', '.join(short)}")
        return super().read(workload, trace, data)


class ShutWakeline(Wakeline):
    """With the gate shut from the start."""

    name = "wakeline-off"
    flags = ("--start", "off")

    def can_trace(self, workload: Workload) -> bool:
        return not workload.soak and workload.program not in ("spawn", "counted") and not workload.sampled

    def read(self, workload: Workload, trace: Path, data: Path) -> Contents | None:
        contents = super().read(workload, trace, data)
        if contents and contents.events:
            raise Failure(f"it recorded {dict(contents.events)} while it was off")
        return None
