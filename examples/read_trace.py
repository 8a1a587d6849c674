"""Prints a trace's longest regions and its findings. Needs DuckDB.

python3 examples/read_trace.py TRACE
"""

import sys

import wakeline

trace = wakeline.open(sys.argv[1])
longest = "select name, count(*), sum(dur_ns) / 1e9 from regions group by 1 order by 3 desc limit 3"
for name, count, seconds in trace.duckdb().sql(longest).fetchall():
    print(f"{name}: {count} times, {seconds:.3f} s")
for finding in trace.findings():
    print(f"save {finding['saving_s']:.2f} s: {finding['summary']}")
