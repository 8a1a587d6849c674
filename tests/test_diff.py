"""`wakeline diff`. Verdicts are checked on made-up traces, whose times do not depend on the machine."""

import json
import random
import sys

import pytest
from harness import Trace, assert_refused, record, wakeline
from synthetic import event, image, sample, span, write_trace

MS = 1_000_000


@pytest.fixture
def trace(tmp_path):
    def write(wall_ms=1000, **tables):
        tables.setdefault("processes", [image(0, int(wall_ms * MS), command="app", exit_code=0)])
        return write_trace(tmp_path / f"run{len(list(tmp_path.iterdir()))}", **tables)

    return write


@pytest.fixture
def stepped(trace):
    """Each step is a `load` of 2 ms or so, and then a `solve` that has a kernel."""

    def write(solves_ms, start_ms=10, marked=True):
        jitter, now, regions, gpu = random.Random(str(solves_ms)), start_ms * MS, [], []
        for solve_ms in solves_ms:
            load, solve = int(jitter.gauss(2, 0.05) * MS), int(solve_ms * MS)
            regions += [span(now, 0, source="wakeline", name="step")] * marked
            regions.append(span(now, load, source="wakeline", name="load", depth=0))
            regions.append(span(now + load, solve, source="wakeline", name="solve", depth=0))
            gpu.append(span(now + load, solve, kind="kernel", name="gemm", device=0, stream=0))
            now += load + solve
        regions += [span(now, 0, source="wakeline", name="step")] * marked
        threads = [image(0, now, tid=100, name="app")]
        return trace(now / MS, regions=regions, gpu=gpu, threads=threads)

    return write


def steps(mean, count=60, deviation=0.2, seed=0):
    generator = random.Random(seed)
    return [max(0.1, generator.gauss(mean, deviation)) for _ in range(count)]


def compare(before, after, *flags, status=0):
    result = wakeline("diff", before.path, after.path, "--json", *flags)
    assert result.returncode == status, result.stdout + result.stderr
    return json.loads(result.stdout)


def gate(before, after, limit=5):
    return wakeline("diff", before.path, after.path, "--fail-above", limit)


def notable(diff):
    subjects = ["regions", "functions", "blocked", "kernels", "files"]
    return {item["name"]: item for subject in subjects for item in diff[subject] or [] if item["notable"]}


def write(path, duration_ms, **columns):
    columns = {"layer": "posix", "name": "write", "op": "write", "bytes": 10, **columns}
    return span(0, int(duration_ms * MS), path=path, **columns)


def test_without_steps_the_wall_time_gates_and_noise_is_not_judged(trace):
    before, after = trace(1000), trace(1070)
    shown = wakeline("diff", before.path, after.path)
    assert shown.returncode == 0
    assert shown.stdout.startswith("Slower by 7.0%") and "Noise cannot be judged" in shown.stdout
    limits = {"5": 1, "5%": 1, " 6.9 % ": 1, "0": 1, "7": 0, "10%": 0}
    assert {limit: gate(before, after, limit).returncode for limit in limits} == limits
    faster = compare(after, before, "--fail-above", 0)
    assert (faster["verdict"], faster["regression"], faster["steps"]) == ("faster", False, None)
    assert compare(before, before, "--fail-above", 0)["verdict"] == "same"


@pytest.mark.parametrize("limit", ["", "%", "five", "-5", "nan", "inf", "5,5", "5%%", "5s"])
def test_a_limit_that_is_no_percentage_is_refused(limit):
    assert_refused(wakeline("diff", "a", "b", "--fail-above", limit), "--fail-above", "such as 5")


def test_a_folder_that_is_no_trace_is_refused(trace, tmp_path):
    assert_refused(gate(trace(), Trace(tmp_path / "absent")), "absent")


def test_steps_tell_what_changed_from_what_did_not(stepped):
    before, after = stepped(steps(8)), stepped(steps(9, seed=1))
    diff = compare(before, after, "--fail-above", 5, status=1)
    assert diff["steps"]["change_percent"] == pytest.approx(10, abs=2)
    assert diff["steps"]["noise"] == diff["wall"]["noise"] == "beyond"
    assert {item["name"]: item["noise"] for item in diff["regions"] + diff["kernels"]} == {
        "solve": "beyond",
        "gemm": "beyond",
        "load": "within",
    }
    passed = gate(before, after, 20)
    assert passed.returncode == 0 and passed.stdout.startswith("Slower by")
    assert "region solve" in passed.stdout and "region load" not in passed.stdout


def test_the_same_slowdown_in_unsteady_steps_is_noise(stepped):
    unsteady = steps(8, count=20, deviation=3)
    diff = compare(stepped(unsteady), stepped([ms + 1 for ms in unsteady]), "--fail-above", 5)
    assert diff["wall"]["change_percent"] > 5
    assert (diff["verdict"], diff["wall"]["noise"], notable(diff)) == ("same", "within", {})


def test_runs_of_one_distribution_never_fail(stepped):
    runs = [stepped(steps(8, count=30, deviation=1.5, seed=seed)) for seed in range(8)]
    assert [gate(*pair, 0).returncode for pair in zip(runs, runs[1:], strict=False)] == [0] * 7


def test_a_stall_is_noise_and_hides_nothing(stepped):
    def stalled(times):
        return stepped([ms + 300 * (at == 17) for at, ms in enumerate(times)])

    assert compare(stepped(steps(8)), stalled(steps(8, seed=1)), "--fail-above", 5)["verdict"] == "same"
    assert gate(stalled(steps(8)), stepped(steps(10, seed=1))).returncode == 1


def test_slower_checkpoints_fail_though_the_median_step_is_the_same(stepped):
    def run(checkpoint_ms, seed):
        return stepped([ms + checkpoint_ms * (at % 15 == 7) for at, ms in enumerate(steps(8, seed=seed))])

    diff = compare(run(20, 0), run(60, 1), "--fail-above", 5, status=1)
    assert (diff["steps"]["noise"], diff["wall"]["noise"]) == ("within", "beyond")


def test_a_slower_start_fails_without_a_claim_about_noise(stepped):
    result = gate(stepped(steps(8)), stepped(steps(8, seed=1), start_ms=200))
    assert result.returncode == 1 and "outside the steps" in result.stdout


def test_more_marked_steps_are_compared_step_by_step(stepped):
    before = stepped(steps(8, count=40))
    longer = compare(before, stepped(steps(8, count=80, seed=1)), "--fail-above", 5)
    assert (longer["verdict"], notable(longer)) == ("same", {})
    assert longer["steps"]["after_count"] - longer["steps"]["before_count"] == 40
    assert longer["wall"]["after_s"] > 1.9 * longer["wall"]["before_s"]
    fewer_but_slower = gate(before, stepped(steps(10, count=20)))
    assert fewer_but_slower.returncode == 1 and "per step" in fewer_but_slower.stdout


def test_more_rounds_of_an_unmarked_loop_are_more_work(stepped):
    before, after = (stepped(steps(8, count=count), marked=False) for count in (40, 80))
    assert compare(before, after, "--fail-above", 50, status=1)["steps"]["noise"] == "within"


def test_too_few_steps_judge_nothing(stepped):
    result = gate(stepped(steps(8, count=3)), stepped(steps(16, count=3)))
    assert result.returncode == 1 and "Noise cannot be judged" in result.stdout


WRAPPER = image(0, MS, command="sh")
FLAWS = {
    "failed with status 3": {"processes": [WRAPPER, image(MS, 9 * MS, process=2, parent=1, exit_code=3)]},
    "killed by signal 15": {"processes": [image(0, 9 * MS, signal=15)]},
    "a process of": {
        "processes": [image(0, 9 * MS, exit_code=0), image(1, MS, process=2, pid=7, parent=1, signal=11)]
    },
    "partial": {"complete": False},
    "lost events": {"diagnostics": [event(0, severity="loss", code="events_lost", count=5, message="full")]},
    "gate never opened": {"diagnostics": [event(0, severity="warning", code="never_opened")]},
    "empty": {"processes": []},
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_flawed_run_is_neither_faster_nor_slower(trace, flaw):
    whole, flawed = trace(), trace(9, **FLAWS[flaw])
    shown = wakeline("diff", whole.path, flawed.path)
    assert shown.returncode == 0 and shown.stdout.startswith("Not comparable") and flaw in shown.stdout
    assert_refused(gate(whole, flawed), flawed.path, "AFTER", flaw)
    assert compare(flawed, whole, "--fail-above", 5, status=2)["regression"] is None


def test_a_child_may_fail_or_be_told_to_end(trace):
    children = [
        image(1, MS, process=2, pid=7, parent=1, exit_code=1),
        image(1, MS, pid=8, parent=1, signal=15),
    ]
    after = trace(processes=[image(0, 500 * MS, exit_code=0), *children])
    assert compare(trace(), after, "--fail-above", 5)["verdict"] == "faster"


def test_what_differs_in_every_run_is_matched(trace):
    def run(number, folder, word, line):
        paths = [
            f"pipe:[{number}]",
            f"/proc/{number}/maps",
            f"/tmp/{word}/state.db",
            f"/tmp/tmp{word}.npy",
            f"{folder}/result.h5",
            f"/logs/job.{number}.log",
            *(f"/data/sample{number + at}.bin" for at in range(40)),
        ]
        stacks = [f"libz.so+0x{number:x}", f"solve.constprop.{line}", f"fused_{number:016x}"]
        samples = [sample(0, 200 * MS, "running", name, line=line) for name in stacks]
        python = sample(
            0, 200 * MS, "blocked", "read", site="load", site_file=f"{folder}/a.py", site_line=line
        )
        regions = [span(0, 300 * MS, source="nvtx", name=f"worker {number}", depth=0)]
        return trace(io=[write(path, 50) for path in paths], samples=[*samples, python], regions=regions)

    diff = compare(run(4711, "/home/old", "kqzvwxab", 1), run(982113, "/scratch/a/new", "Hd_3rrpo", 2))
    assert notable(diff) == {}
    assert [len(diff[subject]) for subject in ["files", "functions", "blocked", "regions"]] == [7, 3, 1, 1]


def test_host_names_are_matched(trace):
    runs = [trace(io=[write(f"/logs/{host}.log", 500)]) for host in ["ash", "birch"]]
    for run, host in zip(runs, ["ash", "birch"], strict=True):
        state = run.path / "host-a.json"
        state.write_text(json.dumps(json.loads(state.read_text()) | {"host": host}))
    assert [(file["name"], file["in"]) for file in compare(*runs)["files"]] == [("/logs/*.log", "both")]


def test_things_change_appear_and_vanish_under_their_own_names(trace):
    def run(kernel, second_ms, hot_ms, *io):
        return trace(
            io=[write("/out/part1", 100), write("/out/part2", second_ms), *io],
            gpu=[span(0, 300 * MS, kind="kernel", name=kernel, device=0)],
            samples=[sample(0, hot_ms * MS, "running", "hot"), sample(0, 99 * MS, "running", "cold")],
        )

    before, after = run("gemm_64", 100, 100), run("gemm_128", 400, 600, write("/out/big", 1, bytes=1 << 30))
    assert {
        name: (item["in"], item["change_s"]) for name, item in notable(compare(before, after)).items()
    } == {
        "hot": ("both", 0.5),
        "gemm_64": ("before", -0.3),
        "gemm_128": ("after", 0.3),
        "/out/part2": ("both", 0.3),
        "/out/big": ("after", 0.001),
    }


def test_waiting_is_listed_only_if_it_explains_the_verdict(trace):
    def run(wall_ms, idle_ms):
        return trace(wall_ms, samples=[sample(0, idle_ms * MS, "blocked", "idle")])

    assert notable(compare(run(1000, 100), run(1000, 900))) == {}
    assert list(notable(compare(run(1000, 100), run(1800, 900)))) == ["idle"]


def test_a_region_inside_itself_counts_once(trace):
    def run(depths):
        return trace(regions=[span(at, 500 * MS - 2 * at, name="walk", depth=at) for at in range(depths)])

    assert compare(run(1), run(4))["regions"][0]["change_s"] == 0


def test_a_few_samples_more_are_noise(trace):
    def run(count):
        samples = [sample(at, 5 * MS, "running", "rare") for at in range(count)]
        return trace(samples=samples, settings={"sample-rate": "200"})

    assert [list(notable(compare(run(10), run(count)))) for count in (18, 60)] == [[], ["rare"]]


def test_a_trace_of_nothing_but_calls_is_compared(trace):
    bare = trace(processes=[], io=[write("/data", 1200)], settings={"sample-rate": "0"})
    sampled = trace(samples=[sample(0, 900 * MS, "running", "hot")], settings={"sample-rate": "200"})
    diff = compare(sampled, bare, "--fail-above", 5, status=1)
    assert diff["functions"] is None and list(notable(diff)) == ["/data"]
    assert "only BEFORE has samples" in diff["notes"][0] and "--sample-rate" in diff["notes"][1]


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_names_cannot_steer_the_terminal(trace, flags):
    name = "odd\x1b[2J\x9b\u202e"
    after = trace(io=[write(f"/{name}", 500)], regions=[span(0, 500 * MS, name=name, depth=0)])
    shown = wakeline("diff", trace().path, after.path, *flags).stdout
    assert shown.count("odd") == 2 and not set(shown) & set("\x1b\x9b\u202e")


JOB = """
import os, sys, tempfile
def log(file, size):
    for _ in range(800_000 // size):
        os.write(file, bytes(size))
with tempfile.TemporaryDirectory() as folder:
    log(os.open(f"{folder}/log.{os.getpid()}", os.O_WRONLY | os.O_CREAT), int(sys.argv[1]))
sys.exit(int(sys.argv[2]))
"""


def test_a_real_job_loses_its_finding_and_then_fails(tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    small, large, failed = (
        record(tmp_path, sys.executable, "-S", "job.py", size, status, status=status)
        for size, status in [(8, 0), (400_000, 0), (400_000, 3)]
    )
    diff = compare(small, large)
    [log] = [file for file in diff["files"] if "/log." in file["name"]]
    assert log["in"] == "both" and log["before_count"] - log["after_count"] == 99_998
    assert diff["notes"] == []
    assert ("small_io", "before") in [(finding["kind"], finding["in"]) for finding in diff["findings"]]
    assert "New finding" in wakeline("diff", large.path, small.path).stdout
    assert not any(finding["notable"] for finding in compare(small, small)["findings"])
    assert_refused(gate(small, failed), "failed with status 3")
