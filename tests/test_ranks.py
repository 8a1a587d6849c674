"""What reports and exports say of ranks and their messages."""

import json
import os
import re

import duckdb
import pytest
from harness import ROOT, assert_refused, record, report, wakeline
from made_up_mpi import ARROWS, MS, US, Job, S, in_perfetto, output
from mpi_kit import each_mpi
from synthetic import START, image


def milliseconds(rank):
    times = (rank[f"{key}_s"] for key in ("wall", "compute", "mpi", "io", "gpu"))
    return [time and round(time * 1000, 6) for time in times]


def generate(part, query):
    with duckdb.connect(config={"threads": 1}) as database:
        database.sql(query).write_parquet(str(part), compression="zstd")


def test_times_are_unions_and_add_up_to_the_wall_time(tmp_path):
    job = Job("aab")
    job.call(0, 100 * MS, 300 * MS, "MPI_Barrier", "collective")
    job.call(0, 200 * MS, 400 * MS, "MPI_Wait", "wait", tid=7)
    job.call(0, 250 * MS, 260 * MS, "MPI_Test", "wait", count=1000)
    job.call(0, 0, S, "ncclAllReduce", "collective", api="nccl")
    job.add("io", 0, 110 * MS, 120 * MS, layer="posix", path="/beneath/mpi")
    job.add("io", 0, 500 * MS, 600 * MS, layer="mpiio", path="/out")
    job.add("io", 0, 510 * MS, 590 * MS, layer="posix", path="/out")
    job.add("io", 0, 0, S, layer="posix", path="pipe:[1]", tid=8)
    job.add("gpu", 0, 0, 200 * MS, device=0, stream=1)
    job.add("gpu", 0, 150 * MS, 250 * MS, device=0, stream=2)
    job.call(1, 0, 110 * MS, "MPI_Barrier", "collective")
    trace = job.write(tmp_path / "trace")
    found = report(trace)
    assert [milliseconds(rank) for rank in found["ranks"]] == [
        [1000, 590, 310, 100, 250],
        [1000, 890, 110, 0, None],
        [1000, 1000, None, 0, None],
    ]
    expected = {"min_s": 0.11, "mean_s": 0.21, "max_s": 0.31, "max_rank": 0, "excess": pytest.approx(10 / 21)}
    assert found["imbalance"]["mpi"] == expected
    assert "Rank 2 computes longest, 173 ms more than the mean." in output("report", trace.path)


def test_a_launcher_within_a_launcher_is_no_rank(tmp_path):
    """As under `srun wakeline run -- torchrun`, whose agents have Slurm's ranks."""
    job = Job("aabb")
    for number, host in enumerate("ab"):
        for worker in job.rows["processes", host]:
            worker["parent"] = 10 + number
        job.rows["processes", host].append(image(0, S, host=host, process=10 + number, rank=number))
    found = report(job.write(tmp_path / "trace"))["ranks"]
    assert [(rank["rank"], rank["host"]) for rank in found] == list(enumerate("aabb"))


def test_more_spans_than_memory_holds_in_any_order(tmp_path):
    trace, count = Job("aa", 100 * S).write(tmp_path / "trace"), 1_200_000
    # Each rank has pairs of calls that overlap by half.
    generate(
        trace.path / "calls/a-000000.parquet",
        f"""select 'a' as host, 'mpi' as api, n % 2 as rank, 200::bigint as dur_ns,
        {START} + n // 4 * 1000 + n // 2 % 2 * 100 as start_ns from range({count}) t(n) order by hash(n)""",
    )
    assert [rank["mpi_s"] for rank in report(trace)["ranks"]] == [count // 4 * 300 / S] * 2
    assert_refused(
        wakeline("report", trace.path, env=os.environ | {"TMPDIR": str(tmp_path / "no")}), "TMPDIR"
    )


def test_the_matrix_counts_each_message_once(tmp_path):
    job = Job("aab")
    job.message(0, 1, MS, 2 * MS, size=1000)
    job.message(0, 1, 3 * MS, 4 * MS, size=24, posted=0)
    job.message(2, 0, 5 * MS, 6 * MS, size=0)
    job.call(1, 7 * MS, 8 * MS, "MPI_Get", "receive", object="win:0", peer=2, bytes=64)
    job.call(1, 8 * MS, 9 * MS, "MPI_Irecv", "receive", peer=0, tag=5, correlation=9)
    job.call(1, 9 * MS, 10 * MS, "ncclSend", "send", api="nccl", peer=0, bytes=1)
    trace = job.write(tmp_path / "trace")
    found = report(trace)
    cells = [(cell["from"], cell["to"], cell["count"], cell["bytes"]) for cell in found["messages"]["matrix"]]
    assert cells == [(0, 1, 2, 1024), (2, 0, 1, 0), (2, 1, 1, 64)]
    assert found["ranks"][1]["received"] == {"count": 3, "bytes": 1088}
    text = output("report", trace.path)
    assert re.search(r"from 0 +- +2 +-\n", text) and re.search(r"from 0 +- +1.00 KiB +-\n", text)


@pytest.mark.parametrize(("ranks", "block"), [(1024, 1), (128_000, 8)])
def test_a_ring_of_many_ranks_fits_a_terminal(tmp_path, ranks, block):
    trace = Job("ab").write(tmp_path / "trace")
    for host, first in ("a", 0), ("b", ranks // 2):
        rows = f"""select '{host}' as host, rank, rank as pid, {START} as start_ns, {START + S} as end_ns,
            rank + 1 as dur_ns, 'mpi' as api, 'send' as op, (rank + 1) % {ranks} as peer, 10::bigint as bytes
            from range({first}, {first + ranks // 2}) t(rank)"""
        for table in "processes", "calls":
            generate(trace.path / table / f"{host}-000000.parquet", rows)
    found = report(trace)
    assert len(found["ranks"]) == ranks and found["messages"]["block"] == block
    assert found["messages"]["total"] == {"count": ranks, "bytes": 10 * ranks}
    assert sum(cell["count"] for cell in found["messages"]["matrix"]) == ranks
    lines = output("report", trace.path).splitlines()
    assert len(lines) < 100 and max(len(line) for line in lines if "·" in line) <= 80
    picture = [line.split()[1] for line in lines if "·" in line]
    assert [row[at] + row[(at + 1) % 32] for at, row in enumerate(picture[:-1])] == ["█░"] * 31


def test_totals_count_mpi_io_and_not_the_calls_beneath_it(tmp_path):
    job = Job("a")
    write = {"op": "write", "path": "/out", "bytes": 100}
    job.add("io", 0, 10 * MS, 20 * MS, layer="mpiio", name="MPI_File_write", **write)
    job.add("io", 0, 11 * MS, 19 * MS, layer="posix", name="pwrite", **write)
    job.add("io", 0, 12 * MS, 13 * MS, layer="posix", name="write", tid=7, **write)
    job.add("io", 0, 20 * MS, 22 * MS, layer="posix", name="write", **write)
    found = report(job.write(tmp_path / "trace"))
    assert {call["name"]: call["count"] for call in found["calls"]["top"]} == {
        "MPI_File_write": 1,
        "write": 2,
    }
    assert found["files"]["total"]["written_bytes"] == found["sites"]["total"]["bytes"] == 300
    assert found["files"]["total"]["time_s"] == 0.013


def test_arrows_run_from_each_send_to_its_arrival(tmp_path):
    job = Job("aaa")
    job.message(0, 1, 10 * MS, 11 * MS)
    job.message(0, 1, 20 * MS, 40 * MS, tag=1, posted=MS)
    job.message(2, 0, 30 * MS, 30 * MS)
    job.call(1, 50 * MS, 50 * MS + US, "MPI_Put", "send", object="win:0", peer=2, bytes=8)
    job.call(2, 60 * MS, 60 * MS + US, "MPI_Send", "send", peer=1, tag=0, sequence=0, bytes=8)
    job.call(1, 55 * MS, S, "MPI_Recv", "receive", peer=2, tag=0, sequence=0, finished=False)
    trace = job.write(tmp_path / "trace")
    expected = [(10, 11, 1, 0), (20, 40, 1, 0), (30, 30, 0, 2)]
    expected = [("MPI_Send", START + sent * MS, START + came * MS, *ranks) for sent, came, *ranks in expected]
    assert in_perfetto(trace, ARROWS) == [expected]
    assert in_perfetto(trace, ARROWS, flags=["--from", "15ms"]) == [expected[1:]]

    protos = pytest.importorskip("perfetto.protos.perfetto.trace.perfetto_trace_pb2")
    packets = protos.Trace.FromString(trace.path.with_suffix(".pftrace").read_bytes()).packet
    tracks = [packet.track_descriptor for packet in packets if packet.HasField("track_descriptor")]
    assert (tracks[0].uuid, tracks[0].process_ordering) == (0, tracks[0].PROCESS_ORDERING_EXPLICIT)
    order = {track.sibling_order_rank: track.process.process_name for track in tracks if track.process.pid}
    assert order == {rank: f"rank {rank}: app" for rank in range(3)}


def test_a_receive_of_unknown_size_has_its_arrow_once_it_is_waited_for(tmp_path):
    job = Job("aa")
    for number in range(2):
        job.call(
            0,
            MS + number * US,
            MS + number * US,
            "MPI_Isendrecv",
            "send",
            peer=1,
            tag=0,
            sequence=number,
            bytes=8,
        )
        job.call(
            1,
            number * US,
            number * US,
            "MPI_Isendrecv",
            "receive",
            peer=0,
            tag=0,
            sequence=number,
            correlation=number,
        )
    job.call(1, 2 * MS, 3 * MS, "MPI_Wait", "wait", peer=0, tag=0, correlation=0)
    [arrows] = in_perfetto(job.write(tmp_path / "trace"), ARROWS)
    assert arrows == [("MPI_Isendrecv", START + MS, START + 3 * MS, 1, 0)]


def test_a_job_without_ranks_has_none_of_this(tmp_path):
    trace = record(tmp_path, "true")
    found = report(trace)
    assert (found["ranks"], found["imbalance"], found["clocks"]) == ([], None, None)
    assert "MPI" not in trace.result.stderr + output("report", trace.path)


@each_mpi
def test_the_stencil_agrees_with_its_own_ledger(tmp_path, mpi):
    stencil = mpi.build(ROOT / "tests/jobs/stencil.c", tmp_path, "-pthread", "-lm")
    trace = mpi.record(tmp_path, 2, stencil, tmp_path, "--buffered")
    ledgers = {ledger["rank"]: ledger for ledger in map(json.loads, trace.result.stdout.splitlines())}
    found = report(trace)
    # The ledger leaves out starting and ending MPI.
    outside = dict(
        trace.sql("select rank, sum(dur_ns) from calls where name ~ 'MPI_(Init|Fin).*' group by 1")
    )
    assert [rank["rank"] for rank in found["ranks"]] == [0, 1]
    for rank in found["ranks"]:
        ledger = ledgers[rank["rank"]]
        in_loop = rank["mpi_s"] - outside[rank["rank"]] / S
        assert in_loop == pytest.approx(ledger["halo"] + ledger["allreduce"], abs=0.05 * ledger["wall"])
        assert rank["compute_s"] >= 0.95 * (ledger["relax"] + ledger["refine"])
        assert rank["sent"] == rank["received"] == {"count": 60, "bytes": 60 * 4096}
    assert re.search(r"  MPI +\d+% of the time of 2 ranks; from .* in rank \d", trace.result.stderr)
    assert len(in_perfetto(trace, ARROWS)[0]) == 120
