"""Python's frames in samples. TEST_PYTHONS names more interpreters, parted by colons."""

import sys

import pytest
from harness import ROOT, record, run
from python_kit import PYTHONS
from samplers import prefix, share, unaccounted_threads

TRAIN = ROOT / "tests/jobs/train.py"
SCRIPT = """\
import ctypes, os, threading, time

def burn(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        for turn in range(20000):
            pass

def rival():
    burn(0.15)

def compare(left, right):
    burn(0.05)
    return 0

def através_de_c():
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, callback)

def waits_for_child():
    reading, writing = os.pipe()
    if os.fork() == 0:
        rival()
        os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        pipe.read()

threads = [threading.Thread(target=rival) for _ in range(2)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
através_de_c()
waits_for_child()
"""


def line_of(text):
    return SCRIPT.splitlines().index(text) + 1


@pytest.mark.parametrize(
    "python, sampler",
    [(python, "perf") for python in PYTHONS] + [(PYTHONS[0], "ptrace"), (PYTHONS[0], "no-ptrace")],
)
def test_threads_forks_and_the_gil(python, sampler, tmp_path):
    script = tmp_path / "job.py"
    script.write_text(SCRIPT)
    trace = record(tmp_path, python, script, settings=["--sample-rate", "500"], prefix=prefix(sampler))

    in_rival = f"stack like '%\nrival ({script}:{line_of('    burn(0.15)')})\nburn ({script}:%'"
    running = trace.sql(f"select distinct pid, tid from samples where state = 'running' and {in_rival}")
    assert len(running) == 3 and len({pid for pid, _ in running}) == 2
    assert trace.sql("select distinct file from samples where function = 'burn'") == [(str(script),)]
    has_gil = run(python, "-c", "import sys; assert not sys._is_gil_enabled()").returncode != 0
    gil = f"state = 'blocked' and function = '[waiting for the GIL]' and {in_rival}"
    assert (trace.value(f"select count(*) from samples where {gil}") > 0) == has_gil
    between = "%" if sampler == "no-ptrace" else "%\nqsort%"
    assert trace.value(
        f"select count(*) from samples where stack like '%através_de_c ({between}\ncompare (%'"
    )

    waiting = line_of("        pipe.read()")
    assert trace.value(
        f"select count(*) from samples where state = 'blocked' and stack like '%:{waiting})\nread%'"
    )
    assert trace.sql(
        "select site, site_file, site_line from io where path like 'pipe:%' and op = 'read' and dur_ns > 1e8"
    ) == [("waits_for_child", str(script), waiting)]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_starved_trainer(method, tmp_path):
    assert run(sys.executable, TRAIN, "prepare", tmp_path / "data").returncode == 0
    trace = record(
        tmp_path, sys.executable, TRAIN, "run", "data", "--no-checkpoint", "--start-method", method
    )
    trainer = trace.value("select pid from processes where parent is null")
    in_workers = f"pid != {trainer} and state = 'running' and stack like '%loader (%'"
    assert share(trace, "stack like '%\ndecode (%'", in_workers) > 0.5
    assert trace.value("select count(distinct pid) from samples where function = 'decode'") == 2
    waiting = f"tid = {trainer} and state = 'blocked' and stack like '%\nnext_batch (%'"
    assert trace.value(f"select count(*) from samples where {waiting}") > 0
    assert unaccounted_threads(trace) == []


def test_a_burst_is_not_put_down_to_the_wait_after_it(tmp_path):
    script = """
import time
def compute():
    until = time.thread_time() + 0.001
    while time.thread_time() < until: pass
def idle():
    time.sleep(0.001)
for _ in range(400): compute(), idle()
"""
    trace = record(tmp_path, sys.executable, "-c", script, settings=["--sample-rate", "1000"])
    either = "state = 'running' and (stack like '%compute (%' or stack like '%idle (%')"
    assert share(trace, "stack like '%idle (%'", either) < 0.2
