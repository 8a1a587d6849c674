"""Writes what HolisticTraceAnalysis finds in a folder of Kineto files, as JSON."""

import json
import sys
from pathlib import Path

from hta.trace_analysis import TraceAnalysis

if __name__ == "__main__":
    analysis = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True)
    kinds, kernels = analysis.get_gpu_kernel_breakdown(visualize=False, duration_ratio=1, num_kernels=1000)
    launches = analysis.get_cuda_kernel_launch_stats(ranks=analysis.t.get_ranks(), visualize=False)
    found = {
        "time": analysis.get_temporal_breakdown(visualize=False).to_dict("records"),
        "kinds": kinds.to_dict("records"),
        "kernels": kernels.to_dict("records"),
        "launches": {rank: table.to_dict("records") for rank, table in launches.items()},
        "steps": [int(step) for step in analysis.t.get_iterations(analysis.t.get_ranks()[0])],
    }
    Path(sys.argv[2]).write_text(json.dumps(found))
