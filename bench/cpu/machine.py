"""Describes the machine that the figures belong to."""

import os
import platform
import re
from pathlib import Path

from .commands import output


def describe(scratch: Path) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    clock = Path("/sys/devices/system/clocksource/clocksource0/current_clocksource")
    facts = [
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}",
        f"Linux {platform.release()}",
        " ".join(platform.libc_ver()),
        output("cc", "--version").splitlines()[0],
        f"clock source {clock.read_text().strip() if clock.exists() else 'unknown'}",
        f"files on {output('df', '--output=fstype', scratch).split()[-1]}",
        f"load {os.getloadavg()[0]:.2f} at the start",
    ]
    return ", ".join(facts)
