"""Counters of a known amount of work, on a real AMD GPU."""

import pytest
from amd_kit import needs_card
from harness import record, run, wakeline

pytestmark = needs_card

LAUNCHES, THREADS = 5, 4096 * 256
SOURCE = f"""#include <hip/hip_runtime.h>
#include <stdio.h>
__global__ void touch(float *cells) {{ cells[blockIdx.x * 256 + threadIdx.x] += 1; }}
int main() {{
    float *cells;
    int wave;
    if (hipMalloc(&cells, 4 * {THREADS})) return 1;
    if (hipDeviceGetAttribute(&wave, hipDeviceAttributeWarpSize, 0)) return 1;
    for (int i = 0; i < {LAUNCHES}; i++) touch<<<{THREADS} / 256, 256>>>(cells);
    printf("%d", wave);
    return hipDeviceSynchronize();
}}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if "SQ_WAVES" not in wakeline("list", "counters", "--gpu").stdout:
        pytest.skip("needs rocprofiler-sdk 1.x")
    folder = tmp_path_factory.mktemp("counting")
    (folder / "touch.hip").write_text(SOURCE)
    result = run("hipcc", "-O2", "touch.hip", "-o", "touch", cwd=folder)
    assert result.returncode == 0, result.stderr
    return folder / "touch"


@pytest.mark.parametrize("mode", ["device", "kernel"])
def test_every_wave_is_counted(program, tmp_path, mode):
    settings = [
        "--gpu-counter-mode",
        mode,
        "--derive",
        "waves=reduce(SQ_WAVES,sum)",
        "--gpu-counters",
        "SQ_WAVES_sum",
    ]
    trace = record(tmp_path, program, settings=settings)
    refusals = trace.sql("select message from diagnostics where code like 'gpu_counters_%'")
    if "CAP_PERFMON" in str(refusals):
        pytest.skip("needs CAP_PERFMON")
    assert not refusals
    expected = LAUNCHES * THREADS / int(run(program).stdout)
    for name in ("SQ_WAVES", "SQ_WAVES_sum", "waves"):
        not_total = "coalesce(dimensions, '') not like '%total%'"
        counted = trace.value(f"select sum(value) from counters where name = '{name}' and {not_total}")
        assert counted == pytest.approx(expected, rel=0.02), name


def test_ratios_are_percentages(program, tmp_path):
    trace = record(
        tmp_path, program, settings=["--gpu-counters", "gpu.compute_busy", "--gpu-counter-mode", "kernel"]
    )
    values = trace.sql(
        "select value from counters join gpu using (process, correlation) where scope = 'kernel'"
    )
    assert len(values) == LAUNCHES and all(0 < value <= 100 for (value,) in values)
