# Threads hold a lock while they wait for a server.
# finds: lock_contention ask_server
import contextlib
import sys
import threading
import time

lock = contextlib.nullcontext() if "--fixed" in sys.argv else threading.Lock()


def ask_server():
    time.sleep(0.006)


def work():
    for _ in range(30):
        with lock:
            ask_server()
        time.sleep(0.002)


threads = [threading.Thread(target=work) for _ in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
