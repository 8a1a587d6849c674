"""Findings on made-up traces, whose savings are known exactly: GPUs, many ranks, and too many rows."""

import pytest
from harness import report, wakeline
from synthetic import START, image, sample, span, write_part, write_trace

US, MS = 1_000, 1_000_000


def savings(trace):
    return {(each["kind"], each["culprit"]): each["saving_s"] for each in report(trace)["findings"]}


class Rank:
    """A thread that launches work on a device of its own, which runs it in order."""

    def __init__(self, rank=0):
        self.origin = {"process": rank + 1, "pid": 100 + rank, "tid": 100 + rank, "rank": rank}
        self.now = self.free = MS
        self.calls, self.gpu, self.samples = [], [], []

    def call(self, length, **columns):
        self.calls.append(span(self.now, length, **self.origin, **columns))
        self.now += length

    def work(self, function, length):
        self.samples.append(
            sample(self.now + length // 2, length, "running", function, site=function, **self.origin)
        )
        self.now += length

    def launch(self, length, name="kernel", site="forward"):
        correlation, start = len(self.calls), max(self.free, self.now + 5 * US)
        self.call(
            5 * US, api="cuda", op="launch", name="cudaLaunchKernel", correlation=correlation, site=site
        )
        self.gpu.append(
            span(start, length, **self.origin, device=0, name=name, correlation=correlation, site=site)
        )
        self.free = start + length

    def sync(self, site="main"):
        self.call(
            max(self.free - self.now, 0) + US, api="cuda", op="wait", name="cudaDeviceSynchronize", site=site
        )


def trace_of(folder, *ranks):
    for rank in ranks:
        rank.sync()
    processes = [
        image(
            0,
            rank.now + US,
            command="app",
            exit_code=0,
            **{key: rank.origin[key] for key in ("process", "pid", "rank")},
        )
        for rank in ranks
    ]
    tables = {
        name: [row for rank in ranks for row in getattr(rank, name)] for name in ("calls", "gpu", "samples")
    }
    return write_trace(folder / "trace", processes=processes, **tables)


def test_a_gpu_that_waits_for_launches(tmp_path):
    host = Rank()
    for _ in range(5000):
        host.work("forward", 55 * US)
        host.launch(10 * US)
    # All but the kernels, the gaps that a device needs, and the 5 µs of each launch that are Wakeline's.
    assert savings(trace_of(tmp_path, host)) == {
        ("host_bound_gpu", "forward"): pytest.approx(0.222, rel=0.05)
    }


def test_the_gap_between_two_batches_of_launches_is_not_saved(tmp_path):
    host = Rank()
    for _ in range(100):
        host.work("next_batch", 200 * US)
        for _ in range(50):
            host.work("forward", 55 * US)
            host.launch(10 * US)
        host.sync("print_loss")
    assert savings(trace_of(tmp_path, host)) == {
        ("host_bound_gpu", "forward"): pytest.approx(0.217, rel=0.04)
    }


def test_a_sync_that_keeps_host_and_gpu_from_overlapping(tmp_path):
    host = Rank()
    for _ in range(100):
        host.work("prepare", 2 * MS)
        host.launch(5 * MS)
        host.sync("print_loss")
    assert savings(trace_of(tmp_path, host)) == {
        ("needless_sync", "print_loss"): pytest.approx(0.2, rel=0.05)
    }


def test_a_busy_gpu_is_healthy(tmp_path):
    host = Rank()
    for _ in range(20):
        for _ in range(100):
            host.work("forward", 30 * US)
            host.launch(300 * US)
        host.sync("print_loss")
    assert savings(trace_of(tmp_path, host)) == {}


def test_nccl_charges_the_wait_to_the_late_rank_and_the_rest_to_the_link(tmp_path):
    ranks = [Rank(number) for number in range(4)]
    for step in range(50):
        for rank in ranks:
            rank.launch(4 * MS)
        ranks[2].launch(3 * MS, "extra", site="resample")
        end = ranks[2].free + 2 * MS
        for rank in ranks:
            rank.call(US, api="nccl", op="collective", name="ncclAllReduce", object="comm:1", sequence=step)
            rank.launch(end - rank.free, "ncclDevKernel_AllReduce", site="average")
    assert savings(trace_of(tmp_path, *ranks)) == {
        ("straggler", "resample"): pytest.approx(0.15, rel=0.05),
        ("exposed_communication", "average"): pytest.approx(0.1, rel=0.05),
    }


def ranks_that_meet(count, steps, extra_ns):
    ranks = [Rank(number) for number in range(count)]
    for step in range(steps):
        for number, rank in enumerate(ranks):
            rank.work("solve", 100 * US)
            if extra_ns(number):
                rank.work("refine", extra_ns(number))
        end = max(rank.now for rank in ranks) + US
        for rank in ranks:
            rank.call(
                end - rank.now, api="mpi", op="collective", name="MPI_Barrier", object="comm:1", sequence=step
            )
    return ranks


def test_a_saving_ends_where_the_next_path_is_longest(tmp_path):
    """Rank 1 writes for 4 ms a step, but rank 0 computes for 3 ms meanwhile."""
    computer, writer = ranks = [Rank(0), Rank(1)]
    io = []
    for step in range(100):
        computer.work("solve", 3 * MS)
        columns = {
            "layer": "posix",
            "op": "write",
            "name": "write",
            "path": "/log",
            "site": "log",
            "count": 100,
            "bytes": 100,
        }
        io.append(span(writer.now, 4 * MS, **writer.origin, **columns))
        writer.now += 4 * MS
        end = writer.now + US
        for rank in ranks:
            rank.call(
                end - rank.now, api="mpi", op="collective", name="MPI_Barrier", object="comm:1", sequence=step
            )
    trace = trace_of(tmp_path, *ranks)
    write_part(trace.path / "io/a-000000.parquet", io)
    assert savings(trace)["small_io", "log"] == pytest.approx(0.1, rel=0.05)


def test_a_trace_too_large_to_hold_is_examined_in_windows(tmp_path):
    trace = trace_of(tmp_path, *ranks_that_meet(8, 1500, lambda rank: 50 * US * (rank == 5)))
    whole = report(trace)["findings"]
    # Each host has its share of the rows that are held.
    for host in range(60):
        write_part(trace.path / f"io/idle{host}-000000.parquet", [])
    [finding] = report(trace)["findings"]
    assert "scaled up from 1/" in wakeline("report", trace.path).stdout
    assert (finding["kind"], finding["culprit"], finding["evidence"]["late"]["rank"]) == (
        "straggler",
        "refine",
        5,
    )
    assert whole[0]["saving_s"] == pytest.approx(0.075, rel=0.02)
    assert finding["saving_s"] == pytest.approx(0.075, rel=0.15)
    assert all(START < example["start_ns"] < example["end_ns"] for example in finding["evidence"]["examples"])


def test_names_stay_text(tmp_path):
    host = Rank()
    for _ in range(5000):
        host.work("evil\x1b[2J\nname", 55 * US)
        host.launch(10 * US)
    text = wakeline("report", trace_of(tmp_path, host).path).stdout
    assert "\x1b" not in text and "waiting for the host in evil\\u{1b}[2J\\nname" in text


def test_two_stragglers_each_have_their_culprit(tmp_path):
    ranks = [Rank(0), Rank(1)]
    for sequence in range(100):
        function, length = [("refine", 3 * MS), ("remesh", 2 * MS)][sequence % 2]
        for rank in ranks:
            rank.work("solve", MS)
        ranks[sequence % 2].work(function, length)
        end = max(rank.now for rank in ranks) + US
        for rank in ranks:
            columns = {
                "api": "mpi",
                "op": "collective",
                "name": "MPI_Barrier",
                "object": "comm:1",
                "site": "main",
            }
            rank.call(end - rank.now, **columns, sequence=sequence, site_line=sequence % 2)
    expected = {("straggler", "refine"): 0.15, ("straggler", "remesh"): 0.1}
    assert savings(trace_of(tmp_path, *ranks)) == pytest.approx(expected, rel=0.02)


def test_steps_outlast_the_room_for_regions(tmp_path):
    regions = []
    for step in range(1000):
        regions += [span(step * MS + part * 60 * US, 55 * US, name="part", depth=0) for part in range(10)]
        regions.append(span(step * MS + 900 * US, 0, name="step"))
    trace = write_trace(tmp_path / "trace", processes=[image(0, 1000 * MS, command="app")], regions=regions)
    # Each host has its share of that room.
    for host in range(100):
        write_part(trace.path / f"io/idle{host}-000000.parquet", [])
    steps = report(trace)["steps"]
    assert (steps["source"], steps["count"]) == ("marks", 999)


@pytest.mark.parametrize("extra, found", [("compress", {}), ("rebuild", {("slow_steps", "rebuild"): 0.2})])
def test_a_long_inferred_period_is_slow_only_with_something_new_in_it(tmp_path, extra, found):
    rank = Rank()
    for period in range(100):
        rank.call(50 * US, api="os", op="wait", name="nanosleep", site="main")
        for function in ["compress"] + [extra] * 10 * (period % 20 == 10):
            rank.work(function, 4 * MS)
    assert savings(trace_of(tmp_path, rank)) == pytest.approx(found, rel=0.02)


def test_threads_that_each_wait_for_the_other_do_not_hold_up_the_report(tmp_path):
    """A wake can lie inside its own thread's wait. The path must leave that ring, and not creep round it."""
    hour = 3_600_000 * MS
    rows = [
        (100, MS, hour - MS, "wait", "first"),
        (101, 2 * MS, hour + 8 * MS, "wait", "second"),
        (101, hour - MS, 0, "wake", "first"),
        (100, hour + 5 * MS, 0, "wake", "second"),
    ]
    names = {"wait": "pthread_cond_wait", "wake": "pthread_cond_signal"}
    calls = [
        span(2 * turn * hour + start, length, tid=tid, api="pthread", op=op, name=names[op], object=condition)
        for turn in range(10)
        for tid, start, length, op, condition in rows
    ]
    trace = write_trace(tmp_path / "trace", processes=[image(0, 20 * hour, command="app")], calls=calls)
    assert report(trace)["wall_s"] == 20 * 3600


def test_a_join_after_the_last_item_is_no_part_of_the_supply(tmp_path):
    """Ten items take 50 ms each. Then another thread computes for 400 ms, and is joined."""
    main, feeder, other = threads = [Rank(), Rank(), Rank()]
    for tid, thread in enumerate(threads, 100):
        thread.origin = {**thread.origin, "tid": tid, "rank": None}

    def hand_over(giver, function, length):
        giver.work(function, length)
        giver.call(US, api="pthread", op="wake", name="sem_post", object=function)
        main.call(
            giver.now - main.now, api="pthread", op="wait", name="sem_wait", object=function, site="main"
        )
        main.work("main", 5 * MS)

    for _ in range(10):
        hand_over(feeder, "load", 50 * MS)
    other.now = main.now
    hand_over(other, "crunch", 400 * MS)
    rows = {name: [row for one in threads for row in getattr(one, name)] for name in ("calls", "samples")}
    trace = write_trace(tmp_path / "trace", processes=[image(0, main.now, command="app")], **rows)
    assert savings(trace)["input_starvation", "load"] == pytest.approx(0.45, rel=0.1)
