# Checkpoints and many small writes, but in a process that nobody waits for until it is long done.
import multiprocessing
import os
import time


def save():
    for _ in range(4):
        with open("state", "wb", buffering=0) as file:
            for _ in range(5000):
                file.write(b"small")
            file.write(bytes(2 << 20))
            os.fsync(file.fileno())
        time.sleep(0.01)


saver = multiprocessing.get_context("fork").Process(target=save)
saver.start()
for _ in range(60):
    time.sleep(0.012)
saver.join()
