"""OpenCV's ways to name a model's two files."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from caffelite.dnn.net import Net
from caffelite.errors import UsageError
from caffelite.formats.file_kinds import HEAD_BYTES, is_text
from caffelite.formats.files import StrPath, read_head

Source: TypeAlias = StrPath | bytes | bytearray | memoryview | NDArray[np.uint8]


def readNetFromCaffe(
    prototxt: Source | None = None,
    caffeModel: Source | None = None,
    *,
    bufferProto: Source | None = None,
    bufferModel: Source | None = None,
) -> Net:
    """Load a net, in the TEST phase. Each file is given as a path or as a buffer of its bytes."""
    definition = _path_or_bytes(prototxt) or _path_or_bytes(bufferProto)
    if definition is None:
        raise UsageError("a Caffe model needs its prototxt")
    return Net(definition, _path_or_bytes(caffeModel) or _path_or_bytes(bufferModel))


def readNet(model: Source, config: Source | None = None, framework: Source = "") -> Net:
    """`readNet(a, b)` takes a prototxt and a caffemodel in either order, whatever their names.

    `readNet("caffe", caffemodel, prototxt)` is OpenCV's form for buffers.
    """
    if not isinstance(framework, str):
        return readNet(framework, config, str(model))
    if framework.lower() not in ("", "caffe"):
        raise UsageError(f'caffelite reads Caffe models, not those of "{framework}"')
    first, second = _path_or_bytes(model), _path_or_bytes(config)
    if second is not None and (first is None or (_is_text(second) and not _is_text(first))):
        first, second = second, first
    return readNetFromCaffe(first, second)


def _path_or_bytes(source: Source | None) -> Path | bytes | None:
    """None for what OpenCV takes to mean that there is no such file."""
    if isinstance(source, str | os.PathLike):
        return Path(source) if os.fspath(source) else None
    if source is None:
        return None
    if not isinstance(source, bytes | bytearray | memoryview | np.ndarray):
        raise UsageError(f"a model's file must be a path or a buffer, not {type(source).__name__}")
    return bytes(source) or None


def _is_text(source: Path | bytes) -> bool:
    return is_text(source[:HEAD_BYTES] if isinstance(source, bytes) else read_head(source, "model"))
