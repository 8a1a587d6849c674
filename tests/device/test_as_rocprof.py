"""`wakeline as rocprofv3` and `as rocprof` on a real NVIDIA GPU."""

import pytest
from harness import wakeline
from nvidia_kit import compile_cuda, needs_gpu
from rocprof_kit import ask, cells, table

pytestmark = [needs_gpu, pytest.mark.alone]


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    return compile_cuda("counted", tmp_path_factory.mktemp("counted"))


@pytest.fixture
def stand_in(counted, tmp_path):
    def stand_in(line):
        result = wakeline("as", *line.split(), counted, "launches", cwd=tmp_path)
        assert (result.returncode, result.stdout) == (0, "sum 11\n"), result.stderr

    return stand_in


def test_rocprofv3_traces(stand_in, tmp_path):
    stand_in("rocprofv3 --sys-trace --stats -T -o a --")
    kernels = cells(table(tmp_path, "a_kernel_trace.csv"), "Kernel_Name", "Grid_Size_X")
    assert kernels == [
        ("add", "25600"),
        ("add", "51200"),
        ("add", "76800"),
        ("in_graph", "32"),
        ("add", "102400"),
    ]
    assert dict(cells(table(tmp_path, "a_hip_api_stats.csv"), "Name", "Calls"))["cudaStreamCreate"] == "1"
    copies = ask(tmp_path / "a_results.db", "select name, size from memory_copies")
    assert copies == [("MEMORY_COPY_DEVICE_TO_HOST", 4)]


def test_rocprofv3_counts_the_chosen_launches(stand_in, tmp_path):
    stand_in(
        "rocprofv3 --pmc gpu.instructions --kernel-include-regex add --kernel-iteration-range 2-3 -o a --"
    )
    second, third = map(float, cells(table(tmp_path, "a_counter_collection.csv"), "Counter_Value"))
    assert 0 < second < third


def test_rocprof_traces(stand_in, tmp_path):
    stand_in("rocprof --hip-trace --basenames on")
    assert dict(cells(table(tmp_path, "results.stats.csv"), "Name", "Calls")) == {"add": "4", "in_graph": "1"}
