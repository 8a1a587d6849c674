"""`wakeline.open`, and the Python examples."""

import json
import os
import shutil
import sys
from html.parser import HTMLParser

import pytest
from harness import ROOT, WAKELINE, Trace, record, run
from harness import wakeline as command
from python_kit import environment

sys.path.insert(0, str(ROOT / "python"))
import wakeline  # noqa: E402

PATH = f"{WAKELINE.parent}:{os.environ['PATH']}"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    trace = record(folder, sys.executable, ROOT / "examples/markers.py", env=environment())
    assert trace.result.stdout == "3.00\n"
    # A name that is a pattern, a partition and SQL, beside a folder that the pattern matches.
    shutil.copytree(trace.path, folder / "host=it's 1")
    return Trace(shutil.copytree(trace.path, folder / "host=it's [1]*"))


def expected(recorded, query):
    return Trace(recorded.path.parent / "trace0").sql(query)


def test_the_examples(recorded):
    assert expected(recorded, "select name, count(*) from regions group by 1 order by 1") == [
        ("fitted", 1),
        ("gradient", 10),
        ("next item", 11),
        ("step", 10),
        ("update", 10),
    ]
    result = run(sys.executable, ROOT / "examples/read_trace.py", recorded.path, env=environment(PATH=PATH))
    assert result.stdout.startswith("next item: 11 times"), result.stderr


def test_arrow_and_duckdb(recorded):
    trace = wakeline.open(recorded.path)
    assert {"io", "calls", "regions", "gpu", "diagnostics"} <= set(trace.tables)
    query = "select host, name, start_ns from regions order by start_ns"
    assert trace.duckdb().sql(query).fetchall() == expected(recorded, query)
    rows = trace.arrow("regions", ["host", "name", "start_ns"]).sort_by("start_ns").to_pylist()
    assert [tuple(row.values()) for row in rows] == expected(recorded, query)
    assert trace.arrow("gpu").num_rows == 0 and "correlation" in trace.arrow("gpu").column_names


@pytest.mark.parametrize("library", ["pandas", "dask"])
def test_frames_keep_integers_beside_nulls(library, recorded):
    pytest.importorskip("pandas")
    frame = getattr(wakeline.open(recorded.path), library)("regions", ["host", "depth", "start_ns"])
    frame = (frame.compute() if library == "dask" else frame).sort_values("start_ns")
    assert (list(frame.columns), str(frame["depth"].dtype)) == (["host", "depth", "start_ns"], "Int64")
    rows = zip(frame["host"], frame["depth"].fillna(-1), frame["start_ns"])
    assert list(rows) == expected(
        recorded, "select host, coalesce(depth, -1), start_ns from regions order by 3"
    )


def test_findings_come_from_the_executable_beside_the_package(tmp_path):
    writer = "import os\nfile = os.open('out', os.O_CREAT | os.O_WRONLY)\n"
    writer += "for _ in range(150000): os.write(file, b'x')"
    trace = record(tmp_path, sys.executable, "-S", "-c", writer, settings=["-q"])
    findings = json.loads(command("report", "--json", trace.path).stdout)["findings"]
    assert findings
    site = tmp_path / "prefix/lib/python3/site-packages"
    shutil.copytree(ROOT / "python/wakeline", site / "wakeline")
    source = "import json, sys, wakeline; print(json.dumps(wakeline.open(sys.argv[1]).findings()))"
    reader = [os.path.realpath(sys.executable), "-c", source, trace.path]
    alone = {"PYTHONPATH": str(site), "PATH": str(tmp_path)}
    assert "hint: install Wakeline's wheel" in run(*reader, env=alone).stderr
    (tmp_path / "prefix/bin").mkdir()
    (tmp_path / "prefix/bin/wakeline").symlink_to(WAKELINE)
    assert json.loads(run(*reader, env=alone).stdout) == findings


def test_a_notebook_shows_the_report_in_a_frame(recorded, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", PATH)
    tags, parser = {}, HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.setdefault(tag, dict(attributes))
    parser.feed(wakeline.open(recorded.path)._repr_html_())
    assert list(tags) == ["div", "iframe"] and "allow-same-origin" not in tags["iframe"]["sandbox"]
    assert command("report", "--html", tmp_path / "page.html", recorded.path).returncode == 0
    before, _, after = tags["iframe"]["srcdoc"].partition('<base href="about:srcdoc">')
    assert before.endswith("<head>") and before + after == (tmp_path / "page.html").read_text()


def test_errors_give_the_next_step(recorded, tmp_path, monkeypatch):
    trace = wakeline.open(recorded.path)
    with pytest.raises(ValueError, match="no table 'region'\nhint: .*regions"):
        trace.arrow("region")
    with pytest.raises(ValueError, match="no column 'size'\nhint: .*bytes"):
        trace.arrow("io", ["size"])
    monkeypatch.setitem(sys.modules, "duckdb", None)
    with pytest.raises(ImportError, match="hint: pip install duckdb"):
        trace.duckdb()
    with pytest.raises(FileNotFoundError, match="not a trace.*\nhint:"):
        wakeline.open(tmp_path)
    for text, cause in [("[", "damaged"), ('{"format_version": 99}', "version 99")]:
        (tmp_path / "wakeline.json").write_text(text)
        with pytest.raises(ValueError, match=f"{cause}.*\nhint:"):
            wakeline.open(tmp_path)
