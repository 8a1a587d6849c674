"""CUDA tracing on a real GPU. bench/gpu.py checks the counts of longer runs."""

import importlib.util
import json
import os
import shutil
import signal
import sys

import pytest
from harness import ROOT, record, run
from nvidia_kit import SOURCES, assert_holds_sample

HAS_GPU = shutil.which("nvidia-smi") and "GPU 0" in run("nvidia-smi", "-L").stdout
pytestmark = pytest.mark.skipif(not (HAS_GPU and shutil.which("nvcc")), reason="needs an NVIDIA GPU and nvcc")
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    for name in ("sample", "busy"):
        result = run("nvcc", "-arch=native", SOURCES / f"{name}.cu", "-o", folder / name, "-lcuda")
        assert result.returncode == 0, result.stderr
    return folder


def test_sample(programs, tmp_path):
    trace = record(tmp_path, programs / "sample")
    assert trace.result.stdout == run(programs / "sample").stdout
    assert_holds_sample(trace)


@pytest.mark.skipif("TEST_CUPTI" not in os.environ, reason="TEST_CUPTI names no other libcupti to try")
def test_sample_with_another_cupti(programs, tmp_path):
    preloading = 'LD_PRELOAD="$LD_PRELOAD:$TEST_CUPTI" exec "$0"'
    assert_holds_sample(record(tmp_path, "sh", "-c", preloading, programs / "sample"))


def test_disabling_leaves_cuda_alone(programs, tmp_path):
    trace = record(tmp_path, programs / "sample", settings=["--disable", "gpu"])
    assert trace.value("select count(*) from calls where api = 'cuda'") == 0


@pytest.mark.parametrize("ending", ["leaving", "forking"])
def test_exit_waits_for_work_on_the_device(programs, tmp_path, ending):
    trace = record(tmp_path, programs / "busy", ending)
    assert trace.sql("select count(*), round(median(dur_ns) / 1e6) from gpu") == [(10, 20)]
    assert not trace.diagnostics()


def test_work_on_a_busy_device_is_at_most_a_second_behind(programs, tmp_path):
    trace = record(tmp_path, programs / "busy", "killed", status=-signal.SIGKILL)
    assert trace.value("select count(*) from calls where api = 'cuda'") == 110
    assert (
        trace.value(
            "select max(start_ns) - (select max(start_ns + dur_ns) from gpu) from calls where api = 'cuda'"
        )
        < 1e9
    )


@needs_torch
def test_graph_replays_are_traced_by_kernel(tmp_path):
    trace = record(tmp_path, sys.executable, ROOT / "tests/jobs/torch_train.py", tmp_path, "--graph")
    sizes = trace.sql(
        """select count(*) from gpu join calls using (process, correlation)
           where calls.name = 'cudaGraphLaunch' and kind = 'kernel' group by correlation"""
    )
    assert len(sizes) == 170 and len(set(sizes)) == 1 and sizes[0][0] > 100
    assert not trace.sql("from gpu anti join calls using (process, tid, correlation) where kind = 'kernel'")
    assert not trace.sql("select message from diagnostics where severity = 'loss'")


@needs_torch
@pytest.mark.parametrize("kernels_before", [0, 5])
def test_torch_profiler_keeps_working(tmp_path, kernels_before):
    program = f"""
import torch
for _ in range({kernels_before}):
    torch.ones(8, device="cuda")
with torch.profiler.profile() as profile:
    for _ in range(7):
        torch.ones(8, device="cuda")
    torch.cuda.synchronize()
profile.export_chrome_trace("profile.json")
"""
    trace = record(tmp_path, sys.executable, "-c", program)
    events = json.loads((tmp_path / "profile.json").read_text())["traceEvents"]
    assert sum(event.get("cat") == "kernel" for event in events) == 7
    assert trace.value("select count(*) from diagnostics where message like '%profiler%'") == 1
    assert trace.value("select count(*) from gpu where kind = 'kernel'") == kernels_before


@needs_torch
@pytest.mark.parametrize("settings", ["--start off", "--region chosen"])
def test_only_the_chosen_work_is_recorded(tmp_path, settings):
    script = """if 1:
        import torch
        cells = torch.zeros(8, device="cuda")
        torch.cuda.profiler.start()
        with torch.cuda.nvtx.range("chosen"):
            for _ in range(5): cells.add_(1)
        torch.cuda.profiler.stop()
        print(cells.mul_(2).sum().item())"""
    trace = record(tmp_path, sys.executable, "-c", script, settings=settings.split())
    assert trace.result.stdout == "80.0\n"
    assert trace.sql("select kind, count(*) from gpu group by 1") == [("kernel", 5)]
    assert not trace.diagnostics()
