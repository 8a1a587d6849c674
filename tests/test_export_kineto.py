"""`wakeline export --format kineto`, checked by HolisticTraceAnalysis."""

import json
from collections import defaultdict

from export_kit import MS, US, consume, export, text_of, try_export
from harness import assert_refused
from synthetic import image, span, write_trace

STEPS = 3
# The launch, the work's kind and name, and its start and length in microseconds into a step.
WORK = [
    ("cudaMemcpyAsync", "copy", "host to device", 100, 50),
    ("cudaLaunchKernel", "kernel", "gemm", 200, 300),
    ("cudaLaunchKernelExC", "kernel", "ncclDevKernel_AllReduce", 600, 100),
    ("cudaMemsetAsync", "fill", "fill", 800, 10),
]


def training(folder, *origins):
    tables = defaultdict(list)
    for origin in origins:
        tables["processes"].append(image(0, STEPS * MS, command="train", **origin))
        for step in range(STEPS):
            tables["regions"].append(span(step * MS, 0, source="wakeline", name="step", **origin))
            for number, (call, kind, name, start, length) in enumerate(WORK):
                shared = {**origin, "correlation": step * 10 + number + 1}
                launched = step * MS + (start - 30) * US
                tables["calls"].append(span(launched, 10 * US, api="cuda", op="launch", name=call, **shared))
                details = {"args": '{"grid":[2,1,1],"registers":32}'} if kind == "kernel" else {"bytes": 1000}
                work = {"kind": kind, "name": name, "device": 0, "stream": 7, **details, **shared}
                tables["gpu"].append(span(step * MS + start * US, length * US, **work))
        tables["io"].append(span(US, 5 * US, layer="posix", op="read", name="read", **origin))
    return write_trace(folder / "trace", **tables)


def rank(number):
    return {"process": number + 1, "pid": 100 + number, "rank": number}


def test_hta_gets_our_numbers_for_each_rank(tmp_path):
    """Rank 1 has two processes, whose correlations are the same."""
    trace = training(tmp_path, rank(0), rank(1), {**rank(1), "process": 9, "pid": 200})
    found = consume("read_kineto.py", export(trace, "kineto", "out"))

    span_us = (STEPS - 1) * 1000 + 710
    expected = {
        "kernel_time(us)": span_us,
        "compute_time(us)": STEPS * 300,
        "idle_time(us)": span_us - STEPS * 460,
    }
    assert {row["rank"]: {key: row[key] for key in expected} for row in found["time"]} == {
        0: expected,
        1: expected,
    }
    assert {(row["rank"], row["kernel_type"], row["name"], row["sum (us)"]) for row in found["kernels"]} == {
        (number, kind, name, length * STEPS * (number + 1))
        for number in (0, 1)
        for kind, name, length in [
            ("MEMORY", "Memcpy HtoD (Host -> Device)", 50),
            ("COMPUTATION", "gemm", 300),
            ("COMMUNICATION", "ncclDevKernel_AllReduce", 100),
            ("MEMORY", "Memset (Device)", 10),
        ]
    }
    for number, launches in found["launches"].items():
        assert sorted(
            (row["cpu_duration"], row["launch_delay"], row["gpu_duration"]) for row in launches
        ) == sorted([(10, 20, length) for *_, length in WORK] * STEPS * (int(number) + 1))
    assert found["steps"] == [1, 2, 3] and len(found["launches"]) == 2


def test_one_rank_is_one_file_whose_steps_keep_their_numbers_in_a_window(tmp_path):
    path = export(training(tmp_path, rank(5)), "kineto", "x.json", "--from", "1150us", "--to", "2.4ms")
    document = json.loads(text_of(path))
    assert (document["distributedInfo"]["rank"], document["host_name"]) == (5, "a")
    events = {event["name"]: event for event in document["traceEvents"]}
    steps = {name: (event["ts"], event["dur"]) for name, event in events.items() if "ProfilerStep" in name}
    assert steps == {"ProfilerStep#2": (1000, 1000), "ProfilerStep#3": (2000, 400)}
    place = {"device": 0, "stream": 7}
    assert events["gemm"]["args"] == {
        **place,
        "correlation": 22,
        "grid": [2, 1, 1],
        "registers per thread": 32,
    }
    copy = events["Memcpy HtoD (Host -> Device)"]
    assert copy["args"] == {**place, "correlation": 21, "bytes": 1000, "memory bandwidth (GB/s)": 0.02}


def test_force_replaces_an_earlier_export_in_a_folder_and_nothing_else(tmp_path):
    trace, folder = training(tmp_path, rank(0), rank(1)), tmp_path / "out"
    folder.mkdir()
    (folder / "notes.json").write_text("precious")
    export(trace, "kineto", "out")
    (folder / "rank-7.json").write_text("stale")
    assert_refused(try_export(trace, "kineto", "out"), "rank-", "--force")

    (trace.path / "io/damaged.parquet").touch()
    assert_refused(try_export(trace, "kineto", "out", "--force"), "damaged")
    assert_refused(try_export(trace, "kineto", "new"), "damaged")
    assert len(list(folder.iterdir())) == 4 and len(list(tmp_path.iterdir())) == 2
    (trace.path / "io/damaged.parquet").unlink()

    export(trace, "kineto", "out", "--force")
    assert sorted(file.name for file in folder.iterdir()) == ["notes.json", "rank-0.json", "rank-1.json"]
    assert_refused(try_export(trace, "kineto", "out/notes.json", "--force"), "not a folder")
    assert (folder / "notes.json").read_text() == "precious"
