"""The baseline."""

from pathlib import Path

from ..workloads import Workload
from .base import Tracer


class Untraced(Tracer):
    name = "untraced"

    def install(self, scratch: Path) -> str:
        return ""

    def can_trace(self, workload: Workload) -> bool:
        return not workload.soak

    def read(self, workload: Workload, trace: Path, data: Path) -> None:
        return None
