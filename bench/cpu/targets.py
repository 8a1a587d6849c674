"""The table of targets, and how each is judged."""

from __future__ import annotations

import math
from dataclasses import dataclass

from .figures import Results, Spread
from .tracers import FAST, OURS, READERS, REGION_COUNTING, SHUT


@dataclass(frozen=True)
class Target:
    workload: str
    metric: str
    limit: float
    # The limit is on Wakeline's figure divided by this tracer's. With None it is on the figure itself.
    tracer: str | None = None
    # Where the divisor comes from, if not the same workload.
    on: str | None = None
    # Whose figure it is.
    of: str = OURS
    # The limit is in percent of the untraced run's figure.
    percent: bool = False


SMALLIO = ("smallio", "smallio-2t", "random", "random-2t")
TARGETS = [
    *(Target(workload, "loop", 1 / 30, "dftracer") for workload in SMALLIO),
    *(Target(workload, "job", 1 / 12, "dftracer") for workload in SMALLIO),
    *(Target(workload, "bytes", 1 / 2, "dftracer") for workload in ("smallio", "random")),
    Target("regions", "loop", 1, "uftrace"),
    *(Target(workload, "loop", 1 / 4, OURS, of=SHUT) for workload in ("smallio", "buffered", "regions")),
    *(Target(workload, "memory", 4) for workload in (*SMALLIO, "metastorm", "regions", "spawn")),
    *(Target(workload, "loop", 10) for workload in ("locks", "locks-threaded")),
    Target("recurse", "wall", 1.5, percent=True),
    Target("recurse", "job", 1 / 2, "perf", of=FAST),
    Target("recurse", "bytes", 100, of=FAST),
    Target("counted", "read", 1, "papi", of=REGION_COUNTING),
    Target("soak-short", "collector", 150),
    Target("soak-long", "collector", 150),
    # "Flat": ten times the events take at most a tenth more memory.
    Target("soak-long", "collector", 1.1, OURS, on="soak-short"),
]


def judge(target: Target, results: Results) -> tuple[Spread | None, str]:
    """Gives what was measured, and the verdict."""
    divisor_workload = target.on or target.workload
    own_workloads = [target.workload, *([divisor_workload] if target.tracer == OURS else [])]
    own_tracers = (READERS.get(target.of, OURS), target.of)
    if any(results.fault(workload, tracer) for workload in own_workloads for tracer in own_tracers):
        return None, "**missed**: Wakeline did not record every event"

    figures = results.slowdowns if target.percent else results.figures
    values = figures(target.workload, target.of, target.metric)
    if target.tracer:
        divisors = results.figures(divisor_workload, target.tracer, target.metric)
        # A round in which noise hid the peer's cost counts against us.
        values = {
            round: value / divisors[round] if divisors[round] > 0 else math.inf
            for round, value in values.items()
            if round in divisors
        }
    if not values:
        return None, "not measured"

    spread = Spread.of(values.values())
    verdict = "met" if spread.middle <= target.limit else "**missed**"
    if spread.low <= target.limit < spread.high:
        verdict += ", within the noise"
    if target.tracer and results.fault(divisor_workload, target.tracer):
        verdict += f"; not like for like, as {target.tracer} did not record every event"
    return spread, verdict
