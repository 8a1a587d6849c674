"""What the CUDA and NVTX tests share: the headers from cuda/requirements.txt, and the sample's trace."""

import json
import os
import shutil
import sysconfig
from pathlib import Path

import pytest
from harness import record, run

SOURCES = Path(__file__).resolve().parent / "cuda"
STRICT = ["--strict-timestamps"]

HAS_GPU = shutil.which("nvidia-smi") and "GPU 0" in run("nvidia-smi", "-L").stdout
needs_gpu = pytest.mark.skipif(not (HAS_GPU and shutil.which("nvcc")), reason="needs an NVIDIA GPU and nvcc")


def compile_cuda(name, folder, *flags):
    """Builds cuda/NAME.cu for this machine's GPU, and gives the executable."""
    result = run("nvcc", "-arch=native", SOURCES / f"{name}.cu", "-o", folder / name, *flags)
    assert result.returncode == 0, result.stderr
    return folder / name


def installed(folder):
    path = Path(sysconfig.get_path("purelib"), "nvidia", folder)
    assert path.is_dir(), f"{path} is missing: pip install -r {SOURCES / 'requirements.txt'}"
    return path


def include_flags(major):
    # CUDA 12's runtime package lacks `crt/`, whose few macros are the same in 13.
    older = ["cuda_cupti", "cuda_runtime", "nvml_dev", "nvtx"] if major == 12 else []
    return [f"-isystem{installed(f'{package}/include')}" for package in [*older, "cu13"]]


def injection_only(folder):
    """An environment that loads the NVIDIA library, but not the preloaded one through which it records."""
    trace = record(folder, "printenv", "CUDA_INJECTION64_PATH")
    library = trace.result.stdout.strip()
    return {**os.environ, "CUDA_INJECTION64_PATH": library, "NVTX_INJECTION64_PATH": library}


# What cuda/sample.cu does, in order: each call with its op and bytes, and the work that it launches.
SAMPLE = [
    ("cudaMalloc", "other", 16384, []),
    ("cudaMemset", "launch", 16384, [("fill", "fill", 16384)]),
    ("cudaMemcpy", "launch", 4096, [("copy", "host to device", 4096)]),
    ("cudaLaunchKernel", "launch", None, [("kernel", "scale", None)]),
    ("cudaMemcpyAsync", "launch", 2048, [("copy", "device to device", 2048)]),
    ("cudaMemsetAsync", "launch", 512, [("fill", "fill", 512)]),
    ("cudaDeviceSynchronize", "wait", None, []),
    ("cudaMemcpy", "launch", None, []),  # It fails.
    ("cudaLaunchKernel", "launch", None, [("kernel", "on_thread", None)]),
    ("cudaStreamSynchronize", "wait", None, []),
    *[("cudaLaunchKernel", "launch", None, [])] * 3,  # They are captured.
    ("cudaGraphLaunch", "launch", None, [("kernel", "in_graph", None)] * 3),
    ("cudaEventSynchronize", "wait", None, []),
    ("cuLaunchKernel", "launch", None, [("kernel", "by_driver", None)]),
    ("cuMemsetD32", "launch", 256, [("fill", "fill", 256)]),
    ("cuMemcpyDtoH", "launch", 1024, [("copy", "device to host", 1024)]),
    ("cuMemAlloc", "other", 128, []),
    ("cuMemcpyPeer", "launch", 128, [("copy", "device to device", 128)]),
    ("cuCtxSynchronize", "wait", None, []),
]


def assert_holds_sample(trace):
    """The same checks serve a real GPU and the stand-in."""
    work = {}
    for correlation, tid, *row in trace.sql(
        "select correlation, tid, kind, regexp_extract(name, '^(?:void )?([\\w ]+)', 1), bytes from gpu"
    ):
        work.setdefault((correlation, tid), []).append(tuple(row))
    calls = trace.sql(
        """select name, op, bytes, correlation, tid from calls where api = 'cuda' and finished
           order by start_ns"""
    )
    assert [(*call, work.pop((correlation, tid), [])) for *call, correlation, tid in calls] == SAMPLE
    assert not work

    [(name, arguments)] = trace.sql("select name, args from gpu where name like '%scale%'")
    assert "scale<float>(float*, float)" in name
    assert json.loads(arguments) == {
        "grid": [4, 3, 2],
        "block": [32, 2, 1],
        "registers": 16,
        "shared_memory": 256,
    }
    nodes = "select distinct args ->> 'graph', args ->> 'node' from gpu where args like '%graph%' order by 2"
    assert trace.sql(nodes) == [("2", "0"), ("2", "1"), ("2", "2")]
    assert trace.sql("select name from gpu where tid != pid") == [("on_thread(float*)",)]
    assert trace.sql("select distinct device from gpu") == [(0,)]
    assert trace.value("select count(distinct stream) from gpu where kind = 'kernel'") == 2
    [(soonest, latest, shortest)] = trace.sql(
        """select min(gpu.start_ns - calls.start_ns), max(gpu.start_ns - calls.start_ns), min(gpu.dur_ns)
           from gpu join calls using (process, correlation)"""
    )
    assert soonest > 0 and latest < 1e9 and shortest > 0
    assert not trace.diagnostics()


# What cuda/memory.cu does: each call, its MiB, and the MiB on the device after it, if that changes.
MEMORY = [
    ("cudaMalloc", 1, 1),
    ("cudaMallocManaged", 2, 3),
    ("cudaMallocPitch", 4, 7),
    ("cudaMallocAsync", 8, 15),
    ("cudaMallocHost", 16, None),
    ("cudaMalloc", None, None),  # It fails.
    *[
        call
        for mib in (47, 79)
        for call in [("cuMemCreate", 32, None), ("cuMemMap", 32, mib), ("cuMemRelease", None, None)]
    ],
    ("cuMemUnmap", 64, 15),
    ("cudaFreeAsync", 8, 7),
    ("cudaFree", 2, 5),
    ("cudaFreeHost", None, None),
]


def assert_holds_memory(trace):
    calls = trace.sql("select name, bytes / 2**20 from calls where api = 'cuda' order by start_ns")
    assert calls == [(name, mib) for name, mib, _ in MEMORY]
    levels = trace.sql(
        "select value / 2**20 from counters where name = 'gpu.memory_allocated' order by time_ns"
    )
    # The reset frees the rest.
    assert [mib for (mib,) in levels] == [*(mib for *_, mib in MEMORY if mib), 0]
