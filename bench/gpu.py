#!/usr/bin/env python3
"""Measures what tracing costs on an NVIDIA GPU, and checks that every kernel was recorded.

Needs nvcc, and PyTorch in the Python that runs it. Ends with 1 if a check fails or a target is missed.
"""

from __future__ import annotations

import argparse
import bisect
import json
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
WARM_UP_STEPS, TIMED_STEPS, SAMPLES_A_STEP = 20, 150, 16
# Nsight Compute carries one that records, though it cannot convert what it has recorded.
NSYS = shutil.which("nsys") or max(
    Path("/opt/nvidia/nsight-compute").glob("*/host/target-linux-x64/nsys"), default=None
)
OURS, FLOOR, PROFILER, NSIGHT = "Wakeline", "bare CUPTI", "torch.profiler", "Nsight Systems"
TIMEOUT_S = 300
# What is measured, its figure and its limit.
Target = tuple[str, float, float]


def output_of(*command: str | Path) -> str:
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired) as error:
        sys.exit(f"error: cannot run {command[0]}: {error}")
    if result.returncode:
        sys.exit(f"error: {' '.join(map(str, command))} ended with {result.returncode}\n{result.stderr}")
    return result.stdout


def figures_of(*command: str | Path) -> dict[str, float]:
    lines = [line for line in output_of(*command).splitlines() if line.startswith("{")]
    return {name: value for line in lines for name, value in json.loads(line).items()}


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        sys.exit(f"error: {what}: found {found}, expected {expected}")


@dataclass
class Trace:
    wakeline: Path
    path: Path

    def record(self, *command: str | Path) -> dict[str, float]:
        shutil.rmtree(self.path, ignore_errors=True)
        figures = figures_of(self.wakeline, "run", "-o", self.path, "--", *command)
        expect("losses", self.rows("select code, message from diagnostics where severity = 'loss'"), [])
        return figures

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        rows = json.loads(output_of(self.wakeline, "query", self.path, sql, "--format", "json"))
        return [tuple(row.values()) for row in rows]

    def kernel_launch_times(self) -> list[int]:
        """One for each kernel, all of which must be paired with a launch on their thread."""
        launches = self.rows("select process, tid, correlation, start_ns from calls where op = 'launch'")
        launched_at = {launch[:3]: launch[3] for launch in launches}
        kernels = self.rows("select process, tid, correlation from gpu where kind = 'kernel'")
        expect("kernels without a launch", sum(kernel not in launched_at for kernel in kernels), 0)
        return sorted(launched_at[kernel] for kernel in kernels)

    def megabytes(self) -> float:
        return sum(file.stat().st_size for file in self.path.rglob("*.parquet")) / 1e6


@dataclass
class Bench:
    """Each method makes one run, and gives its time: milliseconds a step, or microseconds a launch."""

    folder: Path
    trace: Trace
    timed_kernels: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    megabytes: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.train: list[str | Path] = [sys.executable, ROOT / "tests/jobs/torch_train.py", self.folder]
        self.launches = self.folder / "launches"
        output_of("nvcc", "-O2", "-arch=native", ROOT / "bench/workloads/launches.cu", "-o", self.launches)
        self.bare = self.folder / "bare_cupti.so"
        cupti = next(Path(shutil.which("nvcc") or "").resolve().parents[1].rglob("libcupti.so*")).parent
        flags = [
            "-O2",
            "-shared",
            "-Xcompiler=-fPIC",
            "-cudart=none",
            f"-I{cupti.parent}/include",
            f"-L{cupti}",
            f"-Xlinker=-rpath={cupti}",
        ]
        output_of("nvcc", *flags, ROOT / "bench/workloads/bare_cupti.cpp", "-lcupti", "-o", self.bare)

    def under_cupti(self, *command: str | Path) -> dict[str, float]:
        figures = figures_of("env", f"CUDA_INJECTION64_PATH={self.bare}", *command)
        expect("the bare client got records", figures.get("records", 0) > 1000, True)
        return figures

    def train_untraced(self) -> float:
        return figures_of(*self.train)["median_step_ms"]

    def train_bare(self) -> float:
        return self.under_cupti(*self.train)["median_step_ms"]

    def train_under_nsight(self) -> float:
        flags = [
            "--trace=cuda,nvtx",
            "--sample=none",
            "--cpuctxsw=none",
            "--force-overwrite=true",
            f"--output={self.folder}/nsight",
        ]
        # Its status may be that of the failed conversion.
        return figures_of("sh", "-c", '"$@" || true', "sh", str(NSYS), "profile", *flags, *self.train)[
            "median_step_ms"
        ]

    def launch_bare(self) -> float:
        return self.under_cupti(self.launches)["ns_per_op"] / 1e3

    def train_profiled(self) -> float:
        figures = figures_of(*self.train, "--profiler")
        profile = (self.folder / "kineto.json").read_bytes()
        self.timed_kernels[PROFILER].add(len(re.findall(rb'"cat": *"kernel"', profile)))
        self.megabytes[PROFILER] = len(profile) / 1e6
        return figures["median_step_ms"]

    def train_traced(self) -> float:
        figures = self.trace.record(*self.train)
        steps = self.trace.rows(
            "select start_ns, start_ns + dur_ns, process from regions where name = 'step' order by 1"
        )
        expect("step ranges", len(steps), WARM_UP_STEPS + TIMED_STEPS)
        [(bytes_read,)] = self.trace.rows(
            f"""select sum(bytes) from io
                where op = 'read' and path like '%/sample%.bin' and process != {steps[0][2]}"""
        )
        sample_bytes = (self.folder / "sample000.bin").stat().st_size
        expect("bytes that the workers read", bytes_read, len(steps) * SAMPLES_A_STEP * sample_bytes)
        times = self.trace.kernel_launch_times()
        timed = steps[WARM_UP_STEPS:]
        self.timed_kernels[OURS].add(
            sum(bisect.bisect(times, end) - bisect.bisect(times, start) for start, end, _ in timed)
        )
        self.megabytes[OURS] = self.trace.megabytes()
        return figures["median_step_ms"]

    def launch_untraced(self) -> float:
        return figures_of(self.launches)["ns_per_op"] / 1e3

    def launch_traced(self) -> float:
        figures = self.trace.record(self.launches)
        expect("kernels of launches.cu", len(self.trace.kernel_launch_times()), figures["ops"])
        return figures["ns_per_op"] / 1e3


def measure(runs: dict[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """A machine drifts, so every round has one of each run, in a new order."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for number in range(1, rounds + 1):
        for name in random.sample(list(runs), len(runs)):
            times[name].append(runs[name]())
            print(f"round {number}: {name} {times[name][-1]:.2f}", file=sys.stderr, flush=True)
    return times


def print_times(title: str, times: dict[str, list[float]]) -> dict[str, float]:
    """Gives what each tracer adds to the median."""
    untraced = statistics.median(times["untraced"])
    print(f"\n{title:<28}{'median':>8}{'range':>16}{'ratio':>8}")
    for name, values in times.items():
        median, spread = statistics.median(values), f"{min(values):.2f} to {max(values):.2f}"
        print(f"  {name:<26}{median:>8.2f}{spread:>16}{median / untraced:>8.2f}", flush=True)
    return {name: statistics.median(values) - untraced for name, values in times.items()}


def launches(bench: Bench, rounds: int) -> list[Target]:
    runs = {"untraced": bench.launch_untraced, FLOOR: bench.launch_bare, OURS: bench.launch_traced}
    print_times("launches.cu, µs a launch", measure(runs, rounds))
    return []


def small(bench: Bench, rounds: int) -> list[Target]:
    runs = {"untraced": bench.train_untraced, FLOOR: bench.train_bare, OURS: bench.train_traced}
    peers = {PROFILER: bench.train_profiled} | ({NSIGHT: bench.train_under_nsight} if NSYS else {})
    added = print_times("torch_train.py, ms a step", measure(runs | peers, rounds))
    expect("kernels in the timed steps", bench.timed_kernels[OURS], bench.timed_kernels[PROFILER])
    kernels, ours, theirs = max(bench.timed_kernels[OURS]), bench.megabytes[OURS], bench.megabytes[PROFILER]
    print(f"  {kernels / TIMED_STEPS:g} kernels a step; {ours:.1f} MB against {theirs:.0f} MB")
    if not NSYS:
        print(f"  {NSIGHT} is not installed, and was skipped")
    if min(added[peer] for peer in peers) <= 0:
        sys.exit("error: a peer added no time, so this machine is too noisy to compare on")
    limits = {PROFILER: 1 / 4, NSIGHT: 1}
    return [
        *(
            (f"Added to a step, of what {peer} adds", added[OURS] / added[peer], limits[peer])
            for peer in peers
        ),
        (f"The trace, of {PROFILER}'s", ours / theirs, 1 / 50),
    ]


def large(bench: Bench, rounds: int) -> list[Target]:
    bench.train.append("--large")
    runs = {"untraced": bench.train_untraced, FLOOR: bench.train_bare, OURS: bench.train_traced}
    times = measure(runs, rounds)
    added = print_times("--large, ms a step", times)
    return [
        ("Added to a step of --large, of that step", added[OURS] / statistics.median(times["untraced"]), 0.01)
    ]


def main() -> None:
    parts = {part.__name__: part for part in (launches, small, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wakeline", type=Path, default=ROOT / "target/release/wakeline")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    card = output_of("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader").splitlines()[0]
    torch = output_of(sys.executable, "-c", "import torch; print(torch.__version__)").strip()
    print(f"{card}, PyTorch {torch}, {options.rounds} rounds")

    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), Trace(options.wakeline.resolve(), Path(folder, "trace")))
        targets = [
            target for name in parts if name in options.parts for target in parts[name](bench, options.rounds)
        ]

    print()
    for figure, share, limit in targets:
        print(f"{figure}: {share:.4f}, at most {limit:g}: {'met' if share <= limit else 'MISSED'}")
    sys.exit(any(share > limit for _, share, limit in targets))


if __name__ == "__main__":
    main()
