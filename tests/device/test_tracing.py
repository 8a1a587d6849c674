"""CUDA tracing on a real GPU. bench/gpu.py checks the counts of longer runs."""

import importlib.util
import json
import os
import signal
import sys

import harness
import pytest
from harness import run
from nvidia_kit import STRICT, assert_holds_memory, assert_holds_sample, compile_cuda, needs_gpu

pytestmark = needs_gpu
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")


def record(*arguments, settings=(), **options):
    return harness.record(*arguments, settings=[*STRICT, *settings], **options)


@pytest.fixture
def sample(tmp_path):
    return compile_cuda("sample", tmp_path, "-lcuda")


@pytest.fixture
def busy(tmp_path):
    return compile_cuda("busy", tmp_path)


def test_sample(sample, tmp_path):
    trace = record(tmp_path, sample)
    assert trace.result.stdout == run(sample).stdout
    assert_holds_sample(trace)


@pytest.mark.skipif("TEST_CUPTI" not in os.environ, reason="TEST_CUPTI names no other libcupti to try")
def test_sample_with_another_cupti(sample, tmp_path):
    preloading = 'LD_PRELOAD="$LD_PRELOAD:$TEST_CUPTI" exec "$0"'
    assert_holds_sample(record(tmp_path, "sh", "-c", preloading, sample))


def test_allocations_and_memory_in_use(tmp_path):
    assert_holds_memory(record(tmp_path, compile_cuda("memory", tmp_path, "-lcuda")))


def test_every_call_can_be_recorded(sample, tmp_path):
    trace = record(tmp_path, sample, settings=["--gpu-api", "all"])
    names = {name for (name,) in trace.sql("select name from calls where api = 'cuda'")}
    print(f"{len(names)} functions")
    assert {"cudaGetLastError", "cuDeviceGetCount", "cudaStreamBeginCapture", "cuMemcpyHtoD"} <= names
    assert trace.sql("select count(*), count(calls.name) from gpu left join calls using (correlation)") == [
        (13, 13)
    ]
    assert not trace.diagnostics()


@pytest.mark.parametrize("settings", ["--disable gpu", "--start off"])
def test_nothing_is_recorded_though_cuda_loads_later(sample, tmp_path, settings):
    trace = record(tmp_path, sample, settings=settings.split())
    assert trace.sql("select name from calls where api = 'cuda' union all select name from gpu") == []


@pytest.mark.parametrize("ending", ["leaving", "forking"])
@pytest.mark.alone
def test_exit_waits_for_work_on_the_device(busy, tmp_path, ending):
    trace = record(tmp_path, busy, ending)
    assert trace.sql("select count(*), min(dur_ns) >= 20e6 from gpu") == [(10, True)]
    assert not trace.diagnostics()


@pytest.mark.alone
def test_a_long_kernel_holds_back_only_later_launches(busy, tmp_path):
    trace = record(tmp_path, busy, "stuck", status=-signal.SIGKILL)
    assert trace.sql("select count(*), count(distinct stream) from gpu") == [(11, 2)]
    assert trace.diagnostics() == {"gpu_records_lost": 2}


@pytest.mark.alone
def test_work_on_a_busy_device_is_at_most_a_second_behind(busy, tmp_path):
    trace = record(tmp_path, busy, "killed", status=-signal.SIGKILL)
    assert trace.value("select count(*) from calls where api = 'cuda'") == 110
    assert (
        trace.value(
            "select max(start_ns) - (select max(start_ns + dur_ns) from gpu) from calls where api = 'cuda'"
        )
        < 1e9
    )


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
