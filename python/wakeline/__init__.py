"""The Python side of Wakeline, a tracer and profiler for Linux HPC and AI jobs."""
