"""DFTracer with arguments on, so that it records file names, offsets and sizes as Wakeline does."""

import gzip
import re
import sysconfig
import zlib
from collections import Counter
from importlib import metadata
from pathlib import Path

from ..commands import Failure, Words
from ..workloads import Workload
from .base import Contents, Tracer

PACKAGE = Path(sysconfig.get_path("platlib")) / "dftracer"
LIBRARIES = PACKAGE / "lib64"
PRELOAD = LIBRARIES / "libdftracer_preload.so"
# Lines with no id describe files and hosts; they are not events.
EVENT = re.compile(rb'\{"id":\d+,"name":"(\w+)"')


class DFTracer(Tracer):
    name = "dftracer"

    def install(self, scratch: Path) -> str:
        if not PRELOAD.exists():
            raise Failure(f"its Python package has no {PRELOAD.name} on this platform")
        return metadata.version("dftracer")

    def region_flags(self) -> Words:
        link = [f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-ldftracer_core"]
        return ["-DAPI_DFTRACER", f"-I{PACKAGE / 'include'}", *link]

    def prefix(self, workload: Workload, trace: Path) -> Words:
        trace.mkdir()
        settings = ["DFTRACER_ENABLE=1", "DFTRACER_DATA_DIR=all", "DFTRACER_INC_METADATA=1"]
        settings.append(f"DFTRACER_LOG_FILE={trace / 'log'}")
        if workload.program == "regions":
            return [*settings, "DFTRACER_INIT=FUNCTION"]
        return [*settings, "DFTRACER_INIT=PRELOAD", f"LD_PRELOAD={PRELOAD}"]

    def read(self, workload: Workload, trace: Path, data: Path) -> Contents:
        names: Counter[bytes] = Counter()
        for log in trace.glob("*.pfw.gz"):
            try:
                names.update(EVENT.findall(gzip.decompress(log.read_bytes())))
            except (OSError, EOFError, zlib.error) as error:
                raise Failure(f"cannot read {log.name}: {error}") from error
        events = Counter({name.decode(): count for name, count in names.items()})
        # It deletes the log of a process that did no I/O, so only the parent shows the children.
        events["child"] = events["fork"]
        return Contents(events)
