"""Decides what runs when."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence

from .tracers.base import Tracer
from .workloads import Workload


def schedule(
    workloads: Sequence[Workload], tracers: Sequence[Tracer], rounds: int
) -> Iterator[tuple[int, Workload, Tracer]]:
    """A workload's runs stay together within a round, so that slow drift cancels in their differences."""
    repeated = [workload for workload in workloads if not workload.soak]
    for round in range(rounds):
        for workload in random.sample(repeated, len(repeated)):
            block = [tracer for tracer in tracers if tracer.can_trace(workload)]
            random.shuffle(block)
            yield from ((round, workload, tracer) for tracer in block)
    for workload in workloads:
        if workload.soak:
            yield from ((0, workload, tracer) for tracer in tracers if tracer.can_trace(workload))
