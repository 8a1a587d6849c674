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


SEQUENTIAL = ("smallio", "smallio-2t")
SMALLIO = (*SEQUENTIAL, "random", "random-2t")
MOST_MISESTIMATE = 2
PEERS = {"dftracer": 1 / 60, "uftrace": 1 / 4, "lttng": 1 / 4}
TARGETS = [
    *(Target(workload, "loop", limit, peer) for workload in SEQUENTIAL for peer, limit in PEERS.items()),
    *(Target(workload, "job", 1 / 25, "dftracer") for workload in SEQUENTIAL),
    Target("metastorm", "job", 1 / 10, "dftracer"),
    Target("regions", "loop", 1 / 2, "uftrace"),
    Target("smallio", "bytes", 1 / 3, "dftracer"),
    Target("random", "bytes", 1 / 2, "dftracer"),
    Target("spawn", "loop", 1 / 25, "dftracer"),
    *(Target(workload, "stall", 1 / 50, "dftracer") for workload in SEQUENTIAL),
    *(
        Target(workload, "error", MOST_MISESTIMATE)
        for workload in ("smallio", "metastorm", "regions", "spawn")
    ),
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


def verdict(spread: Spread, limit: float) -> str:
    noise = ", within the noise" if spread.low <= limit < spread.high else ""
    return ("met" if spread.middle <= limit else "**missed**") + noise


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
    judged = verdict(spread, target.limit)
    if target.tracer and results.fault(divisor_workload, target.tracer):
        judged += f"; not like for like, as {target.tracer} did not record every event"
    return spread, judged
