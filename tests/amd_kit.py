"""What the AMD tests share: the real runtimes and their headers, and the stand-in driver."""

import os
import shutil
from pathlib import Path

import pytest
from harness import ROOT, build, record, run

SOURCES = Path(__file__).resolve().parent / "amd"
ROCM = Path(os.environ.get("TEST_ROCM", ROOT / "target/rocm"))
# HIP 7.1's, roctracer's, roctx's and some of rocprofiler-sdk 1.2's.
HEADERS = ROCM / "triton/backends/amd/include"
INCLUDE_FLAGS = ["-D__HIP_PLATFORM_AMD__", f"-isystem{ROCM / 'include'}", f"-isystem{HEADERS}"]
LINK_FLAGS = [f"-L{ROCM / 'lib'}", f"-Wl,-rpath,{ROCM / 'lib'}"]

# CI sets this, so that a failed install cannot pass for a run.
needs_rocm = pytest.mark.skipif(
    not HEADERS.is_dir() and "TEST_NEEDS_ROCM" not in os.environ,
    reason="needs AMD's runtimes, which scripts/test installs with micromamba",
)

needs_card = pytest.mark.skipif(
    not (Path("/dev/kfd").exists() and shutil.which("hipcc")), reason="needs an AMD GPU and hipcc"
)

CPU_NODE = {"cpu_cores_count": 2, "simd_count": 0, "max_engine_clk_ccompute": 2000}
GPU_NODE = {
    "cpu_cores_count": 0,
    "simd_count": 32,
    "simd_id_base": 0x80001000,
    "max_waves_per_simd": 8,
    "lds_size_in_kb": 64,
    "num_gws": 64,
    "wave_front_size": 64,
    "array_count": 1,
    "simd_arrays_per_engine": 1,
    "cu_per_simd_array": 8,
    "simd_per_cu": 4,
    "max_slots_scratch_cu": 32,
    "gfx_target_version": 90010,
    "vendor_id": 0x1002,
    "device_id": 0x740F,
    "num_cp_queues": 24,
    "max_engine_clk_fcompute": 1700,
    "fw_version": 78,
    "capability": 8192,
    "sdma_fw_version": 8,
    "num_xcc": 1,
}


def write_topology(folder, gpus):
    """One CPU and some gfx90a, as the driver lays them out in sysfs."""

    def write(path, text="", **properties):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text + "".join(f"{key} {value}\n" for key, value in properties.items()))

    write("generation_id", "1\n")
    write("system_properties", platform_oem=0, platform_id=0, platform_rev=0)
    for node in range(gpus + 1):
        peers = [0] if node else range(1, gpus + 1)
        place = {"location_id": 0x200 + 0x100 * node, "drm_render_minor": 127 + node, "unique_id": node}
        own = {**GPU_NODE, **place} if node else CPU_NODE
        write(f"nodes/{node}/properties", **own, mem_banks_count=1, io_links_count=len(peers))
        write(f"nodes/{node}/name", "aldebaran\n" if node else "\n")
        write(f"nodes/{node}/gpu_id", f"{4241 + node if node else 0}\n")
        memory = {"heap_type": 1 if node else 0, "size_in_bytes": (4 if node else 16) << 30}
        write(f"nodes/{node}/mem_banks/0/properties", **memory, width=4096, mem_clk_max=1600)
        for link, peer in enumerate(peers):
            write(
                f"nodes/{node}/io_links/{link}/properties",
                type=2,
                node_from=node,
                node_to=peer,
                weight=20,
                flags=1,
            )
    return folder


class Machine:
    """AMD's real runtimes on the stand-in driver."""

    def __init__(self, folder):
        self.folder, self.driver = folder, folder / "libstand_in_kfd.so"
        source = SOURCES / "stand_in_kfd.c"
        result = run(
            "cc", "-shared", "-fPIC", f"-I{SOURCES / 'include'}", source, "-o", self.driver, "-pthread"
        )
        assert result.returncode == 0, result.stderr

    def build(self, name, *flags):
        return build(SOURCES / name, self.folder, *INCLUDE_FLAGS, *LINK_FLAGS, *flags)

    def environment(self, gpus=1, **variables):
        own = {
            "LD_PRELOAD": self.driver,
            "STAND_IN_TOPOLOGY": write_topology(self.folder / f"topology{gpus}", gpus),
            "STAND_IN_GPUS": gpus,
            "STAND_IN_KERNEL_US": 200,
            # The stand-in has neither copy engines nor interrupts.
            "HSA_ENABLE_SDMA": 0,
            "HSA_ENABLE_INTERRUPT": 0,
            "WAKELINE_STRICT_TIMESTAMPS": "on",
        }
        return {**os.environ, **{name: str(value) for name, value in {**own, **variables}.items()}}

    def record(self, folder, *command, settings="", status=0, **variables):
        environment = self.environment(**variables)
        return record(folder, *command, settings=settings.split(), status=status, env=environment)


def troubles(trace):
    # On a busy machine, the switches of the stand-in's threads can outrun the sampler.
    wanted = "severity != 'info' and code != 'samples_lost'"
    return dict(trace.sql(f"select code, sum(count) from diagnostics where {wanted} group by 1"))


def levels(trace):
    return trace.sql(
        "select value, device from counters where name = 'gpu.memory_allocated' order by time_ns"
    )
