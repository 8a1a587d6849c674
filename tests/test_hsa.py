"""HSA through its table of functions: AMD's real runtime, on the stand-in driver."""

import json
import re
import signal

import pytest
from amd_kit import ROCM, Machine, levels, needs_rocm, troubles
from harness import ROOT, run

pytestmark = needs_rocm

RING, WAIT, COPY = "hsa_signal_store_screlease", "hsa_signal_wait_scacquire", "hsa_amd_memory_async_copy"
ALLOCATE = "hsa_amd_memory_pool_allocate"
LAUNCH = (RING, "launch", None, "kernel", "add(int*)", None)
WAITED = (WAIT, "wait", None, None, None, None)
NAMES = ROOT / "crates/wakeline-rocm/src/hooks/hsa/names.rs"


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("hsa"))
    machine.player, machine.hip_player = machine.build("hsa_player.c"), machine.build("hip_player.c")
    machine.tables = machine.build("hsa_tables.c")
    machine.cache = {"KERNEL_CACHE": machine.folder / "add.hsaco"}
    result = run(*machine.hip_player, "prepare", env=machine.environment(**machine.cache))
    assert result.returncode == 0, result.stderr
    return machine


@pytest.fixture
def play(machine, tmp_path):
    def play(steps, player=machine.player, **options):
        return machine.record(tmp_path, *player, *steps.split(), **machine.cache, **options)

    return play


def story(trace):
    """Each call with its work, which must all have a call."""
    rows = trace.sql(
        """select calls.name, op, calls.bytes, kind, gpu.name, gpu.bytes
           from calls left join gpu using (process, correlation, tid)
           where api in ('hsa', 'hip') order by calls.start_ns"""
    )
    assert sum(row[3] is not None for row in rows) == trace.value("select count(*) from gpu")
    return rows


def test_every_kernel_and_copy_is_there_and_paired(play):
    trace = play(
        """open allocate too-much upload:4096 wait launch:2 launch-silent:1 barrier wait copy:512 download:64
           upload:0 bad-copy wait fill:8 pin free destroy close""",
        gpus=2,
    )
    assert story(trace) == [
        *[(ALLOCATE, "other", size, None, None, None) for size in [1 << 19, 1 << 20, None]],
        (COPY, "launch", 4096, "copy", "host to device", 4096),
        WAITED,
        *[LAUNCH] * 3,
        WAITED,
        (COPY, "launch", 512, "copy", "device to device", 512),
        (COPY, "launch", 64, "copy", "device to host", 64),
        *[(COPY, "launch", size, None, None, None) for size in [0, None]],
        WAITED,
        ("hsa_amd_memory_fill", "wait", 32, None, None, None),
        ("hsa_amd_memory_lock", "other", 4096, None, None, None),
        ("hsa_amd_memory_pool_free", "other", 1 << 20, None, None, None),
    ]
    [(arguments, queues, shortest)] = trace.sql(
        "select args, count(distinct stream), min(dur_ns) from gpu where kind = 'kernel' group by args"
    )
    assert json.loads(arguments) == {"grid": [4, 3, 2], "block": [32, 2, 1], "shared_memory": 256}
    assert queues == 1 and shortest >= 200_000
    assert trace.sql("select distinct site, device from gpu order by 1") == [("copy", 1), ("submit", 1)]
    assert levels(trace) == [(1 << 20, 1), (0, 1)] and not troubles(trace)


def test_signals_fire_once_and_only_after_their_work(play):
    trace = play("open allocate hold launch:3 upload:64 sleep:100 pending:5 release wait sleep:50 pending:0")
    assert trace.value("select count(*) from gpu") == 4 and not troubles(trace)


def test_kernels_that_wait_for_room_keep_their_thread_and_their_gate(play):
    trace = play("open hold launch:60 stop launch:10 release start wait")
    assert story(trace) == [*[LAUNCH] * 60, WAITED] and not troubles(trace)
    assert trace.value("select count(distinct tid) from calls where api = 'hsa'") == 1


def test_threads_share_a_queue(play):
    trace = play("open threads")
    assert sorted(story(trace)) == [*[LAUNCH] * 400, *[WAITED] * 4] and not troubles(trace)


def test_the_program_can_time_its_own_work(play):
    trace = play("open allocate time launch:1 upload:64 wait")
    durations = [duration for (duration,) in trace.sql("select dur_ns from gpu order by correlation")]
    assert list(map(int, trace.result.stdout.split())) == pytest.approx(durations[:2], rel=0.01, abs=1000)
    assert len(durations) == 4 and durations[0] >= 200_000 and not troubles(trace)


def test_hsa_can_stop_and_start_again(play):
    trace = play("open allocate launch:3 close open allocate launch:2 upload:64 wait close")
    assert story(trace).count(LAUNCH) == 5 and not troubles(trace)
    assert levels(trace) == [(1 << 20, 0), (0, 0)] * 2


def test_exit_waits_for_work_on_the_device_and_a_child_does_not(play):
    trace = play("open launch:10 fork launch-silent:2", STAND_IN_KERNEL_US=10_000)
    assert story(trace) == [LAUNCH] * 12 and not troubles(trace)


@pytest.mark.parametrize(("end", "status"), [("", 0), ("destroy", 0), ("kill", -signal.SIGKILL)])
def test_work_that_never_ends_is_counted(play, end, status):
    trace = play(f"open launch:1 wait hold launch:4 {end}", status=status)
    assert story(trace).count(LAUNCH) == 1 and troubles(trace) == {"gpu_records_lost": 4}


@pytest.mark.parametrize("steps", ["launch:20 wait", "launch-silent:20 sleep:1000"])
def test_a_killed_program_keeps_its_kernels(play, steps):
    trace = play(f"open {steps} kill", status=-signal.SIGKILL)
    assert story(trace).count(LAUNCH) == 20 and not troubles(trace)


@pytest.mark.parametrize("settings", ["--start off", "--disable gpu"])
def test_nothing_is_recorded_while_the_gate_is_shut(play, settings):
    trace = play("open allocate upload:64 launch:3 wait", settings=settings)
    assert not story(trace) and not levels(trace)


def test_work_goes_by_the_gate_at_its_launch(play):
    trace = play("open hold launch:3 start launch:2 stop launch:4 release wait", settings="--start off")
    assert story(trace) == [LAUNCH] * 2


@pytest.mark.parametrize("skew_ms", [50, -50])
def test_a_skewed_clock_is_repaired_and_marked_and_fails_strictness(play, skew_ms):
    trace = play("open allocate launch:5 upload:64 wait", status=125, STAND_IN_SKEW_NS=skew_ms * 10**6)
    assert troubles(trace) == {"gpu_timestamps_moved": 6}
    waited = trace.value("select start_ns + dur_ns from calls where api = 'hsa' and op = 'wait'")
    rows = trace.sql(
        "select calls.start_ns, gpu.start_ns, gpu.dur_ns, shift_ns from gpu join calls using (correlation)"
    )
    assert len(rows) == 6
    for launched, start, duration, shift in rows:
        assert launched <= start and start + duration <= waited and shift * skew_ms < 0


def test_every_call_can_be_recorded(play):
    trace = play("open launch:1 wait", settings="--gpu-api all")
    assert [row[:2] for row in story(trace)[-6:]] == [
        ("hsa_signal_create", "other"),
        ("hsa_signal_add_relaxed", "other"),
        ("hsa_queue_add_write_index_relaxed", "other"),
        ("hsa_queue_load_read_index_scacquire", "other"),
        (RING, "launch"),
        (WAIT, "wait"),
    ]


@pytest.mark.parametrize(("settings", "ops"), [("", []), ("--gpu-api all", [("other",)])])
def test_what_hip_does_is_not_recorded_twice(machine, play, settings, ops):
    trace = play("prepare upload launch:2 sync free", player=machine.hip_player, settings=settings)
    assert trace.sql("select distinct op from calls where api = 'hsa'") == ops
    assert trace.value("select count(*) from gpu") == 3 and not troubles(trace)
    assert levels(trace) == [(1 << 20, 0), (0, 0)]


def test_hip_may_load_after_hsa_has_started(play):
    trace = play("open launch:2 wait hip launch:1 wait", LD_LIBRARY_PATH=ROCM / "lib")
    assert story(trace) == [
        *[LAUNCH, LAUNCH, WAITED],
        ("hipMalloc", "other", 4096, None, None, None),
        ("hipMemset", "launch", 4096, "fill", "fill", 4096),
        ("hipDeviceSynchronize", "wait", None, None, None, None),
        *[LAUNCH, WAITED],
    ]
    assert trace.value("select count(distinct correlation) from gpu") == 4 and not troubles(trace)


@pytest.mark.parametrize(("major", "length", "replaced"), [(2, 67, 67), (2, 120, 76), (2, 20, 0), (3, 76, 0)])
def test_tables_of_other_versions(machine, play, major, length, replaced):
    trace = play(f"{major} {length}", player=machine.tables, settings="--gpu-api all")
    assert int(trace.result.stdout) == replaced
    assert [row[0] for row in story(trace)] == ["hsa_amd_queue_cu_set_mask"] * bool(replaced)
    assert list(troubles(trace)) == ["rocm_unavailable"] * (not replaced)


@pytest.mark.parametrize(
    ("ours", "theirs", "prefix"), [("CORE", "CoreApiTable", "hsa_"), ("AMD", "AmdExtTable", "hsa_amd_")]
)
def test_names_are_in_the_order_of_the_header(ours, theirs, prefix):
    [listed] = re.findall(rf'{ours}: &str = "(.*?)"', NAMES.read_text(), re.S)
    [table] = re.findall(
        rf"struct {theirs} \{{(.*?)\}};", (ROCM / "include/hsa/hsa_api_trace.h").read_text(), re.S
    )
    declared = re.findall(rf"decltype\({prefix}(\w+)\)", table)
    assert len(declared) > 70 and re.findall(r"\w+", listed)[: len(declared)] == declared
