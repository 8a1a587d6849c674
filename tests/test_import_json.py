"""`wakeline import` of trace events: Chrome's, torch.profiler's and DFTracer's."""

import gzip
import json
import sys

import pytest
from harness import ROOT, Trace, assert_refused, peer_environment, program, record, run, wakeline

FIXTURES = ROOT / "tests/fixtures/import"
BASE = 1_800_000_000_000_000_000
EVENT = '{"ph":"X","name":"a","pid":1,"tid":1,"ts":1,"dur":1}'


def imported(folder, *files):
    path = folder / f"imported{len(list(folder.glob('imported*')))}"
    result = wakeline("import", *files, "-o", path)
    assert result.returncode == 0, result.stderr
    return Trace(path, result)


def saved(folder, content, name="saved.json"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def events(trace):
    return [
        trace.sql(f"select * from {table} order by all")
        for table in ("io", "calls", "regions", "gpu", "counters")
    ]


def test_chromes_ranges_marks_counters_and_names(tmp_path):
    trace = imported(tmp_path, FIXTURES / "chrome.json")
    rows = trace.sql(f"select name, start_ns - {BASE}, dur_ns, finished, args from regions order by 2")
    assert [(*row, args and json.loads(args)) for *row, args in rows] == [
        ("frame", 10_000, 10_000, True, {"cat": "ui", "number": 1, "dropped": False}),
        ('größe "1"', 11_500, 1250, True, None),
        ("paint", 13_000, 2000, True, {"tiles": [1, {"x": 2}]}),
        ("fetch", 21_000, 4000, True, {"cat": "net"}),
        ("hang", 22_000, 5000, False, None),
        ("click", 26_000, 0, True, None),
    ]
    assert trace.sql("select name, value from counters order by 1") == [("heap.free", 0.5), ("heap.used", 5)]
    named = "select command, name from processes join threads using (process) order by 1"
    regions = json.loads(wakeline("report", "--json", trace.path).stdout)["regions"]["top"]
    assert {each["name"]: each["self_s"] for each in regions}["frame"] == pytest.approx(6.75e-6)
    assert trace.sql(named) == [("input", "mouse"), ("viewer", "painter")]
    assert trace.diagnostics() == {"import_left_out": 1}


def test_kinetos_work_belongs_to_its_launch(tmp_path):
    trace = imported(tmp_path, FIXTURES / "kineto.json")
    assert trace.sql(
        f"select kind, name, pid, tid, start_ns - {BASE}, dur_ns, bytes, args from gpu order by 5"
    ) == [
        ("kernel", "early", 50, 51, 30_001, 5250, None, '{"grid":[4, 1, 1]}'),
        ("copy", "host to device", 50, 50, 43_000, 1000, 64, None),
        ("kernel", "orphan", 50, None, 45_000, 1000, None, None),
    ]
    assert trace.sql("select op from calls order by start_ns") == [("launch",), ("launch",), ("wait",)]
    assert trace.sql("select source, name, args from regions") == [("torch", "ProfilerStep#1", None)]
    assert trace.sql("select host, pid, rank from processes") == [("node", 50, 3)]


def test_dftracers_two_dialects(tmp_path):
    trace = imported(tmp_path, FIXTURES / "hashed.pfw", FIXTURES / "lettered.pfw")
    columns = "host, rank, layer, op, path, file_offset, bytes, errno, dur_ns, count"
    assert trace.sql(f"select {columns} from io order by start_ns") == [
        ("node", 2, "posix", "write", "/work/out", 8, 90, 0, 7, 1),
        ("node", 2, "stdio", "read", "/work/out", None, 24, 0, 9, 1),
        ("node", 2, "posix", "read", "/work/out", None, 64, 0, 50, 4),
        ("old", None, "posix", "open", "/data/a", None, None, 0, 3000, 1),
        ("old", None, "posix", "read", "/data/a", None, 12, 0, 4000, 1),
        ("old", None, "posix", "read", "/data/a", None, 0, None, 1000, 1),
    ]
    assert trace.sql("select source, name, depth, args from regions") == [
        ("dftracer", "epoch", 0, '{"cat":"train","epoch":3}')
    ]
    assert trace.sql("select name, value from counters") == [("cpu.user", 12.5)]
    assert not trace.diagnostics()


@pytest.mark.parametrize("name", ["chrome.json", "kineto.json", "hashed.pfw"])
def test_every_reader_takes_an_imported_trace(name, tmp_path):
    trace = imported(tmp_path, FIXTURES / name).path
    report = json.loads(wakeline("report", "--json", trace).stdout)
    assert report["events"] > 0 and report["overhead_s"] is None
    for command in (
        ["report", trace, "--html", tmp_path / "page"],
        ["diff", trace, trace],
        ["export", trace, "--format", "perfetto", "-o", tmp_path / "out"],
    ):
        result = wakeline(*command)
        assert result.returncode == 0 and "partial" not in result.stderr, result.stderr


SAVES = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "members": lambda text: gzip.compress(text[:99].encode()) + gzip.compress(text[99:].encode()),
    "windows": lambda text: ("\n\n" + text).replace("\n", "\r\n").encode("utf-8-sig"),
    "utf16": lambda text: text.encode("utf-16"),
}


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("name", ["chrome.json", "hashed.pfw"])
def test_a_file_saved_another_way_reads_the_same(name, save, tmp_path):
    other = saved(tmp_path, SAVES[save]((FIXTURES / name).read_text()))
    assert events(imported(tmp_path, other)) == events(imported(tmp_path, FIXTURES / name))


def test_events_and_characters_may_straddle_any_buffer(tmp_path):
    names = [f"{'é€😀' * (number % 50)}{number}" for number in range(6000)] + ["x" * 1_000_000]
    rows = [
        {"ph": "X", "name": name, "pid": 1, "tid": 1, "ts": place + 0.5, "dur": 1e-3}
        for place, name in enumerate(names)
    ]
    document = json.dumps(
        {"stackFrames": ['\\"]}'] * 200_000, "traceEvents": rows}, ensure_ascii=False, indent=1
    )
    found = imported(tmp_path, saved(tmp_path, document)).sql(
        "select name, start_ns, dur_ns from regions order by 2"
    )
    assert found == [(name, place * 1000 + 500, 1) for place, name in enumerate(names)]


def test_a_name_that_is_not_utf8_is_kept(tmp_path):
    content = (FIXTURES / "lettered.pfw").read_bytes().replace(b"/data/a", b"/data/\xe9t\xe9")
    assert imported(tmp_path, saved(tmp_path, content)).sql("select distinct path from io") == [
        (r"/data/\xe9t\xe9",)
    ]


@pytest.mark.parametrize("name", ["kineto.json", "hashed.pfw"])
def test_a_cut_file_gives_its_whole_events(name, tmp_path):
    text = (FIXTURES / name).read_text()
    lines = text.splitlines(keepends=True)
    kept = "".join(lines[:8])
    whole = events(imported(tmp_path, saved(tmp_path, kept)))
    assert sum(map(len, whole)) >= 2
    cuts = [kept + lines[8][:length] for length in range(1, len(lines[8]) - 3, 11)]
    for content in [*cuts, gzip.compress(kept.encode())[:-8]]:
        trace = imported(tmp_path, saved(tmp_path, content))
        assert events(trace) == whole
        assert set(trace.diagnostics()) == {"import_cut"} and "breaks off" in trace.result.stderr


def test_what_has_no_table_or_no_name_is_counted(tmp_path):
    call = '{"ph":1,"name":"read","cat":"POSIX","pid":1,"tid":1,"ts":1,"dur":1,"args":{"ret":4,"fhash":"1f"}}'
    trace = imported(tmp_path, saved(tmp_path, f'[{EVENT},{{"ph":"O"}},{{"ph":"E","ts":1}},{call},{{}}]'))
    assert trace.diagnostics() == {"import_skipped": 2, "import_unnamed": 1}
    assert trace.sql("select path, bytes from io") == [(None, 4)]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (f"[{EVENT},\n\nnonsense\n{EVENT}]", ["line 3"]),
        (f'{{"traceEvents": [\n{EVENT},\n{{"ph":"X","ts":"soon"}}]}}', ["line 3", "soon"]),
        (f'[{EVENT},\n{{"ph":"X","ts":1e30}}]', ["line 2", "too large"]),
        (f'[{EVENT},\n{{"name":"a"}}]', ["line 2", "ph"]),
        ('[{"ph":"X","ts":1,"args":{"loss":NaN}}]', ["line 1", '"loss":NaN']),
        ('{"settings": 1}', ["no traceEvents"]),
        (f'{{"traceEvents": [{EVENT}]}}\n{{}}', ["line 2", "more after"]),
        ("[]", ["no events"]),
        ("\0\1\2", ["not text"]),
        ('[{"ph":"X","ts":1,"args":{"a":' + "[" * 100_000 + "]" * 100_000 + "}}]", ["nested more than 100"]),
        ('{"a":' + "[" * 1_000_000, ["nested more than 100"]),
        ('[{"ph":"X","name":"' + "a" * (17 << 20), ["longer than 16 MiB"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_anything_else_is_refused_with_its_place(content, words, tmp_path):
    assert_refused(wakeline("import", saved(tmp_path, content), "-o", tmp_path / "out"), "saved.json", *words)
    assert [path.name for path in tmp_path.iterdir()] == ["saved.json"]


def test_nothing_is_replaced_unasked(tmp_path):
    trace = imported(tmp_path, FIXTURES / "chrome.json")
    assert_refused(wakeline("import", FIXTURES / "kineto.json", "-o", trace.path), "--force")
    assert_refused(wakeline("import", FIXTURES / "kineto.json", "-o", tmp_path, "--force"), "not a trace")
    assert_refused(wakeline("import", saved(tmp_path, "[oops]"), "-o", trace.path, "--force"), "line 1")
    assert_refused(wakeline("import", tmp_path, "-o", tmp_path / "other"), "not a regular file")
    assert trace.value("select count(*) from regions") == 6
    twice = [FIXTURES / "kineto.json"] * 2
    assert wakeline("import", *twice, "-o", trace.path, "--force").returncode == 0
    assert trace.value("select count(*) from regions") == 1


MOVER = """
int main(void) {
    char block[5000] = {0};
    int plain = open("plain.dat", O_CREAT | O_RDWR | O_TRUNC, 0644);
    for (int i = 1; i <= 20; i++)
        write(plain, block, 100 * i), pread(plain, block, sizeof block, 50 * i);
    FILE *stream = fopen("./stream.dat", "w+");
    fwrite(block, 10, 7, stream), fputc('x', stream);
    rewind(stream), fread(block, 1, 900, stream), fclose(stream);
    mkdir("inner", 0755), chdir("inner");
    int inner = open("inner.dat", O_CREAT | O_WRONLY | O_TRUNC, 0644);
    write(plain, block, 3);
    if (!fork()) {
        for (int i = 0; i < 8; i++)
            write(inner, block, 11);
        exit(0);
    }
    wait(NULL);
}
"""


def test_the_real_dftracer_and_wakeline_agree_on_the_bytes_of_each_file(tmp_path):
    [library] = peer_environment("dftracer").glob("lib/*/site-packages/dftracer/lib*/libdftracer_preload.so")
    mover = program(tmp_path, MOVER, "-w")
    settings = ["ENABLE=1", "INIT=PRELOAD", "DATA_DIR=all", "INC_METADATA=1", f"LOG_FILE={tmp_path / 'log'}"]
    result = run(
        "env", *(f"DFTRACER_{setting}" for setting in settings), f"LD_PRELOAD={library}", mover, cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr
    forks_first = sorted(tmp_path.glob("log-*.pfw.gz"), key=lambda log: "fork" not in log.name)
    theirs, ours = imported(tmp_path, *forks_first), record(tmp_path, mover)
    totals = (
        "select path, op, sum(bytes) from io where path like '%.dat' and bytes > 0 group by all order by all"
    )
    assert theirs.sql(totals) == ours.sql(totals) and len(ours.sql(totals)) == 5
    assert theirs.sql("select count(*), count(parent) from processes") == [(2, 1)]
    assert not theirs.diagnostics()


def test_viztracers_trace_imports(tmp_path):
    script = saved(tmp_path, "def leaf(): pass\nfor _ in range(50): leaf()", "job.py")
    assert run(sys.executable, "-m", "viztracer", "-o", tmp_path / "viz.json", script).returncode == 0
    assert (
        imported(tmp_path, tmp_path / "viz.json").value(
            "select count(*) from regions where name like 'leaf%'"
        )
        == 50
    )
