"""The table of tracers."""

from __future__ import annotations

from pathlib import Path

from .base import Tracer
from .dftracer import DFTracer
from .lttng import LTTng
from .uftrace import Uftrace
from .untraced import Untraced
from .wakeline import ShutWakeline, Wakeline

BASELINE = Untraced.name
OURS = Wakeline.name
SHUT = ShutWakeline.name


def all_tracers(wakeline: Path | None = None) -> list[Tracer]:
    return [Untraced(), Wakeline(wakeline), ShutWakeline(wakeline), DFTracer(), Uftrace(), LTTng()]
