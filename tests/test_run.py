"""The command line of `run`, and what it refuses."""

import json
import os
import re

import pytest
from harness import ROOT, WAKELINE, Trace, assert_refused, program, record, run, start, wakeline


def test_traces_are_numbered_and_summarised(tmp_path):
    for number in (1, 2):
        result = wakeline("run", "cat", "-", input="through", cwd=tmp_path)
        assert (result.returncode, result.stdout) == (0, "through")
        assert f"Trace: wakeline-cat-{number}" in result.stderr
    assert wakeline("run", "-q", "true", cwd=tmp_path).stderr == ""


def test_a_finished_run_leaves_only_its_trace(tmp_path):
    (tmp_path / "spools").mkdir()
    trace = record(tmp_path, "true", settings=["--spool-dir", "spools"])
    assert not list((tmp_path / "spools").iterdir()) and not list(trace.path.rglob(".*"))
    assert json.loads((trace.path / "wakeline.json").read_text())["format_version"] == 1


def test_every_column_is_documented(tmp_path):
    trace, docs = record(tmp_path, "true"), (ROOT / "docs/trace-format.md").read_text()
    common = docs[docs.index("## Common columns") : docs.index("## Tables")]
    tables = [folder.name for folder in trace.path.iterdir() if folder.is_dir()]
    assert len(tables) == 9
    for table in tables:
        section = re.search(rf"### `{table}`\n(.*?)(\n#|$)", docs, re.S)[1]
        for column, *_ in trace.sql(f"describe {table}"):
            assert f"`{column}`" in section + common, f"{table}.{column}"


def test_a_command_that_cannot_run_leaves_nothing(tmp_path):
    (tmp_path / "plain").write_text("echo")
    (tmp_path / "windows").write_text("#!/bin/sh\r\necho\r\n")
    (tmp_path / "windows").chmod(0o755)
    assert_refused(wakeline("run", cwd=tmp_path), "no command", status=125)
    assert_refused(wakeline("run", "--", "absent", cwd=tmp_path), "not found: absent", status=127)
    assert_refused(wakeline("run", "--", "windows", cwd=tmp_path), "./windows", status=127)
    assert_refused(wakeline("run", "--", "./windows", cwd=tmp_path), "line ends", status=127)
    assert_refused(wakeline("run", "--", "./plain", cwd=tmp_path), "Permission denied", status=126)
    assert_refused(wakeline("run", "--", "/", cwd=tmp_path), "directory", status=126)
    assert wakeline("run", "--no-such-flag", "true", cwd=tmp_path).returncode == 125
    assert sorted(os.listdir(tmp_path)) == ["plain", "windows"]


@pytest.mark.parametrize(
    "flag, place", [("-o", "/proc/absent/trace"), ("-o", "/etc/passwd"), ("--spool-dir", "/proc")]
)
def test_an_unwritable_place_is_refused_before_the_command_runs(flag, place, tmp_path):
    assert_refused(wakeline("run", flag, place, "--", "touch", "ran", cwd=tmp_path), place, status=125)
    assert not os.listdir(tmp_path)


def test_nothing_is_overwritten_without_force(tmp_path):
    trace = record(tmp_path, "echo", "first")
    (trace.path / "notes.txt").write_text("mine")
    assert_refused(
        wakeline("run", "-o", trace.path, "echo", "second"), "already holds", "--force", status=125
    )
    assert wakeline("run", "-o", trace.path, "--force", "absent").returncode == 127
    assert trace.sql("select command from processes") == [("echo first",)]
    assert wakeline("run", "-o", trace.path, "--force", "echo", "second").returncode == 0
    assert trace.sql("select command from processes") == [("echo second",)]
    assert (trace.path / "notes.txt").read_text() == "mine"
    assert_refused(wakeline("run", "-o", tmp_path, "true"), "not empty", status=125)


def test_a_running_job_can_be_read_but_not_replaced(tmp_path):
    trace = Trace(tmp_path / "trace")
    with start(WAKELINE, "run", "-qo", trace.path, "sh", "-c", "echo ready; read line") as job:
        job.stdout.readline()
        assert_refused(wakeline("run", "-o", trace.path, "--force", "true"), "running job", status=125)
        live = wakeline("query", trace.path, "select bytes from io where op = 'write'", "--format", "csv")
        assert live.stdout.split()[1:] == ["6"] and live.stderr
        assert trace.sql("select end_ns from processes") == [(None,)]
        job.stdin.write("go\n")
    assert trace.sql("select exit_code from processes") == [(0,)]


def test_the_readme_example(tmp_path):
    assert (
        run(
            "cc", "-g", f"-I{ROOT}/include", ROOT / "examples/markers.c", "-o", tmp_path / "markers"
        ).returncode
        == 0
    )
    trace = record(tmp_path, "./markers")
    assert trace.sql("select distinct site from io where op = 'write' and path like '%/field.bin'") == [
        ("save",)
    ]
    assert "checkpoint" in wakeline("report", cwd=tmp_path).stdout


def test_force_spares_what_is_no_trace(tmp_path):
    (tmp_path / "samples").mkdir()
    (tmp_path / "samples/train-000001.parquet").write_text("mine")
    assert_refused(wakeline("run", "-o", tmp_path, "--force", "true"), "samples", status=125)
    (tmp_path / "samples").rename(tmp_path / "data")
    (tmp_path / "host-config.txt").write_text("mine")
    for _ in range(2):
        assert wakeline("run", "-o", tmp_path, "--force", "true").returncode == 0
    assert (tmp_path / "data/train-000001.parquet").exists() and (tmp_path / "host-config.txt").exists()


def test_force_spares_a_job_without_a_launcher(tmp_path):
    with start("sh", "-c", f'eval "$({WAKELINE} env -o trace --spool-dir .)"; exec cat', cwd=tmp_path) as job:
        print("running", file=job.stdin, flush=True)
        job.stdout.readline()
        assert_refused(
            wakeline("run", "-o", tmp_path / "trace", "--force", "true"), "running job", status=125
        )


def test_a_job_that_deletes_its_trace(tmp_path):
    trace = record(tmp_path, "sh", "-c", "rm -r trace0; echo word > file")
    assert trace.value("select sum(bytes) from io where path like '%/file'") == 5


def test_a_trace_that_lacks_a_part_says_so(tmp_path):
    trace = record(tmp_path, "cat", "/etc/passwd")
    next((trace.path / "io").iterdir()).unlink()
    report = wakeline("report", trace.path).stdout
    assert "lacks 1 Parquet file" in report and "No events lost" not in report


def test_recursion_and_marks_do_not_swell_a_region(tmp_path):
    source = """#include <wakeline.h>
    int main(void) {
        for (int i = 0; i < 3; i++) wakeline_begin("step"), usleep(1000);
        for (int i = 0; i < 3; i++) wakeline_end(), wakeline_step();
    }"""
    trace = record(tmp_path, program(tmp_path, source))
    ranges, marks = json.loads(wakeline("report", trace.path, "--json").stdout)["regions"]["top"]
    assert (ranges["count"], ranges["mark"], marks["count"], marks["mark"]) == (3, False, 3, True)
    assert ranges["time_s"] == pytest.approx(trace.value("select max(dur_ns) from regions") / 1e9)


def test_sql_has_statistics(tmp_path):
    sql = """select median(column1), percentile(column1, 75), sqrt(max(column1)), pow(2, 3)
        from (values (1), (2), (4), (9))"""
    [row] = json.loads(wakeline("query", record(tmp_path, "true").path, sql, "--format", "json").stdout)
    assert list(row.values()) == [3, 5.25, 3, 8]
