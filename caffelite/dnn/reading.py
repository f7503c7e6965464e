"""OpenCV's ways to name a model's two files."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from caffelite.dnn.net import Net
from caffelite.dnn.opencv import opencvs_own, raises_cv2_error
from caffelite.errors import CaffeliteError, UsageError
from caffelite.formats.file_kinds import HEAD_BYTES, is_text
from caffelite.formats.files import StrPath, read_head
from caffelite.proto.definitions import load_net

Source: TypeAlias = StrPath | bytes | bytearray | memoryview | NDArray[np.uint8]

_CAFFE_SUFFIXES = {".caffemodel", ".prototxt"}
_OTHER_SUFFIXES = {
    ".bin",
    ".cfg",
    ".net",
    ".onnx",
    ".pb",
    ".pbtxt",
    ".t7",
    ".tflite",
    ".weights",
    ".xml",
}


@raises_cv2_error
def readNetFromCaffe(
    prototxt: Source | None = None,
    caffeModel: Source | None = None,
    *,
    bufferProto: Source | None = None,
    bufferModel: Source | None = None,
) -> Net:
    """Load a net, in the TEST phase. Each file is given as a path or as a buffer of its bytes."""
    definition = _path_or_bytes(prototxt, bufferProto)
    if definition is None:
        raise UsageError("a Caffe model needs its prototxt")
    return Net(definition, _path_or_bytes(caffeModel, bufferModel))


@raises_cv2_error
def readNet(
    model: Source | None = None,
    config: Source | None = None,
    framework: Source | None = "",
    *more: Any,
    **named: Any,
) -> Any:
    """`readNet(a, b)` takes a prototxt and a caffemodel in either order, whatever their names.

    `readNet("caffe", bufferModel, bufferConfig)` is OpenCV's form for buffers. A model of another
    framework goes to OpenCV, with any further arguments, and the result is OpenCV's own net.
    """
    request = Request.of(model, config, framework, named)
    if request.is_for_opencv():
        arguments = request.arguments()
        others = {key: value for key, value in named.items() if not key.startswith("buffer")}
        return opencvs_own("readNet", "a model that is not Caffe's")(*arguments, *more, **others)
    first, second = _path_or_bytes(request.model), _path_or_bytes(request.config)
    if second is not None and (first is None or (_is_text(second) and not _is_text(first))):
        first, second = second, first
    return readNetFromCaffe(first, second)


class Request(NamedTuple):
    """The arguments of either form of `readNet`, each in its place."""

    model: Any
    config: Any
    framework: str

    @classmethod
    def of(cls, first: Any, second: Any, third: Any, named: dict[str, Any]) -> Request:
        if "bufferModel" in named:
            return cls(named["bufferModel"], named.get("bufferConfig"), first or third or "")
        if not isinstance(third, str | None):
            return cls(second, third, str(first))
        # A prototxt's path, too, may come before a buffer.
        is_framework = isinstance(first, str) and first.isalpha() and not os.path.exists(first)
        if is_framework and _is_buffer(second):
            return cls(second, named.get("bufferConfig"), first)
        return cls(first, second, third or "")

    def arguments(self) -> tuple[Any, ...]:
        """For OpenCV's `readNet`."""
        if _is_buffer(self.model):
            config = np.empty(0, np.uint8) if self.config is None else self.config
            return self.framework, self.model, config
        return self.model, self.config or "", self.framework

    def is_for_opencv(self) -> bool:
        paths = [Path(s) for s in (self.model, self.config) if isinstance(s, str | os.PathLike)]
        suffixes = {path.suffix.lower() for path in paths}
        if self.framework.lower() in ("", "caffe"):
            is_certain = bool(self.framework or suffixes & _CAFFE_SUFFIXES)
            # Caffe's files have been published as "model.bin" and "model.net" too.
            has_other = not is_certain and bool(suffixes & _OTHER_SUFFIXES)
            return has_other and not any(map(_is_prototxt, paths))
        if suffixes & _CAFFE_SUFFIXES:
            raise UsageError(f'the files are named as Caffe\'s, not as those of "{self.framework}"')
        return True


def _is_buffer(source: object) -> bool:
    return isinstance(source, bytes | bytearray | memoryview | np.ndarray)


def _path_or_bytes(*sources: Any) -> Path | bytes | None:
    """The first of these that is given. To OpenCV, an empty path means that there is no file."""
    for source in sources:
        if _is_buffer(source):
            return bytes(source)
        if not isinstance(source, str | os.PathLike | None):
            kind = type(source).__name__
            raise UsageError(f"a model's file must be a path or a buffer, not {kind}")
        if source and os.fspath(source):
            return Path(source)
    return None


def _is_text(source: Path | bytes) -> bool:
    head = source[:HEAD_BYTES] if isinstance(source, bytes) else read_head(source, "model")
    return bool(head) and is_text(head)


def _is_prototxt(path: Path) -> bool:
    try:
        return _is_text(path) and bool(load_net(path, lenient=True).param.layer)
    except CaffeliteError:
        return False
