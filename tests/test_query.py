"""`wakeline query`, and the bad input that every reading command refuses alike."""

import csv
import io
import json
import os
import pty
import shutil
import subprocess
from collections import Counter
from random import Random

import pyarrow as pa
import pytest
from harness import TIMEOUT_S, WAKELINE, assert_refused, query, record, run, wakeline
from synthetic import TABLES, event, image, random_io, span, write_part, write_trace

AWKWARD = 'a,"b"\n\x1b[2J\x9b\u202e\0é'


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    processes = [image(0, 10, process=number, command=f"app {number}") for number in (1, 2, 9)]
    rows = random_io(Random(1), 50_000)
    trace = write_trace(tmp_path_factory.mktemp("query") / "trace", processes=processes, io=rows[:45_000])
    write_part(trace.path / "io/b-000000.parquet", rows[45_000:], use_dictionary=False)
    return trace


@pytest.mark.parametrize(
    "sql",
    [
        "select count(*) from io",
        "select path, op, count(bytes), sum(bytes), min(start_ns) from io group by 1, 2",
        "select host, finished, path, site_line, errno from io where dur_ns = 7",
        "select count(*) from io where op in ('read', 'close') or path = '/data/3' or errno is null",
        "select command, sum(bytes) from io join processes using (process) group by 1",
        "select command, count(op) from processes left join io using (process) group by 1",
        "select command, count(op) from io full join processes using (process) group by 1",
        "select count(*) from io a join io b on a.start_ns = b.start_ns and a.path = b.path",
        "select count(*) from io a join io b on a.dur_ns = b.bytes and a.path is not distinct from b.path",
        "select count(*) from io join processes p on io.process < p.process",
        "select count(*) from io join processes p on p.process = io.dur_ns / 2.0",
        "select count(*) from io join processes p on p.process = cast(io.dur_ns as text)",
        "select count(*) from io join processes p on command = ('APP ' || io.process) collate nocase",
        "select process, (select sum(bytes) from io where io.process = p.process) from processes p",
        "select count(*) from io where (process, pid) in (select process, pid from processes)",
        "select count(*) from io where bytes = (select max(bytes) from io)",
    ],
)
def test_duckdb_agrees(trace, sql):
    assert Counter(query(trace, sql)) == Counter(trace.sql(sql))


def test_duckdb_agrees_on_every_cell_of_a_recorded_job(tmp_path):
    trace = record(tmp_path, "sh", "-c", "dd if=/dev/zero of=data bs=16 count=50000 && cat absent; true")
    assert trace.value("select count(*) from io") > 100_000
    for table in TABLES:
        assert Counter(query(trace, f"select * from {table}")) == Counter(trace.sql(f"select * from {table}"))


def test_a_large_join_is_not_quadratic(tmp_path):
    """Nested scans would take hours, far past the harness's patience."""
    count = 205_000
    launches = pa.table({"process": [1] * count, "correlation": range(count), "op": ["launch"] * count})
    trace = write_trace(tmp_path, calls=launches, gpu=launches.drop_columns("op"))
    matched = "c.process = g.process and c.correlation = g.correlation and c.op = 'launch'"
    for rest in [
        f"join calls c on {matched} join processes p on p.process = c.process",
        f"left join calls c on {matched}",
        f"where exists (select 1 from calls c where {matched})",
    ]:
        assert query(trace, f"select count(*) from gpu g {rest}") == [(count,)]


def test_columns_that_a_part_lacks_are_null_and_others_are_ignored(tmp_path):
    trace = write_trace(tmp_path, io=[{"from_the_future": 1}, {"from_the_future": 2}])
    (tmp_path / "io/.a-000001.parquet").write_text("half written")
    assert query(trace, "select path, bytes, finished from io") == [(None, None, None)] * 2


def test_a_part_may_be_replaced_while_it_is_read(tmp_path):
    trace = write_trace(tmp_path, io=pa.table({"bytes": range(200_000)}))
    command = [WAKELINE, "query", trace.path, "select bytes from io", "--format", "csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as reader:
        reader.stdout.readline()
        write_part(tmp_path / "next", pa.table({"bytes": range(7, 900_000, 3)}))
        (tmp_path / "next").rename(tmp_path / "io/a-000000.parquet")
        assert [int(line) for line in reader.stdout] == list(range(200_000))
    assert reader.returncode == 0


def test_text_is_faithful_for_programs_and_harmless_on_a_terminal(tmp_path):
    trace = write_trace(tmp_path, io=[span(0, 1, path=AWKWARD)])
    arguments = ["query", trace.path, "select path, '' as empty, bytes from io", "--format"]
    assert query(trace, "select path from io") == [(AWKWARD,)]
    text = wakeline(*arguments, "csv").stdout
    assert text.endswith(',"",\n')
    assert list(csv.reader(io.StringIO(text.replace("\0", ""))))[1][0] == AWKWARD.replace("\0", "")

    for form in ["table", "csv", "spreadsheet", "json"]:
        screen, terminal = pty.openpty()
        run(WAKELINE, *arguments, form, capture_output=False, stdout=terminal, check=True)
        os.close(terminal)
        with open(screen, "rb", buffering=0) as output:
            shown = output.read(4096).decode()
        assert shown and not set(shown) & set("\x1b\x9b\u202e\0")


def test_csv_warns_of_formulas_and_keeps_them(trace):
    result = wakeline("query", trace.path, "select '=1+1' as a, -1 as b", "--format", "csv")
    assert result.stdout == '"a","b"\n"=1+1",-1\n'
    assert "1 text starts with" in result.stderr and "spreadsheet" in result.stderr


def test_no_text_is_a_formula_in_csv_for_spreadsheets(tmp_path):
    cells = {
        "=1+1": "'=1+1",
        " +A1": "' +A1",
        "-2": "'-2",
        "@SUM(A1)": "'@SUM(A1)",
        "＝1": "'＝1",
        "\t=1": "\\t=1",
        "a\r\n=1": "a\\r\\n=1",
        "a;=1": "a;'=1",
        'é, "b" - c': 'é, "b" - c',
    }
    trace = write_trace(tmp_path, io=[span(0, 1, path=path) for path in cells])
    result = wakeline("query", trace.path, "select path, -1, -0.5 as x from io", "--format", "spreadsheet")
    assert result.stdout.startswith('\ufeff"path","\'-1","x"\n"\'=1+1",-1,-0.5\n') and result.stderr == ""
    assert [row[0] for row in csv.reader(io.StringIO(result.stdout))][1:] == list(cells.values())


def test_rows_come_with_a_note_if_events_were_lost(tmp_path):
    for severity in "loss", "warning":
        trace = write_trace(
            tmp_path / severity, diagnostics=[event(0, severity=severity, code="events_lost")]
        )
        queried = wakeline("query", trace.path, "select 1 as one", "--json")
        exported = wakeline("export", trace.path, "--format", "chrome", "-o", tmp_path / f"{severity}.json")
        assert json.loads(queried.stdout) == [{"one": 1}]
        assert {"lost events [events_lost]" in result.stderr for result in (queried, exported)} == {
            severity == "loss"
        }


def test_json_holds_every_kind_of_value(trace):
    assert query(trace, "select 1 a, 2.0 a, x'41ff' a, 1e999 b, null c") == [(1, 2.0, "A\\xff", None, None)]
    assert query(trace, "select * from gpu") == []


def test_a_table_has_every_row(trace):
    lines = wakeline(
        "query", trace.path, "select 'row' as kind, bytes from io limit 2000"
    ).stdout.splitlines()
    assert lines[0].split() == ["kind", "bytes"]
    assert sum(line.startswith("row") for line in lines) == 2000


@pytest.mark.parametrize("form", ["table", "csv", "json"])
def test_a_closed_pipe_is_not_an_error(trace, form):
    command = [WAKELINE, "query", trace.path, "select * from io", "--format", form]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as reader:
        reader.stdout.close()
        assert (reader.wait(TIMEOUT_S), reader.stderr.read()) == (0, b"")


def test_an_incomplete_trace_gets_a_note(tmp_path):
    result = wakeline("query", write_trace(tmp_path, complete=False).path, "select 1", "--format", "json")
    assert json.loads(result.stdout) == [{"1": 1}]
    assert "partial" in result.stderr and "wakeline collect" in result.stderr


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("selec 1", ["syntax error"]),
        ("select * from files", ["no such table", "regions"]),
        ("select size from io", ["no such column", "file_offset"]),
        ("select json('{') from io", ["malformed JSON"]),
        ("", ["SELECT"]),
        ("select 1; select 2", ["single statement"]),
        ("delete from io", ["read-only"]),
        ("create table copy as select * from io", ["read-only"]),
        ("attach 'new.db' as new", ["read-only"]),
        ("vacuum into 'new.db'", ["read-only"]),
    ],
)
def test_bad_sql_is_refused(trace, tmp_path, sql, words):
    result = wakeline("query", trace.path, sql, "--format", "csv", cwd=tmp_path)
    assert_refused(result, *words)
    assert result.stdout == "" and list(tmp_path.iterdir()) == []


@pytest.fixture(params=["query", "report", "export"])
def read(request, tmp_path):
    rest = {
        "query": ["select max(path), max(op), total(bytes), total(start_ns), total(dur_ns) from io"],
        "report": [],
        "export": ["--format", "perfetto", "-o", tmp_path / "out.pftrace", "--force"],
    }
    return lambda path: wakeline(request.param, path, *rest[request.param])


@pytest.fixture
def part(tmp_path):
    return write_trace(tmp_path / "trace", io=random_io(Random(2), 300)).path / "io/a-000000.parquet"


def test_a_folder_that_is_no_trace_is_refused(read, tmp_path):
    assert_refused(read(tmp_path), "not a Wakeline trace")
    assert_refused(read(tmp_path / "absent"), "not a Wakeline trace")


def test_a_newer_format_is_refused(read, part):
    (part.parents[1] / "wakeline.json").write_text('{"format_version": 99}')
    assert_refused(read(part.parents[1]), "99", "newer")


def test_a_missing_table_is_refused_and_the_hint_works(read, part):
    shutil.rmtree(part.parent)
    assert_refused(read(part.parents[1]), part.parent, "create that folder")
    part.parent.mkdir()
    assert read(part.parents[1]).returncode == 0


def test_a_column_of_the_wrong_type_is_refused(read, part):
    write_part(part, [span(0, 1, path=5)])
    assert_refused(read(part.parents[1]), part, "`path`")


def test_a_damaged_part_is_refused(read, part, tmp_path):
    whole = part.read_bytes()
    data_end = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    for damaged in [b"", whole[: len(whole) // 2], whole[:4] + b"\xff" * (data_end - 4) + whole[data_end:]]:
        part.write_bytes(damaged)
        assert_refused(read(part.parents[1]), part, "damaged")
        assert [path.name for path in tmp_path.iterdir()] == ["trace"]


def test_garbage_anywhere_never_panics(read, part):
    """Without compression the garbage reaches the decoders. Some of it reads as other values."""
    random = Random(3)
    write_part(part, random_io(random, 300), compression="none", store_schema=False)
    whole = part.read_bytes()
    for _ in range(100):
        at = random.randrange(len(whole) - 8)
        part.write_bytes(whole[:at] + random.randbytes(8) + whole[at + 8 :])
        if (result := read(part.parents[1])).returncode != 0:
            assert_refused(result, part)


def test_sql_may_begin_with_a_comment(tmp_path):
    trace = write_trace(tmp_path / "trace")
    result = wakeline("query", trace.path, "-- one\nselect 1 as n", "--format", "json")
    assert json.loads(result.stdout) == [{"n": 1}]
