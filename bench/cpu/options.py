"""The command line."""

from __future__ import annotations

import argparse
import math
from pathlib import Path

from .tracers import BASELINE, all_tracers
from .workloads import WORKLOADS


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run", description="Compares Wakeline's cost with other tracers', and prints Markdown."
    )
    tables = {
        "--workloads": [workload.name for workload in WORKLOADS],
        "--tracers": [tracer.name for tracer in all_tracers() if tracer.name != BASELINE],
    }
    for flag, names in tables.items():
        listing = f"any of {', '.join(names)} (default: all)"
        parser.add_argument(flag, nargs="+", choices=names, default=names, metavar="NAME", help=listing)
    parser.add_argument("--rounds", type=int, default=7, help="default: %(default)s")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every workload's length")
    parser.add_argument("--wakeline", type=Path, metavar="FILE", help="use this executable; do not build")
    options = parser.parse_args()
    if options.rounds < 1 or not 0 < options.scale < math.inf:
        parser.error("--rounds and --scale must be above 0")
    return options
