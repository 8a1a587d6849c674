"""Functions built with -finstrument-functions."""

import pytest
from harness import program, record

INSTRUMENT = ("-finstrument-functions", "-finstrument-functions-exclude-file-list=common.h,wakeline.h,/usr/")
levels = pytest.mark.parametrize("level", ["-O0", "-O2"])
# As clang's code does when an exception passes.
UNSEEN_JUMP = "#define setjmp __builtin_setjmp\n#define longjmp __builtin_longjmp\ntypedef void *jmp_buf[5];"


def outline(trace):
    """Each call, with a dot for each level of depth, and a question mark if it has no end."""
    rows = trace.sql(
        "select name, depth, finished from regions where source = 'function' order by start_ns, depth"
    )
    return " ".join("." * depth + name.partition("(")[0] + "?" * (not ended) for name, depth, ended in rows)


@levels
def test_each_call(level, tmp_path):
    source = """static int leaf(int n) { return n + 1; }
    static void twice(int n) { if (n) twice(n - 1), twice(n - 1); else leaf(n); }
    int main(void) { errno = 77; twice(1); leaf(0); return errno; }"""
    trace = record(tmp_path, program(tmp_path, source, level, *INSTRUMENT), status=77)
    assert outline(trace) == "main .twice ..twice ...leaf ..twice ...leaf .leaf"
    assert trace.sql(
        "select distinct parse_filename(args ->> 'file'), args ->> 'line' from regions where name = 'leaf'"
    ) == [("program.c", "2")]


@levels
@pytest.mark.parametrize("jumps", ["#include <setjmp.h>", UNSEEN_JUMP], ids=["longjmp", "unseen"])
def test_functions_that_are_jumped_out_of(jumps, level, tmp_path):
    source = f"""{jumps}
    #define APART __attribute__((noipa)) static void
    static jmp_buf back;
    APART dive(int n) {{ if (n) dive(n - 1); else longjmp(back, 1); }}
    APART roomy(void) {{ volatile char room[500]; room[0] = 1; }}
    APART guard(int n) {{ if (n) guard(n - 1); else if (!setjmp(back)) dive(0); }}
    int main(void) {{
        for (volatile int i = 0; i < 2; i++) if (!setjmp(back)) dive(1);
        roomy(), guard(1), roomy();
    }}"""
    trace = record(tmp_path, program(tmp_path, source, level, *INSTRUMENT))
    assert outline(trace) == "main .dive ..dive .dive ..dive .roomy .guard ..guard ...dive .roomy"


@levels
def test_exceptions(level, tmp_path):
    source = """namespace deep { void thrower(int n) { if (n) thrower(n - 1); else throw 1; } }
    void after() {}
    int main() { try { deep::thrower(1); } catch (int) { after(); } }"""
    trace = record(tmp_path, program(tmp_path, source, level, *INSTRUMENT, name="program.cpp"))
    assert outline(trace) == "main .deep::thrower ..deep::thrower .after"


def test_a_handler_on_a_stack_above_the_threads_own(tmp_path):
    source = """#include <pthread.h>
    #include <setjmp.h>
    #include <signal.h>
    static sigjmp_buf back;
    static void handler(int number) { if (number == SIGUSR2) siglongjmp(back, 1); }
    static void interrupted(int number) { raise(number); }
    static void after(void) {}
    static void *routine(void *room) {
        sigaltstack(&(stack_t){.ss_sp = room, .ss_size = 1 << 16}, NULL);
        interrupted(SIGUSR1);
        if (!sigsetjmp(back, 1)) interrupted(SIGUSR2);
        return after(), NULL;
    }
    int main(void) {
        char room[1 << 16];
        struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
        sigaction(SIGUSR1, &action, NULL), sigaction(SIGUSR2, &action, NULL);
        pthread_t thread;
        return pthread_create(&thread, NULL, routine, room) || pthread_join(thread, NULL);
    }"""
    trace = record(tmp_path, program(tmp_path, source, "-pthread", *INSTRUMENT))
    assert outline(trace) == "main routine .interrupted ..handler .interrupted ..handler .after"


def test_a_storm_of_signals(tmp_path):
    source = """#include <signal.h>
    #include <sys/time.h>
    static volatile int handled;
    static void handler(int number) { if (++handled == 5000) signal(SIGALRM, SIG_IGN); }
    static void leaf(void) {}
    static void branch(void) { leaf(); }
    int main(void) {
        signal(SIGALRM, handler);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
        for (int i = 0; i < 100000; i++) branch();
        signal(SIGALRM, SIG_IGN);
        printf("%d", handled);
    }"""
    trace = record(tmp_path, program(tmp_path, source, *INSTRUMENT))
    calls = trace.sql(
        "select name, depth, count(*) from regions where name != 'handler' group by all order by 2"
    )
    assert trace.value("select bool_and(finished) from regions")
    assert calls == [("main", 0, 1), ("branch", 1, 100000), ("leaf", 2, 100000)]
    assert trace.value("select count(*) from regions where name = 'handler'") == int(trace.result.stdout)


def test_recursion_past_the_greatest_depth(tmp_path):
    source = """static void sink(int n) { if (n) sink(n - 1); }
    static void after(void) {}
    int main(void) { sink(69999), after(); }"""
    trace = record(tmp_path, program(tmp_path, source, *INSTRUMENT))
    calls = trace.sql(
        "select name, count(*), max(depth), bool_and(finished) from regions group by 1 order by 1"
    )
    assert calls == [("after", 1, 1, True), ("main", 1, 0, True), ("sink", 65535, 65535, True)]
    assert trace.diagnostics() == {"events_lost": 70000 - 65535}


@pytest.mark.parametrize("is_in_library", [False, True])
def test_the_programs_own_hooks_keep_working(is_in_library, tmp_path):
    hooks = """#define HOOK __attribute__((no_instrument_function)) void
    HOOK __cyg_profile_func_enter(void *function, void *caller) { putchar('('); }
    HOOK __cyg_profile_func_exit(void *function, void *caller) { putchar(')'); }"""
    source = "void leaf(void) {} int main(void) { leaf(); }"
    if is_in_library:
        built = program(
            tmp_path, source, *INSTRUMENT, program(tmp_path, hooks, "-shared", "-fPIC", name="hooks.c")
        )
    else:
        built = program(tmp_path, hooks + source, *INSTRUMENT)
    trace = record(tmp_path, built)
    assert trace.result.stdout == "(())" and outline(trace) == ("main .leaf" if is_in_library else "")


def test_the_gate(tmp_path):
    source = """#include <wakeline.h>
    static void leaf(void) {}
    static void opens(void) { wakeline_start(), leaf(); }
    static void shuts(void) { wakeline_stop(), leaf(); }
    int main(void) { leaf(), opens(), shuts(), leaf(); }"""
    built = program(tmp_path, source, *INSTRUMENT)
    assert outline(record(tmp_path, built, settings=["--start", "off"])) == "..leaf .shuts"
    assert outline(record(tmp_path, built, settings=["--disable", "regions"])) == ""
