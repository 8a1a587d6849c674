"""When a job is recorded."""

import json
import sys

import pytest
from harness import (
    ROOT,
    WAKELINE,
    Trace,
    assert_refused,
    build,
    program,
    record,
    run,
    start,
    wait_until,
    wakeline,
)

EVENTS = "select (select count(*) from io) + (select count(*) from regions) + (select count(*) from counters)"
TOLERANCE_MS = 10

# Makes a numbered call about every half millisecond for 0.9 s, and prints when it made each.
TICKER = r"""
#include <time.h>
static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}
int main(void) {
    static long times[4000][2];
    int null = open("/dev/null", O_WRONLY), count = 0;
    for (long began = now(); now() - began < 900e6; count++, usleep(400)) {
        times[count][0] = now(), pwrite(null, "", 0, count), times[count][1] = now();
    }
    for (int i = 0; i < count; i++) printf("%ld %ld\n", times[i][0], times[i][1]);
}"""


def assert_windows(trace, printed, windows):
    """Judges each call by when it was really made, so a busy machine cannot fail the test."""
    [host] = trace.path.glob("host-*.json")
    offset = json.loads(host.read_text())["monotonic_to_unix_ns"]
    began = trace.value("select min(start_ns) from threads") - offset
    recorded = {number for (number,) in trace.sql("select file_offset from io where name = 'pwrite'")}
    calls = [[(int(time) - began) / 1e6 for time in line.split()] for line in printed.splitlines()]
    verdicts = set()
    for number, (before, after) in enumerate(calls):
        if any(opens + TOLERANCE_MS < before and after < shuts - TOLERANCE_MS for opens, shuts in windows):
            verdicts.add((True, number in recorded))
        elif all(after < opens - TOLERANCE_MS or shuts + TOLERANCE_MS < before for opens, shuts in windows):
            verdicts.add((False, number in recorded))
    assert verdicts == {(True, True), (False, False)}


@pytest.mark.parametrize(
    "settings, windows",
    [
        ("--delay 300ms", [(300, 1e9)]),
        ("--duration 0.3s", [(-99, 300)]),
        ("--delay 200ms --duration 300ms", [(200, 500)]),
        ("--period 200ms:100ms", [(200, 300)]),
        ("--period 100ms:100ms:3", [(100, 200), (300, 400), (500, 600)]),
        (
            "--period 0:50ms --period 200ms:100ms:0",
            [(-99, 50), (250, 350), (550, 650), (850, 950), (1150, 1250)],
        ),
    ],
)
def test_window_edges(settings, windows, tmp_path):
    trace = record(tmp_path, program(tmp_path, TICKER, "-w"), settings=settings.split())
    assert_windows(trace, trace.result.stdout, windows)


def test_windows_need_no_collector(tmp_path):
    script = (
        f'eval "$({WAKELINE} env -o trace --period 100ms:200ms:2)"; exec {program(tmp_path, TICKER, "-w")}'
    )
    printed = run("sh", "-c", script, cwd=tmp_path).stdout
    wakeline("collect", tmp_path / "trace")
    assert_windows(Trace(tmp_path / "trace"), printed, [(100, 300), (400, 600)])


@pytest.mark.parametrize(
    "name", ["lifecycle_io.cpp", "spawn_forms.c", "stdio_forms.c", "dlopen_deepbind.c", "mp_pools.py"]
)
def test_start_off_means_zero_rows(name, tmp_path):
    trace = record(
        tmp_path, *build(ROOT / "tests/programs" / name, tmp_path, "-O2"), settings=["--start", "off"]
    )
    assert trace.value(EVENTS) == 0 and trace.value("select count(*) from processes") > 0
    assert trace.diagnostics() == {"never_opened": 1}


def written(trace):
    return [
        name
        for (name,) in trace.sql("select parse_filename(path) from io where op = 'write' order by start_ns")
    ]


def test_one_process_starts_the_whole_job(tmp_path):
    starter = program(
        tmp_path,
        "#include <wakeline.h>\nint main(int n, char **v) { n > 1 ? wakeline_stop() : wakeline_start(); }",
    )
    script = f"exec 3> early; echo > a; {starter}; echo >&3; sh -c 'echo > b'; {starter} stop; echo > c"
    assert written(record(tmp_path, "sh", "-c", script, settings=["--start", "off"])) == ["early", "b"]


def test_ctl(tmp_path):
    trace = Trace(tmp_path / "trace")
    script = "while read name; do echo > $name; echo done >&2; done 2>&1"
    with start(WAKELINE, "run", "-qo", trace.path, "--start", "off", "sh", "-c", script, cwd=tmp_path) as job:
        for name, action, state in (
            ("a", "start", "recording"),
            ("b", "stop", "stopped"),
            ("c", "start", "recording"),
            ("d", "status", "recording"),
        ):
            print(name, file=job.stdin, flush=True)
            job.stdout.readline()
            assert wakeline("ctl", trace.path, action).stdout == f"{state}\n"
    assert [name for name in written(trace) if "pipe" not in name] == ["b", "d"]
    assert wakeline("ctl", trace.path, "status").stdout == "ended\n"
    assert_refused(wakeline("ctl", trace.path, "start"), "has ended")
    assert_refused(wakeline("ctl", tmp_path, "status"), "not a Wakeline trace")


def test_only_inside_a_region(tmp_path):
    source = """#include <wakeline.h>
    int main(void) {
        for (int i = 0; i < 2; i++) {
            wakeline_begin("outer"), append("before", 1);
            wakeline_begin("solve"), wakeline_begin("solve"), wakeline_end();
            if (fork() == 0) append("child", 1), wakeline_end(), exit(0);
            wait(NULL), append("inside", 1), wakeline_end();
            append("after", 1), wakeline_end();
        }
    }"""
    built = program(tmp_path, source)
    trace = record(tmp_path, built, settings=["--region", "solve"])
    assert written(trace) == ["child", "inside"] * 2
    assert trace.sql("select name, count(*), bool_and(finished) from regions group by 1") == [
        ("solve", 4, True)
    ]
    assert '"solv"' in record(tmp_path, built, settings=["--region", "solv"]).result.stderr


def test_a_process_killed_inside_the_region_lets_go(tmp_path):
    victim = program(
        tmp_path,
        '#include <wakeline.h>\nint main(void) { wakeline_begin("r"), kill(getpid(), 9); }',
    )
    trace = Trace(tmp_path / "trace")
    script = f"{victim} 2>&-; echo; read line; echo > later"
    with start(WAKELINE, "run", "-qo", trace.path, "--region", "r", "sh", "-c", script, cwd=tmp_path) as job:
        job.stdout.readline()
        wait_until(
            lambda: wakeline("ctl", trace.path, "status").stdout.startswith("waiting"), "the gate to shut"
        )
    assert "later" not in written(trace)


def test_an_nvtx_range_opens_the_gate(tmp_path):
    pytest.importorskip("nvtx")
    script = """if 1:
        import nvtx
        def touch(name): print(file=open(name, "w"), flush=True)
        touch("a")
        with nvtx.annotate("work"): touch("b")
        touch("c"); started = nvtx.start_range("work"); touch("d"); nvtx.end_range(started); touch("e")"""
    assert written(record(tmp_path, sys.executable, "-c", script, settings=["--region", "work"])) == [
        "b",
        "d",
    ]


@pytest.mark.parametrize(
    "steps, kept", [("2..4", "234"), ("3", "3"), ("..1", "01"), ("5..", "56"), ("9..", "")]
)
def test_steps(steps, kept, tmp_path):
    source = """#include <wakeline.h>
    int main(void) { for (char name[] = "0"; *name < '7'; ++*name) append(name, 1), wakeline_step(); }"""
    trace = record(tmp_path, program(tmp_path, source), settings=["--steps", steps])
    assert "".join(written(trace)) == kept and ("never_opened" in trace.diagnostics()) == (not kept)


def test_a_thread_that_ends_inside_the_region_lets_go(tmp_path):
    source = """#include <pthread.h>
    #include <wakeline.h>
    static void *work(void *arg) { return wakeline_begin("r"), append("inside", 1), arg; }
    int main(void) {
        pthread_t thread;
        pthread_create(&thread, NULL, work, NULL), pthread_join(thread, NULL), append("after", 1);
    }"""
    assert written(record(tmp_path, program(tmp_path, source, "-pthread"), settings=["--region", "r"])) == [
        "inside"
    ]
