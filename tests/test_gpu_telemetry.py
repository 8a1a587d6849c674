"""GPU telemetry and device numbers, on stand-ins for a host with several cards."""

import json
import os
import re
import shlex
from contextlib import contextmanager
from ctypes.util import find_library

import pytest
from cuda_stand_ins import build_cards
from harness import ROOT, WAKELINE, Trace, program, record, start, wait_for_death, wait_until, wakeline
from test_cuda_abi import assert_matches_header

DEVICES = "select distinct device from counters where scope = 'device' order by 1"
ENERGY = "select count(*) from counters where name = 'gpu.energy'"


@pytest.fixture(scope="module")
def cards(tmp_path_factory):
    return build_cards(tmp_path_factory.mktemp("cards"))


def host(cards, models, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CUDA_")}
    return {**inherited, "LD_LIBRARY_PATH": str(cards), "STAND_IN_CARDS": models, **variables}


def rows_so_far(trace, query):
    """`query` has the collector write out what it holds."""
    result = wakeline("query", trace.path, query, "--format", "json")
    return [tuple(row.values()) for row in json.loads(result.stdout)] if result.returncode == 0 else []


@contextmanager
def running(folder, environment, *settings, command=("cat",)):
    """A job that lasts as long as the block."""
    trace = Trace(folder / "trace")
    words = ["run", "-q", "-o", trace.path, "--interval", "20ms", *settings, "--", *command]
    with start(WAKELINE, *words, env=environment, cwd=folder) as job:
        yield trace
    assert job.returncode == 0
    wait_until(trace.is_complete, "the trace to be sealed")


def wait_for_rows(trace, condition="name = 'gpu.energy'"):
    wait_until(lambda: rows_so_far(trace, f"select name from counters where {condition}"), condition)


@pytest.mark.parametrize("major", [12, 13])
def test_declarations_match_the_header(major):
    assert_matches_header(major, "nvml.h", ROOT / "crates/wakeline-nvidia/src/nvml/abi.rs")


def test_each_card_has_the_rows_that_it_supports(cards, tmp_path):
    derive = ["--derive", "per_degree = gpu.power / gpu.temperature"]
    with running(tmp_path, host(cards, "aa-v"), *derive) as trace:
        wait_for_rows(trace)
    rows = trace.sql(
        """select distinct device, name || coalesce(' ' || (dimensions ->> 'reason'), ''), value from counters
           where scope = 'device' and kind != 'count' and value != 0 and pid is null"""
    )
    both = {"gpu.compute_clock": 1.98e9, "gpu.memory_clock": 2.619e9}
    expected = {
        0: {"gpu.utilization": 90, "gpu.memory_used": 8 << 30, "gpu.power": 100, "gpu.temperature": 60},
        1: {"gpu.utilization": 91, "gpu.memory_used": (8 << 30) + 1, "gpu.power": 200, "gpu.temperature": 61},
        3: {"gpu.memory_used": 5 << 30},
    }
    expected[0] |= {**both, "per_degree": 100 / 60}
    expected[1] |= {**both, "per_degree": 200 / 61, "gpu.throttled power_cap": 1}
    assert set(rows) == {(device, *row) for device, own in expected.items() for row in own.items()}
    assert trace.sql("select distinct name from counters where device = 3") == [("gpu.memory_used",)]

    watts = "select device, median(value / dur_ns) * 1e9 from counters where name = 'gpu.energy' group by 1"
    assert dict(trace.sql(watts)) == pytest.approx({0: 100, 1: 200}, rel=0.3)
    documented = re.findall(
        r"^\| `(gpu\.\S+)` \| (\w+) \| (\w+) \|", (ROOT / "docs/telemetry.md").read_text(), re.M
    )
    written = trace.sql("select distinct name, kind, unit from counters where name like 'gpu.%'")
    assert set(written) == set(documented)


@pytest.mark.parametrize(
    ("models", "variables", "expected"),
    [
        ("a-aa", "CUDA_VISIBLE_DEVICES=2,0,7,1", [0, 3]),
        ("abb", "CUDA_VISIBLE_DEVICES=GPU-0a02", [2]),
        ("abb", "CUDA_VISIBLE_DEVICES=0 STAND_IN_ORDINALS=1", [1]),
        ("abb", "CUDA_VISIBLE_DEVICES=0 STAND_IN_ORDINALS=1 CUDA_DEVICE_ORDER=PCI_BUS_ID", [0]),
        ("aaa", "CUDA_VISIBLE_DEVICES=MIG-5c89 STAND_IN_ORDINALS=2", [2]),
    ],
)
def test_only_visible_cards_are_read(cards, tmp_path, models, variables, expected):
    variables = dict(pair.split("=") for pair in variables.split())
    with running(tmp_path, host(cards, models, **variables)) as trace:
        wait_for_rows(trace)
    assert [device for (device,) in trace.sql(DEVICES)] == expected
    assert trace.value("select count(*) from processes") == 1


@pytest.mark.parametrize("variables", [{}, {"STAND_IN_HIDES_BUS": "1"}])
def test_work_has_the_hosts_device_numbers(cards, cuda, tmp_path, variables):
    path = f"{cards}:{cuda.cupti[13].parent}"
    variables = {"STAND_IN_CARDS": "aaaaaaa", "STAND_IN_ORDINALS": "610234", **variables}
    trace = cuda.play(tmp_path, "init replay:peer", LD_LIBRARY_PATH=path, **variables)
    assert trace.sql("select distinct device from gpu where name != 'peer to peer'") == [(6,)]
    [(device, arguments)] = trace.sql("select device, args from gpu where name = 'peer to peer'")
    ends = json.loads(arguments)
    assert (device, ends["from_device"], ends["to_device"]) == (0, 0, 4)


def test_a_card_is_read_once_the_job_runs_work_on_it(cards, cuda, tmp_path):
    variables = {**cuda.variables(13), "LD_LIBRARY_PATH": f"{cards}:{cuda.cupti[13].parent}"}
    environment = host(cards, "aaa", CUDA_VISIBLE_DEVICES="", STAND_IN_ORDINALS="1", **variables)
    script = f"CUDA_VISIBLE_DEVICES=1 {shlex.quote(str(cuda.player[0]))} init replay; cat"
    with running(tmp_path, environment, command=["sh", "-c", script]) as trace:
        wait_for_rows(trace)
    assert trace.sql(DEVICES) == [(1,)]


def test_the_gate_is_obeyed(cards, tmp_path):
    source = """#include <wakeline.h>
        static void await(const char *path) { while (access(path, F_OK)) usleep(2000); }
        int main(void) {
            await("log"), usleep(200000), wakeline_start(), wakeline_mark("opened");
            await("seen"), wakeline_mark("shut"), wakeline_stop(), usleep(200000);
        }"""
    environment = host(cards, "a", STAND_IN_LOG=str(tmp_path / "log"))
    with running(tmp_path, environment, "--start", "off", command=[program(tmp_path, source)]) as trace:
        wait_for_rows(trace)
        (tmp_path / "seen").touch()
    [(opened, shut)] = trace.sql("select min(start_ns), max(start_ns) from regions")
    [(first, last)] = trace.sql(
        "select min(time_ns), max(time_ns + coalesce(dur_ns, 0)) from counters where scope = 'device'"
    )
    assert opened - 0.1e9 < first < last < shut + 0.1e9


@pytest.mark.parametrize("hangs_from_the_start", [True, False])
def test_a_library_that_hangs_holds_nothing_up(cards, tmp_path, hangs_from_the_start):
    hold, log = tmp_path / "hold", tmp_path / "log"
    if hangs_from_the_start:
        hold.touch()
    with running(tmp_path, host(cards, "a", STAND_IN_HOLD=str(hold), STAND_IN_LOG=str(log))) as trace:
        reader = int(wait_until(lambda: log.exists() and log.read_text(), "NVML to be started"))
        if not hangs_from_the_start:
            wait_for_rows(trace)
            hold.touch()
        wait_for_rows(trace, "scope = 'host'")
    wait_for_death(reader)
    assert (trace.value(ENERGY) == 0) == hangs_from_the_start


def test_readings_go_on_in_the_background(cards, tmp_path):
    script = "(while [ ! -e seen ]; do sleep 0.05; done) >/dev/null 2>&1 &"
    trace = Trace(tmp_path / "trace")
    try:
        result = wakeline(
            "run", "-o", trace.path, "--", "sh", "-c", script, env=host(cards, "a"), cwd=tmp_path
        )
        assert result.returncode == 0
        latest = max(rows_so_far(trace, "select time_ns from counters"))[0]
        wait_for_rows(trace, f"name = 'gpu.energy' and time_ns > {latest}")
    finally:
        (tmp_path / "seen").touch()
    wait_until(trace.is_complete, "the trace to be sealed")


def test_disabled_telemetry_does_not_start_the_library(cards, tmp_path):
    environment = host(cards, "a", STAND_IN_LOG=str(tmp_path / "log"))
    trace = record(tmp_path, "sleep", "0.2", settings=["--disable", "telemetry"], env=environment)
    assert not trace.sql(DEVICES) and not (tmp_path / "log").exists()


def test_a_library_without_a_driver_leaves_no_mark(cards, tmp_path):
    trace = record(tmp_path, "sleep", "0.3", env=host(cards, ""))
    assert not trace.sql(DEVICES)
    assert trace.diagnostics().keys() == record(tmp_path, "sleep", "0.3").diagnostics().keys()


def problems(environment):
    listed = json.loads(wakeline("list", "counters", "--json", env=environment).stdout)
    return {entry["name"]: entry["problem"] for entry in listed if entry["family"] == "telemetry"}


def test_list_says_what_the_cards_tell(cards):
    partial = problems(host(cards, "v"))
    assert partial["gpu.memory_used"] is None and "does not tell" in partial["gpu.power"]
    assert "CUDA_VISIBLE_DEVICES" in problems(host(cards, "a", CUDA_VISIBLE_DEVICES=""))["gpu.power"]
    listed = json.loads(wakeline("list", "devices", "--json", env=host(cards, "-b")).stdout)
    assert "Model b" in json.dumps(listed) and str(80 << 30) in json.dumps(listed)


@pytest.mark.skipif(bool(find_library("nvidia-ml")), reason="a real NVML would be found")
def test_a_metric_says_that_it_lacks_the_library(tmp_path):
    trace = record(tmp_path, "true", settings=["--derive", "twice = 2 * gpu.power"])
    assert trace.sql("select 1 from diagnostics where message like '%gpu.power%libnvidia-ml%'")
