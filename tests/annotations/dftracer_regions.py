"""Uses pydftracer as DLIO does, and prints the time of the event that it logs by hand."""

import mmap
import os

from dftracer.python import ai, dft_fn, dftracer
from dftracer.python.common import TagDType, TagValue

log = dftracer.initialize_log(logfile=None, data_dir=None, process_id=-1)
loader = dft_fn("loader")


class Reader:
    @loader.log_init
    def __init__(self, epoch):
        pass

    @loader.log
    def read(self, step):
        loader.update(image_size=2.5, args={"file": "é 1"})
        memory = mmap.mmap(-1, 300 * mmap.PAGESIZE)
        memory[:: mmap.PAGESIZE] = bytes(300)
        with open("data", "ab", buffering=0) as file:
            file.write(b"12345")


@ai.compute.forward
def forward():
    pass


reader = Reader(epoch=4)
for step in dft_fn("train").iter(range(2)):
    reader.read(step)
for _ in ai.dataloader.fetch.iter(range(1)):
    forward()
if os.fork() == 0:
    with dft_fn("worker", name="child"):
        pass
    os._exit(0)
os.wait()
log.log_metadata_event("model", "unet")
now = log.get_time()
log.log_event("given", "own", now - 700, 500, int_args={"n": TagValue(7, TagDType.INT).value()})
log.finalize()
print(now)
