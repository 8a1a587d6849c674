"""Jobs on four hosts that are made of namespaces."""

import json
import os
import subprocess
from contextlib import ExitStack

import pytest
from cluster_kit import assert_whole, cluster, needs_hosts, rank_program, wait_for_ranks, written
from harness import WAKELINE, Trace, needs, run, start, wakeline

pytestmark = needs_hosts
SKEWS_NS = [0, 3_000_000_000, -2_000_000_000, 250_000_000]
RUN = [WAKELINE, "run"]
each_mpi = pytest.mark.parametrize(
    "mpi",
    [
        pytest.param("mpich", marks=needs("mpirun.mpich")),
        pytest.param("open_mpi", marks=needs("mpirun.openmpi")),
    ],
)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return rank_program(tmp_path_factory.mktemp("app"))


@pytest.fixture(scope="module")
def four(tmp_path_factory):
    with cluster(tmp_path_factory.mktemp("cluster"), SKEWS_NS) as made:
        yield made


def states_of(trace):
    return [json.loads(file.read_text()) for file in sorted(trace.path.glob("host-*.json"))]


def start_as_srun(stack, hosts, folder, *words, step=0):
    """Two tasks on each of `hosts`, of the four that the step has."""
    tasks = []
    for each in hosts:
        node = int(each.name[-1])
        for rank in (2 * node, 2 * node + 1):
            told = {"JOB_ID": 9, "STEP_ID": step, "PROCID": rank, "NODEID": node, "STEP_NUM_TASKS": 8}
            told |= {"STEP_TASKS_PER_NODE": "2(x4)", "STEP_NODELIST": "node[0-3]"}
            variables = {f"SLURM_{name}": str(value) for name, value in told.items()}
            environment = {**os.environ, **variables, "SLURMD_NODENAME": each.name}
            task = start(*each.enter(), *RUN, *words, cwd=folder, env=environment, stderr=subprocess.PIPE)
            tasks.append(stack.enter_context(task))
    stack.callback((folder / "go").touch)
    return tasks


@each_mpi
def test_all_hosts_agree_on_one_trace_and_force_replaces_it(mpi, four, app, tmp_path):
    mpirun = getattr(four, mpi)
    result = run(*mpirun(2), *RUN, "--", app, cwd=tmp_path)
    assert result.returncode == 0 and result.stderr.count("Trace: ") == 1, result.stderr
    [trace] = map(Trace, tmp_path.iterdir())
    assert_whole(trace, 8)
    assert [state["ranks"] for state in states_of(trace)] == [[0, 1], [2, 3], [4, 5], [6, 7]]
    anchors = [state["monotonic_to_unix_ns"] for state in states_of(trace)]
    assert [anchor - anchors[0] for anchor in anchors] == pytest.approx(SKEWS_NS, abs=100e6)

    refused = run(*mpirun(1), *RUN, "-o", trace.path, "--", app, cwd=tmp_path)
    assert refused.returncode != 0 and "already holds a trace" in refused.stderr
    forced = run(*mpirun(1), *RUN, "-o", trace.path, "--force", "--", app, cwd=tmp_path)
    assert forced.returncode == 0, forced.stderr
    assert_whole(trace, 4)


@each_mpi
def test_outside_the_launcher_other_hosts_ranks_are_a_diagnostic(mpi, four, app, tmp_path):
    here, mpirun = four.hosts[0].enter(), getattr(four, mpi)(1)
    # Rank 0 lives long enough for its variables to be read.
    command = [*mpirun[len(here) :], "sh", "-c", f"{app}; {WAKELINE} query trace 'select 1' > /dev/null 2>&1"]
    result = run(*here, *RUN, "-o", "trace", "--", *command, cwd=tmp_path)
    trace = Trace(tmp_path / "trace")
    assert result.returncode == 0, result.stderr
    message = trace.value("select message from diagnostics where code = 'ranks_unseen'")
    assert "3 of 4 ranks (1-3)" in message and "inside the launcher" in message
    assert trace.diagnostics()["ranks_unseen"] == 3 and written(trace)[0] == 1


def test_a_killed_host_is_named_and_the_rest_are_whole(four, app, tmp_path):
    trace, victim = Trace(tmp_path / "wakeline-slurm-9.0"), four.hosts[2]
    with ExitStack() as stack:
        tasks = start_as_srun(stack, four.hosts, tmp_path, app, "go")
        wait_for_ranks(tmp_path, range(8))
        # Its collector has then told the trace of its ranks.
        run(*victim.enter(), WAKELINE, "query", trace.path, "select 1")
        victim.kill()
        (tmp_path / "go").touch()
        said = [task.communicate()[1] for task in tasks]
    assert [task.returncode for task in tasks] == [0, 0, 0, 0, -9, -9, 0, 0]
    assert "on node2\n" in said[0] and not any(said[1:])
    assert [state["complete"] for state in states_of(trace)] == [True, True, False, True]
    assert written(trace).items() >= {rank: rank + 101 for rank in (0, 1, 2, 3, 6, 7)}.items()
    assert "on node2\n" in wakeline("report", trace.path).stdout

    elsewhere = run(*four.hosts[0].enter(), WAKELINE, "collect", trace.path)
    assert elsewhere.returncode == 2 and "spool on node2" in elsewhere.stderr
    assert run(*victim.enter(), WAKELINE, "collect", trace.path).returncode == 0
    assert trace.is_complete() and (written(trace)[4], written(trace)[5]) == (5, 6)
    assert run(*victim.enter(), "ls", "/dev/shm").stdout == "skew.so\n"


def test_a_host_that_never_came_is_named(four, app, tmp_path):
    with ExitStack() as stack:
        tasks = start_as_srun(stack, four.hosts[:3], tmp_path, "-o", "trace", app, "go", step=1)
        wait_for_ranks(tmp_path, range(6))
        (tmp_path / "go").touch()
        assert "2 of 8 ranks (6-7)" in tasks[0].communicate()[1]
    assert Trace(tmp_path / "trace").diagnostics()["ranks_unseen"] == 2
    assert "nothing from node3" in wakeline("report", tmp_path / "trace").stdout


def test_ctl_reaches_its_own_host_and_ranks_are_chosen_over_all(four, app, tmp_path):
    with ExitStack() as stack:
        start_as_srun(stack, four.hosts, tmp_path, "-o", "trace", "--ranks", "1-2", app, "go", step=2)
        wait_for_ranks(tmp_path, range(8))
        stopped = run(*four.hosts[1].enter(), WAKELINE, "ctl", tmp_path / "trace", "stop")
        assert stopped.stdout == "stopped\n" and "has 3 more" in stopped.stderr
    trace = Trace(tmp_path / "trace")
    assert written(trace) == {1: 102, 2: 3} and "nothing_matched" not in trace.diagnostics()
