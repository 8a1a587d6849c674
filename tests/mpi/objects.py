"""Sends a buffer and a pickled object with mpi4py."""

import time

from mpi4py import MPI

world = MPI.COMM_WORLD


def wait_for_news():
    world.Recv(bytearray(999), source=MPI.ANY_SOURCE, tag=1)


if world.rank == 0:
    world.Recv(bytearray(1), source=1, tag=0)
    time.sleep(0.5)
    world.Send(bytes(100), dest=1, tag=1)
    world.send({"answer": 42}, dest=1, tag=2)
else:
    world.Send(bytes(1), dest=0, tag=0)
    wait_for_news()
    assert world.recv(source=0) == {"answer": 42}
