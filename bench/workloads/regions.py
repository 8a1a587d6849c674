"""regions.py API FORM COUNT: prints the CPU time of an empty region, in nanoseconds."""

import importlib
import sys
import time
from collections.abc import Callable
from typing import Any

api, form, count = sys.argv[1], sys.argv[2], int(sys.argv[3])


def empty() -> None:
    pass


def bare() -> None:
    for _ in range(count):
        empty() if form == "decorator" else None


if api == "wakeline":
    region = importlib.import_module("wakeline").region
    decorated = region("work")(empty)

    def context() -> None:
        for _ in range(count):
            with region("work"):
                pass

    def argument() -> None:
        for index in range(count):
            with region("work", step=index):
                pass
else:
    dftracer = importlib.import_module("dftracer.python")
    log: Any = dftracer.dftracer.initialize_log(logfile=None, data_dir=None, process_id=-1)
    region = dftracer.dft_fn
    decorated = region("bench", "work").log(empty, name="work")

    def context() -> None:
        for _ in range(count):
            with region("bench", "work"):
                pass

    def argument() -> None:
        for index in range(count):
            with region("bench", "work", step=index):
                pass


def decorator() -> None:
    for _ in range(count):
        decorated()


def ns_of(loop: Callable[[], None]) -> int:
    start = time.process_time_ns()
    loop()
    return time.process_time_ns() - start


print((ns_of({"context": context, "decorator": decorator, "argument": argument}[form]) - ns_of(bare)) / count)
if api != "wakeline":
    log.finalize()
