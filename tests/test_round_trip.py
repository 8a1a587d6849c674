"""Export followed by import keeps counts and totals, for random traces."""

import json
import random

import pytest
from harness import wakeline
from synthetic import image, span, write_trace
from test_import_json import imported

NAMES = ["plain", 'a "quoted", \\ name', "größe €", "two\nlines", "=1+1", "{[", "1e5"]
FUNCTIONS = [
    ("posix", "pread64", "read"),
    ("posix", "send", "write"),
    ("posix", "fsync", "sync"),
    ("stdio", "fputs", "write"),
    ("stdio", "fopen", "open"),
    ("mpiio", "MPI_File_read_at", "read"),
]


def random_trace(path, seed, unit_ns):
    """The spans of a thread overlap in every way. Some are folded, and some never ended."""
    pick = random.Random(seed)

    def spans(folds):
        for number in range(pick.randrange(1, 200)):
            process = pick.randrange(1, 4)
            origin = {"process": process, "pid": 100 * process, "tid": 100 * process + pick.randrange(2)}
            times = pick.randrange(10_000) * unit_ns, pick.randrange(1, 300) * unit_ns
            count = pick.choice([1, 1, 7]) if folds else 1
            yield number, span(*times, **origin, count=count, finished=count > 1 or pick.random() < 0.9)

    io = [
        row
        | {"layer": layer, "name": name, "op": op, "path": f"/data/{pick.choice(NAMES)}", "errno": 0}
        | ({"bytes": pick.randrange(1, 1 << 40)} if op in ("read", "write") else {})
        for _, row in spans(True)
        for layer, name, op in [pick.choice(FUNCTIONS)]
    ]
    calls = [
        row | {"api": "pthread", "name": "pthread_join", "op": "wait", "object": pick.choice(NAMES)}
        for _, row in spans(True)
    ]
    regions = [
        row
        | {"source": "wakeline", "name": pick.choice(NAMES), "depth": 0, "args": json.dumps({"n": number})}
        for number, row in spans(False)
    ]
    gpu = []
    for number, row in spans(False):
        calls.append(
            row | {"api": "cuda", "name": "cudaLaunchKernel", "op": "launch", "correlation": number + 1}
        )
        work = pick.choice(
            [
                {"kind": "kernel", "name": pick.choice(NAMES)},
                {"kind": "copy", "name": "host to device", "bytes": number},
            ]
        )
        gpu.append(
            row
            | work
            | {
                "finished": True,
                "device": 0,
                "stream": pick.randrange(3),
                "correlation": number + 1,
                "shift_ns": 0,
            }
        )
    processes = [
        image(0, 11_000 * unit_ns, process=number, pid=100 * number, command=f"app {number}")
        for number in (1, 2, 3)
    ]
    return write_trace(path, processes=processes, io=io, calls=calls, regions=regions, gpu=gpu)


TOTALS = {
    "io": "layer, name, op, path, sum(bytes)",
    "calls": "api, name, op, object",
    "regions": "name, sum((args ->> 'n')::int)",
    "gpu": "kind, name, device, stream, sum(bytes)",
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("format", "unit_ns"), [("chrome", 7), ("kineto", 7), ("pfw", 1000)])
def test_counts_and_totals_survive(format, unit_ns, seed, tmp_path):
    trace = random_trace(tmp_path / "trace", seed, unit_ns)
    result = wakeline("export", trace.path, "--format", format, "-o", tmp_path / "exported.gz")
    assert result.returncode == 0, result.stderr
    back = imported(tmp_path, tmp_path / "exported.gz")
    for table, columns in TOTALS.items():
        sums = "sum(count), sum(dur_ns), min(start_ns), count_if(finished)"
        query = f"select pid, tid, {columns}, {sums} from {table} group by all order by all"
        assert back.sql(query) == trace.sql(query), table
    assert not back.diagnostics()
