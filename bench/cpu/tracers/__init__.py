"""The table of tracers."""

from __future__ import annotations

from pathlib import Path

from .base import Tracer
from .dftracer import DFTracer
from .floor import Floor
from .lttng import LTTng
from .perf import Perf
from .readers import Papi, RawRead
from .uftrace import Uftrace
from .untraced import Untraced
from .wakeline import CountingWakeline, FastWakeline, RegionCountingWakeline, ShutWakeline, Wakeline

BASELINE = Untraced.name
FLOOR = Floor.name
OURS = Wakeline.name
SHUT = ShutWakeline.name
FAST = FastWakeline.name
COUNTING = CountingWakeline.name
REGION_COUNTING = RegionCountingWakeline.name
# Those that read counters at each end of a region, and the run that differs from each in that alone.
READERS = {REGION_COUNTING: COUNTING, Papi.name: BASELINE, RawRead.name: BASELINE}


def all_tracers(wakeline: Path | None = None) -> list[Tracer]:
    ours = [Wakeline(wakeline), ShutWakeline(wakeline), FastWakeline(wakeline)]
    ours += [CountingWakeline(wakeline), RegionCountingWakeline(wakeline)]
    return [Untraced(), *ours, Floor(), DFTracer(), Uftrace(), LTTng(), Perf(), Papi(), RawRead()]
