"""Steps and waits of a loop over a data loader."""

from __future__ import annotations

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any, TypeVar

    Item = TypeVar("Item")

WAIT = b"next item"


def iterate(loader: Iterable[Item]) -> Iterable[Item]:
    """The items of `loader`. The wait for each is a region named `next item`, and each begins a step.

    The result has the loader's length if that has one, and can be gone through again if the loader can.
    """
    if hasattr(loader, "__next__"):
        return items(loader)
    return SizedLoader(loader) if hasattr(loader, "__len__") else Loader(loader)


def items(loader: Iterable[Item]) -> Iterator[Item]:
    # The box is emptied as an item passes, so that a batch is not kept alive beside the next.
    iterator, box = None, []
    while True:
        _native.begin(WAIT)
        try:
            # Starting the loader's workers is part of the first wait.
            iterator = iter(loader) if iterator is None else iterator
            box.append(next(iterator))
        except StopIteration:
            return
        finally:
            _native.end()
        _native.step()
        yield box.pop()


class Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __iter__(self) -> Iterator[Any]:
        return items(self._loader)


class SizedLoader(Loader):
    def __len__(self) -> int:
        return len(self._loader)
