"""What the benchmark asks of a tracer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ..commands import Words
from ..workloads import Workload


@dataclass
class Launch:
    # Goes before the workload's command: NAME=VALUE words, then a launcher. Its CPU time counts.
    prefix: Words = ()
    # Goes before everything, and does not count.
    enter: Words = ()
    # CPU time of processes that are not the job's descendants. Set when the recording ends.
    daemon_cpu_ns: int = 0


@dataclass
class Contents:
    # Events by the names in `Workload.turn`.
    events: Counter[str]
    # Losses that the trace itself admits to.
    losses: list[str] = field(default_factory=list)
    # Stack samples.
    samples: int = 0
    # Bytes of the trace that are no part of what the workload measures.
    other_bytes: int = 0
    # What the tracer itself says that it added.
    estimate_s: float = 0


# Samples a second, where samplers are compared.
FAST_RATE = 1000


class Tracer(ABC):
    name: str

    @abstractmethod
    def install(self, scratch: Path) -> str:
        """Gets ready and gives the version, or raises `Failure` with the reason to skip this tracer."""

    def region_flags(self) -> Words:
        """Compiler flags that make regions.c and counted.c use this tracer."""
        return ()

    def can_trace(self, workload: Workload) -> bool:
        # No peer records stdio, locks, stacks or counters as we run it.
        return not workload.soak and workload.program not in ("buffered", "counted") and bool(workload.turn)

    def prefix(self, workload: Workload, trace: Path) -> Words:
        return ()

    @contextmanager
    def recording(self, workload: Workload, trace: Path) -> Iterator[Launch]:
        """Surrounds one run, which must leave its trace in the new folder `trace`."""
        yield Launch(self.prefix(workload, trace))

    @abstractmethod
    def read(self, workload: Workload, trace: Path, data: Path) -> Contents | None:
        """What the trace holds; None if there is not meant to be one."""
