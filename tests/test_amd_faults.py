"""Faults of AMD's tools and PAPI. Those of the gate, clocks and GPU counters are tested with those."""

import json
import os
import re
import shutil

import pytest
from amd_kit import Machine, needs_rocm
from harness import ROOT, WAKELINE, assert_refused, program, record, run, wakeline
from samplers import prefix


@needs_rocm
def test_the_tracer_starts_no_process_in_the_job(tmp_path):
    machine = Machine(tmp_path)
    player = machine.build("hip_player.c")
    cache = {"KERNEL_CACHE": tmp_path / "add.hsaco"}
    assert run(*player, "prepare", env=machine.environment(**cache)).returncode == 0
    trace = machine.record(tmp_path, *player, "prepare", "launch:2", "sync", **cache)
    assert trace.value("select count(*) from gpu") == 2
    assert trace.value("select count(*) from processes") == 1


def test_a_new_folder_for_the_trace_needs_no_other_program(tmp_path):
    path = tmp_path / "new/deep/trace"
    result = wakeline("run", "-o", path, "--", shutil.which("true"), env={"PATH": str(tmp_path)})
    assert result.returncode == 0 and (path / "wakeline.json").exists(), result.stderr


@pytest.mark.parametrize("separator", [" ", ":", " : "])
@pytest.mark.parametrize("children", ["on", "off"])
def test_other_preloads_stay_and_ours_does_not_multiply(separator, children, tmp_path):
    others = ["libm.so.6", "libdl.so.2"]
    # A shell that puts its own first, and so has ours after a separator.
    script = f'LD_PRELOAD="librt.so.1{separator}$LD_PRELOAD" sh -c "env env printenv LD_PRELOAD"'
    environment = {**os.environ, "LD_PRELOAD": separator.join(others)}
    trace = record(tmp_path, "sh", "-c", script, settings=["--children", children], env=environment)
    entries = re.findall(r"[^:\s]+", trace.result.stdout)
    assert [entry for entry in entries if "libwakeline" not in entry] == ["librt.so.1", *others]
    assert len(entries) == 3 + (children == "on")


def test_counters_are_tried_whatever_the_sysctl_says(tmp_path):
    """The sysctl only seems to forbid them, to a process that reads it."""
    source = """#include <dlfcn.h>
        int seem(const char *path, int flags, int mode) __asm__("open64");
        int seem(const char *path, int flags, int mode) {
            int (*real)(const char *, int, int) = dlsym(RTLD_NEXT, "open64");
            return real(strstr(path, "perf_event_paranoid") ? getenv("LEVEL") : path, flags, mode);
        }"""
    (tmp_path / "level").write_text("4\n")
    library = program(tmp_path, source, "-shared", "-fPIC")
    environment = {**os.environ, "LD_PRELOAD": str(library), "LEVEL": str(tmp_path / "level")}
    options = {"settings": ["--counters", "page-faults"], "env": environment}
    faults = "select sum(value) from counters where name = 'page-faults'"
    assert record(tmp_path, "ls", prefix=prefix("perf"), **options).value(faults) > 0

    refused = record(tmp_path, "ls", prefix=prefix("ptrace"), **options)
    assert refused.value(faults) is None
    message = refused.value("select message from diagnostics where code = 'counter_unavailable'")
    assert os.strerror(1) in message and "paranoid" not in message


def test_a_user_who_may_not_watch_the_kernel_still_counts(tmp_path):
    with open("/proc/sys/kernel/perf_event_paranoid") as level:
        if int(level.read()) != 2 or not shutil.which("setpriv"):
            pytest.skip("needs perf_event_paranoid at 2, and setpriv")
    unprivileged = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []
    settings = ["--counters", "page-faults context-switches"]
    trace = record(tmp_path, "ls", prefix=[*prefix("perf"), *unprivileged], settings=settings)
    assert trace.value("select sum(value) from counters where name = 'page-faults'") > 0
    assert trace.value("select count(*) from counters where name = 'context-switches'") == 0
    assert "only user space" in trace.value(
        "select message from diagnostics where code = 'counter_unavailable'"
    )


@pytest.mark.parametrize("language", ["-xc -std=c99", "-xc++ -std=c++11"])
def test_a_strict_program_uses_every_call_of_the_header(language, tmp_path):
    source = """#include <wakeline.h>
        int main(void) {
            wakeline_start(); wakeline_begin("region"); wakeline_mark("mark"); wakeline_counter("level", 2);
            wakeline_step(); wakeline_end(); wakeline_stop();
            return 0;
        }\n"""
    flags = [*language.split(), "-pedantic-errors", "-Wall", "-Wextra", "-Werror", f"-I{ROOT / 'include'}"]
    result = run("c++" if "++" in language else "cc", *flags, "-", "-o", tmp_path / "strict", input=source)
    assert result.returncode == 0, result.stderr
    trace = record(tmp_path, tmp_path / "strict", settings=["--start", "off"])
    assert trace.sql("select name from regions order by start_ns") == [("region",), ("mark",), ("step",)]


def test_every_variable_has_the_prefix_and_zero_turns_a_switch_off(tmp_path):
    def settings(**variables):
        result = run(WAKELINE, "list", "settings", "--json", env={**os.environ, **variables}, cwd=tmp_path)
        return {row["variable"]: row["value"] for row in json.loads(result.stdout)}

    defaults = settings()
    assert all(variable.startswith("WAKELINE_") for variable in defaults)
    switches = [variable for variable, value in defaults.items() if value in ("on", "off")]
    assert len(switches) >= 3
    for text, meant in ("0", "off"), ("1", "on"):
        values = settings(**dict.fromkeys(switches, text))
        assert {values[switch] for switch in switches} == {meant}
    result = wakeline("run", "true", cwd=tmp_path, env={**os.environ, switches[0]: "perhaps"})
    assert_refused(result, switches[0], "perhaps", status=125)
