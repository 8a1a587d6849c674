#!/usr/bin/env python3
"""Writes the trace of a made-up MPI job of any size. Needs DuckDB.

In each step a rank computes, swaps halos with four neighbours on a torus, writes to its file and
joins an MPI_Allreduce. Ranks differ in their work, and hosts in their clocks.
"""

from __future__ import annotations

import argparse
import json
import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import duckdb

START_NS, STEP_NS, SKEW_NS = 1_800_000_000_000_000_000, 5_000_000, 3_000_000
# A collector writes a chunk of one thread's rows at a time, and now and then seals a part.
CHUNK_STEPS, PART_STEPS = 128, 2048
ROWS_A_STEP = {"calls": 17, "regions": 3, "io": 1, "samples": 1}
EVENTS_A_STEP = sum(ROWS_A_STEP.values())

# Nanoseconds into a step. Every send and entry comes before every completion and exit.
MOMENTS = """
    (hash(rank * 1000003 + step) % 200000)::bigint as noise,
    2000000 + rank % 7 * 100000 + noise as computed,
    2850000 + noise % 20011 as exchanged,
    3000000 + noise * 2 as written,
    3550000 + noise % 9973 as reduced"""
SPAN = "pid as tid, true as finished, 1::bigint as count"
SITE = "'/src/heat.c' as site_file"
COLUMNS = {
    # Four of MPI_Irecv, four of MPI_Isend, their eight completions, and the collective.
    "calls": f"""{SPAN}, {SITE}, 'mpi' as api, 'comm:world' as object,
        begun + case when slot <= 8 then computed + slot * 2000 when slot < 16 then exchanged
            else written end as start_ns,
        case when slot < 8 then 300 + noise % 1009 when slot = 8 then exchanged - computed - 16000
            when slot < 16 then 0 else reduced - written end as dur_ns,
        ['MPI_Irecv', 'MPI_Isend', 'MPI_Waitall', 'MPI_Waitall', 'MPI_Allreduce'][slot // 4 + 1] as name,
        ['receive', 'send', 'wait', 'wait', 'collective'][slot // 4 + 1] as op,
        if(slot < 16, 'exchange', 'residual') as site,
        [41, 42, 43, 43, 60][slot // 4 + 1]::bigint as site_line,
        if(slot < 16, (rank + ranks + if(slot % 2 = slot // 4 % 2, 1, -1) * if(slot % 4 < 2, 1, width))
            % ranks, null) as peer,
        if(slot < 16, slot % 4, null) as tag,
        if(slot // 8 = 1, null, step) as sequence,
        case when slot < 8 then 4096 * (1 + slot % 4 // 2) when slot = 16 then 8 end as bytes,
        if(slot < 16, step * 8 + slot % 8 + 1, null) as correlation""",
    "regions": f"""{SPAN}, 'wakeline' as source, ['compute', 'exchange', 'timestep'][slot + 1] as name,
        if(slot = 2, 0, 1)::bigint as depth, begun + if(slot = 1, computed, 0) as start_ns,
        case slot when 0 then computed when 1 then exchanged - computed else reduced end as dur_ns""",
    "io": f"""{SPAN}, {SITE}, 'posix' as layer, 'pwrite' as name, 'write' as op, 'save' as site,
        70::bigint as site_line, begun + 2900000 as start_ns, written - 2900000 as dur_ns,
        '/scratch/heat.' || rank as path, step * 512 as file_offset, 512::bigint as bytes,
        0::bigint as errno""",
    "samples": f"""pid as tid, begun + noise as time_ns, {STEP_NS}::bigint as weight_ns,
        if(noise % 10 = 0, 'blocked', 'running') as state,
        if(noise % 10 = 0, 'pwrite', 'relax_' || noise % 199) as function,
        e'main\\ntimestep\\n' || if(noise % 10 = 0, 'save', 'level_' || noise % 3) || e'\\n' || function
            as stack""",
}


@dataclass
class Job:
    path: Path
    ranks: int
    hosts: int
    steps: int

    def write(self) -> None:
        for table in [*ROWS_A_STEP, "processes", "threads", "gpu", "counters", "diagnostics"]:
            (self.path / table).mkdir(parents=True)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(self.write_host, range(self.hosts)))
        manifest = {"format_version": 1, "wakeline_version": "0", "created_unix_ns": START_NS}
        (self.path / "wakeline.json").write_text(json.dumps({**manifest, "command": ["heat"]}))

    def write_host(self, number: int) -> None:
        host, queries = f"node{number:04}", self.queries(number)
        origin = f"'{host}' as host, rank + 1 as process, 1000 + rank as pid"
        with duckdb.connect(config={"threads": 1}) as database:
            for table, parts in queries.items():
                for part, (columns, rows) in enumerate(parts):
                    path = self.path / table / f"{host}-{part:06}.parquet"
                    query = (
                        f"select host, process, pid, rank, {columns} from (select *, {origin} from ({rows}))"
                    )
                    database.sql(query).write_parquet(str(path), compression="zstd")
        counts = {table: len(parts) for table, parts in queries.items()}
        state = {"host": host, "complete": True, "spool": None, "monotonic_to_unix_ns": 0, "parts": counts}
        (self.path / f"host-{host}.json").write_text(json.dumps(state))

    def queries(self, host: int) -> dict[str, list[tuple[str, str]]]:
        """For each part of each table, its columns and the rows that they are made from."""
        first, last = (self.ranks * edge // self.hosts for edge in (host, host + 1))
        start, life = START_NS + (host * 5 % 7) * SKEW_NS, self.steps * STEP_NS

        def steps_from(step: int, slots: int) -> str:
            count = min(PART_STEPS, self.steps - step)
            chunk = min(CHUNK_STEPS, count)
            run, sweep = slots * chunk, slots * chunk * (last - first)
            return f"""select *, {MOMENTS}, {start} + step * {STEP_NS} as begun,
                    {self.ranks} as ranks, {math.isqrt(self.ranks)} as width
                from (select range % {slots} as slot, {first} + range % {sweep} // {run} as rank,
                    {step} + range // {sweep} * {chunk} + range % {run} // {slots} as step
                    from range({sweep * math.ceil(count / chunk)}))
                where step < {step + count}"""

        ranks = f"select range as rank from range({first}, {last})"
        alive = f"{start}::bigint as start_ns, {start + life}::bigint as end_ns"
        cpu = f"""'process' as scope, 'process.cpu_user' as name, 'count' as kind, 'ns' as unit,
            {start}::bigint as time_ns, {life}::bigint as dur_ns, {life} * (1 - 1 / (3 + rank)) as value"""
        return {
            "processes": [(f"{alive}, 'heat' as command, 0::bigint as exit_code", ranks)],
            "threads": [(f"{alive}, pid as tid, 'heat' as name", ranks)],
            "counters": [(cpu, ranks)],
            "gpu": [("pid as tid", f"{ranks} limit 0")],
            "diagnostics": [("0::bigint as count", f"{ranks} limit 0")],
            **{
                table: [
                    (COLUMNS[table], steps_from(step, slots)) for step in range(0, self.steps, PART_STEPS)
                ]
                for table, slots in ROWS_A_STEP.items()
            },
        }


def write_trace(path: Path, events: int, ranks: int = 1024, hosts: int = 16) -> int:
    """Gives the number of events, which is rounded up to whole steps."""
    steps = math.ceil(events / (ranks * EVENTS_A_STEP))
    Job(path, ranks, hosts, steps).write()
    return steps * ranks * EVENTS_A_STEP


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--events", type=int, required=True)
    parser.add_argument("--ranks", type=int, default=1024)
    parser.add_argument("--hosts", type=int, default=16)
    options = parser.parse_args()
    if options.trace.exists():
        parser.error(f"{options.trace} exists already")
    if options.events < 1 or not 1 <= options.hosts <= options.ranks:
        parser.error("there must be an event, a host, and a rank for each host")
    print(write_trace(options.trace, options.events, options.ranks, options.hosts))


if __name__ == "__main__":
    main()
