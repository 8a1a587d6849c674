"""`wakeline report --html`, as a headless Chromium shows it."""

import json
import os
import random
import re
import shutil

import pyarrow as pa
import pytest
from harness import WAKELINE, assert_refused, program, record, report, run, wait_until, wakeline
from made_up_mpi import Job
from synthetic import START, event, image, sample, span, write_part, write_trace

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect

MS = 1_000_000
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium")
    with sync_api.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def show(browser):
    """Opens a page. The test fails if that logs anything, or asks for anything but itself."""
    page, surprises = browser.new_page(viewport={"width": 1300, "height": 900}), []
    page.on("console", lambda message: surprises.append(message.text))
    page.on("pageerror", lambda error: surprises.append(error.stack))
    page.on("request", lambda request: request.is_navigation_request() or surprises.append(request.url))

    def show(file):
        page.goto(file.as_uri())
        return page

    yield show
    page.close()
    assert surprises == []


def html(trace):
    file = trace.path.parent / "report.html"
    result = wakeline("report", trace.path, "--html", file)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    return file


def data(file):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', file.read_text())[1])


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def column(page, at=1):
    return page.locator(f"tbody td:nth-child({at})").all_inner_texts()


def point(page, selector, share, y):
    """Moves the pointer to that share of an element's width, and `y` pixels down."""
    page.locator(selector).first.scroll_into_view_if_needed()
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    box = page.locator(selector).first.bounding_box()
    page.mouse.move(box["x"] + box["width"] * share, box["y"] + y)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Two ranks for a second. Rank 0 is in MPI from 0.2 s to 0.8 s."""
    first, second = {"rank": 0}, {"rank": 1, "process": 2, "pid": 200}
    read = {"layer": "posix", "name": "read", "op": "read", **first}
    count = {"name": "faults", "kind": "count", "scope": "process", "unit": "faults", "dur_ns": 500 * MS}
    trace = write_trace(
        tmp_path_factory.mktemp("html") / "job",
        processes=[image(0, 1000 * MS, command="app", **rank) for rank in (first, second)],
        calls=[span(200 * MS, 600 * MS, api="mpi", name="MPI_Recv", op="receive", site="swap", **first)],
        io=[
            span(0, 100 * MS, path="/data/slow", bytes=10, **read),
            span(100 * MS, 50 * MS, path="/data/large", bytes=1 << 20, **read),
            span(900 * MS, 20 * MS, path="/data/brief", bytes=2048, **read),
        ],
        gpu=[span(0, 300 * MS, device=0, stream=7, kind="kernel", name="void blas::gemm<8>()", **second)],
        samples=[
            sample(0, 300 * MS, "running", "main", "solve", "solve", tid=200, **second),
            sample(300 * MS, 100 * MS, "running", "main", "pack", tid=200, **second),
            sample(400 * MS, 600 * MS, "blocked", "main", "nap", tid=200, **second),
        ],
        counters=[
            event(0, value=100.0, **count),
            event(0, value=50.0, **count),
            event(500 * MS, value=5.0, **count),
        ],
        diagnostics=[event(0, severity="loss", code="events_lost", count=12, message="The spool was full.")],
    )
    return html(trace)


def test_the_timeline_zooms_and_pans(show, job):
    page = show(job)
    window = page.locator("#window")
    expect(page.locator(".lanes .labels > *")).to_have_text(
        ["Rank 0app", "main100", "Rank 1app", "main200", "GPU 0stream 7"]
    )
    point(page, ".lanes canvas", 0.5, 36)
    expect(page.locator("#tip")).to_contain_text("MPI_RecvswapCommunication · 600 ms from 200 ms")

    button(page, "Zoom in").click()
    expect(window).to_have_text("250 ms to 750 ms")
    point(page, ".lanes canvas", 0.5, 36)
    page.mouse.down()
    point(page, ".lanes canvas", 0.99, 36)
    page.mouse.up()
    expect(window).to_have_text(re.compile(r"^[4-6] ms to 50[4-6] ms"))

    button(page, "Whole job").click()
    point(page, ".ruler canvas", 0.1, 10)
    page.mouse.down()
    point(page, ".ruler canvas", 0.3, 10)
    page.mouse.up()
    expect(window).to_have_text(re.compile(r"^(99|100) ms to (299|300) ms"))

    button(page, "Whole job").click()
    point(page, ".lanes canvas", 0.001, 36)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -40)
    expect(window).to_have_text(re.compile(r" to 67\d ms"))


def test_the_keyboard_is_enough(show, job):
    page = show(job)
    page.locator(".lanes canvas").focus()
    for key in ["ArrowDown", "n", "n"]:
        page.keyboard.press(key)
    expect(page.locator("#status")).to_contain_text("read · /data/large")
    for key in ["+", "ArrowLeft", "ArrowLeft"]:
        page.keyboard.press(key)
    expect(page.locator("#window")).to_have_text("0 to 667 ms")

    page.get_by_label("Search functions").focus()
    for key in ["Tab", "ArrowDown", "ArrowDown", "ArrowRight", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator(".frames button")).to_have_text(["all", "main", "pack"])


def test_the_flame_graph_searches_and_zooms(show, job):
    page = show(job)
    page.get_by_label("Search functions").fill("SOL")
    expect(page.locator("#found")).to_have_text("300 ms, 75% of all")
    expect(page.locator(".match")).to_have_text(["solve", "solve"])
    button(page, "Wall time").click()
    expect(page.locator("#found")).to_have_text("300 ms, 30% of all")

    nap, whole = page.locator(".frames button", has_text="nap"), page.locator(".frames > div").bounding_box()
    assert nap.bounding_box()["width"] == pytest.approx(whole["width"] * 0.6, abs=1)
    nap.click()
    assert nap.bounding_box()["width"] == pytest.approx(whole["width"], abs=1)
    expect(page.locator(".frames button")).to_have_text(["all", "main", "nap", "[blocked]"])


def test_tables_sort_by_value_and_filter(show, job):
    page = show(job)
    button(page, "Files").click()
    assert column(page) == ["/data/slow", "/data/large", "/data/brief"]
    heading = page.locator("th button", has_text="Read")
    heading.click()
    assert column(page, 4) == ["1.00 MiB", "2.00 KiB", "10 B"]
    heading.click()
    assert column(page, 4) == ["10 B", "2.00 KiB", "1.00 MiB"]
    page.get_by_label("Filter rows").fill("bri")
    assert column(page) == ["/data/brief"]
    for title, names in [("MPI calls", ["MPI_Recv"]), ("Kernels", ["gemm<8>()"]), ("Ranks", ["1", "0"])]:
        button(page, title).click()
        assert column(page) == names


def test_ranks_counters_and_losses(show, job):
    page = show(job)
    for share, y, text in [(0.5, 10, "Rank 0Communication: 100%"), (0.5, 40, "Rank 1Communication: 0%")]:
        point(page, ".heat canvas", share, y)
        expect(page.locator("#tip")).to_contain_text(text)
    for share, text in [(0.25, "300 faults/s"), (0.75, "10 faults/s")]:
        point(page, ".plots canvas", share, 30)
        expect(page.locator("#tip")).to_contain_text(text)
    expect(page.locator(".warning")).to_have_text("12 events lost.")
    expect(page.locator("#diagnostics")).to_contain_text("The spool was full.")


def test_both_themes_reach_the_canvas(show, job):
    page = show(job)
    brightness = """canvas => {
        const pen = new OffscreenCanvas(1, 1).getContext("2d");
        pen.drawImage(canvas, 0, 0);
        return pen.getImageData(0, 0, 1, 1).data[0];
    }"""
    canvas = page.locator(".lanes canvas")
    assert canvas.evaluate(brightness) > 200
    page.emulate_media(color_scheme="dark")
    wait_until(lambda: 0 < canvas.evaluate(brightness) < 50, "the dark theme")
    page.locator("#theme").click()
    wait_until(lambda: canvas.evaluate(brightness) > 200, "the light theme")


def test_findings_lead_to_their_evidence(show, tmp_path):
    source = """
        __attribute__((noinline)) void log_value(int file) { if (write(file, "x", 1) != 1) abort(); }
        int main(void) {
            int file = open("log", O_WRONLY | O_CREAT, 0600);
            for (int at = 0; at < 200000; at++) log_value(file);
        }"""
    page = show(html(record(tmp_path, program(tmp_path, source))))
    finding = page.locator(".finding", has_text="Small I/O")
    expect(finding.locator("h3")).to_contain_text("log_value")

    finding.get_by_text("Show on the timeline").click()
    expect(page.locator(".labels .chosen")).to_contain_text("main")
    expect(page.locator(".lanes canvas")).to_be_in_viewport()
    finding.get_by_text("Find in the flame graph").click()
    expect(page.locator(".match")).to_have_text("log_value")
    finding.get_by_text("Row in Call sites").click()
    expect(page.locator("tr.chosen")).to_contain_text(re.compile("log_value.*200,000"))
    expect(page.locator("tr.chosen")).to_be_in_viewport()


def test_a_straggler_shows_with_its_steps_and_critical_path(show, tmp_path):
    job = Job(["a", "a"], length=1000 * MS)
    for start in range(0, 1000 * MS, 50 * MS):
        late = start + (48 if start == 500 * MS else 40) * MS
        job.collective("MPI_Allreduce", [(start + 10 * MS, late + MS), (late, late + MS)], site="main")
        for rank in (0, 1):
            job.add("regions", rank, start, start, source="wakeline", name="step")
        for time in range(start + 10 * MS, late, 2 * MS):
            place = {"tid": 101, "site": "refine", **job.origin(1)}
            job.rows["samples", "a"].append(sample(time, 2 * MS, "running", "main", "refine", **place))
    trace = job.write(tmp_path / "trace")
    [finding] = report(trace)["findings"]
    example = finding["evidence"]["examples"][0]
    start, end = ((example[key] - START) / MS for key in ("start_ns", "end_ns"))

    page = show(html(trace))
    expect(page.locator(".finding h3")).to_have_text(finding["summary"])
    point(page, ".ruler canvas", 0.125, 36)
    expect(page.locator("#tip")).to_contain_text("Step 350.0 ms")
    point(page, ".ruler canvas", 0.125, 60)
    expect(page.locator("#tip")).to_contain_text("Rank 1 · main 101On the critical path")

    button(page, "Show on the timeline").click()
    expect(page.locator(".labels .chosen")).to_have_text(f"main{example['tid']}")
    expect(page.locator("#export")).to_contain_text("--from")
    first, last = map(float, re.findall(r"[\d.]+", page.locator("#window").inner_text()))
    assert first < start < end < last < first + 3 * (end - start)


@pytest.mark.parametrize("name", ["it's $HOME `x`", "new\nline \u202e'\\n"])
def test_the_export_command_runs_and_cuts_the_window(show, tmp_path, name):
    marks = [span(at * MS, MS, source="wakeline", name=f"at-{at}-ms", depth=0) for at in (100, 500, 900)]
    page = show(html(write_trace(tmp_path / name, processes=[image(0, 1000 * MS)], regions=marks)))
    button(page, "Zoom in").click()
    expect(page.locator("#export")).to_contain_text("--from 250ms --to 750ms")
    environment = {**os.environ, "PATH": f"{WAKELINE.parent}:{os.environ['PATH']}"}
    result = run("bash", "-c", page.locator("#export").text_content(), cwd=tmp_path, env=environment)
    assert result.returncode == 0, result.stderr
    assert re.findall(rb"at-\d+-ms", (tmp_path / "window.pftrace").read_bytes()) == [b"at-500-ms"]


def test_names_stay_text(show, tmp_path):
    name = "<!--<script></script><img src=x>{data}&amp;\u202e\x1b"
    shown = r"<!--<script></script><img src=x>{data}&amp;\u{202e}\u{1b}"
    trace = write_trace(
        tmp_path / "trace",
        processes=[image(0, MS, command=name)],
        threads=[image(0, MS, tid=101, name=name[-20:])],
        regions=[span(0, MS, tid=101, name=name, depth=0)],
        io=[span(0, MS, tid=101, name="read", op="read", path=name)],
        samples=[sample(0, MS, "running", name, tid=101)],
        counters=[event(0, name=name, unit=name, kind="level", scope="host", value=1.0)],
        diagnostics=[event(0, severity="warning", code="odd", message=name)],
    )
    page = show(html(trace))
    point(page, ".lanes canvas", 0.5, 36)
    for place in ["#tip", ".frames", "figcaption", "#diagnostics"]:
        expect(page.locator(place)).to_contain_text(shown)
    for title in ["Functions", "Regions", "Files"]:
        button(page, title).click()
        assert column(page) == [shown]
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert not re.search("[\u202e\x1b]", page.content())


def test_an_empty_trace_has_no_empty_sections(show, tmp_path):
    page = show(html(write_trace(tmp_path / "trace", complete=False, processes=[])))
    expect(page.locator("h2")).to_have_text(["Findings"])
    expect(page.locator(".warning")).to_contain_text("partial or still growing")
    policy = page.locator("meta[http-equiv=Content-Security-Policy]").get_attribute("content")
    assert policy.startswith("default-src 'none';")


def test_each_note_is_a_warning_without_its_prefix(tmp_path):
    trace = write_trace(tmp_path / "trace", complete=False)
    manifest = trace.path / "wakeline.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"ranks": 2}))
    partial, absent = data(html(trace))["warnings"]
    assert partial.startswith("the trace is partial") and absent.startswith("the trace lacks 2 of 2 ranks")


def test_a_trace_that_is_large_in_every_way_fits(show, tmp_path):
    ranks, length, generator = 1024, 10**15, random.Random(1)
    origins = [{"rank": rank, "process": rank, "pid": rank} for rank in range(ranks)]
    trace = write_trace(
        tmp_path / "trace", processes=[image(0, length, command="<" * 999, **o) for o in origins]
    )

    def fill(table, count, times=("start_ns", "dur_ns"), **columns):
        cells = {name: [cell(row) for row in range(count)] for name, cell in columns.items()}
        cells |= dict.fromkeys(
            ["rank", "process", "pid", "tid"], [row % (ranks if row < 2000 else 64) for row in range(count)]
        )
        cells[times[0]] = [START + generator.randrange(length) for _ in range(count)]
        cells[times[1]] = [generator.randrange(length // 10**5) for _ in range(count)]
        write_part(trace.path / table / "a-000000.parquet", pa.table({"host": ["a"] * count, **cells}))

    def name(row):
        return f"{row}{'<' * 60}"

    fill("io", 130_000, path=name, name=lambda _: "write")
    fill("regions", 3000, name=name)
    fill("calls", 3000, name=name, site=name, api=lambda row: ["mpi", "os"][row % 2], op=lambda _: "wait")
    fill("gpu", 3000, name=lambda row: name(row) * 30, device=lambda _: 0, stream=lambda _: 0)
    stacks = {"stack": lambda row: "\n".join(["main", *[name(row)] * 4]), "state": lambda _: "running"}
    fill("samples", 30_000, ("time_ns", "weight_ns"), **stacks)
    levels = {"kind": lambda _: "level", "scope": lambda _: "host", "value": lambda row: row / 7}
    fill("counters", 5000, ("time_ns", "dur_ns"), name=name, **levels)

    file = html(trace)
    assert file.stat().st_size < 10_000_000
    page = show(file)
    for cut in [
        "256 of 2,048 threads",
        "short events",
        "neighbouring ranks",
        "narrowest",
        "Files has only",
        "not all",
    ]:
        expect(page.locator("#summarised")).to_contain_text(re.compile(cut, re.IGNORECASE))


def test_summarising_keeps_the_longest_events_and_the_time_of_the_rest(tmp_path):
    trace = write_trace(tmp_path / "trace", processes=[image(0, 400 * MS)])
    # A quarter of the first half, and then one long call.
    starts, lengths = [*range(0, 200 * MS, 1000), 300 * MS], [250] * 200_000 + [MS]
    write_part(
        trace.path / "io/a-000000.parquet",
        pa.table({"start_ns": [START + at for at in starts], "dur_ns": lengths}),
    )
    [strip] = data(html(trace))["timeline"]["strips"]
    assert [int(digits, 36) for digits in strip["slices"].split()] == [300 * MS, MS, 0, 0]
    half = len(strip["density"]) // 2
    assert (set(strip["density"][:half]), set(strip["density"][half:])) == ({"Q"}, {"A"})


def test_the_file_is_replaced_whole_and_json_comes_too(tmp_path):
    trace, file = write_trace(tmp_path / "trace"), tmp_path / "report.html"
    file.write_text("earlier")
    result = wakeline("report", trace.path, "--html", file, "--json")
    assert json.loads(result.stdout)["wall_s"] == data(file)["wall"] / 1e9 == 0.001

    whole = file.read_text()
    (trace.path / "io/a-000000.parquet").write_text("damaged")
    assert_refused(wakeline("report", trace.path, "--html", file), "a-000000.parquet")
    assert file.read_text() == whole
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "trace"]


@pytest.mark.parametrize("path", ["trace", "missing/report.html", "trace/wakeline.json", "-"])
def test_a_bad_path_is_refused(tmp_path, path):
    write_trace(tmp_path / "trace")
    assert_refused(wakeline("report", "trace", "--html", path, cwd=tmp_path), path)
