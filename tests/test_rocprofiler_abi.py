"""AMD's headers check what the crates declare of rocprofiler-sdk."""

import os
import re
from pathlib import Path

import pytest
from amd_kit import needs_rocm
from harness import ROOT, run
from layouts import holds, layout_checks
from test_hip_abi import compile_cpp

SDK = ROOT / "crates/wakeline-amd/src/sdk"
CLIENT = ROOT / "crates/wakeline-rocm/src/sdk"
INSTALLED = Path(os.environ.get("ROCM_PATH", "/opt/rocm")) / "include"


def checks_of_calls():
    """What `calls.rs` assumes of a HIP call's payload."""
    source, data = (CLIENT / "calls.rs").read_text(), "rocprofiler_callback_tracing_hip_api_data_t"
    [result_bytes] = re.findall(r"RESULT_BYTES: usize = (\d+)", source)
    [with_kind] = re.findall(r"COPIES_WITH_KIND: .* = \[(.*)\]", source)
    return [
        holds(f"offsetof({data}, args) == 8"),
        holds(f"offsetof({data}, retval) + {result_bytes} == sizeof({data})"),
        *(holds(f"offsetof({data}, args.{name}.kind) == 32") for name in re.findall(r"\w+", with_kind)),
        *(
            holds(f"hipMemcpy{start}To{end} + 1 == ROCPROFILER_MEMORY_COPY_{start.upper()}_TO_{end.upper()}")
            for start in ("Host", "Device")
            for end in ("Host", "Device")
        ),
    ]


@needs_rocm
def test_the_core():
    names = ["agent", "registration", "callback_tracing", "buffer_tracing", "external_correlation"]
    compile_cpp(
        [f"rocprofiler-sdk/{name}.h" for name in names], layout_checks(SDK / "abi.rs") + checks_of_calls()
    )


@pytest.mark.skipif(
    not (INSTALLED / "rocprofiler-sdk/counter_config.h").exists(),
    reason="needs the headers of rocprofiler-sdk 1.x under ROCM_PATH",
)
def test_everything_against_an_installation():
    [stalls] = re.findall(r"STALLS: .*? = \[(.*?)\];", (CLIENT / "pc_sampling/tally.rs").read_text(), re.S)
    lines = [
        "#include <rocprofiler-sdk/rocprofiler.h>",
        "#include <rocprofiler-sdk/registration.h>",
        *layout_checks(SDK / "abi.rs"),
        *layout_checks(SDK / "services_abi.rs"),
        *checks_of_calls(),
        *(
            holds(
                f"ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_{name.upper() or 'NONE'} == {number}"
            )
            for number, name in enumerate(re.findall(r'"(\w*)"', stalls))
        ),
    ]
    flags = ["-xc++", "-std=c++17", "-w", "-fsyntax-only", "-D__HIP_PLATFORM_AMD__", f"-I{INSTALLED}"]
    result = run("c++", *flags, "-", input="\n".join(lines))
    assert result.returncode == 0, result.stderr
