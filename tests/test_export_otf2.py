"""`wakeline export --format otf2`, checked by otf2-print."""

import re
import resource
import signal
from collections import Counter, defaultdict
from random import Random

import pytest
from export_kit import MS, export, tangled_tables, try_export
from harness import assert_refused, needs, run
from made_up_mpi import Job
from mpi_kit import OPEN_MPI, SOURCES, environment, if_installed
from synthetic import ORIGIN, START, event, image, span, write_trace

pytestmark = needs("otf2-print")
LIBRARIES = ["libotf2.so", "libotf2.so.10", "libopen-trace-format2.so", "libopen-trace-format2.so.10"]


def printed(folder, *flags):
    result = run("otf2-print", "-Werror", *flags, folder / "traces.otf2")
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def events(folder):
    found = re.findall(r"^([A-Z_]+) +(\d+) +(\d+) *(.*)$", printed(folder), re.MULTILINE)
    return [(kind, int(location), int(time), rest) for kind, location, time, rest in found]


def visits(events):
    """The name, start and length of each region, after checking that they nest."""
    stacks, found = defaultdict(list), Counter()
    for kind, location, time, rest in events:
        if kind == "ENTER":
            stacks[location].append((rest, time))
        elif kind == "LEAVE":
            entered, start = stacks[location].pop()
            assert entered == rest
            found[rest.split('"')[1], start, time - start] += 1
    assert not any(stacks.values())
    return found


def number(text, label):
    return int(re.search(rf"{label}: (\d+)", text)[1])


def test_every_span_survives_any_overlap(tmp_path):
    tables = tangled_tables(Random(2), 300)
    # More than a writer's one chunk holds.
    tables["io"] += [span(5000 + 2 * index, 1, name="read") for index in range(15_000)]
    folder = export(write_trace(tmp_path / "trace", **tables), "otf2", "out")
    assert max(file.stat().st_size for file in folder.glob("traces/*.evt")) > 256 << 10
    rows = [row for rows in tables.values() for row in rows]
    assert visits(events(folder)) == Counter((row["name"], row["start_ns"], row["dur_ns"]) for row in rows)


@pytest.mark.parametrize("mpi", [if_installed(OPEN_MPI)])
def test_the_messages_of_a_real_job_match(tmp_path, mpi):
    trace = mpi.record(tmp_path, 2, mpi.build(SOURCES / "messages.c", tmp_path, "-pthread"))
    folder = export(trace, "otf2", "out")
    definitions, found = printed(folder, "-G"), events(folder)
    ranks = {
        int(at): int(rank) for at, rank in re.findall(r'^LOCATION +(\d+) .*"rank (\d+):', definitions, re.M)
    }

    def ends(kinds, peer):
        return Counter(
            (
                ranks[at],
                number(rest, peer),
                re.search(r"comm:\w+", rest)[0],
                number(rest, "Tag"),
                number(rest, "Length"),
            )
            for kind, at, _, rest in found
            if kind in kinds
        )

    for op, kinds, peer in [
        ("send", "MPI_SEND MPI_ISEND", "Receiver"),
        ("receive", "MPI_RECV MPI_IRECV", "Sender"),
    ]:
        rows = trace.sql(
            f"""select rank, peer, object, tag, bytes from calls
                where op = '{op}' and object like 'comm:%' and bytes is not null"""
        )
        assert len(rows) > 10 and ends(kinds.split(), peer) == Counter(rows)


def test_collectives_and_a_rank_that_was_not_recorded(tmp_path):
    job = Job(["a"])
    job.call(0, 0, 10, "MPI_Bcast_c", "collective", peer=2, bytes=64)
    job.call(0, 20, 30, "MPI_Iallreduce", "collective", bytes=8, correlation=5)
    job.call(0, 40, 50, "MPI_Wait", "wait", correlation=5)
    job.call(0, 60, 70, "MPI_Neighbor_alltoall", "collective")
    folder = export(write_trace(tmp_path / "trace", calls=job.rows["calls", "a"]), "otf2", "out")
    records = [(kind, time - START, rest) for kind, _, time, rest in events(folder) if "COLLECTIVE" in kind]
    assert [record[:2] for record in records] == [
        ("MPI_COLLECTIVE_BEGIN", 0),
        ("MPI_COLLECTIVE_END", 10),
        ("NON_BLOCKING_COLLECTIVE_REQUEST", 20),
        ("NON_BLOCKING_COLLECTIVE_COMPLETE", 50),
    ]
    assert re.search(r'Operation: BCAST, .*Root: 2 \("rank 2 .*Sent: 64,', records[1][2])
    assert re.search(r"Operation: ALLREDUCE, .*Root: NONE, Sent: 8, .*Request: 5", records[3][2])


def test_metrics_streams_attributes_and_a_window(tmp_path):
    counted = {**ORIGIN, "name": "faults", "kind": "count", "scope": "process", "dur_ns": MS}
    trace = write_trace(
        tmp_path / "trace",
        processes=[image(0, 9 * MS, command="app")],
        io=[span(0, 1, name="early"), span(3 * MS, 5, name="read", path="/data\0", bytes=7, count=2)],
        gpu=[span(4 * MS, 9, name="gemm", kind="kernel", device=1, stream=7)],
        counters=[
            event(2 * MS, **counted, value=3.0),
            event(3 * MS, **counted, value=4.0),
            event(5 * MS, name="gpu.power", kind="level", device=1, value=70.5),
        ],
    )
    folder = export(trace, "otf2", "out", "--from", "1ms")
    found = events(folder)
    assert {name for name, _, _ in visits(found)} == {"read", "gemm"}
    assert [
        (time - START, *re.search(r'"(.*)".*DOUBLE; (.*)\)', rest).groups())
        for kind, _, time, rest in found
        if kind == "METRIC"
    ] == [(3 * MS, "faults", "3"), (4 * MS, "faults", "7"), (5 * MS, "gpu.power on GPU 1", "70.5")]
    assert re.search(r'"path".*"/data\\x00".*"bytes".*INT64; 7.*"count".*INT64; 2', printed(folder))
    assert re.search(
        r'"GPU 1 stream 7".*ACCELERATOR_STREAM, # Events: 2, Group: "GPU 1"', printed(folder, "-G")
    )


def test_only_an_earlier_archive_is_replaced(tmp_path):
    trace = write_trace(tmp_path / "trace")
    folder = export(trace, "otf2", "out")
    assert events(folder) == []
    assert_refused(try_export(trace, "otf2", "out"), "--force")
    assert events(export(trace, "otf2", "out", "--force")) == []
    (folder / "traces/notes").write_text("precious")
    assert_refused(try_export(trace, "otf2", "out", "--force"), "in the way")
    assert (folder / "traces/notes").read_text() == "precious" and events(folder) == []


def test_a_failed_write_leaves_nothing(tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    trace = write_trace(tmp_path / "trace", io=[span(2 * index, 1, name="read") for index in range(1000)])
    assert_refused(try_export(trace, "otf2", "out", preexec_fn=limit_file_size), "cannot write")
    assert [entry.name for entry in tmp_path.iterdir()] == ["trace"]


def test_without_the_library_the_error_says_what_to_install(tmp_path):
    for name in LIBRARIES:
        (tmp_path / name).touch()
    result = try_export(
        write_trace(tmp_path / "trace"), "otf2", "out", env=environment(LD_LIBRARY_PATH=tmp_path)
    )
    assert_refused(result, "OTF2 library was not found", "LD_LIBRARY_PATH")
    assert not (tmp_path / "out").exists()
