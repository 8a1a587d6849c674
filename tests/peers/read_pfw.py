"""Writes what DFTracer's analyzer reads in a .pfw file, as JSON."""

import sys
from pathlib import Path

import pandas
from dask.distributed import Client
from dftracer.analyzer.config import AnalyzerPresetConfigPOSIX
from dftracer.analyzer.dftracer import DFTracerAnalyzer
from omegaconf import OmegaConf

COLUMNS = ["cat", "func_name", "io_cat", "host_name", "file_name", "count", "size", "time"]

if __name__ == "__main__":
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    # Dask serves its health pages even without a dashboard.
    pages = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, threads_per_worker=1, scheduler_kwargs=pages, **loopback):
        analyzer = DFTracerAnalyzer(
            OmegaConf.structured(AnalyzerPresetConfigPOSIX), checkpoint=False, time_granularity=5
        )
        read = analyzer.read_trace_local(sys.argv[1])
        tables = [table[COLUMNS].compute() for table in (read.traces, read.profiles) if table is not None]
    Path(sys.argv[2]).write_text(pandas.concat(tables).to_json(orient="records"))
