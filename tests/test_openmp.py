"""OpenMP, under libgomp and under LLVM's runtime."""

import functools
import os
import signal
from pathlib import Path

import pytest
from harness import ROOT, build, needs, program, record, run

LIBOMP = os.environ.get("TEST_LIBOMP") or next(Path("/usr/lib").glob("llvm-*/lib/libomp.so.5"), None)
needs_libomp = pytest.mark.skipif(not LIBOMP, reason="needs LLVM's libomp")
ON_LIBOMP = {"LD_PRELOAD": str(LIBOMP)}
on_each_runtime = pytest.mark.parametrize(
    "runtime", [pytest.param({}, id="libgomp"), pytest.param(ON_LIBOMP, id="libomp", marks=needs_libomp)]
)
HELLO = """int work(void) {
    int members = 0;
    #pragma omp parallel num_threads(2) reduction(+ : members)
    members++;
    return members;
}"""


def environment(*variables):
    """Spinning threads would crawl on a loaded machine."""
    return functools.reduce(dict.__or__, variables, {**os.environ, "OMP_WAIT_POLICY": "passive"})


def regions(trace):
    return dict(trace.sql("select name, count(*) from regions where source = 'openmp' group by 1"))


def waits(trace):
    return {name for (name,) in trace.sql("select name from calls where api = 'openmp' and op = 'wait'")}


def openmp_program(folder, source, *flags):
    return program(folder, f"#include <omp.h>\n{source}", "-fopenmp", *flags)


@pytest.fixture(scope="module")
def constructs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("openmp")
    return build(ROOT / "tests/runtimes/openmp.c", folder, f"-I{ROOT / 'tests/programs'}", "-fopenmp", "-O2")[
        0
    ]


@on_each_runtime
def test_each_construct(runtime, constructs, tmp_path):
    trace = record(tmp_path, constructs, env=environment(runtime))
    assert trace.result.stdout == run(constructs, env=environment()).stdout
    found = regions(trace)
    parallel = {"relax": 6, "loop": 2, "sections": 2, "outer": 2, "inner": 4, "tasks": 2}
    assert {name: found.pop(f"parallel {name}") for name in parallel} == parallel
    assert found.pop("task spawn") == 10 and found.pop("task reductions") == 2
    # For gcc's calls of these two, LLVM's runtime gives no return address.
    assert (
        sorted(found.values()) == [2, 4] if runtime else found == {"parallel reductions": 2, "task split": 4}
    )
    assert trace.sql(
        "select depth, count(*) from regions where name = 'parallel inner' group by 1 order by 1"
    ) == [
        (0, 2),
        (1, 2),
    ]
    assert {"barrier", "parallel_barrier", "taskwait"} <= waits(trace)
    assert ("taskgroup" if runtime else "workshare_barrier") in waits(trace)
    assert trace.value("select bool_and(finished) from regions")
    assert trace.value("select bool_and(finished) from calls where api = 'openmp'")

    barriers = trace.sql("""select count(distinct tid), any_value(parse_filename(site_file)),
        max(start_ns) - min(start_ns + dur_ns) from calls
        where api = 'openmp' and site like 'relax%' group by correlation""")
    assert [(threads, file) for threads, file, _ in barriers] == [(3, "openmp.c")] * 6
    assert all(early_by <= 0 for *_, early_by in barriers), "a thread left before the last had come"
    overlaps = """select count(*) from calls c join regions r using (tid)
        where c.api = 'openmp' and r.name like 'task%'
        and r.start_ns > c.start_ns and r.start_ns < c.start_ns + c.dur_ns"""
    assert trace.value(overlaps) == 0, "running a task is not waiting"
    assert trace.diagnostics() == {}


@on_each_runtime
def test_an_idle_worker_does_not_wait(runtime, tmp_path):
    source = f"""#include <signal.h>
    {HELLO}
    int main(void) {{ work(), append("serial", 1), usleep(20000), work(), raise(SIGKILL); }}"""
    trace = record(
        tmp_path, openmp_program(tmp_path, source), env=environment(runtime), status=-signal.SIGKILL
    )
    serial = trace.value("select start_ns from io where op = 'write' and path like '%/serial'")
    first = f"select count(*), bool_and(start_ns + dur_ns < {serial}) from {{}} and start_ns < {serial}"
    assert trace.sql(first.format("calls where name = 'parallel_barrier'")) == [(2, True)]
    assert trace.sql(first.format("regions where source = 'openmp'")) == [(2, True)]
    assert trace.value("select bool_and(finished) from calls where api = 'openmp'")


@on_each_runtime
def test_contended_locks(runtime, tmp_path):
    source = """static _Atomic int held, asked;
    static void hold(int turn) { for (held = turn; asked != turn;) usleep(100); usleep(100000); }
    static void ask(int turn) { while (held != turn) usleep(100); asked = turn; }
    omp_lock_t lock;
    int main(void) {
        omp_init_lock(&lock);
        #pragma omp parallel num_threads(2)
        {
            int is_late = omp_get_thread_num();
            if (is_late) ask(1);
            #pragma omp critical(named)
            if (!is_late) hold(1);
            if (is_late) ask(2);
            omp_set_lock(&lock);
            if (!is_late) hold(2);
            omp_unset_lock(&lock);
            for (int i = 0; i < 1000 && is_late; i++) omp_set_lock(&lock), omp_unset_lock(&lock);
        }
    }"""
    trace = record(tmp_path, openmp_program(tmp_path, source), env=environment(runtime))
    locks = "from calls where api = 'openmp' and name in ('critical', 'lock') and tid != pid"
    critical, lock = trace.sql(f"select distinct name, site like 'main%', object {locks} order by 1")
    assert (critical[:2], lock) == (("critical", True), ("lock", True, "lock"))
    # LLVM's runtime keeps the lock of a critical section on its heap.
    assert critical[2].startswith("private:[" if runtime else ".gomp_critical_user_named")
    assert trace.value(f"select count(*) {locks}") < 500


@on_each_runtime
def test_what_can_be_disabled(runtime, constructs, tmp_path):
    def without(source):
        return record(tmp_path, constructs, settings=["--disable", source], env=environment(runtime))

    trace = without("openmp")
    assert not regions(trace) and not waits(trace)
    trace = without("waits")
    assert regions(trace)["parallel relax"] == 6 and not waits(trace)
    left = waits(without("barriers"))
    assert "taskwait" in left and not any("barrier" in name for name in left)


@on_each_runtime
def test_the_gate(runtime, tmp_path):
    source = f"""#include <wakeline.h>
    {HELLO}
    int main(void) {{ work(), wakeline_begin("kept"), work(), wakeline_end(), work(); }}"""
    trace = record(
        tmp_path, openmp_program(tmp_path, source), settings=["--region", "kept"], env=environment(runtime)
    )
    assert regions(trace) == {"parallel work": 2}
    assert trace.value("select count(*) from calls where name = 'parallel_barrier'") == 2


def test_a_cancelled_region(tmp_path):
    source = """int main(void) {
        for (int i = 0; i < 20; i++) {
            #pragma omp parallel num_threads(3)
            {
                #pragma omp cancel parallel if (omp_get_thread_num() == i % 3)
                #pragma omp barrier
                abort();
            }
        }
    }"""
    trace = record(tmp_path, openmp_program(tmp_path, source), env=environment({"OMP_CANCELLATION": "true"}))
    assert regions(trace) == {"parallel main": 60}


@pytest.mark.parametrize("mode", ["RTLD_LAZY", "RTLD_NOW", "RTLD_LAZY | RTLD_DEEPBIND"])
def test_plugins_with_private_copies_of_libgomp(mode, tmp_path):
    """As in Python's wheels. A plug-in that was sent to the other copy would see a team of one."""
    original = Path(run("cc", "-print-file-name=libgomp.so").stdout.strip()).read_bytes()
    for name in "ab":
        copy = tmp_path / f"libgom{name}.so.1"
        copy.write_bytes(original.replace(b"libgomp.so.1\0", f"{copy.name}\0".encode()))
        source = HELLO.replace("members++", "members += omp_get_num_threads()")
        flags = ("-shared", "-fPIC", copy, "-Wl,--as-needed,-z,lazy,-rpath,$ORIGIN")
        openmp_program(tmp_path, source, *flags).rename(tmp_path / f"{name}.so")
    host = f"""#include <dlfcn.h>
    static int use(const char *name) {{ return ((int (*)(void))dlsym(dlopen(name, {mode}), "work"))(); }}
    int main(void) {{
        CHECK(!dlsym(RTLD_DEFAULT, "GOMP_parallel") && !dlsym(RTLD_DEFAULT, "ompt_start_tool"));
        CHECK(use("./a.so") == 4 && use("./b.so") == 4 && use("./a.so") == 4);
    }}"""
    trace = record(tmp_path, program(tmp_path, host, "-ldl"), env=environment())
    assert regions(trace) == {"parallel work": 6} and trace.diagnostics() == {}


@pytest.mark.parametrize("flags", ["-no-pie", "-fno-plt", "-Wl,-z,now,-z,relro", "-pg"])
def test_ways_of_linking(flags, tmp_path):
    built = openmp_program(tmp_path, f"{HELLO} int main(void) {{ return work(); }}", flags)
    assert regions(record(tmp_path, built, env=environment(), status=2)) == {"parallel work": 2}


@needs("gfortran")
def test_fortran(tmp_path):
    (tmp_path / "heat.f90").write_text("""subroutine diffuse(cells)
        real :: cells(100)
        !$omp parallel do num_threads(2)
        do i = 1, 100
            cells(i) = i
        end do
    end
    real :: cells(100)
    call diffuse(cells)
    print '(i4)', int(sum(cells))
    end""")
    assert run("gfortran", "-g", "-fopenmp", "heat.f90", cwd=tmp_path).returncode == 0
    trace = record(tmp_path, "./a.out", env=environment())
    [(name, count)] = regions(trace).items()
    assert name.startswith("parallel diffuse") and count == 2 and trace.result.stdout == "5050\n"


@needs_libomp
@pytest.mark.parametrize("place", ["program", "OMP_TOOL_LIBRARIES", "LD_PRELOAD"])
def test_the_programs_own_tool_keeps_working(place, tmp_path):
    tool = """static void begins(void) { puts("region"); }
    static int initialize(int (*(*lookup)(const char *))(int, void (*)(void))) {
        return lookup("ompt_set_callback")(3, begins), 1;
    }
    static void finalize(void) {}
    void *ompt_start_tool(void) { static void *result[3] = {initialize, finalize}; return result; }"""
    library = program(tmp_path, tool, "-shared", "-fPIC", name="tool.c")
    source = f"{tool if place == 'program' else ''} {HELLO} int main(void) {{ work(); }}"
    variable = {place: f"{LIBOMP}:{library}" if place == "LD_PRELOAD" else str(library)}
    trace = record(
        tmp_path, openmp_program(tmp_path, source, "-rdynamic"), env=environment(ON_LIBOMP, variable)
    )
    assert trace.result.stdout == "region\n" and not regions(trace)
    assert "OMPT tool" in trace.value("select message from diagnostics")
