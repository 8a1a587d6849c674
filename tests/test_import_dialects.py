"""An event is read by the dialect of its writer, whatever a program has named it and its arguments."""

import json

import pytest
from harness import peer_environment, run, wakeline
from synthetic import image, span, write_trace
from test_import_json import FIXTURES, imported, saved


def event(name, ph="X", **fields):
    return {"ph": ph, "name": name, "pid": 1, "tid": 1, "ts": 1, **fields}


def document(folder, events, name="saved.json", **header):
    return saved(folder, json.dumps({**header, "traceEvents": events}), name)


def exported(trace, format, path):
    result = wakeline("export", trace.path, "--format", format, "-o", path)
    assert result.returncode == 0, result.stderr
    return path


def test_a_programs_arguments_stay_arguments(tmp_path):
    events = [
        event("lookup", cat="dns", id=1, args={"hostname": "example"}),
        event("read", cat="POSIX", args={"ret": 5}),
        event("task", cat="work", args={"finished": False}),
        event("get", cat="rest", args={"api": "rest", "op": "get"}),
        event("load", cat="io", args={"layer": 3, "op": "conv"}),
        event("wide", cat="work", tid=1 << 30, args={"tid": 7}),
        event("start PyTorch Profiler", cat="work", args={"n": 1}),
    ]
    named = event("thread_name", "M", args={"name": "main"})
    trace = imported(tmp_path, document(tmp_path, [*events, named]))
    rows = trace.sql("select name, host, source, tid, finished, args from regions")
    assert {name: (*row, json.loads(args)) for name, *row, args in rows} == {
        each["name"]: ("unknown", "chrome", each["tid"], True, {"cat": each["cat"], **each["args"]})
        for each in events
    }
    assert trace.value("select name from threads where tid = 1") == "main"


@pytest.mark.parametrize("id", [{"id": "0x1"}, {"id2": {"local": "0x1"}}])
def test_processes_may_use_one_id_at_once(id, tmp_path):
    steps = [("b", 1, 0), ("b", 2, 10), ("e", 1, 20), ("e", 2, 50)]
    events = [event("fetch", ph, pid=pid, ts=ts, **id) for ph, pid, ts in steps]
    trace = imported(tmp_path, document(tmp_path, events))
    assert trace.sql("select pid, dur_ns from regions order by 1") == [(1, 20_000), (2, 40_000)]


def test_named_processes_and_clocks_of_several_files_stay_apart(tmp_path):
    files = [
        document(tmp_path, [event("parse", pid=name)], name, beginningOfTime=start)
        for name, start in [("a", 100), ("b", 200)]
    ]
    found = imported(tmp_path, *files).sql("select command, start_ns from processes order by 1")
    assert found == [("a", 101_000), ("b", 201_000)]


def test_a_long_document_may_begin_like_an_event(tmp_path):
    text = json.dumps({"name": "run 7", "traceEvents": [event("a", args=[])] * 6000})
    assert imported(tmp_path, saved(tmp_path, text)).value("select count(*) from regions") == 6000


def test_a_counters_series_stay_apart(tmp_path):
    events = [event("heap", "C", id=id, args={"value": value}) for id, value in [("young", 1), ("old", 2)]]
    trace = imported(tmp_path, document(tmp_path, events))
    assert trace.sql("select dimensions ->> 'id', value from counters order by 2") == [
        ("young", 1),
        ("old", 2),
    ]


def test_kinetos_other_spellings(tmp_path):
    copies = {
        "CopyHostToDevice": "host to device",
        "Memcpy AtoH (Array -> Pinned)": "device to host",
        "Memcpy PtoP (Device -> Device)": "peer to peer",
    }
    calls = {"hipLaunchKernel": "launch", "cudaLaunchHostFunc": "other", "cudaGraphAddMemcpyNode": "other"}
    events = [
        event("gemm", cat="kernel", pid=2, tid=3, args={"External id": 4}),
        *(event(name, cat="gpu_memcpy", pid=2, tid=3, ts=2 + place) for place, name in enumerate(copies)),
        *(event(name, cat="cuda_runtime", pid=50) for name in calls),
        event("__cupti_profiler__ (-1)", cat="Trace", pid="Spans"),
    ]
    trace = imported(tmp_path, document(tmp_path, events, schemaVersion=1))
    assert trace.sql("select name, pid, tid, device, stream from gpu order by start_ns") == [
        (name, 50, None, 2, 3) for name in ["gemm", *copies.values()]
    ]
    assert dict(trace.sql("select name, op from calls")) == calls
    assert trace.sql("select pid from processes") == [(50,)]


def test_what_is_left_out_has_a_row_for_each_kind_over_all_files(tmp_path):
    events = [
        event("linear", cat="cpu_op"),
        *(event("link", ph, cat=cat, id=1) for ph in "sf" for cat in ("fwdbwd", "ac2g")),
        event("post", bind_id="0x1", flow_out=True),
        event("forward", cat="gpu_user_annotation"),
        event("PyTorch Profiler (0)", cat="Trace", pid="Spans"),
        event("Record Window End", "i"),
    ]
    trace = imported(tmp_path, *(document(tmp_path, events, name, schemaVersion=1) for name in "ab"))
    rows = trace.sql("select severity, code, count, message from diagnostics order by count")
    assert [row[:3] for row in rows] == [("info", "import_left_out", count) for count in (2, 4, 6)]
    for (*_, message), words in zip(rows, ["device's copies", "about itself", "flow arrows"]):
        assert words in message and f"note: {message}" in trace.result.stderr
    assert trace.sql("select distinct name from regions order by 1") == [("linear",), ("post",)]


@pytest.mark.parametrize("format", ["chrome", "kineto"])
def test_imported_regions_are_exported_on_their_own_thread(format, tmp_path):
    path = exported(imported(tmp_path, FIXTURES / "kineto.json"), format, tmp_path / "out.json")
    [step] = (each for each in json.loads(path.read_text())["traceEvents"] if "Step" in each["name"])
    assert (step["tid"], step["cat"]) == (50, "regions" if format == "chrome" else "user_annotation")


@pytest.mark.parametrize("format", ["chrome", "kineto", "pfw"])
def test_arguments_and_columns_of_one_name_survive_our_exports(format, tmp_path):
    args = {"level": 5, "hostname": "db", "api": "wakeline", "tid": 9}
    trace = write_trace(
        tmp_path / "trace",
        processes=[image(0, 9000)],
        regions=[span(0, 5000) | {"source": "wakeline", "name": "MPI_phase", "args": json.dumps(args)}],
        calls=[span(1000, 2000, count=3) | {"api": "cuda", "name": "cudaMalloc", "op": "other", "bytes": 64}],
    )
    back = imported(tmp_path, exported(trace, format, tmp_path / "out"))
    [(depth, found)] = back.sql("select depth, args from regions")
    assert depth is None and json.loads(found).items() >= args.items()
    assert back.sql("select name, count, bytes from calls") == [("cudaMalloc", 3, 64)]


ANNOTATED = """
from dftracer.python import dftracer, dft_fn
log = dftracer.initialize_log(logfile=None, data_dir=None, process_id=-1)
with dft_fn("solver", name="MPI_phase") as region:
    region.update(args={"level": "coarse", "hostname": "db"})
    with open("out.dat", "wb", buffering=0) as out:
        for _ in range(4):
            out.write(b"x" * 10)
log.finalize()
"""


@pytest.mark.parametrize("aggregates", [0, 1])
def test_the_real_dftracers_annotations_and_aggregation(aggregates, tmp_path):
    settings = [
        "ENABLE=1",
        "INC_METADATA=1",
        "DATA_DIR=all",
        f"ENABLE_AGGREGATION={aggregates}",
        "LOG_FILE=log",
    ]
    python = peer_environment("dftracer") / "bin/python"
    result = run("env", *(f"DFTRACER_{each}" for each in settings), python, "-c", ANNOTATED, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    [log] = tmp_path.glob("log-*.pfw.gz")
    trace = imported(tmp_path, log)
    assert trace.sql("select sum(count), sum(bytes) from io where op = 'write'") == [(4, 40)]
    [(name, args)] = trace.sql("select name, args from regions")
    assert name == "MPI_phase"
    assert aggregates or json.loads(args) == {"cat": "solver", "level": "coarse", "hostname": "db"}


def test_aggregated_records_have_their_bytes_and_lie_within_the_process(tmp_path):
    sizes = {"size_min": 8, "size_max": 8, "size_sum": 32}
    events = [
        event("start", 1, cat="dftracer", ts=700, dur=0),
        event("fread", 3, cat="STDIO", ts=0, args={"dft_cnt": 4, "dur_sum": 9, "ret_sum": 10, **sizes}),
        event("end", 1, cat="dftracer", ts=800, dur=0),
    ]
    trace = imported(tmp_path, saved(tmp_path, "\n".join(map(json.dumps, events))))
    assert trace.sql("select count, bytes from io") == [(4, 80)]
    assert trace.sql("select start_ns, end_ns from processes") == [(700_000, 800_000)]
