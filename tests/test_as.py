"""What `wakeline as` does for every tool."""

import json
import os
import signal

import pytest
from as_kit import environment, names_in, stand_in
from harness import WAKELINE, Trace, assert_refused, run, start, wakeline
from mpi_kit import each_mpi

OMNITRACE = ("omnitrace-run", "--time-output=off", "-o", "out")
TOOLS = ["omnitrace-run", "omnitrace-sample", "rocprof-sys-run", "rocprof-sys-sample", "dftracer", "papi"]


@pytest.mark.parametrize("tool", TOOLS)
def test_a_link_is_the_tool(tmp_path, tool):
    (tmp_path / tool).symlink_to(WAKELINE)
    assert f"Usage: {tool} " in run(tmp_path / tool, "--help").stdout
    assert run(tmp_path / tool, "--version").stdout == wakeline("as", tool, "--version").stdout != ""
    assert_refused(run(tmp_path / tool, "--no-such-flag", "--", "true"), "--no-such-flag", status=125)


def test_the_program_has_its_streams_words_and_status_and_no_trace_is_left(tmp_path):
    (tmp_path / "omnitrace-run").symlink_to(WAKELINE)
    command = [tmp_path / "omnitrace-run", *OMNITRACE[1:], "--", "sh", "-c", 'cat; echo "$@"; exit 3']
    result = run(*command, "sh", "--help", "--", input="in ", cwd=tmp_path, env=environment(tmp_path))
    assert (result.returncode, result.stdout) == (3, "in --help --\n")
    assert len(names_in(tmp_path / "out")) == 2
    assert names_in(tmp_path) == ["omnitrace-run", "out", "tmp"]
    assert not list(tmp_path.glob("tmp/wakeline-as*"))


@pytest.mark.parametrize("variables", [{}, {"DFTRACER_ENABLE": 0}], ids=["recorded", "off"])
def test_signals_start_as_they_would_untraced(tmp_path, variables):
    command = ["grep", "-E", "Sig(Ign|Blk)", "/proc/self/status"]
    assert stand_in(tmp_path, "dftracer", *command, **variables).stdout == run(*command).stdout
    assert len(list(tmp_path.glob("trace-*"))) == (0 if variables else 1)


def test_the_files_are_written_after_a_signal(tmp_path):
    command = [WAKELINE, "as", *OMNITRACE, "--", "sh", "-c", "echo $$; read line"]
    with start(*command, cwd=tmp_path, env=environment(tmp_path)) as job:
        pid = int(job.stdout.readline())
        job.terminate()
        assert job.wait() == -signal.SIGTERM
    assert names_in(tmp_path / "out") == [f"metadata-{pid}.json", f"perfetto-trace-{pid}.proto"]


def test_a_missing_program_is_told(tmp_path):
    assert_refused(stand_in(tmp_path, "papi", status=None), "no program", status=125)
    assert_refused(stand_in(tmp_path, "papi", "--", "./absent", status=None), "absent", status=127)
    assert not list(tmp_path.glob("tmp/wakeline-as*"))


def test_the_trace_is_kept_if_the_files_cannot_be_written(tmp_path):
    result = stand_in(tmp_path, *OMNITRACE, "--", "touch", "out", status=None)
    [kept] = tmp_path.glob("tmp/wakeline-as*")
    assert_refused(result, "out", kept, status=125)
    assert Trace(kept).value("select command from processes") == "touch out"


@pytest.mark.parametrize("folder", ["file/below", "/proc"])
@pytest.mark.parametrize(
    "line",
    [
        "rocprofv3 --kernel-trace -d {}",
        "rocprof -o {}/a.csv",
        "omnitrace-run -o {}",
        "omnitrace-run --trace-file {}/a.proto",
        "dftracer",
        "papi",
    ],
)
def test_a_folder_that_cannot_be_written_in_is_found_before_the_program_runs(tmp_path, line, folder):
    (tmp_path / "file").touch()
    variables = {"DFTRACER_LOG_FILE": f"{folder}/a", "PAPI_OUTPUT_DIRECTORY": folder}
    result = stand_in(tmp_path, *line.format(folder).split(), "--", "touch", "ran", status=None, **variables)
    assert_refused(result, "cannot write in", folder.removesuffix("/below"), status=125)
    assert names_in(tmp_path) == ["file", "tmp"]


@pytest.mark.parametrize(
    "line",
    ["omnitrace-run -P", "papi", "rocprofv3 -i two.json --kernel-trace -S --summary-output-file stdout"],
)
def test_a_process_that_stays_behind_does_not_keep_our_stdout_open(tmp_path, line):
    (tmp_path / "two.json").write_text('{"jobs": [{}, {}]}')
    command = ["sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $! >> pids"]
    try:
        stand_in(tmp_path, *line.split(), "--", *command, OMNITRACE_COUT_OUTPUT=1, PAPI_REPORT=1)
    finally:
        for pid in (tmp_path / "pids").read_text().split():
            os.kill(int(pid), signal.SIGKILL)


def test_a_folder_that_comes_to_nothing_is_the_current_one(tmp_path):
    stand_in(tmp_path, *OMNITRACE[:-1], "%env{UNSET_HERE}%", "--use-pid=no", "--", "true")
    assert names_in(tmp_path) == ["metadata.json", "perfetto-trace.proto", "tmp"]


def test_our_settings_replace_defaults_and_yield_to_options(tmp_path):
    def settings(name, *flags):
        ours = {"WAKELINE_OUTPUT": name, "WAKELINE_SAMPLE_RATE": 50, "WAKELINE_DISABLE": "io"}
        stand_in(tmp_path, "omnitrace-sample", *flags, "--", "true", **ours)
        return json.loads((tmp_path / name / "wakeline.json").read_text())["settings"]

    assert settings("a")["sample-rate"] == "50"
    asked = settings("b", "-f70")
    assert asked["sample-rate"] == "70" and {"io", "locks"} <= set(asked["disable"])
    again = stand_in(tmp_path, "papi", "true", status=None, WAKELINE_OUTPUT="a")
    assert_refused(again, "WAKELINE_OUTPUT", status=125)


@each_mpi
def test_each_rank_writes_its_own_files(tmp_path, mpi):
    stand_in(tmp_path, *OMNITRACE, "--", "true", prefix=mpi.launcher(2), WAKELINE_OUTPUT="kept")
    files = ["metadata-0.json", "metadata-1.json", "perfetto-trace-0.proto", "perfetto-trace-1.proto"]
    assert names_in(tmp_path / "out") == files
    for rank in range(2):
        assert Trace(tmp_path / f"kept/rank-{rank}").sql("select distinct rank from processes") == [(rank,)]
