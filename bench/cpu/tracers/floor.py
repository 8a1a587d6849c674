"""The floor: two clock reads and a store for each event, which nobody ever reads."""

from pathlib import Path

from ..commands import BUILD, SOURCES, Words, compile_c
from ..workloads import Workload
from .base import Tracer

SHIM = BUILD / "floor_io.so"


class Floor(Tracer):
    name = "floor"

    def install(self, scratch: Path) -> str:
        compile_c(SOURCES / "floor_io.c", SHIM, ["-shared", "-fPIC"])
        return ""

    def region_flags(self) -> Words:
        return ["-DAPI_FLOOR"]

    def can_trace(self, workload: Workload) -> bool:
        return workload.program in ("smallio", "regions") and not workload.soak

    def prefix(self, workload: Workload, trace: Path) -> Words:
        return [f"LD_PRELOAD={SHIM}"] if workload.program == "smallio" else []

    def read(self, workload: Workload, trace: Path, data: Path) -> None:
        return None
