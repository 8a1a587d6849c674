"""LTTng-UST: tracepoints around pread and pwrite from a preloaded library, and in regions.c."""

import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..commands import BUILD, SOURCES, Failure, Words, apt_install, compile_c, output
from ..workloads import Workload
from .base import Contents, Launch, Tracer
from .lttng_daemon import HIDDEN, private_daemon, tree_cpu_ns

SHIM = BUILD / "lttng_io.so"
PROBES: Words = [SOURCES / "lttng_tp.c", "-llttng-ust"]
# For each program: the tracepoints, how many fire in a turn of its loop, and how many outside it.
TRACEPOINTS = {
    "smallio": ("bench:io", 2, 0),
    "regions": ("bench:begin,bench:end", 2, 0),
    "spawn": ("lttng_ust_statedump:procname", 1, 1),
}
# By default it discards events when its consumer lags.
BLOCKING = "--blocking-timeout=inf"


def has_headers() -> bool:
    probe = ["cc", "-E", "-include", "lttng/tracepoint.h", "-xc", "/dev/null"]
    return subprocess.run(probe, capture_output=True).returncode == 0


class LTTng(Tracer):
    name = "lttng"

    def install(self, scratch: Path) -> str:
        if not (shutil.which("lttng-sessiond") and shutil.which("babeltrace2") and has_headers()):
            apt_install("lttng-tools", "liblttng-ust-dev", "babeltrace2")
        for folder in HIDDEN:
            if scratch.is_relative_to(folder):
                raise Failure(f"it gets a private {folder}, so TMPDIR must be elsewhere")
        if not (shutil.which("unshare") and shutil.which("nsenter")):
            raise Failure("needs unshare and nsenter, from util-linux")
        compile_c(SOURCES / "lttng_io.c", SHIM, ["-shared", "-fPIC", *PROBES])
        with private_daemon(scratch / "lttng-probe"):
            return output("lttng-sessiond", "--version").strip()

    def region_flags(self) -> Words:
        return ["-DAPI_LTTNG", *PROBES]

    def can_trace(self, workload: Workload) -> bool:
        return super().can_trace(workload) and workload.program in TRACEPOINTS

    @contextmanager
    def recording(self, workload: Workload, trace: Path) -> Iterator[Launch]:
        preload = [] if workload.program == "regions" else [f"LD_PRELOAD={SHIM}"]
        with private_daemon(trace.with_name("lttng-home")) as daemon:
            daemon.lttng("create", "bench", "--output", trace)
            daemon.lttng("enable-channel", "--userspace", BLOCKING, "events")
            daemon.lttng("enable-event", "--userspace", "--channel=events", TRACEPOINTS[workload.program][0])
            daemon.lttng("start")
            launch = Launch(["LTTNG_UST_ALLOW_BLOCKING=1", *preload], daemon.enter)
            before = tree_cpu_ns(daemon.pid)
            yield launch
            daemon.lttng("stop")
            launch.daemon_cpu_ns = tree_cpu_ns(daemon.pid) - before
            daemon.lttng("destroy")

    def read(self, workload: Workload, trace: Path, data: Path) -> Contents:
        # Printing each event to count by name would take longer than the run itself.
        summary = output("babeltrace2", trace, "--component=sink.utils.counter", "--params=step=+0")
        totals = {kind: int(count) for count, kind in re.findall(r"(\d+) ([\w ]+) messages?", summary)}
        _, in_a_turn, outside = TRACEPOINTS[workload.program]
        turns = max(0, totals["Event"] - outside) // in_a_turn
        losses = [kind.lower() for kind, count in totals.items() if count and kind.startswith("Discarded")]
        return Contents(Counter(dict.fromkeys(workload.turn, turns)), losses)
