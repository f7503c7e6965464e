"""Argument checks. ctypes wraps integers silently, and the libraries miss some bad values."""

import math
import numbers
import operator
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np

INT_MAX = 2**31 - 1
INT64_MAX = 2**63 - 1

Shape = tuple[int, ...]
PerAxis = int | Sequence[int]
T = TypeVar("T")


def integer(name: str, value: Any, minimum: int, maximum: int = INT_MAX) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not minimum <= number <= maximum:
        raise ValueError(f"{name} must be from {minimum} to {maximum}, not {number}")
    return number


def is_sequence(value: object) -> bool:
    return isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim == 1)


def integers(name: str, values: Any, minimum: int, maximum: int = INT_MAX) -> Shape:
    if not is_sequence(values):
        raise TypeError(f"{name} must be a tuple of integers, not {values!r}")
    label = f"each entry of {name} {tuple(values)}"
    return tuple(integer(label, value, minimum, maximum) for value in values)


def per_axis(name: str, value: PerAxis, axes: int, minimum: int) -> Shape:
    """One number for each axis, given either that or one number for all."""
    if not is_sequence(value):
        return (integer(name, value, minimum),) * axes
    values = integers(name, value, minimum)
    if len(values) != axes:
        raise ValueError(f"{name} {values} has {len(values)} entries, but there are {axes} axes")
    return values


def finite(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    with suppress(OverflowError):
        if math.isfinite(value):
            return float(value)
    raise ValueError(f"{name} must be finite, not {value}")


def numpy_dtype(value: Any) -> np.dtype[Any]:
    if value is not None:  # numpy would take that for float64.
        with suppress(TypeError, NotImplementedError):
            return cast("np.dtype[Any]", np.dtype(value))
    is_bfloat16 = isinstance(value, str) and value == "bfloat16"
    advice = ": import ml_dtypes, which adds it, or keep the bits in uint16" * is_bfloat16
    raise TypeError(f"dtype must be a numpy type, not {value!r}{advice}")


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def look_up(name: str, value: Any, table: Mapping[str, T]) -> T:
    return table[one_of(name, value, table)]


def instance(name: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
    return value


def c_string(name: str, text: object) -> bytes:
    encoded = instance(name, text, str).encode()
    if b"\0" in encoded:
        raise ValueError(f"{name} holds a NUL character at byte {encoded.index(0)}")
    return encoded
