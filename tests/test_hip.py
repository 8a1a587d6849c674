"""HIP through its own hook: AMD's real runtimes, on the stand-in driver."""

import json
import signal

import pytest
from amd_kit import Machine, needs_rocm, troubles
from harness import run

pytestmark = needs_rocm

LAUNCH = "hipModuleLaunchKernel"
KERNEL = ("kernel", "add(int*)", None)


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("amd"))
    machine.player = machine.build("hip_player.c")
    machine.cache = {"KERNEL_CACHE": machine.folder / "add.hsaco"}
    result = run(*machine.player, "prepare", env=machine.environment(**machine.cache))
    assert result.returncode == 0, result.stderr
    return machine


@pytest.fixture
def play(machine, tmp_path):
    def play(steps, **options):
        return machine.record(tmp_path, *machine.player, *steps.split(), **machine.cache, **options)

    return play


def kernels(trace):
    return trace.value("select count(*) from gpu where kind = 'kernel'")


def calls_with_work(trace):
    work = {}
    for correlation, tid, *row in trace.sql("select correlation, tid, kind, name, bytes from gpu"):
        work.setdefault((correlation, tid), []).append(tuple(row))
    calls = trace.sql(
        "select name, op, bytes, correlation, tid from calls where api = 'hip' order by start_ns"
    )
    found = [(*call, work.pop((correlation, tid), [])) for *call, correlation, tid in calls]
    assert not work
    return found


def test_every_kernel_and_copy_is_there_and_paired(play):
    trace = play(
        "prepare upload launch:2 copy fill sync too-much launch-null:1 download sync-event free print"
    )
    assert trace.result.stdout == "0\n"
    assert calls_with_work(trace) == [
        ("hipMalloc", "other", 1 << 20, []),
        ("hipMemcpyAsync", "launch", 1 << 20, [("copy", "host to device", 1 << 20)]),
        *[(LAUNCH, "launch", None, [KERNEL])] * 2,
        ("hipMemcpyDtoDAsync", "launch", 2048, [("copy", "device to device", 2048)]),
        ("hipMemsetD32Async", "launch", 512, [("fill", "fill", 512)]),
        ("hipStreamSynchronize", "wait", None, []),
        ("hipMalloc", "other", None, []),
        (LAUNCH, "launch", None, [KERNEL]),
        ("hipMemcpy", "launch", 4096, [("copy", "device to host", 4096)]),
        ("hipEventSynchronize", "wait", None, []),
        ("hipFree", "other", 1 << 20, []),
    ]
    [(arguments, site, streams, device, shortest)] = trace.sql(
        """select args, site, count(distinct stream), device, min(dur_ns) from gpu where kind = 'kernel'
           group by args, site, device"""
    )
    assert json.loads(arguments) == {"grid": [4, 3, 2], "block": [32, 2, 1], "shared_memory": 256}
    assert (site, streams, device) == ("launch", 2, 0) and shortest >= 200_000
    levels = trace.sql(
        "select value, device from counters where name = 'gpu.memory_allocated' order by time_ns"
    )
    assert levels == [(1 << 20, 0), (0, 0)]
    assert not troubles(trace)
    assert "own hooks" in trace.value("select message from diagnostics where code = 'rocm_path'")


def test_threads_keep_their_own_work(play):
    trace = play("prepare threads")
    assert (
        trace.sql(
            """select count(*), count(distinct stream) from gpu join calls using (process, correlation, tid)
           group by tid"""
        )
        == [(50, 1)] * 4
    )
    assert not troubles(trace)


def test_a_graphs_kernels_belong_to_its_launch(play):
    trace = play("prepare launch:1 graph sync")
    launches = [(name, work) for name, op, _, work in calls_with_work(trace) if op == "launch"]
    assert launches == [(LAUNCH, [KERNEL]), *[(LAUNCH, [])] * 3, ("hipGraphLaunch", [KERNEL] * 3)]
    assert not troubles(trace)


@pytest.mark.parametrize(
    ("variables", "steps", "devices"),
    [
        ({}, "prepare:1 launch:1 sync prepare:0 launch:1 sync", [1, 0]),
        ({"HIP_VISIBLE_DEVICES": "2"}, "prepare launch:1 sync", [2]),
        ({"ROCR_VISIBLE_DEVICES": "1,2", "HIP_VISIBLE_DEVICES": "1"}, "prepare launch:1 sync", [2]),
    ],
)
def test_devices_have_the_hosts_numbers(play, variables, steps, devices):
    trace = play(steps, gpus=3, **variables)
    expected = [(device,) for device in devices]
    assert trace.sql("select device from gpu order by start_ns") == expected
    assert (
        trace.sql("select device from counters where name = 'gpu.memory_allocated' order by time_ns")
        == expected
    )


def test_every_call_can_be_recorded(play):
    trace = play("prepare launch:1 sync", settings="--gpu-api all")
    names = [name for (name,) in trace.sql("select name from calls where api = 'hip' order by start_ns")]
    assert names == [
        *["hipSetDevice", "hipModuleLoad", "hipModuleGetFunction", "hipMalloc", "hipStreamCreateWithFlags"],
        *[LAUNCH, "hipStreamSynchronize"],
    ]


@pytest.mark.parametrize("settings", ["--start off", "--disable gpu"])
def test_nothing_is_recorded_though_hsa_loads_after_us(play, settings):
    trace = play("prepare upload launch:3 sync", settings=settings)
    assert not trace.sql("select name from gpu union all select name from calls where api in ('hip', 'hsa')")


def test_rows_begin_at_the_start_and_work_goes_by_its_launch(play):
    trace = play("prepare launch:3 start launch:2 stop launch:4 sync", settings="--start off")
    assert calls_with_work(trace) == [(LAUNCH, "launch", None, [KERNEL])] * 2


@pytest.mark.parametrize("skew_ms", [50, -50])
@pytest.mark.parametrize("sync", ["sync", "sync-device", "sync-event"])
def test_a_skewed_clock_is_repaired_and_marked_and_fails_strictness(play, skew_ms, sync):
    trace = play(f"prepare launch:5 {sync}", status=125, STAND_IN_SKEW_NS=skew_ms * 10**6)
    assert "--strict-timestamps" in trace.result.stderr and troubles(trace) == {"gpu_timestamps_moved": 5}
    synced = trace.value("select start_ns + dur_ns from calls where api = 'hip' and op = 'wait'")
    rows = trace.sql(
        """select calls.start_ns, gpu.start_ns, gpu.dur_ns, shift_ns
           from gpu join calls using (process, correlation) order by 1"""
    )
    assert len(rows) == 5 and sorted(rows, key=lambda row: row[1]) == rows
    for launched, start, duration, shift in rows:
        assert launched <= start and start + duration <= synced and duration >= 200_000
        assert shift * skew_ms < 0


@pytest.mark.parametrize(
    "steps",
    [
        "launch:20 sync sleep:300",
        "launch:20 sleep:1000",
        "launch:20 sync-event sleep:1000",
        "launch-null:20 sleep:1000",
    ],
)
def test_a_killed_program_keeps_its_kernels(play, steps):
    trace = play(f"prepare {steps} kill", status=-signal.SIGKILL)
    assert kernels(trace) == 20 and not troubles(trace)


def test_work_that_a_kill_cuts_off_is_counted(play):
    trace = play("prepare launch:4 kill", status=-signal.SIGKILL, STAND_IN_KERNEL_US=2_000_000)
    assert kernels(trace) == 0 and troubles(trace) == {"gpu_records_lost": 4}


def test_exit_waits_for_work_on_the_device(play):
    trace = play("prepare launch:10 fork launch-null:2", STAND_IN_KERNEL_US=10_000)
    assert kernels(trace) == 12 and not troubles(trace)


@pytest.mark.parametrize(
    ("before", "recorded"), [("prepare launch:1 sync sleep:300 profile", 5), ("profile prepare", 4)]
)
def test_the_programs_own_tracer_has_the_hook_while_it_wants_it(play, before, recorded):
    trace = play(f"{before} launch:2 sync sleep:300 unprofile launch:4 sync")
    assert kernels(trace) == recorded
    assert "own profiler" in trace.value("select message from diagnostics where severity = 'loss'")


@pytest.mark.parametrize(
    "steps",
    [
        "launch:3 profile sync capture launch:1 sleep:400 end-capture unprofile launch:5",
        "profile capture unprofile launch:2 sleep:400 end-capture launch:5",
        "profile prepare unprofile launch:5",
    ],
)
def test_what_was_missed_meanwhile_does_no_harm(play, steps):
    assert kernels(play(f"prepare {steps}")) >= 5


def test_work_of_a_late_exit_handler_is_waited_for(play):
    assert kernels(play("late prepare launch:1 sync")) == 6


def test_copies_of_pinned_memory_and_fills_without_a_known_stream(play):
    trace = play("prepare pinned sync fill-3d")
    assert trace.sql("select kind, bytes from gpu order by start_ns") == [("copy", 1 << 20), ("fill", 256)]


def test_streams_are_not_made_to_wait_for_each_other(play):
    trace = play("prepare beside-null", STAND_IN_KERNEL_US=100_000)
    starts = [start for (start,) in trace.sql("select start_ns from gpu order by correlation")]
    assert len(starts) == 12 and starts[-1] < starts[-2]


def test_memory_after_a_failed_choice_of_device_and_a_reset(play):
    trace = play("prepare set:7 malloc:4096 reset prepare")
    levels = trace.sql("select value from counters where name = 'gpu.memory_allocated' order by time_ns")
    assert [level for (level,) in levels] == [1 << 20, (1 << 20) + 4096, 0, 1 << 20]


def test_other_tools_of_hsa_stay(machine, tmp_path):
    trace = machine.record(tmp_path, "printenv", "HSA_TOOLS_LIB", HSA_TOOLS_LIB="libone.so  libtwo.so")
    ours, *others = trace.result.stdout.split()
    assert "libwakeline-rocm" in ours and others == ["libone.so", "libtwo.so"]
