"""OpenMP's target offload on a real AMD GPU, which uses HSA without HIP."""

import shutil

import pytest
from amd_kit import needs_card, troubles
from harness import record, run

pytestmark = [needs_card, pytest.mark.skipif(not shutil.which("amdclang"), reason="needs amdclang")]

SOURCE = """
#include <stdio.h>
enum { CELLS = 1 << 22 };
static int cells[CELLS];
int main(void) {
    for (int round = 0; round < 5; round++) {
#pragma omp target teams distribute parallel for map(tofrom : cells)
        for (int i = 0; i < CELLS; i++) cells[i]++;
    }
    printf("%d\\n", cells[CELLS - 1]);
}
"""


def test_results_are_unchanged_and_work_is_recorded(tmp_path):
    program = tmp_path / "offload"
    result = run(
        "amdclang", "-xc", "-O2", "-fopenmp", "--offload-arch=native", "-", "-o", program, input=SOURCE
    )
    assert result.returncode == 0, result.stderr
    trace = record(tmp_path, "env", "OMP_TARGET_OFFLOAD=mandatory", program)
    assert trace.result.stdout == "5\n"
    assert (
        trace.value("select count(*) from gpu where kind = 'kernel' and name like '%omp_offloading%main%'")
        == 5
    )
    assert trace.value("select count(*) from calls where api = 'hsa' and op = 'wait'") > 0
    assert not troubles(trace)
