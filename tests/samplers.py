"""The samplers, each reached as a container reaches it: by refusing system calls."""

import functools
import tempfile
from pathlib import Path

import pytest
from harness import WAKELINE, build, run

SOURCES = Path(__file__).parent / "sampling"
PTRACE, PERF_EVENT_OPEN, PROCESS_VM_READV = 101, 298, 310
REFUSED = {
    "perf": [],
    "ptrace": [PERF_EVENT_OPEN],
    "no-ptrace": [PERF_EVENT_OPEN, PTRACE],
    "states-only": [PERF_EVENT_OPEN, PTRACE, PROCESS_VM_READV],
}
REFUSALS = ("perf_event_refused", "stacks_refused")
with_stacks = pytest.mark.parametrize("sampler", ["perf", "ptrace"])


@functools.cache
def _refuser():
    folder = tempfile.TemporaryDirectory()
    return folder, build(SOURCES / "refuse.c", Path(folder.name))[0]


@functools.cache
def _has_perf():
    with tempfile.TemporaryDirectory() as folder:
        return "perf_event" not in run(WAKELINE, "run", "-o", f"{folder}/trace", "--", "true").stderr


def prefix(sampler):
    """What to put before `wakeline run`."""
    if sampler == "perf" and not _has_perf():
        pytest.skip("perf_event is refused here")
    return [_refuser()[1], *REFUSED[sampler], "--"] if REFUSED[sampler] else []


def share(trace, part, whole="true"):
    """The part of the weight of the samples for which `whole` holds."""
    return trace.value(
        f"select coalesce(sum(weight_ns) filter ({part}), 0) / sum(weight_ns) from samples where {whole}"
    )


def unaccounted_threads(trace, sampler="perf"):
    """Those of 0.2 s or more whose weights miss their life by over 5%, and polling's error at its ends."""
    slack_ns = 0 if sampler == "perf" else 10**8
    return trace.sql(
        f"""select threads.name, end_ns - start_ns as life, coalesce(sum(weight_ns), 0) as weight
        from threads left join samples using (process, tid) group by process, tid, 1, 2
        having life > 2e8 and abs(weight - life) > life / 20 + {slack_ns}"""
    )
