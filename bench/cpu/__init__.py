"""What tracing costs on the CPU, for Wakeline and its peers. `bench/run` starts it."""
