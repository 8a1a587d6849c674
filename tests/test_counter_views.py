"""Counters, telemetry and derived metrics in `report` and in Perfetto."""

from random import Random

from harness import report, wakeline
from synthetic import ORIGIN, START, event, image, sample, span, write_trace
from test_export import export, load

MS = 1_000_000
TOTAL = '{"over":"total"}'
OTHER = {"process": 2, "pid": 200}


def reading(name, value, time=0, duration=100 * MS, kind="count", scope="process", **columns):
    origin = {} if scope == "host" else ORIGIN
    times = event(time, dur_ns=None if kind == "level" else duration)
    value = None if value is None else float(value)
    return {**origin, **times, "name": name, "value": value, "kind": kind, "scope": scope, **columns}


def in_region(region, name, value, time=0, duration=10, **columns):
    return reading(name, value, time, duration, scope="region", region=region, **{"tid": 100, **columns})


def figures(sheet, key, *fields):
    return {
        (line[key], figure["name"]): tuple(figure[field] for field in fields)
        for line in sheet["top"]
        for figure in line["figures"]
    }


def lines(trace):
    return [" ".join(line.split()) for line in wakeline("report", trace.path).stdout.splitlines()]


def two_processes(tmp_path, **tables):
    processes = [image(0, 900 * MS, command="app"), image(0, 900 * MS, **OTHER, rank=1, command="worker")]
    return write_trace(tmp_path / "trace", processes=processes, **tables)


def test_sums_agree_with_duckdb_and_stay_within_one_scope(tmp_path):
    random = Random(1)
    rows = [
        reading(
            random.choice(["PAPI_TOT_INS", "page-faults", "mem_load.l1_hit"]),
            random.choice([None, *range(50)]),
            scope=random.choice(["thread", "process", "region"]),
            process=random.randrange(5),
            region=random.choice("abc"),
        )
        for _ in range(50_000)
    ]
    trace = write_trace(tmp_path, counters=rows)
    found = report(trace)["counters"]
    for sheet, key, scope in [("processes", "process", "process"), ("regions", "name", "region")]:
        sums = (
            f"select {scope}, name, sum(value), count(*) - count(value) from counters where scope = '{scope}'"
        )
        expected = {(owner, name): tuple(rest) for owner, name, *rest in trace.sql(f"{sums} group by all")}
        assert figures(found[sheet], key, "value", "unknown") == expected
    job = trace.sql("select name, sum(value) from counters where scope = 'process' group by 1")
    assert {figure["name"]: figure["value"] for figure in found["job"]} == dict(job)


def test_a_derived_value_comes_only_from_totals(tmp_path):
    total = {"kind": "derived", "dimensions": TOTAL}
    rows = [reading("ipc", value, kind="derived") for value in [9, 0.1]]
    rows += [reading("ipc", 1.5, **total), reading("ipc", 7, kind="derived", **OTHER)]
    rows += [in_region("solve", "ipc", 40, kind="derived"), in_region("load", "ipc", None, tid=None, **total)]
    rows += [
        in_region("solve", "ipc", 2, tid=None, **total),
        in_region("solve", "ipc", 3, tid=None, **total, **OTHER),
    ]
    trace = two_processes(tmp_path, counters=rows)
    found = report(trace)["counters"]
    assert figures(found["processes"], "pid", "value") == {(100, "ipc"): (1.5,), (200, "ipc"): (None,)}
    assert figures(found["regions"], "name", "value", "min", "max") == {
        ("solve", "ipc"): (None, 2, 3),
        ("load", "ipc"): (None, None, None),
    }
    assert {"2..3 solve", "? load", "1.50+? (all)", "1.50 app [100]", "? rank 1: worker [200]"} <= set(
        lines(trace)
    )


def test_the_text_marks_what_is_scaled_unknown_or_counted_again(tmp_path):
    rows = [reading("a", 1000, coverage=0.5), reading("b", 7), reading("b", None), reading("c", None)]
    rows += [reading("d\x1b[2J", 2_500_000, unit="ns", coverage=1.0), in_region("walk", "a", 5)]
    regions = [span(0, 10, name="walk", depth=0), span(2, 3, name="walk", depth=1)]
    shown = lines(two_processes(tmp_path, counters=rows, regions=regions))
    assert {"~1,000 7+? ? 2.50 ms app [100]", "5 walk *"} <= set(shown)
    assert any("scaled up" in line and "lacks readings" in line for line in shown)
    assert "\x1b" not in "".join(shown)


def test_telemetry_is_shown_apart_and_is_no_event(tmp_path):
    rows = [reading(f"process.cpu_{mode}", 30 * MS, unit="ns") for mode in ["user", "system"]]
    rows += [reading("process.cpu_user", 90 * MS, unit="ns", **OTHER)]
    rows += [reading(f"process.faults_{size}", 600, unit="faults") for size in ["minor", "major"]]
    rows += [reading("process.rss", size << 20, kind="level", unit="bytes") for size in [1, 8, 2]]
    rows += [
        reading("host.memory_used", size << 30, kind="level", scope="host", unit="bytes") for size in [2, 3]
    ]
    rows += [
        reading("host.disk_read", size, scope="host", unit="bytes", dimensions=f'{{"disk":"{disk}"}}')
        for disk, size in [("sda", 100), ("sdb", 700), ("sda", 100)]
    ]
    rows += [reading("loss", value, kind="level", scope="thread", tid=100) for value in [0.5, 4]]
    trace = two_processes(tmp_path, counters=rows)
    found, shown = report(trace), lines(trace)
    assert (found["events"], found["counters"]["job"]) == (2, [])
    assert [line["pid"] for line in found["counters"]["resources"]["top"]] == [200, 100]
    assert {
        "60.0 ms 8.00 MiB 1,200 - - - app [100]",
        "memory used 2.00 GiB to 3.00 GiB",
        "disk read 700 B (sdb), 200 B (sda)",
        "2 0.500 to 4 loss",
    } <= set(shown)


def test_the_short_form_has_a_line_only_for_counters(tmp_path):
    """`collect` prints the same summary as `run`."""
    telemetry = [reading("process.cpu_user", MS, unit="ns")]
    rows = [reading("faults", 700), reading("faults", 500, **OTHER), reading("faults", 9, scope="thread")]
    plain, counted = (
        wakeline("collect", write_trace(tmp_path / str(len(counters)), counters=counters).path).stderr
        for counters in (telemetry, telemetry + rows)
    )
    assert "0 events" in plain and "Counters" not in plain
    assert "  Counters faults 1,200\n" in counted


def summary(trace):
    return wakeline("collect", trace.path).stderr


def warning(code, message, time=0):
    return event(time, severity="warning", code=code, count=1, message=message)


SAMPLE_ON = {"sample-on": "faults:100"}
UNSAMPLED = sample(0, 500 * MS, "running")


def test_functions_are_ranked_by_the_counter_that_sampled_them(tmp_path):
    taken = {"counter": "faults", "events": 100}
    rows = [UNSAMPLED, sample(0, 90 * MS, "running", "main", "slow", **taken)]
    rows += [sample(0, weight, "running", "main", "touch", **taken) for weight in (0, 1, 2)]
    trace = write_trace(tmp_path, settings=SAMPLE_ON, samples=rows)
    found, shown = report(trace)["counters"]["sampled"], lines(trace)
    assert [(line["name"], line["events"]) for line in found["top"]] == [("touch", 300), ("slow", 100)]
    assert {"events share function by faults", "300 ██████ 75% touch"} <= set(shown)
    assert "  Sampled  400 faults; touch 75%, slow 25%\n" in summary(trace)
    assert "note:" not in summary(trace) + "".join(shown)


def test_the_advice_on_missing_stacks_fits_what_took_the_samples(tmp_path):
    refusal = warning("counter_unavailable", "Cannot sample on faults:100, so the clock is used: no.")
    for advice, other, notes in [("restarts", "--sample-rate", []), ("--sample-rate", "restarts", [refusal])]:
        trace = write_trace(
            tmp_path / advice[2:4], settings=SAMPLE_ON, samples=[UNSAMPLED], diagnostics=notes
        )
        for text in (summary(trace), "".join(lines(trace))):
            assert advice in text and other not in text


def test_a_metric_without_totals_shows_the_range_of_its_intervals(tmp_path):
    rows = [reading("u", value, kind="derived") for value in [2, None, 5]]
    trace = two_processes(tmp_path, counters=[*rows, reading("u", 7, kind="derived", **OTHER)])
    assert {"2 to 5 app [100]", "2 to 7 (all)"} <= set(lines(trace))
    assert "Counters u 2 to 7\n" in summary(trace)
    [job] = report(trace)["counters"]["job"]
    assert (job["value"], job["min"], job["max"], job["over_intervals"]) == (None, 2, 7, True)


def test_counts_that_are_lower_bounds_are_marked(tmp_path):
    rows = [reading("a", 7), *(reading("process.faults_minor", 5, **owner) for owner in ({}, OTHER))]
    processes = [image(0, MS, command="app"), image(0, MS, **OTHER, command="killed", signal=9)]
    notes = [warning("threads_uncounted", "Late.")]
    trace = write_trace(tmp_path, processes=processes, counters=rows, diagnostics=notes)
    assert {"7+? app [100]", "- - 5 - - - app [100]", "- - 5+? - - - killed [200]"} <= set(lines(trace))
    assert "Counters a 7+?\n" in summary(trace)
    assert report(trace)["counters"]["job"][0]["lower_bound"]


def test_every_unavailable_counter_is_named(tmp_path):
    messages = [f"Cannot count {name}: reason {name}." for name in ["a", "b:u", "c"]]
    notes = [warning("counter_unavailable", message, time) for time, message in enumerate(messages * 2)]
    trace = write_trace(tmp_path, diagnostics=notes)
    assert lines(trace)[-3:] == [f"warning: {message} [counter_unavailable]" for message in messages]
    assert f"{messages[0]} (also unavailable: b:u, c)" in summary(trace)
    assert report(trace)["diagnostics"][0]["messages"] == messages


def test_too_many_regions_keep_the_longest_and_say_so(tmp_path):
    rows = [in_region(f"r{number}", "a", number, duration=number) for number in range(110_000)]
    regions = report(write_trace(tmp_path, counters=rows))["counters"]["regions"]
    assert not regions["exact"]
    assert [line["name"] for line in regions["top"]] == [f"r{109_999 - place}" for place in range(1000)]


def drawn(trace, *flags):
    readings, *rest = load(
        export(trace, *flags),
        f"""select k.name, k.unit, coalesce('thread ' || t.tid, 'process ' || p.pid, parent.name) as owner,
                (ts - {START}) / {MS} as time, value
            from counter join counter_track k on k.id = track_id
            join track own on own.id = k.id left join track parent on parent.id = own.parent_id
            left join thread_counter_track tk on tk.id = k.id left join thread t on t.utid = tk.utid
            left join process_counter_track pk on pk.id = k.id left join process p on p.upid = pk.upid
            order by ts""",
        f"select name, (ts - {START}) / {MS} as time, dur / {MS} as length from slice",
    )
    tracks = {}
    for name, unit, owner, *point in readings:
        tracks.setdefault((name, unit, owner), []).append(tuple(point))
    return tracks, *rest


def test_perfetto_draws_counts_as_rates_and_levels_as_steps(tmp_path):
    rows = [
        reading("faults", value, time * MS) for time, value in [(500, 1), (100, 20), (0, 10), (200, None)]
    ]
    rows += [reading("faults", 4, scope="thread", tid=101, coverage=0.5)]
    rows += [reading("process.rss", size, size * MS, kind="level", unit="bytes") for size in [5, 300]]
    rows += [reading("host.disk_read", 8, scope="host", unit="bytes", dimensions='{"disk":"sda"}')]
    rows += [reading("ipc", 2, kind="derived"), reading("ipc", 9, kind="derived", dimensions=TOTAL)]
    tracks, unknown = drawn(two_processes(tmp_path, counters=rows))
    assert tracks == {
        ("faults", "count/s", "process 100"): [(0, 100), (100, 200), (300, 0), (500, 10), (600, 0)],
        ("faults (scaled)", "count/s", "thread 101"): [(0, 40), (100, 0)],
        ("process.rss", "bytes", "process 100"): [(5, 5), (300, 300)],
        ('host.disk_read {"disk":"sda"}', "bytes/s", "host a"): [(0, 80), (100, 0)],
        ("ipc", None, "process 100"): [(0, 2)],
    }
    assert unknown == [("faults", 200, 100)]


def test_a_window_begins_with_the_level_that_held_then(tmp_path):
    rows = [reading("rss", time, time * MS, kind="level") for time in [1, 2, 400, 800]]
    rows += [reading("rss", 1, kind="level", **OTHER), reading("faults", 1), reading("faults", 2, 250 * MS)]
    trace = write_trace(
        tmp_path / "trace", processes=[image(0, 900 * MS), image(0, MS, **OTHER)], counters=rows
    )
    tracks, _ = drawn(trace, "--from", "300ms", "--to", "500ms")
    assert tracks == {
        ("rss", None, "process 100"): [(300, 2), (400, 400)],
        ("faults", "count/s", "process 100"): [(250, 20), (350, 0)],
    }


def test_a_regions_readings_are_arguments_of_its_slice(tmp_path):
    regions = [span(0, 50, name="outer", depth=0), span(0, 10, name="inner", depth=1)]
    regions += [span(0, 10, name="inner", depth=0, tid=101), span(20, 10, name="inner", depth=1)]
    rows = [in_region("outer", "faults", 9, duration=50), in_region("inner", "faults", 4)]
    rows += [in_region("inner", "faults", None, tid=101), in_region("inner", "ipc", 1.5, kind="derived")]
    rows += [in_region("inner", "ipc", 3, kind="derived", tid=None, dimensions=TOTAL)]
    arguments, tracks = load(
        export(two_processes(tmp_path, regions=regions, counters=rows)),
        f"""select s.name, tid, ts - {START} as time, key, ifnull(real_value, string_value) as value
            from slice s join args using (arg_set_id) join thread_track k on k.id = track_id
            join thread using (utid) where key like 'debug.%'""",
        "select name from counter_track",
    )
    assert set(arguments) == {
        ("outer", 100, 0, "debug.faults", 9),
        ("inner", 100, 0, "debug.faults", 4),
        ("inner", 100, 0, "debug.ipc", 1.5),
        ("inner", 101, 0, "debug.faults", "unknown"),
    }
    assert tracks == []
