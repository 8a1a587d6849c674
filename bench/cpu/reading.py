"""What it costs to read a job's trace, beside dftracer-utils on DFTracer's trace of the same job."""

from __future__ import annotations

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from scale import Run, measure

from . import machine
from .commands import ROOT, SOURCES, Failure, compile_c, output
from .figures import Spread
from .tracers.dftracer import DFTracer
from .workloads import smallio

UTILS = Path(sys.executable).parent
MOST_MIB = 200


def record(wakeline: Path, events: int, scratch: Path) -> None:
    job = [compile_c(SOURCES / "smallio.c", scratch / "smallio"), scratch, str(events), "4096", "1", "1", "0"]
    output(wakeline, "run", "-q", "-o", scratch / "ours", "--", *map(str, job))
    output("env", *DFTracer().prefix(smallio("random", events), scratch / "theirs"), *map(str, job))


def unindexed(scratch: Path, program: str, *arguments: str) -> Run:
    shutil.rmtree(scratch / "index", ignore_errors=True)
    places = ["--directory", str(scratch / "theirs"), "--index-dir", str(scratch / "index")]
    return measure(UTILS / program, *places, "--log-level", "error", *arguments)


def row(case: str, pairs: list[tuple[Run, Run]], limit: float) -> str:
    ratio = Spread.of([theirs.wall_s / ours.wall_s for ours, theirs in pairs])
    ours_s, theirs_s = (Spread.of([pair[side].wall_s for pair in pairs]).middle for side in (0, 1))
    ours_mib, theirs_mib = (max(pair[side].peak_mib for pair in pairs) for side in (0, 1))
    verdict = "met" if ratio.middle >= limit and ours_mib < MOST_MIB else "**missed**"
    cells = [
        case,
        f"{ours_s:.2f} s, {ours_mib:.0f} MiB",
        f"{theirs_s:.2f} s, {theirs_mib:.0f} MiB",
        f"1/{ratio.middle:.1f} (1/{ratio.high:.1f} to 1/{ratio.low:.1f})",
        f"1/{limit:g}, {MOST_MIB} MiB",
        verdict,
    ]
    return f"| {' | '.join(cells)} |"


def summarise(wakeline: Path, events: int, scratch: Path) -> tuple[Run, Run]:
    ours = measure(wakeline, "report", "--json", scratch / "ours")
    theirs = unindexed(scratch, "dftracer_view", "--group-by", "file_path", "--agg", "count,sum:dur,sum:ret")
    if json.loads(ours.output)["events"] < events or str(scratch).encode() not in theirs.output:
        raise Failure("a summary lacks the job's events")
    return ours, theirs


def take_in(wakeline: Path, events: int, scratch: Path) -> tuple[Run, Run]:
    trace = scratch / "imported"
    ours = measure(wakeline, "import", *(scratch / "theirs").glob("*.pfw.gz"), "-o", trace, "--force")
    theirs = unindexed(scratch, "dftracer_index")
    [found] = json.loads(output(wakeline, "query", trace, "select count(*) n from io", "--format", "json"))
    if found["n"] < events or not any((scratch / "index").iterdir()):
        raise Failure("the import lacks the job's events, or there is no index")
    return ours, theirs


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run reading", description=__doc__)
    parser.add_argument("--events", type=int, default=3_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--wakeline", type=Path, metavar="FILE", default=ROOT / "target/release/wakeline")
    options = parser.parse_args()
    if min(options.events, options.rounds) < 1:
        parser.error("--events and --rounds must be above 0")
    wakeline = options.wakeline.resolve()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        print(f"{machine.describe(scratch)}\n")
        record(wakeline, options.events, scratch)
        print(
            "| Case | Wakeline | dftracer-utils | Time (quartiles) | Limit | Verdict |\n" + "|---" * 6 + "|"
        )
        pairs = [summarise(wakeline, options.events, scratch) for _ in range(options.rounds)]
        print(row("The whole report, against a first summary by file", pairs, 10))
        pairs = [take_in(wakeline, options.events, scratch) for _ in range(options.rounds)]
        print(row("Importing its .pfw.gz, against indexing it", pairs, 3))


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"error: {failure}")
