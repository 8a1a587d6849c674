"""A marker's name and arguments, as the recorder takes them. No value makes this fail."""

from __future__ import annotations

import os
from _json import encode_basestring as quote

MAX_VALUE_CHARACTERS = 4096


def label(name: object, args: dict[str, object] | None = None) -> bytes:
    """The name, and if there are arguments, a NUL and their JSON."""
    try:
        text = name.encode() if type(name) is str else odd_name(name)
    except UnicodeEncodeError:
        text = odd_name(name)
    if 0 in text:
        text = text.replace(b"\0", b"\\0")
    if not args:
        return text
    members = ""
    for key, value in args.items():
        is_small = type(value) is int and value.bit_length() <= 64
        members += f",{quote(key)}:{value if is_small else json_of(value)}"
    return text + f"\0{{{members[1:]}}}".encode("utf-8", "replace")


def odd_name(name: object) -> bytes:
    if isinstance(name, bytes):
        return name
    text = name if isinstance(name, str) else text_of(name)
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return text.encode("utf-8", "backslashreplace")


def text_of(value: object) -> str:
    try:
        return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)
    except Exception:
        return f"<{type(value).__name__}>"


def json_of(value: object) -> str:
    if not isinstance(value, str):
        import json

        try:
            text = json.dumps(
                value, ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=plain
            )
        except Exception:
            text = quote(text_of(value))
        if len(text) <= MAX_VALUE_CHARACTERS:
            return text
        value = text
    return quote(value[:MAX_VALUE_CHARACTERS])


def plain(value: object) -> object:
    """NumPy's scalars are numbers only by registration."""
    import numbers

    if isinstance(value, numbers.Integral):
        return int(value)
    return float(value) if isinstance(value, numbers.Real) else text_of(value)
