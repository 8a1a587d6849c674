# The same without markers: the steps are known only by a call that recurs.
# finds: slow_steps sweep_cache
import sys
import time


def sweep_cache():
    time.sleep(0.05)


def serve():
    time.sleep(0.006)


for step in range(1, 66):
    serve()
    if step % 10 == 0 and "--fixed" not in sys.argv:
        sweep_cache()
