"""Programs that read counters for themselves, and leave no trace."""

import shutil
from pathlib import Path

from ..commands import SOURCES, Failure, Words, apt_install, compile_c, output
from ..workloads import Workload
from .base import Tracer


class RawRead(Tracer):
    """The floor: one `read` of a perf_event group."""

    name = "raw-read"

    def install(self, scratch: Path) -> str:
        # A machine that refuses perf_event_open has the peer skipped.
        output(compile_c(SOURCES / "counted.c", scratch / f"{self.name}-probe", self.region_flags()), "2")
        return ""

    def region_flags(self) -> Words:
        return ["-DAPI_RAW"]

    def can_trace(self, workload: Workload) -> bool:
        return workload.counted

    def read(self, workload: Workload, trace: Path, data: Path) -> None:
        return None


class Papi(RawRead):
    name = "papi"

    def install(self, scratch: Path) -> str:
        try:
            super().install(scratch)
        except Failure:
            apt_install("libpapi-dev", "papi-tools")
            super().install(scratch)
        return output("papi_version").split()[-1] if shutil.which("papi_version") else "(version unknown)"

    def region_flags(self) -> Words:
        return ["-DAPI_PAPI", "-lpapi"]
