"""`wakeline as dftracer`."""

import gzip
import json
import re
from collections import Counter

import pytest
from as_kit import environment, stand_in
from harness import assert_refused, peer_environment, program, run

SOURCE = """
int main(void) {
    const char *paths[] = {"data/a", "data2/b", "other"};
    for (int i = 0; i < 3; i++) { int fd = create(paths[i]); put(fd, 10 + i); put(fd, 100); close(fd); }
    FILE *file = fopen("data/text", "w");
    fwrite("hello", 1, 5, file);
    fclose(file);
}
"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return program(tmp_path_factory.mktemp("app"), SOURCE)


@pytest.fixture(autouse=True)
def folders(tmp_path):
    for name in ["data", "data2"]:
        (tmp_path / name).mkdir()


def events(folder):
    [path] = folder.glob("*.pfw*")
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [json.loads(line) for line in data.splitlines() if line.startswith(b"{")]


def written(folder):
    """Bytes, by the file's name."""
    found, total = events(folder), Counter()
    paths = {event["args"]["value"]: event["args"]["name"] for event in found if event["name"] == "FH"}
    for event in found:
        if event["name"] in ("write", "fwrite"):
            total[paths[event["args"]["fhash"]].rpartition("/")[2]] += event["args"]["ret"]
    return total


def test_names_and_bytes_are_those_of_the_real_one(tmp_path, app):
    [library] = peer_environment("dftracer").glob("lib/*/site-packages/dftracer/*/libdftracer_preload.so")
    shared = {"ENABLE": 1, "INIT": "PRELOAD", "INC_METADATA": 1, "DATA_DIR": "data"}
    shared = {f"DFTRACER_{name}": value for name, value in shared.items()}
    (tmp_path / "real").mkdir()
    real = environment(tmp_path, LD_PRELOAD=library, DFTRACER_LOG_FILE="real/log", **shared)
    assert run(app, cwd=tmp_path, env=real).returncode == 0
    result = stand_in(tmp_path, "dftracer", "--", app, DFTRACER_LOG_FILE="ours/log", **shared)
    assert result.stderr == ""
    assert written(tmp_path / "ours") == written(tmp_path / "real") == {"a": 110, "b": 111, "text": 5}
    (tmp_path / "both").mkdir()
    stand_in(tmp_path, "dftracer", app, LD_PRELOAD=library, DFTRACER_LOG_FILE="both/log", **shared)
    assert written(tmp_path / "both") == written(tmp_path / "real")
    for path in [*tmp_path.glob("real/*"), *tmp_path.glob("ours/*")]:
        assert re.fullmatch(r"log-[0-9a-f]{16}-preload\.pfw\.gz", path.name)


def test_a_python_program_names_its_own_file_and_folders(tmp_path):
    python = peer_environment("dftracer") / "bin/python"
    script = """
from dftracer.python import dftracer, dft_fn
log = dftracer.initialize_log(logfile="own/run.pfw", data_dir="data2", process_id=-1)
@dft_fn("work").log
def save():
    for path in ["data2/kept", "other"]:
        with open(path, "w") as file:
            file.write("four")
save()
log.finalize()
"""
    stand_in(tmp_path, "dftracer", "--", python, "-c", script)
    [path] = tmp_path.glob("own/*.pfw*")
    assert re.fullmatch(r"run-[0-9a-f]{16}-app\.pfw\.gz", path.name)
    assert written(tmp_path / "own") == {"kept": 4}
    assert [event["cat"] for event in events(tmp_path / "own") if event["name"] == "save"] == ["work"]


def test_the_yaml_file_and_variables_over_it(tmp_path, app):
    (tmp_path / "conf").write_text(
        "enable: True\ntracer:\n  log_file: unused/log\n  compression: False\n  data_dirs: ./data/:other\n"
        "features:\n  io: {enable: true, stdio: false}\n  core_affinity: true\n  colour: red\n"
    )
    variables = {"DFTRACER_CONFIGURATION": "conf", "DFTRACER_LOG_FILE": "logs/x", "DFTRACER_NOVELTY": 1}
    result = stand_in(tmp_path, "dftracer", app, **variables)
    assert list(tmp_path.glob("logs/x-*-app.pfw"))
    assert written(tmp_path / "logs") == {"a": 110, "other": 112}
    for name in ["features.core_affinity in conf", "features.colour in conf", "DFTRACER_NOVELTY"]:
        assert name in result.stderr


@pytest.mark.parametrize(
    ("common", "own", "interval"),
    [("", "", "1s"), (250, "", "250ms"), (250, 0, "250ms"), (250, 20, "20ms")],
)
def test_papis_interval_falls_back_to_the_common_one(tmp_path, app, common, own, interval):
    (tmp_path / "conf.yaml").write_text(
        f"features:\n  interval: {common}\n  papi:\n    enable: true\n    interval: {own}\n"
        "    events: ['perf::TASK-CLOCK', 'perf::PAGE-FAULTS']\n"
    )
    stand_in(tmp_path, "dftracer", app, DFTRACER_CONFIGURATION="conf.yaml", WAKELINE_OUTPUT="kept")
    assert json.loads((tmp_path / "kept/wakeline.json").read_text())["settings"]["interval"] == interval
    readings = {event["name"]: event["args"] for event in events(tmp_path) if event["cat"] == "papi"}
    assert set(readings) == {"perf::TASK-CLOCK", "perf::PAGE-FAULTS"}
    assert readings["perf::TASK-CLOCK"]["perf::TASK-CLOCK"] > 0


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("a: [", "not valid YAML"),
        pytest.param("a: " + "[" * 50_000, "not valid YAML", id="deep"),
        ("- enable", "no keys"),
        ("features: {interval: 1s}", "features.interval in conf"),
        ("features: {io: {posix: sometimes}}", "features.io.posix in conf"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, named):
    (tmp_path / "conf").write_text(text)
    result = stand_in(tmp_path, "dftracer", "true", status=None, DFTRACER_CONFIGURATION="conf")
    assert_refused(result, named, status=125)
