"""Building tools on <wakeline/tool.h>, and reading what tools/spy.c has seen."""

import os
from collections import namedtuple

from harness import ROOT, run

EXAMPLES = ROOT / "examples/tools"
WARNINGS = ["-pedantic", "-Wall", "-Wextra", "-Werror"]
LANGUAGES = {"c99": ["cc", "-std=c99"], "c++17": ["c++", "-std=c++17", "-xc++"]}
QUIET = ["--disable", "samples,telemetry"]
IO, WAIT, MPI, GPU, REGION = range(1, 6)
ENTER, EXIT = 1, 2

Seen = namedtuple("Seen", "tag pid phase api name op layout arguments result errno scratch")


def compile_tool(source, path, *flags, compiler=LANGUAGES["c99"]):
    shared = ["-shared", "-fPIC", "-fvisibility=hidden", "-pthread", f"-I{ROOT / 'include'}"]
    result = run(*compiler, *WARNINGS, *shared, source, "-o", path, *flags)
    assert result.returncode == 0, result.stderr
    return path


def example(name, folder):
    return compile_tool(EXAMPLES / f"{name}.c", folder / f"{name}.so")


def tool(folder, source, fields, name="tool", **options):
    """`fields` are those of its wakeline_tool."""
    (folder / f"{name}.c").write_text(f"""
        #ifndef _GNU_SOURCE
        #define _GNU_SOURCE
        #endif
        #include <signal.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <unistd.h>
        #include <wakeline/tool.h>
        {source}
        const wakeline_tool *wakeline_tool_configure(uint32_t version) {{
            static const wakeline_tool tool = {{{fields}}};
            return version == WAKELINE_TOOL_VERSION ? &tool : NULL;
        }}
    """)
    lenient = ["-Wno-unused-parameter", "-Wno-unused-function"]
    return compile_tool(folder / f"{name}.c", folder / f"{name}.so", *lenient, **options)


def in_program(finish="NULL"):
    return f"sizeof tool, WAKELINE_TOOL_VERSION, start, {finish}, NULL, NULL"


def in_collector(finish="NULL"):
    return f"sizeof tool, WAKELINE_TOOL_VERSION, NULL, NULL, start, {finish}"


def build_spy(folder, tag="spy"):
    return compile_tool(ROOT / "tests/tools/spy.c", folder / f"{tag}.so", f'-DTAG="{tag}"')


def spying(domain, name=None):
    return {**os.environ, "SPY_DOMAIN": str(domain), **({"SPY_NAME": name} if name else {})}


def spy_log(folder):
    return [line.split("|") for line in (folder / "spy.log").read_text().splitlines()]


def seen(folder, phase=None):
    calls = []
    for tag, pid, *rest in spy_log(folder):
        if len(rest) > 1 and phase in (None, int(rest[0])):
            at, api, name, op, layout, arguments, result, errno, scratch = rest
            numbers = [int(layout), [*map(int, arguments.split())], int(result) if result else None]
            calls.append(Seen(tag, int(pid), int(at), api, name, op, *numbers, int(errno), int(scratch)))
    return calls
