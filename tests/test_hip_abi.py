"""The build needs no ROCm, so the crate declares what it uses. Here AMD's headers check that."""

import re

import pytest
from amd_kit import HEADERS, INCLUDE_FLAGS, needs_rocm
from harness import ROOT, run
from layouts import holds, layout_checks

pytestmark = needs_rocm

CRATE = ROOT / "crates/wakeline-rocm/src"
HOOK_HEADERS = ["hip/hip_runtime_api.h", "hip/amd_detail/hip_prof_str.h"]
# Each letter of a signature: its type, and what the header's name for it must match.
LETTERS = {
    "h": ("void *", "(?i)ptr|event"),
    "s": ("void *", "(?i)stream"),
    "n": ("size_t", "(?i)size|count"),
    "2": ("size_t", "count"),
    "4": ("size_t", "count"),
    "d": ("int", "device"),
    "f": ("int", "flags"),
    "M": ("size_t", "sharedMem"),
    "m": ("int", "sharedMem"),
    "g": ("dim3", "numBlocks|gridDim"),
    "t": ("dim3", "globalWorkSize"),
    "b": ("dim3", "dimBlocks|blockDim|localWorkSize"),
    "o": ("void *", "ptr|stream"),
    "*": ("void *", ""),
    ".": ("void *", ""),
    "i": ("int", ""),
}


def compile_cpp(headers, lines):
    source = "\n".join([*(f"#include <{header}>" for header in ["stddef.h", "stdint.h", *headers]), *lines])
    flags = [
        "-xc++",
        "-w",
        "-fsyntax-only",
        "-DAMD_INTERNAL_BUILD",
        f"-I{HEADERS.parents[3] / 'include/hsa'}",
    ]
    result = run("c++", *flags, *INCLUDE_FLAGS, "-", input=source)
    assert result.returncode == 0, result.stderr


def test_constants_and_structures():
    headers = [*HOOK_HEADERS, "roctracer/ext/prof_protocol.h", "hsa/hsa_api_trace.h"]
    compile_cpp(headers, layout_checks(CRATE / "hooks/abi.rs"))


@pytest.mark.parametrize(
    ("headers", "union", "has_copies"),
    [
        (HOOK_HEADERS, "decltype(hip_api_data_t::args)", True),
        (["rocprofiler-sdk/hip/api_args.h"], "rocprofiler_hip_api_args_t", False),
    ],
)
def test_signatures(headers, union, has_copies):
    declared = (HEADERS / headers[-1]).read_text()
    lines = []
    for names, letters in re.findall(
        r'\(\s*"(hip[\w ]+)",\s*"(.+)",?\s*\)', (CRATE / "hip/arguments.rs").read_text()
    ):
        for name in names.split():
            [body] = re.findall(rf"struct\s*\{{([^{{}}]*)\}} {name};", declared)
            fields = [
                field
                for field in re.findall(r"(\w+);", re.sub("//.*", "", body))
                if not field.endswith("__val")
            ]
            ours, theirs = f"ours_{name}", f"decltype({union}::{name})"
            members, checks = [], []
            for number, letter in enumerate(letters):
                kind, pattern = LETTERS[letter]
                field = fields.pop(0)
                assert re.search(pattern, field), (name, field)
                members.append(f"{kind} f{number};" + f"void *c{number};" * (has_copies and letter in "o*"))
                checks.append(holds(f"offsetof({ours}, f{number}) == offsetof({theirs}, {field})"))
                if kind == "dim3" and fields and fields[0] == field[:-1] + "Y":
                    del fields[:2]
                elif letter != "i":
                    checks.append(holds(f"sizeof({kind}) == sizeof({theirs}::{field})"))
            lines += [f"struct {ours} {{ {' '.join(members)} }};", *checks]
    assert len(lines) > 150
    compile_cpp(headers, lines)
