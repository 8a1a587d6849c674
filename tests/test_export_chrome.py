"""`wakeline export --format chrome`, checked by Perfetto's own engine; and what all JSON exports share."""

import json
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path
from random import Random

import pytest
from export_kit import MS, export, tangled_tables, text_of, try_export
from harness import assert_refused
from synthetic import ORIGIN, START, event, image, span, write_trace

sys.path.append(str(Path(__file__).with_name("perfetto")))
from perfetto_engine import load  # noqa: E402


def test_perfetto_keeps_every_span_to_the_nanosecond(tmp_path):
    tables = tangled_tables(Random(1), 600)
    path = export(write_trace(tmp_path / "trace", **tables), "chrome", "out.json.gz")
    base = json.loads(text_of(path))["baseTimeNanoseconds"]
    [slices] = load(path, "select category, name, ts, dur from slice")
    assert Counter(slices) == Counter(
        (table, row["name"], row["start_ns"] - base, row["dur_ns"])
        for table in tables
        for row in tables[table]
    )


def test_perfetto_shows_processes_flows_and_counters(tmp_path):
    other = {"host": "b", "process": 3, "rank": 1}
    trace = write_trace(
        tmp_path / "trace",
        processes=[
            image(0, 5, command="sh"),
            image(5, 99, process=2, command="app"),
            image(0, 9, **other, command="app"),
        ],
        threads=[image(5, 99, process=2, tid=100, name="main")],
        calls=[
            span(6, 5, process=2, name="graph", op="launch", correlation=1),
            span(1, 5, **other, name="launch", op="launch", correlation=1),
        ],
        gpu=[
            span(20, 5, process=2, name="node 1", correlation=1, device=0, stream=7),
            span(30, 5, process=2, name="node 2", correlation=1, device=0, stream=7),
            span(7, 1, **other, name="kernel", correlation=1, device=1, stream=7),
        ],
        counters=[
            event(3, **ORIGIN, name="loss", value=1.5),
            event(4, name="gpu.power", device=0, value=70.0),
            event(4, name="gpu.power", device=1, value=80.0),
            event(5, name="unread", value=None),
        ],
    )
    places, flows, readings = load(
        export(trace, "chrome", "out.json"),
        """select s.name, t.name as thread, p.name as process, pid = 100 as real from slice s
           join thread_track k on k.id = track_id join thread t using (utid) join process p using (upid)""",
        """select a.name, b.name as next from flow
           join slice a on a.id = slice_out join slice b on b.id = slice_in""",
        "select count(distinct track_id), sum(value) from counter",
    )
    assert set(places) == {
        ("graph", "main", "a: app", 1),
        ("node 1", "GPU 0 stream 7", "a: app", 1),
        ("node 2", "GPU 0 stream 7", "a: app", 1),
        ("launch", None, "rank 1: b: app", 0),
        ("kernel", "GPU 1 stream 7", "rank 1: b: app", 0),
    }
    assert sorted(flows) == [("graph", "node 1"), ("graph", "node 2"), ("launch", "kernel")]
    assert readings == [(3, 151.5)]


def test_an_event_holds_its_row(tmp_path):
    read = {"layer": "posix", "op": "read", "path": '/a "b"\n\\é', "bytes": 0, "errno": 5, "site": "load"}
    trace = write_trace(
        tmp_path / "trace",
        io=[span(0, 10**17 + 1, name="read", **read, count=3, finished=False)],
        regions=[
            span(1, 0, name="mark", source="wakeline", args='{"n":\n12345678901234567890123}'),
            span(2, 5, name="range", args="{not JSON"),
        ],
    )
    document = json.loads(text_of(export(trace, "chrome", "out.json")), parse_float=Decimal)
    assert list(document)[-1] == "traceEvents" and document["otherData"] == {"exporter": "wakeline"}
    events = {event["name"]: event for event in document["traceEvents"]}
    assert events["process_name"]["args"] == {"name": "app", "host": "a", "pid": 100, "command": "app"}
    assert events["read"]["args"] == {**read, "count": 3, "finished": False}
    assert events["read"]["dur"] * 1000 == 10**17 + 1
    assert events["mark"]["ph"] == "i"
    assert document["baseTimeNanoseconds"] + events["mark"]["ts"] * 1000 == START + 1
    assert events["mark"]["args"] == {"source": "wakeline", "args": {"n": 12345678901234567890123}}
    assert events["range"]["tid"] != 100 and events["range"]["args"] == {"args": "{not JSON", "tid": 100}


@pytest.mark.parametrize("format", ["chrome", "kineto", "pfw"])
def test_a_window_force_and_failure(tmp_path, format):
    rows = [span(start * MS, 100 * MS, name=f"at {start}") for start in [100, 200, 1450, 1600]]
    trace = write_trace(tmp_path / "trace", processes=[image(0, 2000 * MS)], regions=rows)
    path = export(trace, format, "out.gz", "--from", "250ms", "--to", "1.5s")
    before = text_of(path)
    assert [row["name"] in before for row in rows] == [False, True, True, False]

    assert_refused(try_export(trace, format, "out.gz"), path, "--force")
    (trace.path / "io/damaged.parquet").touch()
    assert_refused(try_export(trace, format, "out.gz", "--force"), "damaged")
    assert text_of(path) == before
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["out.gz", "trace"]
    (trace.path / "io/damaged.parquet").unlink()
    assert "at 1600" in text_of(export(trace, format, "out.gz", "--force"))
