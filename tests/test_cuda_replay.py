"""CUDA tracing without a GPU: stand-ins replay what real versions of CUPTI gave for cuda/sample.cu."""

import json
import shutil
import signal
from ctypes.util import find_library
from pathlib import Path

import pytest
from cuda_stand_ins import build_library
from harness import run
from nvidia_kit import SAMPLE, SOURCES, assert_holds_memory, assert_holds_sample, injection_only

CALLS = len(SAMPLE)
WORK = sum(len(work) for *_, work in SAMPLE)

needs_no_real_cupti = pytest.mark.skipif(
    bool(find_library("cupti")) or Path("/usr/local/cuda").exists(), reason="a real CUPTI would be found"
)


def counts(trace):
    return trace.value("select count(*) from calls where api = 'cuda'"), trace.value(
        "select count(*) from gpu"
    )


def only_diagnostic(trace, code):
    [(found, count, message)] = trace.sql("select code, count, message from diagnostics")
    assert found == code
    return count, message


@pytest.mark.parametrize("major", [12, 13])
def test_recording_is_decoded(cuda, tmp_path, major):
    assert_holds_sample(cuda.play(tmp_path, "init replay", major))


def test_our_own_thread_adds_no_waits(cuda, tmp_path):
    trace = cuda.play(tmp_path, "init replay sleep")
    ours = "tid in (select tid from threads where name = 'wakeline-tool')"
    # The second is the stand-in's.
    assert trace.value(f"select count(*) from threads where {ours}") == 2
    assert trace.value("select count(*) from samples where state = 'blocked' and tid = pid") > 0
    assert not trace.sql(f"select function from samples where state = 'blocked' and {ours}")
    assert not trace.sql(f"select name from calls where api != 'cuda' and {ours}")


def test_allocations_and_memory_in_use(cuda, tmp_path):
    assert_holds_memory(cuda.play(tmp_path, "init replay", STAND_IN_RECORDING=str(SOURCES / "memory13.txt")))


def test_memory_from_before_the_gate_opened_counts(cuda, tmp_path):
    trace = cuda.play(tmp_path, "stop init replay start sleep")
    assert trace.sql("select value from counters where name = 'gpu.memory_allocated'") == [(16384 + 128,)]


def test_every_call_can_be_recorded(cuda, tmp_path):
    trace = cuda.play(tmp_path, "init replay", settings=["--gpu-api", "all"])
    lines = map(str.split, (SOURCES / "cupti13.txt").read_text().splitlines())
    entries = [
        line[4].split("_")[0] for line in lines if line[0] == "call" and line[2] != "3" and line[5] == "0"
    ]
    assert [
        name for (name,) in trace.sql("select name from calls where api = 'cuda' order by start_ns")
    ] == entries
    assert "cudaGetLastError" in entries
    assert trace.value("select count(*) from gpu join calls using (process, correlation)") == WORK


@pytest.mark.parametrize(("ending", "status", "missing"), [("kill", -signal.SIGKILL, 1), ("finish", 0, 0)])
def test_a_long_kernel_holds_back_no_other_work(cuda, tmp_path, ending, status, missing):
    trace = cuda.play(tmp_path, f"init replay:long sleep {ending}", status=status)
    assert counts(trace) == (CALLS, WORK - missing)
    assert trace.value("select count(*) from gpu where name like '%scale%'") == 1 - missing


def test_peer_copy_names_both_devices(cuda, tmp_path):
    [(arguments, *row)] = cuda.play(tmp_path, "init replay:peer").sql(
        """select args, gpu.name, device, gpu.bytes from gpu join calls using (correlation)
           where calls.name = 'cuMemcpyPeer'"""
    )
    assert row == ["peer to peer", 2, 128]
    assert json.loads(arguments) == {"from_device": 2, "to_device": 5}


def test_work_goes_by_the_gate_at_its_launch(cuda, tmp_path):
    trace = cuda.play(tmp_path, "stop init replay start replay stop")
    assert_holds_sample(trace)
    assert trace.value("select min(correlation) from gpu") > 1000


@pytest.mark.parametrize("settings", ["--start off", "--disable gpu --start off"])
def test_a_runtime_that_loads_later_obeys_the_settings(cuda, tmp_path, settings):
    steps = "init start replay" if "gpu" in settings else "init replay"
    assert counts(cuda.play(tmp_path, steps, settings=settings.split())) == (0, 0)


def test_cuda_profiler_start_and_stop_work_the_gate(cuda, tmp_path):
    """The two calls are added to the recording, around its graph."""
    lines = (SOURCES / "cupti13.txt").read_text().splitlines()
    first, last = (
        function(n for n, line in enumerate(lines) if "cudaGraphLaunch" in line) for function in (min, max)
    )
    lines.insert(last + 1, "call 0 2 170 cudaProfilerStop_v4000 0 998 1 0 00")
    lines.insert(first, "call 0 2 169 cudaProfilerStart_v4000 1 999 1 0 00")
    (tmp_path / "recording").write_text("\n".join(lines) + "\n")
    trace = cuda.play(tmp_path, "init replay", settings=["--start", "off"], STAND_IN_RECORDING="recording")
    assert trace.sql("select name from calls where api = 'cuda'") == [("cudaGraphLaunch",)] and counts(
        trace
    ) == (1, 3)


def test_kernels_are_chosen_by_name(cuda, tmp_path):
    trace = cuda.play(tmp_path, "init replay", settings=["--kernels", "scale<float>|^by_"])
    assert trace.value("select count(*) from gpu where kind = 'kernel'") == 2
    assert counts(trace) == (CALLS, WORK - 4)


def test_work_reaches_the_spool_within_a_second(cuda, tmp_path):
    assert_holds_sample(cuda.play(tmp_path, "init replay sleep kill", status=-signal.SIGKILL))


def test_killed_program_keeps_the_call_it_was_in(cuda, tmp_path):
    trace = cuda.play(tmp_path, "init replay:kill", status=-signal.SIGKILL)
    calls = trace.sql("select name, finished from calls where api = 'cuda' order by start_ns")
    assert calls == [(name, name != "cudaDeviceSynchronize") for name, *_ in SAMPLE[:7]]


def test_forked_child_records_nothing_twice(cuda, tmp_path):
    assert_holds_sample(cuda.play(tmp_path, "init replay fork"))


def test_our_thread_takes_no_signal(cuda, tmp_path):
    cuda.play(tmp_path, "init signal")


def test_library_opens_no_file(cuda, tmp_path):
    trace = cuda.play(tmp_path, "init replay")
    assert trace.sql("select distinct path from io") == [(str(SOURCES / "cupti13.txt"),)]


def test_library_does_nothing_when_not_recording(cuda, tmp_path):
    environment = {**injection_only(tmp_path), **cuda.variables(13)}
    assert run(*cuda.player, f"load:{cuda.cupti[13]}", "init", "unused", env=environment).returncode == 0


@pytest.mark.parametrize(
    ("twist", "lost", "kept", "cause"),
    [
        ("drop", 6, WORK - 6, "buffer space"),
        ("unfinished", 3, WORK - 3, "had not finished"),
        ("steal", 3, 0, "another profiler"),
        ("fatal", None, WORK, "fatal error"),
    ],
)
def test_lost_records_are_reported(cuda, tmp_path, twist, lost, kept, cause):
    trace = cuda.play(tmp_path, f"init replay:{twist}")
    assert counts(trace) == (CALLS, kept)
    assert trace.diagnostics() == {"gpu_records_lost": lost}
    assert cause in trace.value("select any_value(message) from diagnostics")


def test_exit_does_not_hang_on_a_stuck_cupti(cuda, tmp_path):
    trace = cuda.play(tmp_path, "init replay:deadlock")
    assert "in time" in only_diagnostic(trace, "gpu_records_lost")[1]


@pytest.mark.parametrize("binding", ["-Wl,-z,lazy", "-Wl,-z,now,-z,relro", "-fno-plt", "-no-pie"])
def test_programs_own_profiler_gets_cupti(cuda, tmp_path, binding):
    player = cuda.build_player(tmp_path, "-DHAS_PROFILER", cuda.cupti[13], binding)
    trace = cuda.play(tmp_path, "init replay profile replay", player=player)
    assert counts(trace) == (CALLS, WORK)
    assert "its own profiler" in only_diagnostic(trace, "gpu_records_lost")[1]


def test_profiler_that_came_first_keeps_cupti(cuda, tmp_path):
    player = cuda.build_player(tmp_path, "-DHAS_PROFILER", cuda.cupti[13])
    trace = cuda.play(tmp_path, "profile init replay", player=player)
    assert counts(trace) == (0, 0)
    assert "another profiler" in only_diagnostic(trace, "cuda_unavailable")[1]


@pytest.mark.parametrize(
    ("steps", "variables", "cause"),
    [
        ("init unused", {"STAND_IN_VERSION": "140000"}, "API version 140000"),
        ("init unused", {"STAND_IN_VERSION": "17"}, "API version 17"),
        ("init unused", {"STAND_IN_REFUSES": "1"}, "could not trace the device: STAND_IN_ERROR"),
        ("init", {"STAND_IN_DRIVER_VERSION": "11080"}, "driver is for CUDA 11"),
        pytest.param(
            "init", {"STAND_IN_DRIVER_VERSION": "12040"}, "no libcupti.so.12", marks=needs_no_real_cupti
        ),
        pytest.param("init", {"LD_LIBRARY_PATH": ""}, "no libcupti.so.13 or", marks=needs_no_real_cupti),
    ],
)
def test_unusable_cupti_is_explained(cuda, tmp_path, steps, variables, cause):
    assert cause in only_diagnostic(cuda.play(tmp_path, steps, **variables), "cuda_unavailable")[1]


def test_loaded_cupti_comes_before_a_newer_one_on_the_path(cuda, tmp_path):
    trace = cuda.play(tmp_path, f"load:{cuda.cupti[12]} init which replay")
    assert trace.result.stdout.strip() == str(cuda.cupti[12])
    assert_holds_sample(trace)


@needs_no_real_cupti
@pytest.mark.parametrize(
    ("loaded", "cupti"),
    [
        ("anywhere/libcudart.so.13", "anywhere/libcupti.so.13"),
        ("toolkit/lib64/libcudart.so.12", "toolkit/extras/CUPTI/lib64/libcupti.so.12"),
        ("toolkit/targets/linux/lib/libcudart.so.12", "toolkit/extras/CUPTI/lib64/libcupti.so.12"),
        ("libother.so", "home/extras/CUPTI/lib64/libcupti.so.13"),
        ("site-packages/cupy/core.so", "site-packages/nvidia/cu13/lib/libcupti.so.13"),
        ("site-packages/cupy/core.so", "site-packages/nvidia/cuda_cupti/lib/libcupti.so.12"),
    ],
)
def test_cupti_is_found(cuda, tmp_path, loaded, cupti):
    loaded, cupti = build_library("stand_in_driver.c", tmp_path / loaded), tmp_path / cupti
    cupti.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(cuda.cupti[int(cupti.suffix[1:])], cupti)
    trace = cuda.play(tmp_path, f"load:{loaded} init which", LD_LIBRARY_PATH="", CUDA_HOME=f"{tmp_path}/home")
    assert Path(trace.result.stdout.strip()).samefile(cupti)
    assert not trace.diagnostics()
