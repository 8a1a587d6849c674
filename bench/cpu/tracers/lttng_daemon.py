"""An LTTng session daemon that shares nothing with any other on the machine."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..commands import ENVIRONMENT, Failure, Words, output

# LTTng has fixed names in these folders for root, and fixed TCP ports, hence the namespaces.
HIDDEN = (Path("/run"), Path("/dev/shm"))
START = """
mount --no-mtab --bind "$LTTNG_HOME/run" /run && mount --no-mtab -t tmpfs lttng /dev/shm &&
exec lttng-sessiond --no-kernel --group root
"""
PATIENCE_S = 20


def tree_cpu_ns(pid: int) -> int:
    # The id that clock_getcpuclockid gives. /proc/PID/stat counts only in steps of 10 ms.
    own = time.clock_gettime_ns(~pid << 3 | 2)
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return own + sum(tree_cpu_ns(int(child)) for file in lists for child in file.read_text().split())


class Daemon:
    def __init__(self, pid: int, home: Path) -> None:
        self.pid = pid
        user = ["--user", "--preserve-credentials"] if os.geteuid() else []
        namespaces = ["nsenter", f"--target={pid}", *user, "--mount", "--net", f"--wd={home}"]
        self.enter: Words = [*namespaces, "env", f"LTTNG_HOME={home}"]

    def lttng(self, *words: str | Path) -> None:
        output(*self.enter, "lttng", "--no-sessiond", *words)

    def answers(self) -> bool:
        try:
            self.lttng("list")
        except Failure:
            return False
        return True


@contextmanager
def private_daemon(home: Path) -> Iterator[Daemon]:
    (home / "run").mkdir(parents=True)
    log = home / "log"
    user = ["--map-root-user"] if os.geteuid() else []
    with log.open("w") as file:
        process = subprocess.Popen(
            ["unshare", *user, "--mount", "--net", "sh", "-c", START],
            env={**ENVIRONMENT, "LTTNG_HOME": str(home)},
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
        )
    try:
        daemon = Daemon(process.pid, home)
        deadline = time.monotonic() + PATIENCE_S
        # Until its socket is here, the namespaces may not be ready and `lttng` could reach another daemon.
        while not ((home / "run/lttng/client-lttng-sessiond").exists() and daemon.answers()):
            if process.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"its daemon did not start in namespaces of its own: {log.read_text().strip()}")
            time.sleep(0.01)
        yield daemon
    finally:
        process.terminate()
        try:
            process.wait(PATIENCE_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
