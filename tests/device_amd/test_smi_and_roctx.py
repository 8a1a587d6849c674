"""Telemetry on a real AMD GPU, and AMD's own roctx libraries."""

import json
import os
import sys
from pathlib import Path

import pytest
from amd_kit import needs_card
from harness import record, wakeline

pytestmark = needs_card


def test_telemetry_is_plausible(tmp_path):
    devices = json.loads(wakeline("list", "devices", "--json").stdout)
    memory = {gpu["index"]: gpu["memory_bytes"] for gpu in devices if gpu["kind"] == "gpu"}
    trace = record(tmp_path, "sleep", "5")
    rows = trace.sql("select device, name, value from counters where scope = 'device' and kind = 'level'")
    assert {"gpu.memory_used", "gpu.power", "gpu.temperature"} <= {name for _, name, _ in rows}
    ranges = {"gpu.utilization": (0, 100), "gpu.power": (1, 2000), "gpu.temperature": (5, 120)}
    ranges |= {"gpu.compute_clock": (0, 5e9), "gpu.memory_clock": (1e7, 5e9)}
    for device, name, value in rows:
        least, most = ranges.get(name, (0, memory[device]))
        assert least <= value <= most, (device, name)


@pytest.mark.parametrize("name", ["libroctx64.so", "librocprofiler-sdk-roctx.so"])
def test_the_real_roctx(name, tmp_path):
    library = Path(os.environ.get("ROCM_PATH", "/opt/rocm")) / "lib" / name
    if not library.exists():
        pytest.skip(f"needs {library}")
    script = """if True:
        import ctypes, sys
        roctx = ctypes.CDLL(sys.argv[1])
        roctx.roctxRangePushA(b"nested"); started = roctx.roctxRangeStartA(b"started")
        roctx.roctxMarkA(b"mark"); roctx.roctxRangePop(); roctx.roctxRangeStop(ctypes.c_uint64(started))"""
    trace = record(tmp_path, sys.executable, "-c", script, library)
    rows = trace.sql("select name from regions where source = 'roctx' and finished order by start_ns")
    assert rows == [("nested",), ("started",), ("mark",)]
