"""Native stacks and thread states."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from harness import (
    ROOT,
    WAKELINE,
    Trace,
    assert_refused,
    build,
    needs,
    program,
    record,
    run,
    start,
    state_of,
    wait_until,
    wakeline,
)
from samplers import REFUSED, SOURCES, prefix, share, unaccounted_threads, with_stacks

RUNNING = "state = 'running' and stack is not null"
FAST = ["--sample-rate", "1kHz"]


def burning(folder, source, *flags, **options):
    return program(folder, f'#include "{SOURCES}/burn.h"\n{source}', "-O2", *flags, **options)


def functions(trace):
    return {name for (name,) in trace.sql(f"select distinct function from samples where {RUNNING}")}


def stacks(trace, condition):
    return [stack.split("\n") for (stack,) in trace.sql(f"select stack from samples where {condition}")]


@with_stacks
def test_stacks_without_frame_pointers_are_whole(sampler, tmp_path):
    command = build(ROOT / "bench/workloads/recurse.c", tmp_path, "-O2", "-fomit-frame-pointer")
    rate = ["--sample-rate", "4000" if sampler == "perf" else "1000"]
    trace = record(tmp_path, *command, 24000, settings=rate, prefix=prefix(sampler))
    shutil.move(command[0], tmp_path / "gone")

    whole = "_start\n%\nmain\n" + "descend\n" * 32 + "%"
    assert share(trace, f"stack like '{whole}'", RUNNING) >= 0.99
    count = trace.value(f"select count(*) from samples where {RUNNING}")
    # Five standard deviations.
    assert share(trace, "stack like '%descend\nhot\nspin'", RUNNING) == pytest.approx(
        0.75, abs=2.2 / count**0.5
    )
    [(file, line)] = trace.sql("select mode(file), mode(line) from samples where function = 'spin'")
    assert "x ^= x << 13" in Path(file).read_text().splitlines()[line - 1]
    assert "hot" in wakeline("report", trace.path).stdout


@with_stacks
@pytest.mark.parametrize("flags", ["-O2", "-O0", "-O2 -fno-omit-frame-pointer -static"])
def test_hard_frames_running_and_blocked(sampler, flags, tmp_path):
    command = build(SOURCES / "frames.c", tmp_path, *flags.split())
    trace = record(tmp_path, *command, settings=FAST, prefix=prefix(sampler))
    chains = {
        "in_handler": r"_start .* main interrupted .*\[signal\] handler in_handler",
        "in_realigned": "_start .* main realigned in_realigned",
        "in_large": "_start .* main large in_large",
        "in_recursion": r"\[truncated\] (recursion ){1000,1024}in_recursion",
    }
    for leaf, chain in chains.items():
        for state in ["running", "blocked"]:
            found = [
                " ".join(stack)
                for stack in stacks(trace, f"state = '{state}' and stack is not null")
                if leaf in stack
            ]
            assert any(re.match(chain, stack) for stack in found), (leaf, state, found[:1])
            # The outer frames of a deep stack may be gone by the time they are read.
            assert [stack for stack in found if not re.match(rf"{chain}|\[truncated\]", stack)] == []


@pytest.mark.parametrize("sampler", REFUSED)
def test_states_agree_with_the_kernel(sampler, tmp_path):
    trace = record(tmp_path, *build(SOURCES / "states.c", tmp_path, "-O2"), prefix=prefix(sampler))
    assert unaccounted_threads(trace, sampler) == []
    rows = trace.sql(
        "select name, state, sum(weight_ns) / 1e6 from samples "
        "join threads using (process, tid) group by 1, 2"
    )
    ms = lambda name, *states: sum(row[2] for row in rows if row[0] == name and row[1] in states)  # noqa: E731
    for name, cpu, delay in map(str.split, trace.result.stdout.splitlines()):
        # A thread's last 0.1 s, whose totals go with it, is the least exact.
        assert ms(name, "running", "kernel") == pytest.approx(int(cpu), abs=160), rows
        assert ms(name, "runnable") == pytest.approx(int(delay), abs=160, rel=0.3), rows
    assert ms("computes", "running") > 3 * ms("computes", "kernel"), rows
    assert ms("copies", "kernel") > 2 * ms("copies", "running"), rows

    blocked = lambda name: f"state = 'blocked' and stack like '%\n{name}\n%'"  # noqa: E731
    if sampler != "states-only":
        assert trace.value(f"select sum(weight_ns) from samples where {blocked('long_nap')}") > 0.2e9
        assert 0.2 < share(trace, blocked("short_nap"), blocked("sleeps")) < 0.8
    expected = {"perf": [], "ptrace": ["perf_event_refused"]}.get(
        sampler, ["perf_event_refused", "stacks_refused"]
    )
    assert sorted(trace.diagnostics()) == expected


def test_libraries_that_were_unloaded_and_deleted(tmp_path):
    for name in ["first", "second"]:
        library = burning(
            tmp_path, f"FRAME void {name}(void) {{ BURN(150); }}", "-shared", "-fPIC", name=f"{name}.c"
        )
        library.rename(tmp_path / f"{name}.so")
    source = r"""
    #include <dlfcn.h>
    void use(const char *path, const char *name) {
        void *library = dlopen(path, RTLD_NOW), (*function)(void) = dlsym(library, name);
        usleep(200000);
        CHECK(unlink(path) == 0);
        function();
        printf("%p\n", function);
        dlclose(library);
    }
    int main(void) { use("./first.so", "first"), use("./second.so", "second"); }"""
    trace = record(tmp_path, program(tmp_path, source), prefix=prefix("perf"))
    assert len(set(trace.result.stdout.split())) == 1, "both were to lie at one address"
    order = trace.sql(
        "select function, file, min(time_ns), max(time_ns) from samples "
        "where state = 'running' and stack like '%main\nuse\n' || function "
        "and function in ('first', 'second') group by 1, 2 order by 3"
    )
    assert [row[:2] for row in order] == [(name, str(tmp_path / f"{name}.c")) for name in ["first", "second"]]
    assert order[0][3] < order[1][2]


FORTRAN = """
module grid
contains
  subroutine relax(total)
    real, volatile :: total
    real :: now
    do
      do i = 1, 200000
        total = total + 1
      end do
      call cpu_time(now)
      if (now > 0.1) exit
    end do
  end subroutine
end module
use grid
call relax(total)
end
"""
RUST = """
mod grid {
    pub fn relax() {
        (0..3_000_000u64).for_each(|turn| _ = std::hint::black_box(turn));
    }
}
fn main() { grid::relax() }
"""
CPP = f"""
#include "{SOURCES}/burn.h"
namespace grid {{ template <class T> FRAME void relax(T) {{ BURN(100); }} }}
int main() {{ grid::relax(1.0); }}
"""


@pytest.mark.parametrize(
    "compiler, file, source, name",
    [
        pytest.param("c++", "a.cpp", CPP, "void grid::relax<double>(double)", id="c++"),
        pytest.param("gfortran", "a.f90", FORTRAN, "grid::relax", marks=needs("gfortran"), id="fortran"),
        pytest.param("rustc", "a.rs", RUST, "a::grid::relax", marks=needs("rustc"), id="rust"),
    ],
)
@pytest.mark.parametrize("debug", [["-g"], []])
def test_names_are_demangled(compiler, file, source, name, debug, tmp_path):
    (tmp_path / file).write_text(source)
    assert run(compiler, *debug, file, "-o", "a", cwd=tmp_path).returncode == 0
    trace = record(tmp_path, "./a", settings=FAST)
    assert any(name in stack for stack in stacks(trace, RUNNING))


@needs("objcopy")
def test_a_stripped_program_is_named_by_its_debug_file_or_else_by_offsets(tmp_path):
    command = burning(tmp_path, "FRAME static void hidden(void) { BURN(100); } int main(void) { hidden(); }")
    address = int(re.search(r"(\w+) t hidden", run("nm", command).stdout)[1], 16)
    run("objcopy", "--only-keep-debug", command, "kept.debug", cwd=tmp_path)
    run("objcopy", "--strip-all", "--add-gnu-debuglink=kept.debug", command, cwd=tmp_path)
    assert (str(tmp_path / "program.c"),) in record(tmp_path, command).sql(
        "select file from samples where function = 'hidden'"
    )
    (tmp_path / "kept.debug").unlink()
    assert f"program+{address:#x}" in functions(record(tmp_path, command))


TREE = r"""
FRAME void before_exec(void) { BURN(120); }
FRAME void after_exec(void) { BURN(120); }
FRAME void in_orphan(void) { usleep(400000); BURN(120); }
int main(int argc, char **argv) {
    if (argc > 1) return after_exec(), 0;
    if (fork() == 0) return close(1), close(2), usleep(400000), in_orphan(), 0;
    if (fork() == 0) before_exec(), execl(argv[0], "again", "1", NULL);
    wait(NULL);
}"""


@with_stacks
def test_each_image_of_the_tree_has_its_own_samples(sampler, tmp_path):
    command = burning(tmp_path, TREE)
    trace = record(tmp_path, command, prefix=prefix(sampler))
    found = trace.sql(
        "select function, mode(command), mode(process) from samples join processes using (process) "
        "where function in ('before_exec', 'after_exec', 'in_orphan') group by 1 order by 1"
    )
    assert [row[:2] for row in found] == [
        ("after_exec", "again 1"),
        ("before_exec", str(command)),
        ("in_orphan", str(command)),
    ]
    assert len({row[2] for row in found}) == 3
    assert unaccounted_threads(trace, sampler) == []

    alone = record(tmp_path, command, settings=["--children", "off"], prefix=prefix(sampler))
    assert alone.value("select count(distinct pid) from samples") == 1


def test_the_forks_of_a_static_program(tmp_path):
    source = "FRAME void child(void) { BURN(100); } int main(void) { fork() ? (void)wait(NULL) : child(); }"
    trace = record(tmp_path, burning(tmp_path, source, "-static"), prefix=prefix("perf"))
    assert trace.sql(
        "select distinct parent is not null, name from samples join processes using (process) "
        "join threads using (process, tid) where function = 'child'"
    ) == [(True, "program")]


@with_stacks
def test_another_pid_namespace(sampler, tmp_path):
    isolated = ["unshare", "--user", "--map-current-user", "--pid", "--fork"]
    if run(*isolated, "true").returncode != 0:
        pytest.skip("cannot make a pid namespace")
    command = burning(tmp_path, "FRAME void inside(void) { BURN(150); } int main(void) { inside(); }")
    trace = record(tmp_path, *isolated, command, prefix=prefix(sampler))
    assert trace.sql("select distinct pid, tid from samples where function = 'inside'") == [(1, 1)]


GATED = r"""
#include <wakeline.h>
FRAME void outside(void) { BURN(3); usleep(1000); }
FRAME void inside(void) { BURN(3); usleep(1000); }
int main(int argc, char **argv) {
    for (int round = 0; round < 40; round++) {
        outside();
        if (argc > 1) wakeline_start();
        wakeline_begin("wanted"), inside(), wakeline_end();
        if (argc > 1) wakeline_stop();
    }
}"""


@pytest.mark.parametrize("settings, arguments", [(["--region", "wanted"], []), (["--start", "off"], ["1"])])
def test_samples_obey_a_gate_that_moves_often(settings, arguments, tmp_path):
    trace = record(tmp_path, burning(tmp_path, GATED), *arguments, settings=settings, prefix=prefix("perf"))
    assert "inside" in functions(trace)
    assert stacks(trace, "stack like '%outside%'") == []
    open_ns = trace.value("select sum(dur_ns) from regions")
    assert trace.value("select sum(weight_ns) from samples") == pytest.approx(open_ns, rel=0.1)


def test_a_schedule_cuts_a_long_wait(tmp_path):
    trace = record(tmp_path, "sleep", "1", settings=["--delay", "200ms", "--duration", "300ms"])
    assert trace.value("select sum(weight_ns) from samples") == pytest.approx(0.3e9, rel=0.1)


@pytest.mark.parametrize("settings", [["--disable", "samples"], ["--sample-rate", "0"], ["--start", "off"]])
def test_sampling_can_be_left_out(settings, tmp_path):
    assert record(tmp_path, "sleep", "0.05", settings=settings).value("select count(*) from samples") == 0


@pytest.mark.parametrize("rate", ["fast", "20000", "0.1", "nan"])
def test_a_bad_rate_is_refused(rate, tmp_path):
    assert_refused(wakeline("run", "--sample-rate", rate, "--", "true", cwd=tmp_path), "10000", status=125)


def test_a_hung_job_shows_where_it_waits(tmp_path):
    source = 'FRAME void stuck(void) { puts(""), fflush(stdout), pause(); } int main(void) { stuck(); }'
    trace = Trace(tmp_path / "trace")
    with start(WAKELINE, "run", "-q", "-o", trace.path, "--", burning(tmp_path, source)) as job:
        job.stdout.readline()
        query = "select count(*) from samples where state = 'blocked' and stack like '%stuck%pause'"
        try:
            wait_until(
                lambda: int(wakeline("query", trace.path, query, "--format", "csv").stdout.split()[-1]),
                "a sample",
            )
        finally:
            job.terminate()


def test_records_that_the_kernel_drops_are_counted(tmp_path):
    prefix("perf")
    source = 'int main(void) { getchar(); BURN(300); puts(""), fflush(stdout); getchar(); BURN(100); }'
    trace = Trace(tmp_path / "trace")
    command = ["sh", "-c", 'echo; exec "$0"', burning(tmp_path, source)]
    with start(WAKELINE, "run", "-q", "-o", trace.path, "--sample-rate", "4000", "--", *command) as job:
        job.stdout.readline()
        os.kill(job.pid, signal.SIGSTOP)
        print(file=job.stdin, flush=True)
        job.stdout.readline()
        os.kill(job.pid, signal.SIGCONT)
        wakeline("report", trace.path)
    assert trace.diagnostics()["samples_lost"] > 100
    assert unaccounted_threads(trace) == []


def test_a_wait_that_is_rarely_caught_is_not_put_down_to_a_longer_one(tmp_path):
    source = """
    FRAME void rare(void) { usleep(8000); }
    FRAME void tiny(void) { usleep(20); }
    int main(void) { for (int i = 1; i <= 5000; i++) i % 250 ? tiny() : rare(); }"""
    trace = record(tmp_path, burning(tmp_path, source), prefix=prefix("perf"))
    true_ns = trace.value("select sum(dur_ns) from calls where site = 'rare'")
    blocked = "select sum(weight_ns) from samples where state = 'blocked' and stack like '%rare%'"
    assert 0 < trace.value(blocked) < 1.5 * true_ns


def test_a_runtimes_wait_has_the_users_site(tmp_path):
    source = """#include <thread>
    FRAME void gather(std::thread &worker) { worker.join(); }
    int main() { std::thread worker(usleep, 300000); gather(worker); }"""
    trace = record(tmp_path, burning(tmp_path, source, "-pthread", name="program.cpp"))
    assert trace.sql("select site from calls where name = 'pthread_join'") == [("gather(std::thread&)",)]


def test_a_write_that_ptrace_has_cut_is_whole_though_the_collector_is_killed(tmp_path):
    source = (
        "static char zeros[100 << 20]; int main(void) { CHECK(write(1, zeros, 100 << 20) == 100 << 20); }"
    )
    trace = Trace(tmp_path / "trace")
    launcher = [*prefix("ptrace"), WAKELINE, "run", "-qo", trace.path, *FAST]
    with start(*launcher, "--", program(tmp_path, source), text=False) as job:
        received = len(job.stdout.read(60 << 20))
        children = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
        wait_until(lambda: {state_of(child) for child in children} == {"S"}, "the pipe to fill")
        job.kill()
        assert received + len(job.stdout.read()) == 100 << 20
    assert wakeline("collect", trace.path).returncode == 0
