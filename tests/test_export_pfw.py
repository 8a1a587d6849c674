"""`wakeline export --format pfw`, checked by DFTracer's analyzer."""

import json
from collections import Counter

from export_kit import US, consume, export, text_of
from harness import program, record
from synthetic import ORIGIN, event, image, span, write_trace

READ, WRITE = 1, 2
JOB = """
int main(void) {
    static char block[1 << 20];
    int data = open("data", O_CREAT | O_RDWR, 0600), copy = open("copy", O_CREAT | O_WRONLY, 0600);
    for (int round = 0; round < 500; round++) write(data, block, 16);
    pwrite(data, block, sizeof block, 8000);
    read(copy, block, 10);
    if (fork() == 0) _exit(pread(data, block, 777, 0) != 777);
    wait(NULL);
    copy_file_range(data, NULL, copy, NULL, 4096, 0);
    FILE *log = fopen("log", "w");
    fprintf(log, "%d rounds\\n", 500);
    fwrite(block, 10, 7, log);
    return fclose(log);
}
"""


def test_the_analyzer_gets_our_calls_and_bytes_for_each_file(tmp_path):
    trace = record(tmp_path, program(tmp_path, JOB, "-w"), settings=["--fold-under", "50us"])
    assert trace.value("select max(count) from io") > 1
    rows = [row for row in consume("read_pfw.py", export(trace, "pfw", "out.pfw.gz")) if row["file_name"]]

    calls, sizes = Counter(), Counter()
    for row in rows:
        key = row["cat"], row["file_name"], {READ: "read", WRITE: "write"}.get(row["io_cat"], "other")
        calls[key] += row["count"]
        sizes[key] += row["size"] or 0
    assert {key: (calls[key], sizes[key]) for key in calls} == {
        row[:3]: row[3:]
        for row in trace.sql(
            """select layer, path, if(op in ('read', 'write'), op, 'other'), sum(count), ifnull(sum(bytes), 0)
               from io group by all"""
        )
    }
    assert sizes["posix", f"{tmp_path}/data", "read"] == 777 + 4096
    assert {row["host_name"] for row in rows} == {trace.value("select distinct host from io")}


def test_records_are_those_of_dftracer(tmp_path):
    origin = {**ORIGIN, "rank": 3}
    counted = {**origin, "scope": "process", "kind": "count", "dur_ns": US}
    trace = write_trace(
        tmp_path / "trace",
        processes=[image(0, 99 * US, command="app", rank=3)],
        io=[span(1900, 200, layer="stdio", op="write", name="fputs", bytes=5, errno=0, **origin)],
        calls=[span(3 * US, US, api="mpi", op="send", name="MPI_Send", peer=1, **origin)],
        regions=[span(0, 9 * US, source="dftracer", name="load", args='{"cat":"data","epoch":2}', **origin)],
        counters=[
            event(0, **counted, name="PAPI_TOT_INS", value=10.0),
            event(US, **counted, name="PAPI_TOT_INS", value=5.0),
            event(0, **counted, name="process.cpu_user", value=1.0),
        ],
    )
    lines = [json.loads(line) for line in text_of(export(trace, "pfw", "out.pfw")).splitlines()]
    assert len({line["args"].pop("hhash") for line in lines}) == 1
    assert [line["name"] for line in lines if line["ph"] == "X"] == [
        "start",
        "load",
        "fwrite",
        "MPI_Send",
        "end",
    ]
    last = {line["name"]: line for line in lines}
    assert last["PR"]["args"] == {"name": "rank", "value": "3"}
    assert last["fwrite"]["args"] == {"ret": 5, "count": 5, "size": 1, "errno": 0, "function": "fputs"}
    assert (last["fwrite"]["ts"] - last["start"]["ts"], last["fwrite"]["dur"]) == (1, 1)
    assert (last["MPI_Send"]["cat"], last["MPI_Send"]["args"]["peer"]) == ("MPI", 1)
    assert (last["load"]["cat"], last["load"]["args"]) == ("data", {"epoch": 2})
    assert last["PAPI_TOT_INS"]["args"] == {"PAPI_TOT_INS": 15, "PAPI_TOT_INS_delta": 5, "multiplex": 0}
    assert "process.cpu_user" not in last
