"""What tracing adds to whole jobs: one that does nothing, one that floods the collector, and real ones."""

from __future__ import annotations

import argparse
import json
import random
import re
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from . import machine
from .commands import ROOT, SOURCES, Failure, Words, compile_c, output
from .figures import Spread
from .mpi import LAUNCHERS
from .report import number, ratio, table, with_spread
from .targets import MOST_MISESTIMATE, verdict
from .tracers.wakeline import ensure_no_loss, select

MOST_PERCENT, MOST_OF_PERF = 2, 1 / 10
RATE = 5_000_000
JOBS = ROOT / "tests/jobs"
WATER = """#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spce.itp"
[ system ]
water
[ molecules ]
"""
DYNAMICS = "nsteps = 700\ndt = 0.001\ncoulombtype = pme\ngen-vel = yes\ngen-seed = 1\n"


@dataclass
class Job:
    name: str
    command: Words
    # Gives the job's own time from what it printed, so that both runs of a pair are timed alike.
    seconds: Callable[[str], float]


def found(pattern: str, text: str) -> float:
    if not (match := re.search(pattern, text, re.MULTILINE)):
        raise Failure(f"the job printed nothing like {pattern}")
    return float(match[1])


def lammps(scratch: Path) -> Job:
    launcher = [*LAUNCHERS["openmpi"], "--use-hwthread-cpus", "-n", "2"]
    command: Words = [
        *launcher,
        "lmp",
        "-in",
        JOBS / "melt.lammps",
        *shlex.split("-var cells 20 -var steps 200"),
    ]
    return Job(
        "LAMMPS, 32,000 atoms on 2 ranks", command, lambda printed: found(r"^Loop time of (\S+)", printed)
    )


def gromacs(scratch: Path) -> Job:
    (scratch / "topol.top").write_text(WATER)
    (scratch / "grompp.mdp").write_text(DYNAMICS)
    output(*shlex.split("gmx solvate -cs spc216.gro -box 4 -p topol.top -o conf.gro"), cwd=scratch)
    output("gmx", "grompp", "-maxwarn", "2", cwd=scratch)
    command = shlex.split("gmx -nobackup mdrun -ntmpi 1 -ntomp 2 -noconfout -notunepme")
    return Job(
        "GROMACS, a 4 nm box of water on 2 threads",
        command,
        lambda _: found(r"^ +Time: +\S+ +(\S+)", (scratch / "md.log").read_text()),
    )


def train(scratch: Path) -> Job:
    output(sys.executable, JOBS / "train.py", "prepare", "data", cwd=scratch)
    command: Words = [sys.executable, JOBS / "train.py", "run", "data"]
    return Job("train.py", command, lambda printed: found(r'"wall": ([0-9.]+)', printed))


def timed(command: Words, scratch: Path) -> tuple[float, str]:
    began = time.perf_counter()
    printed = output(*command, cwd=scratch)
    return time.perf_counter() - began, printed


def recorder(wakeline: Path, scratch: Path) -> Words:
    shutil.rmtree(scratch / "trace", ignore_errors=True)
    return [wakeline, "run", "-o", scratch / "trace", "--"]


def slowdown(job: Job, wakeline: Path, rounds: int, scratch: Path) -> list[str]:
    slower, estimates, shares = [], [], []
    for _ in range(rounds):
        seconds = {}
        for is_traced in random.sample([False, True], 2):
            launcher = recorder(wakeline, scratch) if is_traced else []
            seconds[is_traced] = job.seconds(output(*launcher, *job.command, cwd=scratch))
        ensure_no_loss(scratch / "trace")
        report = json.loads(output(wakeline, "report", "--json", scratch / "trace"))
        [host] = (json.loads(file.read_text()) for file in scratch.glob("trace/host-*.json"))
        slower.append(100 * (seconds[True] / seconds[False] - 1))
        estimates.append(100 * report["overhead_s"] / report["wall_s"])
        shares.append(host["collector_cpu_ns"] / 1e7 / report["wall_s"])
    measured, estimated = Spread.of(slower), Spread.of(estimates).middle
    near = (estimated / MOST_MISESTIMATE, estimated * MOST_MISESTIMATE)
    is_near = near[0] <= measured.middle <= near[1]
    may_be_near = measured.low <= near[1] and near[0] <= measured.high
    judged = "met" if is_near else "**missed**, within the noise" if may_be_near else "**missed**"
    return [
        job.name,
        with_spread(measured),
        verdict(measured, MOST_PERCENT),
        number(estimated),
        judged,
        with_spread(Spread.of(shares)),
    ]


def slowdowns(options: argparse.Namespace, scratch: Path) -> str:
    head = [
        "Job",
        "Slower, %",
        f"At most {MOST_PERCENT}%",
        "Estimated, %",
        "Within a factor of 2",
        "Collector, % of a core",
    ]
    rows = [
        slowdown(make(scratch), options.wakeline, options.rounds, scratch)
        if shutil.which(program)
        else [program, "", "not installed", "", "", ""]
        for program, make in (("lmp", lammps), ("gmx", gromacs), (sys.executable, train))
    ]
    return table(head, rows)


def nothing(options: argparse.Namespace, scratch: Path) -> Iterator[list[str]]:
    if not shutil.which("perf"):
        yield ["`wakeline run -- true`", "", "", "perf is not installed"]
        return
    account = compile_c(Path(__file__).with_name("account.c"), scratch / "account")

    def added(prefix: Words) -> tuple[float, float]:
        def cost(words: Words) -> tuple[float, float]:
            wall_s, _ = timed([account, "usage.json", *words, "true"], scratch)
            return 1e3 * wall_s, json.loads((scratch / "usage.json").read_text())["cpu_ns"] / 1e6

        whole, bare = cost(prefix), cost([])
        return whole[0] - bare[0], whole[1] - bare[1]

    pairs = [
        (added(recorder(options.wakeline, scratch)), added(["perf", "record", "--quiet"]))
        for _ in range(options.rounds)
    ]
    for place, figure in enumerate(["wall time", "CPU"]):
        ours, theirs = (Spread.of(pair[side][place] for pair in pairs).middle for side in (0, 1))
        shares = Spread.of(own[place] / perf[place] for own, perf in pairs)
        case = f"`wakeline run -- true`, {figure}: {number(ours)} ms against {number(theirs)} ms"
        yield [
            case,
            f"{ratio(MOST_OF_PERF)} of `perf record true`",
            with_spread(shares, ratio),
            verdict(shares, MOST_OF_PERF),
        ]


def flood(options: argparse.Namespace, scratch: Path) -> list[str]:
    program = compile_c(SOURCES / "sustained.c", scratch / "sustained", [f"-I{ROOT / 'include'}"])
    command: Words = [
        *recorder(options.wakeline, scratch)[:-1],
        "--quiet",
        "--",
        program,
        str(RATE),
        str(options.seconds),
    ]
    whole_s, printed = timed(command, scratch)
    made, seconds = map(float, printed.split())
    [(kept,)] = select(scratch / "trace", "regions", "select count(*) from regions where finished")
    measured = f"{made / seconds / 1e6:.2f} million a second, {kept:,} of {made:,.0f} kept, "
    measured += f"sealed {whole_s - seconds:.2f} s after the end"
    is_met = kept == made and made / seconds >= 0.999 * RATE
    return [
        f"Regions for {options.seconds} s",
        f"{RATE / 1e6:g} million a second, none dropped",
        measured,
        "met" if is_met else "**missed**",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run jobs", description=__doc__)
    parser.add_argument("--rounds", type=int, default=15, help="default: %(default)s")
    parser.add_argument("--seconds", type=int, default=30, help="of the flood (default: %(default)s)")
    parser.add_argument("--wakeline", type=Path, metavar="FILE", default=ROOT / "target/release/wakeline")
    options = parser.parse_args()
    if min(options.rounds, options.seconds) < 1:
        parser.error("--rounds and --seconds must be above 0")
    options.wakeline = options.wakeline.resolve()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        print(f"{machine.describe(scratch)}\n")
        print(
            table(
                ["Case", "Target", "Wakeline", "Verdict"],
                [*nothing(options, scratch), flood(options, scratch)],
            ),
            flush=True,
        )
        print(f"\n{slowdowns(options, scratch)}")


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"error: {failure}")
