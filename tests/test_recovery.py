"""Kills, `env`, `collect` and `doctor`."""

import os
import random
import signal
import struct
import subprocess
import time

import pytest
from harness import (
    WAKELINE,
    Trace,
    assert_refused,
    program,
    run,
    start,
    state_of,
    wait_for_death,
    wait_until,
    wakeline,
)

KILLS = 200

# Keeps the number of writes that have returned where the test can read it after the kill.
WRITER = r"""
#include <signal.h>
#include <sys/mman.h>
int main(void) {
    signal(SIGTERM, SIG_IGN);
    volatile long *returned = mmap(NULL, 8, PROT_WRITE, MAP_SHARED, open("returned", O_RDWR), 0);
    int null = open("/dev/null", O_WRONLY);
    dprintf(1, "%d\n", getpid());
    for (long i = 0; i < 20000000; *returned = ++i) pwrite(null, "x", 1, i);
}"""


@pytest.mark.parametrize("half", [0, 1])
@pytest.mark.parametrize("with_collector", [False, True], ids=["program", "program_and_collector"])
def test_a_kill_at_any_moment_loses_no_write(with_collector, half, tmp_path):
    writer, moments = program(tmp_path, WRITER, "-O2", "-w"), random.Random(2 * half + with_collector)
    trace = Trace(tmp_path / "trace")
    for _ in range(KILLS // 2):
        (tmp_path / "returned").write_bytes(bytes(8))
        with start(WAKELINE, "run", "-q", "--force", "-o", trace.path, writer, cwd=tmp_path) as job:
            pid = int(job.stdout.readline())
            # Short runs die before the first checkpoint, and long ones among several.
            time.sleep(0.3 * moments.random() ** 3)
            if with_collector and moments.random() < 0.5:
                # The program ignores this. The collector seals, and so also dies while writing parts.
                job.terminate()
                time.sleep(0.02 * moments.random())
            os.kill(pid, signal.SIGKILL)
            if with_collector:
                time.sleep(0.01 * moments.random() ** 4)
                job.kill()
        wait_for_death(pid)
        if with_collector:
            trace.sql("select count(*) from io, processes, threads, diagnostics where false")
            with start(WAKELINE, "collect", trace.path, stderr=subprocess.DEVNULL) as first:
                time.sleep(0.02 * moments.random())
                first.kill()
            assert wakeline("collect", trace.path).returncode == 0

        [returned] = struct.unpack("q", (tmp_path / "returned").read_bytes())
        [(rows, distinct, last, finished)] = trace.sql(
            """select count(*), count(distinct file_offset), coalesce(max(file_offset), -1),
            count(*) filter (finished) from io where name = 'pwrite'"""
        )
        assert rows == distinct == last + 1 and returned <= finished <= rows <= returned + 1
        assert trace.is_complete() and trace.value("select count(*) from processes") == 1
        assert set(trace.diagnostics()) <= {"collector_restarted"}


def in_recording_shell(folder, script, *settings):
    result = run("sh", "-ec", f'eval "$({WAKELINE} env -o trace {" ".join(settings)})"; {script}', cwd=folder)
    assert result.returncode == 0, result.stderr
    return result


def test_recording_without_a_launcher(tmp_path):
    folder = tmp_path / "it's a $folder"
    folder.mkdir()
    script = f"""sh -c 'echo one > a'; env -i sh -c 'echo three > b'
        {WAKELINE} collect trace; sh -c 'echo after > c'"""
    result, trace = in_recording_shell(folder, script, "--spool-dir", "."), Trace(folder / "trace")
    assert "is complete" in result.stderr and "ld.so" not in result.stderr
    for _ in range(2):
        assert trace.sql("select parse_filename(path), bytes from io where op = 'write' order by 1") == [
            ("a", 4),
            ("b", 6),
        ]
        assert "already complete" in wakeline("collect", trace.path).stderr
    assert sorted(os.listdir(folder)) == ["a", "b", "c", "trace"]


def test_collecting_again_and_again_doubles_nothing(tmp_path):
    trace = Trace(tmp_path / "trace")
    script = f'eval "$({WAKELINE} env -o trace)"; exec cat'
    with start("sh", "-c", script, cwd=tmp_path) as job:
        for lines in range(1, 4):
            print("line", file=job.stdin, flush=True)
            job.stdout.readline()
            assert "goes on" in wakeline("collect", trace.path).stderr
            assert trace.value("select sum(bytes) from io where op = 'read'") == 5 * lines
            assert trace.sql("select command, end_ns from processes") == [("cat", None)]
    assert "goes on" in wakeline("collect", "--keep-spool", trace.path).stderr
    moved = Trace(trace.path.rename(tmp_path / "moved"))
    assert "is complete" in wakeline("collect", moved.path).stderr
    assert moved.value("select sum(bytes) from io where op = 'write'") == 15
    assert moved.sql("select command, exit_code from processes") == [("cat", 0)]


def test_a_collector_that_dies_between_a_seal_and_its_checkpoint_doubles_nothing(tmp_path):
    source = r"""
    #include <poll.h>
    int main(void) { usleep(1000), dprintf(1, "\n"), poll(&(struct pollfd){0, POLLIN}, 1, -1); }"""
    script = f'eval "$({WAKELINE} env -o trace)"; exec {program(tmp_path, source)}'
    trace, waits = Trace(tmp_path / "trace"), "select name, finished from calls order by 1"
    with start("sh", "-c", script, cwd=tmp_path) as job:
        job.stdout.readline()
        wait_until(lambda: state_of(job.pid) == "S", "the poll")
        # With its part's place taken, a collector leaves the checkpoint that comes just before a seal.
        [part] = trace.path.glob("calls/*.parquet")
        part.unlink()
        part.mkdir()
        wakeline("collect", trace.path)
        part.rmdir()
        saved = {file: file.read_bytes() for file in trace.spool().glob("[cp]*")}
        wakeline("collect", trace.path)
        assert trace.sql(waits) == [("poll", False), ("usleep", True)]
        for file, contents in saved.items():
            file.write_bytes(contents)
    assert wakeline("collect", trace.path).returncode == 0
    assert trace.sql(waits) == [("poll", True), ("usleep", True)]


def test_the_job_outlives_its_collector(tmp_path):
    trace = Trace(tmp_path / "trace")
    with start(
        WAKELINE, "run", "-qo", trace.path, "sh", "-c", "echo $$; read line; echo late > file", cwd=tmp_path
    ) as job:
        pid = int(job.stdout.readline())
        job.kill()
    wait_for_death(pid)
    assert "collect" in wakeline("report", trace.path).stdout
    spool = trace.spool()
    [line, hint] = [
        line
        for line in wakeline("doctor").stdout.splitlines()
        if str(spool) in line or str(trace.path) in line
    ]
    assert line.startswith("stale") and f"wakeline collect {trace.path}" in hint
    assert wakeline("collect", trace.path).returncode == 0
    assert trace.value("select bytes from io where op = 'write' and path like '%/file'") == 5
    assert str(spool) not in wakeline("doctor").stdout


def test_collect_says_what_it_cannot_do(tmp_path):
    assert_refused(wakeline("collect", tmp_path), "not a Wakeline trace")
    in_recording_shell(tmp_path, ":", "--spool-dir", ".")
    trace = Trace(tmp_path / "trace")
    run("cp", "-r", trace.path, tmp_path / "copy")
    assert_refused(wakeline("collect", tmp_path / "copy"), "is a copy")
    run("rm", "-r", trace.spool())
    assert_refused(wakeline("collect", trace.path), "cannot use the spool")
