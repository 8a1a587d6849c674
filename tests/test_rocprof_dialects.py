"""`wakeline as rocprofv3` and `as rocprof`, on the stand-ins for CUDA and for ROCm."""

import json
import os
import shlex
import socket
from collections import Counter

import pytest
from amd_kit import Machine, needs_rocm, write_topology
from harness import WAKELINE, assert_refused, needs, program, run
from mpi_kit import OPEN_MPI
from nvidia_kit import SAMPLE
from rocprof_kit import ask, cells, files_in, table
from sdk_kit import Installation
from test_export_otf2 import LIBRARIES as OTF2_LIBRARIES
from test_gpu_counters import Gpu

WORK = Counter(kind for *_, work in SAMPLE for kind, *_ in work)
MARKED = r"""
#include <wakeline.h>
int main(int count, char **words) {
    wakeline_mark("before");
    if (count > 1) wakeline_start();
    wakeline_begin("solve");
    wakeline_end();
    printf("%d\n", getpid());
    return count > 2 ? atoi(words[2]) : 0;
}"""


@pytest.fixture
def out(tmp_path):
    (tmp_path / "cwd").mkdir()
    return tmp_path / "cwd"


def stand_in(folder, line, *command, status=0, env=(), prefix=()):
    environment = {**os.environ, **{name: str(value) for name, value in dict(env).items()}}
    result = run(*prefix, WAKELINE, "as", *shlex.split(line), *command, cwd=folder, env=environment)
    assert result.returncode == status, result.stderr
    return result


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    return program(tmp_path_factory.mktemp("marked"), MARKED)


@pytest.fixture
def on_cuda(cuda, out):
    return lambda line: stand_in(out, line, *cuda.player, "init", "replay", env=cuda.variables(13))


@pytest.fixture(scope="module")
def rocm(tmp_path_factory):
    rocm = Installation(tmp_path_factory.mktemp("rocm"))
    rocm.host = {
        "LD_PRELOAD": Machine(rocm.folder).driver,
        "STAND_IN_TOPOLOGY": write_topology(rocm.folder / "topology", 2),
        "STAND_IN_GPUS": 2,
        "ROCM_PATH": rocm.folder,
    }
    return rocm


@pytest.fixture
def on_rocm(rocm, out, tmp_path):
    def play(line, steps="prepare:1 launch:4 sync", **variables):
        environment = rocm.environment(**rocm.host, SDK_DOUBLE_WORK=tmp_path / "work", **variables)
        return stand_in(out, line, *rocm.player, *steps.split(), env=environment)

    return play


def settings_of(out, line):
    stand_in(out, line, "true", env={"WAKELINE_OUTPUT": "kept"})
    return json.loads((out / "kept/wakeline.json").read_text())["settings"]


def test_by_default_files_are_named_after_the_host_and_pid(marked, out):
    (out / "rocprofv3").symlink_to(WAKELINE)
    result = run(out / "rocprofv3", "--marker-trace", "-d", "here", "--", marked, "go", "3", cwd=out)
    assert result.returncode == 3, result.stderr
    prefix = f"{socket.gethostname()}/{result.stdout.strip()}"
    names = ["agent_info.csv", "marker_api_trace.csv", "results.db"]
    assert files_in(out / "here") == [f"{prefix}_{name}" for name in names]
    assert cells(table(out, "here/*/*marker*"), "Function") == ["before", "solve"]


def test_each_format_has_the_work_of_a_cuda_program(on_cuda, out):
    on_cuda("rocprofv3 --sys-trace --stats -T -d %tag%-%env{CUDA_HOME}%x -o a -f csv JSON rocpd pftrace --")
    out = out / "player-x"
    kernels = cells(table(out, "a_kernel_trace.csv"), "Kernel_Name")
    assert kernels == [name for *_, work in SAMPLE for kind, name, _ in work if kind == "kernel"]
    assert len(table(out, "a_memory_copy_trace.csv")) == WORK["copy"]
    assert dict(cells(table(out, "a_hip_api_stats.csv"), "Name", "Calls"))["cudaLaunchKernel"] == "5"
    assert ask(out / "a_results.db", "select name from kernels order by dispatch_id") == [
        (name,) for name in kernels
    ]
    [tool] = json.loads((out / "a_results.json").read_text())["rocprofiler-sdk-tool"]
    records, symbols, kinds = (
        tool["buffer_records"],
        tool["kernel_symbols"],
        tool["strings"]["buffer_records"],
    )
    ids = [record["dispatch_info"]["kernel_id"] for record in records["kernel_dispatch"]]
    assert [symbols[number]["formatted_kernel_name"] for number in ids] == kernels
    calls = [kinds[record["kind"]]["operations"][record["operation"]] for record in records["hip_api"]]
    assert calls == cells(table(out, "a_hip_api_trace.csv"), "Function")
    assert b"in_graph" in (out / "a_results.pftrace").read_bytes()


@needs("otf2-print")
def test_an_otf2_archive_has_rocprofv3s_name_and_can_be_replaced(marked, out):
    for _ in range(2):
        stand_in(out, "rocprofv3 --marker-trace -f otf2 -o a --", marked)
    printed = run("otf2-print", "-Werror", out / "a_results.otf2")
    assert printed.returncode == 0 and printed.stdout.count('"solve"') == 2, printed.stderr
    assert sorted(os.listdir(out)) == ["a_results", "a_results.def", "a_results.otf2"]


def test_a_missing_otf2_library_is_found_before_the_program_runs(tmp_path, out):
    for name in OTF2_LIBRARIES:
        (tmp_path / name).touch()
    line, hidden = "rocprofv3 --marker-trace -f otf2 -- touch ran", {"LD_LIBRARY_PATH": tmp_path}
    assert_refused(stand_in(out, line, status=125, env=hidden), "OTF2 library was not found", status=125)
    assert not os.listdir(out)


def test_a_bundles_member_can_be_left_out(on_cuda, out):
    on_cuda("rocprofv3 -r --hip-runtime-trace=no --memory-copy-trace off -A type-relative -f csv -o a --")
    assert files_in(out) == ["a_agent_info.csv", "a_kernel_trace.csv"]
    assert set(cells(table(out, "a_kernel_trace.csv"), "Agent_Id")) == {"GPU 0"}


@pytest.mark.parametrize(
    ("filters", "kept"),
    [
        ("--kernel-include-regex 'graph|driver' --kernel-exclude-regex by_", ["in_graph"] * 3),
        ("--kernel-include-regex ^scale$", ["scale"]),
        ("--kernel-iteration-range '[2-3]' 9", ["in_graph"] * 2),
    ],
)
def test_kernel_filters(on_cuda, out, filters, kept):
    on_cuda(f"rocprofv3 --kernel-trace -T -f csv -o a {filters} --")
    assert cells(table(out, "a_kernel_trace.csv"), "Kernel_Name") == kept


def test_summaries(on_cuda, out):
    result = on_cuda(
        "rocprofv3 -r -S -D -u usec --summary-groups 'KERNEL.*|MEMORY_COPY' --summary-output-file stdout --"
    )
    titles = [line for line in result.stdout.splitlines() if line.startswith("ROCPROFV3")]
    assert titles[-2:] == ["ROCPROFV3 KERNEL_DISPATCH + MEMORY_COPY SUMMARY:", "ROCPROFV3 SUMMARY:"]
    assert "ROCPROFV3 HIP_API SUMMARY:" in titles and "DURATION (usec)" in result.stdout
    on_cuda("rocprofv3 --kernel-trace -S -T -o a --summary-output-file sum --")
    [line] = [line for line in (out / "a_sum.txt").read_text().splitlines() if "in_graph" in line]
    assert [cell.strip() for cell in line.split("|")[1:4]] == ["in_graph", "KERNEL_DISPATCH", "3"]


@needs_rocm
@pytest.mark.parametrize(
    ("name", "text", "folder"),
    [
        ("in.txt", "\ufeff# two runs\r\npmc: SQ_WAVES\r\n\r\nPMC : SQ_INSTS, SQ_WAVES # both\r\n", "pmc"),
        ("in.YML", "jobs:\n- pmc: [SQ_WAVES]\n- pmc: SQ_INSTS SQ_WAVES\n", "pass"),
        ("in.json", '{"jobs": [{"pmc": ["SQ_WAVES"]}, {"pmc": ["SQ_INSTS", "SQ_WAVES"]}]}', "pass"),
    ],
)
def test_each_pass_is_a_run_with_its_own_folder(on_rocm, out, name, text, folder):
    (out / name).write_text(text)
    result = on_rocm(
        f"rocprofv3 -i {name} --kernel-iteration-range 2-3 -d d -o a --", "prepare:1 launch:4 sync print"
    )
    assert len(result.stdout.split()) == 2 and "warning" not in result.stderr
    first, second = (table(out, f"d/{folder}_{number}/a_counter_collection.csv") for number in (1, 2))
    assert cells(first, "Dispatch_Id", "Agent_Id", "Counter_Name", "Counter_Value") == [
        (dispatch, "Agent 2", "SQ_WAVES", "21.000000") for dispatch in "23"
    ]
    assert Counter(cells(second, "Counter_Name")) == {"SQ_INSTS": 2, "SQ_WAVES": 2}
    assert ask(out / f"d/{folder}_1/a_results.db", "select sum(value) from counters_collection") == [(42,)]


@needs_rocm
def test_counters_are_listed_and_derived(on_rocm, out):
    (out / "more.yaml").write_text(
        "Twice:\n  architectures:\n    gfx90a:\n      expression: 2*reduce(SQ_WAVES,sum)\n"
    )
    result = on_rocm("rocprofv3 -L -E more.yaml --pmc Twice -f csv -o a --", "prepare:1 launch:1 sync")
    assert "Counter_Name        :\tSQ_WAVES\n" in result.stdout
    assert cells(table(out, "a_counter_collection.csv"), "Counter_Name", "Counter_Value") == [
        ("Twice", "42.000000")
    ]


def test_nvidias_counters_for_each_use_of_pmc(out, tmp_path):
    gpu = Gpu(tmp_path)
    line = "rocprofv3 --pmc gpu.instructions --pmc gpu.occupancy --kernel-exclude-regex scale -f csv -o a --"
    stand_in(out, line, gpu.program, "_Z3addPi:5", "_Z5scalePi:6", env=gpu.environment(tmp_path))
    for number, counter in (1, "gpu.instructions"), (2, "gpu.occupancy"):
        [row] = table(out, f"pass_{number}/a_counter_collection.csv")
        assert (row["Kernel_Name"], row["Counter_Name"]) == ("add(int*)", counter)
        assert float(row["Counter_Value"]) > 0


@needs_rocm
def test_pc_samples(on_rocm, out):
    line = (
        "rocprofv3 --pc-sampling-beta-enabled --pc-sampling-method host_trap --pc-sampling-interval 1 -o a --"
    )
    result = on_rocm(line, "prepare launch:5 sync", SDK_DOUBLE_PC=1 << 24)
    assert len(table(out, "a_pc_sampling_host_trap.csv")) == 20
    assert "warning: --pc-sampling-interval is ignored" in result.stderr


def test_a_job_holds_options_and_its_unknown_keys_are_named(marked, out):
    job = {
        "marker_trace": True,
        "selected_regions": True,
        "output_file": "a",
        "output_format": ["csv"],
        "stat": 1,
    }
    (out / "in.json").write_text(json.dumps({"jobs": [job]}))
    result = stand_in(out, "rocprofv3 -i in.json -M --", marked, "go", env={"ROCPROF_KERNEL_TRACE": 1})
    assert cells(table(out, "a_marker_api_trace.csv"), "Function") == ["solve"]
    for words in "-M is ignored", "ROCPROF_KERNEL_TRACE is ignored", "did you mean stats?":
        assert words in result.stderr


def test_the_third_field_is_a_count_in_rocprofv3(out):
    settings = settings_of(out, "rocprofv3 --kernel-trace -P 0.5:1:3 2:4:0 --collection-period-unit msec --")
    assert settings["period"] == ["500us:1ms:3", "2ms:4ms:0"]


def test_the_third_field_is_the_cycle_in_rocprof(out):
    settings = settings_of(out, "rocprof --trace-period 2m:10ms:50ms")
    assert settings["period"] == ["2m:10ms:1", "40ms:10ms:0"]


@needs("mpirun.openmpi")
def test_each_rank_writes_its_own_files(marked, out):
    stand_in(
        out, "rocprofv3 --marker-trace -f csv -o r%rank%of%size% --", marked, prefix=OPEN_MPI.launcher(2)
    )
    pids = {table(out, f"r{rank}of2_marker_api_trace.csv")[0]["Process_Id"] for rank in (0, 1)}
    assert len(pids) == 2
    result = stand_in(out, "rocprof --roctx-trace", marked, prefix=OPEN_MPI.launcher(2))
    assert result.stderr.count("results.csv write over") == 1


@needs("mpirun.openmpi")
@pytest.mark.parametrize(
    ("name", "warnings"),
    [("a", 1), ("run1", 1), ("%pid%", 0), ("%q{OMPI_COMM_WORLD_RANK}", 0), ("a$OMPI_COMM_WORLD_RANK", 0)],
)
def test_ranks_with_one_name_are_warned_once(out, name, warnings):
    script = f'exec "$0" as rocprofv3 --kernel-trace -o {name} -- true'
    result = run(*OPEN_MPI.launcher(2), "sh", "-c", script, WAKELINE, cwd=out)
    assert (result.returncode, result.stderr.count("put %rank% in")) == (0, warnings), result.stderr


def test_what_a_bundle_lacks_is_named_unless_it_is_turned_off(out):
    said = stand_in(out, "rocprofv3 --sys-trace --rocjpeg-trace=no -- true").stderr
    assert "without --memory-allocation-trace, --scratch-memory-trace, --rocdecode-trace, which" in said
    assert "warning" not in stand_in(out, "rocprofv3 --kernel-trace -- true").stderr
    assert "ROCP_METRICS is ignored" in stand_in(out, "rocprof true", env={"ROCP_METRICS": "a.xml"}).stderr


@pytest.mark.parametrize("folder", ["{}", "%cwd%"])
def test_runs_go_beside_a_name_from_the_root(marked, out, folder):
    (out / "in.json").write_text('{"jobs": [{}, {}]}')
    stand_in(out, f"rocprofv3 --marker-trace -i in.json -f rocpd -o {folder.format(out)}/d/a --", marked)
    assert files_in(out) == ["d/pass_1/a_results.db", "d/pass_2/a_results.db", "in.json"]


def test_processes_with_one_name_lose_nothing(marked, out):
    result = stand_in(out, "rocprofv3 --marker-trace -f rocpd -o a -- sh -c '$0; $0'", marked)
    assert files_in(out) == ["a-2_results.db", "a_results.db"] and "%pid%" in result.stderr


def test_rocprof_writes_its_files(on_cuda, out):
    result = on_cuda("rocprof --hip-trace --basenames on -d raw -o my.run.csv")
    endings = ["copy_stats.csv", "csv", "db", "hip_stats.csv", "json", "stats.csv"]
    assert files_in(out) == [f"my.run.{ending}" for ending in endings] and "-d is ignored" in result.stderr
    kernels, stats = table(out, "my.run.csv"), table(out, "my.run.stats.csv")
    assert cells(kernels, "Index", "KernelName", "grd", "wgr")[0] == ("0", "scale", "1536", "64")
    assert list(stats[0]) == ["Name", "Calls", "TotalDurationNs", "AverageNs", "Percentage"]
    assert sum(map(int, cells(stats, "TotalDurationNs"))) == sum(map(int, cells(kernels, "DurationNs"))) > 0
    assert dict(cells(table(out, "my.run.copy_stats.csv"), "Name", "Calls"))["CopyDeviceToDevice"] == "2"
    assert ask(out / "my.run.db", "select count(*) from KERN") == [(WORK["kernel"],)]
    events = json.loads((out / "my.run.json").read_text())["traceEvents"]
    assert sum(event["ph"] == "X" and "in_graph" in event["name"] for event in events) == 3


def test_rocprof_starts_off(marked, out):
    stand_in(out, "rocprof --roctx-trace --trace-start off", marked, "go")
    assert ask(out / "results.db", "select Name from rocTX") == [("solve",)]


@needs_rocm
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("in.txt", "pmc : SQ_WAVES\npmc: SQ_INSTS\nrange: 1 : 3\ngpu: 0 1\nkernel: add other"),
        ("in.xml", '# one run\n<metric name=SQ_WAVES,SQ_INSTS\n></metric>\n<metric range="1:3" kernel=""/>'),
    ],
)
def test_rocprof_joins_its_passes(on_rocm, out, name, text):
    (out / name).write_text(text)
    on_rocm(f"rocprof -i {name}")
    assert files_in(out) == ["in.csv", name] and (out / "in.csv").read_text().startswith("Index,KernelName,")
    rows = cells(table(out, "in.csv"), "Index", "gpu-id", "SQ_WAVES", "SQ_INSTS")
    assert rows == [(index, "1", "21.000000", "2100.000000") for index in "12"]


@pytest.mark.parametrize(
    ("line", "text", "words"),
    [
        ("rocprofv3 --kernel-traec --", "", "--kernel-trace"),
        ("rocprofv3 --att --", "", "--att"),
        ("rocprofv3 -p 1:1:1 --", "", "-P"),
        ("rocprofv3 --stats --", "", "--kernel-trace"),
        ("rocprofv3 -s -f cvs --", "", "pftrace"),
        ("rocprofv3 -s -P 1:2 --", "", "DELAY:LENGTH:REPEAT"),
        ("rocprofv3 -s --kernel-exclude-regex '(' --", "", "--kernel-exclude-regex"),
        ("rocprofv3 -s --kernel-iteration-range 3-1 --", "", "3-1"),
        ("rocprofv3 -i missing.txt --", "", "missing.txt"),
        ("rocprofv3 -i in.txt --", "pmc: A\nB", "line 2 of in.txt"),
        ("rocprofv3 -i in.txt --", "#" * 300_000, "256 KiB"),
        ("rocprofv3 -i in.json --", "[" * 100_000, "in.json"),
        ("rocprofv3 -i in.yaml --", "[" * 100_000, "in.yaml"),
        ("rocprofv3 -i in.yaml --", "pmc: [A]", "jobs"),
        ("rocprofv3 -i in.yaml --", "jobs: [{pmc_groups: [[A], [B]]}]", "job 1 of in.yaml"),
        ("rocprofv3 -i in.yaml -o a --", "jobs: [{output_file: b}]", "only one"),
        ("rocprof -o out.txt", "", ".csv"),
        ("rocprof --trace-start maybe", "", "on or off"),
        ("rocprof --trace-period 1s:2s:1s", "", "whole cycle"),
        ("rocprof --trace-period 1s:2s:5", "", "CYCLE"),
        ("rocprof -i in.txt", "range: 3:x", "line 1 of in.txt"),
    ],
    ids=lambda value: value[:40],
)
def test_what_would_mislead_is_refused_before_the_program_runs(out, line, text, words):
    for ending in "txt", "json", "yaml":
        (out / f"in.{ending}").write_text(text)
    assert_refused(stand_in(out, line, "touch", "ran", status=125), words, status=125)
    assert not (out / "ran").exists()
