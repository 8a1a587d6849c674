"""Counters by process, thread and region, on programs of known work."""

import json
import os
from pathlib import Path

import pytest
from harness import WAKELINE, Trace, assert_refused, needs, program, record, run, wakeline
from samplers import SOURCES, prefix

FAULTS = ["--counters", "page-faults"]
# What starting a process or a thread touches.
START = 400


@pytest.fixture(autouse=True)
def perf_event():
    prefix("perf")


def working(folder, source, *flags):
    return program(folder, f'#include "{SOURCES}/known_work.h"\n{source}', "-O2", "-pthread", *flags)


def total(trace, name, scope="process", condition="true"):
    return trace.value(
        f"select sum(value) from counters where name = '{name}' and scope = '{scope}' and {condition}"
    )


def about(counts, pages, slack=START):
    return len(counts) == len(pages) and all(
        0 <= a - b < slack for a, b in zip(sorted(counts), pages, strict=True)
    )


def test_a_spool_whose_path_is_too_long_for_a_socket(tmp_path):
    (spools := tmp_path / ("long" * 40)).mkdir()
    app = working(tmp_path, "int main(void) { touch(1000), in_thread(2000); }")
    trace = record(tmp_path, app, settings=[*FAULTS, "--spool-dir", spools])
    assert about([total(trace, "page-faults")], [3000]) and "threads_uncounted" not in trace.diagnostics()


TREE = r"""
#include <spawn.h>
int main(int argc, char **argv) {
    if (argc > 1) return touch(atol(argv[1])), 0;
    pid_t spawned;
    for (int i = 0; i < 20; i++) in_thread(500);
    if (fork() == 0) touch(2000), execl(argv[0], "", "3000", NULL);
    if (fork() == 0) touch(4000), raise(SIGKILL);
    CHECK(posix_spawn(&spawned, argv[0], NULL, NULL, (char *[]){"", "5000", NULL}, environ) == 0);
    while (wait(NULL) > 0) {}
    touch(30000);
    BURN(150);
}"""


@pytest.mark.parametrize("interval", ["10ms", "1h"])
def test_every_process_and_thread_however_it_ends(interval, tmp_path):
    trace = record(tmp_path, working(tmp_path, TREE), settings=[*FAULTS, "--interval", interval])
    by = "select sum(value) from counters where name = 'page-faults' and scope = '{}' group by process, tid"
    assert about([count for (count,) in trace.sql(by.format("process"))], [2000, 3000, 4000, 5000, 40000])
    threads = [count for (count,) in trace.sql(by.format("thread"))]
    assert about(threads, [500] * 20 + [2000, 3000, 4000, 5000, 30000])
    assert sum(threads) == total(trace, "page-faults")
    assert set(trace.diagnostics()) <= {"user_space_only"}
    rows = trace.value("select count(*) from counters where name = 'page-faults' and scope = 'process'")
    assert rows > 8 if interval == "10ms" else rows < 12


@needs("perf")
def test_the_totals_are_perfs(tmp_path):
    """perf counts the same run, so that the CPU time is the same too."""
    command = working(tmp_path, "int main(void) { in_thread(20000), touch(20000); BURN(500); }")
    names = ["page-faults", "minor-faults", "task-clock"]
    stat = ["perf", "stat", "-x,", "-o", "stat.csv", "-e", ",".join(names)]
    trace = record(tmp_path, *stat, command, settings=["--counters", " ".join(names), "--disable", "samples"])
    lines = [line.split(",") for line in (tmp_path / "stat.csv").read_text().splitlines()[2:]]
    for name, (value, unit, *_) in zip(names, lines, strict=True):
        ours = total(
            trace, name, condition=f"process in (select process from processes where command = '{command}')"
        )
        assert ours == pytest.approx(float(value) * (1e6 if unit == "msec" else 1), rel=0.02)


@pytest.mark.skipif(not Path("/usr/include/papi.h").exists(), reason="needs PAPI")
def test_a_region_counts_what_papi_does(tmp_path):
    source = r"""
    // build: -lpapi
    #include <papi.h>
    int main(void) {
        int set = PAPI_NULL;
        long long values[2];
        CHECK(PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT);
        if (PAPI_get_component_info(0)->disabled) return puts(PAPI_get_component_info(0)->disabled_reason), 0;
        CHECK(PAPI_create_eventset(&set) == PAPI_OK);
        CHECK(PAPI_add_named_event(set, "perf::PAGE-FAULTS") == PAPI_OK);
        CHECK(PAPI_add_named_event(set, "perf::TASK-CLOCK") == PAPI_OK && PAPI_start(set) == PAPI_OK);
        usleep(1000), PAPI_reset(set);
        wakeline_begin("work"), touch(10000);
        BURN(200);
        wakeline_end();
        CHECK(PAPI_stop(set, values) == PAPI_OK);
        printf("%lld %lld\n", values[0], values[1]);
    }"""
    names = ["perf::PAGE-FAULTS", "perf::TASK-CLOCK"]
    settings = ["--counters", ",".join(names), "--region-counters"]
    trace = record(tmp_path, working(tmp_path, source), settings=settings)
    if "no default PMU" in trace.result.stdout:
        pytest.skip("this PAPI counts nothing on a CPU that it does not know")
    for name, value in zip(names, trace.result.stdout.split(), strict=True):
        assert total(trace, name, "region") == pytest.approx(int(value), rel=0.02)


REGIONS = r"""
#include <sys/prctl.h>
static void region(const char *name, long pages) { wakeline_begin(name), touch(pages), wakeline_end(); }
static void *other(void *unused) { return region("thread", 300), NULL; }
int main(void) {
    pthread_t thread;
    region("warm-up", 1);
    for (int i = 0; i < 5000; i++) region("many", 1);
    wakeline_begin("outer"), touch(100), region("inner", 1000), wakeline_end();
    pthread_create(&thread, NULL, other, NULL), pthread_join(thread, NULL);
    if (fork() == 0) return region("warm-up", 1), region("child", 200), 0;
    wait(NULL);
    printf("%d\n", dup(0));
    wakeline_begin("closing"), closefrom(3), wakeline_end();
    prctl(PR_TASK_PERF_EVENTS_DISABLE), region("after", 400);
}"""


@pytest.mark.parametrize("has_launcher", [True, False])
def test_a_region_that_touches_fresh_pages_counts_as_many_faults(has_launcher, tmp_path):
    command = working(tmp_path, REGIONS)
    settings = ["--counters", "page-faults,task-clock,minor-faults", "--region-counters"]
    if has_launcher:
        trace = record(tmp_path, command, settings=settings)
    else:
        trace = Trace(tmp_path / "trace")
        trace.result = run(
            "sh", "-c", f'eval "$({WAKELINE} env -o {trace.path} "$@")"; {command}', "", *settings
        )
        assert wakeline("collect", trace.path).returncode == 0
    assert trace.result.stdout == "3\n"
    counts = dict(
        trace.sql(
            "select region, sum(value) from counters join regions using (process, tid) "
            "where time_ns = start_ns and region = regions.name "
            "and counters.name = 'page-faults' and region != 'warm-up' group by 1"
        )
    )
    assert counts.pop("closing") is None and "counters_multiplexed" not in trace.diagnostics()
    expected = {"many": 5000, "outer": 1100, "inner": 1000, "thread": 300, "child": 200, "after": 400}
    assert counts == pytest.approx(expected, abs=3) and counts["inner"] == 1000
    if has_launcher:
        assert about([total(trace, "page-faults")], [sum(expected.values()) - 1000])


def test_derived_metrics_at_each_scope(tmp_path):
    source = """int main(void) {
        wakeline_begin("a"), touch(3000), wakeline_end(), wakeline_begin("a");
        BURN(30);
        wakeline_end(), usleep(500000);
    }"""
    metrics = [
        "rate=PAGE-FAULTS/task-clock",
        "none=page-faults/(task-clock-task-clock)",
        "kib=process.rss/1024",
    ]
    settings = [word for metric in metrics for word in ["--derive", metric]]
    trace = record(tmp_path, working(tmp_path, source), settings=[*settings, "--region-counters"])
    rows = trace.sql(
        """select scope, any_value(value) filter (name = 'rate'),
            any_value(value) filter (name = 'PAGE-FAULTS') / any_value(value) filter (name = 'task-clock')
        from counters where dimensions is null and name not like '%.%' and name != 'kib'
        group by scope, tid, time_ns"""
    )
    assert {scope for scope, *_ in rows} == {"process", "thread", "region"}
    assert all(derived == pytest.approx(ratio) for _, derived, ratio in rows)
    for scope in ["process", "region"]:
        whole = total(trace, "rate", scope, "dimensions is not null")
        assert whole == pytest.approx(total(trace, "PAGE-FAULTS", scope) / total(trace, "task-clock", scope))
    assert trace.sql("select distinct kind, value from counters where name = 'none'") == [("derived", None)]
    peak = "select max(value) from counters where name = '{}'"
    assert trace.value(peak.format("kib")) == trace.value(peak.format("process.rss")) / 1024
    assert "rate" in wakeline("report", trace.path).stdout


def test_counters_obey_the_gate(tmp_path):
    source = """int main(void) {
        touch(5000), usleep(200000), wakeline_start(), usleep(200000);
        touch(1000), usleep(200000), wakeline_stop(), usleep(200000), touch(5000);
    }"""
    trace = record(
        tmp_path,
        working(tmp_path, source),
        settings=["--derive", "rate=page-faults/dur_ns", "--start", "off"],
    )
    assert about([total(trace, "page-faults")], [1000], slack=20)
    [(rate, dur_ns)] = trace.sql(
        "select value, dur_ns from counters where name = 'rate' and dimensions is not null"
    )
    assert rate * dur_ns == pytest.approx(total(trace, "page-faults"))
    assert dur_ns < trace.value("select end_ns - start_ns from processes") - 0.2e9


def test_a_static_programs_threads_are_counted_late_and_that_is_said(tmp_path):
    source = """static void *late(void *unused) { BURN(20); return usleep(800000), touch(2000), NULL; }
    int main(void) {
        pthread_t thread;
        pthread_create(&thread, NULL, late, NULL), pthread_join(thread, NULL), touch(1000);
    }"""
    trace = record(tmp_path, working(tmp_path, source, "-static"), settings=FAULTS)
    assert about([total(trace, "page-faults")], [3000]) and trace.diagnostics()["threads_uncounted"] == 1


def test_an_orphan_in_another_pid_namespace(tmp_path):
    isolated = ["unshare", "--user", "--map-current-user", "--pid"]
    if run(*isolated, "true").returncode != 0:
        pytest.skip("cannot make a pid namespace")
    source = "int main(void) { if (fork() == 0) close(1), close(2), usleep(500000), in_thread(2000); }"
    trace = record(tmp_path, *isolated, working(tmp_path, source), settings=["--counters", "page-faults:u"])
    assert about([total(trace, "page-faults:u", condition="pid = 1")], [2000])


def test_an_unknown_name_stops_the_run(tmp_path):
    for settings, words in [
        (["--counters", "page-fualts"], ["page-faults"]),
        (["--derive", "x=PAPI_TOT_INZ/2"], ["PAPI_TOT_INS"]),
        (["--derive", "x=page-faults/process.rss"], ["not read together"]),
        (["--sample-on", "page-faults:0"], ["period"]),
        (["--region-counters"], ["--counters"]),
    ]:
        assert_refused(wakeline("run", *settings, "--", "touch", "ran", cwd=tmp_path), *words, status=125)
    assert list(tmp_path.iterdir()) == []


def test_a_counter_that_cannot_be_had_has_a_warning_and_no_rows(tmp_path):
    settings = [
        "--counters",
        "page-faults",
        "--derive",
        "ipc=PAPI_TOT_INS/PAPI_TOT_CYC",
        "--sample-on",
        "cycles",
    ]
    trace = record(tmp_path, "true", settings=[*settings, "--disable", "telemetry"], prefix=prefix("ptrace"))
    assert trace.value("select count(*) from counters") == 0
    messages = " ".join(
        row[0] for row in trace.sql("select message from diagnostics where code = 'counter_unavailable'")
    )
    assert all(word in messages for word in ["page-faults", "PAPI_TOT_INS", "ipc", "cycles", "not permitted"])


def test_switches_are_counted_or_said_to_be_out_of_reach(tmp_path):
    command = working(tmp_path, "int main(void) { for (int i = 0; i < 100; i++) usleep(100); }")
    trace = record(tmp_path, command, settings=["--counters", "context-switches,page-faults"])
    if "user_space_only" in trace.diagnostics():
        assert total(trace, "context-switches") is None and "counter_unavailable" in trace.diagnostics()
    else:
        assert total(trace, "context-switches") >= 100


def test_samples_on_a_counter_fall_where_it_rises(tmp_path):
    command = working(tmp_path, "int main(void) { BURN(200); touch(30000); }")
    trace = record(tmp_path, command, settings=["--sample-on", "page-faults:200"])
    [(function, counter, events), *_] = trace.sql(
        "select function, counter, sum(events) from samples where counter is not null "
        "group by all order by 3 desc"
    )
    assert (function, counter) == ("touch", "page-faults") and events == pytest.approx(
        30000, abs=200 * os.cpu_count()
    )
    assert trace.value("select count(*) from samples where state = 'running' and function = 'main'") == 0


@pytest.fixture
def hardware(tmp_path):
    if (
        "counter_unavailable"
        in record(tmp_path, "true", settings=["--counters", "instructions"]).diagnostics()
    ):
        pytest.skip("needs hardware counters")


LOOP = r"""int main(void) {
    wakeline_begin("loop");
    long turns = 500000000;
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns));
    wakeline_end();
}"""


def test_hardware_counts_a_loop_exactly(hardware, tmp_path):
    settings = ["--counters", "PAPI_TOT_INS,PAPI_BR_INS", "--region-counters"]
    trace = record(tmp_path, working(tmp_path, LOOP), settings=settings)
    for scope in ["process", "region"]:
        assert total(trace, "PAPI_TOT_INS", scope) == pytest.approx(1e9, rel=0.01)
        assert total(trace, "PAPI_BR_INS", scope) == pytest.approx(5e8, rel=0.01)


def test_more_hardware_counters_than_registers_are_scaled_and_marked(hardware, tmp_path):
    listed = json.loads(wakeline("list", "counters", "--json").stdout)
    presets = [entry["name"] for entry in listed if entry["name"].startswith("PAPI_") and entry["available"]]
    trace = record(
        tmp_path, working(tmp_path, LOOP), settings=["--counters", ",".join(["instructions", *presets[:14]])]
    )
    assert (
        trace.value("select min(coverage) from counters") < 1
        and "counters_multiplexed" in trace.diagnostics()
    )
    assert total(trace, "instructions") == pytest.approx(1e9, rel=0.15)
