"""The producer is ahead, and keeps waiting for room in the queue."""

import multiprocessing
import time


def produce(batches):
    time.sleep(0.03)
    for batch in range(40):
        time.sleep(0.002)
        batches.put(batch)


if __name__ == "__main__":
    batches = multiprocessing.Queue(2)
    producer = multiprocessing.Process(target=produce, args=(batches,))
    producer.start()
    for _ in range(40):
        batches.get()
        time.sleep(0.015)
    producer.join()
