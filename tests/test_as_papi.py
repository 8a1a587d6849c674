"""`wakeline as papi`, beside the real library."""

import json
from pathlib import Path

import pytest
from amd_kit import Machine, needs_rocm, write_topology
from as_kit import environment, names_in, stand_in
from harness import Trace, assert_refused, program, run
from mpi_kit import each_mpi
from sdk_kit import Installation

FAULTS = "perf::PAGE-FAULTS"
SOURCE = """
#include <papi.h>
#include <sys/mman.h>
static void touch(int pages) {
    long size = sysconf(_SC_PAGESIZE);
    char *memory = mmap(0, pages * size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int page = 0; page < pages; page++) memory[page * size] = 1;
}
int main(void) {
    for (int round = 0; round < 2; round++) {
        CHECK(PAPI_hl_region_begin("outer") == PAPI_OK);
        PAPI_hl_region_begin("inner");
        touch(100);
        PAPI_hl_read("inner");
        touch(200);
        PAPI_hl_region_end("inner");
        PAPI_hl_region_end("outer");
    }
}
"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    if not Path("/usr/include/papi.h").exists():
        pytest.skip("needs libpapi-dev")
    return program(tmp_path_factory.mktemp("app"), SOURCE, "-lpapi")


def only_file(folder):
    [path] = folder.glob("papi_hl_output/rank_*.json")
    return json.loads(path.read_text())


def shape(node):
    return [(key, shape(value)) for key, value in node.items()] if isinstance(node, dict) else type(node)


def test_the_file_is_like_that_of_the_real_library(tmp_path, app):
    events = f"perf::TASK-CLOCK, {FAULTS}"
    if run(
        app, env=environment(tmp_path, PAPI_EVENTS=events, PAPI_OUTPUT_DIRECTORY=tmp_path / "real")
    ).returncode:
        pytest.skip("this PAPI counts nothing on a CPU that it does not know")
    result = stand_in(tmp_path, "papi", app, PAPI_EVENTS=events, PAPI_OUTPUT_DIRECTORY="ours", PAPI_REPORT=1)
    ours, real = only_file(tmp_path / "ours"), only_file(tmp_path / "real")
    if FAULTS not in real["event_definitions"]:
        pytest.skip("the installed PAPI cannot count software events here")
    assert shape(ours) == shape(real)
    assert ours["event_definitions"] == real["event_definitions"]
    for id, region in ours["threads"]["0"]["regions"].items():
        twin = real["threads"]["0"]["regions"][id]
        assert (region["name"], region["parent_region_id"]) == (twin["name"], twin["parent_region_id"])
    for file in (ours, real):
        faults = file["threads"]["0"]["regions"]["3"][FAULTS]
        assert [int(faults["read_1"]), int(faults["region_value"])] == pytest.approx([100, 300], abs=10)
    assert json.loads(result.stdout.partition("PAPI-HL Output:")[2]) == ours


def test_earlier_output_is_set_aside(tmp_path):
    for _ in range(3):
        result = stand_in(tmp_path, "papi", "true", PAPI_HL_VERBOSE=1, PAPI_EVENT="x")
    assert len(list(tmp_path.glob("papi_hl_output-*/rank_*.json"))) == 2
    [region] = only_file(tmp_path)["threads"]["0"]["regions"].values()
    assert region["name"] == "true" and int(region["perf::TASK-CLOCK"]) > 0
    for words in ["PAPI_HL_VERBOSE is ignored", "PAPI_EVENT is unknown", "no PAPI region"]:
        assert words in result.stderr


def test_an_unknown_event_is_refused(tmp_path):
    result = stand_in(tmp_path, "papi", "true", status=None, PAPI_EVENTS="PAPI_TOT_INZ")
    assert_refused(result, "PAPI_TOT_INS", status=125)


@each_mpi
def test_files_are_named_by_rank(tmp_path, app, mpi):
    for _ in range(2):
        stand_in(tmp_path, "papi", app, prefix=mpi.launcher(2))
    folders = [names_in(folder) for folder in tmp_path.glob("papi_hl_output*")]
    assert folders == [["rank_000000.json", "rank_000001.json"]] * 2


@needs_rocm
def test_dispatch_mode_counts_by_its_presence(tmp_path):
    """On the double of rocprofiler-sdk, a kernel adds 21 to SQ_WAVES."""
    rocm = Installation(tmp_path)
    host = {
        "LD_PRELOAD": Machine(tmp_path).driver,
        "STAND_IN_TOPOLOGY": write_topology(tmp_path / "topology", 2),
        "STAND_IN_GPUS": 2,
        "ROCM_PATH": tmp_path,
        "SDK_DOUBLE_WORK": tmp_path / "work",
        "KERNEL_CACHE": rocm.code,
        "PAPI_EVENTS": (event := "rocp_sdk:::SQ_WAVES:device=1"),
    }
    for value, mode in [(None, "device"), ("0", "kernel"), ("", "kernel")]:
        kept = tmp_path / f"kept{value}"
        chosen = {} if value is None else {"PAPI_ROCP_SDK_DISPATCH_MODE": value}
        steps = ("prepare:1", "launch:4", "sync")
        stand_in(tmp_path, "papi", *rocm.player, *steps, WAKELINE_OUTPUT=kept, **host, **chosen)
        assert json.loads((kept / "wakeline.json").read_text())["settings"]["gpu-counter-mode"] == mode
        waves = int(only_file(tmp_path)["threads"]["0"]["regions"]["0"][event])
        assert waves == 84 if mode == "kernel" else 0 < waves <= 84

    del host["PAPI_EVENTS"]
    stand_in(
        tmp_path,
        "omnitrace-run",
        "-G",
        "SQ_WAVES:device=1",
        "--",
        *rocm.player,
        *steps,
        WAKELINE_OUTPUT="o",
        **host,
    )
    assert Trace(tmp_path / "o").value("select sum(value) from counters where scope = 'kernel'") == 84
