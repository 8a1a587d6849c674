"""`--gpu-counters` without a GPU. Names, units and passes are a real CUPTI's, and values a stand-in's."""

import json
import os
import re
import shutil
import signal

import pytest
from cuda_stand_ins import StandIns, build_library
from harness import ROOT, WAKELINE, Trace, assert_refused, build, record, start, wait_until, wakeline
from layouts import holds
from nvidia_kit import SOURCES, include_flags, installed
from test_cuda_abi import assert_matches_header, compile_c

READ = "gpu.dram_read_bytes"
PORTABLE = {
    READ: ("bytes", "count"),
    "gpu.dram_write_bytes": ("bytes", "count"),
    "gpu.instructions": ("instructions", "count"),
    "gpu.occupancy": ("percent", "level"),
    "gpu.compute_busy": ("percent", "level"),
}
KERNEL = "--gpu-counter-mode kernel"
# Leaves out the telemetry of a real GPU.
OURS = f"scope in ('device', 'kernel') and (name not like 'gpu.%' or name in {tuple(PORTABLE)})"


class Gpu:
    def __init__(self, folder):
        # cupti_profiler_host.h includes this header of C++ for nothing.
        (folder / "string").touch()
        self.folder, tracing = folder, StandIns(folder)
        self.driver = build_library("stand_in_counted_driver.c", folder / "lib/libcuda.so.1", "-ldl")
        flags = [f"-I{folder}", *include_flags(12), "-ldl", "-Wl,--no-as-needed", tracing.cupti[12]]
        cupti = build_library("stand_in_counters.c", folder / "lib/libcupti.so.13", *flags)
        [self.program] = build(
            SOURCES / "counted.c", folder, self.driver, cupti, f"-Wl,-rpath-link,{tracing.cupti[12].parent}"
        )
        self.tracing = tracing

    def environment(self, folder, **variables):
        # That of CUDA 13.5 needs a real driver even for names.
        real = installed("cuda_cupti/lib")
        own = {
            "LD_LIBRARY_PATH": f"{self.driver.parent}:{self.tracing.cupti[12].parent}:{real}",
            "STAND_IN_REAL_CUPTI": str(real / "libcupti.so.12"),
            "STAND_IN_WORK": str(folder / "work"),
        }
        return {**os.environ, **self.tracing.variables(13), **own, **variables}

    def record(self, folder, steps, settings, **variables):
        environment = self.environment(folder, **variables)
        return record(folder, self.program, *steps.split(), settings=settings.split(), env=environment)


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    return Gpu(tmp_path_factory.mktemp("gpu"))


def sums(trace):
    return dict(
        trace.sql(f"select name, round(sum(value)) from counters where {OURS} and kind = 'count' group by 1")
    )


def per_launch(trace):
    rows = trace.sql(f"select value from counters where name = '{READ}' order by correlation")
    return [value for (value,) in rows]


def messages(trace, code="gpu_counters_unavailable"):
    return [message for (message,) in trace.sql(f"select message from diagnostics where code = '{code}'")]


@pytest.mark.parametrize("major", [12, 13])
def test_declarations_match_the_headers(gpu, tmp_path, monkeypatch, major):
    monkeypatch.setenv("CPATH", str(gpu.folder))
    assert_matches_header(major, "cupti.h", ROOT / "crates/wakeline-cuda/src/cuda/counting/abi.rs")

    rust = (ROOT / "crates/wakeline-nvidia/src/counters/abi.rs").read_text()
    declared = re.findall(r"(cupti\w+)\((CUpti_\w+)\) \{(.*?)\}", rust, re.S)
    assert len(declared) == rust.count("_Params)")
    checks = []
    for function, structure, body in declared:
        fields = [("structSize", "usize"), ("pPriv", "usize"), *re.findall(r"(\w+): ([^,\n]*\w)", body)]
        lines = "".join(f"pub {name}: {kind},\n" for name, kind in fields)
        rust += f"#[repr(C)]\npub struct {structure} {{\n{lines}}}\n"
        checks.append(holds(f"__builtin_types_compatible_p(typeof({function}), CUptiResult({structure} *))"))
    (tmp_path / "abi.rs").write_text(rust)
    parts = ["target", "profiler_host", "pmsampling", "range_profiler"]
    header = tmp_path / "profiling.h"
    header.write_text("#include <cupti.h>\n" + "".join(f"#include <cupti_{part}.h>\n" for part in parts))
    assert_matches_header(major, header, tmp_path / "abi.rs")
    compile_c(major, header, checks)


@pytest.mark.parametrize("chip", ["GH100", "GA100", "AD102", "GB202"])
@pytest.mark.parametrize("mode", ["device", "kernel"])
def test_portable_names_are_counted_together(gpu, tmp_path, chip, mode):
    settings = f"--gpu-counters {','.join(PORTABLE)} --gpu-counter-mode {mode}"
    trace = gpu.record(tmp_path, "a:6400 b:3200", settings, STAND_IN_CHIP=chip)
    assert not messages(trace)
    assert sums(trace) == {READ: 9600, "gpu.dram_write_bytes": 4800, "gpu.instructions": 300}
    rows = trace.sql(f"select distinct name, unit, kind, scope, device from counters where {OURS}")
    assert sorted(rows) == sorted((name, *about, mode, 0) for name, about in PORTABLE.items())


def test_devices_are_sampled_into_intervals_on_the_hosts_clock(gpu, tmp_path):
    settings = f"--gpu-counters {READ},gpu.occupancy --interval 20ms"
    trace = gpu.record(tmp_path, "a:100 nap device=1 b:7 nap device=0 c:2000", settings, STAND_IN_DEVICES="2")
    reads = f"from counters where name = '{READ}'"
    assert trace.sql(f"select device, round(sum(value)) {reads} group by 1 order by 1") == [(0, 2100), (1, 7)]
    rows = trace.sql(f"select time_ns, time_ns + dur_ns {reads} and device = 1 order by 1")
    assert len(rows) > 10 and all(end % 20_000_000 == 0 for _, end in rows[:-1])
    assert [start for start, _ in rows[1:]] == [end for _, end in rows[:-1]]
    _, (launched, returned), _ = trace.sql(
        "select start_ns, start_ns + dur_ns from calls where api = 'cuda' order by 1"
    )
    [(first, last)] = trace.sql(
        f"select min(time_ns), max(time_ns + dur_ns) {reads} and device = 1 and value > 0"
    )
    assert launched - 50e6 < first and last < returned + 50e6
    assert 0 < trace.value("select max(value) from counters where name = 'gpu.occupancy'") <= 50


@pytest.mark.parametrize("mode", ["device", "kernel"])
def test_only_work_behind_an_open_gate_is_counted(gpu, tmp_path, mode):
    steps = "a:1 nap start nap b:20 nap stop nap c:300"
    assert sums(
        gpu.record(tmp_path, steps, f"--gpu-counters {READ} --gpu-counter-mode {mode} --start off")
    ) == {READ: 20}


@pytest.mark.parametrize("mode", ["device", "kernel"])
def test_a_metrics_inputs_are_counted_unasked(gpu, tmp_path, mode):
    settings = f"--derive each={READ}/sm__inst_executed.sum --gpu-counter-mode {mode}"
    trace = gpu.record(tmp_path, "a:6400 b:3200", settings)
    assert sums(trace) == {READ: 9600, "sm__inst_executed.sum": 300}
    derived = trace.sql(
        """select distinct dimensions, round(value, 6), scope, device from counters
           where name = 'each' and value > 0"""
    )
    assert set(derived) == {(None, 32, mode, 0), ('{"over":"total"}', 32, mode, 0)}


def test_a_bare_name_gets_a_rollup_and_keeps_its_spelling(gpu, tmp_path):
    names = "dram__bytes_read,sm__throughput,dram__bytes.sum.per_second,GPU.Instructions,gpu.instructions"
    trace = gpu.record(tmp_path, "a:64", f"--gpu-counters {names} {KERNEL}")
    assert set(trace.sql("select name, unit, kind from counters where scope = 'kernel'")) == {
        ("dram__bytes_read", "bytes", "count"),
        ("sm__throughput", "percent", "level"),
        ("dram__bytes.sum.per_second", "byte/second", "level"),
        ("GPU.Instructions", "instructions", "count"),
    }


def test_what_cannot_be_sampled_is_named_and_the_rest_counted(gpu, tmp_path):
    trace = gpu.record(tmp_path, "a:64", f"--gpu-counters {READ},sm__sass_inst_executed.sum,sm__throughput")
    assert trace.sql(f"select distinct name from counters where {OURS}") == [(READ,)]
    [other_mode, too_many] = sorted(messages(trace))
    assert "sm__sass_inst_executed.sum" in other_mode and "other --gpu-counter-mode" in other_mode
    assert "sm__throughput" in too_many and "one pass" in too_many and KERNEL in too_many


@pytest.mark.parametrize(
    ("settings", "variables", "words"),
    [
        (
            "",
            {"STAND_IN_FAILS": "cuptiPmSamplingGetCounterAvailability 35"},
            "ERR_NVGPUCTRPERM.*RestrictProfiling",
        ),
        (KERNEL, {"STAND_IN_FAILS": "cuptiRangeProfilerEnable 35"}, "ERR_NVGPUCTRPERM.*RestrictProfiling"),
        ("", {"STAND_IN_FAILS": "cuptiPmSamplingStart 26"}, "another profiler.*cuptiPmSamplingStart.*dcgmi"),
        (KERNEL, {"STAND_IN_FAILS": "cuptiRangeProfilerDecodeData 999"}, "cuptiRangeProfilerDecodeData"),
    ],
)
def test_a_refusal_is_one_diagnostic_and_no_rows(gpu, tmp_path, settings, variables, words):
    trace = gpu.record(tmp_path, "a:1 b:2", f"--gpu-counters {READ} {settings}", **variables)
    [message] = messages(trace)
    assert re.search(words, message) and not sums(trace)


@pytest.mark.parametrize("mode", ["device", "kernel"])
def test_no_gpu_and_an_old_cupti_are_diagnosed(gpu, tmp_path, mode):
    settings = ["--gpu-counters", READ, "--gpu-counter-mode", mode]
    trace = record(tmp_path, "true", settings=settings, env=gpu.environment(tmp_path, STAND_IN_DEVICES="0"))
    [message] = messages(trace)
    assert "no NVIDIA GPU" in message and not sums(trace)

    old = shutil.copy(gpu.tracing.cupti[13], tmp_path)
    environment = gpu.environment(tmp_path, LD_LIBRARY_PATH=f"{os.path.dirname(old)}:{gpu.driver.parent}")
    trace = record(tmp_path, *gpu.tracing.player, "init", "replay", settings=settings, env=environment)
    [message] = [message for message in messages(trace) if READ in message]
    assert "12.6" in message and not sums(trace)


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"STAND_IN_ROOM": "2"}, "overflowed"),
        ({"STAND_IN_FAILS": "cuptiPmSamplingDecodeData -1"}, "died"),
    ],
)
def test_an_overflow_or_a_crash_is_a_loss_that_the_job_survives(gpu, tmp_path, variables, words):
    lost = messages(gpu.record(tmp_path, "nap", f"--gpu-counters {READ}", **variables), "gpu_counters_lost")
    assert lost and all(words in message for message in lost)


def test_sampling_goes_on_after_the_devices_buffer_overflows(gpu, tmp_path):
    trace = gpu.record(tmp_path, "nap nap nap nap a:9", f"--gpu-counters {READ}", STAND_IN_OVERFLOWS="1")
    [message] = messages(trace, "gpu_counters_lost")
    assert "overflowed" in message and sums(trace) == {READ: 9}


def test_sampling_outlasts_ctrl_c_and_the_launcher_and_holds_no_pipe(gpu, tmp_path):
    os.mkfifo(tmp_path / "go")
    script = f"trap '' INT; echo ready; read line; (read line < go; {gpu.program} a:42) > /dev/null &"
    trace, options = Trace(tmp_path / "trace"), {"cwd": tmp_path, "env": gpu.environment(tmp_path)}
    command = [WAKELINE, "run", "-q", "-o", trace.path, "--gpu-counters", READ, "--", "sh", "-c", script]
    with start(*command, start_new_session=True, **options) as launcher:
        assert launcher.stdout.readline() == "ready\n"
        os.killpg(launcher.pid, signal.SIGINT)
        assert launcher.communicate("\n", timeout=30)[0] == ""
    (tmp_path / "go").write_text("\n")
    wait_until(trace.is_complete, "the trace to be sealed")
    assert sums(trace) == {READ: 42} and not messages(trace, "gpu_counters_lost")
    assert not trace.sql("select * from processes where command like '%serve-gpu%'")


def test_launches_are_chosen_by_demangled_name_and_number(gpu, tmp_path):
    scale = "_ZN4grid5scaleEPf"
    steps = f"{scale}:1 other:2 {scale}:3 other:4 held {scale}:5 {scale}:6 free"
    trace = gpu.record(
        tmp_path, steps, f"--gpu-counters {READ} {KERNEL} --kernels ^grid::scale --kernel-launches 2..3"
    )
    assert trace.sql(
        """select correlation, value, counters.dur_ns, counters.tid = calls.tid from counters
           join calls using (process, correlation) order by 1"""
    ) == [(3, 3, 3, True), (5, 5, 5, True)]
    assert trace.sql(
        """select gpu.name, gpu.dur_ns, shift_ns from gpu join counters using (process, correlation)
           where gpu.start_ns = time_ns order by 2"""
    ) == [("grid::scale(float*)", 3, 0), ("grid::scale(float*)", 5, 0)]


def test_each_thread_gets_its_own_launches(gpu, tmp_path):
    trace = gpu.record(tmp_path, "threads", f"--gpu-counters {READ} {KERNEL} --kernels many")
    rows = trace.sql(
        f"select value, count(*), count(distinct tid) from counters where {OURS} group by 1 order by 1"
    )
    assert rows == [(size, 25, 1) for size in (100, 200, 300, 400)] and not messages(trace)


def test_a_launch_that_is_not_counted_holds_up_no_other(gpu, tmp_path):
    settings = f"--gpu-counters {READ} {KERNEL} --kernels clamp"
    trace = gpu.record(tmp_path, "block releasing:2 srcclamp:3", settings)
    assert per_launch(trace) == [3] and not messages(trace)


def test_launches_that_never_come_are_diagnosed(gpu, tmp_path):
    trace = gpu.record(tmp_path, "a:1 b:2", f"--gpu-counters {READ} {KERNEL} --kernel-launches 10..20")
    [message] = messages(trace)
    assert "begins at 10, and this process made 2" in message


def test_captures_graphs_and_collectives_run_freely_and_are_diagnosed(gpu, tmp_path):
    steps = "a:1 capture b:2 end-capture graph graph ncclDevKernel_AllReduce:3 failing:0 c:4"
    trace = gpu.record(tmp_path, steps, f"--gpu-counters {READ} {KERNEL}")
    assert per_launch(trace) == [1, 4]
    for word, message in zip(["NCCL", "captured", "graph"], sorted(messages(trace)), strict=True):
        assert word in message


def test_counters_are_let_go_with_a_context_and_to_the_programs_profiler(gpu, tmp_path):
    steps = "a:1 held destroy free b:2 device=1 c:3 held profile free device=0 free d:4"
    trace = gpu.record(tmp_path, steps, f"--gpu-counters {READ} {KERNEL}", STAND_IN_DEVICES="2")
    assert trace.sql(f"select value, device from counters where {OURS} order by 1") == [
        (1, 0),
        (2, 0),
        (3, 1),
    ]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("--gpu-counters gpu.ocupancy", "did you mean gpu.occupancy?"),
        ("--gpu-counters dram__byte_read.sum", "did you mean dram__bytes_read.sum?"),
        (f"--gpu-counters dram__bytes_read.summ {KERNEL}", "did you mean dram__bytes_read.sum?"),
        ("--derive x=2*sm__inst_execute.sum", "did you mean sm__inst_executed.sum?"),
        ("--derive x=2*gpu.ocupancy", "gpu.occupancy"),
        (f"--derive x={READ}/page-faults", "not read together"),
        ("--gpu-counters page-faults", "--counters"),
        (f"--counters {READ}", "--gpu-counters"),
        (f"--gpu-counters {READ} --kernel-launches 1..2", KERNEL),
        (KERNEL, "no counter"),
        (f"--gpu-counters {READ} {KERNEL} --kernel-launches 0", "the first is 1"),
        (f"--gpu-counters {READ} {KERNEL} --disable gpu", "disabled"),
    ],
)
def test_a_mistake_stops_the_run_before_the_program(gpu, tmp_path, settings, words):
    result = wakeline(
        "run", *settings.split(), "--", "touch", "ran", cwd=tmp_path, env=gpu.environment(tmp_path)
    )
    assert_refused(result, words, status=125)
    assert not list(tmp_path.iterdir())


def test_list_shows_the_portable_names_and_on_request_the_gpus_own(gpu, tmp_path):
    def listed(*flags, **variables):
        result = wakeline("list", "counters", "--json", *flags, env=gpu.environment(tmp_path, **variables))
        return {row["name"]: row for row in json.loads(result.stdout) if row["family"].startswith("gpu")}

    assert {name: (row["available"], row["unit"]) for name, row in listed().items()} == {
        name: (True, unit) for name, (unit, _) in PORTABLE.items()
    }
    every = listed("--gpu", STAND_IN_FAILS="cuptiPmSamplingEnable 35")
    assert len(every) > 1000 and "ERR_NVGPUCTRPERM" in every[READ]["problem"]
    assert every["dram__bytes_read"]["modes"] == ["device", "kernel"]
    assert every["sm__sass_inst_executed"]["modes"] == ["kernel"]
