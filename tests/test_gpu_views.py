"""A GPU's work, samples and counters in `report` and in the exports."""

import duckdb
from harness import report, wakeline
from synthetic import START, sample, span, write_trace
from test_counter_views import MS, OTHER, drawn, figures, lines, reading, two_processes
from test_export import export, load
from test_report import listed, ns

NO_PROCESS = {"process": None, "pid": None}


def kernel(start, duration, name="k", **columns):
    return span(start, duration, **{"kind": "kernel", "name": name, "device": 0, **columns})


def stalled(weight, line, stall):
    place = {"file": "/src/a.cu", "line": line, "device": 0, "tid": None}
    return sample(0, weight, "running", "step", "helper", stall=stall, events=weight // 10, **place)


def of_device(name, value, device=0, **columns):
    return reading(name, value, scope="device", device=device, **NO_PROCESS, **columns)


def of_kernel(name, value, correlation, **columns):
    return reading(name, value, scope="kernel", device=0, correlation=correlation, **columns)


def test_time_by_region_and_site_and_peak_memory(tmp_path):
    site = {"site": "forward", "site_file": "/src/net.c", "site_line": 8}
    work = [kernel(0, 30, region="step", **site), kernel(30, 20, region="step"), kernel(90, 10, **site)]
    levels = [(1024, 0, {}), (4096, 0, {}), (0, 0, {}), (2048, 0, OTHER), (512, 1, {})]
    memory = [
        reading("gpu.memory_allocated", size, kind="level", unit="bytes", device=device, **owner)
        for size, device, owner in levels
    ]
    trace = two_processes(tmp_path, gpu=work, counters=memory)
    found = report(trace)
    assert listed(found["gpu_regions"], "name") == {("step", 2, 50), (None, 1, 10)}
    assert listed(found["gpu_sites"], "function", "line") == {("forward", 8, 2, 40), (None, None, 1, 20)}
    assert [(gpu["busy_share"], gpu["peak_bytes"]) for gpu in found["devices"]] == [(0.6, 4096), (0, 512)]
    assert found["counters"]["job"] == []
    text = "\n".join(lines(trace))
    for line in ["60% 40 ns 4.00 KiB 0", "2 25 ns - step", "1 10 ns - (none)", "2 20 ns - forward (net.c:8)"]:
        assert line in text


def test_hottest_lines_have_their_stalls(tmp_path):
    rows = [stalled(400, 12, "memory"), stalled(200, 12, "memory"), stalled(200, 12, "math")]
    trace = write_trace(tmp_path, samples=[*rows, stalled(200, 30, "wait"), sample(0, 70, "running", "main")])
    hot = report(trace)["gpu_lines"]
    assert listed(hot, "function", "line") == {("helper", 12, 80, 800), ("helper", 30, 20, 200)}
    stalls = [(entry["stall"], ns(entry["time_s"])) for entry in hot["top"][0]["stalls"]]
    assert stalls == [("memory", 600), ("math", 200)]
    assert any(line.endswith("80% memory 75%, math 25% helper (a.cu:12)") for line in lines(trace))


def test_gpu_samples_change_nothing_of_the_cpus(tmp_path):
    def views(name, samples):
        trace = write_trace(tmp_path / name, settings={"sample-on": "faults"}, samples=samples)
        found, files = report(trace), []
        for form in ["folded", "pprof", "perfetto"]:
            path = tmp_path / f"{name}.{form}"
            assert wakeline("export", trace.path, "--format", form, "-o", path).returncode == 0
            files.append(path.read_bytes())
        return found["states"], found["functions"], found["counters"], files

    cpu = [sample(0, 70, "running", "main", counter="faults", events=5)]
    assert views("both", [*cpu, stalled(400, 12, "memory")]) == views("cpu", cpu)


def test_counts_are_summed_and_the_rest_averaged(tmp_path):
    work = [kernel(0, 9, "a", correlation=1), kernel(10, 9, "a", correlation=2)]
    work += [
        kernel(0, 9, "b", correlation=1, **OTHER),
        *(kernel(20, 9, name, correlation=3) for name in "ab"),
    ]
    rows = [of_kernel("inst", 10, 1), of_kernel("inst", 5, 2), of_kernel("inst", 7, 1, **OTHER)]
    rows += [
        of_kernel("inst", 1, 3),
        of_kernel("ipc", 1, 1, kind="derived"),
        of_kernel("ipc", 2, 2, kind="derived"),
    ]
    rows += [of_device("gpu.power", watts, kind="level", unit="W") for watts in [100, 300, None]]
    rows += [of_device("read", 4), of_device("read", 6), of_device("read", 1, device=1)]
    trace = two_processes(tmp_path, gpu=work, counters=rows)
    found = report(trace)["counters"]
    assert figures(found["kernels"], "name", "value") == {
        ("a", "inst"): (15,),
        ("a", "ipc"): (1.5,),
        ("b", "inst"): (7,),
        (None, "inst"): (1,),
    }
    assert figures(found["devices"], "device", "value", "max") == {
        (0, "gpu.power"): (200, 300),
        (0, "read"): (10, 6),
        (1, "read"): (1, 1),
    }
    assert {"15 1.50 a", "7 - b", "10 1 sum read", "200 W+? - mean gpu.power"} <= set(lines(trace))


def test_a_level_counts_for_as_long_as_it_stands(tmp_path):
    def level(name, unit, *changes):
        common = {"kind": "level", "scope": "device", "device": 0, "unit": unit}
        return [reading(name, value, seconds * 10**9, **common) for seconds, value in changes]

    rows = level("gpu.utilization", "percent", (0, 100), (8, 0), (9, 20), (10, 0))
    rows += level("hot", "boolean", (0, 0), (6, 1)) + level("capped", "boolean", (0, 0))
    shown = lines(write_trace(tmp_path, counters=rows))
    assert {"82% mean gpu.utilization", "40% of the time mean hot"} <= set(shown)
    assert not [line for line in shown if "capped" in line]


def test_more_kernel_readings_than_are_held_at_once(tmp_path):
    launches = "1::bigint as process, n as correlation from range(30000) launches(n)"
    work = duckdb.sql(f"select 'kernel' as kind, 'k' || n % 2 as name, {launches}").to_arrow_table()
    rows = duckdb.sql(
        f"""select 'kernel' as scope, 'count' as kind, 'c' || c as name, (n % 2 + 1)::double as value,
            {launches}, range(10) counters(c)"""
    ).to_arrow_table()
    found = report(write_trace(tmp_path, gpu=work, counters=rows))["counters"]["kernels"]
    expected = {(f"k{odd}", f"c{counter}"): (15_000 * (odd + 1),) for odd in (0, 1) for counter in range(10)}
    assert figures(found, "name", "value") == expected


def test_perfetto_draws_devices_and_labels_kernels(tmp_path):
    work = [kernel(0, 9, correlation=1, region="step"), kernel(0, 9, correlation=2, stream=2)]
    rows = [of_device("read", 8, device=device, unit="bytes") for device in (0, 1)]
    rows += [
        of_device("gpu.power", 90, time=5 * MS, kind="level", unit="W"),
        of_kernel("inst", 10, 1, time=3),
    ]
    trace = two_processes(tmp_path, gpu=work, counters=rows)
    assert drawn(trace)[0] == {
        ("read on GPU 0", "bytes/s", "host a"): [(0, 80), (100, 0)],
        ("read on GPU 1", "bytes/s", "host a"): [(0, 80), (100, 0)],
        ("gpu.power on GPU 0", "W", "host a"): [(5, 90)],
    }
    [arguments] = load(
        export(trace, "--force"),
        f"""select extract_arg(arg_set_id, 'debug.correlation') as launch, ts - {START} as time,
            extract_arg(arg_set_id, 'debug.region') as region, extract_arg(arg_set_id, 'debug.inst') as inst
            from slice order by 1""",
    )
    assert list(arguments) == [(1, 0, "step", 10), (2, 0, None, None)]
