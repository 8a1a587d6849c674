"""`wakeline import` of rocpd databases, and of what `export` writes for AMD's tools."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from random import Random

import pytest
from harness import ROOT, assert_refused, query, wakeline
from synthetic import image, span, write_trace
from test_import_rocprof import SCALE, T, attempt, imported

SEED = ROOT / "tests/fixtures/import/rocpd/40_results.db"


def changed(folder, script="", name="results.db"):
    path = folder / name
    shutil.copyfile(SEED, path)
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"pragma synchronous = off; {script}")
    return path


def tables():
    with closing(sqlite3.connect(f"file:{SEED}?immutable=1", uri=True)) as database:
        return [name for (name,) in database.execute("select name from sqlite_master")]


def test_a_database_gives_every_kind_of_row(tmp_path):
    trace = imported(tmp_path, SEED)
    assert trace.sql("select host, pid, rank, command, end_ns - start_ns from processes") == [
        ("node7", 40, 3, "./app -n 2", 10_000)
    ]
    assert trace.sql("select tid, name from threads order by 1") == [(40, None), (41, "copier")]
    assert trace.sql("select api, name, op, tid, bytes, correlation from calls order by start_ns") == [
        ("memory", "allocate", "other", 40, 4096, None),
        ("hip", "hipMemcpyAsync", "launch", 41, 4096, 3),
        ("hip", "hipLaunchKernel", "launch", 40, None, 5),
        ("memory", "free", "other", 40, None, None),
    ]
    regions = trace.sql("select name, depth, dur_ns from regions order by start_ns")
    assert regions == [("epoch", None, 9100), ("step", 0, 8500), ("ready", None, 0)]
    assert trace.sql(
        "select name, device, stream, bytes, correlation, region from gpu order by start_ns"
    ) == [
        ("host to device", 1, 2, 4096, 3, None),
        (SCALE, 1, 2, None, 5, "step"),
    ]
    assert json.loads(trace.value("select max(args) from gpu"))["grid"] == [64, 4, 16]
    assert trace.sql("select name, value, device, correlation from counters order by time_ns") == [
        ("gpu.memory_allocated", 4096, 1, None),
        ("SQ_WAVES", 8192, 1, 5),
        ("gpu.memory_allocated", 0, 1, None),
    ]
    assert trace.diagnostics() == {}


def test_the_file_and_its_folder_are_left_alone(tmp_path):
    (folder := tmp_path / "a?b#c%41").mkdir()
    path = changed(folder, "pragma journal_mode = wal")
    before = (path.read_bytes(), path.stat().st_mtime_ns, folder.stat().st_mtime_ns)
    assert query(imported(tmp_path, path), "select count(*) from gpu") == [(2,)]
    assert (path.read_bytes(), path.stat().st_mtime_ns, folder.stat().st_mtime_ns) == before


@pytest.mark.parametrize("layout", ["a set of tables for each", "one set for both"])
def test_merged_runs_keep_their_own_ids(tmp_path, layout):
    script = "".join(
        f"create table {name[:-1]}b as select * from {name}; update {name[:-1]}b set guid = 'b';"
        for name in tables()
    )
    script += "update rocpd_info_kernel_symbol_b set display_name = 'other';"
    if layout == "one set for both":
        script += "".join(
            f"insert into {name[:-1]}b select * from {name}; drop table {name};" for name in tables()
        )
    trace = imported(tmp_path, changed(tmp_path, script))
    joined = "select gpu.name, value from gpu join counters using (process, correlation) order by 1"
    assert query(trace, joined) == [("other", 8192), (SCALE, 8192)]


def test_the_databases_of_two_hosts_begin_together(tmp_path):
    script = """update rocpd_info_node_a set hostname = 'node8';
        update rocpd_info_process_a set start = start - 100000000000"""
    assert imported(tmp_path, SEED, changed(tmp_path, script)).diagnostics() == {"import_hosts_aligned": 1}


def test_nothing_in_the_file_is_run(tmp_path):
    endless = (
        "with recursive n(id) as (select 1 union all select id + 1 from n) select * from n order by 1 desc"
    )
    script = f"""
        drop table rocpd_memory_copy_a;
        create view rocpd_memory_copy_a as {endless};
        create view rocpd_kernel_dispatch as {endless};
        alter table rocpd_kernel_dispatch_a add private_segment_size as (length(hex(zeroblob(400000000))));"""
    trace = imported(tmp_path, changed(tmp_path, script))
    assert query(trace, "select name, instr(args, 'scratch') from gpu") == [(SCALE, 0)]


def test_values_at_a_moment_and_values_of_nothing(tmp_path):
    script = (
        "insert into rocpd_pmc_event_a(event_id, pmc_id, value) values (5, 1, 61.5), (2, 1, 1), (null, 1, 1)"
    )
    trace = imported(tmp_path, changed(tmp_path, script))
    assert query(trace, "select value, time_ns from counters where scope = 'device'") == [(61.5, T + 3251)]
    assert trace.diagnostics() == {"import_left_out": 2}


def test_another_version_is_read_with_a_warning(tmp_path):
    trace = imported(tmp_path, changed(tmp_path, "update rocpd_metadata_a set value = '4'"))
    assert query(trace, "select code, (select count(*) from gpu) from diagnostics") == [("import_version", 2)]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("drop table rocpd_info_process_a", ["not a rocpd database"]),
        ("drop table rocpd_string_a", ["rocpd_region_a, row 1", "rocpd_string"]),
        ("update rocpd_region_a set end = 9223372036854775807 where id = 2", ["row 2", "not between"]),
        ("update rocpd_region_a set start = 1e19", ["row 1", "start"]),
        ("update rocpd_kernel_dispatch_a set pid = 9", ["rocpd_kernel_dispatch_a", "pid 9"]),
        ("update rocpd_string_a set string = zeroblob(17000000) where id = 1", ["16 MiB"]),
        (
            "update rocpd_metadata_a set value = '9'; alter table rocpd_region_a rename start to start_id",
            ["no start", "version is 9"],
        ),
    ],
)
def test_a_bad_database_is_refused(tmp_path, script, words):
    path = changed(tmp_path, script)
    assert_refused(attempt(tmp_path, path), path, *words)


def test_a_packed_database_is_refused(tmp_path):
    (path := tmp_path / "results.db.gz").write_bytes(gzip.compress(SEED.read_bytes()))
    assert_refused(attempt(tmp_path, path), "gunzip")


def test_a_truncated_database_gives_its_whole_rows(tmp_path):
    path = changed(
        tmp_path,
        f"""with recursive n(i) as (select 1 union all select i + 1 from n where i < 400)
            insert into rocpd_region_a(pid, tid, start, end, name_id, event_id)
            select 1, 1, {T} + i, {T} + i + 101, 4, 2 from n""",
    )
    whole, counts = path.read_bytes(), []
    for missing in [1, 9, 512, 700, 4000, 8000]:
        path.write_bytes(whole[:-missing])
        trace = imported(tmp_path, path)
        [(count, *rest)] = query(
            trace,
            """select count(*), min(dur_ns), max(dur_ns), count(distinct correlation),
               (select group_concat(code) from diagnostics) from calls where name = 'hipLaunchKernel'""",
        )
        assert rest == [101, 101, 1, "import_cut"]
        counts.append(count)
    assert counts == sorted(counts, reverse=True) and 100 < counts[-1] < counts[0] <= 401


NAMES = ["plain", "f<a, b>(int)", 'say "hi"', '"', "=1+1", "'=1", "a;-b", "two\nlines", "größe", "a\\b", "@x"]
APIS = [
    ("hip", "hipLaunchKernel", "launch"),
    ("hip", "hipStreamSynchronize", "wait"),
    ("cuda", "cudaMemcpyAsync", "launch"),
    ("cuda", "cuCtxSynchronize", "wait"),
    ("nccl", "ncclAllReduce", "collective"),
    ("hsa", "hsa_agent_get_info", "other"),
]
TRANSFERS = [
    ("copy", "host to device"),
    ("copy", "device to host"),
    ("copy", "device to device"),
    ("fill", "fill"),
]


def random_trace(path, random):
    tables = {name: [] for name in ["processes", "calls", "regions", "gpu", "counters"]}
    for process in range(1, random.randrange(2, 5)):
        # Two processes may have one pid, as before and after an exec.
        origin = {"process": process, "pid": random.choice([100, 200]), "rank": process - 1}
        tables["processes"].append(image(0, 2_000_000, command="app", **origin))
        for correlation in range(1, random.randrange(20, 60)):
            own = {**origin, "tid": origin["pid"] + random.randrange(3)}

            def row(own=own, **columns):
                return span(
                    random.randrange(10**6), random.choice([0, random.randrange(10**5)]), **own, **columns
                )

            api, name, op = random.choice(APIS)
            tables["calls"].append(row(api=api, name=name, op=op, correlation=correlation))
            tables["regions"].append(row(source="roctx", name=random.choice([*NAMES, " padded ", "'tis"])))
            kind, name = random.choice([*TRANSFERS, *(("kernel", name) for name in NAMES)])
            place = {"device": random.randrange(4), "stream": random.randrange(3), "correlation": correlation}
            work = row(
                kind=kind, name=name, bytes=None if kind == "kernel" else random.randrange(2**40), **place
            )
            tables["gpu"].append(work)
            for counter in ["SQ_WAVES", "TCC_HIT_sum"][: random.randrange(3) * (kind == "kernel")]:
                reading = {
                    "name": counter,
                    "value": random.randrange(2**40) / 4,
                    "scope": "kernel",
                    "kind": "count",
                }
                tables["counters"].append({**work, "time_ns": work["start_ns"], **reading})
    return write_trace(path, **tables)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("format", ["rocprof-csv", "rocpd"])
def test_export_and_import_keep_counts_and_totals(tmp_path, format, seed):
    original, out = random_trace(tmp_path / "original", Random(seed)), tmp_path / "out"
    result = wakeline("export", original.path, "--format", format, "-o", out)
    assert result.returncode == 0, result.stderr
    back = imported(tmp_path, *(out.iterdir() if out.is_dir() else [out]))
    # The CSV files have no sizes and no ranks.
    more = ", sum(bytes), sum(rank)" if format == "rocpd" else ""
    spans = "count(*), count(distinct process), sum(dur_ns), min(start_ns), max(start_ns)"
    for sql in [
        f"select pid, tid, api, name, op, {spans}, sum(correlation) from calls",
        f"select pid, tid, name, {spans} from regions",
        f"select pid, kind, name, device, stream, {spans}, sum(correlation){more} from gpu",
        "select pid, device, name, kind, count(*), sum(value), sum(correlation) from counters",
    ]:
        assert back.sql(f"{sql} group by all order by all") == original.sql(
            f"{sql} group by all order by all"
        )
