"""Traces written by pyarrow, for the cases that a real program cannot be made to give."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
from harness import Trace

START = 1_800_000_000_000_000_000
TABLES = ["processes", "threads", "io", "calls", "regions", "gpu", "samples", "counters", "diagnostics"]
TYPES = {int: pa.int64(), float: pa.float64(), bool: pa.bool_(), str: pa.string()}
ORIGIN = {"host": "a", "process": 1, "pid": 100}


def span(start, duration, **columns):
    times = {"start_ns": START + start, "dur_ns": duration}
    return {**ORIGIN, "tid": 100, **times, "finished": True, "count": 1, **columns}


def image(start, end, **columns):
    return {**ORIGIN, "start_ns": START + start, "end_ns": end and START + end, **columns}


def event(time, **columns):
    return {"host": "a", "time_ns": START + time, **columns}


def sample(time, weight, state, *stack, **columns):
    """`stack` runs from the root. Without one it is unknown."""
    frames = {"stack": "\n".join(stack), "function": stack[-1].split(" (")[0]} if stack else {}
    return {**ORIGIN, "tid": 100, **event(time), "weight_ns": weight, "state": state, **frames, **columns}


def write_part(path, rows, **options):
    """`rows` is a list of dicts or a pyarrow table. Columns that no row fills are left out."""
    if isinstance(rows, list):
        fields = {name: TYPES[type(cell)] for row in rows for name, cell in row.items() if cell is not None}
        rows = pa.Table.from_pylist(rows, pa.schema({"host": pa.string(), **fields}))
    pq.write_table(rows, path, **{"compression": "zstd", "row_group_size": 20_000, **options})


def write_trace(path, complete=True, created=START, settings=None, **tables):
    tables.setdefault("processes", [image(0, 1_000_000, command="app")])
    for table in TABLES:
        (path / table).mkdir(parents=True)
        write_part(path / table / "a-000000.parquet", tables.get(table, []))
    manifest = {"format_version": 1, "wakeline_version": "0", "command": ["app"], "created_unix_ns": created}
    (path / "wakeline.json").write_text(json.dumps(manifest | ({"settings": settings} if settings else {})))
    host = {"host": "a", "complete": complete, "spool": None, "monotonic_to_unix_ns": 0}
    (path / "host-a.json").write_text(json.dumps(host))
    return Trace(path)


def random_io(random, count):
    return [
        span(
            random.randrange(900_000),
            random.randrange(1000),
            process=random.randrange(1, 4),
            layer="posix",
            name=op,
            op=op,
            path=random.choice([None, "", *(f"/data/{number}" for number in range(30))]),
            bytes=random.randrange(4096) if op != "close" else None,
            errno=random.choice([0, 0, 0, 5, None]),
            site=random.choice(["load", "save", None]),
            site_file="/src/app.c",
            site_line=random.randrange(3),
        )
        for op in random.choices(["read", "write", "close"], k=count)
    ]


def random_samples(random, count):
    """Of every state, with recursion, unknown stacks and a GPU's rows."""
    return [
        sample(
            random.randrange(900_000),
            random.randrange(1, 1000),
            random.choice(["running", "running", "kernel", "runnable", "blocked"]),
            *random.choices([f"f{number}" for number in range(8)], k=random.randrange(5)),
            device=random.choice([None] * 9 + [0]),
        )
        for _ in range(count)
    ]
