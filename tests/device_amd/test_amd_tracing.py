"""HIP on a real AMD GPU, by whichever path Wakeline picks there."""

import importlib.util
import signal
import sys

import pytest
from amd_kit import SOURCES, needs_card, troubles
from harness import ROOT, record, run

pytestmark = needs_card


@pytest.fixture(scope="module")
def player(tmp_path_factory):
    folder = tmp_path_factory.mktemp("player")
    command = [
        "hipcc",
        "-xc",
        "-g",
        "-D__HIP_PLATFORM_AMD__",
        f"-I{ROOT / 'include'}",
        SOURCES / "hip_player.c",
    ]
    result = run(*command, "-o", folder / "player", "-lamdhip64", "-lhiprtc", "-pthread", "-ldl")
    assert result.returncode == 0, result.stderr
    return ["env", f"KERNEL_CACHE={folder / 'add.hsaco'}", folder / "player"]


def traced(folder, *command, settings=(), **options):
    trace = record(folder, *command, settings=["--strict-timestamps", *settings], **options)
    print(*trace.sql("select code, message from diagnostics"), sep="\n")
    return trace


def launches_of_kernels(trace):
    return trace.sql(
        """select calls.name, count(*) from gpu left join calls using (process, correlation, tid)
           where gpu.name = 'add(int*)' group by 1 order by 1"""
    )


def test_results_are_unchanged_and_kernels_are_paired(player, tmp_path):
    command = [
        *player,
        "prepare",
        "upload",
        "sync",
        "threads",
        "launch:5",
        "graph",
        "sync",
        "download",
        "print",
    ]
    trace = traced(tmp_path, *command)
    assert trace.result.stdout == run(*command).stdout != "0\n"
    assert launches_of_kernels(trace) == [("hipGraphLaunch", 3), ("hipModuleLaunchKernel", 205)]
    assert not troubles(trace)


def test_rows_begin_at_the_start(player, tmp_path):
    trace = traced(
        tmp_path, *player, "prepare", "launch:3", "start", "launch:2", "sync", settings=["--start", "off"]
    )
    assert launches_of_kernels(trace) == [("hipModuleLaunchKernel", 2)]


def test_a_killed_program_keeps_its_kernels(player, tmp_path):
    trace = traced(tmp_path, *player, "prepare", "launch:20", "sleep:1000", "kill", status=-signal.SIGKILL)
    assert launches_of_kernels(trace) == [("hipModuleLaunchKernel", 20)]


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_pytorch(tmp_path, mode):
    command = [sys.executable, ROOT / "tests/cuda/frameworks/pytorch.py", mode]
    trace = traced(tmp_path, *command)
    assert trace.result.stdout == run(*command).stdout != ""
    assert trace.value("select count(*) from gpu where kind = 'kernel' and region = 'step'") >= 200
    assert not troubles(trace)
