"""A pytest plugin with which the usual tests build for aarch64, and run under qemu with that library.

The executable stays this machine's: `run` becomes `env`, the emulated program, and `collect`.
scripts/check-aarch64 prepares the folder that TEST_AARCH64 names.
"""

import os
import shlex
from pathlib import Path

import harness

FOLDER = Path(os.environ["TEST_AARCH64"])
# qemu looks for each absolute path in this folder first.
ROOT = FOLDER / "root"
QEMU = ["qemu-aarch64", "-L", ROOT, *shlex.split(os.environ.get("TEST_QEMU_FLAGS", ""))]
# Return addresses are signed, as some distributions have them.
COMPILERS = {
    "cc": ["aarch64-linux-gnu-gcc", "-mbranch-protection=standard"],
    "c++": ["aarch64-linux-gnu-g++", "-mbranch-protection=standard"],
}
native_run = harness.run


def run(first, *rest, **options):
    if first in COMPILERS:
        return native_run(*COMPILERS[first], *rest, **options)
    if first == harness.WAKELINE and rest[0] == "run":
        end = rest.index("--")
        return record([word for word in rest[1:end] if word != "-q"], rest[end + 1 :], **options)
    return native_run(*(QEMU if is_aarch64(first) else []), first, *rest, **options)


def is_aarch64(program):
    return Path(program).is_file() and Path(program).read_bytes()[18:20] == (183).to_bytes(2, "little")


def record(settings, command, env=os.environ, **options):
    assert is_aarch64(command[0]), f"{command[0]} would not test the aarch64 library"
    without_cycles = {**os.environ, "LD_PRELOAD": str(FOLDER / "hide_clock_source.so")}
    exports = native_run(harness.WAKELINE, "env", *settings, env=without_cycles, cwd=options["cwd"])
    assert exports.returncode == 0, exports.stderr
    shown = native_run("sh", "-c", f"{exports.stdout}\nexport LD_PRELOAD=; env -0", env=env).stdout
    variables = dict(line.split("=", 1) for line in shown.split("\0") if line)
    library = native_run("sh", "-c", f'{exports.stdout}\nprintf %s "$LD_PRELOAD"').stdout

    # So the program gets the aarch64 library, and children that are native get their own.
    twin = ROOT / library.lstrip("/")
    if not twin.exists():
        twin.parent.mkdir(parents=True, exist_ok=True)
        twin.symlink_to(FOLDER / "libwakeline.so")
    result = native_run(*QEMU, "-E", f"LD_PRELOAD={library}", *command, env=variables, **options)

    collected = native_run(harness.WAKELINE, "collect", settings[settings.index("-o") + 1])
    assert collected.returncode == 0, collected.stderr
    return result


harness.run = run
