"""One time line for hosts whose clocks are skewed by known amounts."""

import math
from random import Random

import pytest
from harness import report, wakeline
from made_up_mpi import ARROWS, MS, US, Job, S, in_perfetto, output
from synthetic import START, event, sample


def clocks(trace):
    return {clock["host"]: clock for clock in report(trace)["clocks"]["hosts"]}


def assert_offset(clock, true_ns, at_most_ns):
    assert abs(clock["offset_s"] * S - true_ns) <= clock["error_s"] * S <= at_most_ns, clock


def test_offsets_reach_hosts_through_others_and_no_further(tmp_path):
    job = Job("abcd", b=lambda _: 3 * S, c=lambda _: -7 * MS, d=lambda _: 0)
    for step in range(1, 50):
        job.exchange(0, 1, step * 20 * MS)
        job.exchange(1, 2, step * 20 * MS + MS)
    trace = job.write(tmp_path / "trace")
    found = clocks(trace)
    assert found["a"] == {"host": "a", "offset_s": 0, "error_s": 0, "drift": 0}
    assert_offset(found["b"], -3 * S, 7 * US)
    assert_offset(found["c"], 7 * MS, 14 * US)
    assert found["d"] == {"host": "d", "offset_s": None, "error_s": None, "drift": None}
    assert report(trace)["wall_s"] == pytest.approx(1, abs=2e-5)
    text = output("report", trace.path)
    assert "clock, against a" in text and "-3.00 s" in text and "offset of 1 host is unknown" in text


@pytest.mark.parametrize(
    ("name", "columns", "synchronises"),
    [
        ("MPI_Allreduce", {}, True),
        ("MPI_Barrier", {"bytes": None}, True),
        ("MPI_Allreduce", {"bytes": 0}, False),
        ("MPI_Allreduce", {"finished": False}, False),
        ("MPI_Iallreduce", {}, False),
        ("MPI_Bcast", {}, False),
        ("MPI_Alltoallv", {}, False),
        ("MPI_Allreduce", {"api": "nccl"}, False),
    ],
)
def test_only_collectives_that_synchronise_are_evidence(tmp_path, name, columns, synchronises):
    job = Job("aabb", b=lambda _: 40 * MS)
    for step in range(1, 30):
        inside = step * 30 * MS
        starts = [inside - (US if rank == step % 4 else MS) for rank in range(4)]
        job.collective(name, [(start, inside + 4 * US) for start in starts], **columns)
    clock = clocks(job.write(tmp_path / "trace"))["b"]
    if synchronises:
        assert_offset(clock, -40 * MS, 10 * US)
    else:
        assert clock["offset_s"] is None


def drifting(skew):
    """Ten minutes, with many more messages than are sampled. A few are far faster than the rest."""
    job, random = Job("abc", 600 * S, b=skew, c=lambda time: -2 * S - 20e-6 * time), Random(1)
    for step in range(1, 1500):
        for sender, receiver in (0, 1), (1, 0), (1, 2), (2, 1):
            sent = step * 400 * MS + (sender * 3 + receiver) * 200 * US
            latency = 200 if random.random() < 0.02 else random.randrange(20 * US, 90 * US)
            job.message(sender, receiver, sent, sent + latency, posted=sent - 50 * MS if step % 2 else None)
    return job


@pytest.mark.parametrize(
    "skew",
    [lambda time: S + 50e-6 * time, lambda time: S + 2 * MS * math.sin(time / (60 * S))],
    ids=["steady", "wandering"],
)
def test_drift_is_followed_and_no_message_arrives_before_it_was_sent(tmp_path, skew):
    job = drifting(skew)
    trace = job.write(tmp_path / "trace")
    parts = {part: part.read_bytes() for part in trace.path.glob("*/*.parquet")}
    found = clocks(trace)
    assert found["c"]["drift"] == pytest.approx(20e-6, abs=1e-6)

    moved = trace.sql(
        f"""select host, start_ns, start_ns + offset_ns + (drift * (start_ns - from_ns))::bigint, error_ns
        from calls join '{trace.path}/clocks.json' using (host)
        where start_ns >= from_ns and start_ns < to_ns and op = 'send'"""
    )
    assert len(moved) == 4 * 1499
    for host, own, common, error_ns in moved:
        assert abs(job.read(host, common - START) - (own - START)) <= error_ns < 2 * MS
    assert (trace.path / "clocks.json").stat().st_size < 20_000

    [arrows] = in_perfetto(trace, ARROWS)
    assert len(arrows) == 4 * 1499
    assert all(0 <= arrived - sent < MS for _, sent, arrived, *_ in arrows)
    assert parts == {part: part.read_bytes() for part in parts}


def test_messages_that_go_one_way_are_put_in_order_without_a_known_error(tmp_path):
    job = Job("abc", b=lambda _: -5 * MS, c=lambda _: 5 * MS)
    for step in range(1, 10):
        job.message(0, 1, step * MS, step * MS + step * US)
        job.message(0, 2, step * MS + 100 * US, step * MS + 110 * US)
    trace = job.write(tmp_path / "trace")
    found = clocks(trace)
    assert (found["b"]["offset_s"], found["b"]["error_s"]) == ((5 * MS - US) / S, None)
    assert found["c"]["offset_s"] is None
    assert len(in_perfetto(trace, ARROWS)[0]) == 18


def test_hosts_that_talk_only_to_each_other_agree_but_have_no_known_offset(tmp_path):
    job = Job("abcd", d=lambda _: MS)
    job.exchange(0, 1, 500 * MS)
    job.exchange(2, 3, 500 * MS)
    found = clocks(job.write(tmp_path / "trace"))
    assert [(found[host]["offset_s"], found[host]["error_s"]) for host in "cd"] == [
        (None, None),
        (-0.001, None),
    ]


def test_a_quiet_host_is_not_crowded_out_of_the_sample(tmp_path):
    job = Job("abc", c=lambda _: S)
    for step in range(1, 5000):
        job.exchange(0, 1, step * 100 * US)
    job.exchange(0, 2, 600 * MS)
    assert_offset(clocks(job.write(tmp_path / "trace"))["c"], -S, 10 * US)


def test_evidence_that_fits_no_clocks_gives_no_offset(tmp_path):
    job = Job("ab")
    job.message(0, 1, 10 * MS, 10 * MS + US)
    job.message(1, 0, 11 * MS, 11 * MS + US)
    job.rows["calls", "a"][-1]["start_ns"] -= 5 * MS
    trace = job.write(tmp_path / "trace")
    assert clocks(trace)["b"]["offset_s"] is None
    result = wakeline("export", trace.path, "--format", "perfetto", "-o", tmp_path / "out")
    assert result.returncode == 0 and "arrive too early have no arrow: 1\nhint:" in result.stderr


def test_every_table_and_every_format_is_moved(tmp_path):
    job = Job("ab", b=lambda _: 100 * S)
    job.exchange(0, 1, MS)
    late, origin = 100 * S + 500 * MS, job.origin(1)
    job.add("regions", 1, 500 * MS, 600 * MS, name="solve", depth=0)
    job.rows["samples", "b"] = [sample(late, 100 * MS, "running", "main", **origin)]
    job.rows["diagnostics", "b"] = [event(late, code="odd", severity="info", **origin)]
    trace = job.write(tmp_path / "trace")
    [slices] = in_perfetto(trace, "select name, ts from slice where name in ('solve', 'running', 'odd')")
    assert dict(slices) == dict.fromkeys(["solve", "running", "odd"], START + 500 * MS)
    output("export", trace.path, "--format", "folded", "-o", tmp_path / "folded", "--to", "550ms")
    assert (tmp_path / "folded").read_text() == f"main {50 * MS}\n"


def test_only_a_complete_trace_of_several_hosts_gets_the_file(tmp_path):
    for hosts, complete in ("ab", False), ("aa", True):
        job = Job(hosts)
        job.exchange(0, 1, MS)
        trace = job.write(tmp_path / hosts, complete)
        assert (report(trace)["clocks"] is None) == complete
        assert not (trace.path / "clocks.json").exists()
