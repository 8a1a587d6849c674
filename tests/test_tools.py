"""Tools in the program: callbacks, contexts and wrappers."""

import errno
import os
import re
import sys
from collections import Counter

import pytest
from amd_kit import Machine, needs_rocm
from cuda_stand_ins import StandIns
from harness import ROOT, build, program, record, run
from mpi_kit import SOURCES as MPI_SOURCES
from mpi_kit import assert_all_messages_match, each_mpi
from nvidia_kit import include_flags
from sdk_kit import Installation
from tool_kit import (
    ENTER,
    EXIT,
    GPU,
    IO,
    LANGUAGES,
    MPI,
    QUIET,
    REGION,
    WAIT,
    build_spy,
    example,
    in_program,
    seen,
    spy_log,
    spying,
    tool,
)

ROWS = "select name, op, path, file_offset, bytes, errno from io order by start_ns"
FILES = """
#include <sys/syscall.h>
int main(void) {
    int fd = create("data");
    errno = EPIPE;
    put(fd, 1000);
    CHECK(errno == EPIPE && read(-1, &fd, 3) == -1 && errno == EBADF);
    CHECK(syscall(SYS_write, fd, "abcde", 5) == 5);
    CHECK(fprintf(fdopen(fd, "w"), "%.1f %d", 1.5, 7) == 5);
}
"""


@pytest.fixture(scope="module")
def spy(tmp_path_factory):
    return build_spy(tmp_path_factory.mktemp("spy"))


def watch(folder, spy, domain, *command, name=None, settings=()):
    return record(folder, *command, settings=[*QUIET, "--tool", spy, *settings], env=spying(domain, name))


def test_io_callbacks_have_arguments_and_leave_no_trace(spy, tmp_path):
    app = program(tmp_path, FILES)
    plain = record(tmp_path, app, settings=QUIET)
    trace = watch(tmp_path, spy, IO, app)
    assert trace.sql(ROWS) == plain.sql(ROWS)
    assert trace.value("select count(*) from calls") == 0 and not trace.diagnostics()
    entries, exits = seen(tmp_path, ENTER), seen(tmp_path, EXIT)
    fd = exits[0].result
    assert [(call.api, call.name, call.op, call.result) for call in exits] == [
        ("posix", "open", "open", fd),
        ("posix", "write", "write", 1000),
        ("posix", "read", "read", -1),
        ("posix", "write", "write", 5),
        ("stdio", "fprintf", "write", 5),
    ]
    assert [call.arguments[0:3:2] for call in entries[1:4]] == [[fd, 1000], [-1, 3], [fd, 5]]
    assert exits[2].errno == errno.EBADF
    assert [(call.result, call.scratch) for call in entries] == [(None, n) for n in range(1, 6)]
    assert [call.scratch for call in exits] == [1, 2, 3, 4, 5]


def test_several_tools_nest(spy, tmp_path):
    others = ["--tool", build_spy(tmp_path, "inner"), "--tool", spy]
    watch(tmp_path, spy, IO, program(tmp_path, FILES), name="read", settings=others)
    assert [(tag, what) for tag, _, what, *_ in spy_log(tmp_path)] == [
        *[("spy", "start"), ("inner", "start")],
        *[("spy", "1"), ("inner", "1"), ("inner", "2"), ("spy", "2")],
        *[("inner", "finish"), ("spy", "finish")],
    ]
    assert {call.scratch for call in seen(tmp_path)} == {1}


def test_waits_of_threads_and_not_the_tools_own(spy, tmp_path):
    source = """
    #include <pthread.h>
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, idle = PTHREAD_MUTEX_INITIALIZER;
    static void *work(void *queues) {
        for (int turn = 0; turn < 20; turn++) usleep(17);
        if (queues) pthread_mutex_lock(&lock);
        return NULL;
    }
    int main(void) {
        pthread_t threads[2];
        pthread_mutex_lock(&idle), pthread_mutex_lock(&lock);
        pthread_create(threads, NULL, work, NULL), pthread_create(threads + 1, NULL, work, &lock);
        while (*(volatile int *)&lock != 2) sched_yield();
        pthread_mutex_unlock(&lock);
        pthread_join(threads[0], NULL), pthread_join(threads[1], NULL);
    }
    """
    trace = watch(tmp_path, spy, WAIT, program(tmp_path, source, "-pthread"))
    expected = {"usleep": 40, "pthread_mutex_lock": 1, "pthread_join": 2}
    assert Counter(call.name for call in seen(tmp_path, EXIT)) == expected
    assert {call.arguments[0] for call in seen(tmp_path) if call.name == "usleep"} == {17}
    rows = dict(trace.sql("select name, sum(count) from calls where op = 'wait' group by 1"))
    assert (rows["usleep"], rows["pthread_mutex_lock"]) == (40, 1)


def test_fork_vfork_and_exec(spy, tmp_path):
    source = """
    int main(int count, char **words) {
        if (count > 1) return append("data", 3), 0;
        append("data", 1);
        pid_t child = fork();
        if (!child) append("data", 2), exit(0);
        CHECK(reap(child) == 0);
        if (!(child = vfork())) execle(words[0], "again", "yes", NULL, (char *[]){"SPY_DOMAIN=1", NULL});
        CHECK(reap(child) == 0);
        append("data", 4);
    }
    """
    trace = watch(tmp_path, spy, IO, program(tmp_path, source))
    writes = [(call.pid, call.arguments[2]) for call in seen(tmp_path, EXIT) if call.name == "write"]
    assert writes == trace.sql("select pid, bytes from io where op = 'write' order by start_ns")
    assert [size for _, size in writes] == [1, 2, 3, 4]
    assert Counter(line[2] for line in spy_log(tmp_path) if len(line) == 3) == {"start": 2, "finish": 3}


@pytest.mark.parametrize("name", ["signal_io.c", "cancel_unwind.cpp", "jump_out.c", "small_stack.c"])
def test_awkward_programs_behave(tmp_path, name):
    command = build(ROOT / "tests/programs" / name, tmp_path, "-O1", "-pthread")
    trace = record(tmp_path, *command, settings=[*QUIET, "--tool", example("calls", tmp_path)])
    assert trace.result.stdout == run(*command, cwd=tmp_path).stdout
    assert "io: " in trace.result.stderr


def test_regions_and_the_gate(spy, tmp_path):
    source = """
    #include <nvtx3/nvToolsExt.h>
    #include <wakeline.h>
    int main(void) {
        char name[] = "outer";
        wakeline_begin("unseen"), wakeline_start();
        wakeline_begin(name), name[0] = 0, nvtxRangePushA("across"), wakeline_begin("inner");
        wakeline_stop();
        wakeline_end(), wakeline_end(), nvtxRangePop(), wakeline_end();
    }
    """
    app = program(tmp_path, source, *include_flags(13), "-ldl")
    trace = watch(tmp_path, spy, REGION, app, settings=["--start", "off"])
    outer, across, inner = ("wakeline", "outer", 1), ("nvtx", "across", 2), ("wakeline", "inner", 3)
    assert [(call.api, call.name, call.scratch) for call in seen(tmp_path, ENTER)] == [outer, across, inner]
    assert [(call.api, call.name, call.scratch) for call in seen(tmp_path, EXIT)] == [inner, outer, across]
    assert trace.value("select count(*) from regions where finished") == 3


def test_example_of_contexts(tmp_path):
    source = """
    #include <wakeline.h>
    int main(void) {
        int fd = dup2(create("data"), 9);
        put(fd, 1), wakeline_begin("other"), put(fd, 2), wakeline_begin("checkpoint");
        put(fd, 3), write(-1, "", 4), wakeline_end(), put(fd, 5), wakeline_end();
    }
    """
    settings = [*QUIET, "-q", "--tool", example("contexts", tmp_path)]
    trace = record(tmp_path, program(tmp_path, source), settings=settings)
    assert trace.result.stderr == f"write(9, ..., 3) = 3\nwrite(-1, ..., 4) = -{errno.EBADF}\n"


def test_example_of_callbacks_in_python(tmp_path):
    script = "import time; time.sleep(0.05)"
    trace = record(tmp_path, sys.executable, "-Sc", script, settings=["--tool", example("calls", tmp_path)])
    sums = {name: rest for name, *rest in re.findall(r"(\w+): (\d+) calls, (.*) s", trace.result.stderr)}
    assert int(sums["io"][0]) == trace.value("select sum(count) from io")
    assert float(sums["wait"][1]) >= 0.05


def test_wrappers_form_a_chain(tmp_path):
    source = """
    static wakeline_function next;
    static ssize_t wrapper(int fd, const void *bytes, size_t count) {
        ssize_t result = ((ssize_t (*)(int, const void *, size_t))next)(fd, bytes, count);
        char line[32];
        return write(2, line, (size_t)sprintf(line, "%zu %zd;", count, result)) > 0 ? result : -1;
    }
    static int start(const wakeline_api *api) {
        return api->wrap("write", (wakeline_function)wrapper, &next);
    }
    """
    app = program(
        tmp_path, 'int main(void) { static char b[900]; return write(create("data"), b, 900) != 512; }'
    )
    logs, cuts = tool(tmp_path, source, in_program()), example("wrap", tmp_path)
    for order, expected in (f"{logs},{cuts}", "900 512;"), (f"{cuts},{logs}", "512 512;"):
        trace = record(tmp_path, app, settings=[*QUIET, "-q", "--tool", order])
        assert trace.result.stderr == expected
        assert trace.sql("select bytes from io where op = 'write'") == [(512,)]


def test_cpp_tool_with_a_thread_and_a_destructor(tmp_path):
    source = """
    #include <fstream>
    #include <string>
    #include <thread>
    static struct State {
        std::string names;
        ~State() { puts("destroyed"); }
    } state;
    static int start(const wakeline_api *api) {
        std::thread([] { std::ofstream("side") << "work"; }).join();
        auto note = [](const wakeline_call *call, void *) { state.names += call->name[0]; };
        wakeline_context context;
        return api->create_context(&context) || api->start_context(context) ||
               api->on_calls(context, WAKELINE_DOMAIN_IO, nullptr, note, nullptr);
    }
    static void finish() { puts(state.names.c_str()); }
    """
    library = tool(tmp_path, source, in_program("finish"), compiler=LANGUAGES["c++17"])
    app = program(tmp_path, 'int main(void) { append("data", 1); }')
    trace = record(tmp_path, app, settings=[*QUIET, "--tool", library])
    assert trace.result.stdout == "oowwcc\ndestroyed\n" and (tmp_path / "side").read_text() == "work"
    assert trace.sql("select name from io order by start_ns") == [("open",), ("write",), ("close",)]


def test_a_functions_static_outlasts_the_programs_exit_handlers(tmp_path):
    source = """
    #include <string>
    struct State {
        std::string names;
        ~State() { puts("destroyed"); }
    };
    static State &state() { static State state; return state; }
    static int start(const wakeline_api *api) {
        auto note = [](const wakeline_call *call, void *) { state().names += call->name[0]; };
        wakeline_context context;
        return api->create_context(&context) || api->start_context(context) ||
               api->on_calls(context, WAKELINE_DOMAIN_IO, "write", note, nullptr);
    }
    static void finish() { puts(state().names.c_str()); }
    """
    library = tool(tmp_path, source, in_program("finish"), compiler=LANGUAGES["c++17"])
    writer = 'static void last(void) { append("data", 1); }\nint main(void) { atexit(last), last(); }'
    trace = record(tmp_path, program(tmp_path, writer), settings=[*QUIET, "--tool", library])
    assert trace.result.stdout == "wwww\ndestroyed\n"


def test_the_example_is_heard_after_the_program_closes_stderr(tmp_path):
    trace = record(tmp_path, "cat", __file__, settings=[*QUIET, "--tool", example("calls", tmp_path)])
    assert "io: " in trace.result.stderr


def test_misuse_gets_a_status_and_a_failed_start_a_diagnostic(tmp_path):
    source = """
    #define IS(status, call) if (api->call != WAKELINE_##status) puts(#call)
    static const wakeline_api *api;
    static wakeline_context context;
    static wakeline_function next;
    static void on_call(const wakeline_call *call, void *data) { puts("called"); }
    static void finish(void) { IS(ERROR_LATE, create_context(&context)); puts("finished"); }
    static int start(const wakeline_api *given) {
        api = given;
        IS(ERROR_ARGUMENT, start_context(context));
        IS(OK, create_context(&context));
        IS(ERROR_ARGUMENT, on_calls(context, 9, NULL, on_call, NULL));
        IS(ERROR_ARGUMENT, on_calls(context, WAKELINE_DOMAIN_IO, NULL, NULL, NULL));
        IS(ERROR_NAME, on_calls(context, WAKELINE_DOMAIN_IO, "wirte", on_call, NULL));
        IS(ERROR_NAME, on_calls(context, WAKELINE_DOMAIN_IO, "MPI_Send", on_call, NULL));
        IS(ERROR_NAME, wrap("printf", abort, &next));
        IS(ERROR_NAME, wrap("pthread_mutex_lock", abort, &next));
        IS(ERROR_NAME, wrap("fork", abort, &next));
        IS(ERROR_PLACE, on_records(context, NULL, NULL, NULL));
        for (int turn = 0; turn < 64; turn++)
            IS(OK, on_calls(context, WAKELINE_DOMAIN_IO, NULL, on_call, NULL));
        IS(ERROR_FULL, on_calls(context, WAKELINE_DOMAIN_IO, NULL, on_call, NULL));
        return getenv("FAILS") && !api->start_context(context) && !api->wrap("write", abort, &next);
    }
    """
    settings = [*QUIET, "--tool", tool(tmp_path, source, in_program("finish"))]
    app = program(tmp_path, 'int main(void) { append("data", 1); }')
    assert record(tmp_path, app, settings=settings).result.stdout == "finished\n"
    trace = record(tmp_path, app, settings=settings, env={**os.environ, "FAILS": "1"})
    assert trace.result.stdout == "" and trace.value("select count(*) from io") == 3
    assert "tool.so has failed to start" in trace.value("select message from diagnostics")


@each_mpi
def test_mpi_callbacks_and_wrapper(mpi, spy, tmp_path):
    source = """
    #include <mpi.h>
    static wakeline_function next;
    static int barrier(MPI_Comm communicator) {
        int size;
        MPI_Comm_size(communicator, &size);
        fprintf(stderr, "<%d ranks>", size);
        return ((int (*)(MPI_Comm))next)(communicator);
    }
    static int start(const wakeline_api *api) {
        return api->wrap("MPI_Barrier", (wakeline_function)barrier, &next);
    }
    """
    wrapper = tool(tmp_path, source, in_program(), compiler=[f"mpicc.{mpi.name}"])
    app = mpi.build(MPI_SOURCES / "small.c", tmp_path, f"-I{ROOT / 'include'}")
    settings = [*QUIET, "--tool", spy, "--tool", wrapper]
    trace = mpi.record(tmp_path, 2, app, "plain", settings=settings, env=spying(MPI))
    exits = seen(tmp_path, EXIT)
    each_turn = dict.fromkeys(["MPI_Sendrecv", "MPI_Comm_dup", "MPI_Barrier"], 8)
    assert Counter(call.name for call in exits) == {"MPI_Init_thread": 2, "MPI_Finalize": 2, **each_turn}
    assert {call.result for call in exits} == {0}
    sends = [(call.arguments[1], call.arguments[3]) for call in exits if call.name == "MPI_Sendrecv"]
    assert sorted(sends) == [(turn, peer) for turn in range(4) for peer in range(2)]
    assert trace.result.stderr.count("<2 ranks>") == 8
    assert assert_all_messages_match(trace) == 8


def assert_sees_rows(trace, folder, api):
    # CUPTI's stand-in plays a second thread on one of its own, which is no thread of the program's.
    rows = trace.sql(f"select name from calls where api = '{api}' and tid = pid order by start_ns")
    names = [name for (name,) in rows]
    assert [call.name for call in seen(folder, ENTER)] == names == [call.name for call in seen(folder, EXIT)]


def test_cuda_callbacks_and_records(spy, tmp_path):
    settings = ["--tool", spy, "--tool", example("records", tmp_path)]
    trace = StandIns(tmp_path).play(tmp_path, "init replay", settings=settings, SPY_DOMAIN=str(GPU))
    assert_sees_rows(trace, tmp_path, "cuda")
    exits = seen(tmp_path, EXIT)
    assert (exits[0].name, exits[0].layout, exits[0].arguments[1]) == ("cudaMalloc", 2, 16384)
    assert [call.name for call in exits if call.result != 0] == ["cudaMemcpy"]
    [records] = tmp_path.glob("records-*.txt")
    kernels = re.findall(r"^gpu\t.*\tkind=kernel\tname=([^\t]*)", records.read_text(), re.M)
    assert kernels and sorted(zip(kernels)) == sorted(trace.sql("select name from gpu where kind = 'kernel'"))


@needs_rocm
def test_hip_callbacks_on_both_paths(spy, tmp_path):
    steps, variables = "prepare upload launch:2 sync free", {"SPY_DOMAIN": GPU, "WAKELINE_TOOL": spy}
    (double := tmp_path / "double").mkdir()
    assert_sees_rows(Installation(double).play(double, steps, **variables), double, "hip")
    first = seen(double, EXIT)[0]
    assert (first.name, first.layout, first.arguments[1], first.result) == ("hipMalloc", 4, 1 << 20, 0)

    machine = Machine(tmp_path)
    command = [*machine.build("hip_player.c"), *steps.split()]
    trace = machine.record(tmp_path, *command, KERNEL_CACHE=tmp_path / "add.hsaco", **variables)
    assert_sees_rows(trace, tmp_path, "hip")
    assert {(call.layout, call.result) for call in seen(tmp_path)} == {(3, None)}
