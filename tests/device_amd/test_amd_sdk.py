"""What only rocprofiler-sdk gives, on a real AMD GPU."""

import json

import pytest
from amd_kit import needs_card, troubles
from harness import record, run

pytestmark = needs_card

HOT_LINE = 5
SOURCE = """#include <hip/hip_runtime.h>
__global__ void spin(float *cells, int rounds) {
    volatile float spilled[512];
    float x = spilled[rounds % 512] = cells[threadIdx.x];
    for (int i = 0; i < rounds; i++) x = x * 1.0001f + 0.5f;
    cells[threadIdx.x] = x + spilled[threadIdx.x];
}
int main() {
    float *cells;
    if (hipMalloc(&cells, 1 << 26)) return 1;
    for (int i = 0; i < 5; i++) spin<<<4096, 256>>>(cells, 1 << 20);
    return hipDeviceSynchronize();
}
"""


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdk")
    (folder / "spin.hip").write_text(SOURCE)
    result = run("hipcc", "-O2", "-g", "spin.hip", "-o", "spin", cwd=folder)
    assert result.returncode == 0, result.stderr
    trace = record(folder, folder / "spin", settings=["--gpu-pc-sampling"])
    messages = trace.value("select string_agg(message, ' ') from diagnostics")
    print(messages)
    if "through rocprofiler-sdk" not in messages:
        pytest.skip("needs rocprofiler-sdk 1.x")
    return trace


def test_kernels_and_their_memory(trace):
    rows = trace.sql("select args, site from gpu where name = 'spin(float*, int)'")
    assert len(rows) == 5 and all(json.loads(args)["scratch_memory"] >= 2048 and site for args, site in rows)
    assert trace.value("select max(value) from counters where name = 'gpu.memory_allocated'") > 1 << 26


def test_samples_find_the_hot_line(trace):
    if "gpu_pc_sampling_unavailable" in troubles(trace):
        pytest.skip("needs a card and a driver with PC sampling")
    query = (
        "select function, line from samples where device is not null group by all order by sum(events) desc"
    )
    assert trace.sql(query)[0] == ("spin(float*, int)", HOT_LINE)
