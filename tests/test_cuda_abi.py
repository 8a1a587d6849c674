"""The build needs no CUDA, so the crate declares what it uses. Here NVIDIA's headers check that."""

import re

import pytest
from harness import ROOT, run
from layouts import holds, layout_checks
from nvidia_kit import include_flags

CRATE = ROOT / "crates/wakeline-cuda/src"
# The revision of each record in CUDA 12.0.
FIRST_REVISIONS = {"Kernel": 9, "Memcpy": 5, "MemcpyPtoP": 4, "Memset": 4}

pytestmark = pytest.mark.parametrize("major", [12, 13])


def compile_c(major, header, lines, action="-fsyntax-only"):
    source = "\n".join(
        ["#include <stddef.h>", "#include <stdint.h>", "#include <assert.h>", f"#include <{header}>", *lines]
    )
    result = run("cc", "-xc", "-w", action, *include_flags(major), "-", input=source)
    assert result.returncode == 0, result.stderr
    return result.stdout


def revisions(name, declarations):
    first = FIRST_REVISIONS.get(name.removeprefix("CUpti_Activity"))
    if first is None:
        return [name]
    numbers = {int(number) for number in re.findall(rf"\b{name}(\d+);", declarations)}
    assert first in numbers
    return [f"{name}{number}" for number in numbers if number >= first]


@pytest.mark.parametrize(("module", "header"), [("cuda", "cupti.h"), ("nvtx", "nvtx3/nvToolsExt.h")])
def test_constants_and_structures(major, module, header):
    assert_matches_header(major, header, CRATE / module / "abi.rs")


def assert_matches_header(major, header, path):
    declarations = compile_c(major, header, [], "-E")
    compile_c(major, header, layout_checks(path, lambda name: revisions(name, declarations)))


def test_size_parameters(major):
    table = re.findall(r'\("(\w+)", (\d), \d\)', (CRATE / "cuda/abi.rs").read_text())
    declarations = compile_c(major, "cupti.h", [], "-E")
    lines = []
    for function, word in table:
        forms = re.findall(rf"\{{([^{{}}]*)\}} *({function}(?:_pt..)?(?:_v\d{{4,}})?_params);", declarations)
        assert forms, function
        for body, parameters in forms:
            [size] = re.findall(r"size_t (count|ByteCount|N|size|bytesize);", body)
            lines.append(holds(f"offsetof({parameters}, {size}) == 8 * {word}"))
    assert lines
    compile_c(major, "cupti.h", lines)


def test_parameters_that_effects_read(major):
    table = re.findall(r'\("(\w+)", "([\w ]+)", Effect', (CRATE / "cuda/effects.rs").read_text())
    declarations = compile_c(major, "cupti.h", [], "-E")
    lines = []
    for function, names in table:
        forms = re.findall(rf"\}} *({function}(?:_pt..)?_params);", declarations)
        assert forms or (major, function) == (12, "cuCtxSynchronize_v2")
        for word, name in enumerate(names.split()):
            lines += [holds(f"offsetof({form}, {name}) == 8 * {word}") for form in forms]
    assert lines
    compile_c(major, "cupti.h", lines)


def test_nvtx_callback_ids(major):
    table = re.findall(r"^    (CORE2?) (\d+) (\w+)\(", (CRATE / "nvtx/entry_points.rs").read_text(), re.M)
    assert table
    checks = [holds(f"NVTX_CBID_{module}_{name} == {number}") for module, number, name in table]
    compile_c(major, "nvtx3/nvToolsExt.h", checks)
