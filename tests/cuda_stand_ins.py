"""Builds the stand-ins for NVIDIA's driver and CUPTI, and records programs on them."""

import os

from harness import build, record, run
from nvidia_kit import SOURCES, include_flags


def build_library(source, path, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    result = run("cc", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", SOURCES / source, "-o", path, *flags)
    assert result.returncode == 0, result.stderr
    return path


class StandIns:
    def __init__(self, folder):
        self.driver = build_library("stand_in_driver.c", folder / "driver/libcuda.so.1", "-ldl")
        flags = ["-pthread", *include_flags(13)]
        self.cupti = {
            major: build_library("stand_in_cupti.c", folder / f"{major}/libcupti.so.{major}", *flags)
            for major in (12, 13)
        }
        self.player = self.build_player(folder)

    def build_player(self, folder, *flags):
        return build(
            SOURCES / "player.c", folder, self.driver, f"-Wl,-rpath,{self.driver.parent}", "-ldl", *flags
        )

    def variables(self, major):
        return {
            "CUDA_HOME": "",
            "LD_LIBRARY_PATH": str(self.cupti[major].parent),
            "STAND_IN_DRIVER_VERSION": "13000",
            "STAND_IN_RECORDING": str(SOURCES / f"cupti{major}.txt"),
            "WAKELINE_STRICT_TIMESTAMPS": "on",
        }

    def play(self, folder, steps, major=13, player=None, status=0, settings=(), **variables):
        environment = {**os.environ, **self.variables(major), **variables}
        return record(
            folder,
            *(player or self.player),
            *steps.split(),
            env=environment,
            status=status,
            settings=settings,
        )


def build_cards(folder):
    """NVML and a driver with devices, which take over from the plain driver when first on the path."""
    build_library("stand_in_nvml.c", folder / "libnvidia-ml.so.1", *include_flags(13))
    build_library("stand_in_devices.c", folder / "libcuda.so.1", "-ldl", *include_flags(13))
    return folder
