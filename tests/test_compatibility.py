"""A trace of each format version must open whole. Never write a fixture again; add one."""

import json

from harness import ROOT, wakeline

# Recorded from examples/markers.c with 100 cells and 100 steps, under `sh -c`.
FORMAT_1 = ROOT / "tests/fixtures/format-1"


def test_format_1(tmp_path):
    report = json.loads(wakeline("report", FORMAT_1, "--json").stdout)
    assert report["complete"] and {
        region["name"]: region["count"] for region in report["regions"]["top"]
    } == {
        "relax": 100,
        "step": 100,
        "checkpoint": 2,
    }
    sql = """select site, sum(bytes) as bytes, (select count(*) from counters) as readings
        from io join processes using (process) where op = 'write' and command = './markers'"""
    assert json.loads(wakeline("query", FORMAT_1, sql, "--format", "json").stdout) == [
        {"site": "save", "bytes": 1600, "readings": 100}
    ]
    assert wakeline("export", FORMAT_1, "--format", "perfetto", "-o", tmp_path / "out").returncode == 0


def test_format_1_with_waits_samples_and_counters():
    """From markers.c and findings/barrier.c. Its `io` has columns that are read from their statistics."""
    trace = FORMAT_1.with_name("format-1-sampled")
    sql = """select (select sum(dur_ns) from calls), (select sum(bytes) from io where layer is not null),
        (select sum(weight_ns) from samples), (select count(region) from counters)"""
    [totals] = json.loads(wakeline("query", trace, sql, "--format", "json").stdout)
    assert list(totals.values()) == [3107104718, 640000, 3718361859, 204]
    report = json.loads(wakeline("report", trace, "--json").stdout)
    assert report["events"] == 81_664 and report["findings"][0]["culprit"] == "rebuild_index"
