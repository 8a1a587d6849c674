"""<wakeline/tool.h> as real C and C++, its layouts, and how a library is named and checked."""

import os
import re

import pytest
from harness import ROOT, assert_refused, program, record, run, wakeline
from tool_kit import EXAMPLES, LANGUAGES, QUIET, WARNINGS, compile_tool, in_program, tool

RUST = (ROOT / "crates/wakeline-spool/src/tool.rs").read_text()
HEADER = (ROOT / "include/wakeline/tool.h").read_text()
STARTS = 'static int start(const wakeline_api *api) { return puts("started") < 0; }'

# Version 1, for good: each struct's size, and its fields' offsets after `size`.
RELEASED = {
    "call": "80 domain 8 phase 12 api 16 name 24 op 32 caller 40 arguments 48 result 56 scratch 64 layout 72",
    "column": "56 name 8 is_known 16 integers 24 doubles 32 texts 40 type 48",
    "records": "40 table 8 row_count 16 column_count 24 columns 32",
    "api": "64 create_context 8 start_context 16 stop_context 24 on_calls 32 wrap 40 on_records 48 list 56",
    "tool": "48 version 8 start_in_program 16 finish_in_program 24 "
    "start_in_collector 32 finish_in_collector 40",
}


def test_rust_pins_the_released_layouts():
    pins = re.findall(r"^    (\w+) (\d+) \{ (.*) \}$", RUST, re.M)
    assert {name.lower(): f"{size} {fields.replace('r#', '')}" for name, size, fields in pins} == RELEASED


@pytest.mark.parametrize("language", LANGUAGES)
def test_header_has_the_released_layouts_and_rusts_constants(tmp_path, language):
    constants = re.findall(r"pub const (\w+): (?:u32|c_int) = (\d+);", RUST)
    assert {name for name, _ in constants} == set(re.findall(r"WAKELINE_(\w+)(?: =)? \d", HEADER))
    facts = [f"WAKELINE_{name} == {value}" for name, value in constants]
    for name, layout in RELEASED.items():
        size, *rest = layout.split()
        facts.append(f"sizeof(wakeline_{name}) == {size}")
        offsets = [("size", 0), *zip(rest[::2], rest[1::2], strict=True)]
        facts += [f"offsetof(wakeline_{name}, {field}) == {offset}" for field, offset in offsets]
    checks = "".join(f"typedef char holds{n}[{fact} ? 1 : -1];\n" for n, fact in enumerate(facts))
    (tmp_path / "pins.c").write_text(f"#include <wakeline/tool.h>\n#include <wakeline.h>\n{checks}")
    result = run(
        *LANGUAGES[language], *WARNINGS, "-fsyntax-only", f"-I{ROOT / 'include'}", tmp_path / "pins.c"
    )
    assert result.returncode == 0, result.stderr


def test_examples_are_tools_in_cpp_too(tmp_path):
    sources = sorted(EXAMPLES.glob("*.c"))
    assert {source.stem for source in sources} == {"calls", "contexts", "devices", "records", "wrap"}
    built = [
        compile_tool(each, tmp_path / f"{each.stem}.so", compiler=LANGUAGES["c++17"]) for each in sources
    ]
    app = program(tmp_path, 'int main(void) { append("data", 1); }')
    trace = record(tmp_path, app, settings=[*QUIET, "--tool", ",".join(map(str, built))])
    assert "io: 3 calls" in trace.result.stderr and "device cpu 0" in trace.result.stderr
    assert list(tmp_path.glob("records-*.txt")) and not trace.diagnostics()


def test_it_is_a_setting_like_any_other(tmp_path):
    (folder := tmp_path / "my tools").mkdir()
    tool(folder, STARTS, in_program())
    (tmp_path / "named.toml").write_text('tool = ["my tools/tool.so"]\n')
    for place, settings, variables in [
        (folder, ["--tool", "tool.so"], {}),
        (tmp_path, [], {"WAKELINE_TOOL": "my tools/tool.so"}),
        (tmp_path, ["--config", "named.toml"], {}),
        (tmp_path, ["--tool", "tool.so"], {"LD_LIBRARY_PATH": "my tools"}),
    ]:
        command, environment = ["env", "-iC", "/", "/bin/true"], {**os.environ, **variables}
        trace = record(place, *command, settings=[*QUIET, *settings], env=environment)
        assert trace.result.stdout == "started\n" and not trace.diagnostics()


def test_a_file_that_is_only_found_loads_no_tool(tmp_path):
    tool(tmp_path, STARTS, in_program())
    (tmp_path / "wakeline.toml").write_text('tool = "tool.so"\n')
    assert_refused(wakeline("run", "true", cwd=tmp_path), "--config wakeline.toml", status=125)
    assert record(tmp_path, "true", settings=["--config", "wakeline.toml"]).result.stdout == "started\n"


def refuse(folder, library, *words):
    result = wakeline(
        "run", "--spool-dir", folder, "-o", "trace", "--tool", library, "touch", "ran", cwd=folder
    )
    assert_refused(result, *words, status=125)
    assert not [path for path in folder.iterdir() if path.suffix not in (".c", ".so")]


@pytest.mark.parametrize(
    "source, fields, words",
    [
        (STARTS, "sizeof tool, 2, start, NULL, NULL, NULL", "built for version 2"),
        (STARTS, "8, 1, start, NULL, NULL, NULL", "size of 8 bytes"),
        ("", "sizeof tool, 1, NULL, NULL, NULL, NULL", "no start function"),
        (
            f"{STARTS}\n#undef WAKELINE_TOOL_VERSION\n#define WAKELINE_TOOL_VERSION 7",
            in_program(),
            "refused version 1",
        ),
        (
            f"{STARTS}\n#define wakeline_tool_configure other",
            in_program(),
            "not export wakeline_tool_configure",
        ),
        ("int start(const wakeline_api *api);", in_program(), "undefined symbol: start"),
        (
            f"{STARTS} __attribute__((constructor)) static void die(void) {{ abort(); }}",
            in_program(),
            "SIGABRT",
        ),
    ],
    ids=["version", "size", "empty", "refusal", "symbol", "import", "crash"],
)
def test_a_bad_tool_is_refused_before_the_job_starts(tmp_path, source, fields, words):
    refuse(tmp_path, tool(tmp_path, source, fields), "tool.so", words)


def test_what_is_no_library_is_refused(tmp_path):
    refuse(tmp_path, "absent.so", "absent.so", "No such file")
    refuse(tmp_path, EXAMPLES / "wrap.c", "wrap.c", "invalid ELF header")
    refuse(tmp_path, ",".join("abcdefghi"), "more than 8")
