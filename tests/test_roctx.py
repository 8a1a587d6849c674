"""roctx and roctracer's start and stop, on stand-ins for AMD's two libraries."""

import os
import sys

import pytest
from amd_kit import HEADERS, INCLUDE_FLAGS, SOURCES, needs_rocm, troubles
from harness import build, program, record, run

pytestmark = needs_rocm

OLD, NEW = "libroctx64.so.4", "librocprofiler-sdk-roctx.so.1"
FLAGS = [*INCLUDE_FLAGS, f"-isystem{HEADERS / 'roctracer'}", "-pthread"]
SCENE = "push:outer mark:here start:loose push:inner pop pop pop @stop:3 null"
SCENE_ROWS = [("outer", 0), ("here", None), ("loose", None), ("inner", 1), ("", None)]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """For each library a player, and the same as a plug-in."""
    folder = tmp_path_factory.mktemp("roctx")
    (folder / "versions").write_text("ROCTX_4.1 { global: *; };")
    for name, own in (OLD, f"-Wl,--version-script={folder / 'versions'}"), (NEW, "-DNEW"):
        (home := folder / name).mkdir()
        build(SOURCES / "stand_in_roctx.c", home, *FLAGS, "-shared", "-fPIC", own)[0].rename(home / name)
        player = [SOURCES / "roctx_player.c", home, *FLAGS, home / name]
        build(*player, "-shared", "-fPIC")[0].rename(home / "plugin.so")
        build(*player)
    return folder


@pytest.fixture
def play(built, tmp_path):
    def play(steps, library=NEW, settings="", **variables):
        command, environment = [built / library / "roctx_player", *steps.split()], {**os.environ, **variables}
        trace = record(tmp_path, *command, settings=settings.split(), env=environment)
        assert trace.result.stdout == run(*command, env=environment, cwd=tmp_path).stdout
        return trace

    return play


def regions(trace):
    return trace.sql("select name, depth from regions where source = 'roctx' order by start_ns")


def covered(trace):
    """For each range, the names of the marks within it."""
    return dict(
        trace.sql(
            """select long.name, string_agg(mark.name, '' order by mark.name)
               from regions long join regions mark on long.process = mark.process
               and mark.start_ns between long.start_ns and long.start_ns + long.dur_ns
               where length(long.name) > 1 and length(mark.name) = 1 group by 1"""
        )
    )


def touched(trace):
    names = "select parse_filename(path) from io where op = 'open' order by start_ns"
    return "".join(name for (name,) in trace.sql(names) if len(name) == 1)


@pytest.mark.parametrize("library", [OLD, NEW])
def test_marks_and_ranges(play, library):
    trace = play(SCENE, library)
    assert trace.result.stdout == "0 1 1 1 0 -1 calls=9\n"
    assert regions(trace) == SCENE_ROWS and not troubles(trace)
    assert trace.value("select count(*) from regions where tid = pid and finished") == 5


@pytest.mark.parametrize("mode", ["RTLD_LAZY", "RTLD_NOW", "RTLD_LAZY | RTLD_DEEPBIND"])
def test_a_private_plugins_calls(built, mode, tmp_path):
    source = f"""#include <dlfcn.h>
        int main(int count, char **words) {{
            CHECK(!dlsym(RTLD_DEFAULT, "roctxMarkA") && !dlsym(RTLD_DEFAULT, "roctracer_start"));
            int (*play)(int, char **) = dlsym(dlopen(words[1], {mode}), "main");
            return play(count - 1, words + 1);
        }}"""
    trace = record(tmp_path, program(tmp_path, source), built / OLD / "plugin.so", *SCENE.split())
    assert regions(trace) == SCENE_ROWS and not troubles(trace)


def test_both_libraries_through_ctypes_keep_their_equal_ids_apart(built, tmp_path):
    script = """if True:
        import ctypes, sys
        old, new = map(ctypes.CDLL, sys.argv[1:])
        old.roctracer_start()
        print(old.roctxRangeStartA(b"old"), new.roctxRangeStartA(b"new"), new.roctxRangePushA(b"nested"))
        old.roctxMarkA(b"a"); old.roctxRangeStop(1); new.roctxRangePop()
        new.roctxMarkA(b"b"); new.roctxRangeStop(1); new.roctxMarkA(b"c")"""
    command = [sys.executable, "-c", script, built / OLD / OLD, built / NEW / NEW]
    trace = record(tmp_path, *command, settings=["--start", "off"])
    assert trace.result.stdout == "1 1 0\n" and covered(trace) == {"old": "a", "nested": "a", "new": "ab"}


def test_ranges_overlap_and_end_on_any_thread(play):
    trace = play("@start:one mark:a start:two mark:b @stop:1 mark:c stop:1 mark:d @stop:3 mark:e")
    assert covered(trace) == {"one": "ab", "two": "bcd"}


@pytest.mark.parametrize("same", ["0", "7"])
def test_with_one_id_a_stop_ends_the_threads_latest(play, same):
    steps = "start:one start:two @start:other mark:a stop:2 mark:b stop:1 mark:c stop:3 mark:d"
    assert covered(play(steps, STAND_IN_RANGE_ID=same)) == {"two": "a", "one": "ab", "other": "abc"}


@pytest.mark.parametrize("variables", [{}, {"STAND_IN_RANGE_ID": "0"}])
def test_threads_at_once(play, variables):
    trace = play("churn", **variables)
    assert trace.sql("select count(*) from regions where finished group by tid") == [(5000,)] * 4
    assert not troubles(trace)


def test_ranges_that_find_no_room_are_counted(play):
    trace = play("start:many " * 70 + "stop:1 " * 70, STAND_IN_RANGE_ID="0")
    assert len(regions(trace)) == 64 and list(troubles(trace).values()) == [6]


def test_thread_names(play):
    trace = play("name:a-name-longer-than-the-kernels @name:worker")
    assert trace.sql("select name from threads order by start_ns") == [
        ("a-name-longer-than-the-kernels",),
        ("worker",),
    ]


@pytest.mark.parametrize(
    ("library", "on", "off", "settings"),
    [
        (NEW, "resume", "pause", ""),
        (NEW, "@resume:own", "pause:own", "--disable regions"),
        (OLD, "tracer-start", "tracer-stop", "--disable gpu"),
    ],
)
def test_pause_and_resume_work_the_gate(play, library, on, off, settings):
    steps = f"touch:a {on} touch:b {off} {off} touch:c mark:hidden {on} touch:d"
    trace = play(steps, library, f"--start off {settings}")
    assert touched(trace) == "bd" and not regions(trace)


def test_a_range_goes_by_the_gate_at_its_start(play):
    steps = "push:early start:early resume push:kept start:kept pause pop stop:5 pop stop:2"
    trace = play(steps, settings="--start off", STAND_IN_RANGE_ID="0")
    assert trace.sql("select name, finished from regions") == [("kept", True)] * 2


@pytest.mark.parametrize(
    "steps",
    [
        "push:other touch:a push:solve push:solve pop touch:b pop touch:c",
        "start:other touch:a @start:solve stop:1 touch:b @stop:3 touch:c",
        "@push:solve touch:a push:solve touch:b pop touch:c",
    ],
)
def test_a_named_range_holds_the_gate(play, steps):
    assert touched(play(steps, settings="--region solve")) == "b"


def test_a_forked_child_has_its_own_ranges_and_leaves_its_parents(play):
    trace = play("start:solve push:outer fork pop stop:1 start:own stop:6", settings="--region solve")
    rows = trace.sql(
        "select regions.name, finished from regions order by regions.start_ns",
    )
    assert rows == [("solve", True), ("outer", True), ("own", True)]
    assert trace.value("select count(distinct pid) from regions") == 2
