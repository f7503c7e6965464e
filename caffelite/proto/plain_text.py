"""A quick reader for prototxt in its plainest spelling, which nearly every file has.

Protobuf's parser is written in Python, and takes longer than a small net's first pass. This reader
explains nothing: at anything unusual, right or wrong, it gives up and leaves the text to that one.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

from google.protobuf.message import Message

from caffelite.limits import MAX_LAYERS

LAYER_MESSAGES = ("LayerParameter", "V1LayerParameter")
FIRST_YIELDING_FIELD = 12000  # From here on, a program's own layer may claim a field's name.

_ITEM = re.compile(
    r"""\s*(?: (?P<name>\w+)\s*(?: (?::\s*)?(?P<open>\{)
                                 | :\s*(?P<value>[\w.+-]+|"[^"\\\n]*"|'[^'\\\n]*') )
             | (?P<close>\}) | \#.* | (?P<other>\S) | \Z )""",
    re.VERBOSE | re.ASCII,
)
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]*)?(?:[eE][+-]?[0-9]+)?")
_TRUTHS = {"true": True, "false": False}


def parse_plain(text: str, message: Message) -> list[int] | None:
    """Like `parse_text`, or else None, with the message left empty."""
    try:
        return _parse(text, message)
    except (LookupError, ValueError):
        message.Clear()
        return None


def _parse(text: str, message: Any) -> list[int]:
    outer, layer_lines, line, counted = [], [], 1, 0
    for item in _ITEM.finditer(text):
        name, opener, value, closer, other = item.groups()
        if value:
            _set(message, name, _reader(message.DESCRIPTOR, name)(value))
        elif opener:
            outer.append(message)
            message = _opened(message, name)
            if message.DESCRIPTOR.name in LAYER_MESSAGES:
                line, counted = line + text.count("\n", counted, item.end()), item.end()
                layer_lines.append(line)
        elif closer:
            message = outer.pop()
        if other or len(layer_lines) > MAX_LAYERS:
            raise ValueError(item[0])
    if outer:
        raise ValueError("a block is not closed")
    return layer_lines


def _set(message: Any, name: str, value: object) -> None:
    if hasattr(values := getattr(message, name), "append"):
        values.append(value)
    else:
        _require_unset(message, name)
        setattr(message, name, value)


def _opened(message: Any, name: str) -> Any:
    if _field(message.DESCRIPTOR, name).message_type is None:
        raise ValueError(f"{name} is not a block")
    if not isinstance(block := getattr(message, name), Message):
        return block.add()
    _require_unset(message, name)
    block.SetInParent()
    return block


def _require_unset(message: Any, name: str) -> None:
    if message.HasField(name):
        raise ValueError(f"{name} is given twice")


def _field(descriptor: Any, name: str) -> Any:
    field = descriptor.fields_by_name[name]
    if field.number >= FIRST_YIELDING_FIELD:
        raise LookupError(name)
    return field


@functools.cache
def _reader(descriptor: Any, name: str) -> Callable[[str], object]:
    """What turns the text of this field's value into the value."""
    field = _field(descriptor, name)
    if field.enum_type:
        return {value.name: value.number for value in field.enum_type.values}.__getitem__
    readers: dict[int, Callable[[str], object]] = {
        field.TYPE_STRING: _string,
        field.TYPE_BOOL: _TRUTHS.__getitem__,
        **dict.fromkeys((field.TYPE_FLOAT, field.TYPE_DOUBLE), lambda text: float(_decimal(text))),
        **dict.fromkeys(
            (field.TYPE_INT32, field.TYPE_UINT32, field.TYPE_INT64, field.TYPE_UINT64),
            lambda text: int(_decimal(text)),
        ),
    }
    return readers[field.type]


def _string(text: str) -> str:
    if not (text[0] in "\"'" and text.isascii() and text.isprintable()):
        raise ValueError(text)
    return text[1:-1]


def _decimal(text: str) -> str:
    """Python would also take 010, which is octal here, and 1_0."""
    if not _DECIMAL.fullmatch(text):
        raise ValueError(text)
    return text
