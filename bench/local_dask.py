"""A Dask cluster on the loopback address, with no dashboard, in a process of its own."""

from __future__ import annotations

import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Cluster:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.address = self.answer()

    def scale(self, workers: int) -> None:
        """Returns once it has that many, of one thread each."""
        print(workers, file=self.process.stdin, flush=True)
        self.answer()

    def answer(self) -> str:
        line = self.process.stdout.readline() if self.process.stdout else ""
        if not line:
            raise RuntimeError("the local Dask cluster has ended")
        return line.strip()


@contextmanager
def local_cluster(workers: int, path: str | None = None) -> Iterator[Cluster]:
    """`path` is the workers' PATH."""
    command = [*(["env", f"PATH={path}"] if path else []), sys.executable, __file__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        cluster = Cluster(process)
        cluster.scale(workers)
        yield cluster


def serve(scratch: str) -> None:
    from distributed import LocalCluster

    # Dask serves its health pages even without a dashboard.
    with LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=scratch,
        silence_logs=logging.CRITICAL,
    ) as cluster:
        print(cluster.scheduler_address, flush=True)
        for line in sys.stdin:
            cluster.scale(int(line))
            while len(cluster.scheduler.workers) != int(line):
                time.sleep(0.01)
            print("scaled", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        serve(folder)
