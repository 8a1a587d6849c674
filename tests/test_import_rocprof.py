"""`wakeline import` of rocprofv3's CSV files."""

import csv
import gzip
import io
import json
import shutil

import pytest
from harness import ROOT, Trace, assert_refused, query, wakeline

FIXTURES = ROOT / "tests/fixtures/import/csv"
ALL = sorted(FIXTURES.glob("*.csv"))
T = 7_000_000_000_000_000
SCALE, SUM = "void scale<float>(float*, int)", "sum(float const*, float*)"
CALLS = '"Domain","Function","Process_Id","Thread_Id","Correlation_Id","Start_Timestamp","End_Timestamp"\n'


def attempt(folder, *files):
    return wakeline("import", *files, "-o", folder / "trace", "--force")


def imported(folder, *files):
    result = attempt(folder, *files)
    assert result.returncode == 0, result.stderr
    return Trace(folder / "trace", result)


def text_of(table):
    return (FIXTURES / f"40_{table}.csv").read_text()


def rows_of(table):
    return list(csv.reader(io.StringIO(text_of(table))))


def written(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


def save(folder, name, content):
    path = folder / name
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def everything(trace):
    tables = {
        "calls": "name, op, tid, start_ns, dur_ns",
        "regions": "name, depth, tid, start_ns, dur_ns",
        "gpu": "name || device || stream || ifnull(region, ''), args, tid, start_ns, dur_ns",
        "counters": "name, value, device, time_ns, dur_ns",
        "samples": "stack || stall, line, events, time_ns, weight_ns",
        "diagnostics": "code, count, 0, 0, 0",
    }
    selects = (f"select pid, {columns} from {table}" for table, columns in tables.items())
    return query(trace, " union all ".join(selects) + " order by 2, 5")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("run"), *ALL)


def test_calls_have_the_ops_of_a_recorded_trace(run):
    assert run.sql(
        "select api, name, op, tid, dur_ns from calls where api != 'memory' order by start_ns"
    ) == [
        ("hip", "hipMalloc", "other", 40, 101),
        ("hip", "hipMemcpyAsync", "launch", 41, 101),
        ("hip", "hipLaunchKernel", "launch", 40, 101),
        ("hip", "hipLaunchKernel", "launch", 40, 101),
        ("hip", "hipDeviceSynchronize", "wait", 40, 5706),
        ("hsa", "hsa_signal_wait_scacquire", "other", 40, 5504),
    ]
    assert run.sql("select host, pid from processes") == [("csv", 40)]


def test_hsa_waits_where_there_is_no_hip(tmp_path):
    assert query(imported(tmp_path, FIXTURES / "40_hsa_api_trace.csv"), "select op from calls") == [("wait",)]


def test_markers_nest_whatever_their_order(run):
    assert run.sql("select name, tid, depth, dur_ns from regions order by start_ns") == [
        ("epoch", None, None, 3503),
        ("step", 40, 0, 8500),
        ("solve, étape 1", 40, 1, 1002),
        ("ready", 40, None, 0),
    ]


def test_work_counts_once_and_is_credited_to_its_launch(run):
    assert run.sql("select kind, name, tid, device, stream, dur_ns, region from gpu order by start_ns") == [
        ("copy", "host to device", 41, 1, 2, 400, None),
        ("kernel", SCALE, 40, 1, 2, 2000, "solve, étape 1"),
        ("kernel", SUM, 40, 1, 2, 4000, "step"),
    ]
    assert [
        json.loads(args) for (args,) in run.sql("from (select args from gpu) where args is not null")
    ] == [
        {"grid": [64, 4, 16], "block": [64, 2, 1], "registers": 24, "shared_memory": 512},
        {"grid": [4, 1, 16], "block": [256, 1, 1], "registers": 12, "shared_memory": 0, "scratch_memory": 32},
    ]


def test_counters_memory_and_samples(run):
    assert run.sql(
        """select gpu.name, counters.name, counters.kind, value
           from counters join gpu using (process, correlation) order by value"""
    ) == [
        (SUM, "GPU_UTIL", "level", 12.125),
        (SCALE, "GPU_UTIL", "level", 97.25),
        (SUM, "SQ_WAVES", "count", 256),
        (SCALE, "SQ_WAVES", "count", 8192),
    ]
    levels = run.sql(
        "select device, value from counters where name = 'gpu.memory_allocated' order by time_ns"
    )
    assert levels == [(1, 4096), (1, 5120), (1, 1024)]
    assert run.sql("select function, device, line, stall, events, weight_ns from samples order by line") == [
        (SUM, 1, 12, "waitcnt", 3, 3000),
        (SUM, 1, 13, "issued", 1, 1000),
    ]


def test_totals_are_left_out_with_a_note(run, tmp_path):
    assert run.diagnostics() == {"import_left_out": 1}
    assert "40_kernel_stats.csv" in run.result.stderr
    assert_refused(attempt(tmp_path, FIXTURES / "40_kernel_stats.csv"), "totals", "_trace.csv")


def test_the_other_commands_read_it(run, tmp_path):
    report = wakeline("report", run.path)
    assert report.returncode == 0 and all(word in report.stdout for word in ["scale", "SQ_WAVES", "sum.hip"])
    assert wakeline("diff", run.path, run.path).returncode == 0
    assert wakeline("export", run.path, "--format", "perfetto", "-o", tmp_path / "out").returncode == 0


def test_processes_and_hosts_stay_apart(tmp_path):
    files = []
    for place, pid in [("n1", 40), ("n1", 50), ("n2", 40), ("again/n2", 40)]:
        for table in ["hip_api_trace", "kernel_trace", "memory_copy_trace"]:
            name = f"{place}/job{pid}_{table}.csv"
            files.append(save(tmp_path, name, text_of(table).replace(",40,", f",{pid},")))
    trace = imported(tmp_path, *files)
    assert query(trace, "select host, pid, count(tid) from gpu group by process order by 1, 2") == [
        ("n1", 40, 3),
        ("n1", 50, 3),
        ("n2", 40, 3),
        ("n2", 40, 3),
    ]


def test_hosts_that_booted_apart_begin_together(tmp_path):
    tables = ["hip_api_trace", "kernel_trace"]
    files = [
        save(tmp_path, f"{host}/40_{table}.csv", text_of(table).replace("70000000", uptime))
        for host, uptime in [("a", "70000000"), ("b", "50000000")]
        for table in tables
    ]
    trace = imported(tmp_path, *files)
    assert query(trace, "select min(start_ns), sum(dur_ns) from gpu group by host") == [(T + 2501, 6000)] * 2
    assert "b by +2000000000000000 ns" in trace.result.stderr


def test_files_from_rocpd_are_tied_by_their_guid(tmp_path):
    files = []
    for table in ["hip_api_trace", "kernel_trace", "memory_copy_trace", "counter_collection"]:
        header, *rows = rows_of(table)
        header = ["Pid" if table == "counter_collection" else "Guid", *header]
        rows = [
            [f"g{pid}", *(pid if cell == "40" else cell for cell in row)] for pid in (7, 8) for row in rows
        ]
        files.append(save(tmp_path, f"out_{table}.csv", written([header, *rows])))
    assert query(imported(tmp_path, *files), "select pid, count(*) from gpu group by 1") == [(7, 3), (8, 3)]


def test_a_table_is_known_by_its_columns(tmp_path):
    files = [shutil.copy(path, tmp_path / f"{number}.txt") for number, path in enumerate(ALL)]
    assert query(imported(tmp_path, *files), "select pid, count(*), count(region) from gpu") == [(40, 3, 2)]
    alone = imported(tmp_path, save(tmp_path, "k.csv", text_of("kernel_trace")))
    assert query(alone, "select distinct pid, device from gpu") == [(40, 3)]
    assert alone.diagnostics() == {"import_pid_guessed": 1}


def test_older_columns(tmp_path):
    kernels = save(
        tmp_path,
        "9_kernel_trace.csv",
        "Agent_Id,Queue_Id,Thread_Id,Dispatch_Id,Kernel_Name,Start_Timestamp,End_Timestamp,Group_Segment_Size\n"
        "1,4,9,1,old.kd,100,175,64\n",
    )
    counters = save(
        tmp_path,
        "9_counter_collection.csv",
        "Dispatch_Id,Agent_Id,Process_Id,Kernel_Name,Counter_Name,Counter_Value\n"
        "1,1,9,old.kd,SQ_WAVES,5\n2,1,9,untraced,SQ_WAVES,2.50000000e-01\n",
    )
    trace = imported(tmp_path, kernels, counters)
    assert query(trace, "select name, stream, dur_ns, args from gpu order by 1") == [
        ("old", 4, 75, '{"shared_memory":64}'),
        ("untraced", None, 0, None),
    ]
    assert query(trace, "select value, time_ns, dur_ns from counters") == [(5, 100, 75), (0.25, 100, None)]
    assert trace.diagnostics() == {"import_untimed": 1}


@pytest.mark.parametrize("message", ['load "a, b"', '{"n":1,"m":"x"}', "'tis", "two\nlines"])
def test_a_message_as_rocprofv3_writes_it(tmp_path, message):
    row = f'"MARKER_CORE_API","{message}",1,1,1,10,20\n'
    trace = imported(tmp_path, save(tmp_path, "m.csv", CALLS + row * 2))
    assert query(trace, "select name from regions") == [(message,)] * 2


def with_numbers(change, **dialect):
    def resave(rows):
        rows = [[change(cell) if cell.replace(".", "").isdigit() else cell for cell in row] for row in rows]
        return written(rows, **dialect)

    return resave


def grouped(cell):
    return f"{float(cell) if '.' in cell else int(cell):,}"


RESAVED = {
    "bom": lambda rows: written(rows).encode("utf-8-sig"),
    "utf16 tabs": lambda rows: written(rows, delimiter="\t").encode("utf-16"),
    "old mac": lambda rows: written(rows, lineterminator="\r"),
    "sep line": lambda rows: "sep=;\r\nMy run;;\r\n\r\n" + written(rows, delimiter=";"),
    "reordered": lambda rows: written([[*row[::-1], "note, 1"] for row in rows]),
    "blank rows": lambda rows: written(line for row in rows for line in (row, [], [""] * len(row))),
    "lower case": lambda rows: written([[name.lower().replace("_", " ") for name in rows[0]], *rows[1:]]),
    "no last newline": lambda rows: written(rows).rstrip(),
    "gzip": lambda rows: gzip.compress(written(rows).encode()),
    "thousands": with_numbers(grouped),
    "german": with_numbers(lambda cell: grouped(cell).translate({44: ".", 46: ","}), delimiter=";"),
    "french": with_numbers(lambda cell: grouped(cell).translate({44: "\u202f", 46: ","}), delimiter=";"),
    "apostrophes": with_numbers("'{}".format),
    "formulas": with_numbers('="{}"'.format),
    "decimals": with_numbers(lambda cell: cell if "." in cell else f"{cell}.00"),
}


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_a_resaved_file_reads_the_same(run, tmp_path, resave):
    files = [save(tmp_path, path.name, resave(rows_of(path.stem[3:]))) for path in ALL]
    assert everything(imported(tmp_path, *files)) == everything(run)


@pytest.mark.parametrize(
    ("table", "old", "new", "words"),
    [
        ("kernel_trace", str(T + 4607), "7.00001E+15", ["line 3", "7.00001E+15", "spreadsheet", "as text"]),
        ("counter_collection", "8192.0", "1.23457E+11", ["line 2", "Counter_Value", "spreadsheet"]),
        ("kernel_trace", str(T + 4607), "soon", ["line 3", "Start_Timestamp", "soon"]),
        ("kernel_trace", str(T + 4607), "", ["line 3", "empty"]),
        ("kernel_trace", str(T + 8607), "5", ["line 3", "before its start"]),
        ("kernel_trace", str(T + 8607), str(2**63 - 1), ["line 3", "not between"]),
        ("kernel_trace", str(T + 4607), str(-(2**63)), ["line 3", "not between"]),
        ("kernel_trace", str(T + 8607), str(2**64), ["line 3", str(2**64)]),
        ("kernel_trace", ",512,", ",", ["line 2", "21 cells"]),
        ("kernel_trace", ",512,", ",5,12,", ["line 2", "23 cells"]),
        ("kernel_trace", "End_Timestamp", "Finish", ["line 1", "no column End_Timestamp"]),
        ("kernel_trace", "Kernel_Id", "Thread_Id", ["line 1", "two columns Thread_Id"]),
        ("kernel_trace", "Kernel_Name", "Title", ["line 1", "no header"]),
        ("kernel_trace", "KERNEL_DISPATCH", "Total", ["line 2", "Kind", "Total"]),
        ("hip_api_trace", 'Async"', "Async", ["line 3", "cells"]),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_bad_row_is_named(tmp_path, table, old, new, words, newline):
    path = save(tmp_path, "bad.csv", text_of(table).replace(old, new).replace("\n", newline))
    assert_refused(attempt(tmp_path, path), path, *words)
    assert not (tmp_path / "trace").exists()


def test_a_number_that_may_be_read_in_two_ways(tmp_path):
    rows = rows_of("counter_collection")
    path = save(tmp_path, "c.csv", written([rows[0], rows[4]], delimiter=";"))
    assert_refused(attempt(tmp_path, path), "line 2", "12.125", "thousands")


def test_times_cut_to_fifteen_digits_are_noted(tmp_path):
    header, *rows = rows_of("hip_api_trace")
    rows = [[*row[:5], row[5][:-1] + "0", row[6][:-1] + "0"] for row in rows]
    trace = imported(tmp_path, save(tmp_path, "h.csv", written([header, *rows])))
    assert trace.diagnostics() == {"import_rounded": 1}


@pytest.mark.parametrize(
    ("table", "into", "rows"), [("hip_api_trace", "calls", 5), ("kernel_trace", "gpu", 2)]
)
def test_a_cut_file_gives_its_whole_rows(tmp_path, table, into, rows):
    text = text_of(table).rstrip()
    last = len(text.splitlines()[-1])
    for missing in [0, 1, 2, 3, 15, 16, 17, *range(20, last, 9), last - 1]:
        trace = imported(tmp_path, save(tmp_path, f"40_{table}.csv", text[: len(text) - missing]))
        found = query(trace, f"select count(*), (select group_concat(code) from diagnostics) from {into}")
        assert found == [(rows - 1, "import_cut") if missing else (rows, None)], missing


def test_other_ways_of_being_cut(tmp_path):
    text = text_of("hip_api_trace")
    packed = gzip.compress(text.encode(), compresslevel=0)
    files = [save(tmp_path, "a.csv.gz", packed[:-12]), save(tmp_path, "b.csv", text[:30])]
    trace = imported(tmp_path, *files)
    assert query(trace, "select count(*) from calls") == [(4,)]
    assert query(trace, "select code from diagnostics") == [("import_cut",)] * 2


def test_a_fault_before_the_end_of_the_last_line_is_no_cut(tmp_path):
    path = save(tmp_path, "k.csv", text_of("kernel_trace").replace(str(T + 4607), "soon").rstrip())
    assert_refused(attempt(tmp_path, path), "line 3", "soon")


def test_a_last_number_that_nothing_vouches_for(tmp_path):
    path = save(tmp_path, "40_kernel_trace.csv", "\n".join(text_of("kernel_trace").splitlines()[:2]))
    assert imported(tmp_path, path).diagnostics() == {"import_unended": 1}


@pytest.mark.parametrize("filler", ["x", "x\n", ","])
def test_an_endless_row_is_refused(tmp_path, filler):
    start = CALLS + "\n" + ("" if filler == "," else '"')
    path = save(
        tmp_path, "long.csv.gz", gzip.compress(start.encode()) + gzip.compress(filler.encode() * 2**20) * 999
    )
    assert_refused(attempt(tmp_path, path), "line 3", "16 MiB")
