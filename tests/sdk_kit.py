"""A ROCm 7 made of doubles: rocprofiler-sdk, rocprofiler-register, and an HSA and a HIP that use them."""

import os

from amd_kit import INCLUDE_FLAGS, SOURCES
from harness import build, record, run

SDK_SOURCES = ["sdk_double.c", "sdk_double_tracing.c", "sdk_double_pc.c"]


class Installation:
    def __init__(self, folder):
        self.folder, self.lib = folder, folder / "lib"
        self.lib.mkdir()
        self.sdk = self.library("librocprofiler-sdk.so.1", SDK_SOURCES, "-Wl,-Bsymbolic")
        self.register = self.library("librocprofiler-register.so.0", ["sdk_double_register.c"])
        # The real HSA's functions jump to the SDK's wrappers, and leave no frame of their own.
        self.hsa = self.library("librocprofiler-hsa.so", ["sdk_double_hsa.c"], self.register)
        (self.lib / "libhsa-runtime64.so.1").symlink_to(self.hsa)
        self.hip = self.library("libamdhip64.so.7", ["sdk_double_hip.c"], self.hsa, self.register)
        (self.lib / "libamdhip64.so").symlink_to(self.hip)
        (self.lib / "libhiprtc.so").symlink_to(self.hip)
        self.code = folder / "code.hsaco"
        self.code.write_bytes(b"no code object")
        self.link_flags = [f"-L{self.lib}", f"-Wl,-rpath,{self.lib}"]
        self.player = build(SOURCES / "hip_player.c", folder, *INCLUDE_FLAGS, *self.link_flags)

    def library(self, name, sources, *flags):
        linking = [
            "-shared",
            "-fPIC",
            "-pthread",
            f"-Wl,-soname,{name},-rpath,$ORIGIN",
            "-o",
            self.lib / name,
        ]
        result = run(
            "cc", *INCLUDE_FLAGS, *(SOURCES / source for source in sources), *linking, *flags, "-ldl"
        )
        assert result.returncode == 0, result.stderr
        return self.lib / name

    def environment(self, **variables):
        own = {"KERNEL_CACHE": self.code, "WAKELINE_STRICT_TIMESTAMPS": "on", **variables}
        return {**os.environ, **{name: str(value) for name, value in own.items()}}

    def record(self, folder, *command, settings="", status=0, **variables):
        environment = self.environment(**variables)
        return record(folder, *command, settings=settings.split(), status=status, env=environment)

    def play(self, folder, steps, **options):
        """The steps are those of hip_player.c."""
        return self.record(folder, *self.player, *steps.split(), **options)
