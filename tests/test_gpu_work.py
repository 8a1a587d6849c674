"""Timestamps and credit of GPU work, on the CUDA stand-ins."""

import os
import signal

import pytest
from harness import WAKELINE, Trace, build, report, run, wakeline
from nvidia_kit import SOURCES

# Far more than a stall of a busy machine could hide.
SKEW_NS = 20_000_000_000
NODES = 3
WORK = """(select gpu.*, calls.start_ns as launched, calls.site as caller, calls.site_line as caller_line
           from gpu join calls using (process, correlation))"""


@pytest.fixture(scope="module")
def stepper(cuda, tmp_path_factory):
    flags = [cuda.driver, f"-Wl,-rpath,{cuda.driver.parent}", "-ldl"]
    return build(SOURCES / "stepper.c", tmp_path_factory.mktemp("stepper"), *flags)


@pytest.fixture
def graph_only(tmp_path):
    """The variable for a recording that has no call but the launch of the graph."""
    lines = (SOURCES / "cupti13.txt").read_text().splitlines(keepends=True)
    kept = [line for line in lines if not line.startswith("call") or " cudaGraphLaunch" in line]
    (tmp_path / "recording").write_text("".join(kept))
    return {"STAND_IN_RECORDING": str(tmp_path / "recording")}


def skewed(cuda, folder, skew, steps="init replay", **options):
    return cuda.play(folder, steps, STAND_IN_SKEW_NS=str(skew), **options)


@pytest.mark.parametrize(("skew", "direction"), [(-SKEW_NS, "later"), (SKEW_NS, "earlier")])
def test_skewed_work_is_moved_into_its_window(cuda, tmp_path, skew, direction):
    durations = "select correlation, dur_ns from gpu order by all"
    sound = cuda.play(tmp_path, "init replay")
    assert sound.sql("select distinct shift_ns from gpu") == [(0,)]

    trace = skewed(cuda, tmp_path, skew, status=125)
    assert trace.sql(durations) == sound.sql(durations)
    [(rows, instants, soonest, least, most)] = trace.sql(
        f"""select count(*), count(distinct (stream, start_ns)), min(start_ns - launched),
            min(abs(shift_ns)), max(abs(shift_ns)) from {WORK} where sign(shift_ns) = -sign({skew})"""
    )
    assert rows == instants == len(sound.sql(durations))
    assert soonest == 0 if skew < 0 else soonest >= 0
    assert 0.5 < least / abs(skew) <= most / abs(skew) < 1.5
    assert trace.value("select max(start_ns + dur_ns) from gpu") <= trace.value(
        "select max(end_ns) from processes"
    )
    assert trace.diagnostics() == {"gpu_timestamps_moved": rows}
    [(message,)] = trace.sql("select message from diagnostics")
    assert f"GPU 0 was moved {direction}" in message and f"{most / 1e9:.9f}".rstrip("0") in message
    assert f"error: --strict-timestamps: the device's clock put {rows} of" in trace.result.stderr


def test_moves_fail_only_a_strict_run_whose_command_succeeded(cuda, stepper, graph_only, tmp_path):
    lax = skewed(cuda, tmp_path, -SKEW_NS, WAKELINE_STRICT_TIMESTAMPS="off")
    assert "error:" not in lax.result.stderr and "gpu_timestamps_moved" in lax.diagnostics()
    failed = skewed(cuda, tmp_path, -SKEW_NS, "1 fail", player=stepper, status=3, **graph_only)
    assert "error: --strict-timestamps" in failed.result.stderr


def assert_steps_are_credited(trace, steps):
    step = "dense_rank() over (order by correlation) - 1"
    expected = "if(step % 2 = 1, 'step ' || step, 'job')"
    same_site = "(site, site_line) is not distinct from (caller, caller_line)"
    assert trace.sql(
        f"""select count(*), count(distinct (correlation, start_ns)), min(start_ns >= launched),
            count(*) filter (region = {expected} and {same_site})
            from (select *, {step} as step from {WORK})"""
    ) == [(NODES * steps, NODES * steps, True, NODES * steps)]


def test_work_is_credited_to_the_innermost_region_of_its_launch(cuda, stepper, graph_only, tmp_path):
    trace = cuda.play(tmp_path, "4", player=stepper, **graph_only)
    assert_steps_are_credited(trace, 4)
    regions = {entry["name"]: entry["count"] for entry in report(trace)["gpu_regions"]["top"]}
    assert regions == {"job": 2 * NODES, "step 1": NODES, "step 3": NODES}
    assert "launched in job" in trace.result.stderr


def test_a_backlog_after_the_collectors_death_is_credited_once(cuda, stepper, graph_only, tmp_path):
    """The backlog has more launches than the collector remembers."""
    trace, steps = Trace(tmp_path / "trace"), 180_000
    environment = {**os.environ, **cuda.variables(13), **graph_only}
    result = run(WAKELINE, "run", "-o", trace.path, "--", *stepper, steps, "orphan", env=environment)
    assert result.returncode == -signal.SIGKILL, result.stderr
    assert wakeline("collect", trace.path).returncode == 0
    assert_steps_are_credited(trace, steps)
    assert set(trace.diagnostics()) == {"collector_restarted"}


@pytest.mark.parametrize(("ending", "status"), [("_exit", 0), ("exec", 0), ("kill", -signal.SIGKILL)])
def test_launches_that_a_sudden_end_left_without_work_are_counted(
    cuda, stepper, graph_only, tmp_path, ending, status
):
    trace = cuda.play(tmp_path, f"5 {ending}", player=stepper, status=status, **graph_only)
    assert_steps_are_credited(trace, 5)
    assert trace.diagnostics() == {"gpu_records_lost": 2}
