"""The build needs no CUDA, so the crate declares what it uses. Here NVIDIA's headers check that."""

import re

import pytest
from harness import ROOT, run
from nvidia_kit import include_flags

CRATE = ROOT / "crates/wakeline-cuda/src"
# The revision of each record in CUDA 12.0.
FIRST_REVISIONS = {"Kernel": 9, "Memcpy": 5, "MemcpyPtoP": 4, "Memset": 4}

pytestmark = pytest.mark.parametrize("major", [12, 13])


def compile_c(major, header, lines, action="-fsyntax-only"):
    source = "\n".join(["#include <stddef.h>", "#include <stdint.h>", f"#include <{header}>", *lines])
    result = run("cc", "-xc", "-w", action, *include_flags(major), "-", input=source)
    assert result.returncode == 0, result.stderr
    return result.stdout


def holds(condition):
    return f'_Static_assert({condition}, "{condition}");'


def c_type(rust):
    if array := re.fullmatch(r"\[(\w+); (\d+)\]", rust):
        return f"__typeof__({c_type(array[1])}[{array[2]}])"
    integer = re.fullmatch(r"[ui](\d+)", rust)
    return f"uint{integer[1]}_t" if integer else "void *"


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
    rust = path.read_text()
    constants = re.findall(r"pub const (\w+): u\d+ = (\d+);", rust)
    structures = re.findall(r"#\[repr\(C\)\]\npub struct (\w+) \{(.*?)\}", rust, re.S)
    assert constants and len(structures) == rust.count("struct ")

    declarations = compile_c(major, header, [], "-E")
    lines = [holds(f"{name} == {value}") for name, value in constants]
    for name, body in structures:
        fields = re.findall(r"pub (\w+): (.*),", body)
        ours = f"struct ours_{name}"
        lines.append(f"{ours} {{ {' '.join(f'{c_type(rust)} {field};' for field, rust in fields)} }};")
        for theirs in revisions(name, declarations):
            lines.append(holds(f"sizeof({ours}) <= sizeof({theirs})"))
            for field, _ in fields:
                lines.append(holds(f"offsetof({ours}, {field}) == offsetof({theirs}, {field})"))
                lines.append(holds(f"sizeof((({ours} *)0)->{field}) == sizeof((({theirs} *)0)->{field})"))
    compile_c(major, header, lines)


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
