"""The Python side of Wakeline, a tracer and profiler for Linux HPC and AI jobs.

The markers do nothing unless the program runs under `wakeline run`. `open` reads a trace.
"""

from ._iterate import iterate
from ._markers import counter, mark, region, start, step, stop

# Without `open`, so that `import *` leaves the built-in one alone.
__all__ = ["Trace", "counter", "iterate", "mark", "region", "start", "step", "stop"]

# Every worker of a job imports this package, so it does without even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._trace import Trace
    from ._trace import open as open
else:

    def __getattr__(name):
        if name not in ("Trace", "open"):
            raise AttributeError(f"module 'wakeline' has no attribute {name!r}")
        from . import _trace

        return getattr(_trace, name)

    def __dir__():
        return sorted({*globals(), *__all__, "open"})
