"""A pytest plugin with which the usual tests build for aarch64, and run under qemu with that library.

The executable stays this machine's: `run` becomes `env`, the emulated program, and `collect`.
scripts/check-aarch64 prepares the folder that TEST_AARCH64 names.
"""

import os
import shlex
from pathlib import Path

import duckdb
import harness

FOLDER = Path(os.environ["TEST_AARCH64"])
# qemu looks for each absolute path in this folder first.
ROOT = FOLDER / "root"
QEMU = ["qemu-aarch64", "-L", ROOT, *shlex.split(os.environ.get("TEST_QEMU_FLAGS", ""))]
# Return addresses are signed, as some distributions have them.
TOOLS = {
    "strip": ["aarch64-linux-gnu-strip"],
    "cc": ["aarch64-linux-gnu-gcc", "-mbranch-protection=standard"],
    "c++": ["aarch64-linux-gnu-g++", "-mbranch-protection=standard"],
}
# Only the guest finds aarch64 libraries in /lib, and at the path of ours.
OF_EMULATION = """code = 'no_launcher'
    or code = 'symbols_unreadable' and regexp_matches(message, ' of /lib/|/libwakeline-')"""
native_run = harness.run


def run(first, *rest, **options):
    if first in TOOLS:
        return native_run(*TOOLS[first], *rest, **options)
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
    variables = dict(word.split("=", 1) for word in shlex.split(exports.stdout) if word != "export")
    library = variables.pop("LD_PRELOAD").partition(":")[0]

    # So the program gets the aarch64 library, and children that are native get their own.
    show_to_guest(library, FOLDER / "libwakeline.so")
    # qemu would give its own path.
    show_to_guest("/proc/thread-self/exe", command[0])
    result = native_run(*QEMU, "-E", f"LD_PRELOAD={library}", *command, env={**env, **variables}, **options)

    trace = Path(settings[settings.index("-o") + 1])
    collected = native_run(harness.WAKELINE, "collect", trace)
    assert collected.returncode == 0, collected.stderr
    for part in trace.glob("diagnostics/*.parquet"):
        duckdb.read_parquet(str(part)).filter(f"not ({OF_EMULATION})").write_parquet(f"{part}.new")
        os.replace(f"{part}.new", part)
    return result


def show_to_guest(path, target):
    link = ROOT / path.lstrip("/")
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(target)


harness.run = run
