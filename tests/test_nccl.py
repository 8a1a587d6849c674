"""NCCL calls, made to a stand-in for the library."""

import signal
import sys

import pytest
from cuda_stand_ins import build_library
from harness import ROOT, build, record, run

SOURCES = ROOT / "tests/nccl"
NCCL = "from calls where api = 'nccl'"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_library(SOURCES / "stand_in.c", tmp_path_factory.mktemp("nccl") / "libnccl.so.2")


def build_job(library, folder, *flags):
    return build(SOURCES / "job.c", folder, library, f"-Wl,-rpath,{library.parent}", *flags)[0]


@pytest.fixture(scope="module")
def job(library):
    return build_job(library, library.parent)


@pytest.mark.parametrize("binding", ["-Wl,-z,lazy", "-fno-plt"])
def test_each_call_is_a_row(library, tmp_path, binding):
    job = build_job(library, tmp_path, binding)
    trace = record(tmp_path, job, "calls")
    assert trace.result.stdout == run(job, "calls").stdout
    assert trace.sql(
        f"select name, op, bytes, peer, sequence, object is not null {NCCL} order by start_ns"
    ) == [
        ("ncclCommInitRank", "other", None, 1, None, True),
        ("ncclAllReduce", "collective", 4 << 32, None, 0, True),
        ("ncclReduceScatter", "collective", 44, None, 1, True),
        ("ncclAllGather", "collective", 48, None, 2, True),
        ("ncclAlltoAll", "collective", 52, None, 3, True),
        ("ncclReduce", "collective", 56, 3, 4, True),
        ("ncclBroadcast", "collective", 60, 2, 5, True),
        ("ncclGather", "collective", 64, 1, 6, True),
        ("ncclScatter", "collective", 68, 0, 7, True),
        ("ncclGroupStart", "other", None, None, None, False),
        ("ncclSend", "send", 72, 2, None, True),
        ("ncclRecv", "receive", 0, 3, None, True),
        ("ncclGroupEnd", "other", None, None, None, False),
        ("ncclBcast", "collective", 76, 3, 8, True),
        ("ncclAllReduce", "collective", None, None, None, False),  # It fails.
        ("ncclCommFinalize", "other", None, None, None, True),
        ("ncclCommDestroy", "other", None, None, None, True),
    ]
    assert trace.sql(f"select count(distinct object), count(tag), bool_and(finished) {NCCL}") == [
        (1, 0, True)
    ]
    [(site, file, line)] = trace.sql(f"select site, site_file, site_line {NCCL} and name = 'ncclGather'")
    assert (site, file) == ("every_call", str(SOURCES / "job.c"))
    assert "ncclGather(" in (SOURCES / "job.c").read_text().splitlines()[line - 1]
    assert not trace.diagnostics()


def test_bytes_of_each_datatype(job, tmp_path):
    sizes = record(tmp_path, job, "types").sql(f"select bytes {NCCL} and op = 'send' order by start_ns")
    assert [size for (size,) in sizes] == [1, 1, 1, 1, 2, 2, 4, 4, 4, 8, 8, 8, None, None]


def test_members_agree_on_object_and_sequence(job, tmp_path):
    collectives = record(tmp_path, job, "ranks").sql(
        f"""select list(distinct bytes), sequence, count(*), count(distinct pid) {NCCL} and op = 'collective'
            group by object, sequence order by all"""
    )
    members = {2: 2, 3: 2, 4: 3, 5: 2, 6: 4, 7: 4, 8: 4}
    assert collectives == [
        ([1], 0, 4, 4),
        ([1], 1, 4, 4),
        *[([size], 0, count, count) for size, count in members.items()],
        *[([10 + rank], 0, 2, 1) for rank in range(4)],
    ]


def test_collectives_are_counted_while_nothing_is_recorded(job, tmp_path):
    trace = record(tmp_path, job, "late", settings=["--start", "off"])
    assert trace.sql(f"select bytes, sequence, object like 'comm:%' {NCCL}") == [(3, 2, True)]


def test_call_that_never_returns_is_kept(job, tmp_path):
    trace = record(tmp_path, job, "killed", status=-signal.SIGKILL)
    assert trace.sql(f"select name, sequence, site {NCCL} and not finished") == [
        ("ncclAllReduce", 0, "reduce")
    ]


def test_long_run_keeps_each_calls_own_values(job, tmp_path):
    trace = record(tmp_path, job, "many")
    assert trace.value(f"select count(*) {NCCL} and sequence = bytes and object is not null") == 5000


def test_folding_keeps_peers_apart(job, tmp_path):
    trace = record(tmp_path, job, "many", settings=["--fold-under", "1s"])
    sends = trace.sql(f"select peer, sum(count), sum(bytes) {NCCL} and op = 'send' group by 1 order by 1")
    assert sends == [(0, 2500, 2500), (1, 2500, 2500)]
    assert trace.sql(f"select distinct sequence {NCCL} and count > 1") == [(None,)]


def test_it_is_part_of_the_gpu_channel(job, tmp_path):
    assert record(tmp_path, job, "calls", settings=["--disable", "gpu"]).value(f"select count(*) {NCCL}") == 0


def test_library_that_a_plug_in_links(library, tmp_path):
    plug_in = build_job(library, tmp_path, "-shared", "-fPIC")
    script = f"from ctypes import *; CDLL('{plug_in}').main(2, (c_char_p * 2)(b'', b'types'))"
    assert record(tmp_path, sys.executable, "-c", script).value(f"select count(*) {NCCL}") == 15


@pytest.mark.parametrize("scope", ["handle", "CDLL(None, handle=0)"])
def test_library_that_is_looked_up(library, tmp_path, scope):
    script = f"""if 1:
        from ctypes import *
        assert not hasattr(CDLL(None, handle=0), "ncclSend")
        handle, comm = CDLL("{library}", RTLD_GLOBAL), c_void_p()
        nccl = {scope}
        assert not hasattr(nccl, "ncclCommAbort")
        nccl.ncclCommInitAll(byref(comm), 1, None)
        nccl.ncclSend(None, c_size_t(5), 7, 2, comm, None)"""
    trace = record(tmp_path, sys.executable, "-c", script)
    assert trace.result.stdout == run(sys.executable, "-c", script).stdout != ""
    assert trace.sql(f"select name, bytes, peer, object is not null {NCCL} order by start_ns") == [
        ("ncclCommInitAll", None, None, True),
        ("ncclSend", 20, 2, True),
    ]


def test_long_call_from_python_has_the_python_line(library, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"import ctypes\ndef finish():\n    ctypes.CDLL('{library}').ncclCommFinalize(None)\nfinish()"
    )
    trace = record(tmp_path, sys.executable, script)
    assert trace.sql(f"select site, site_file, site_line {NCCL}") == [("finish", str(script), 3)]
