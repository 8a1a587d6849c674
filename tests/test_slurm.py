"""A real Slurm of one node, which has only a loopback."""

import os
import subprocess

import pytest
from cluster_kit import assert_whole, host, needs_hosts, rank_program, wait_for_ranks, written
from harness import WAKELINE, Trace, needs, run, start, wait_until

pytestmark = [needs_hosts, needs("slurmctld", "slurmd", "srun")]
RUN = [WAKELINE, "run"]

CONFIGURATION = """
ClusterName=test
SlurmctldHost=node(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
KillWait=3
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
NodeName=node NodeAddr=127.0.0.1 CPUs=16
PartitionName=all Nodes=node Default=YES State=UP
"""


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    """The words that run a command beside it."""
    folder = tmp_path_factory.mktemp("slurm")
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
    (folder / "hosts").write_text("127.0.0.1 localhost node\n")
    with host("node") as node:
        # Slurm resolves no name on a host whose only address is 127.0.0.1.
        node.shell(f"ip address add 10.77.0.1/32 dev lo; mount --bind {folder}/hosts /etc/hosts")
        beside = [*node.enter(), "env", f"SLURM_CONF={folder}/slurm.conf"]
        for daemon in ("slurmctld", "slurmd"):
            assert run(*beside, daemon).returncode == 0
        wait_until(lambda: run(*beside, "sinfo", "-ho", "%T").stdout == "idle\n", "Slurm")
        yield beside


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return rank_program(tmp_path_factory.mktemp("app"))


def test_srun_gives_one_trace_and_one_summary(slurm, app, tmp_path):
    result = run(*slurm, "srun", "-n4", "--label", *RUN, "--", app, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    [path] = tmp_path.glob("wakeline-slurm-*.0")
    assert f"0: Trace: {path.name} " in result.stderr and result.stderr.count("Trace: ") == 1
    assert_whole(Trace(path), 4)


def test_a_batch_script_is_no_rank_and_each_step_has_its_trace(slurm, app, tmp_path):
    step = f"srun {WAKELINE} run -- {app}"
    script = f"{WAKELINE} run -- true; {step}; {step}; {WAKELINE} run -o outside -- srun {app}; touch done"
    assert run(*slurm, "sbatch", "-n2", "--wrap", script, cwd=tmp_path).returncode == 0
    wait_until((tmp_path / "done").exists, "the job")
    lone = Trace(tmp_path / "wakeline-true-1")
    assert lone.sql("select rank from processes") == [(None,)] and "ranks_unseen" not in lone.diagnostics()
    first, second = tmp_path.glob("wakeline-slurm-*")
    for path in (first, second, tmp_path / "outside"):
        assert written(Trace(path)) == {0: 1, 1: 2}


@pytest.mark.parametrize("ignores_sigterm", [False, True])
def test_the_end_at_a_time_limit(ignores_sigterm, slurm, app, tmp_path):
    """`scancel` sends the same signals. With TEST_SLURM_LIMIT set, this waits for the real limit instead."""
    at_real_limit = "TEST_SLURM_LIMIT" in os.environ
    script = f"trap '' TERM; exec {app} never" if ignores_sigterm else f"exec {app} never"
    command = ["srun", "-n3", "--time=1", *RUN, "-o", "trace", "--", "sh", "-c", script]
    trace = Trace(tmp_path / "trace")
    with start(*slurm, *command, cwd=tmp_path, stderr=subprocess.PIPE) as job:
        wait_for_ranks(tmp_path, range(3))
        if not at_real_limit:
            assert run(*slurm, "scancel", "--user=root").returncode == 0
        said = job.communicate()[1]
    assert "TIME LIMIT" in said or not at_real_limit
    if ignores_sigterm:
        # SIGKILL may have taken the collector too. What it had sealed is there even so.
        assert written(trace) == {0: 1, 1: 2, 2: 3}
        wait_until(lambda: run(*slurm, WAKELINE, "collect", trace.path) and trace.is_complete(), "the end")
    else:
        wait_until(trace.is_complete, "the end")
        assert trace.sql("select distinct rank from processes where signal = 15 order by 1") == [
            (0,),
            (1,),
            (2,),
        ]
    assert_whole(trace, 3)
