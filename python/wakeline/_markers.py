"""The seven verbs."""

from __future__ import annotations

from sys import _getframe

from . import _native
from ._label import label

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any, SupportsFloat, TypeVar

    Function = TypeVar("Function", bound=Callable[..., Any])

# Of a code object: CO_GENERATOR, CO_COROUTINE and CO_ASYNC_GENERATOR.
SUSPENDS = 0x20 | 0x80 | 0x200


class region:
    """A named range of time, as a context or a decorator. `args` go into `regions.args` as JSON."""

    __slots__ = ("_args", "_frames", "_name", "_nested")

    def __init__(self, name: str, /, **args: object) -> None:
        if callable(name):
            raise TypeError('a region needs a name\nhint: write @wakeline.region("name")')
        self._name = name
        self._args = args
        # How often it is open on a thread's stack, and in which frames it is open as a range.
        self._nested = 0
        self._frames: list[FrameType] = []

    def __enter__(self) -> None:
        if not _native.IS_RECORDING:
            return
        frame = _getframe(1)
        # Other code runs on the thread while this frame is suspended, so the region may not nest.
        if frame.f_code.co_flags & SUSPENDS and (frame := owner(frame)).f_code.co_flags & SUSPENDS:
            self._frames.append(frame)
            _native.begin_range(frame, label(self._name, self._args))
        else:
            self._nested += 1
            _native.begin(label(self._name, self._args))

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._frames:
            frame = owner(_getframe(1))
            if frame in self._frames or not self._nested:
                place = self._frames.index(frame) if frame in self._frames else -1
                return _native.end_range(self._frames.pop(place))
        if _native.IS_RECORDING:
            _native.end()
            self._nested -= 1

    def __call__(self, function: Function, /) -> Function:
        from ._decorate import decorate

        decorated: Function = decorate(function, label(self._name, self._args))
        return decorated


def owner(frame: FrameType) -> FrameType:
    """The frame whose `with` block it is. That of a `contextmanager` only stands in for its user's."""
    while (caller := frame.f_back) and (is_go_between(frame) or is_go_between(caller)):
        frame = caller
    return frame


def is_go_between(frame: FrameType) -> bool:
    """`inner` is a context manager used as a decorator, which calls a function that has blocks of its own."""
    return frame.f_globals.get("__name__") == "contextlib" and frame.f_code.co_name != "inner"


def mark(name: str, /) -> None:
    """Marks an instant."""
    if _native.IS_RECORDING:
        _native.mark(label(name))


def counter(name: str, /, value: SupportsFloat) -> None:
    """Records a value, such as a loss. One that `float` refuses is NULL."""
    if _native.IS_RECORDING:
        try:
            number = float(value)
        except Exception:
            number = float("nan")
        _native.counter(label(name), number)


def step() -> None:
    """Marks the boundary between two steps of the main loop."""
    _native.step()


def start() -> None:
    """Starts recording, for the whole job on this host."""
    _native.start()


def stop() -> None:
    """Stops recording, for the whole job on this host."""
    _native.stop()
