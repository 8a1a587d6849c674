"""The preloaded library's built-in functions (its `python.rs`), or stand-ins that do nothing.

Callers reach them through this module each time, so that cloudpickle can send a decorated function
to a worker, which has its own.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

COUNT = 9
INTERPRETER = ("Py_IncRef", "PyBytes_AsStringAndSize", "PyFloat_AsDouble")


def nothing(*_: object) -> None:
    pass


def load() -> list[Callable[..., None]]:
    try:
        import ctypes
    except ImportError:
        if "WAKELINE_SPOOL" in os.environ:
            import warnings

            hint = "hint: use a Python that was built with libffi"
            warnings.warn(f"Wakeline's markers need ctypes, which this Python lacks\n{hint}", stacklevel=2)
        return []
    try:
        process = ctypes.PyDLL(None)
        find_method = process.wakeline_python_method
    except (AttributeError, OSError, TypeError):
        return []
    pointer = ctypes.c_void_p
    find_method.argtypes, find_method.restype = [pointer, ctypes.c_size_t], pointer
    make_function = process.PyCFunction_NewEx
    make_function.argtypes, make_function.restype = [pointer, ctypes.py_object, pointer], ctypes.py_object
    interpreter = (pointer * len(INTERPRETER))(*(ctypes.cast(process[name], pointer) for name in INTERPRETER))
    # A finaliser may use a marker after this module has gone.
    process.Py_IncRef(ctypes.py_object(interpreter))
    methods = [find_method(interpreter, index) for index in range(COUNT)]
    return [make_function(method, None, None) for method in methods] if all(methods) else []


functions = load()
IS_RECORDING = bool(functions)
begin, end, mark, counter, step, start, stop, begin_range, end_range = functions or [nothing] * COUNT
