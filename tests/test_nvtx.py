"""NVTX, through NVIDIA's own headers and libraries. None of this needs a GPU."""

import json
import signal
import sys

import pytest
from harness import build, record, run
from nvidia_kit import SOURCES, include_flags, injection_only, installed

LINK = ["-pthread", "-ldl"]


def regions(trace):
    rows = trace.sql("select name, depth, args, finished from regions where source = 'nvtx' and name != ''")
    assert all(finished for *_, finished in rows)
    found = {name: (depth, json.loads(arguments or "{}")) for name, depth, arguments, _ in rows}
    assert len(found) == len(rows)
    return found


def flags_for(flavour):
    if flavour != "libnvToolsExt":
        return [*include_flags(flavour), "-DNVTX_HEADER=<nvtx3/nvToolsExt.h>"]
    library = installed("nvtx/lib") / "libnvToolsExt.so.1"
    return [*include_flags(12), "-DNVTX_HEADER=<nvToolsExt.h>", library, f"-Wl,-rpath,{library.parent}"]


@pytest.mark.parametrize("flavour", [12, 13, "libnvToolsExt"])
def test_every_form(tmp_path, flavour):
    trace = record(tmp_path, *build(SOURCES / "nvtx_forms.c", tmp_path, *flags_for(flavour), *LINK))
    found = regions(trace)
    assert found.pop(max(found, key=len)) == (None, {"domain": "w"})
    assert found == {
        "push A": (0, {}),
        "push W é🌊": (1, {}),
        "push Ex": (2, {}),
        "on thread": (0, {}),
        "until exit": (0, {}),
        **dict.fromkeys(["start A", "start W", "start Ex", "mark A", "mark W"], (None, {})),
        "u64": (None, {"category": "first", "payload": 2**64 - 1}),
        "i64": (None, {"category": 2, "payload": -5_000_000_000}),
        "f64": (None, {"payload": 1e300}),
        "u32": (None, {"payload": 2**32 - 1}),
        "i32": (None, {"payload": -7}),
        "f32": (None, {"payload": 0.1}),
        "nan": (None, {"payload": "NaN"}),
        "in a": (0, {"domain": 'say "a"\n', "category": "of a"}),
        "in w": (0, {"domain": "w", "category": "of w"}),
        "in default": (0, {}),
        "start in w": (None, {"domain": "w"}),
    }
    length = dict(trace.sql("select name, dur_ns from regions"))
    assert length["push A"] > length["push Ex"] >= 19e6
    assert length["in w"] >= 19e6 and length["mark A"] == 0
    ends = dict(trace.sql("select name, start_ns + dur_ns from regions"))
    assert ends["in a"] + 19e6 <= ends["in w"]
    assert trace.sql("select name, tid = pid from threads order by 1") == [
        ("ender", False),
        ("starter", True),
    ]
    assert not trace.diagnostics()


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    [program] = build(SOURCES / "nvtx_scenes.c", tmp_path_factory.mktemp("nvtx"), *include_flags(13), *LINK)
    return program


def test_copies_of_the_headers_share_stacks_and_domains(scenes, tmp_path):
    [library] = build(SOURCES / "nvtx_scenes.c", tmp_path, "-shared", "-fPIC", *include_flags(12), *LINK)
    assert regions(record(tmp_path, scenes, "two_copies", library)) == {
        "program": (0, {}),
        "library": (1, {}),
        "program's": (0, {"domain": "shared"}),
        "library's": (1, {"domain": "shared"}),
    }


def test_gate_stops_begins_and_not_ends(scenes, tmp_path):
    trace = record(tmp_path, scenes, "gate")
    assert regions(trace) == {"begun open": (0, {}), "started open": (None, {}), "inside": (1, {})}
    assert not trace.diagnostics()


def test_children_mark_their_own_ranges_only(scenes, tmp_path):
    trace = record(tmp_path, scenes, "forks")
    rows = trace.sql("select name, count(*), count(distinct process) from regions where finished group by 1")
    assert set(rows) == {("parent", 1, 1), ("parent's range", 1, 1), ("child", 20, 20), ("child's", 20, 20)}
    assert not trace.diagnostics()


def test_killed_program_keeps_its_open_range(scenes, tmp_path):
    trace = record(tmp_path, scenes, "killed", status=-signal.SIGKILL)
    assert trace.sql("select name, finished from regions") == [("cut short", False)]


def test_no_tool_is_attached_when_not_recording(scenes, tmp_path):
    assert run(scenes, "untracked", env=injection_only(tmp_path)).returncode == 0


def test_python_package(tmp_path):
    program = """
import nvtx

@nvtx.annotate(domain="app")
def work():
    nvtx.mark("halfway", payload=3)

with nvtx.annotate("outer", category="io"):
    work()
nvtx.end_range(nvtx.start_range("loose", payload=0.5))
"""
    assert regions(record(tmp_path, sys.executable, "-c", program)) == {
        "outer": (0, {"category": "io"}),
        "work": (0, {"domain": "app"}),
        "halfway": (None, {"payload": 3}),
        "loose": (None, {"payload": 0.5}),
    }
