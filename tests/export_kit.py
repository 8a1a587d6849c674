"""What the tests of the timeline exports share."""

import gzip
import json
from pathlib import Path

from harness import peer_environment, run, wakeline
from synthetic import span

US, MS = 1000, 1_000_000


def try_export(trace, format, name, *flags, **options):
    """`name` is beside the trace."""
    output = f"{trace.path.parent}/{name}"
    return wakeline("export", trace.path, "--format", format, "-o", output, *flags, **options)


def export(trace, format, name, *flags):
    result = try_export(trace, format, name, *flags)
    assert result.returncode == 0, result.stderr
    return trace.path.parent / name


def text_of(path):
    return gzip.decompress(path.read_bytes()).decode() if path.suffix == ".gz" else path.read_text()


def consume(script, path):
    """What a script of peers/ makes of an export."""
    python = peer_environment("consumers") / "bin/python"
    answer = path.parent / "answer"
    result = run(python, Path(__file__).parent / "peers" / script, path, answer, cwd=path.parent)
    assert result.returncode == 0, result.stderr[-3000:]
    return json.loads(answer.read_text())


def tangled_tables(random, count):
    """Few distinct times, so that spans often touch, coincide, straddle or have no length."""

    def spans(table, **choices):
        return [
            span(
                987_654_321 + random.randrange(300),
                random.choice([0, 1, 2, 3, 5, 40]),
                name=f"{table} {number}",
                **random.choice([{}, {"process": 2}, {"process": 3, "host": "b"}]),
                tid=random.choice([100, 101, 101, None]),
                finished=random.random() < 0.9,
                **{column: random.choice(values) for column, values in choices.items()},
            )
            for number in range(count)
        ]

    tables = {
        "regions": spans("region", depth=[0, 1, None]),
        "io": spans("io"),
        "calls": spans("call", op=["launch", "wait", "hold"]),
        "gpu": spans("kernel", device=[0], stream=[7, 8], correlation=range(count)),
    }
    for correlation, call in enumerate(tables["calls"]):
        call["correlation"] = correlation
    tables["regions"] += [span(level, 3000 - 2 * level, name="deep", depth=level) for level in range(600)]
    return tables
