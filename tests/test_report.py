"""`wakeline report`, against DuckDB and against figures worked out here."""

import json
from random import Random

import pyarrow as pa
import pytest
from harness import assert_refused, record, report, wakeline
from synthetic import START, event, image, random_io, random_samples, sample, span, write_part, write_trace


def ns(seconds):
    return round(seconds * 1e9)


def listed(ranking, *keys):
    return {(*(entry[key] for key in keys), entry["count"], ns(entry["time_s"])) for entry in ranking["top"]}


def timed(ranking, *keys):
    return {tuple(entry[key] for key in keys): ns(entry["time_s"]) for entry in ranking["top"]}


def functions(found):
    top = found["functions"]["top"]
    return {(entry["name"], entry["file"]): (ns(entry["time_s"]), ns(entry["total_s"])) for entry in top}


def assert_agrees_with_duckdb(trace):
    found = report(trace)
    moved = "ifnull(sum(bytes) filter (op = '{}'), 0)".format
    sums = "sum(count), sum(dur_ns) from io group by all"
    assert listed(found["files"], "path", "read_bytes", "written_bytes") == set(
        trace.sql(f"select path, {moved('read')}, {moved('write')}, {sums}")
    )
    if trace.value("select count(*) from calls"):
        calls = "select *, api as layer from calls where op != 'hold'"
        sums = sums.replace("from io", f"from (from io union all by name {calls})")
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
    rankings += [found.pop(key) for key in ["functions", "blocked", "waits", "locks"]]
    rankings += [found.pop(key) for key in ["gpu_regions", "gpu_sites", "gpu_lines"]]
    assert found.pop("states") is None
    sheets = dict.fromkeys(
        ["regions", "processes", "resources", "hosts", "values", "devices", "kernels"],
        {"top": [], "exact": True},
    )
    assert found.pop("counters") == {"job": [], "sampled": None, **sheets}
    assert all(each["top"] == [] and not any(each["total"].values()) and each["exact"] for each in rankings)
    counts = {"wall_s": 0, "processes": 0, "threads": 0, "events": 0, "unfinished_waits": 0, "signals": []}
    assert found.pop("messages") == {"block": 1, "matrix": [], "total": {"bytes": 0, "count": 0}}
    assert (found.pop("ranks"), found.pop("imbalance"), found.pop("clocks")) == ([], None, None)
    assert (found.pop("harmless"), found.pop("steps"), found.pop("overhead_s")) == ([], None, 0)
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


@pytest.mark.parametrize(
    ("source", "imported", "nests"),
    [("roctx", True, False), ("torch", False, False), ("torch", True, True), ("dftracer", False, True)],
)
def test_a_range_without_a_depth_nests_only_if_its_source_gives_none(tmp_path, source, imported, nests):
    regions = [span(0, 100, name="outer", depth=0), span(50, 20, name="inner", source=source)]
    trace = write_trace(tmp_path, regions=regions)
    manifest = tmp_path / "wakeline.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"imported": imported}))
    assert [ns(entry["self_s"]) for entry in report(trace)["regions"]["top"]] == [80 if nests else 100, 20]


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


def test_samples_agree_with_duckdb(tmp_path):
    trace = write_trace(tmp_path, samples=random_samples(Random(1), 30_000))
    found = report(trace)
    assert {key: ns(time) for key, time in found["states"].items()} == dict(
        trace.sql("select state || '_s', sum(weight_ns) from samples where device is null group by 1")
    )
    expected = trace.sql(
        """select name, ifnull(sum(weight_ns) filter (name = frames[-1]), 0), sum(weight_ns)
           from (select *, unnest(list_distinct(frames)) as name
                 from (select *, string_split(text, chr(10)) as frames
                       from (select *, ifnull(stack, if(state = 'kernel', '[kernel]', '[unknown]')) as text
                             from samples)))
           where device is null and state in ('running', 'kernel') group by 1"""
    )
    assert functions(found) == {(name, None): (own, total) for name, own, total in expected}
    assert ns(found["functions"]["total"]["time_s"]) == sum(own for _, own, _ in expected)
    assert found["blocked"]["total"]["time_s"] == found["states"]["blocked_s"]


def test_a_python_function_counts_once_whatever_its_line(tmp_path):
    rows = [
        sample(0, 5, "running", "[truncated]", "walk (/a (copy)/x.py:3)", "walk (/a (copy)/x.py:9)"),
        sample(5, 7, "running", "walk (/a (copy)/x.py:4)", "walk (y.py:1)", "parse(char const*)"),
    ]
    assert functions(report(write_trace(tmp_path, samples=rows))) == {
        ("walk", "/a (copy)/x.py"): (5, 12),
        ("walk", "y.py"): (0, 7),
        ("parse(char const*)", None): (7, 7),
    }


def test_a_caller_is_listed_among_very_many_leaves(tmp_path):
    rows = [sample(number, 1 + number, "running", "_start", "main", f"f{number}") for number in range(3000)]
    trace = write_trace(tmp_path, samples=rows)
    found = report(trace)
    assert found["functions"]["top"][0]["name"] == "f2999"
    assert functions(found)["main", None] == (0, 3000 * 3001 // 2)
    text = wakeline("report", trace.path).stdout
    assert "100%" in next(line for line in text.splitlines() if line.endswith(" main"))
    assert "_start" not in text


def test_blocked_time_goes_to_the_programs_own_function(tmp_path):
    python = ["_start", "Py_RunMain", "<module> (train.py:90)", "next_batch (train.py:41)"]
    stacks = {
        ("fetch", None, "usleep"): ["main", "fetch", "usleep", "__GI___nanosleep", "clock_nanosleep"],
        ("save", None, "fwrite"): ["save", "fwrite", "new_do_write", "libc.so.6+0xf82d0"],
        ("Pool::take()", None, "void std::this_thread::sleep_for<long>(long)"): [
            "Pool::take()",
            "void std::this_thread::sleep_for<long>(long)",
            "nanosleep",
        ],
        ("next_batch", 41, "get"): [*python, "get (/usr/lib/python3.12/queue.py:171)", "acquire", "sem_wait"],
        ("next_batch", 41, "[waiting for the GIL]"): [*python, "take_gil", "[waiting for the GIL]"],
        ("serve", 7, "_worker"): ["serve (/v/site-packages/s.py:7)", "_worker (/usr/lib/python3.9/t.py:1)"],
        ("poll", None, None): ["start_thread", "poll"],
        ("[unknown]", None, None): [],
    }
    rows = [sample(0, weight, "blocked", *stack) for stack in stacks.values() for weight in (3, 1000)]
    found = report(write_trace(tmp_path, samples=rows))
    assert timed(found["blocked"], "function", "line", "call") == dict.fromkeys(stacks, 1003)
    assert found["functions"]["top"] == []


def test_a_hold_names_the_holder_and_is_neither_a_wait_nor_a_call(tmp_path):
    lock = {"api": "pthread", "name": "pthread_mutex_lock", "object": "residual_lock", "site_file": "/s.c"}
    rows = [
        span(0, 40, **lock, op="wait", site="add", site_line=5),
        span(0, 20, **lock, op="wait", site="add", site_line=5, count=2),
        span(0, 10, **lock, op="hold", site="add", site_line=5),
        span(0, 900, **lock, op="hold", site="fetch", site_line=42),
        span(0, 70, api="pthread", name="pthread_cond_wait", object="ready", op="wait", site="idle"),
        span(0, 1, api="pthread", name="pthread_cond_signal", object="ready", op="wake", site="add"),
    ]
    trace = write_trace(tmp_path, calls=rows)
    found = report(trace)
    assert listed(found["waits"], "function", "line", "name") == {
        ("add", 5, "pthread_mutex_lock", 3, 60),
        ("idle", None, "pthread_cond_wait", 1, 70),
    }
    assert listed(found["locks"], "object") == {("residual_lock", 3, 60)}
    holders = found["locks"]["top"][0]["holders"]
    assert [(holder["function"], ns(holder["time_s"])) for holder in holders] == [("fetch", 900), ("add", 10)]
    assert ns(found["calls"]["total"]["time_s"]) == ns(found["sites"]["total"]["time_s"]) == 131
    assert "by fetch (s.c:42)" in wakeline("report", trace.path).stdout


def short_form(tmp_path, **parts):
    """The job copies parts into its own trace, whose times should dwarf those of its own rows."""
    for table, rows in parts.items():
        write_part(tmp_path / table, rows)
    copy = f"for t in {' '.join(parts)}; do mkdir -p trace0/$t && cp $t trace0/$t/extra.parquet; done"
    return record(tmp_path, "sh", "-c", copy).result.stderr.splitlines()


def test_openmp_locks_and_the_gil_are_listed_without_a_holder(tmp_path):
    rows = [
        span(0, 10**14, api="openmp", name="lock", op="wait", object="grid_lock"),
        span(0, 70, api="openmp", name="barrier", op="wait"),
        span(0, 50, api="pthread", name="pthread_cond_timedwait", op="wait", object="GIL"),
        span(0, 1, api="pthread", name="pthread_mutex_lock", op="hold", object="GIL", site="take_gil"),
    ]
    locks = report(write_trace(tmp_path / "written", calls=rows))["locks"]
    assert listed(locks, "object") == {("grid_lock", 1, 10**14), ("GIL", 1, 50)}
    assert [lock["holders"] for lock in locks["top"]] == [[], []]
    assert "  Locks    100,000 s waiting for grid_lock" in short_form(tmp_path, calls=rows)


@pytest.mark.parametrize(("state", "is_noted"), [("running", True), ("kernel", False)])
def test_much_running_time_without_a_stack_is_noted(tmp_path, state, is_noted):
    rows = [sample(0, 10**14, "running", "main"), sample(0, 3 * 10**14, state)]
    note = "note: 75% of the running time has no stack; if threads are short-lived, raise --sample-rate"
    text = wakeline("report", write_trace(tmp_path / "written", samples=rows).path).stdout
    assert (note in text, note in short_form(tmp_path, samples=rows)) == (is_noted, is_noted)


def test_a_killed_job_says_so_and_counts_the_waits_that_never_ended(tmp_path):
    calls = [span(0, 5, op=op, finished=False) for op in ["wait", "wait", "hold"]] + [span(0, 5, op="wait")]
    processes = [image(0, 9, signal=14), image(0, 9, process=2, pid=101, exit_code=0)]
    trace = write_trace(tmp_path / "killed", calls=calls, processes=processes)
    text = wakeline("report", trace.path).stdout
    assert "Signal 14 (SIGALRM) killed 1 process.\n2 waits never ended" in text
    ending = report(trace)
    assert (ending["signals"], ending["unfinished_waits"]) == ([{"signal": 14, "processes": 1}], 2)
    text = wakeline("report", write_trace(tmp_path / "ended", calls=calls[3:]).path).stdout
    assert "Signal" not in text and "never ended" not in text


def test_the_short_form_says_where_threads_ran_and_waited(tmp_path):
    unit = 10**14
    weights = {("running", "hot"): 45, ("running", "cold"): 15, ("kernel",): 15, ("blocked", "read"): 25}
    lock = {"object": "table_lock", "site_file": "/s.c", "site_line": 4}
    parts = {
        "samples": [sample(0, weight * unit, *what) for what, weight in weights.items()],
        "calls": [span(0, unit, **lock, op="wait", site="add"), span(0, 9, **lock, op="hold", site="fetch")],
        "regions": [span(0, 7, source="kokkos", name="axpy"), span(0, 9, source="function", name="fib")],
    }
    assert set(short_form(tmp_path, **parts)) >= {
        "  Threads  60% running, 15% kernel, 0% runnable, 25% blocked",
        "  CPU      7,500,000 s; hot 60%, [kernel] 20%, cold 20%",
        "  Locks    100,000 s waiting for table_lock, held most by fetch (s.c:4)",
        "  Regions  axpy 7 ns (×1)",
    }


def test_regions_of_different_sources_share_one_nesting(tmp_path):
    regions = [
        span(0, 100, source="function", name="solve", depth=0),
        span(5, 90, source="function", name="solve", depth=1),
        span(10, 50, source="kokkos", name="axpy", depth=0),
        span(20, 30, source="openmp", name="parallel", depth=0),
    ]
    top = report(write_trace(tmp_path, regions=regions))["regions"]["top"]
    times = [(entry["name"], ns(entry["time_s"]), ns(entry["self_s"])) for entry in top]
    assert times == [("solve", 100, 50), ("axpy", 50, 20), ("parallel", 30, 30)]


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
    calls = [{**rows[0], "op": op, "object": name} for op in ["wait", "hold"]]
    stacks = [sample(0, 5, state, f"{name} ({name}:1)", name) for state in ["running", "blocked"]]
    tables = {"calls": calls, "samples": stacks, "diagnostics": notes}
    trace = write_trace(tmp_path, io=rows, regions=rows, gpu=rows, **tables)
    for flags in [[], ["--json"]]:
        output = wakeline("report", trace.path, *flags, text=False, errors=None).stdout.decode()
        assert "[2J" in output and not set(output) & set("\x1b\x9b\r")


def test_the_newest_trace_is_the_default(tmp_path):
    assert_refused(wakeline("report", cwd=tmp_path), "no trace in the current folder")
    for name, created in [("b", 3), ("c", 2), ("a", 1)]:
        write_trace(tmp_path / name, created=created)
    assert wakeline("report", cwd=tmp_path).stdout.startswith("b: app\n")
    (tmp_path / "old.json").write_text('[{"ph": "X", "name": "solve", "ts": 0, "dur": 1}]')
    wakeline("import", "old.json", "-o", "imported", cwd=tmp_path)
    assert wakeline("report", cwd=tmp_path).stdout.startswith("imported")
    (tmp_path / "c/wakeline.json").write_text('{"format_version": 99}')
    assert_refused(wakeline("report", cwd=tmp_path), "99")
