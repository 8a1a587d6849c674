# A worker announces each batch, and a thread of its own hands it over on a new connection.
# finds: input_starvation resize
import multiprocessing
import sys
import threading
import time
from multiprocessing.connection import Client, Listener

BATCHES = 40


def resize():
    until = time.thread_time() + (0 if "--fixed" in sys.argv else 0.025)
    while time.thread_time() < until:
        pass


def serve(listener):
    for _ in range(BATCHES):
        with listener.accept() as client:
            client.send(client.recv())


def produce(listener, ready):
    threading.Thread(target=serve, args=(listener,)).start()
    for batch in range(BATCHES):
        resize()
        ready.send(batch)


with Listener() as listener:
    announced, ready = multiprocessing.Pipe(duplex=False)
    worker = multiprocessing.get_context("fork").Process(target=produce, args=(listener, ready))
    worker.start()
    for _ in range(BATCHES):
        batch = announced.recv()
        with Client(listener.address) as server:
            server.send(batch)
            server.recv()
        time.sleep(0.006)
    worker.join()
