"""Turns runs into figures. bench/README.md gives the reasons for the method."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

from .measure import Run
from .tracers import BASELINE, READERS


@dataclass(frozen=True)
class Metric:
    title: str
    unit: str
    # Given as the increase over the untraced run of the same round.
    added: bool = False
    # Corrected by the control calls for how fast the machine was in each of the two runs.
    controlled: bool = False


METRICS = {
    "loop": Metric("CPU in the loop", "ns", added=True, controlled=True),
    "wall": Metric("Wall time in the loop", "ns", added=True),
    "job": Metric("CPU of the whole job", "ns", added=True, controlled=True),
    "bytes": Metric("Trace size", "B"),
    "memory": Metric("Program's peak", "MiB", added=True),
    "stall": Metric("Longest stall", "ms"),
    "collector": Metric("Collector's peak", "MiB"),
    "read": Metric("CPU to read a group", "ns"),
    "error": Metric("The factor by which `report` misjudges the cost", "times"),
}


@dataclass(frozen=True)
class Spread:
    """A median and its quartiles."""

    low: float
    middle: float
    high: float

    @staticmethod
    def of(values: Iterable[float]) -> Spread:
        ordered = sorted(values)
        outer = max(0, (len(ordered) + 1) // 4 - 1)
        return Spread(ordered[outer], median(ordered), ordered[-1 - outer])


@dataclass
class Results:
    runs: list[Run]

    def of(self, workload: str, tracer: str) -> list[Run]:
        return [run for run in self.runs if (run.workload, run.tracer) == (workload, tracer)]

    def fault(self, workload: str, tracer: str) -> str | None:
        runs = self.of(workload, tracer)
        faults = [run.fault for run in runs if run.fault]
        return f"{faults[0]} ({len(faults)} of {len(runs)} runs)" if faults else None

    def slowdowns(self, workload: str, tracer: str, metric: str) -> dict[int, float]:
        """What the tracer adds in each round, in percent of that round's baseline."""
        baseline = self.figures(workload, BASELINE, metric)
        added = self.figures(workload, tracer, metric)
        return {round: 100 * value / baseline[round] for round, value in added.items()}

    def read_costs(self, workload: str, tracer: str) -> dict[int, float]:
        """What reading adds to one end of a region, at the speed of that round's untraced system call."""
        reading, idle, baseline = (
            {run.round: run for run in self.of(workload, name) if run.readings}
            for name in (tracer, READERS[tracer], BASELINE)
        )
        # The run that reads nothing makes no system call in its loop, and so needs no correction.
        return {
            round: run.readings["loop"]
            - idle[round].readings["loop"]
            - run.control_ns
            + baseline[round].control_ns
            for round, run in reading.items()
            if round in idle and round in baseline
        }

    def misestimates(self, workload: str, tracer: str) -> dict[int, float]:
        measured = self.figures(workload, tracer, "loop")
        estimated = {run.round: run.readings["estimate"] for run in self.of(workload, tracer) if run.readings}
        pairs = {round: sorted([cost, estimated[round]]) for round, cost in measured.items()}
        return {round: high / low if low > 0 else math.inf for round, (low, high) in pairs.items()}

    def figures(self, workload: str, tracer: str, metric: str) -> dict[int, float]:
        """One value for each round, less that round's baseline if the metric is an added one."""
        if metric == "read":
            return self.read_costs(workload, tracer)
        if metric == "error":
            return self.misestimates(workload, tracer)
        runs = [run for run in self.of(workload, tracer) if metric in run.readings]
        if tracer == BASELINE or not METRICS[metric].added:
            return {run.round: run.readings[metric] for run in runs}

        def level(run: Run) -> float:
            return run.readings[metric] - (run.control_ns if METRICS[metric].controlled else 0)

        baseline = {run.round: level(run) for run in self.of(workload, BASELINE) if metric in run.readings}
        return {run.round: level(run) - baseline[run.round] for run in runs if run.round in baseline}
