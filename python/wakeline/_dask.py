"""Has each host of a trace summarised on a Dask cluster, for `wakeline report --scheduler`.

The executable carries this file and runs it as `__main__`, whose functions Dask sends to the workers
whole. So it imports nothing else of the package, and no machine needs the package installed.

    arguments  the scheduler, the trace, the executable, its version line, its command for workers
    stdin      a line that lists each host's parts, then an empty line; it ends when the executable does
    stdout     frames of a kind, a length and a body: each host's tally in turn, or an error's text
"""

from __future__ import annotations

import json
import logging
import os
import shutil
import socket
import struct
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Client

TALLY, ERROR = b"T", b"E"
CONNECT_S = 10
CONNECT_VARIABLE = "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"


def refusal(cause: str, hint: str) -> ChildProcessError:
    """Of a built-in class, which is the same class on the worker that raises it and here."""
    return ChildProcessError(f"{cause}\nhint: {hint}")


def matching_executable(executable: str, version: str, worker: str) -> str:
    others = []
    for candidate in filter(None, map(shutil.which, [executable, "wakeline"])):
        try:
            answer = subprocess.run([candidate, "--version"], stdin=subprocess.DEVNULL, capture_output=True)
            found = (answer.stdout or answer.stderr).decode(errors="replace").strip()
        except OSError as error:
            found = str(error)
        if found == version:
            return candidate
        others.append(f"{candidate} says {found!r}")
    raise refusal(
        f"{worker} needs {version}, but {others[0]}" if others else f"{worker} has no wakeline executable",
        f"give the workers this same executable, at {executable} or on their PATH",
    )


def tally_on_worker(trace: str, executable: str, version: str, command: str, listing: bytes) -> bytes:
    worker = f"the Dask worker on {socket.gethostname()}"
    program = matching_executable(executable, version, worker)
    result = subprocess.run([program, command, "--", trace], input=listing, capture_output=True)
    if result.returncode == 0:
        return result.stdout
    said = result.stderr.decode(errors="replace").strip()
    if said.startswith("error: ") and "\nhint: " in said:
        raise ChildProcessError(f"{worker} failed: {said.removeprefix('error: ')}")
    ending = f"signal {-result.returncode}" if result.returncode < 0 else f"status {result.returncode}"
    raise refusal(
        f"{program} ended with {ending} for {worker}: {said or 'it gave no reason'}",
        "check the workers' memory limit, or run the report without --scheduler",
    )


def address_of(scheduler: str) -> str:
    """Dask itself would wait for ever for a missing file, and start a cluster for an empty address."""
    if ":" in scheduler and not os.path.exists(scheduler):
        return scheduler
    try:
        with open(scheduler, "rb") as file:
            address = json.load(file)["address"]
        if not isinstance(address, str) or ":" not in address:
            raise ValueError("it holds no address")
        return address
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise refusal(
            f"{scheduler!r} is neither an address nor a scheduler file ({type(error).__name__}: {error})",
            "give tcp://HOST:PORT, or the file that `dask scheduler --scheduler-file` wrote",
        ) from None


def connect(scheduler: str) -> Client:
    address = address_of(scheduler)
    try:
        from distributed import Client
    except ImportError as error:
        raise refusal(
            f"--scheduler needs Dask, which {sys.executable} cannot import: {error}",
            "activate the cluster's Python environment, or run `python3 -m pip install distributed`",
        ) from None
    try:
        return Client(address, timeout=os.environ.get(CONNECT_VARIABLE, CONNECT_S))
    except Exception as error:
        raise refusal(
            f"cannot reach a Dask scheduler at {address}: {error}",
            "check the address, and that the scheduler runs and this machine can reach it",
        ) from None


def tallies(client: Client, task: Callable[[bytes], bytes], listings: list[bytes]) -> Iterator[bytes]:
    """In the order of `listings`, but any host's failure is raised as soon as it is known."""
    from distributed import as_completed

    if not client.nthreads():
        print("The Dask cluster has no workers yet; waiting for them.", file=sys.stderr, flush=True)
    futures = [
        client.submit(task, listing, pure=False, priority=-place) for place, listing in enumerate(listings)
    ]
    finished, sent = set(), 0
    for future in as_completed(futures):
        if future.status != "finished":
            future.result()
        finished.add(future.key)
        while sent < len(futures) and futures[sent].key in finished:
            yield futures[sent].result()
            futures[sent].release()
            sent += 1


def end_with_executable() -> None:
    os.read(0, 1)
    os._exit(0)


def main() -> None:
    # Whatever a library prints must not pass for a frame.
    frames = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # `-c` puts the current folder first, where a user's own dask.py would hide the real one.
    sys.path[:] = filter(None, sys.path)
    logging.disable()
    warnings.simplefilter("ignore")

    def send(kind: bytes, body: bytes) -> None:
        frames.write(kind + struct.pack("<Q", len(body)) + body)
        frames.flush()

    scheduler, trace, executable, version, command = sys.argv[1:]
    task = partial(tally_on_worker, trace, executable, version, command)
    listings = list(iter(lambda: sys.stdin.buffer.readline().strip(), b""))
    threading.Thread(target=end_with_executable, daemon=True).start()
    try:
        with connect(scheduler) as client:
            for tally in tallies(client, task, listings):
                send(TALLY, tally)
    except BaseException as error:
        if not isinstance(error, ChildProcessError):
            error = refusal(
                f"the Dask cluster failed: {type(error).__name__}: {error}",
                "look at its logs, and check that it has the same Python and Dask as `python3` here",
            )
        send(ERROR, str(error).encode(errors="replace"))


if __name__ == "__main__":
    main()
