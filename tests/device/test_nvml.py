"""Telemetry and device numbers on a real GPU, against `nvidia-smi`."""

import os

from harness import record, run
from nvidia_kit import compile_cuda, needs_gpu

pytestmark = needs_gpu


def test_telemetry_agrees_with_nvidia_smi(tmp_path):
    query = ["--query-gpu=index,uuid,memory.total,clocks.max.sm,clocks.mem", "--format=csv,noheader,nounits"]
    index, uuid, *figures = run("nvidia-smi", *query).stdout.splitlines()[-1].split(", ")
    mebibytes, top_megahertz, memory_megahertz = map(float, figures)
    program = compile_cuda("hot_line", tmp_path, "-lcuda")
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": uuid[:12]}
    trace = record(tmp_path, "sh", "-c", f"{program} && sleep 1", env=environment)

    where = "from counters where scope = 'device'"
    highest = dict(trace.sql(f"select name, max(value) {where} group by 1"))
    [(readings, watts)] = trace.sql(
        f"select count(*), sum(value) / sum(dur_ns) * 1e9 {where} and name = 'gpu.energy'"
    )
    print(f"highest: {highest}; {readings} readings of energy, which give {watts} W")
    assert trace.sql(f"select device {where} union select device from gpu") == [(int(index),)]
    assert 0 <= highest["gpu.utilization"] <= 100 and 10 < highest["gpu.temperature"] < 110
    assert 1 << 20 < highest["gpu.memory_used"] <= mebibytes * (1 << 20)
    assert 100e6 < highest["gpu.compute_clock"] <= top_megahertz * 1e6
    assert highest["gpu.memory_clock"] >= memory_megahertz * 1e6
    assert highest["gpu.throttled"] in (0, 1)
    assert readings >= 3 and 0.2 < watts / highest["gpu.power"] < 3
