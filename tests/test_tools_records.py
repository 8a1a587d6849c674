"""Tools in the collector: records, lists, and what a broken one costs."""

import json
from collections import Counter

import pytest
from harness import ROOT, WAKELINE, Trace, program, record, run, wait_for_death, wait_until, wakeline
from mpi_kit import SOURCES as MPI_SOURCES
from mpi_kit import each_mpi
from tool_kit import QUIET, example, in_collector, tool

TABLES = ["processes", "threads", "io", "calls", "regions", "gpu", "samples", "counters", "diagnostics"]
WRITES = """
int main(int count, char **words) {
    int fd = open("/dev/null", O_WRONLY);
    for (int turn = atoi(words[1]); turn > 0; turn--) put(fd, 1);
    puts("done");
}
"""
SUBSCRIBES = """
static int start(const wakeline_api *api) {
    wakeline_context context;
    return api->create_context(&context) || api->on_records(context, "io", on_records, NULL) ||
           api->start_context(context);
}
"""


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return example("records", tmp_path_factory.mktemp("records"))


@pytest.fixture(scope="module")
def writes(tmp_path_factory):
    return program(tmp_path_factory.mktemp("writes"), WRITES)


def rows_given(folder):
    [path] = folder.glob("records-*.txt")
    return Counter(path.read_text().splitlines())


def rows_in(trace, tables=TABLES):
    """As examples/tools/records.c writes them."""

    def text(value):
        if isinstance(value, str):
            return value.replace("\n", " ").replace("\t", " ")
        return f"{value:.17g}" if isinstance(value, float) else str(int(value))

    lines = Counter()
    for table in tables:
        names = [name for name, *_ in trace.sql(f"describe {table}")]
        for row in trace.sql(f"select * from {table}"):
            cells = (
                f"{name}={text(value)}" for name, value in zip(names, row, strict=True) if value is not None
            )
            lines["\t".join([table, *cells])] += 1
    return lines


def test_every_row_of_every_table_comes_once(records, tmp_path):
    source = """
    #include <wakeline.h>
    int main(void) {
        wakeline_begin("é"), append("data", 7), usleep(50000);
        wakeline_counter("residual", 0.1), wakeline_end();
        return system("grep -c records.so /proc/$PPID/maps") == 0;
    }
    """
    trace = record(tmp_path, program(tmp_path, source), settings=["--tool", records])
    assert rows_given(tmp_path) == rows_in(trace)
    assert {line.split("\t")[0] for line in rows_in(trace)} >= set(TABLES) - {"gpu", "diagnostics"}
    assert trace.result.stdout == "0\n"


def test_rows_of_many_checkpoints_and_a_stopped_context(writes, tmp_path):
    source = """
    static const wakeline_api *api;
    static wakeline_context all, once;
    static long bytes, batches;
    static void on_all(const wakeline_records *records, void *data) {
        const wakeline_column *column = wakeline_column_named(records, "bytes");
        for (size_t row = 0; row < records->row_count; row++) bytes += column->integers[row];
    }
    static void on_first(const wakeline_records *records, void *data) { batches++, api->stop_context(once); }
    static int start(const wakeline_api *given) {
        api = given;
        return api->create_context(&all) || api->create_context(&once) ||
               api->on_records(all, "oi", on_all, NULL) != WAKELINE_ERROR_NAME ||
               api->on_calls(all, WAKELINE_DOMAIN_IO, NULL, NULL, NULL) != WAKELINE_ERROR_PLACE ||
               api->on_records(all, "io", on_all, NULL) || api->on_records(once, "io", on_first, NULL) ||
               api->start_context(all) || api->start_context(once);
    }
    static void finish(void) {
        printf("%ld %ld %d", bytes, batches, api->on_records(all, "io", on_all, NULL));
    }
    """
    settings = [*QUIET, "-q", "--tool", tool(tmp_path, source, in_collector("finish"))]
    trace = record(tmp_path, writes, 280_000, settings=settings)
    assert (trace.result.stdout, trace.result.stderr) == ("done\n", "280005 1 4")
    assert not trace.diagnostics()


@pytest.mark.parametrize(
    "fault, cause, lost",
    [
        ("raise(SIGSEGV)", "SIGSEGV", {}),
        ("exit(3)", "status: 3", {}),
        ("pause()", "killed", {"tool_records_lost": 102}),
    ],
)
def test_a_broken_tool_costs_only_a_diagnostic(records, writes, tmp_path, fault, cause, lost):
    source = f"""
    static void on_records(const wakeline_records *records, void *data) {{
        fprintf(stderr, "%d", (int)getpid());
        {fault};
    }}"""
    broken = tool(tmp_path, source + SUBSCRIBES, in_collector())
    trace = record(tmp_path, writes, 100, settings=[*QUIET, "-q", "--tool", broken, "--tool", records])
    assert trace.result.stdout == "done\n" and trace.value("select count(*) from io") == 102
    assert trace.diagnostics() == {"tool_failed": 1, **lost}
    message = trace.value("select message from diagnostics where code = 'tool_failed'")
    assert str(broken) in message and cause in message
    assert rows_given(tmp_path) == rows_in(trace, TABLES[:-1])
    wait_for_death(int(trace.result.stderr))


def test_the_job_and_its_trace_do_not_wait_for_a_stuck_tool(writes, tmp_path):
    source = """
    static long rows;
    static void on_records(const wakeline_records *records, void *data) {
        while (access("go", F_OK)) usleep(10000);
        rows += (long)records->row_count;
    }
    static void finish(void) { printf("%ld", rows); }
    """
    stuck = tool(tmp_path, source + SUBSCRIBES, in_collector("finish"))
    count = f"{WAKELINE} query trace0 \"select count(*) from io where path = '/dev/null'\" --format csv"
    job = f"{writes} 140000 && {count} && touch go"
    trace = record(tmp_path, "sh", "-c", job, settings=[*QUIET, "-q", "--tool", stuck])
    assert trace.result.stdout.split()[-1] == "140001"
    assert int(trace.result.stderr.split()[-1]) == trace.value("select count(*) from io")


def test_rows_of_a_descendant_that_outlives_the_command(records, tmp_path):
    job = "(while [ ! -e go ]; do sleep 0.05; done; echo late > data) >/dev/null 2>&1 &"
    with (tmp_path / "errors").open("w") as errors:
        command = [WAKELINE, "run", *QUIET, "-o", "trace", "--tool", records, "sh", "-c", job]
        assert run(*command, cwd=tmp_path, capture_output=False, stderr=errors).returncode == 0
    (tmp_path / "go").touch()
    wait_until((trace := Trace(tmp_path / "trace")).is_complete, "the trace")
    assert rows_given(tmp_path) == rows_in(trace)
    assert trace.value("select sum(bytes) from io where path like '%/data'") == 5


def test_both_places_without_a_launcher(records, writes, tmp_path):
    tools = f"--tool {records} --tool {example('calls', tmp_path)}"
    job = f'(eval "$({WAKELINE} env -o trace {tools})"; exec {writes} 3) && {WAKELINE} collect trace'
    result = run("sh", "-c", job, cwd=tmp_path)
    assert result.returncode == 0 and "io: 5 calls" in result.stderr, result.stderr
    assert rows_given(tmp_path) == rows_in(Trace(tmp_path / "trace"), TABLES[:-1])


@each_mpi
def test_ranks_inside_the_launcher_share_one_tool(mpi, records, tmp_path):
    app = mpi.build(MPI_SOURCES / "small.c", tmp_path, f"-I{ROOT / 'include'}")
    tools = ["--tool", records, "--tool", example("calls", tmp_path)]
    result = run(*mpi.launcher(2), WAKELINE, "run", *QUIET, *tools, "-o", "trace", app, "plain", cwd=tmp_path)
    assert result.returncode == 0 and result.stderr.count("mpi: 14 calls") == 2, result.stderr
    assert rows_given(tmp_path) == rows_in(Trace(tmp_path / "trace"))


def test_devices_and_counters_are_those_of_list(tmp_path):
    trace = record(tmp_path, "true", settings=["-q", "--tool", example("devices", tmp_path)])
    devices, counters = (
        json.loads(wakeline("list", what, "--json").stdout) for what in ("devices", "counters")
    )
    expected = [f"device {row['kind']} {row['index']} {row['name'] or ''}" for row in devices]
    expected += [f"counter {row['name']}" for row in counters if row["available"]]
    assert devices and trace.result.stderr.splitlines()[: len(expected)] == expected
    assert trace.result.stdout == ""
