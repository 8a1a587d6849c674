"""Made-up MPI jobs. Times are given as they truly were, and written as each host's clock read them."""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

from harness import wakeline
from synthetic import TABLES, image, span, write_part, write_trace

sys.path.append(str(Path(__file__).with_name("perfetto")))
from perfetto_engine import load  # noqa: E402

US, MS, S = 1000, 1_000_000, 1_000_000_000
ARROWS = """select send.name, send.ts as sent, arrival.ts as arrived,
    extract_arg(send.arg_set_id, 'debug.peer') as receiver,
    extract_arg(arrival.arg_set_id, 'debug.peer') as sender from flow
    join slice send on send.id = slice_out join slice arrival on arrival.id = slice_in order by 2"""


class Job:
    def __init__(self, hosts, length=S, **skews):
        """`hosts` has the host of each rank. A skew gives how far a host's clock is ahead at a time."""
        self.hosts, self.skews = hosts, skews
        self.rows, self.numbers = defaultdict(list), Counter()
        for rank, host in enumerate(hosts):
            times = self.read(host, 0), self.read(host, length)
            self.rows["processes", host].append(image(*times, command="app", **self.origin(rank)))

    def read(self, host, time):
        return time + round(self.skews[host](time)) if host in self.skews else time

    def origin(self, rank):
        return {"host": self.hosts[rank], "process": rank + 1, "pid": 100 + rank, "rank": rank}

    def next(self, *series):
        self.numbers[series] += 1
        return self.numbers[series] - 1

    def add(self, table, rank, start, end, **columns):
        start, end = (self.read(self.hosts[rank], time) for time in (start, end))
        row = span(start, end - start, **{**self.origin(rank), "tid": 100 + rank, **columns})
        self.rows[table, self.hosts[rank]].append(row)

    def call(self, rank, start, end, name, op, **columns):
        self.add("calls", rank, start, end, name=name, op=op, **{"api": "mpi", "object": "comm:0", **columns})

    def message(self, sender, receiver, sent, arrived, size=8, tag=0, posted=None):
        """The receive begins before the send. With `posted`, it is a non-blocking one from then."""
        shared = {"tag": tag, "sequence": self.next(sender, receiver, tag), "bytes": size}
        self.call(sender, sent, sent + 100, "MPI_Send", "send", peer=receiver, **shared)
        if posted is None:
            self.call(receiver, sent - US, arrived, "MPI_Recv", "receive", peer=sender, **shared)
        else:
            request = {"peer": sender, "correlation": self.next(receiver) + 1}
            self.call(receiver, posted, posted + 100, "MPI_Irecv", "receive", **request, **shared)
            self.call(receiver, sent - US, arrived, "MPI_Wait", "wait", **request, tag=tag)

    def exchange(self, one, other, time, latency=5 * US):
        self.message(one, other, time, time + latency)
        self.message(other, one, time + 2 * latency, time + 3 * latency)

    def collective(self, name, spans, **columns):
        columns = {"sequence": self.next("collective"), "bytes": 8, **columns}
        for rank, (start, end) in enumerate(spans):
            self.call(rank, start, end, name, "collective", **columns)

    def write(self, path, complete=True):
        trace = write_trace(path)
        for file in [*path.glob("*/*.parquet"), path / "host-a.json"]:
            file.unlink()
        for host in set(self.hosts):
            for table in TABLES:
                write_part(path / table / f"{host}-000000.parquet", self.rows[table, host])
            state = {"host": host, "complete": complete, "spool": None, "monotonic_to_unix_ns": 0}
            (path / f"host-{host}.json").write_text(json.dumps(state))
        return trace


def output(*arguments, **options):
    result = wakeline(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def in_perfetto(trace, *queries, flags=()):
    path = trace.path.with_suffix(".pftrace")
    output("export", trace.path, "--format", "perfetto", "-o", path, "--force", *flags)
    return load(path, *queries)
