"""Fits a line to batches that are slow to come.

wakeline run -o fit -- python3 examples/markers.py
"""

import time
from collections.abc import Iterator

import wakeline


def batches() -> Iterator[list[tuple[float, float]]]:
    for _ in range(10):
        time.sleep(0.01)
        yield [(x / 10, 3 * x / 10) for x in range(10)]


@wakeline.region("gradient")
def gradient(slope: float, batch: list[tuple[float, float]]) -> float:
    return sum(2 * x * (slope * x - y) for x, y in batch) / len(batch)


slope = 0.0
for batch in wakeline.iterate(batches()):
    with wakeline.region("update", size=len(batch)):
        slope -= gradient(slope, batch)
    wakeline.counter("slope", slope)
wakeline.mark("fitted")
print(f"{slope:.2f}")
