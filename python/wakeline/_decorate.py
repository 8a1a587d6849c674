"""`region` as a decorator. A function is wrapped even when nothing records, so that it behaves the same."""

from __future__ import annotations

import functools
import types

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncGenerator, Callable, Generator
    from typing import Any

    Function = Callable[..., Any]

# As in `inspect`, which takes long to import.
GENERATOR, COROUTINE, ITERABLE_COROUTINE, ASYNC_GENERATOR = 0x20, 0x80, 0x100, 0x200


def decorate(function: Any, text: bytes) -> Any:
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(decorate(function.__func__, text))
    if isinstance(function, type) or not callable(function):
        raise TypeError(
            f"a region cannot decorate {function!r}\nhint: put it on a function, beneath any @property"
        )
    inner = function
    while isinstance(inner, functools.partial):
        inner = inner.func
    flags = getattr(getattr(inner, "__code__", None), "co_flags", 0)
    kinds = {GENERATOR: each_resumption, COROUTINE: whole_coroutine, ASYNC_GENERATOR: each_item}
    wrapper = kinds.get(flags & (GENERATOR | COROUTINE | ASYNC_GENERATOR), each_call)(function, text)
    return functools.wraps(function)(types.coroutine(wrapper) if flags & ITERABLE_COROUTINE else wrapper)


def each_call(function: Function, text: bytes) -> Function:
    def region(*args: Any, **kwargs: Any) -> Any:
        _native.begin(text)
        try:
            return function(*args, **kwargs)
        finally:
            _native.end()

    return region


def whole_coroutine(function: Function, text: bytes) -> Function:
    async def region(*args: Any, **kwargs: Any) -> Any:
        key = object()
        _native.begin_range(key, text)
        try:
            return await function(*args, **kwargs)
        finally:
            _native.end_range(key)

    return region


def each_resumption(function: Function, text: bytes) -> Function:
    def region(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **kwargs)
        # The box is emptied as a value passes, so that no large item is kept alive here.
        resume, box = generator.send, [None]
        while True:
            _native.begin(text)
            try:
                box.append(resume(box.pop()))
            except StopIteration as end:
                return end.value
            finally:
                _native.end()
            try:
                box.append((yield box.pop()))
                resume = generator.send
            except BaseException as error:
                resume, box = generator.throw, [error]  # type: ignore[list-item]

    return region


def each_item(function: Function, text: bytes) -> Function:
    async def region(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        resume, box = generator.asend, [None]
        while True:
            _native.begin_range(generator, text)
            try:
                box.append(await resume(box.pop()))
            except StopAsyncIteration:
                return
            finally:
                _native.end_range(generator)
            try:
                box.append((yield box.pop()))
                resume = generator.asend
            except GeneratorExit:
                await generator.aclose()
                raise
            except BaseException as error:
                resume, box = generator.athrow, [error]  # type: ignore[list-item]

    return region
