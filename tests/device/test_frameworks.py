"""Programs of the common frameworks on a real GPU: the same results, and honest timestamps."""

import importlib.util
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import record, run
from nvidia_kit import SOURCES, STRICT, needs_gpu

pytestmark = needs_gpu


def case(package, command, kernels):
    needs = pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"needs {package}")
    return pytest.param(command, kernels, marks=needs, id=command)


@pytest.mark.parametrize(
    ("command", "kernels"),
    [
        case("torch", "pytorch.py compile", "name like 'triton%' and region = 'step'"),
        case("torch", "pytorch.py eager", "name like '%Gelu%' and region = 'step'"),
        case("torch", "pytorch.py graph", "name like '%Gelu%' and region = 'step' and args like '%node%'"),
        case("triton", "triton_add.py", "name = 'add_index'"),
        case("jax", "jax_map.py", "name like '%fusion%'"),
        case("cupy", "cupy_streams.py", "name = 'square' and tid != pid"),
    ],
)
def test_results_and_timestamps(tmp_path, command, kernels):
    script, *arguments = command.split()
    command = [sys.executable, SOURCES / "frameworks" / script, *arguments]

    def environment(cache):
        caches = {f"{name}_CACHE_DIR": str(tmp_path / cache) for name in ("TORCHINDUCTOR", "TRITON", "CUPY")}
        frugal = {
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "TORCHINDUCTOR_COMPILE_THREADS": "2",
            "OMP_NUM_THREADS": "1",
        }
        return {**os.environ, **caches, **frugal}

    with ThreadPoolExecutor() as pool:
        untraced = pool.submit(run, *command, env=environment("plain"))
        trace = record(tmp_path, *command, settings=STRICT, env=environment("recorded"))
    assert untraced.result().stdout == trace.result.stdout != ""
    assert trace.value(f"select count(*) from gpu where kind = 'kernel' and {kernels}") >= 200
    assert not trace.sql("select message from diagnostics where severity = 'loss' or code like '%cuda%'")

    [(work, paired, soonest, moved)] = trace.sql(
        """select count(*), count(calls.name), min(gpu.start_ns - calls.start_ns), count_if(shift_ns != 0)
           from gpu left join calls using (process, correlation, tid)"""
    )
    print(f"{work} pieces of work, {moved} moved; the soonest began {soonest} ns after its launch")
    assert work == paired and soonest >= 0 and moved == 0
