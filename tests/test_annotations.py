"""Other tools' annotations: the real DFTracer and PAPI, and a stand-in for Omnitrace's user library."""

import gzip
import json
import os
import sys
from collections import Counter
from pathlib import Path

import pytest
from harness import ROOT, build, needs, peer_environment, record, run

SOURCES = ROOT / "tests/annotations"
COUNTED = ["--counters", "page-faults", "--region-counters", "on"]
needs_papi = pytest.mark.skipif(not Path("/usr/include/papi.h").exists(), reason="needs libpapi-dev")


def environment(standing_in_for=None, **variables):
    """`wakeline as` sets that variable."""
    return {**os.environ, **variables, **({"_WAKELINE_AS": standing_in_for} if standing_in_for else {})}


def regions(trace, source):
    rows = trace.sql(f"select name, depth, args from regions where source = '{source}' order by start_ns")
    return [(name, depth, args and json.loads(args)) for name, depth, args in rows]


def faults(trace):
    """For each region, the count that shares its thread and start."""
    return trace.sql(
        "select r.name, c.value from regions r join counters c on c.scope = 'region' and c.region = r.name"
        " and (c.process, c.tid, c.time_ns, c.dur_ns) = (r.process, r.tid, r.start_ns, r.dur_ns)"
    )


def build_omnitrace(folder, prefix):
    flags = [f"-DPREFIX={prefix}"]
    [library] = build(SOURCES / "omnitrace_user.c", folder, *flags, "-shared", "-fPIC")
    return build(SOURCES / "omnitrace_scenes.c", folder, *flags, library)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return build_omnitrace(tmp_path_factory.mktemp("scenes"), "rocprofsys")


@pytest.mark.parametrize(
    ("prefix", "tool", "results"), [("omnitrace", None, 10), ("rocprofsys", "omnitrace", 0)]
)
def test_omnitrace_regions_have_their_annotations(tmp_path, prefix, tool, results):
    trace = record(tmp_path, *build_omnitrace(tmp_path, prefix), "values", env=environment(tool))
    assert int(trace.result.stdout) == results
    values = {
        "text": 'a "b"\n',
        "size": -32,
        "i64": -(2**63),
        "u64": 2**64 - 1,
        "f64": 0.1,
        "pointer": "0x10",
        "i32": -32,
        "u32": 2**32 - 1,
        "f32": 0.5,
        "i16": -16,
        "u16": 2**16 - 1,
        "nan": None,
        "added": "at the end",
    }
    assert regions(trace, "omnitrace") == [
        ("outer", 0, None),
        ("inner", 1, values),
        ("point", None, {"size": 1}),
        ("plain", None, None),
        ("left open", 0, None),
    ]
    assert trace.sql("select name from regions where not finished") == [("left open",)]


def test_omnitrace_works_the_gate(tmp_path, scenes):
    trace = record(tmp_path, *scenes, "gate")
    [(outer, _, end), (mark, time, _)] = trace.sql(
        "select name, start_ns, start_ns + dur_ns from regions order by 2"
    )
    assert (outer, mark) == ("twice", "seen")
    assert time < end, "the end of the unrecorded region has ended the outer one"


def test_a_region_holds_the_gate_until_its_own_end_or_its_threads(tmp_path, scenes):
    trace = record(tmp_path, *scenes, "chosen", settings=["--region", "chosen"])
    assert [name for name, *_ in regions(trace, "omnitrace")] == ["chosen", "inside", "chosen", "in a thread"]


def test_a_forked_child_cannot_end_its_parents_region(tmp_path, scenes):
    trace = record(tmp_path, *scenes, "forked")
    assert trace.sql("select name, finished from regions order by 1") == [("child", False), ("parent", True)]


def test_regions_past_the_limit_are_counted_and_end_no_others(tmp_path, scenes):
    trace = record(tmp_path, *scenes, "deep")
    assert trace.sql("select count(distinct depth), max(depth) filter (not finished) from regions") == [
        (4096, 0)
    ]
    assert trace.diagnostics()["events_lost"] == 5000 - 4096


def test_omnitrace_is_found_through_ctypes(tmp_path, scenes):
    script = (
        f"import ctypes; user = ctypes.CDLL('{scenes[0].parent / 'omnitrace_user'}');"
        "user.rocprofsys_user_push_region(b'a'); user.rocprofsys_user_pop_region(b'a')"
    )
    assert regions(record(tmp_path, sys.executable, "-S", "-c", script), "omnitrace") == [("a", 0, None)]


PAPI_REGIONS = [("all", 0), ("first", None), ("PAPI_hl_read", None), ("second", 1)]


@needs_papi
def test_papi_is_still_called_and_the_trace_says_how_to_get_counters(tmp_path):
    command = build(SOURCES / "papi_regions.c", tmp_path)
    variables = environment(PAPI_EVENTS="perf::PAGE-FAULTS")
    trace = record(tmp_path, *command, env=variables)
    assert trace.result.stdout == run(*command, cwd=tmp_path, env=variables).stdout
    assert [row[:2] for row in regions(trace, "papi")] == PAPI_REGIONS
    assert "papi_regions_uncounted" in trace.diagnostics()


@needs_papi
def test_overlapping_papi_regions_get_their_own_counts(tmp_path):
    command = build(SOURCES / "papi_regions.c", tmp_path)
    trace = record(tmp_path, *command, settings=COUNTED, env=environment("papi", PAPI_HL_VERBOSE="1"))
    assert trace.result.stdout == "0 " * 8
    rows = regions(trace, "papi")
    assert [row[:2] for row in rows] == PAPI_REGIONS
    assert rows[2][2] == {"region": "first", "page-faults": pytest.approx(200, abs=20)}
    assert dict(faults(trace)) == pytest.approx({"all": 1400, "first": 600, "second": 1200}, abs=20)
    assert "papi_regions_uncounted" not in trace.diagnostics()


@needs_papi
@needs("gfortran")
def test_papi_from_fortran_writes_its_files_unless_it_is_stood_down(tmp_path, tmp_path_factory):
    assert run("gfortran", SOURCES / "papi_regions.f90", "-lpapi", cwd=tmp_path).returncode == 0
    for tool in ("papi", None):
        variables = environment(tool, PAPI_EVENTS="perf::PAGE-FAULTS")
        if (
            tool is None
            and run(tmp_path / "a.out", cwd=tmp_path_factory.mktemp("untraced"), env=variables).stdout.split()
            != ["0"] * 4
        ):
            pytest.skip("this PAPI counts nothing on a CPU that it does not know")
        trace = record(tmp_path, "./a.out", env=variables)
        assert trace.result.stdout.split() == ["0"] * 4
        assert (tmp_path / "papi_hl_output").exists() == (tool is None)
        assert regions(trace, "papi") == [("solve", 0, None), ("PAPI_hl_read", None, {"region": "solve"})]
        assert trace.value("select bool_and(finished) from regions")


@pytest.fixture(scope="module")
def dftracer():
    [package] = peer_environment("dftracer").resolve().glob("lib/*/site-packages/dftracer")
    return package


def build_with(dftracer, name, folder):
    libraries = dftracer / "lib64"
    flags = [
        f"-I{dftracer / 'include'}",
        f"-I{SOURCES}",
        f"-L{libraries}",
        f"-Wl,-rpath,{libraries}",
        "-ldftracer_core",
    ]
    return build(SOURCES / name, folder, *flags)


@pytest.fixture(scope="module")
def c_program(dftracer, tmp_path_factory):
    return build_with(dftracer, "dftracer_regions.c", tmp_path_factory.mktemp("c"))


def enabled(folder):
    return {"DFTRACER_ENABLE": "1", "DFTRACER_LOG_FILE": str(folder / "log"), "DFTRACER_DATA_DIR": "all"}


def own_events(folder):
    """The complete events in the files that DFTracer itself has written."""
    lines = [
        line for file in folder.glob("*.pfw.gz") for line in gzip.decompress(file.read_bytes()).splitlines()
    ]
    return [event for event in map(json.loads, lines) if event["ph"] == 1]


def writes(trace):
    return trace.sql("select count(*), sum(bytes) from io where op = 'write' and path like '%/data'")[0]


@pytest.mark.parametrize("way", ["off", "on", "preloaded", "stood down", "preloaded and stood down"])
def test_dftracer_from_c(tmp_path, dftracer, c_program, way):
    variables = {} if way == "off" else enabled(tmp_path)
    if "stood down" in way:
        (tmp_path / "settings.yaml").write_text("enable: true\n")
        variables |= {"DFTRACER_CONFIGURATION": "settings.yaml", "standing_in_for": "dftracer"}
    preload = ["env", "DFTRACER_INIT=PRELOAD", f"LD_PRELOAD={dftracer / 'lib64/libdftracer_preload.so'}"]
    trace = record(
        tmp_path, *(preload if "preloaded" in way else []), *c_program, env=environment(**variables)
    )
    assert regions(trace, "dftracer") == [
        ("metadata", None, {"model": "unet"}),
        ("epoch", 0, {"cat": "C_APP", "phase": "done"}),
        *[("save", 1, {"cat": "C_APP", "step": step}) for step in (-1, 0, 1)],
        ("handed", None, {"cat": "own", "first": 1, "by": "another thread"}),
    ]
    assert trace.value("select bool_and(finished) from regions")
    assert writes(trace) == (3, 15)
    assert regions(trace, "wakeline") == [("ours", None, None)]
    if way in ("on", "preloaded"):
        names = Counter(event["name"] for event in own_events(tmp_path))
        assert (names["save"], names["write"], names["fcntl"]) == (3, 3, 6)
    else:
        assert not list(tmp_path.glob("log*"))


def test_dftracer_from_cpp(tmp_path, dftracer):
    command = build_with(dftracer, "dftracer_regions.cpp", tmp_path)
    trace = record(tmp_path, *command, settings=COUNTED, env=environment("dftracer", **enabled(tmp_path)))
    assert regions(trace, "dftracer") == [
        ("initialize", None, {"log_file": "chosen/log"}),
        ("outer", 0, {"cat": "CPP_APP", "phase": "one"}),
        ("fail", 1, {"cat": "CPP_APP", "code": -3}),
        ("early", 1, {"cat": "CPP_APP"}),
    ]
    assert sorted(name for name, _ in faults(trace)) == ["early", "fail", "outer"]


def python_job():
    return [peer_environment("dftracer") / "bin/python", SOURCES / "dftracer_regions.py"]


def test_pydftracer_gives_the_events_of_its_own_file(tmp_path):
    variables = environment(**enabled(tmp_path), DFTRACER_INC_METADATA="1", DFTRACER_INIT="FUNCTION")
    trace = record(tmp_path, *python_job(), env=variables)
    theirs = [
        (event["name"], 1000 * event["ts"], 1000 * event["dur"], {"cat": event["cat"], **event["args"]})
        for event in own_events(tmp_path)
        if event["type"] == 6 and event["name"] != "child"
    ]
    for *_, args in theirs:
        del args["hhash"]
    ours = trace.sql(
        "select name, start_ns, dur_ns, args from regions where name not in ('metadata', 'child')"
    )
    assert len(ours) == 11
    assert sorted((*row, json.loads(args)) for *row, args in ours) == sorted(theirs)
    assert writes(trace) == (2, 10)
    assert "pydftracer_off" not in trace.diagnostics()


@pytest.mark.parametrize(("metric", "unit_ns"), [("US", 1000), ("NS", 1)])
def test_pydftracer_stood_down(tmp_path, metric, unit_ns):
    variables = environment("dftracer", **enabled(tmp_path), DFTRACER_TIME_METRIC=metric)
    trace = record(tmp_path, *python_job(), settings=COUNTED, env=variables)
    assert not list(tmp_path.glob("log*"))
    rows = regions(trace, "dftracer")
    assert (
        "Reader.read",
        None,
        {"cat": "loader", "epoch": 4, "step": 1, "image_size": 2.5, "file": "é 1"},
    ) in rows
    assert ("child", None, {"cat": "worker"}) in rows and ("metadata", None, {"model": "unet"}) in rows
    given = ((int(trace.result.stdout) - 700) * unit_ns, 500 * unit_ns)
    assert trace.sql("select start_ns, dur_ns from regions where name = 'given'") == [given]
    assert trace.sql(
        "select count(*) from io, regions r where r.name = 'Reader.read' and op = 'write'"
        " and io.start_ns between r.start_ns and r.start_ns + r.dur_ns"
    ) == [(2,)]
    counted = faults(trace)
    assert sorted(name for name, count in counted if count >= 300) == ["Reader.read"] * 2 + ["loop.yield"] * 2
    assert len(counted) == len(rows) - len(["metadata", "given"])


def test_pydftracer_that_is_not_enabled_is_reported(tmp_path):
    trace = record(tmp_path, *python_job())
    assert trace.result.stdout == "0\n" and regions(trace, "dftracer") == []
    assert trace.sql("select count(*) from diagnostics where code = 'pydftracer_off'") == [(1,)]
