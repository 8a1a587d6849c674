"""AMD's GPUs in `list devices`, `doctor` and telemetry. The driver and the values are stand-ins."""

import json

import pytest
from amd_kit import ROCM, SOURCES, Machine, needs_rocm, write_topology
from harness import ROOT, build, record, run, wakeline
from layouts import layout_checks
from test_gpu_telemetry import DEVICES, running, wait_for_rows
from test_hip_abi import compile_cpp

pytestmark = needs_rocm

FIRST_BUS = 3
AMD_SMI, ROCM_SMI = "libamd_smi.so.26", "librocm_smi64.so.1"


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("amd"))
    machine.lister = machine.build("list_gpus.c")
    machine.hiding = f"{build(SOURCES / 'hide_gpu.c', machine.folder)[0]}:{machine.driver}"
    for name, flags in (AMD_SMI, ["-DAMD_SMI"]), (ROCM_SMI, []):
        (machine.folder / name).mkdir()
        machine.build("stand_in_smi.c", "-shared", "-fPIC", *flags)[0].rename(machine.folder / name / name)
    return machine


def host(machine, *libraries, **variables):
    folders = ":".join(str(machine.folder / name) for name in libraries)
    return machine.environment(gpus=3, LD_LIBRARY_PATH=folders, **variables)


def listed(topic, environment):
    result = wakeline("list", topic, "--json", env=environment)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def problem_of_power(environment):
    return next(entry["problem"] for entry in listed("counters", environment) if entry["name"] == "gpu.power")


@pytest.mark.parametrize("hides", [False, True])
def test_the_list_is_what_hsa_reports(machine, hides, tmp_path):
    topology = write_topology(tmp_path, 3)
    for file, old, new in [
        ("nodes/2/properties", "90010", "90008"),
        ("nodes/2/properties", str(0x740F), str(0x738C)),
        ("nodes/3/mem_banks/0/properties", str(4 << 30), str(2 << 30)),
    ]:
        (topology / file).write_text((topology / file).read_text().replace(old, new))
    preload = machine.hiding if hides else machine.driver
    environment = host(machine, STAND_IN_TOPOLOGY=topology, LD_PRELOAD=preload)
    agents = [line.split() for line in run(*machine.lister, env=environment).stdout.splitlines()]
    gpus = [
        device
        for device in listed("devices", environment)
        if device["vendor"] == "AMD" and device["kind"] == "gpu"
    ]
    assert len(agents) == 3 - hides and len(gpus) == 3
    assert [(gpu["index"], gpu["name"], gpu["memory_bytes"]) for gpu in gpus if not gpu["problem"]] == [
        (index, name, int(memory)) for index, (name, memory, _) in enumerate(agents)
    ]
    assert not hides or "/dev/dri/renderD128" in gpus[2]["problem"]


def test_doctor_tells_of_each_part(machine, tmp_path):
    def verdicts(**variables):
        lines = wakeline("doctor", env=host(machine, **variables)).stdout.splitlines()
        parts = ["AMD's driver", "AMD's runtime", "rocprofiler-sdk", "GPU 0", "GPU 2"]
        return [line.split()[0] for part in parts for line in lines if line[9:].startswith(part)]

    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/librocprofiler-sdk.so.1").touch()
    both = f"{ROCM}:{tmp_path}"
    assert verdicts(ROCM_PATH=both, LD_PRELOAD=machine.hiding) == ["ok", "ok", "ok", "ok", "missing"]
    assert verdicts(ROCM_PATH=ROCM, STAND_IN_TOPOLOGY=tmp_path)[:2] == ["missing", "ok"]


def test_declarations_match_rocm_smis_header():
    declared = ROOT / "crates/wakeline-counters/src/telemetry/gpu/amd/rocm_smi_abi.rs"
    compile_cpp(["rocm_smi/rocm_smi.h", "rocm_smi/rocm_smi64Config.h"], layout_checks(declared))


@pytest.mark.parametrize(
    ("libraries", "variables"),
    [
        ([AMD_SMI], {}),
        ([AMD_SMI], {"STAND_IN_PARTITIONS": 1}),
        ([ROCM_SMI], {"HSA_TOOLS_LIB": "libtool.so"}),
        ([AMD_SMI, ROCM_SMI], {"STAND_IN_AMD_SMI": 24, "STAND_IN_PARTITIONS": 1}),
    ],
)
def test_each_gpu_has_the_rows_that_it_supports(machine, libraries, variables, tmp_path):
    with running(tmp_path, host(machine, *libraries, **variables)) as trace:
        wait_for_rows(trace)
    clocks = {"compute_clock": 1.7e9, "memory_clock": 1.6e9}
    expected = [
        {"memory_used": 1 << 32, "utilization": 91, "power": 100, "temperature": 70, **clocks},
        {"memory_used": 2 << 32, "utilization": 92, "power": 200, "temperature": 50, **clocks},
        {"memory_used": 3 << 32},
    ]
    rows = trace.sql("select device, name[5:], value from counters where scope = 'device' and kind = 'level'")
    assert set(rows) == {(device, *row) for device, own in enumerate(expected) for row in own.items()}
    watts = "select device, median(value / dur_ns) * 1e9 from counters where name = 'gpu.energy' group by 1"
    assert dict(trace.sql(watts)) == pytest.approx({0: 100, 1: 200}, rel=0.3)


@pytest.mark.parametrize(
    "variables",
    [
        {"ROCR_VISIBLE_DEVICES": "2, 0,2,1"},
        {"ROCR_VISIBLE_DEVICES": "gpu-0000000000000002,GPU-000,0"},
        {"ROCR_VISIBLE_DEVICES": "2,1", "HIP_VISIBLE_DEVICES": "0", "CUDA_VISIBLE_DEVICES": "1"},
        {"CUDA_VISIBLE_DEVICES": "GPU-0000000000000003,1,1,7,0"},
    ],
)
def test_the_gpus_that_are_read_are_those_that_hip_shows(machine, variables, tmp_path):
    environment = host(machine, ROCM_SMI, **variables)
    buses = sorted(map(int, run(*machine.lister, "hip", env=environment).stdout.split()))
    with running(tmp_path, environment) as trace:
        wait_for_rows(trace, "scope = 'device'")
    assert 0 < len(buses) < 3 and trace.sql(DEVICES) == [(bus - FIRST_BUS,) for bus in buses]


def test_why_there_is_no_telemetry(machine):
    assert problem_of_power(host(machine, ROCM_SMI)) is None
    assert "unknown version" in problem_of_power(host(machine, ROCM_SMI, STAND_IN_ROCM_SMI=5))
    assert "ROCR_VISIBLE_DEVICES" in problem_of_power(host(machine, AMD_SMI, ROCR_VISIBLE_DEVICES=""))
    assert "finds none" in problem_of_power(host(machine, AMD_SMI, STAND_IN_GPUS=0))


def test_the_real_rocm_smi_finds_no_card_quietly(machine, tmp_path):
    environment = host(machine, ROCM_PATH=ROCM)
    assert "check `amd-smi list` or `rocm-smi`" in problem_of_power(environment)
    trace = record(tmp_path, "sleep", "0.3", settings=["-q"], env=environment)
    assert (trace.result.stdout, trace.result.stderr, trace.sql(DEVICES)) == ("", "", [])
