"""Progress on a terminal. A part that is a named pipe holds an analysis up for as long as a test likes."""

import os
import pty
import select
import signal
import subprocess
import time
from contextlib import suppress

import pytest
from harness import TIMEOUT_S, WAKELINE, start, wait_until
from synthetic import span, write_trace

SIGN = "Analysing"


class Terminal:
    """A command whose output all goes to a terminal."""

    def __init__(self, *arguments, cwd=None):
        self.screen, end = pty.openpty()
        self.process = start(WAKELINE, *arguments, stdout=end, stderr=end, cwd=cwd)
        self.written = b""
        os.close(end)

    def read(self, until=None):
        while not (until and until.encode() in self.written):
            assert select.select([self.screen], [], [], TIMEOUT_S / 4)[0], self.written
            try:
                self.written += os.read(self.screen, 65536)
            except OSError:
                assert until is None, self.written
                os.close(self.screen)
                self.process.communicate()
                return

    def shown(self):
        """What is left on the screen, where a carriage return lets a line be written over."""
        lines = []
        for written in self.written.decode().split("\r\n"):
            line = ""
            for piece in written.split("\r"):
                line = piece + line[len(piece) :]
            lines.append(line.rstrip())
        return "\n".join(lines)


def release(pipe):
    """Its reader then takes it for a part that has been deleted."""
    moved = pipe.rename(pipe.parents[2] / "pipe")

    def is_opened():
        with suppress(OSError):
            os.close(os.open(moved, os.O_WRONLY | os.O_NONBLOCK))
            return True

    wait_until(is_opened, "the pipe's reader")


@pytest.fixture
def trace(tmp_path):
    return write_trace(tmp_path / "trace", io=[span(0, 1, path="/data", op="read")]).path


@pytest.fixture
def pipe(trace):
    os.mkfifo(trace / "io/a-000001.parquet")
    return trace / "io/a-000001.parquet"


@pytest.mark.parametrize(
    "arguments, first_word, status",
    [
        (["report", "trace"], "trace: app", 0),
        (["diff", "trace", "trace"], "No clear change", 0),
        (["query", "trace", "select max(path) as last from io"], "last", 0),
        (["query", "trace", "select json(max(path)) from io"], "error:", 2),
        (["export", "trace", "--format", "perfetto", "-o", "out"], "", 0),
    ],
)
def test_progress_appears_and_is_erased(tmp_path, pipe, arguments, first_word, status):
    began = time.monotonic()
    terminal = Terminal(*arguments, cwd=tmp_path)
    terminal.read(until=SIGN)
    assert time.monotonic() - began >= 1
    release(pipe)
    terminal.read()
    assert terminal.process.returncode == status
    assert terminal.shown().startswith(first_word) and "rows read" not in terminal.shown()


def test_it_counts_the_rows(tmp_path):
    trace = write_trace(tmp_path / "trace", io=[span(0, 1)] * 60_000).path
    os.mkfifo(trace / "io/a-000001.parquet")
    terminal = Terminal("query", trace, "select sum(dur_ns) from io")
    terminal.read(until="0.1 M rows")
    release(trace / "io/a-000001.parquet")
    terminal.read()
    assert terminal.shown().split()[-1] == "60000"


def test_there_is_none_without_a_terminal(trace, pipe):
    with start(WAKELINE, "report", trace, stderr=subprocess.PIPE) as report:
        time.sleep(1.5)
        release(pipe)
        assert (report.communicate()[1], report.returncode) == ("", 0)


def test_run_shows_it_only_after_the_job_and_still_ends_as_that_did(tmp_path):
    job = "sleep 1.2; mkfifo trace/io/zz-000001.parquet; echo over; kill -TERM $$"
    terminal = Terminal("run", "-o", "trace", "--", "sh", "-c", job, cwd=tmp_path)
    terminal.read(until=SIGN)
    assert terminal.written.startswith(b"over")
    terminal.process.send_signal(signal.SIGUSR1)
    release(tmp_path / "trace/io/zz-000001.parquet")
    terminal.read()
    assert terminal.process.returncode == -signal.SIGTERM
    assert "Next: wakeline report" in terminal.shown() and "rows read" not in terminal.shown()
