"""Lays results out as Markdown tables."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .figures import METRICS, Results, Spread
from .targets import TARGETS, Target, judge
from .tracers import BASELINE, FLOOR, OURS, READERS, SHUT
from .workloads import Workload


def table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    cells = [[" ".join(cell.replace("|", r"\|").split()) for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def ratio(value: float) -> str:
    return f"1/{number(1 / value)}" if 0 < value <= 0.5 else number(value)


def with_spread(spread: Spread, show: Callable[[float], str] = number) -> str:
    if show(spread.low) == show(spread.high):
        return show(spread.middle)
    return f"{show(spread.middle)} ({show(spread.low)} to {show(spread.high)})"


def completeness(workload: Workload, tracer: str, results: Results) -> str:
    if fault := results.fault(workload.name, tracer):
        return f"**{fault}**"
    if tracer == SHUT:
        return "none, as asked"
    if tracer in (BASELINE, FLOOR) or workload.sampled:
        return ""
    return f"all {workload.events:,}" if workload.turn else "none, as is right"


def costs(workloads: Sequence[Workload], tracers: Sequence[str], results: Results) -> str:
    keys = [key for key in METRICS if key not in ("collector", "read", "error")]
    rows = []
    for workload in workloads:
        for tracer in tracers:
            if not results.of(workload.name, tracer):
                continue
            row = [workload.name, tracer]
            for key in keys:
                values = results.figures(workload.name, tracer, key).values()
                cell = with_spread(Spread.of(values)) if values else ""
                added = METRICS[key].added and tracer != BASELINE
                row.append(f"+{cell}" if added and cell[:1].isdigit() else cell)
            rows.append([*row, completeness(workload, tracer, results)])
    titles = [f"{METRICS[key].title}, {METRICS[key].unit}" for key in keys]
    return table(["Workload", "Tracer", *titles, "Events recorded"], rows)


def soaks(workloads: Sequence[Workload], results: Results) -> str:
    keys = ["collector", "memory", "stall"]
    rows = []
    for workload in workloads:
        for run in results.of(workload.name, OURS):
            cells = [number(run.readings[key]) if key in run.readings else "" for key in keys]
            rows.append([workload.name, *cells, completeness(workload, OURS, results)])
    titles = [f"{METRICS[key].title}, {METRICS[key].unit}" for key in keys]
    return table(["Workload", *titles, "Events recorded"], rows)


def reads(workloads: Sequence[Workload], results: Results) -> str:
    rows = []
    for workload in workloads:
        for tracer, idle in READERS.items():
            if results.of(workload.name, tracer):
                values = results.figures(workload.name, tracer, "read").values()
                fault = results.fault(workload.name, tracer) or results.fault(workload.name, idle)
                cell = with_spread(Spread.of(values)) if values else ""
                rows.append([workload.name, tracer, cell, f"**{fault}**" if fault else ""])
    return table(["Workload", "Reader", f"{METRICS['read'].title}, {METRICS['read'].unit}", "Fault"], rows)


def target_row(target: Target, results: Results) -> list[str]:
    metric = METRICS[target.metric]
    spread, verdict = judge(target, results)
    show = ratio if target.tracer else number
    scale = f"of {target.on or target.tracer}" if target.tracer else "%" if target.percent else metric.unit
    title = f"{metric.title}, added" if metric.added else metric.title
    title += "" if target.of == OURS else f" by {target.of}"
    measured = with_spread(spread, show) if spread else ""
    return [title, target.workload, f"{show(target.limit)} {scale}", measured, verdict]


def distances(workloads: Sequence[Workload], results: Results) -> list[list[str]]:
    rows = []
    for workload in workloads:
        floor, ours = (results.figures(workload.name, tracer, "loop").values() for tracer in (FLOOR, OURS))
        if floor and ours:
            least, own = Spread.of(floor), Spread.of(ours)
            rows.append(
                [workload.name, with_spread(least), with_spread(own), number(own.middle - least.middle)]
            )
    return rows


def render(workloads: Sequence[Workload], tracers: Sequence[str], results: Results) -> str:
    sections = []
    if repeated := [workload for workload in workloads if not workload.soak and not workload.counted]:
        sections += [
            "## Costs",
            "Median of the rounds, with quartiles. Nanoseconds and bytes are for one event;"
            " + is the increase over untraced. A tracer has no row for a workload that it cannot trace.",
            costs(repeated, tracers, results),
        ]
    if counted := [workload for workload in workloads if workload.counted]:
        sections += ["## Reading counters at a region's end", reads(counted, results)]
    if any(tracer.startswith(OURS) for tracer in tracers):
        if soaked := [workload for workload in workloads if workload.soak]:
            sections += ["## Wakeline on long runs", soaks(soaked, results)]
        if rows := distances(workloads, results):
            head = ["Workload", "Two clock reads and a store, ns", "Wakeline, ns", "Distance, ns"]
            sections += ["## The floor", table(head, rows)]
        chosen = {workload.name for workload in workloads}
        if rows := [target_row(target, results) for target in TARGETS if target.workload in chosen]:
            sections += ["## Targets", table(["Figure", "Workload", "At most", "Wakeline", "Verdict"], rows)]
    return "\n\n".join(sections)
