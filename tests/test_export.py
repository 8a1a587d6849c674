"""`wakeline export`, checked by Perfetto's own engine."""

import gzip
import sys
from collections import Counter
from pathlib import Path
from random import Random

import pytest
from harness import assert_refused, record, wakeline
from synthetic import ORIGIN, START, event, image, sample, span, write_trace

sys.path.append(str(Path(__file__).with_name("perfetto")))
from perfetto_engine import load  # noqa: E402

SLICES = "select name, ts, dur from slice"


def try_export(trace, *flags, path=None):
    path = path or trace.path.with_suffix(".pftrace")
    return wakeline("export", trace.path, "--format", "perfetto", "-o", path, *flags)


def export(trace, *flags):
    result = try_export(trace, *flags)
    assert result.returncode == 0, result.stderr
    return trace.path.with_suffix(".pftrace")


def expected(*tables):
    return Counter((row["name"], row["start_ns"], row["dur_ns"]) for rows in tables for row in rows)


def test_every_slice_survives_any_overlap(tmp_path):
    """Few distinct times, so that spans often touch, coincide, straddle or have no length."""
    random = Random(1)

    def spans(table, **choices):
        return [
            span(
                random.randrange(300),
                random.choice([0, 1, 2, 3, 5, 40]),
                name=f"{table} {number}",
                process=random.choice([1, 2]),
                tid=random.choice([100, 101, 101, None]),
                finished=random.random() < 0.9,
                **{column: random.choice(values) for column, values in choices.items()},
            )
            for number in range(1500)
        ]

    tables = {
        "regions": spans("region", depth=[0, 1, None]),
        "io": spans("io"),
        "calls": spans("call", op=["launch", "wait"], correlation=range(500)),
        "gpu": spans("kernel", device=[0], stream=[7, 8], correlation=range(500)),
    }
    tables["regions"] += [
        span(1000 + level, 3000 - 2 * level, name="deep", depth=level) for level in range(999)
    ]
    [slices] = load(export(write_trace(tmp_path / "trace", **tables)), SLICES)
    assert Counter(slices) == expected(*tables.values())


def test_every_slice_of_a_recorded_job_is_there(tmp_path):
    trace = record(tmp_path, "sh", "-c", "dd if=/dev/zero count=2000 | cat >data; exec tar cf data.tar data")
    [slices] = load(export(trace), f"{SLICES} where category in ('posix', 'stdio')")
    assert len(slices) > 4000
    assert Counter(slices) == Counter(trace.sql("select name, start_ns, dur_ns from io"))


def test_tracks_nesting_and_arguments(tmp_path):
    other = {"host": "b", "process": 3, "rank": 1}
    trace = write_trace(
        tmp_path / "trace",
        processes=[
            image(5, 99, process=2, command="app"),
            image(0, 5, command="sh"),
            image(0, 9, **other, command="app"),
        ],
        threads=[image(0, 5, tid=100, name="sh"), image(5, 99, process=2, tid=100, name="main")],
        regions=[
            span(10, 50, process=2, name="inner", depth=1),
            span(10, 50, process=2, name="outer", depth=0, source="nvtx"),
            span(5, 20, process=2, name="start/stop"),
        ],
        io=[
            span(1, 2, name="open"),
            span(20, 40, process=2, name="read", path="/data", bytes=0, finished=False),
            span(1, 2, **other, name="write"),
        ],
        gpu=[span(30, 9, process=2, name="kernel", device=0, stream=7)],
        counters=[event(time, **ORIGIN, name="loss", value=value) for time, value in [(9, 0.0), (3, 1.5)]],
        diagnostics=[event(4, severity="loss", code="spool_full", count=12, message="raise the cap")],
    )
    on_threads, others, arguments, readings = load(
        export(trace),
        """select s.name, depth, t.name as thread, p.name as process, pid = 100 as real from slice s
           join thread_track k on k.id = track_id join thread t using (utid) join process p using (upid)
           where s.name != 'start/stop'""",
        "select s.name, t.name as track from slice s join track t on t.id = track_id where t.name != ''",
        """select name, key, display_value from slice join args using (arg_set_id)
           where key like 'debug.%' and name in ('read', 'spool_full')""",
        f"select name, ts - {START} as time, value from counter join counter_track t on t.id = track_id",
    )
    here = ("main", "a: app", 1)
    assert set(on_threads) == {
        ("open", 0, *here),
        ("outer", 0, *here),
        ("inner", 1, *here),
        ("read", 2, *here),
        ("write", 0, None, "rank 1: b: app", 0),
    }
    assert set(others) == {
        ("kernel", "GPU 0 stream 7"),
        ("start/stop", "overlapping"),
        ("spool_full", "diagnostics"),
    }
    assert {(key, value) for name, key, value in arguments if name == "read"} == {
        ("debug.path", "/data"),
        ("debug.bytes", "0"),
        ("debug.finished", "0"),
    }
    assert ("spool_full", "debug.message", "raise the cap") in arguments
    assert readings == [("loss", 3, 1.5), ("loss", 9, 0.0)]


def test_flows_lead_from_each_launch_through_its_kernels(tmp_path):
    calls = [
        span(0, 5, name="launch", op="launch", correlation=1),
        span(1, 5, name="other launch", op="launch", correlation=1, process=2, pid=200),
        span(6, 5, name="graph", op="launch", correlation=2),
    ]
    work = [
        span(20, 5, name="kernel", correlation=1),
        span(1, 9, name="other kernel", correlation=1, process=2, pid=200),
        span(30, 5, name="node 1", correlation=2),
        span(40, 5, name="node 2", correlation=2),
    ]
    [flows] = load(
        export(write_trace(tmp_path / "trace", calls=calls, gpu=work)),
        """select a.name, b.name as next from flow
           join slice a on a.id = slice_out join slice b on b.id = slice_in""",
    )
    pairs = [
        ("graph", "node 1"),
        ("launch", "kernel"),
        ("node 1", "node 2"),
        ("other launch", "other kernel"),
    ]
    assert sorted(flows) == pairs


def test_names_outlast_the_interning_table(tmp_path):
    rows = [span(number * 2, 1, name="read", path=f"/{number}/" + "x" * 4000) for number in range(5000)]
    [paths] = load(
        export(write_trace(tmp_path / "trace", io=rows)),
        "select name, rtrim(extract_arg(arg_set_id, 'debug.path'), 'x') as path from slice order by ts",
    )
    assert paths == [("read", f"/{number}/") for number in range(5000)]


def flame_graph(path, *queries):
    """Samples by stack, from the table that the UI draws, and then the rows of each query."""
    _, nodes, *answers = load(
        path,
        "include perfetto module linux.perf.samples",
        "select id, parent_id, name, self_count from linux_perf_samples_summary_tree",
        *queries,
    )
    frames = {node: (parent, name) for node, parent, name, _ in nodes}

    def stack(node):
        return () if node is None else (*stack(frames[node][0]), frames[node][1])

    return {stack(node): count for node, _, _, count in nodes if count}, *answers


def test_the_flame_graph_is_in_proportion_to_cpu_time(tmp_path):
    rows = [sample(time, 10, "running", "main", "hot" if time % 40 else "cold") for time in range(0, 400, 10)]
    rows += [
        sample(400, 200, "kernel"),
        sample(600, 900, "blocked", "main", "read"),
        sample(0, 10, "running", "main", "decode (a.py:3)", host="b"),
        sample(0, 10, "running", "gemm", device=0),
    ]
    stacks, threads = flame_graph(
        export(write_trace(tmp_path / "trace", samples=rows)),
        "select tid = 100, cpu_mode, count(*) from perf_sample join thread using (utid) group by 1, 2",
    )
    assert stacks == {
        ("main", "hot"): 30,
        ("main", "cold"): 10,
        ("[kernel]",): 20,
        ("main", "decode (a.py:3)"): 1,
    }
    assert threads == [(0, "user", 1), (1, "kernel", 20), (1, "user", 40)]


def test_stacks_outlast_the_interning_table(tmp_path):
    rows = [sample(number, 1, "running", "main", f"{number}" + "x" * 9000) for number in range(1200)]
    [found] = flame_graph(export(write_trace(tmp_path / "trace", samples=rows)))
    assert found == {tuple(row["stack"].split("\n")): 1 for row in rows}


def test_states_and_held_locks_have_tracks_under_their_thread(tmp_path):
    rows = [sample(time, 10, "running", "main") for time in [0, 12, 21, 1000, 2000]]
    rows += [
        sample(28, 100, "blocked", "main", "poll"),
        sample(128, 900, "blocked", "main", "read"),
        sample(5, 50, "runnable", tid=101),
        sample(40, 10, "running", device=0),
    ]
    lock = {"api": "pthread", "name": "pthread_mutex_lock", "object": "table_lock"}
    trace = write_trace(
        tmp_path / "trace",
        samples=rows[::-1],
        calls=[span(0, 20, **lock, op="hold"), span(10, 20, **lock, op="wait")],
    )
    [slices] = load(
        export(trace),
        f"""select tid, k.name as track, s.name, ts - {START} as time, dur,
                extract_arg(arg_set_id, 'debug.stack')
            from slice s join thread_track k on k.id = track_id join thread using (utid) order by ts, dur""",
    )
    assert slices == [
        (100, "locks held", "table_lock", 0, 20, None),
        (100, "state", "running", 0, 28, None),
        (101, "state", "runnable", 5, 50, None),
        (100, None, "pthread_mutex_lock", 10, 20, None),
        (100, "state", "blocked", 28, 972, "main\nread"),
        (100, "state", "running", 1000, 10, None),
        (100, "state", "running", 2000, 10, None),
    ]


def test_a_window_keeps_whole_the_spans_that_reach_into_it(tmp_path):
    ms = 1_000_000
    rows = [span(start * ms, 100 * ms, name=str(start)) for start in [100, 200, 900, 1450, 1600]]
    trace = write_trace(tmp_path / "trace", processes=[image(0, 2000 * ms)], io=rows)
    [slices] = load(export(trace, "--from", "250ms", "--to", "1.5 s"), SLICES)
    assert Counter(slices) == expected(rows[1:4])


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        (["--from", "5"], "unit"),
        (["--from", "2us", "--to", "1us"], "not after"),
        (["--from", "1h"], "ends after"),
    ],
)
def test_a_bad_window_is_refused(tmp_path, flags, word):
    assert_refused(try_export(write_trace(tmp_path / "trace"), *flags), word)
    assert [path.name for path in tmp_path.iterdir()] == ["trace"]


def test_only_force_and_success_replace_a_file(tmp_path):
    trace, path = write_trace(tmp_path / "trace", io=[span(0, 1)]), tmp_path / "trace.pftrace"
    path.write_text("precious")
    assert_refused(try_export(trace), path, "--force")
    (trace.path / "counters/damaged.parquet").touch()
    assert_refused(try_export(trace, "--force"), "damaged")
    assert path.read_text() == "precious"
    (trace.path / "counters/damaged.parquet").unlink()
    assert export(trace, "--force").read_bytes() != b"precious"


def test_a_path_that_cannot_take_a_file_is_refused(tmp_path):
    trace = write_trace(tmp_path / "trace")
    assert_refused(try_export(trace, path=tmp_path / "absent/out"), "absent/out")
    assert_refused(try_export(trace, "--force", path=tmp_path), "not a regular file")
    for form in "chrome", "rocprof-csv":
        assert_refused(wakeline("export", "trace", "--format", form, "-o", "-", cwd=tmp_path), "stdout")
    assert [path.name for path in tmp_path.iterdir()] == ["trace"]


def test_a_name_that_ends_in_gz_is_compressed(tmp_path):
    trace, packed = write_trace(tmp_path / "trace", io=[span(0, 1)]), tmp_path / "job.gz"
    try_export(trace, path=packed)
    assert gzip.decompress(packed.read_bytes()) == export(trace).read_bytes()


def test_an_operator_that_ended_on_another_thread_is_nobodys_parent(tmp_path):
    regions = [span(0, 90, source="torch", name="all_reduce"), span(5, 9, source="torch", name="mm", depth=0)]
    depths = load(export(write_trace(tmp_path / "trace", regions=regions)), "select name, depth from slice")
    assert sorted(depths[0]) == [("all_reduce", 0), ("mm", 0)]
