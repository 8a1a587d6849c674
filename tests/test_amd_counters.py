"""AMD's counters, on the double of rocprofiler-sdk. A kernel adds 1 to 6 to the instances of SQ_WAVES."""

import json
import os
from pathlib import Path

import pytest
from amd_kit import INCLUDE_FLAGS, ROCM, SOURCES, Machine, needs_rocm, write_topology
from harness import ROOT, assert_refused, record, run, wakeline
from layouts import holds, layout_checks
from sdk_kit import Installation

pytestmark = needs_rocm

KERNEL = "--gpu-counter-mode kernel"
PAPI = "rocp_sdk:::SQ_WAVES"
both_modes = pytest.mark.parametrize("mode", ["", KERNEL], ids=["device", "kernel"])
INSTALLED = Path(os.environ.get("ROCM_PATH", "/opt/rocm")) / "include"
DEFINITIONS = """\
rocprofiler-sdk:
  counters-schema-version: 1
  counters:
  - name: SQ_WAVES
    definitions:
    - {architectures: [gfx90a, gfx942], block: SQ, event: 4}
  - name: WavesPerSimd
    definitions:
    - {architectures: [gfx942], expression: "0*reduce(SQ_WAVES, sum)"}
    - {architectures: [gfx90a], expression: "reduce(SQ_WAVES, sum)/simd_count"}
"""


@pytest.fixture(scope="module")
def rocm(tmp_path_factory):
    rocm = Installation(tmp_path_factory.mktemp("rocm"))
    rocm.driver = Machine(rocm.folder).driver
    rocm.topology = write_topology(rocm.folder / "topology", 2)
    return rocm


@pytest.fixture
def host(rocm, tmp_path):
    """The variables of a host with two GPUs."""
    driver = {"LD_PRELOAD": rocm.driver, "STAND_IN_TOPOLOGY": rocm.topology, "STAND_IN_GPUS": 2}
    return {**driver, "ROCM_PATH": rocm.folder, "SDK_DOUBLE_WORK": tmp_path / "work"}


@pytest.fixture
def play(rocm, host, tmp_path):
    def play(settings, steps="prepare:1 launch:4 sync", **variables):
        return rocm.play(tmp_path, steps, settings=settings, **host, **variables)

    return play


def rows(trace, columns, where="true", rest=""):
    ours = "scope in ('device', 'kernel') and dur_ns is not null and coverage is not null"
    return trace.sql(f"select {columns} from counters where {ours} and {where} {rest}")


def sums(trace, device=1):
    where = f"device = {device} and coalesce(dimensions, '') not like '%total%'"
    return {name: pytest.approx(sum) for name, sum in rows(trace, "name, sum(value)", where, "group by 1")}


def totals(trace):
    found = rows(trace, "name, dimensions, value", "device = 1 and dimensions like '%total%'")
    return {
        (name, json.loads(place).get("DIMENSION_XCC")): pytest.approx(value) for name, place, value in found
    }


def said(trace, code="gpu_counters_unavailable"):
    return " ".join(
        message for (message,) in trace.sql(f"select message from diagnostics where code = '{code}'")
    )


def assert_layouts(folder, header, *flags):
    abi = ROOT / "crates/wakeline-amd/src/counters/abi.rs"
    rust = abi.read_text().replace("f64", "u64").replace("    pub flags: u8,\n", "")
    (folder / "abi.rs").write_text(rust.replace(": rocprofiler_kernel_dispatch_info_t", ": [u64; 16]"))
    by_value = "rocprofiler_dispatch_counting_service_data_t", "rocprofiler_counter_record_t"
    lines = [f"#include {header}", "#include <cstddef>", *layout_checks(folder / "abi.rs")]
    lines += [holds(f"sizeof(struct ours_{name}) == sizeof({name})") for name in by_value]
    lines.append("int main() { rocprofiler_counter_info_v0_t info{}; info.is_constant = 1;")
    lines.append("return ((char *)&info)[sizeof(ours_rocprofiler_counter_info_v0_t)] != 1; }")
    (folder / "layouts.cpp").write_text("\n".join(lines))
    result = run("c++", *flags, *INCLUDE_FLAGS, folder / "layouts.cpp", "-o", folder / "layouts")
    assert result.returncode == 0, result.stderr
    assert run(folder / "layouts").returncode == 0


def test_layouts_match_the_core_headers_and_the_double(tmp_path):
    assert_layouts(tmp_path, f'"{SOURCES}/sdk_double_counters.h"')


@pytest.mark.skipif(
    not (INSTALLED / "rocprofiler-sdk/counter_config.h").exists(),
    reason="needs rocprofiler-sdk 1.x under ROCM_PATH",
)
def test_layouts_match_an_installation(tmp_path):
    assert_layouts(tmp_path, f'"{SOURCES}/sdk_double_counters.h"', f"-isystem{INSTALLED}")


@both_modes
def test_each_instance_has_its_rows(play, mode):
    trace = play(f"--gpu-counters SQ_WAVES {mode}", HSA_TOOLS_LIB="libanother.so")
    found = rows(trace, "dimensions, sum(value)", "device = 1 and kind = 'count'", "group by 1")
    found = {tuple(json.loads(place).items()): pytest.approx(value) for place, value in found}
    assert found == {
        (("DIMENSION_INSTANCE", at % 3), ("DIMENSION_XCC", at // 3)): 4 * (at + 1) for at in range(6)
    }
    assert sums(trace, device=0) == ({} if mode else {"SQ_WAVES": 0})
    assert not said(trace) and not said(trace, "gpu_counters_lost")


@both_modes
def test_papis_spelling_sums_what_it_leaves_open_on_one_gpu(play, mode):
    expected = {
        f"{PAPI}:DIMENSION_INSTANCE=0:device=1": 4 * (1 + 4),
        f"{PAPI}:device=1:DIMENSION_XCC=1:DIMENSION_INSTANCE=2": 4 * 6,
        f"{PAPI}:device=1": 4 * 21,
    }
    trace = play(f"--counters {','.join(expected)},{PAPI},{PAPI}:device=5,page-faults {mode}")
    assert sums(trace) == expected
    assert sums(trace, device=0) == ({} if mode else {PAPI: 0})
    assert f"{PAPI}:device=5: there is no such GPU" in said(trace)
    assert trace.value("select sum(value) from counters where name = 'page-faults'") > 0


@both_modes
def test_portable_names_and_the_sdks_metrics(play, mode):
    names = "gpu.instructions,gpu.dram_read_bytes,gpu.occupancy,gpu.compute_busy,SQ_WAVES_sum,CU_NUM"
    trace = play(f"--gpu-counters {names} --interval 10ms {mode}", "prepare:1 launch:4 sync sleep:50")
    counts = {"gpu.instructions": 8400, "gpu.dram_read_bytes": 8192, "SQ_WAVES_sum": 84}
    assert counts.items() <= sums(trace).items()
    levels = rows(
        trace, "name, unit, max(value)", "device = 1 and kind = 'level'", "group by 1, 2 order by 1"
    )
    assert [level[:2] for level in levels] == [("CU_NUM", None), ("gpu.compute_busy", "percent")]
    assert levels[0][2] == pytest.approx(8) and 0 < levels[1][2] < 75.001
    assert "this GPU lacks OccupancyPercent" in said(trace)


def test_a_ratio_is_of_its_own_sample_and_not_of_all_so_far(rocm, host, tmp_path):
    script = f"{rocm.player[0]} prepare:1 launch:1 sync; sleep 1"
    settings = "--gpu-counters GPU_UTIL --interval 10ms"
    trace = rocm.record(tmp_path, "sh", "-c", script, settings=settings, **host)
    values = [value for (value,) in rows(trace, "value", "device = 1", "order by time_ns")]
    assert max(values) > 0 and values[-1] == 0


@both_modes
def test_derived_metrics_use_dimensions_constants_files_and_accumulate(play, mode, tmp_path):
    (tmp_path / "defs.yaml").write_text(DEFINITIONS)
    metrics = [
        "defs.yaml",
        "by_xcc=reduce(SQ_INSTS,sum,[DIMENSION_INSTANCE])/CU_NUM",
        "level=reduce(accumulate(SQ_LEVEL_WAVES,HIGH_RES),sum)",
        f"half={PAPI}:device=1/2",
    ]
    trace = play(f"--derive {';'.join(metrics)} --counters WavesPerSimd {mode}")
    assert totals(trace) == {
        ("WavesPerSimd", None): 84 / 32,
        ("by_xcc", 0): 400 * 6 / 8,
        ("by_xcc", 1): 400 * 15 / 8,
        ("level", None): 50 * 84,
        ("half", None): 42,
    }
    assert sums(trace)["half"] == 42 and not said(trace) and not said(trace, "counter_unavailable")


def test_kernel_mode_counts_the_chosen_launches_and_joins_their_rows(play):
    steps = "prepare:1 launch:1 fill stop launch:3 start launch:4 sync"
    trace = play(f"--gpu-counters gpu.instructions {KERNEL} --kernel-launches 2..3", steps)
    joined = trace.sql(
        "select gpu.name, value, gpu.tid = counters.tid from gpu "
        "left join counters using (process, correlation) where gpu.kind = 'kernel' order by correlation"
    )
    counted, free = ("add(int*)", 2100, True), ("add(int*)", None, None)
    assert joined == [free, counted, counted, free, free]
    assert sums(play(f"--gpu-counters gpu.instructions {KERNEL} --kernels ^add")) == {
        "gpu.instructions": 8400
    }
    assert not sums(play(f"--gpu-counters gpu.instructions {KERNEL} --kernels gemm"))
    assert "this process made 4" in said(play(f"--gpu-counters SQ_WAVES {KERNEL} --kernel-launches 9..10"))


@both_modes
def test_what_does_not_fit_is_named_and_thousands_of_instances_counted(play, mode):
    trace = play(f"--gpu-counters TCC_HIT,TCC_MISS,TCC_REQ,SQ_WAVES {mode}", "prepare:1 launch:1 sync")
    assert sums(trace) == {"TCC_HIT": 3 * 512 * 1025, "TCC_MISS": 512 * 1025, "SQ_WAVES": 21}
    assert "TCC_REQ on GPU 1: it does not fit" in said(trace)


FAULTS = {
    "one-counter": "left out values of SQ_INSTS",
    "writes-nothing": "wrote no values",
    "counts-of-cpu": "wrong agent",
    "other-counter": "not asked for",
    "counting-denied": "CAP_PERFMON",
    "unknown-gpu": "knows no counters",
}


@pytest.mark.parametrize(
    ("mode", "fault", "words"),
    [(mode, *fault) for mode in ("", KERNEL) for fault in FAULTS.items()]
    + [("", "only-warns", "CAP_PERFMON"), (KERNEL, "never-reports", "gave no values")],
)
def test_a_fault_gives_a_diagnostic_and_no_value(play, mode, fault, words):
    trace = play(f"--gpu-counters SQ_WAVES,SQ_INSTS {mode}", SDK_DOUBLE_FAULTS=fault)
    assert words in said(trace) and not rows(trace, "*")
    assert trace.value("select count(*) from gpu where kind = 'kernel'") == 4


@pytest.mark.parametrize(
    ("fault", "words"), [("late-fault", "wrote no values"), ("goes-back", "went backwards")]
)
def test_a_fault_during_the_job_is_a_loss(play, fault, words):
    trace = play("--gpu-counters SQ_WAVES", "sleep:200 prepare:1 launch:4 sync", SDK_DOUBLE_FAULTS=fault)
    assert words in said(trace, "gpu_counters_lost") and not rows(trace, "*", "value < 0")


def test_another_major_version_is_refused(rocm, host, tmp_path):
    trace = rocm.record(tmp_path, "true", settings="--gpu-counters SQ_WAVES", **host, SDK_DOUBLE_VERSION=2)
    assert "version 2.2.0" in said(trace) and not rows(trace, "*")


def test_a_hidden_gpu_is_left_alone(play):
    assert rows(play("--gpu-counters SQ_WAVES", "sleep:50", SDK_DOUBLE_HIDDEN=1), "distinct device") == [(1,)]


@pytest.mark.skipif(
    any(Path(f"/dev/{name}").exists() for name in ("kfd", "nvidiactl")), reason="needs no GPU"
)
@pytest.mark.parametrize(
    "settings",
    [f"--counters {PAPI}:DIMENSION_INSTANCE=0:device=1", "--gpu-counters VALUBusy", "--derive x=2*SQ_WAVES"],
)
def test_with_no_gpu_the_job_runs(tmp_path, settings):
    trace = record(tmp_path, "sh", "-c", "exit 3", settings=settings.split(), status=3)
    assert "no AMD GPU" in said(trace) and not rows(trace, "*")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("rocp_sdk:::", "no counter's name"),
        ("rocp_sdk::SQ_WAVES", "three colons"),
        (f"{PAPI}:device", "NAME=NUMBER"),
        (f"{PAPI}:device=-1", "NAME=NUMBER"),
        (f"{PAPI}:device=0:device=1", "twice"),
        (f"{PAPI}:DIMENSION_XCC=2", "DIMENSION_XCC (0 to 1)"),
        (f"{PAPI}:DIMENSION_WGP=0", "no instance at DIMENSION_WGP=0"),
        ("rocp_sdk:::SQ_WAVE", "did you mean SQ_WAVES?"),
        ("GPU_UTL", "did you mean GPU_UTIL?"),
    ],
)
def test_a_bad_name_stops_the_run(rocm, host, tmp_path, name, words):
    flag = "--counters" if ":" in name else "--gpu-counters"
    result = wakeline("run", flag, name, "--", "touch", "ran", cwd=tmp_path, env=rocm.environment(**host))
    assert_refused(result, words, status=125)
    assert not (tmp_path / "ran").exists()


def test_list_and_doctor_try_the_counters(rocm, host):
    listed = wakeline("list", "counters", "--gpu", "--json", env=rocm.environment(**host))
    available = {row["name"] for row in json.loads(listed.stdout) if row["available"]}
    assert {"SQ_WAVES", "GPU_UTIL", "gpu.instructions"} <= available and "gpu.occupancy" not in available
    for fault in ("none", "only-warns"):
        report = wakeline("doctor", env=rocm.environment(**host, SDK_DOUBLE_FAULTS=fault)).stdout
        assert "GPU counters" in report and ("--cap-add PERFMON" in report) == (fault == "only-warns")


def test_amds_real_runtime_without_the_sdk_is_diagnosed(tmp_path):
    trace = Machine(tmp_path).record(tmp_path, "true", settings="--gpu-counters SQ_WAVES", ROCM_PATH=ROCM)
    assert "rocprofiler-sdk is not found" in said(trace) and not rows(trace, "*")
