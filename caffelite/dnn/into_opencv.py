"""Gives an OpenCV that cannot read Caffe models its importer back."""

from __future__ import annotations

import functools
import importlib
import inspect
import threading
from collections.abc import Callable
from typing import Any

from caffelite import dnn
from caffelite.dnn.models import is_caffe_model
from caffelite.dnn.opencv import displaced, raises_cv2_error

_MODELS = ("Model", "ClassificationModel", "DetectionModel", "KeypointsModel", "SegmentationModel")

_lock = threading.Lock()


def install_into_opencv() -> None:
    """Make `cv2.dnn` run Caffe models through caffelite, for the rest of the process.

    Every other format stays with OpenCV. An OpenCV that has a Caffe importer is left as it is.
    """
    cv2: Any = importlib.import_module("cv2")
    with _lock:
        if not hasattr(cv2, "dnn") or hasattr(cv2.dnn, "readNetFromCaffe"):
            return
        for name in ("Net", *_MODELS):
            if theirs := getattr(cv2.dnn, name, None):
                displaced[name] = theirs
                joint = _joint_class(theirs, getattr(dnn, name))
                setattr(cv2.dnn, name, joint)
                setattr(cv2, f"dnn_{name}", joint)
        for name in ("registerLayer", "unregisterLayer"):
            both = _calling_both(getattr(cv2, f"dnn_{name}", None), getattr(dnn, name))
            setattr(cv2, f"dnn_{name}", both)
        displaced["readNet"], cv2.dnn.readNet = cv2.dnn.readNet, dnn.readNet
        for name in dnn.__all__:  # With readNetFromCaffe, the constants that OpenCV 5 dropped.
            if not hasattr(cv2.dnn, name):
                setattr(cv2.dnn, name, getattr(dnn, name))


def _calling_both(theirs: Callable[..., None] | None, ours: Callable[..., None]) -> Any:
    """A registered layer serves the nets of every format."""

    @functools.wraps(ours)
    def both(*arguments: Any, **named: Any) -> None:
        arguments += tuple(named[key] for key in ("type", "class") if key in named)
        if theirs is not None:
            theirs(*arguments)
        ours(*arguments)

    return both


class _Joint(type):
    """A class that makes objects of OpenCV's or of ours, and counts both as its instances."""

    def __instancecheck__(cls, instance: object) -> bool:
        real = vars(instance).get("_real") if isinstance(type(instance), _Joint) else instance
        stands_for = vars(cls).get("_stands_for", ())
        return super().__instancecheck__(instance) or isinstance(real, stands_for)


def _joint_class(theirs: type, ours: type) -> type:
    """Not a subclass of OpenCV's: in some versions, freeing an object of one corrupts the heap.

    An object of a script's own subclass holds the real object, and passes calls on to it.
    """

    @raises_cv2_error
    def make(*arguments: Any, **named: Any) -> Any:
        is_ours = issubclass(ours, dnn.Model) and is_caffe_model(*arguments, **named)
        return (ours if is_ours else theirs)(*arguments, **named)

    def new(cls: type, *arguments: Any, **named: Any) -> Any:
        return make(*arguments, **named) if cls is joint else object.__new__(cls)

    def init(self: Any, *arguments: Any, **named: Any) -> None:
        self._real = make(*arguments, **named)

    members = {name: _passing_on(name, theirs) for name in dir(theirs) if not name.startswith("_")}
    members |= {"__new__": new, "__init__": init, "__module__": theirs.__module__}
    joint = _Joint(theirs.__name__, (), members | {"_stands_for": (theirs, ours)})
    return joint


def _passing_on(name: str, theirs: type) -> Any:
    original = getattr(theirs, name)
    if not inspect.ismethoddescriptor(original):  # A static method.
        return original

    @functools.wraps(original)
    def method(self: Any, *arguments: Any, **named: Any) -> Any:
        real = getattr(self, "_real", self)
        result = getattr(real, name)(*arguments, **named)
        return self if result is real else result

    return method
