# Two threads compute in Python.
# finds: lock_contention count_primes
# cpus: 2
import multiprocessing
import sys
import threading
import time


def count_primes():
    until = time.thread_time() + 0.4
    while time.thread_time() < until:
        for number in range(3, 2000):
            number %= 7


Worker = multiprocessing.get_context("fork").Process if "--fixed" in sys.argv else threading.Thread
workers = [Worker(target=count_primes) for _ in range(2)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
