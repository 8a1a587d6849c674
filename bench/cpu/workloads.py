"""The table of workloads."""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Workload:
    name: str
    program: str
    # Words for the program. {data} is a folder of its own; {loops} is `loops`.
    arguments: str
    loops: int
    # What one turn of the loop does, in each thread. A trace must hold every one.
    # With none, a turn is the event, and leaves no row.
    turn: tuple[str, ...]
    threads: int = 1
    # Words for an untraced run that prepares {data}.
    setup: str | None = None
    # Too long to repeat: run once, under Wakeline alone, for its memory.
    soak: bool = False
    # How many of the program's own {loops} make one turn.
    stride: int = 1
    # Measures stack sampling: its trace must hold samples, and its size is given for one of them.
    sampled: bool = False
    # Measures the reading of counters, under tracers of its own.
    counted: bool = False

    @property
    def expected(self) -> dict[str, int]:
        return dict.fromkeys(self.turn, self.loops // self.stride * self.threads)

    @property
    def events(self) -> int:
        return sum(self.expected.values()) or self.loops

    def scaled(self, scale: float) -> Workload:
        return replace(self, loops=max(1, round(self.loops * scale / self.stride)) * self.stride)


def smallio(name: str, calls: int, threads: int = 1, random: bool = False, soak: bool = False) -> Workload:
    arguments = f"{{data}} {{loops}} {4096 if random else 1} {threads} {int(random)} {int(not soak)}"
    turn = ("pwrite", "pread")
    return Workload(name, "smallio", arguments, calls // threads, turn, threads, soak=soak, stride=len(turn))


WORKLOADS = [
    smallio("smallio", 300_000),
    smallio("smallio-2t", 300_000, threads=2),
    smallio("random", 300_000, random=True),
    smallio("random-2t", 300_000, threads=2, random=True),
    Workload(
        "metastorm",
        "metastorm",
        "{data} {loops}",
        30_000,
        ("open", "fstat", "read", "close"),
        setup="{data} {loops} setup",
    ),
    Workload("buffered", "buffered", "{data} {loops}", 1_000_000, ("fwrite",)),
    Workload("regions", "regions", "{loops}", 1_000_000, ("step",)),
    Workload("counted", "counted", "{loops}", 400_000, ("step",), stride=2, counted=True),
    Workload("spawn", "spawn", "{loops}", 50, ("child",)),
    Workload("locks", "locks", "{loops} 0", 20_000_000, ()),
    Workload("locks-threaded", "locks", "{loops} 1", 20_000_000, ()),
    Workload("recurse", "recurse", "{loops}", 40_000, (), sampled=True),
    smallio("soak-short", 3_000_000, soak=True),
    smallio("soak-long", 30_000_000, soak=True),
]
