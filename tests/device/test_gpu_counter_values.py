"""`--gpu-counters` on a real GPU, against known amounts of work and against ncu."""

import csv
import json

import pytest
from harness import needs, record, run, wakeline
from nvidia_kit import compile_cuda, needs_gpu

pytestmark = [needs_gpu, pytest.mark.alone]

PORTABLE = "gpu.dram_read_bytes,gpu.dram_write_bytes,gpu.instructions,gpu.occupancy,gpu.compute_busy"


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    return compile_cuda("counted", tmp_path_factory.mktemp("counted"))


def messages(trace):
    return [message for (message,) in trace.sql("select message from diagnostics where severity != 'info'")]


def test_100_copies_of_a_gibibyte(counted, tmp_path):
    trace = record(tmp_path, counted, "copies", settings=["--gpu-counters", PORTABLE, "--interval", "5ms"])
    assert not messages(trace)
    rows = trace.sql("select name, sum(value), max(value) from counters where scope = 'device' group by 1")
    total, peak = ({row[0]: row[column] for row in rows} for column in (1, 2))
    read, written = (total[f"gpu.dram_{way}_bytes"] / 2**30 for way in ("read", "write"))
    [(first, last)] = trace.sql("select min(start_ns), max(start_ns + dur_ns) from gpu where kind = 'kernel'")
    [(busy_from, busy_to)] = trace.sql(
        """select min(time_ns), max(time_ns + dur_ns) from counters
           where name = 'gpu.dram_read_bytes' and value > 1e9"""
    )
    print(
        f"device mode: read {read:.3f} GiB and wrote {written:.3f} GiB of 100, "
        f"in {total['gpu.instructions']:.4g} instructions; "
        f"at most {peak['gpu.compute_busy']:.1f}% busy and {peak['gpu.occupancy']:.1f}% occupied; "
        f"5 ms rows begin {(busy_from - first) / 1e6:+.1f} ms "
        f"and end {(busy_to - last) / 1e6:+.1f} ms from the kernels"
    )
    assert read == pytest.approx(100, rel=0.01) and written == pytest.approx(100, rel=0.05)
    assert 5 < total["gpu.instructions"] / (100 * 2**30 / 16 / 32) < 30
    assert 80 < peak["gpu.compute_busy"] < 101 and 30 < peak["gpu.occupancy"] < 101
    assert abs(busy_from - first) < 10e6 and abs(busy_to - last) < 10e6


@needs("ncu")
def test_instructions_equal_ncus_though_kernels_are_replayed(counted, tmp_path):
    settings = ["--gpu-counters", f"{PORTABLE},sm__throughput", "--gpu-counter-mode", "kernel"]
    trace = record(tmp_path, counted, "launches", settings=settings)
    rows = trace.sql(
        """select value, counters.dur_ns, gpu.name, gpu.dur_ns
           from counters left join gpu using (process, correlation)
           where counters.name = 'gpu.instructions' order by correlation"""
    )
    flags = "--clock-control none --cache-control none --metrics sm__inst_executed.sum -k add --csv"
    report = run("ncu", *flags.split(), counted, "launches")
    theirs = [
        float(line[-1].replace(",", ""))
        for line in csv.reader(report.stdout.splitlines())
        if "sm__inst_executed.sum" in line
    ]
    print(f"kernel mode: instructions, ns, kernel and its traced ns {rows}; ncu's instructions {theirs}")
    assert trace.result.stdout == "sum 11\n"
    assert len(theirs) == 4, report.stdout + report.stderr
    assert [value for value, *_ in rows] == theirs, messages(trace)
    assert [name for _, _, name, _ in rows] == ["add(int*, int)"] * 4
    traced = trace.sql("select kind, name from gpu where name not like 'add%' order by start_ns")
    assert traced == [("fill", "fill"), ("kernel", "in_graph(int*)"), ("copy", "device to host")]
    assert len(messages(trace)) == 2 and all(
        "captured" in text or "graph" in text for text in messages(trace)
    )


def test_list_finds_the_portable_names():
    rows = [
        row for row in json.loads(wakeline("list", "counters", "--json").stdout) if row["family"] == "gpu"
    ]
    assert {row["name"]: row["problem"] for row in rows} == dict.fromkeys(PORTABLE.split(","))
