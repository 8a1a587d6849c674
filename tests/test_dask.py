"""Reports of several hosts: that their tallies merge, and give the same report on a Dask cluster."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from random import Random

import big_trace
import pyarrow as pa
import pytest
from harness import TIMEOUT_S, WAKELINE, Trace, assert_refused, run, start, wakeline
from local_dask import local_cluster
from synthetic import event, image, random_io, random_samples, sample, span, write_part, write_trace

WITH_DASK = {"PATH": str(Path(sys.executable).parent)}
# More keys than a tally holds.
MANY = 110_000


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    pytest.importorskip("distributed")
    with local_cluster(workers=2, path=str(tmp_path_factory.mktemp("empty"))) as cluster:
        yield cluster


def report(trace, *options):
    result = wakeline("report", trace, *options, env=WITH_DASK)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def equal_reports(trace, scheduler, *options):
    local = report(trace, *options)
    # As lists, pytest shows only the first difference.
    assert report(trace, *options, "--scheduler", scheduler).splitlines(True) == local.splitlines(True)
    return local


def rows_of_host(random, value):
    """Something for every section of a report, under keys that hosts share."""

    def some(make):
        return [make(random.randrange(900_000), random.randrange(1, 9000)) for _ in range(60)]

    def name(prefix):
        return f"{prefix}{random.randrange(5)}"

    def reading(time, length, scope, **columns):
        kind = random.choice(["count", "level", "derived"])
        own = {"process": 1, "scope": scope, "name": name(kind), "kind": kind, "value": value()}
        return event(time, dur_ns=length, **{**own, **columns})

    def call(time, length):
        op = random.choice(["wait", "hold"])
        return span(time, length, api="pthread", op=op, name=op, object=name("lock"), site=name("f"))

    def kernel(time, length):
        own = {"device": time % 2, "correlation": time % 60, "region": name("r"), "site": name("f")}
        return span(time, length, kind="kernel", name=name("k"), **own)

    def diagnostic(time, count):
        code = random.choice(["counter_unavailable", "events_dropped"])
        return event(time, severity="warning", code=code, count=count, message=f"At {time}.")

    return {
        "processes": [image(random.randrange(99), 2_000_000 + random.randrange(99), command="app", signal=9)],
        "threads": [image(0, 1, tid=100)],
        "io": random_io(random, 200),
        "calls": some(call) + [span(5, 5, api="os", op="wait", name="poll", finished=False)],
        "regions": some(lambda time, length: span(time, length * 9, name=name("r"), depth=0)),
        "gpu": some(kernel),
        "samples": random_samples(random, 200)
        + some(lambda time, count: sample(time, 5, "running", name("f"), counter="faults", events=count))
        + some(lambda time, length: sample(time, length, None, name("k"), device=0, stall=name("stall"))),
        "counters": some(lambda *when: reading(*when, random.choice(["host", "process", "thread"])))
        + some(lambda *when: reading(*when, "process", name="process.cpu_user", kind="count"))
        + some(lambda *when: reading(*when, "region", region=name("r")))
        + some(lambda *when: reading(*when, "device", device=0))
        + some(lambda *when: reading(*when, "kernel", device=0, correlation=random.randrange(60))),
        "diagnostics": some(diagnostic),
    }


def write_hosts(path, value=lambda: 1.0):
    write_trace(path, settings={"sample-on": "faults"})
    for number, host in enumerate(["a", "b", "b-2"]):
        for table, rows in rows_of_host(Random(number), value).items():
            own = [{**row, "host": host, "process": row.get("process", 1) + 10 * number} for row in rows]
            write_part(path / table / f"{host}-000000.parquet", own)
        state = {"host": host, "complete": True, "spool": None, "monotonic_to_unix_ns": 0}
        (path / f"host-{host}.json").write_text(json.dumps(state))
    return path


def test_merged_hosts_give_the_report_of_all_their_rows(tmp_path):
    random = Random(0)
    # Whole numbers have the same sum in any order.
    trace = write_hosts(tmp_path / "trace", lambda: float(random.randrange(1000)))
    merged = json.loads(report(trace, "--json"))
    # A part with a name of another form makes the whole trace one tally.
    write_part(trace / "io/other.parquet", [])
    assert json.loads(report(trace, "--json")) == merged

    sections = {**merged, **{f"counters.{name}": sheet for name, sheet in merged["counters"].items()}}
    assert not [
        name for name, section in sections.items() if isinstance(section, dict) and section.get("top") == []
    ]
    assert (merged["processes"], len(merged["devices"]), len(merged["diagnostics"])) == (3, 6, 2)
    assert merged["files"]["total"]["count"] == Trace(trace).value("select count(*) from io")


def test_1024_ranks_give_equal_reports(tmp_path, cluster):
    trace = tmp_path / "trace"
    events = big_trace.write_trace(trace, 150_000, hosts=8)
    found = json.loads(equal_reports(trace, cluster.address, "--json"))
    assert (found["events"], found["processes"], found["complete"]) == (events, 1024, True)
    sent = next(call for call in found["calls"]["top"] if call["name"] == "MPI_Isend")
    totals = Trace(trace).sql("select count(*), sum(bytes) from calls where op = 'send'")
    assert [(sent["count"], sent["bytes"])] == totals
    arrived = """select count(*) from calls s join calls r using (object, tag, sequence, bytes)
        where s.op = 'send' and r.op = 'receive' and s.peer = r.rank and s.rank = r.peer"""
    assert Trace(trace).value(arrived) == sent["count"]
    assert found["messages"]["total"] == {"count": sent["count"], "bytes": sent["bytes"]}
    assert len(found["messages"]["matrix"]) == 4 * 1024
    assert [rank["rank"] for rank in found["ranks"]] == list(range(1024))
    starts = dict(Trace(trace).sql("select host, min(start_ns) from processes group by 1"))
    assert [clock["host"] for clock in found["clocks"]["hosts"]] == sorted(starts)
    for clock in found["clocks"]["hosts"]:
        skew_ns = starts[found["clocks"]["reference"]] - starts[clock["host"]]
        assert clock["offset_s"] == pytest.approx(skew_ns / 1e9, abs=clock["error_s"] + 1e-9)

    scheduler_file = tmp_path / "scheduler.json"
    scheduler_file.write_text(json.dumps({"address": cluster.address}))
    assert "MPI_Allreduce" in equal_reports(trace, scheduler_file)


def test_floats_and_forgotten_keys_are_equal_too(tmp_path, cluster):
    random = Random(0)
    trace = write_hosts(tmp_path / "trace", lambda: random.random() * 10 ** random.randrange(-9, 9))
    for host in ["a", "b"]:
        names = [f"f{random.randrange(3 * MANY)}" for _ in range(MANY * 5 // 4)]
        times = [random.randrange(1, 99) for _ in names]
        samples = {"state": ["running"] * len(names), "function": names, "weight_ns": times}
        write_part(trace / f"samples/{host}-000001.parquet", pa.table(samples))
        # These are too many only once they are merged.
        files = {"path": [f"/{host}/{name}" for name in names], "dur_ns": times}
        write_part(trace / f"io/{host}-000001.parquet", pa.table(files)[: MANY * 2 // 3])
    count = Trace(trace).value("select count(*) from io")
    # A shell would make much of this name, and it is not UTF-8.
    trace = trace.rename(tmp_path / os.fsdecode(b"$(false) 'a; \xff"))
    found = json.loads(equal_reports(trace, cluster.address, "--json"))
    assert (found["functions"]["exact"], found["files"]["exact"]) == (False, False)
    assert found["files"]["total"]["count"] == count


def test_the_test_cluster_listens_on_loopback_only(cluster):
    psutil = pytest.importorskip("psutil")
    sockets = psutil.Process(cluster.process.pid).net_connections()
    assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}


def test_a_damaged_part_is_named(tmp_path, cluster):
    part = write_hosts(tmp_path / "trace") / "io/b-000000.parquet"
    part.write_bytes(part.read_bytes()[:-9])
    assert_refused(wakeline("report", tmp_path / "trace"), part, "is damaged")
    result = wakeline("report", tmp_path / "trace", "--scheduler", cluster.address, env=WITH_DASK)
    assert_refused(result, "Dask worker", part, "is damaged")


def other_version(executable):
    executable.unlink()
    executable.write_text("#!/bin/sh\necho wakeline 0.0.1\n")
    executable.chmod(0o755)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda trace, _: shutil.rmtree(trace), ["does not see the same trace", "file system"]),
        (lambda trace, _: (trace / "io/b-000000.parquet").unlink(), ["b-000000.parquet is missing"]),
        (lambda _, executable: executable.unlink(), ["has no wakeline executable", "PATH"]),
        (lambda _, executable: other_version(executable), ["needs wakeline", "0.0.1"]),
    ],
    ids=["trace", "part", "executable", "version"],
)
def test_a_worker_says_what_it_lacks(tmp_path, cluster, change, words):
    trace, executable = write_hosts(tmp_path / "trace"), Path(shutil.copy(WAKELINE, tmp_path))
    # The workers come only after the change, so they see what the report did not.
    cluster.scale(0)
    command = [executable, "report", trace, "--scheduler", cluster.address]
    with start(*command, env=WITH_DASK, stderr=subprocess.PIPE) as process:
        try:
            assert "no workers yet" in process.stderr.readline()
            change(trace, executable)
        finally:
            cluster.scale(2)
        output, errors = process.communicate(timeout=TIMEOUT_S)
    assert_refused(subprocess.CompletedProcess(command, process.returncode, output, errors), *words)
    assert output == ""


def test_an_unreachable_scheduler_is_refused(tmp_path):
    pytest.importorskip("distributed")
    trace = write_trace(tmp_path / "trace").path
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        impatient = {**WITH_DASK, "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "200ms"}
        assert_refused(
            wakeline("report", trace, "--scheduler", address, env=impatient), "cannot reach", address
        )


@pytest.mark.parametrize("name", ["", "absent.json", "trace/wakeline.json", "trace"])
def test_what_is_no_scheduler_file_is_refused(tmp_path, name):
    trace = write_trace(tmp_path / "trace").path
    result = wakeline("report", trace, "--scheduler", name, env=WITH_DASK, cwd=tmp_path)
    assert_refused(result, "neither an address nor a scheduler file")


def test_missing_python_and_missing_dask_are_refused(tmp_path, cluster):
    command = ["report", write_trace(tmp_path / "trace").path, "--scheduler", cluster.address]
    bare = {"PATH": str(tmp_path / "bare/bin")}
    assert_refused(wakeline(*command, env=bare), "needs python3")
    assert run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare").returncode == 0
    (tmp_path / "distributed.py").write_text("raise SystemExit('the current folder is no library')")
    assert_refused(wakeline(*command, env=bare, cwd=tmp_path), "needs Dask", "pip install distributed")
