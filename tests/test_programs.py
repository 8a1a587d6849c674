"""Each program in programs/ must behave as it does untraced, and its trace must show its totals."""

import os
import re
from pathlib import Path

import pytest
from harness import WAKELINE, Trace, build, run, wait_until
from samplers import REFUSALS, REFUSED, prefix

FOLDER = Path(__file__).parent / "programs"
SOURCES = [source for source in sorted(FOLDER.glob("*.*")) if source.suffix != ".h"]
CASES = [
    pytest.param(source, level, id=f"{source.stem}{level or ''}")
    for source in SOURCES
    for level in (["-O0", "-O2"] if source.suffix in (".c", ".cpp") else [None])
]


def outcome(result, folder):
    sizes = {
        # Names from mkstemp differ from run to run, but those files are gone by now.
        os.path.relpath(os.path.join(parent, name), folder): os.path.getsize(os.path.join(parent, name))
        for parent, _, names in os.walk(folder)
        for name in names
    }
    return result.stdout, result.stderr, result.returncode, sizes


def check(source, command, tmp_path, sampler=None, **options):
    plain, traced, trace = tmp_path / "plain", tmp_path / "traced", Trace(tmp_path / "trace")
    plain.mkdir()
    traced.mkdir()
    expected = outcome(run(*command, cwd=plain, **options), plain)
    assert "failed:" not in expected[0]
    launcher = [WAKELINE, "run", "-q", "-o", trace.path]
    if sampler:
        launcher = [*prefix(sampler), *launcher, "--sample-rate", "2000"]
    assert outcome(run(*launcher, "--", *command, cwd=traced, **options), traced) == expected

    wait_until(trace.is_complete, "the trace to be sealed")
    moved = trace.sql("select path, op, sum(bytes) from io where path is not null group by 1, 2")
    expectations = re.findall(r"expect: (\S+) (\w+) (\d+)", source.read_text())
    assert expectations
    for suffix, op, total in expectations:
        found = [count for path, kind, count in moved if kind == op and path.endswith(suffix)]
        assert found and sum(found) == int(total), f"{op} of {suffix}"
    excused = (*REFUSALS, "samples_lost") if sampler else ()
    assert [row for row in trace.sql("select code, message from diagnostics") if row[0] not in excused] == []


@pytest.mark.parametrize("source, level", CASES)
def test_program(source, level, tmp_path):
    check(source, build(source, tmp_path, level), tmp_path)


@pytest.mark.parametrize("sampler", [sampler for sampler in REFUSED if sampler.endswith("ptrace")])
@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.stem)
def test_where_perf_event_is_refused(source, sampler, tmp_path):
    check(source, build(source, tmp_path, "-O2"), tmp_path, sampler)


@pytest.mark.parametrize("name", ["plain_io.c", "fork_threaded.c", "lifecycle_io.cpp", "vfork_exec.c"])
@pytest.mark.parametrize("allocator", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_beside_an_allocator(name, allocator, tmp_path):
    environment = {**os.environ, "LD_PRELOAD": allocator}
    if run("/bin/true", env=environment).stderr:
        pytest.skip(f"{allocator} is not installed")
    check(FOLDER / name, build(FOLDER / name, tmp_path, "-O2"), tmp_path, env=environment)


@pytest.mark.parametrize(
    "flags",
    ["-no-pie -fno-pic", "-fno-plt", "-D_FILE_OFFSET_BITS=64 -D_FORTIFY_SOURCE=2", "-fsanitize=address"],
)
def test_other_ways_to_build(flags, tmp_path):
    source = FOLDER / "stdio_forms.c"
    environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
    check(source, build(source, tmp_path, "-O2", *flags.split()), tmp_path, env=environment)
