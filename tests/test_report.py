"""`wakeline report`, against DuckDB and against figures worked out here."""

import json
from random import Random

import pyarrow as pa
import pytest
from harness import assert_refused, record, wakeline
from synthetic import START, event, image, random_io, span, write_trace


def report(trace):
    result = wakeline("report", trace.path, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def ns(seconds):
    return round(seconds * 1e9)


def listed(ranking, *keys):
    return {(*(entry[key] for key in keys), entry["count"], ns(entry["time_s"])) for entry in ranking["top"]}


def assert_agrees_with_duckdb(trace):
    found = report(trace)
    moved = "ifnull(sum(bytes) filter (op = '{}'), 0)".format
    sums = "sum(count), sum(dur_ns) from io group by all"
    assert listed(found["files"], "path", "read_bytes", "written_bytes") == set(
        trace.sql(f"select path, {moved('read')}, {moved('write')}, {sums}")
    )
    assert listed(found["calls"], "api", "name", "errors") == set(
        trace.sql(f"select layer, name, count(*) filter (errno != 0), {sums}")
    )
    assert listed(found["sites"], "function", "file", "line", "bytes") == set(
        trace.sql(f"select site, site_file, site_line, ifnull(sum(bytes), 0), {sums}")
    )


def test_io_agrees_with_duckdb(tmp_path):
    assert_agrees_with_duckdb(write_trace(tmp_path, io=random_io(Random(1), 50_000)))


def test_a_recorded_job_agrees_with_duckdb_and_with_its_short_form(tmp_path):
    job = "dd if=/dev/zero of=data bs=512 count=3000 && tar cf data.tar data"
    trace = record(tmp_path, "sh", "-c", job, settings=["--disable", "waits"])
    assert_agrees_with_duckdb(trace)
    assert report(trace)["processes"] == trace.value("select count(distinct pid) from processes")
    headline = wakeline("report", trace.path).stdout.splitlines()[1]
    assert headline in trace.result.stderr and f"Next: wakeline report {trace.path}" in trace.result.stderr


def test_an_empty_trace_has_every_key(tmp_path):
    trace = write_trace(tmp_path, processes=[])
    found = report(trace)
    rankings = [found.pop(key) for key in ["files", "calls", "sites", "regions", "kernels"]]
    assert all(each["top"] == [] and each["total"]["count"] == 0 and each["exact"] for each in rankings)
    counts = {"wall_s": 0, "processes": 0, "threads": 0, "events": 0}
    assert found == {**counts, "complete": True, "findings": [], "devices": [], "diagnostics": []}
    assert "No events lost." in wakeline("report", trace.path).stdout


def test_a_process_that_ran_two_programs_counts_once(tmp_path):
    images = [image(10, 20), image(20, 90, process=2), image(30, 50, process=3, pid=101)]
    threads = [{**row, "tid": row["pid"]} for row in images] + [image(11, 12, tid=102)]
    found = report(write_trace(tmp_path, processes=images, threads=threads))
    assert (ns(found["wall_s"]), found["processes"], found["threads"]) == (80, 2, 3)


def test_a_growing_trace_says_so_and_lasts_to_its_last_event(tmp_path):
    waits = [span(50, 450, api="cuda", name="cudaDeviceSynchronize", finished=False)]
    trace = write_trace(tmp_path, complete=False, processes=[image(0, None)], calls=waits)
    found = report(trace)
    assert (ns(found["wall_s"]), found["complete"]) == (500, False)
    assert listed(found["calls"], "api", "name") == {("cuda", "cudaDeviceSynchronize", 1, 450)}
    text = wakeline("report", trace.path).stdout
    assert "partial or still growing" in text and f"wakeline collect {trace.path}" in text


def test_self_time_leaves_out_inner_regions(tmp_path):
    regions = [
        span(10, 30, name="twin", depth=2),
        span(10, 30, name="inner", depth=1),
        span(0, 100, name="outer", depth=0),
        span(90, 30, name="other domain", depth=0),
        span(50, 20, name="start/stop"),
        span(60, 0, name="step"),
        span(0, 70, name="inner", depth=0, tid=101),
    ]
    top = report(write_trace(tmp_path, regions=regions))["regions"]["top"]
    assert {entry["name"]: (ns(entry["time_s"]), ns(entry["self_s"])) for entry in top} == {
        "outer": (100, 60),
        "inner": (100, 70),
        "twin": (30, 30),
        "other domain": (30, 30),
        "start/stop": (20, 20),
        "step": (0, 0),
    }


def test_a_gpu_is_busy_for_the_union_of_its_work(tmp_path):
    kernel = {"kind": "kernel", "name": "k", "device": 0}
    work = [span(start, duration, **kernel) for start, duration in [(200, 50), (0, 100), (50, 70), (60, 5)]]
    work += [span(0, 10, kind="copy", name="HtoD", device=0, bytes=64, host="b")]
    found = report(write_trace(tmp_path, gpu=work))
    times = [(gpu["host"], gpu["device"], ns(gpu["busy_s"]), ns(gpu["idle_s"])) for gpu in found["devices"]]
    assert times == [("a", 0, 170, 80), ("b", 0, 10, 0)]
    assert listed(found["kernels"], "kind", "name", "bytes") == {
        ("kernel", "k", 0, 4, 225),
        ("copy", "HtoD", 64, 1, 10),
    }


@pytest.mark.parametrize("stride", [1, 7919], ids=["in order", "shuffled"])
def test_more_spans_than_fit_in_memory_are_exact(tmp_path, stride):
    count = 1_200_000
    starts = [START + number * stride % count * 10 for number in range(count)]
    spans = pa.table({"start_ns": [*starts, START], "dur_ns": [3] * count + [count * 9]})
    nested = spans.append_column("depth", [[1] * count + [0]])
    regions = nested.append_column("name", [["inner"] * count + ["outer"]])
    found = report(write_trace(tmp_path, gpu=spans, regions=regions))
    assert ns(found["devices"][0]["busy_s"]) == count * 9 + count // 10 * 3
    assert [ns(entry["self_s"]) for entry in found["regions"]["top"]] == [count * 63 // 10, count * 3]


def test_too_many_files_are_cut_and_the_total_stays_exact(tmp_path):
    count = 300_000
    files = pa.table({"path": [f"/f/{number}" for number in range(count)], "dur_ns": range(count, 0, -1)})
    trace = write_trace(tmp_path, io=files)
    found = report(trace)["files"]
    assert [entry["path"] for entry in found["top"]] == [f"/f/{number}" for number in range(1000)]
    assert (found["total"]["count"], found["exact"]) == (count, False)
    assert "too many names" in wakeline("report", trace.path).stdout


def test_diagnostics_are_grouped_with_losses_first(tmp_path):
    lost = {"severity": "loss", "code": "spool_full"}
    rows = [
        event(1, severity="info", code="a", message="fine"),
        event(9, **lost, count=1000, message="later"),
    ]
    trace = write_trace(tmp_path, diagnostics=[*rows, event(5, **lost, count=234, message="first")])
    assert report(trace)["diagnostics"] == [
        {**lost, "count": 1234, "message": "first"},
        {"severity": "info", "code": "a", "count": None, "message": "fine"},
    ]
    assert "1,234 events lost." in wakeline("report", trace.path).stdout


def test_names_cannot_steer_the_terminal(tmp_path):
    name = "\x1b[2J\x9b\r" + "é" * 500
    rows = [span(0, 5, **dict.fromkeys(["name", "path", "site", "site_file", "kind", "layer"], name))]
    notes = [event(0, severity=name, code=name, message=name)]
    trace = write_trace(tmp_path, io=rows, regions=rows, gpu=rows, diagnostics=notes)
    for flags in [[], ["--json"]]:
        output = wakeline("report", trace.path, *flags, text=False, errors=None).stdout.decode()
        assert "[2J" in output and not set(output) & set("\x1b\x9b\r")


def test_the_newest_trace_is_the_default(tmp_path):
    assert_refused(wakeline("report", cwd=tmp_path), "no trace in the current folder")
    for name, created in [("b", 3), ("c", 2), ("a", 1)]:
        write_trace(tmp_path / name, created=created)
    assert wakeline("report", cwd=tmp_path).stdout.startswith("b: app\n")
    (tmp_path / "c/wakeline.json").write_text('{"format_version": 99}')
    assert_refused(wakeline("report", cwd=tmp_path), "99")
