"""uftrace: library calls with their arguments, and a function built with -pg as the region."""

import re
import shutil
from collections import Counter
from pathlib import Path

from ..commands import Words, apt_install, output
from ..workloads import Workload
from .base import Contents, Tracer

ARGUMENTS = {
    "smallio": "-A ^p(read|write)$@arg1/i32,arg3,arg4 -R ^p(read|write)$@retval",
    "metastorm": "-A open@arg1/s,arg2/i32 -A ^(fstat|close)$@arg1/i32 -A read@arg1/i32,arg3"
    " -R ^(open|fstat|read|close)$@retval",
}


class Uftrace(Tracer):
    name = "uftrace"

    def install(self, scratch: Path) -> str:
        if not shutil.which("uftrace"):
            apt_install("uftrace")
        return output("uftrace", "--version").split()[1].removeprefix("v")

    def region_flags(self) -> Words:
        return ["-pg"]

    def prefix(self, workload: Workload, trace: Path) -> Words:
        arguments = ARGUMENTS.get(workload.program, "").split()
        return ["uftrace", "record", "--data", trace, "--force", "--no-event", *arguments]

    def read(self, workload: Workload, trace: Path, data: Path) -> Contents:
        report = output("uftrace", "report", "--data", trace, "--output-fields", "call")
        rows = re.findall(r"^ *(\d+) +(\w+)$", report, re.MULTILINE)
        events = Counter({name: int(calls) for calls, name in rows})
        events["child"] = len(re.findall("^FORK ", (trace / "task.txt").read_text(), re.MULTILINE))
        return Contents(events)
