"""What caffelite.dnn takes from OpenCV if that is there: other formats, and its exception."""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from caffelite.errors import CaffeliteError, UsageError

_P = ParamSpec("_P")
_R = TypeVar("_R")
_C = TypeVar("_C", bound=type)

_UNSPECIFIED_ERROR = -2  # cv2.Error.StsError

displaced: dict[str, Any] = {}
"""The members of `cv2.dnn` that `install_into_opencv` has replaced."""


def opencvs_own(name: str, purpose: str) -> Any:
    """`cv2.dnn.name` as OpenCV made it. `purpose` begins the message if there is none."""
    if name in displaced:
        return displaced[name]
    try:
        return getattr(importlib.import_module("cv2").dnn, name)
    except (ImportError, AttributeError) as error:
        raise UsageError(f"{purpose} needs OpenCV's cv2.dnn.{name} ({error})") from error


def ticks_per_nanosecond() -> float:
    """Programs divide by `cv2.getTickFrequency()`, which is 1e9 on Linux but less on Windows."""
    frequency = getattr(sys.modules.get("cv2"), "getTickFrequency", None)
    return frequency() / 1e9 if frequency else 1.0


def raises_cv2_error(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """In a program that has imported cv2, caffelite's exceptions become `cv2.error` as well."""

    @functools.wraps(function)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return function(*args, **kwargs)
        except CaffeliteError as error:
            _join_cv2_error(error)
            raise

    return wrapper


def methods_raise_cv2_error(cls: _C) -> _C:
    """`raises_cv2_error` for a class's constructor, public methods and properties."""
    for name, member in list(vars(cls).items()):
        if name.startswith("_") and name != "__init__":
            continue
        if isinstance(member, property):
            accessors: Any = (f and raises_cv2_error(f) for f in (member.fget, member.fset))
            setattr(cls, name, property(*accessors))
        elif inspect.isfunction(member):
            setattr(cls, name, raises_cv2_error(member))
    return cls


def _join_cv2_error(error: CaffeliteError) -> None:
    ours: Any = type(error)
    theirs: Any = getattr(sys.modules.get("cv2"), "error", None)
    if isinstance(theirs, type) and not issubclass(ours, theirs):
        error.__class__ = _joint_class(ours, theirs)


@functools.cache
def _joint_class(ours: type[CaffeliteError], theirs: type) -> type[CaffeliteError]:
    members = {
        "__module__": ours.__module__,
        # Pickle finds classes by name, and this one has none of its own.
        "__reduce__": lambda self: (_unpickled, (ours, self.args), vars(self)),
        "code": _UNSPECIFIED_ERROR,
        "err": property(str),
        "msg": property(str),
    }
    return type(ours.__name__, (ours, theirs), members)


def _unpickled(kind: type[CaffeliteError], args: tuple[Any, ...]) -> CaffeliteError:
    error = kind(*args)
    _join_cv2_error(error)
    return error
