# Each step waits on a future for the next batch.
# finds: input_starvation download
import sys
import time
from concurrent.futures import ThreadPoolExecutor


def download():
    time.sleep(0 if "--fixed" in sys.argv else 0.015)


def learn():
    time.sleep(0.005)


with ThreadPoolExecutor(1) as pool:
    batch = pool.submit(download)
    for _ in range(50):
        batch.result()
        batch = pool.submit(download)
        learn()
