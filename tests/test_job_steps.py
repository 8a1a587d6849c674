"""One trace and one summary, wherever `wakeline run` stands, on one host."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from cluster_kit import assert_whole, rank_program, wait_for_ranks, written
from harness import WAKELINE, Trace, assert_refused, needs, run, start, wait_for_death, wait_until, wakeline

OPEN_MPI = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"]
MPICH = ["mpirun.mpich"]
RUN = [WAKELINE, "run"]
each_mpirun = pytest.mark.parametrize(
    "mpirun", [pytest.param(words, marks=needs(words[0]), id=words[0]) for words in (OPEN_MPI, MPICH)]
)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return rank_program(tmp_path_factory.mktemp("app"))


def as_torchrun(rank, size, port=29500, **more):
    """What torchrun sets with a static rendezvous, under which all jobs look alike."""
    told = {"RANK": rank, "WORLD_SIZE": size, "LOCAL_WORLD_SIZE": size, "MASTER_PORT": port, **more}
    fixed = {"TORCHELASTIC_RUN_ID": "none", "MASTER_ADDR": "127.0.0.1"}
    return {**os.environ, **fixed, **{name: str(value) for name, value in told.items()}}


@pytest.fixture
def launch(tmp_path):
    """Starts ranks by hand, so that a test may treat each on its own."""
    (tmp_path / "spools").mkdir()
    with ExitStack() as stack:

        def launch(ranks, size, *words, prefix=(), **variables):
            command = [*prefix, *RUN, "--spool-dir", tmp_path / "spools", *words]
            options = {"cwd": tmp_path, "stderr": subprocess.PIPE}
            runs = [start(*command, env=as_torchrun(rank, size, **variables), **options) for rank in ranks]
            for each in runs:
                stack.enter_context(each)
                stack.callback(each.terminate)
            return runs

        yield launch


def finish(runs, statuses=None):
    said = [each.communicate()[1] for each in runs]
    assert [each.returncode for each in runs] == (statuses or [0] * len(runs)), said
    return said


def collectors_of(trace):
    spool, found = trace.spool(), []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "comm").read_text() == "collector\n":
                found += [int(process.name)] * any(
                    fd.readlink() == spool for fd in (process / "fd").iterdir()
                )
        except OSError:
            pass
    return found


@each_mpirun
@pytest.mark.parametrize("is_inside", [True, False])
def test_one_trace_and_one_summary_for_each_job(mpirun, is_inside, app, tmp_path):
    launcher, recorder = [*mpirun, "-n", "3"], [*RUN, "--"]
    for jobs in (1, 2):
        result = run(*(launcher + recorder if is_inside else recorder + launcher), app, cwd=tmp_path)
        assert result.returncode == 0 and result.stderr.count("Trace: ") == 1, result.stderr
        assert "note:" not in result.stderr and len(list(tmp_path.iterdir())) == jobs
    for path in tmp_path.iterdir():
        assert_whole(Trace(path), 3)


@each_mpirun
def test_another_jobs_trace_is_refused_unless_forced(mpirun, app, tmp_path):
    def job(ranks, *flags):
        return run(*mpirun, "-n", ranks, *RUN, "-o", "trace", *flags, "--", app, cwd=tmp_path)

    assert job(2).returncode == 0
    refused = job(2)
    assert refused.returncode != 0 and "already holds a trace" in refused.stderr
    assert_refused(wakeline("run", "-o", "trace", "true", cwd=tmp_path), "already holds", status=125)
    assert_whole(Trace(tmp_path / "trace"), 2)
    assert job(6, "--force").returncode == 0
    assert_whole(Trace(tmp_path / "trace"), 6)
    assert wakeline("run", "-o", "trace", "--force", "true", cwd=tmp_path).returncode == 0
    assert written(Trace(tmp_path / "trace")) == {} and not (tmp_path / "trace/.job").exists()


@each_mpirun
def test_two_jobs_at_once_do_not_mix(mpirun, app, tmp_path):
    def job(name):
        (tmp_path / name).mkdir()
        environment = {**os.environ, "TMPDIR": str(tmp_path / name)}
        # MPICH's launcher fails if its input is closed just as its job ends.
        options = {"cwd": tmp_path, "env": environment, "stdin": subprocess.DEVNULL}
        return start(*mpirun, "-n", 2, *RUN, "-q", "--", app, "go", **options)

    with job("a") as first, job("b") as second:
        try:
            wait_until(lambda: len(list(tmp_path.glob("wakeline-*/host-*"))) == 2, "both traces")
        finally:
            (tmp_path / "go").touch()
    assert first.returncode == second.returncode == 0
    for path in tmp_path.glob("wakeline-*"):
        assert_whole(Trace(path), 2, extra=100)


@needs(OPEN_MPI[0])
def test_a_rank_that_fails_ends_the_job_and_the_trace_is_whole(app, tmp_path):
    script = (
        f"[ $PMIX_RANK = 0 ] || exec {app} never; {app}; until [ -e ready1 ]; do sleep 0.05; done; exit 7"
    )
    result = run(*OPEN_MPI, "-n", 2, *RUN, "-o", "trace", "--", "sh", "-c", script, cwd=tmp_path)
    trace = Trace(tmp_path / "trace")
    assert result.returncode == 7
    wait_until(trace.is_complete, "the collector")
    assert_whole(trace, 2)


def test_each_rank_has_stacks_counters_and_telemetry_without_privileges(launch, app, tmp_path):
    is_root = os.getuid() == 0 and shutil.which("setpriv")
    prefix = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if is_root else []
    runs = launch(
        range(3), 3, "-o", "trace", "--counters", "task-clock", app, "go", prefix=prefix, WORK_MS=200
    )
    wait_for_ranks(tmp_path, range(3))
    trace = Trace(tmp_path / "trace")
    assert len(collectors_of(trace)) == 1
    assert [place.stat().st_mode & 0o777 for place in (tmp_path / "spools").iterdir()] == [0o700] * 2
    (tmp_path / "go").touch()
    assert ["Trace: trace " in said for said in finish(runs)] == [True, False, False]
    assert_whole(trace, 3, extra=100)
    all_ranks = [(0,), (1,), (2,)]
    assert (
        trace.sql("select distinct rank from samples where stack like '%main_work%' order by 1") == all_ranks
    )
    assert trace.sql("select distinct rank from counters where name like 'process.%' order by 1") == all_ranks
    counted = "select rank from counters where name = 'task-clock' and scope = 'process' group by 1"
    if "counter_unavailable" not in trace.diagnostics():
        assert trace.sql(f"{counted} having sum(value) > 0 order by 1") == all_ranks
    assert trace.sql("select rank, exit_code from processes order by 1") == [(0, 0), (1, 0), (2, 0)]
    assert list((tmp_path / "spools").iterdir()) == []


def test_a_rank_outside_the_collectors_pid_namespace_is_counted(launch, app, tmp_path):
    isolated = ["unshare", "--user", "--map-current-user", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if run(*isolated, "true").returncode:
        pytest.skip("cannot make a pid namespace")
    words = ("-o", "trace", "--counters", "task-clock", app)
    first = launch([0], 2, *words, "go", prefix=isolated)
    try:
        wait_for_ranks(tmp_path, [0])
        finish(launch([1], 2, *words, WORK_MS=300))
    finally:
        (tmp_path / "go").touch()
    finish(first)
    trace = Trace(tmp_path / "trace")
    if "counter_unavailable" in trace.diagnostics():
        pytest.skip("perf_event is refused here")
    assert trace.value("select count(*) from counters where name = 'task-clock' and rank = 1") > 0


def test_each_run_ends_as_its_own_command_did(launch, app, tmp_path):
    script = f"[ $RANK = 1 ] && exit 5; exec {app} go"
    runs = launch(range(3), 3, "-o", "trace", "--", "sh", "-c", script)
    wait_for_ranks(tmp_path, [0, 2])
    runs[2].send_signal(signal.SIGUSR1)
    finish(runs[1:], [5, -signal.SIGUSR1])
    (tmp_path / "go").touch()
    finish(runs[:1])
    endings = "select rank, max(exit_code), max(signal) from processes group by 1 order by 1"
    assert Trace(tmp_path / "trace").sql(endings) == [(0, 0, None), (1, 5, None), (2, None, signal.SIGUSR1)]


@pytest.mark.parametrize("victim", ["first rank", "collector"])
def test_no_call_is_lost_with_the_death_of_the(victim, launch, app, tmp_path):
    trace = Trace(tmp_path / "trace")
    [first] = launch([1], 3, "-o", "trace", app, "go", prefix=["setsid"])
    wait_for_ranks(tmp_path, [1])
    rest = launch([0, 2], 3, "-o", "trace", app, "go")
    wait_for_ranks(tmp_path, [0, 2])
    [collector] = collectors_of(trace)
    if victim == "collector":
        os.kill(collector, signal.SIGKILL)
        wait_for_death(collector)
        wait_until(lambda: collectors_of(trace), "another collector")
    else:
        os.killpg(first.pid, signal.SIGKILL)
        first.wait()
    (tmp_path / "go").touch()
    finish(rest)
    first.wait()
    assert trace.is_complete()
    assert written(trace) == {0: 101, 1: 102 if victim == "collector" else 2, 2: 103}
    assert ("collector_restarted" in trace.diagnostics()) == (victim == "collector")


def test_files_do_not_grow_with_ranks(launch, app, tmp_path):
    runs = launch(range(32), 32, "-o", "trace", app, "go")
    wait_for_ranks(tmp_path, range(32))
    (tmp_path / "go").touch()
    finish(runs)
    trace = Trace(tmp_path / "trace")
    assert_whole(trace, 32, extra=100)
    # A part for each seal, of which a slow machine has a few.
    assert len(list(trace.path.glob("io/*"))) < 16 and len(list(trace.path.glob("host-*"))) == 1


def test_ranks_without_wakeline_are_a_diagnostic_and_a_late_one_still_joins(launch, app, tmp_path):
    [said] = finish(launch([0], 4, "-o", "trace", app, LOCAL_WORLD_SIZE=1))
    trace = Trace(tmp_path / "trace")
    assert "3 of 4 ranks (1-3)" in said and trace.diagnostics()["ranks_unseen"] == 3
    finish(launch([2], 4, "-o", "trace", app, LOCAL_WORLD_SIZE=1))
    assert trace.is_complete() and written(trace) == {0: 1, 2: 3}
    assert trace.value("select count(distinct process) from processes") == 2
    assert "lacks 2 of 4 ranks (1, 3)" in wakeline("report", trace.path).stdout


def test_jobs_that_look_alike_do_not_mix(launch, app, tmp_path):
    for _ in range(2):
        finish(launch(range(2), 2, app))
    first, second = sorted(tmp_path.glob("wakeline-torchrun-*"))
    assert second.name == f"{first.name}-2"
    for path in (first, second):
        assert_whole(Trace(path), 2)


@needs(OPEN_MPI[0])
def test_each_command_of_a_ranks_script_has_its_trace(app, tmp_path):
    script = f"{WAKELINE} run -- {app} && {WAKELINE} run -- {app} ."
    result = run(*OPEN_MPI, "-n", 2, "sh", "-c", script, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    first, second = sorted(tmp_path.glob("wakeline-*"))
    assert_whole(Trace(first), 2)
    assert_whole(Trace(second), 2, extra=100)


@pytest.mark.parametrize("name", ["trace%rank", "trace%env{RANK}"])
def test_a_name_with_the_rank_in_it_keeps_ranks_apart(name, launch, app, tmp_path):
    for said in finish(launch(range(2), 2, "-o", name, app)):
        assert "Trace: " in said and "ranks_unseen" not in said
    assert [written(Trace(tmp_path / f"trace{rank}")) for rank in (0, 1)] == [{0: 1}, {1: 2}]


def test_ranks_that_were_not_chosen_have_no_times(launch, app, tmp_path):
    finish(launch(range(6), 6, "-o", "trace", "--ranks", "0,2..3,5..", app))
    found = json.loads(wakeline("report", tmp_path / "trace", "--json").stdout)
    assert [rank["rank"] for rank in found["ranks"]] == [0, 2, 3, 5]


def test_descendants_are_recorded_after_the_last_run(launch, app, tmp_path):
    finish(launch([1], 2, "-o", "trace", "sh", "-c", f"{app} go >&- 2>&- &", LOCAL_WORLD_SIZE=1))
    trace = Trace(tmp_path / "trace")
    is_complete = trace.is_complete()
    (tmp_path / "go").touch()
    wait_until(trace.is_complete, "the collector")
    assert not is_complete and written(trace) == {1: 102}
    assert json.loads((trace.path / "wakeline.json").read_text())["ranks"] == 2


def test_a_meeting_place_that_others_may_enter_is_refused(launch, app, tmp_path):
    first = launch([1], 2, "-o", "trace", app, "go", LOCAL_WORLD_SIZE=1)
    wait_for_ranks(tmp_path, [1])
    [meeting] = (tmp_path / "spools").glob("wakeline-step-*")
    meeting.chmod(0o777)
    [said] = finish(launch([0], 2, "-o", "trace", app), [125])
    meeting.chmod(0o700)
    assert "not private to you" in said and "--spool-dir" in said
    (tmp_path / "go").touch()
    finish(first)
