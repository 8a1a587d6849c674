"""Steps and waits of a loop over a data loader."""

from __future__ import annotations

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    Loader = TypeVar("Loader")


def iterate(loader: Loader, /, *, step: bool = True) -> Loader:
    """Stands in for `loader`. The wait for each item is a region named `next item`, and each begins a step.

    With `step=False` none does, as suits a loop within the main one.
    """
    kinds = (Items, SizedItems) if hasattr(loader, "__next__") else (Source, SizedSource)
    stand_in: Any = kinds[hasattr(loader, "__len__")](loader, step)
    return stand_in  # type: ignore[no-any-return]


class StandIn:
    __slots__ = ("__wrapped__", "_makes_steps")

    def __init__(self, wrapped: Any, makes_steps: bool) -> None:
        self.__wrapped__ = wrapped
        self._makes_steps = makes_steps

    def __getattr__(self, name: str) -> Any:
        # `copy` and `pickle` look for their hooks on an instance that is still empty.
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)


class Sized(StandIn):
    __slots__ = ()

    def __len__(self) -> int:
        return len(self.__wrapped__)


class Source(StandIn):
    __slots__ = ()

    def __iter__(self) -> Any:
        _native.begin(b"start loader")
        try:
            return iterate(iter(self.__wrapped__), step=self._makes_steps)
        finally:
            _native.end()


class Items(StandIn):
    """Not a generator, which one error would end for good."""

    __slots__ = ()

    def __iter__(self) -> Items:
        return self

    def __next__(self) -> Any:
        _native.begin(b"next item")
        try:
            item = next(self.__wrapped__)
        finally:
            _native.end()
        if self._makes_steps:
            _native.step()
        return item


class SizedSource(Source, Sized):
    __slots__ = ()


class SizedItems(Items, Sized):
    __slots__ = ()
