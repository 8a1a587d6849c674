#!/usr/bin/env python3
"""Sets each finding's predicted saving beside what its switch saves in untraced runs."""

from __future__ import annotations

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from finding_jobs import GPU_JOBS, JOBS, Job  # noqa: E402

TOLERANCE = 0.25


def seconds(command: list[str], folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def findings(wakeline: Path, command: list[str], folder: Path) -> list[dict[str, Any]]:
    seconds([str(wakeline), "run", "-q", "--force", "-o", "trace", "--", *command], folder)
    report = subprocess.run(
        [wakeline, "report", "--json", "trace"], cwd=folder, check=True, capture_output=True
    )
    found: list[dict[str, Any]] = json.loads(report.stdout)["findings"]
    return found


def rows(job: Job, wakeline: Path, rounds: int, folder: Path) -> list[str]:
    command = job.build(folder)
    runs = [findings(wakeline, command, folder) for _ in range(rounds)]
    planted = {(cause.kind, cause.culprit) for cause in job.causes}
    others = {
        f"{each['kind']} in {each['culprit']}"
        for run in runs
        for each in run
        if (each["kind"], each["culprit"]) not in planted
    }
    name = job.name
    variants = [command, *(cause.mended(command) for cause in job.causes)] if job.causes else []
    times: list[list[float]] = [[] for _ in variants]
    for _ in range(rounds):
        for place in random.sample(range(len(variants)), len(variants)):
            times[place].append(seconds(variants[place], folder))

    lines = []
    for cause, fixed in zip(job.causes, times[1:], strict=True):
        savings = [
            each["saving_s"]
            for run in runs
            for each in run
            if (each["kind"], each["culprit"]) == (cause.kind, cause.culprit)
        ]
        measured = statistics.median(times[0]) - statistics.median(fixed)
        predicted = statistics.median(savings) if savings else 0.0
        error = predicted / measured - 1
        stays = any(each["kind"] == cause.kind for each in findings(wakeline, cause.mended(command), folder))
        verdict = "met" if abs(error) <= TOLERANCE and not stays else "**missed**"
        figures = f"{len(savings)} of {rounds} | {predicted:.3f} | {measured:.3f} | {error:+.0%}"
        vanishes = "no" if stays else "yes"
        lines.append(f"| {name} | {cause.kind} | {cause.culprit} | {figures} | {vanishes} | {verdict} |")
    if others or not job.causes:
        lines.append(
            f"| {name} | {'also ' + ', '.join(sorted(others)) if others else 'none'} | | | | | | | |"
        )
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help="as the table names them [default: all]")
    parser.add_argument("--wakeline", type=Path, default=ROOT / "target/release/wakeline")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--gpu", action="store_true", help="run the jobs that need a GPU instead")
    options = parser.parse_args()
    print("| Job | Kind | Culprit | Found | Predicted, s | Measured, s | Error | Vanishes | Within 25% |")
    print("|---" * 9 + "|")
    for job in GPU_JOBS if options.gpu else JOBS:
        if not options.jobs or job.name in options.jobs:
            with tempfile.TemporaryDirectory() as folder:
                print(
                    *rows(job, options.wakeline.resolve(), options.rounds, Path(folder)), sep="\n", flush=True
                )


if __name__ == "__main__":
    main()
