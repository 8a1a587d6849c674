"""Builds a workload for a tracer, runs it once, and checks the trace."""

from __future__ import annotations

import json
import tempfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from .commands import BUILD, SOURCES, Failure, compile_c, output
from .tracers.base import Contents, Tracer
from .workloads import Workload


@dataclass
class Run:
    workload: str
    tracer: str
    round: int
    # By the keys of `figures.METRICS`. Empty if the run failed.
    readings: dict[str, float] = field(default_factory=dict)
    # CPU time of one untraced control call in this run, if the workload makes any.
    control_ns: float = 0
    # Why this run is not a whole recording of the workload.
    fault: str | None = None


@cache
def build(source: Path, tracer: Tracer | None = None) -> Path:
    if tracer is None:
        return compile_c(source, BUILD / source.stem)
    return compile_c(source, BUILD / f"{source.stem}-{tracer.name}", tracer.region_flags())


def command(workload: Workload, arguments: str, data: Path, tracer: Tracer | None = None) -> list[str]:
    has_regions = workload.program in ("regions", "counted")
    program = build(SOURCES / f"{workload.program}.c", tracer if has_regions else None)
    return [str(program), *(word.format(data=data, loops=workload.loops) for word in arguments.split())]


def prepare(workload: Workload, scratch: Path) -> None:
    data = scratch / workload.name
    data.mkdir()
    if workload.setup:
        output(*command(workload, workload.setup, data))


def fault_in(contents: Contents, workload: Workload) -> str | None:
    faults = [
        f"has {contents.events[name]:,} of {count:,} {name}"
        for name, count in workload.expected.items()
        if contents.events[name] != count
    ]
    if workload.sampled and not contents.samples:
        faults.append("has no samples")
    if not workload.turn:
        faults += [f"has {count:,} {name}, and should have none" for name, count in contents.events.items()]
    return ", ".join(faults + [f"reports loss ({loss})" for loss in contents.losses]) or None


def measure(workload: Workload, tracer: Tracer, round: int, scratch: Path) -> Run:
    run = Run(workload.name, tracer.name, round)
    data = scratch / workload.name
    # Each trace is deleted at once, so that writing it back to disk does not slow the next run.
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        folder = Path(name)
        trace, usage = folder / "trace", folder / "usage.json"
        try:
            account = build(Path(__file__).with_name("account.c"))
            words = command(workload, workload.arguments, data, tracer)
            with tracer.recording(workload, trace) as launch:
                printed = output(*launch.enter, account, usage, *launch.prefix, *words, cwd=folder)
            program, job = json.loads(printed), json.loads(usage.read_text())
            contents = tracer.read(workload, trace, data)
        except (Failure, json.JSONDecodeError) as error:
            run.fault = f"failed: {error}"
            return run
        trace_bytes = sum(file.stat().st_size for file in trace.rglob("*") if file.is_file())

    run.readings = {
        "loop": program["cpu_ns_per_op"],
        "wall": program["ns_per_op"],
        "job": (job["cpu_ns"] + launch.daemon_cpu_ns - program["control_cpu_ns"]) / workload.events,
        "memory": program["peak_kib"] / 1024,
    }
    if program["control_calls"]:
        run.control_ns = program["control_cpu_ns"] / program["control_calls"]
    if program["stall_us"]:
        run.readings["stall"] = program["stall_us"] / 1000
    if workload.soak:
        run.readings["collector"] = job["peak_kib"] / 1024
    if contents:
        run.fault = fault_in(contents, workload)
        run.readings["estimate"] = contents.estimate_s * 1e9 / workload.events
        # Over what it holds, so that missing events does not make a trace look compact.
        if recorded := sum(contents.events[name] for name in workload.turn) or contents.samples:
            run.readings["bytes"] = (trace_bytes - contents.other_bytes) / recorded
    return run
