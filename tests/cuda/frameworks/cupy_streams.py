"""Runs CuPy's run-time compiled kernels from two threads, each on its own stream."""

from concurrent.futures import ThreadPoolExecutor

import cupy

square = cupy.ElementwiseKernel("int64 x", "int64 y", "y = (x * x + 1) % 1000003", "square")


def iterate(seed):
    with cupy.cuda.Stream(non_blocking=True):
        cells = cupy.arange(1 << 16) + seed
        for _ in range(100):
            cells = square(cells)
            cupy.cuda.get_current_stream().record().synchronize()
        return int(cells.sum())


with ThreadPoolExecutor(2) as pool:
    print(list(pool.map(iterate, [1, 2])))
