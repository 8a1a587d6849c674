"""`list counters`, `list devices` and `doctor` must say what a run then finds."""

import json
import os
from pathlib import Path

import pytest
from harness import WAKELINE, record, run, wakeline
from samplers import REFUSED, prefix


def listed(topic, *before):
    return json.loads(run(*before, WAKELINE, "list", topic, "--json").stdout)


def test_the_counters_that_are_listed_are_those_that_get_rows(tmp_path):
    entries = {entry["name"]: entry for entry in listed("counters", *prefix("perf"))}
    names = ["page-faults", "task-clock", "context-switches", "cycles", "PAPI_TOT_INS", "PAPI_L1_DCM"]
    trace = record(tmp_path, "sleep", "0.3", settings=["--counters", " ".join(names)])
    recorded = {name for (name,) in trace.sql("select distinct name from counters")}
    warnings = str(trace.sql("select message from diagnostics where code = 'counter_unavailable'"))
    for name in [*names, "process.rss", "host.memory_used"]:
        entry = entries[name]
        assert entry["available"] == (name in recorded) == (entry["problem"] is None), name
        assert (f"count {name}:" in warnings) != entry["available"]
    assert entries["task-clock"]["available"] and entries["task-clock"]["unit"] == "ns"

    absent = next(name for name, entry in entries.items() if not entry["available"] and "PAPI" in name)
    assert absent not in wakeline("list", "counters").stdout.split()
    assert absent in wakeline("list", "counters", "--all").stdout.split()


def test_no_counter_is_listed_where_perf_event_is_refused():
    entries = [entry for entry in listed("counters", *prefix("ptrace")) if entry["family"] != "telemetry"]
    assert len(entries) > 100 and not any(entry["available"] for entry in entries)
    assert "seccomp" in next(entry["problem"] for entry in entries if entry["name"] == "page-faults")


def test_devices_hold_every_cpu_and_node():
    devices = listed("devices")
    cpus = [cpu for device in devices if device["kind"] == "cpu" for cpu in device["cpus"]]
    assert len(cpus) == os.cpu_count() and os.sched_getaffinity(0) <= set(cpus)
    nodes = [device for device in devices if device["kind"] == "numa"]
    assert len(nodes) == len(list(Path("/sys/devices/system/node").glob("node[0-9]*")))
    if nodes:
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        assert sum(node["memory_bytes"] for node in nodes) == pytest.approx(memory, rel=0.1)
    assert "cpu" in wakeline("list", "devices").stdout.split()


@pytest.mark.parametrize("sampler", REFUSED)
def test_doctor_tries_each_source_and_gives_a_fix(sampler):
    result = run(*prefix(sampler), WAKELINE, "doctor")
    assert result.returncode == 0, result.stderr
    lines = result.stdout.splitlines()
    works = lambda what: any(line.startswith(f"ok       {what}") for line in lines)  # noqa: E731
    assert works("stack samples through perf_event") == works("software counters") == (sampler == "perf")
    assert works("stack samples through ptrace") == (sampler == "ptrace")
    assert works("stacks of blocked") == (sampler != "states-only")
    assert works("telemetry")
    assert all(
        "hint: " in lines[number + 1] for number, line in enumerate(lines) if line.startswith("missing")
    )
