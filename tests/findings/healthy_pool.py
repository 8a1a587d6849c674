# Main collects what a pool of processes computes.
import multiprocessing
import time


def task(_):
    until = time.thread_time() + 0.02
    while time.thread_time() < until:
        sum(range(1000))


with multiprocessing.get_context("fork").Pool(2) as pool:
    for _ in pool.imap_unordered(task, range(50)):
        pass
