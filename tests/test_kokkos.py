"""Kokkos's tools interface, driven by a stand-in for Kokkos."""

import json
import os

import pytest
from harness import ROOT, build, program, record, run

EVERYTHING = [
    ("setup", None, {"kind": "section"}),
    ("fill", 0, {"kind": "parallel_for"}),
    ("solve", 0, {"kind": "region"}),
    ("norm", 1, {"kind": "parallel_reduce"}),
    ("offsets", 1, {"kind": "parallel_scan"}),
    ("settle", 1, {"kind": "fence"}),
    ("to", 1, {"kind": "deep_copy", "bytes": 5_000_000_000}),
    ("done", None, {"kind": "event"}),
]


def stand_in(folder, *flags):
    return build(
        ROOT / "tests/runtimes/kokkos_stand_in.c", folder, f"-I{ROOT / 'tests/programs'}", "-ldl", *flags
    )[0]


def regions(trace):
    rows = trace.sql(
        "select name, depth, args from regions where source = 'kokkos' and finished order by start_ns"
    )
    return [(name, depth, json.loads(args)) for name, depth, args in rows]


@pytest.mark.parametrize("version", ["-DNEW", "-DOLD"])
def test_each_event(version, tmp_path):
    trace = record(tmp_path, stand_in(tmp_path, version))
    assert regions(trace) == EVERYTHING
    assert trace.result.stdout == "", "no warning, and no fences"


@pytest.mark.parametrize(
    "name, kept, files",
    [("solve", EVERYTHING[2:7], 3), ("norm", EVERYTHING[3:4], 1), ("setup", EVERYTHING[:2], 1)],
)
def test_a_region_opens_the_gate(name, kept, files, tmp_path):
    trace = record(tmp_path, stand_in(tmp_path), settings=["--region", name])
    assert regions(trace) == kept and trace.value("select count(*) from io where op = 'write'") == files


def test_disabled_regions(tmp_path):
    assert regions(record(tmp_path, stand_in(tmp_path), settings=["--disable", "regions"])) == []


@pytest.mark.parametrize("variable", ["KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"])
def test_the_users_tool_runs_too(variable, tmp_path):
    source = """typedef struct { char name[64]; } Space;
    void kokkosp_begin_parallel_for(const char *name, int device, long *id) { puts(name), *id = 41; }
    void kokkosp_end_parallel_for(long id) { printf("%ld\\n", id); }
    void kokkosp_create_profile_section(const char *name, int *id) { *id = 42; }
    void kokkosp_stop_profile_section(int id) { printf("%d\\n", id); }
    void kokkosp_begin_deep_copy(Space to, char *a, void *b, Space from, char *c, void *d, long bytes) {
        printf("%s %s %s %ld\\n", to.name, from.name, c, bytes);
    }"""
    tool = program(tmp_path, source, "-shared", "-fPIC", name="tool.c")
    command = ("env", f"{variable}={tool}", stand_in(tmp_path))
    trace = record(tmp_path, *command)
    assert trace.result.stdout == run(*command, cwd=tmp_path).stdout
    assert "fill\n41\n42\nHost Host from 5000000000\n" in trace.result.stdout and regions(trace) == EVERYTHING


def test_other_programs_see_no_variable(tmp_path):
    source = 'int main(void) { CHECK(!getenv("KOKKOS_TOOLS_LIBS")); puts(getenv("KEPT")); }'
    assert (
        record(tmp_path, program(tmp_path, source), env={**os.environ, "KEPT": "yes"}).result.stdout
        == "yes\n"
    )
