"""AMD's PC sampling, against the SDK's double. The code object comes from AMD's real compiler."""

import re
import signal
import sys

import pytest
from amd_kit import ROCM, needs_rocm, troubles
from harness import run
from sdk_kit import Installation

pytestmark = needs_rocm

HOT_LINE = 3
COMPILE = r"""
import ctypes as c, sys
rtc, program, size = c.CDLL(sys.argv[1]), c.c_void_p(), c.c_size_t()
source = b"__global__ void add(int *cells) {\n int x = cells[0];\n cells[1] = x * x;\n cells[x] = 7;\n}"
assert not rtc.hiprtcCreateProgram(c.byref(program), source, b"add.hip", 0, None, None)
options = (c.c_char_p * 2)(b"--offload-arch=gfx90a", b"-gline-tables-only")
assert not rtc.hiprtcCompileProgram(program, 2, options)
assert not rtc.hiprtcGetCodeSize(program, c.byref(size))
code = c.create_string_buffer(size.value)
assert not rtc.hiprtcGetCode(program, code)
open(sys.argv[2], "wb").write(code.raw)
"""
ROWS = """select function, parse_filename(file), line, stall, device, sum(events), sum(weight_ns)
          from samples where device is not null group by all order by stall, device"""


@pytest.fixture(scope="module")
def rocm(tmp_path_factory):
    rocm = Installation(tmp_path_factory.mktemp("rocm"))
    result = run(sys.executable, "-c", COMPILE, ROCM / "lib/libhiprtc.so", rocm.code)
    assert result.returncode == 0, result.stderr
    table = run("readelf", "--debug-dump=decodedline", rocm.code).stdout
    rocm.hot_offset = int(re.findall(rf"add.hip +{HOT_LINE} +(0x\w+)", table)[0], 16)
    return rocm


@pytest.fixture
def play(rocm, tmp_path):
    def play(steps, settings="", **options):
        options = {"SDK_DOUBLE_PC": rocm.hot_offset, **options}
        return rocm.play(tmp_path, steps, settings=f"--gpu-pc-sampling {settings}", **options)

    return play


def row(stall, samples, period_ns, device=0):
    """The double's GPU has 8 compute units at 2,048 MHz."""
    return ("add(int*)", "add.hip", HOT_LINE, stall, device, samples, samples * period_ns // 8)


@pytest.mark.parametrize(
    ("fault", "rows"),
    [
        ("", [row("issued", 5, 512_000), row("waitcnt", 15, 512_000)]),
        ("overtaken", [row("issued", 5, 32_000), row("waitcnt", 15, 32_000)]),
        ("host-trap", [row(None, 20, 1_024_000)]),
    ],
)
def test_samples_have_their_kernel_line_and_stall(play, fault, rows):
    trace = play("prepare launch:5 sync", SDK_DOUBLE_FAULTS=fault)
    assert trace.sql(ROWS) == rows and not troubles(trace)


def test_an_instruction_with_no_line_has_none(play):
    trace = play("prepare launch:1 sync", SDK_DOUBLE_PC=1 << 24)
    assert {found[:3] for found in trace.sql(ROWS)} == {("add(int*)", None, None)}


def test_each_visible_device_is_sampled(play):
    variables = {"STAND_IN_GPUS": 3, "SDK_DOUBLE_HIDDEN": 1, "SDK_DOUBLE_FAULTS": "host-trap"}
    trace = play("prepare:0 launch:1 prepare:1 launch:2", **variables)
    assert trace.sql(ROWS) == [row(None, 4, 1_024_000, 1), row(None, 8, 1_024_000, 2)] and not troubles(trace)


def test_samples_go_by_the_gate_at_their_launch_and_outlast_a_kill(play):
    steps = "prepare launch:3 start launch:2 stop launch:4 sleep:1500 kill"
    trace = play(steps, settings="--start off", status=-signal.SIGKILL)
    assert trace.value("select sum(events) from samples where device is not null") == 8


@pytest.mark.parametrize(
    ("fault", "code", "cause"),
    [
        ("no-sampler", "gpu_pc_sampling_unavailable", "gfx90a or its driver has no PC sampling"),
        ("old-driver", "gpu_pc_sampling_unavailable", "INCOMPATIBLE_KERNEL"),
        ("invalid-samples", "gpu_samples_lost", "not valid"),
        ("samples-astray", "gpu_samples_lost", "another agent"),
    ],
)
def test_a_fault_gives_a_diagnostic_and_tracing_goes_on(play, fault, code, cause):
    trace = play("prepare launch:2 sync", SDK_DOUBLE_FAULTS=fault, STAND_IN_GPUS=2)
    assert not trace.sql(ROWS) and trace.value("select count(*) from gpu") == 2
    assert troubles(trace) == {code: 8 if code == "gpu_samples_lost" else None}
    assert cause in trace.value(f"select min(message) from diagnostics where code = '{code}'")
