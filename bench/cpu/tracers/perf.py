"""perf: stacks unwound from DWARF. It unwinds only when it reports, so the report is part of the job."""

import shutil
from collections import Counter
from pathlib import Path

from ..commands import Words, apt_install, output
from ..workloads import Workload
from .base import FAST_RATE, Contents, Tracer

# Its first argument is the trace's folder, and the rest are the workload.
SCRIPT = f"""set -e; data=$1/perf.data; mkdir "$1"; shift
perf record --quiet --no-buildid-cache -F {FAST_RATE} --call-graph dwarf -o "$data" -- "$@"
perf report --stdio -i "$data" > /dev/null"""


class Perf(Tracer):
    name = "perf"

    def install(self, scratch: Path) -> str:
        if not shutil.which("perf"):
            apt_install("linux-perf")
        # A machine that refuses perf_event_open has the peer skipped.
        output(*self.launcher(scratch / "perf-probe"), "true")
        return output("perf", "--version").split()[-1]

    def can_trace(self, workload: Workload) -> bool:
        return workload.sampled

    def launcher(self, trace: Path) -> Words:
        return ["sh", "-c", SCRIPT, "sh", trace]

    def prefix(self, workload: Workload, trace: Path) -> Words:
        return self.launcher(trace)

    def read(self, workload: Workload, trace: Path, data: Path) -> Contents:
        tids = output("perf", "script", "-i", trace / "perf.data", "--fields", "tid", "--hide-call-graph")
        return Contents(Counter(), samples=len(tids.split()))
