"""`export --format rocprof-csv` and `rocpd`."""

import json
import statistics

import pytest
from harness import assert_refused, wakeline
from rocprof_kit import ask, cells, files_in, table
from synthetic import ORIGIN, START, event, image, sample, span, write_part, write_trace

SHAPE = json.dumps({"grid": [4, 3, 2], "block": [32, 2, 1], "registers": 16, "shared_memory": 256})
OTHER = {"process": 2, "pid": 200, "tid": 200}
AWKWARD = ["=1+1", "a;@b", "'-x", 'say "hi", twice\nover', "x'); drop table rocpd_string; --"]


def work(start, length, name, kind="kernel", **columns):
    return span(start, length, **{"kind": kind, "name": name, "device": 1, "stream": 7, **columns})


def reading(time, value, correlation, **columns):
    own = {"name": "WAVES", "scope": "kernel", "value": value, "correlation": correlation}
    return {**ORIGIN, **event(time), **own, **columns}


@pytest.fixture
def trace(tmp_path):
    return write_trace(
        tmp_path / "trace",
        processes=[image(0, 9000, command="app"), image(5, 9000, process=2, pid=200, parent=1, rank=1)],
        calls=[
            span(10, 5, api="cuda", name="cudaLaunchKernel", correlation=1),
            span(20, 5, api="hip", name="hipGraphLaunch", correlation=2),
            span(30, 9, api="hip", name="hipMalloc"),
            span(40, 1, api="hsa", name="hsa_amd_memory_fill"),
            span(50, 2, api="nccl", name="ncclAllReduce"),
            span(60, 3, api="pthread", name="pthread_join"),
        ],
        gpu=[
            work(300, 40, "add(int*)", correlation=2),
            work(100, 10, "add(int*)", correlation=1, args=SHAPE, region="solve"),
            work(200, 100, "add(int*)", correlation=2),
            work(400, 7, "host to device", "copy", bytes=64, correlation=3),
            work(500, 8, "peer to peer", "copy", bytes=8, args='{"from_device":0,"to_device":2}'),
            work(600, 9, "fill", "fill", bytes=32, correlation=4),
            work(5000, 50, "scale", correlation=1, **OTHER),
        ],
        counters=[
            reading(100, 1.0, 1, dimensions='{"XCC":0}'),
            reading(100, 2.0, 1, dimensions='{"XCC":1}'),
            reading(200, 0.25, 2),
            reading(300, 30.0, 2),
            reading(0, 99.0, None, dimensions='{"over":"total"}'),
            reading(0, 99.0, None, scope="device"),
        ],
        samples=[sample(101, 5, None, device=1, correlation=1, stall="wait", events=3, file="a.cu", line=9)],
        regions=[span(1, 900, source="nvtx", name="solve"), span(2, 0, source="roctx", name="here")],
    )


def export(trace, form, path, *flags):
    result = wakeline("export", trace.path, "--format", form, "-o", path, *flags)
    assert result.returncode == 0, result.stderr
    return path


def test_each_process_has_its_tables(trace, tmp_path):
    out = export(trace, "rocprof-csv", tmp_path / "new/out")
    assert [name for name in files_in(out) if name.startswith("200")] == [
        f"200_{name}.csv" for name in ("agent_info", "domain_stats", "kernel_stats", "kernel_trace")
    ]
    header, first, *_ = (out / "100_kernel_trace.csv").read_text().splitlines()
    assert header.startswith('"Kind","Agent_Id","Queue_Id","Stream_Id","Thread_Id","Dispatch_Id"')
    assert first == (
        f'"KERNEL_DISPATCH","Agent 2",7,7,100,1,1,"add(int*)",1,{START + 100},{START + 110},'
        "256,,16,,,32,2,1,128,6,2"
    )
    assert cells(
        table(out, "100_memory_copy_trace.csv"), "Direction", "Source_Agent_Id", "Destination_Agent_Id"
    ) == [
        ("MEMORY_COPY_HOST_TO_DEVICE", "Agent 0", "Agent 2"),
        ("MEMORY_COPY_DEVICE_TO_DEVICE", "Agent 1", "Agent 3"),
    ]
    assert cells(table(out, "100_agent_info.csv"), "Agent_Type") == ["CPU", "GPU", "GPU", "GPU"]
    calls = [
        row for api in ("hip", "hsa", "rccl", "marker") for row in table(out, f"100_{api}_api_trace.csv")
    ]
    assert cells(calls, "Domain", "Function") == [
        *[("HIP_RUNTIME_API", name) for name in ("cudaLaunchKernel", "hipGraphLaunch", "hipMalloc")],
        ("HSA_AMD_EXT_API", "hsa_amd_memory_fill"),
        ("RCCL_API", "ncclAllReduce"),
        *[("MARKER_CORE_API", name) for name in ("solve", "here")],
    ]
    assert len(set(cells(calls, "Correlation_Id"))) == len(calls)
    counted = cells(table(out, "100_counter_collection.csv"), "Dispatch_Id", "Grid_Size", "Counter_Value")
    assert counted == [("1", "1536", "3.000000"), ("2", "", "2.50000000e-01"), ("3", "", "30.000000")]
    sampled = cells(
        table(out, "100_pc_sampling_stochastic.csv"), "Dispatch_Id", "Instruction_Comment", "Stall_Reason"
    )
    assert sampled == [("1", "a.cu:9", "wait")] * 3
    deviation = f"{statistics.stdev([10, 100, 40]):.6f}"
    [stats] = table(out, "100_kernel_stats.csv")
    assert list(stats.values()) == ["add(int*)", "3", "150", "50.000000", "100.00", "10", "100", deviation]
    domains = dict(cells(table(out, "100_domain_stats.csv"), "Name", "TotalDurationNs"))
    assert (domains["MEMORY_COPY"], domains["MEMORY_FILL"], domains["HIP_API"]) == ("15", "9", "19")


def test_the_database_has_every_process_and_every_view_works(trace, tmp_path):
    out = export(trace, "rocpd", tmp_path / "out.db")
    for (view,) in ask(out, "select name from sqlite_master where type = 'view'"):
        ask(out, f"select * from {view}")
    assert ask(out, "select value from rocpd_metadata where tag = 'schema_version'") == [("3",)]
    assert ask(out, "select pid, ppid, hostname from processes order by 1") == [
        (100, None, "a"),
        (200, 100, "a"),
    ]
    assert ask(
        out,
        "select pid, name, duration, stream_id, agent_type_index, grid_x, region from kernels order by start",
    ) == [
        (100, "add(int*)", 10, 7, 1, 128, "solve"),
        (100, "add(int*)", 100, 7, 1, None, ""),
        (100, "add(int*)", 40, 7, 1, None, ""),
        (200, "scale", 50, 7, 1, None, ""),
    ]
    assert ask(out, "select name, total_calls, total_duration, percentage from top_kernels") == [
        ("add(int*)", 3, 0.15, 75),
        ("scale", 1, 0.05, 25),
    ]
    assert ask(out, "select src_agent_type, size from memory_copies order by start") == [
        ("CPU", 64),
        ("GPU", 8),
    ]
    assert ask(out, "select dispatch_id, value from counters_collection order by 1") == [
        (1, 3),
        (2, 0.25),
        (3, 30),
    ]
    markers = "select name, duration from regions_and_samples where category like 'MARKER%' order by start"
    assert ask(out, markers) == [("solve", 900), ("here", 0)]
    launches = "select regions.name, count(*) from regions join kernels using (pid, stack_id) group by 1"
    assert ask(out, launches) == [("cudaLaunchKernel", 1), ("hipGraphLaunch", 2)]


def test_a_window_keeps_the_numbers_of_its_kernels(trace, tmp_path):
    out = export(trace, "rocprof-csv", tmp_path / "out", "--from", "310ns", "--to", "390ns")
    assert cells(table(out, "*_counter_collection.csv"), "Dispatch_Id", "Counter_Value") == [
        ("3", "30.000000")
    ]


def test_names_stay_text(tmp_path):
    trace = write_trace(tmp_path / "trace", gpu=[work(at, 1, name) for at, name in enumerate(AWKWARD)])
    out = export(trace, "rocprof-csv", tmp_path / "out")
    inert = ["'=1+1", "a;'@b", "''-x", AWKWARD[3], "x'); drop table rocpd_string;' --"]
    assert cells(table(out, "*_kernel_trace.csv"), "Kernel_Name") == inert
    assert sorted(cells(table(out, "*_kernel_stats.csv"), "Name")) == sorted(inert)
    database = export(trace, "rocpd", tmp_path / "out.db")
    assert ask(database, "select name from kernels order by start") == [(name,) for name in AWKWARD]


def test_programs_that_shared_a_pid_lose_nothing(tmp_path):
    trace = write_trace(tmp_path / "trace", gpu=[work(1, 1, "first"), work(2, 1, "second", process=2)])
    out = export(trace, "rocprof-csv", tmp_path / "out")
    assert [cells(table(out, f"{name}_kernel_stats.csv"), "Name") for name in ("100", "100-2")] == [
        ["first"],
        ["second"],
    ]
    database = export(trace, "rocpd", tmp_path / "out.db")
    assert ask(database, "select pid, tid, name from kernels order by start") == [
        (100, 100, "first"),
        (100, 100, "second"),
    ]


def test_each_host_has_a_folder(trace, tmp_path):
    write_part(trace.path / "gpu/b-000000.parquet", [work(1, 1, "far", host="b", process=3)])
    out = export(trace, "rocprof-csv", tmp_path / "out")
    assert cells(table(out, "b/100_kernel_trace.csv"), "Kernel_Name") == ["far"]
    assert len(table(out, "a/100_kernel_trace.csv")) == 3


def test_only_force_replaces_and_only_an_earlier_export(trace, tmp_path):
    out, database = export(trace, "rocprof-csv", tmp_path / "out"), export(trace, "rocpd", tmp_path / "a.db")
    (out / "my_kernel_trace.csv").touch()
    for form, path in ("rocprof-csv", out), ("rocpd", database):
        assert_refused(wakeline("export", trace.path, "--format", form, "-o", path), "--force")
        export(trace, form, path, "--force", "--from", "4us")
    assert {name.split("_")[0] for name in files_in(out)} == {"200", "my"}
    assert ask(database, "select name from kernels") == [("scale",)]
    assert_refused(
        wakeline("export", trace.path, "--format", "rocprof-csv", "-o", database), "a folder is needed"
    )


def test_a_failure_leaves_nothing(trace, tmp_path):
    (tmp_path / "out/200_kernel_trace.csv").mkdir(parents=True)
    result = wakeline("export", trace.path, "--format", "rocprof-csv", "-o", tmp_path / "out", "--force")
    assert_refused(result, "200_kernel_trace.csv")
    assert not files_in(tmp_path / "out")
