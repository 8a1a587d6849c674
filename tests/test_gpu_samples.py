"""`--gpu-pc-sampling` without a GPU, on cuda/stand_in_pcs.c."""

import os
import secrets
import signal

import pytest
from cuda_stand_ins import build_cards, build_library
from harness import ROOT, WAKELINE, Trace, assert_refused, build, record, start, wait_until, wakeline
from nvidia_kit import SOURCES, include_flags
from test_cuda_abi import assert_matches_header

SETTINGS = ["--gpu-pc-sampling", "--disable", "samples,telemetry"]
UNAVAILABLE = "gpu_pc_sampling_unavailable"
# Samples of one launch.
LAUNCH = 13_000
# 2^16 cycles, shared among 128 SMs at 2 GHz.
SAMPLE_NS = 256


@pytest.fixture(scope="module")
def player(tmp_path_factory):
    folder = build_cards(tmp_path_factory.mktemp("pc_sampling"))
    flags = ["-pthread", "-ldl", "-Wl,--no-as-needed", *include_flags(13)]
    tracing = build_library("stand_in_cupti.c", folder / "libcupti_tracing.so", *flags)
    cupti = build_library("stand_in_pcs.c", folder / "libcupti.so.13", *flags, tracing)
    libraries = [cupti, folder / "libcuda.so.1", f"-Wl,-rpath-link,{folder}"]
    return build(SOURCES / "pc_player.c", folder, *libraries)[0]


@pytest.fixture
def environment(player):
    return {
        **os.environ,
        "LD_LIBRARY_PATH": str(player.parent),
        "STAND_IN_DRIVER_VERSION": "13000",
        "STAND_IN_RECORDING": str(SOURCES / "cupti13.txt"),
        "STAND_IN_CARDS": "aaaa",
        "STAND_IN_ORDINALS": "31",
        "STAND_IN_SERIAL": secrets.token_hex(7),
    }


@pytest.fixture
def play(player, environment, tmp_path):
    def play(steps, settings=SETTINGS, **variables):
        return record(tmp_path, player, *steps.split(), settings=settings, env={**environment, **variables})

    return play


def totals(trace, key="function"):
    return dict(trace.sql(f"select {key}, sum(events) from samples where device is not null group by 1"))


def messages(trace, code):
    return [text for (text,) in trace.sql(f"select message from diagnostics where code = '{code}'")]


@pytest.mark.parametrize("major", [12, 13])
def test_declarations_match_the_headers(major):
    abi = ROOT / "crates/wakeline-cuda/src/cuda/pc_sampling/abi.rs"
    assert_matches_header(major, "cupti.h>\n#include <cupti_pcsampling.h", abi)


def test_samples_have_kernel_line_reason_and_weight(play):
    trace = play("create:0 load:_Z3hotPf,a.cu,10,.debug_line launch:_Z3hotPf launch:_Z3hotPf")
    rows = trace.sql(
        """select function, file, line, stall, device, correlation, sum(events), sum(weight_ns)
           from samples group by all order by all"""
    )
    counts = [(10, "wait", 2000), (11, "wait", 2000), (12, "long_scoreboard", 18000)]
    counts += [(12, "wait", 2000), (13, "wait", 2000)]
    assert rows == [
        ("hot(float*)", "/src/a.cu", line, stall, 3, None, count, count * SAMPLE_NS)
        for line, stall, count in counts
    ]
    assert not trace.diagnostics()


def test_nothing_is_sampled_unless_asked(play):
    assert not totals(play("create:0 launch:k", settings=SETTINGS[1:]))


def test_cubins_of_one_crc_and_unloaded_ones_keep_their_own_lines(play):
    first, second = "one,a.cu,10,.debug_line", "two,b.cu,50,.debug_line"
    steps = f"create:0 hold load:{first} launch:one unload:{first} load:{second} launch:two"
    trace = play(f"{steps} load:bare,c.cu,90 launch:bare")
    hottest = "select function, file, line from samples where stall = 'long_scoreboard' order by 1"
    assert trace.sql(hottest) == [("bare", None, None), ("one", "/src/a.cu", 12), ("two", "/src/b.cu", 52)]


def test_each_device_is_sampled_and_again_after_a_reset(play):
    trace = play("create:0 create:10 launch:k use:0 launch:k destroy create:1 launch:k")
    assert totals(trace, "device") == {3: 2 * LAUNCH, 1: LAUNCH}
    assert not trace.diagnostics()


def test_a_second_context_on_a_device_is_left_alone(play):
    trace = play("create:0 create:1 launch:second destroy use:0 launch:first")
    assert totals(trace) == {"first": LAUNCH}
    [message] = messages(trace, UNAVAILABLE)
    assert "device 3" in message and "second context" in message


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("off create:0 launch:before on launch:during off launch:after", {"during": LAUNCH}),
        ("off create:0 launch:k graph:g drop:5", {}),
        ("off create:0 launch:before on graph:during off", {"during": LAUNCH}),
        ("create:0 hold launch:k off launch:k launch:k launch:k", {"k": LAUNCH}),
    ],
)
def test_samples_go_by_the_gate_at_their_kernels_launch(play, steps, expected):
    # Held to the end, since where a batch ends depends on timing.
    trace = play(steps.replace("create:0", "create:0 hold"))
    assert totals(trace) == expected
    assert "gpu_samples_lost" not in trace.diagnostics()


def test_samples_come_as_the_job_goes_and_a_second_process_keeps_off(player, environment, play, tmp_path):
    trace = Trace(tmp_path / "first")
    steps = ["create:0", "huge:k", "pause", "kill"]
    with start(WAKELINE, "run", "-o", trace.path, *SETTINGS, "--", player, *steps, env=environment) as job:
        assert job.stdout.readline() == "paused\n"
        second = play("create:0 launch:here create:10 launch:there")
        # All but the instruction that the stand-in holds back.
        all_but_one = str(19_999 * 1000 + 9000)
        query = ["query", trace.path, "select sum(events) from samples", "--format", "csv"]
        wait_until(lambda: all_but_one in wakeline(*query).stdout, "the samples")
    assert job.returncode == -signal.SIGKILL
    assert totals(second) == {"there": LAUNCH}
    [message] = messages(second, UNAVAILABLE)
    assert "another process" in message
    assert totals(play("create:0 launch:k")) == {"k": LAUNCH}


@pytest.mark.parametrize(
    ("steps", "count", "words"),
    [("launch:k drop:77", 77, "dropped"), ("launch:k fill", None, "full"), ("hold huge:k", None, "full")],
)
def test_lost_samples_are_a_loss(play, steps, count, words):
    trace = play(f"create:0 {steps}")
    [(severity, lost, message)] = trace.sql("select severity, count, message from diagnostics")
    assert (severity, lost) == ("loss", count) and words in message
    assert totals(trace)["k"] >= LAUNCH


@pytest.mark.parametrize(
    ("variables", "steps", "words"),
    [
        ({"STAND_IN_PC_REFUSAL": "35"}, "", "NVreg_RestrictProfilingToAdminUsers=0"),
        ({"STAND_IN_PC_REFUSAL": "27"}, "", "has no PC sampling"),
        ({"STAND_IN_NO_REASONS": "1"}, "", "no stall reasons"),
        ({}, "fail", "Another profiler"),
    ],
)
def test_a_refusal_is_explained_and_tracing_goes_on(play, variables, steps, words):
    trace = play(f"create:0 {steps} launch:k", **variables)
    [message] = messages(trace, UNAVAILABLE)
    assert words in message and "device 3" in message
    assert not totals(trace)
    assert trace.sql("select name from calls where api = 'cuda'") == [("cuLaunchKernel",)]


def test_the_programs_own_profiler_gets_the_hardware(play):
    """The stand-in refuses a new client while a context is sampled."""
    assert totals(play("create:0 launch:before profile launch:after")) == {"before": LAUNCH}


def test_counters_are_refused_beside_it(tmp_path):
    settings = ["--gpu-pc-sampling", "--gpu-counters", "gpu.dram_read_bytes"]
    assert_refused(wakeline("run", *settings, "--", "true", cwd=tmp_path), "same hardware", status=125)
