"""Wakeline as a client of rocprofiler-sdk, against its double."""

import json
import shutil
import signal
import sys

import pytest
from amd_kit import SOURCES, Machine, levels, needs_rocm, troubles
from cuda_stand_ins import build_library
from harness import ROOT, build, program, run
from sdk_kit import Installation
from test_hip import KERNEL, LAUNCH, calls_with_work, kernels

pytestmark = needs_rocm

THROUGH_SDK = "through rocprofiler-sdk 1.2.0"
EVERYTHING = (
    "prepare upload launch:2 copy fill sync too-much launch-null:1 download sync-event graph sync free"
)


@pytest.fixture(scope="module")
def rocm(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("rocm"))


@pytest.fixture
def play(rocm, tmp_path):
    return lambda steps, **options: rocm.play(tmp_path, steps, **options)


@pytest.fixture(scope="module")
def real(rocm, tmp_path_factory):
    """AMD's real runtimes, made to offer their tables. Kernels come only through the hooks."""
    machine = Machine(tmp_path_factory.mktemp("real"))
    offer = rocm.library("liboffer.so", ["sdk_double_offer.c"], rocm.register)
    player = machine.build("hip_player.c", f"-Wl,--no-as-needed,{offer},-rpath,{machine.folder}")
    for name in ("liboffer.so", rocm.register.name):
        shutil.copy(rocm.lib / name, machine.folder)

    def play(folder, steps, sdk=None, **variables):
        for old in machine.folder.glob("librocprofiler-sdk*"):
            old.unlink()
        if sdk:
            shutil.copy(rocm.sdk, machine.folder / sdk)
        cache = machine.folder / "add.hsaco"
        return machine.record(folder, *player, *steps.split(), KERNEL_CACHE=cache, **variables)

    return play


def paths(trace):
    return " ".join(text for (text,) in trace.sql("select message from diagnostics where code = 'rocm_path'"))


def test_both_paths_give_the_same_rows(play, real, tmp_path):
    ours, hooks = play(EVERYTHING), real(tmp_path, EVERYTHING)
    assert THROUGH_SDK in paths(ours) and "own hooks" in paths(hooks) and "refused" not in paths(hooks)
    assert calls_with_work(ours) == calls_with_work(hooks) and kernels(ours) == 6
    assert levels(ours) == levels(hooks) == [(1 << 20, 0), (0, 0)]
    query = "select args, site, device from gpu where kind = 'kernel' order by start_ns limit 3"
    assert ours.sql(query) == hooks.sql(query)
    assert not troubles(ours) and not ours.sql("select name from calls where api = 'hsa'")


def test_threads_keep_their_own_work(play):
    trace = play("prepare threads")
    query = (
        "select count(*), count(distinct stream) from gpu join calls using (correlation, tid) group by tid"
    )
    assert trace.sql(query) == [(50, 1)] * 4 and not troubles(trace)


def test_devices_have_the_hosts_numbers(play):
    trace = play("prepare:1 launch:1 upload prepare:0 launch:1", STAND_IN_GPUS=3, SDK_DOUBLE_HIDDEN=1)
    assert trace.sql("select device from gpu order by start_ns") == [(2,), (2,), (1,)]
    assert levels(trace) == [(1 << 20, 2), (1 << 20, 1)]


def test_every_call_can_be_recorded(play):
    trace = play("prepare launch:1", settings="--gpu-api all")
    assert trace.sql("select list(name order by start_ns) from calls where api in ('hip', 'hsa')") == [
        (
            [
                "hipSetDevice",
                "hipModuleLoad",
                "hipModuleGetFunction",
                "hipMalloc",
                "hipStreamCreateWithFlags",
                LAUNCH,
            ],
        )
    ]


def test_a_programs_own_calls_to_hsa(rocm, tmp_path):
    [command] = build(SOURCES / "sdk_hsa_program.c", tmp_path, rocm.hsa, *rocm.link_flags)
    trace = rocm.record(tmp_path, command)
    assert trace.sql(
        """select calls.name, op, calls.site, gpu.name, gpu.bytes from calls left join gpu using (correlation)
           where api = 'hsa' order by calls.start_ns"""
    ) == [
        ("hsa_amd_memory_pool_allocate", "other", "main", None, None),
        ("hsa_amd_memory_async_copy", "launch", "main", "device to host", 100),
        ("hsa_signal_wait_scacquire", "wait", "main", None, None),
        ("hsa_amd_memory_pool_free", "other", "main", None, None),
    ]
    assert levels(trace) == [(8192, 0), (0, 0)] and not troubles(trace)


def test_scratch_memory(play):
    trace = play("prepare launch:1 sync", SDK_DOUBLE_SCRATCH=48)
    assert json.loads(trace.value("select args from gpu"))["scratch_memory"] == 48
    assert [level - (1 << 20) for level, _ in levels(trace)] == [0, 48 << 10, 0]


def test_rccl_is_recorded_once(rocm, tmp_path):
    rccl = build_library(ROOT / "tests/nccl/stand_in.c", tmp_path / "librccl.so.1")
    flags = [rccl, f"-Wl,-rpath,{tmp_path}", rocm.hip, *rocm.link_flags, f"-I{ROOT / 'tests/nccl'}"]
    source = """#include "nccl.h"
        int hipSetDevice(int);
        int main(void) {
            ncclComm_t comm;
            hipSetDevice(0);
            ncclCommInitAll(&comm, 1, NULL);
            return ncclAllReduce(NULL, NULL, 10, 7, 0, comm, NULL);
        }"""
    trace = rocm.record(tmp_path, program(tmp_path, source, *flags))
    assert THROUGH_SDK in paths(trace)
    assert trace.sql("select name, bytes, site from calls where op = 'collective'") == [
        ("ncclAllReduce", 40, "main")
    ]


@pytest.mark.parametrize("settings", ["--start off", "--disable gpu"])
def test_nothing_is_recorded_though_the_sdk_starts_after_us(play, settings):
    trace = play("prepare upload launch:3 sync", settings=settings)
    assert not trace.sql("select name from gpu union all select name from calls where api in ('hip', 'hsa')")
    assert not levels(trace)


def test_rows_begin_at_the_start_and_work_goes_by_its_launch(play):
    trace = play("prepare launch:3 start launch:2 stop launch:4 sync", settings="--start off")
    assert calls_with_work(trace) == [(LAUNCH, "launch", None, [KERNEL])] * 2


def test_a_killed_program_keeps_its_kernels(play):
    trace = play("prepare launch:20 sleep:1000 kill", status=-signal.SIGKILL)
    assert kernels(trace) == 20 and not troubles(trace)


@pytest.mark.parametrize("has_started", [False, True])
def test_forks(rocm, tmp_path, has_started):
    """A child can use the GPU if HIP was only loaded. Otherwise it must not repeat its parent's rows."""
    script = f"""if True:
        import ctypes, os, warnings
        warnings.simplefilter("ignore")
        hip = ctypes.CDLL({str(rocm.hip)!r})
        fill = lambda: hip.hipMemsetD32Async(None, 0, ctypes.c_size_t(1), None)
        {has_started} and fill()
        if os.fork():
            assert os.wait()[1] == 0
        fill()"""
    trace = rocm.record(tmp_path, sys.executable, "-c", script)
    assert trace.sql("select count(*) from gpu group by process") == ([(2,)] if has_started else [(1,), (1,)])
    assert not troubles(trace)


def test_children_inherit_none_of_the_sdks_variables(rocm, tmp_path):
    source = 'int hipSetDevice(int); int main(void) { return hipSetDevice(0), system("env"); }'
    command = program(tmp_path, source, rocm.hip, *rocm.link_flags)
    trace = rocm.record(tmp_path, command, settings="--gpu-pc-sampling", ROCPROFILER_REGISTER_FORCE_LOAD=0)
    left = [line for line in trace.result.stdout.splitlines() if line.startswith(("ROCP", "GLOG_"))]
    assert THROUGH_SDK in paths(trace) and left == ["ROCPROFILER_REGISTER_FORCE_LOAD=0"]


@pytest.mark.parametrize("variable", ["ROCP_TOOL_LIBRARIES", "LD_PRELOAD"])
def test_a_users_own_tool_goes_on_working(rocm, play, variable):
    trace = play("prepare launch:3", **{variable: rocm.library("libtool.so", ["sdk_tool.c"])})
    assert trace.result.stdout == "the tool saw 3\n" and kernels(trace) == 3 and not troubles(trace)


def test_the_hooks_stay_out_of_a_client(real, tmp_path):
    trace = real(tmp_path, "prepare launch:2 sync", sdk="librocprofiler-sdk.so")
    assert THROUGH_SDK in paths(trace) and "own hooks" not in paths(trace)
    assert not trace.sql("select name from gpu union all select name from calls where api in ('hip', 'hsa')")


@pytest.mark.parametrize(
    ("sdk", "variables", "cause"),
    [
        ("librocprofiler-sdk.so.0", {}, "refused: it is version 0.x"),
        ("librocprofiler-sdk.so", {"SDK_DOUBLE_VERSION": 2}, "refused: it is version 2.2.0"),
        ("librocprofiler-sdk.so.1", {"SDK_DOUBLE_FAULTS": "no-buffer"}, "make a buffer: OUT_OF_RESOURCES"),
        ("librocprofiler-sdk.so.1", {"HSA_TOOLS_DISABLE_REGISTER": 1}, "keeps rocprofiler-sdk out"),
    ],
)
def test_the_hooks_take_over_from_an_sdk_that_will_not_do(real, tmp_path, sdk, variables, cause):
    trace = real(tmp_path, "prepare launch:2 sync", sdk=sdk, **variables)
    assert cause in paths(trace) and "through their own hooks" in paths(trace)
    assert kernels(trace) == 2 and not troubles(trace)


def test_the_hooks_take_over_if_a_tool_has_started_the_sdk(rocm, real, tmp_path):
    tool = rocm.library("libforcing.so", ["sdk_tool.c"], "-DFORCE", rocm.sdk)
    driver = Machine(tmp_path).driver
    trace = real(tmp_path, "prepare launch:2 sync", LD_PRELOAD=f"{driver}:{tool}")
    assert "Another tool" in paths(trace) and kernels(trace) == 2 and "the tool saw" in trace.result.stdout


def test_the_double_aborts_as_the_real_one_does(rocm, tmp_path):
    """Or the tests without an SDK would prove nothing."""
    environment = rocm.environment(ROCPROFILER_REGISTER_LIBRARY=tmp_path / "absent.so")
    assert run(*rocm.player, env=environment, cwd=tmp_path).returncode == -signal.SIGABRT


@pytest.mark.parametrize(
    ("fault", "code", "cause", "rows"),
    [
        ("no-agent", "rocm_unavailable", "none of this process's GPUs", [("add(int*)", None)] * 2),
        ("cpu-agent", "rocm_unavailable", "none of this process's GPUs", [("add(int*)", None)] * 2),
        ("no-names", "rocm_unavailable", "did not name a kernel", [(None, 0)] * 2),
        ("no-times", "gpu_records_lost", "could not time", []),
        ("short-records", "gpu_records_lost", "unknown kind or size", []),
        ("drops", "gpu_records_lost", "dropped records", []),
    ],
)
def test_a_fault_gives_a_diagnostic_and_no_value(play, fault, code, cause, rows):
    trace = play("prepare launch:2 sync", SDK_DOUBLE_FAULTS=fault)
    assert trace.sql("select nullif(name, ''), device from gpu") == rows
    found = trace.sql("select code, message, count from diagnostics")
    assert sum(count for name, message, count in found if name == code and cause in message) == 2
