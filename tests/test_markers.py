"""include/wakeline.h"""

import time

import pytest
from harness import ROOT, program, record, run

VERBS = r"""
#include <wakeline.h>
int main(void) {
    char name[16] = "outer";
    errno = EDOM;
    wakeline_end();
    wakeline_begin(name);
    strcpy(name, "inner");
    wakeline_begin(name);
    usleep(20000);
    wakeline_mark("here");
    wakeline_end();
    wakeline_counter("residual", 0.25);
    wakeline_step();
    wakeline_end();
    wakeline_begin("left open");
    return errno != EDOM;
}"""


@pytest.mark.parametrize("name, flags", [("a.c", "-O0"), ("a.c", "-O2 -no-pie -fno-pic"), ("a.cpp", "-O2")])
def test_the_verbs(name, flags, tmp_path):
    built = program(tmp_path, VERBS, *flags.split(), name=name)
    assert run(built).returncode == 0
    before = time.time_ns()
    trace = record(tmp_path, built)
    assert trace.sql(
        "select source, name, depth, finished, dur_ns >= 20e6, args from regions order by start_ns"
    ) == [
        ("wakeline", "outer", 0, True, True, None),
        ("wakeline", "inner", 1, True, True, None),
        ("wakeline", "here", None, True, False, None),
        ("wakeline", "step", None, True, False, '{"step":1}'),
        ("wakeline", "left open", 0, False, pytest.approx(0, abs=1), None),
    ]
    assert trace.sql("select name, value, kind, scope from counters where tid is not null") == [
        ("residual", 0.25, "level", "thread")
    ]
    [(first, last)] = trace.sql("select min(start_ns), max(start_ns + dur_ns) from regions")
    assert before < first < last < time.time_ns()


@pytest.mark.parametrize(
    "compiler", ["cc -xc -std=c99", "c++ -xc++ -std=c++11 -Wzero-as-null-pointer-constant"]
)
def test_the_header_is_strictly_valid(compiler):
    result = run(
        *compiler.split(),
        "-pedantic",
        "-Wall",
        "-Wextra",
        "-Wshadow",
        "-Werror",
        "-fsyntax-only",
        f"-I{ROOT}/include",
        "-",
        input="#include <wakeline.h>\n",
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_the_gate_hides_calls_but_not_paths_offsets_or_ends(tmp_path):
    source = """
    #include <wakeline.h>
    int main(void) {
        int early = create("early");
        wakeline_begin("seen");
        wakeline_stop();
        wakeline_end();
        wakeline_begin("hidden");
        int late = create("late");
        put(early, 1), put(late, 1);
        if (fork() == 0) return put(late, 1), 0;
        wait(NULL);
        wakeline_start();
        wakeline_end();
        put(early, 10), put(late, 10);
    }"""
    trace = record(tmp_path, program(tmp_path, source))
    assert trace.sql("select name, finished from regions") == [("seen", True)]
    assert trace.sql("select path, file_offset, bytes from io where op = 'write' order by 1") == [
        (f"{tmp_path}/early", 1, 10),
        (f"{tmp_path}/late", 2, 10),
    ]


def test_regions_span_chunks_on_several_threads(tmp_path):
    source = """
    #include <pthread.h>
    #include <wakeline.h>
    static void nest(int levels) {
        wakeline_begin("level");
        if (levels > 1) nest(levels - 1);
        wakeline_end();
    }
    static void *work(void *arg) {
        wakeline_begin("all");
        for (int i = 0; i < 3000; i++) nest(100);
        wakeline_end();
        return arg;
    }
    int main(void) {
        pthread_t other;
        pthread_create(&other, NULL, work, NULL), work(NULL), pthread_join(other, NULL);
    }"""
    trace = record(tmp_path, program(tmp_path, source, "-pthread"))
    assert (
        trace.sql("select count(*), max(depth), bool_and(finished) from regions group by tid")
        == [(300_001, 100, True)] * 2
    )
    outside = """select count(*) from regions a join regions b on a.tid = b.tid and a.name = 'all'
        where b.start_ns < a.start_ns or b.start_ns + b.dur_ns > a.start_ns + a.dur_ns"""
    assert trace.value(outside) == 0
