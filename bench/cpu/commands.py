"""Runs other programs."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Union

Words = Sequence[Union[str, Path]]

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ROOT / "bench/workloads"
BUILD = ROOT / "target/bench"
TIMEOUT_S = 600

# None of the caller's settings may reach a tracer.
ENVIRONMENT = {name: os.environ[name] for name in ("PATH", "HOME", "TMPDIR") if name in os.environ}


class Failure(Exception):
    """Something could not be built, run or read. The message says why."""


def output(*words: str | Path, cwd: Path | None = None) -> str:
    """Gives what the command printed. If it hangs or we are interrupted, its children end with it."""
    command = [str(word) for word in words]
    try:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env=ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}") from error
    try:
        printed, complaint = process.communicate(timeout=TIMEOUT_S)
    except subprocess.TimeoutExpired as error:
        raise Failure(f"`{shlex.join(command)}` took over {TIMEOUT_S} s") from error
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    if process.returncode:
        last_lines = " ".join(complaint.strip().splitlines()[-4:])
        raise Failure(f"`{shlex.join(command)}` ended with status {process.returncode}: {last_lines}")
    return printed


def compile_c(source: Path, product: Path, flags: Words = ()) -> Path:
    # Fortified calls have other names, which not every peer hooks.
    common = ["-O2", "-g", "-pthread", "-U_FORTIFY_SOURCE", f"-I{SOURCES}"]
    output("cc", *common, source, "-o", product, *flags, "-ldl")
    return product


def apt_install(*packages: str) -> None:
    wanted = f"needs {', '.join(packages)}"
    if not shutil.which("apt-get"):
        raise Failure(f"{wanted}, and there is no apt-get to install with")
    sudo = ["sudo", "--non-interactive"] if os.geteuid() else []
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet", "--yes"]
    if sudo and (not shutil.which("sudo") or subprocess.run([*sudo, "true"], capture_output=True).returncode):
        raise Failure(f"{wanted}, and installing takes root or sudo without a password")
    for step in (["update"], ["install", "--no-install-recommends", *packages]):
        if subprocess.run([*apt, *step], stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode:
            raise Failure(f"{wanted}, and `apt-get {step[0]}` failed")
