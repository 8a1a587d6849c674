"""The table of tracers."""

from __future__ import annotations

from pathlib import Path

from .base import Tracer
from .dftracer import DFTracer
from .lttng import LTTng
from .perf import Perf
from .uftrace import Uftrace
from .untraced import Untraced
from .wakeline import FastWakeline, ShutWakeline, Wakeline

BASELINE = Untraced.name
OURS = Wakeline.name
SHUT = ShutWakeline.name
FAST = FastWakeline.name


def all_tracers(wakeline: Path | None = None) -> list[Tracer]:
    ours = [Wakeline(wakeline), ShutWakeline(wakeline), FastWakeline(wakeline)]
    return [Untraced(), *ours, DFTracer(), Uftrace(), LTTng(), Perf()]
