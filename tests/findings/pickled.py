"""Most of each checkpoint is encoding, between its writes.

finds: blocking_checkpoint save
"""

import os
import pickle
import sys
import time


def save(state):
    with open("state.tmp", "wb") as file:
        pickle.dump(state, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace("state.tmp", "state.pickle")


def simulate():
    time.sleep(0.05)


state = [(cell, str(cell), cell / 2) for cell in range(120_000)]
for _ in range(6):
    simulate()
    if "--fixed" not in sys.argv:
        save(state)
