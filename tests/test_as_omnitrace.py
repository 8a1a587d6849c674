"""`wakeline as omnitrace-run` and its kin."""

import json
import re
import sqlite3
import sys
from pathlib import Path

import pytest
from as_kit import names_in, stand_in
from harness import assert_refused, program

sys.path.append(str(Path(__file__).with_name("perfetto")))
from perfetto_engine import load  # noqa: E402

PLAIN = ("--time-output=off", "--use-pid", "false", "-o", "out")
SOURCE = """
#include <pthread.h>
#include <time.h>
#include <wakeline.h>
static pthread_barrier_t barrier;
static void *helper(void *unused) { pthread_barrier_wait(&barrier); return unused; }
static void burn(void) { for (clock_t from = clock(); clock() - from < CLOCKS_PER_SEC / 20;) {} }
int main(int count, char **words) {
    pthread_t thread;
    pthread_barrier_init(&barrier, 0, 2);
    pthread_create(&thread, 0, helper, 0);
    wakeline_begin("outer");
    for (int i = 0; i < 3; i++) { wakeline_begin("inner"); usleep(100); wakeline_end(); }
    pthread_barrier_wait(&barrier);
    wakeline_end();
    pthread_join(thread, 0);
    if (count > 1 && !strcmp(words[1], "burn")) burn();
    if (count > 1 && !strcmp(words[1], "fork")) {
        if (!fork()) { wakeline_begin("child"); wakeline_end(); } else wait(0);
    }
    printf("%d\\n", getpid());
}
"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return program(tmp_path_factory.mktemp("app"), SOURCE, "-pthread", name="app.c")


def profile(folder, name="wall_clock"):
    [rank] = json.loads((folder / f"out/{name}.json").read_text())["timemory"][name]["ranks"]
    return rank["graph"]


def laps(folder):
    return [(node["prefix"], node["entry"]["laps"]) for node in profile(folder)]


def settings(folder, *flags, **variables):
    stand_in(folder, "omnitrace-run", *flags, "--", "true", WAKELINE_OUTPUT="kept", **variables)
    return json.loads((folder / "kept/wakeline.json").read_text())["settings"]


@pytest.mark.parametrize(
    ("tool", "brand"), [("omnitrace-run", "omnitrace"), ("rocprof-sys-run", "rocprofsys")]
)
def test_the_default_names(tmp_path, app, tool, brand):
    result = stand_in(tmp_path, tool, "--", app)
    [folder] = (tmp_path / f"{brand}-app-output").iterdir()
    assert re.fullmatch(r"\d{4}-\d\d-\d\d_\d\d\.\d\d", folder.name)
    pid = int(result.stdout)
    assert names_in(folder) == [f"metadata-{pid}.json", f"perfetto-trace-{pid}.proto"]
    assert "warning" not in result.stderr


def test_each_process_has_a_trace_of_its_own_with_its_counters(tmp_path, app):
    flags = ("--time-output=off", "-o", "out", "%argt%/", "-C", "perf::TASK-CLOCK", "--use-rocpd")
    child, parent = stand_in(tmp_path, "omnitrace-run", *flags, "--", app, "fork").stdout.split()
    regions = "select name, count(*) from slice where name in ('inner', 'child') group by 1"
    counters = "select count(*) > 0 from counter_track where name like '%TASK-CLOCK%'"
    for pid, expected in [(parent, [("inner", 3)]), (child, [("child", 1)])]:
        found = load(tmp_path / f"out/appfork/perfetto-trace-{pid}.proto", regions, counters)
        assert found == [expected, [(1,)]]
    database = sqlite3.connect(tmp_path / f"out/appfork/rocpd-{child}.db")
    assert database.execute("select distinct pid from regions").fetchall() == [(int(child),)]


def test_a_profile_is_a_tree_for_each_thread(tmp_path, app):
    stand_in(tmp_path, "omnitrace-run", "-P", *PLAIN, "--", app)
    assert names_in(tmp_path / "out") == ["metadata.json", "wall_clock.json", "wall_clock.txt"]
    assert laps(tmp_path) == [
        ("|0>>> app", 1),
        ("|0>>> |_outer", 1),
        ("|0>>>   |_inner", 3),
        ("|0>>>   |_pthread_barrier_wait", 1),
        ("|0>>> |_pthread_join", 1),
        ("|1>>> pthread_barrier_wait", 1),
    ]
    whole, outer, inner = (node["stats"]["sum"] for node in profile(tmp_path)[:3])
    assert whole > outer > inner >= 300e-6
    text = (tmp_path / "out/wall_clock.txt").read_text()
    assert re.search(rf"\|_inner +\| +3 \| +2 \| wall_clock \| sec +\| {inner:.6f} \|", text), text


@pytest.mark.parametrize(
    ("variables", "left"),
    [
        ({"OMNITRACE_TRACE_THREAD_BARRIERS": "OFF"}, ["outer", "inner", "pthread_join"]),
        ({"ROCPROFSYS_TRACE_THREAD_JOIN": "0"}, ["outer", "inner", "pthread_barrier_wait"]),
        ({"OMNITRACE_DISABLE_CATEGORIES": "pthread"}, ["outer", "inner"]),
        ({"OMNITRACE_ENABLE_CATEGORIES": "pthread"}, ["pthread_barrier_wait", "pthread_join"]),
    ],
)
def test_sources_can_be_left_out(tmp_path, app, variables, left):
    stand_in(tmp_path, "omnitrace-run", "-F", "--collapse-threads", *PLAIN, "--", app, **variables)
    assert sorted(name for name, _ in laps(tmp_path)) == sorted(f"|0>>> {name}" for name in ["app", *left])


def test_samples_become_profiles(tmp_path, app):
    stand_in(tmp_path, "rocprof-sys-sample", "-PTf", "1000", *PLAIN, "--", app, "burn")
    burn = [node for node in profile(tmp_path, "sampling_cpu_clock") if node["prefix"].endswith("|_burn")]
    assert burn and burn[0]["stats"]["sum"] > 0
    roots = [node for node in profile(tmp_path, "sampling_percent") if node["depth"] == 0]
    assert sum(node["stats"]["sum"] for node in roots if "|0>>>" in node["prefix"]) == pytest.approx(100)
    assert {"sampling_wall_clock.txt", "perfetto-trace.proto"} <= set(names_in(tmp_path / "out"))

    stand_in(tmp_path, "omnitrace-sample", "-P", "--sampling-wait", "600", "-o", "late", "--", app, "burn")
    assert list(tmp_path.glob("late/*/wall_clock*")) and not list(tmp_path.glob("late/*/sampling*"))


FILES = {
    "text": "\ufeff# a comment\r\n$RATE = 70\r\nomnitrace_use_sampling = ON # too\r\n"
    'OMNITRACE_SAMPLING_FREQ = $RATE\r\nOMNITRACE_TRACE_DELAY="0.25"\r\nOMNITRACE_USE_CAUSAL = false\r\n',
    "json": '{"rocprof-sys": {"settings": {"ROCPROFSYS_USE_SAMPLING": {"value": true},'
    '"ROCPROFSYS_SAMPLING_FREQ": {"initial": 300, "value": 70}, "ROCPROFSYS_TRACE_DELAY": {"value": 0.25}}}}',
    "xml": '<?xml version="1.0"?><timemory_xml><omnitrace><settings><cereal_class_version>2'
    "</cereal_class_version><OMNITRACE_USE_SAMPLING><value>true</value></OMNITRACE_USE_SAMPLING>"
    "<OMNITRACE_SAMPLING_FREQ><value>70</value></OMNITRACE_SAMPLING_FREQ><OMNITRACE_TRACE_DELAY>"
    "<value>0.25</value></OMNITRACE_TRACE_DELAY></settings></omnitrace></timemory_xml>",
}


@pytest.mark.parametrize("form", FILES)
def test_files_of_settings(tmp_path, form):
    (tmp_path / "settings").write_text(FILES[form])
    found = settings(tmp_path, "-c", "settings")
    assert (found["sample-rate"], found["delay"]) == ("70", "250ms")
    assert "samples" not in found["disable"]


def test_flags_win_over_variables_and_those_over_the_file_at_home(tmp_path):
    (tmp_path / ".omnitrace.cfg").write_text(FILES["text"] + "OMNITRACE_PROCESS_SAMPLING_FREQ = 4")
    variables = {"OMNITRACE_SAMPLING_FREQ": 80, "ROCPROFSYS_SAMPLING_FREQ": 90, "OMNITRACE_TRACE_DELAY": 1}
    found = settings(tmp_path, "-w", "2", "-d", "3", "--periods", "0.5:1:4", "1:2", **variables)
    assert (found["interval"], found["sample-rate"], found["delay"]) == ("250ms", "80", "2s")
    assert found["period"] == ["0s:3s:1", "500ms:1s:4", "1s:2s:1"]


def test_what_is_ignored_is_named_before_the_program_starts(tmp_path):
    variables = {"OMNITRACE_PERFETTO_BUFFER_SIZE_KB": 9, "ROCPROFSYS_USE_SAMPLIN": 1, "OMNITRACE_PROFILE": 1}
    flags = ("-t", "0", "--timemory-components", "wall_clock", "peak_rss")
    result = stand_in(tmp_path, "omnitrace-run", *flags, "--", "sh", "-c", "echo began >&2", **variables)
    before = result.stderr.partition("began\n")[0]
    for words in ["-t is", "BUFFER_SIZE_KB", "USE_SAMPLIN is unknown", "mean USE_SAMPLING", "peak_rss"]:
        assert words in before


@pytest.mark.parametrize(
    ("flags", "text", "named"),
    [
        (["--use-causal"], "", "--use-causal"),
        (["--mode", "coverage"], "", "coverage"),
        (["-l", "app"], "", "-l"),
        (["-I", "mpi"], "", "mpip"),
        (["--trace-clock-id", "cputime"], "", "cputime"),
        (["--periods", "1"], "", "DELAY:DURATION"),
        (["-S", "-f", "1e6"], "", "-f cannot"),
        (["-o", "%m"], "", "%m"),
        (["-c", "absent"], "", "absent"),
        ([], "OMNITRACE_USE_PID = perhaps", "OMNITRACE_USE_PID in file"),
        ([], "\nOMNITRACE_USE_PID = $NONE", "line 2"),
        ([], "[section]", "line 1"),
        ([], '{"settings": ', "JSON"),
        pytest.param([], "<a>" * 100_000, "nested", id="deep"),
    ],
)
def test_what_would_mislead_is_refused(tmp_path, flags, text, named):
    (tmp_path / "file").write_text(text)
    result = stand_in(tmp_path, "omnitrace-run", "-c", "file", *flags, "--", "touch", "ran", status=None)
    assert_refused(result, named, status=125)
    assert not (tmp_path / "ran").exists()
