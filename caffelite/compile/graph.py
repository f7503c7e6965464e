"""What the compiler is given: layers, and the names and shapes of the blobs between them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from caffelite.core.layer import Layer
from caffelite.core.storage import Shape
from caffelite.proto.caffe_pb2 import LayerParameter


@dataclass(frozen=True, eq=False)
class Line:
    """A layer with its definition, which names its bottoms and tops."""

    layer: Layer
    param: LayerParameter
    file: str | None


@dataclass(frozen=True)
class Graph:
    """It refers to none of the net's blobs, so a hidden blob can hold it without a cycle."""

    lines: Sequence[Line]
    shapes: Mapping[str, Shape]  # Of every blob.
    # Blobs that share memory, as a Split's do, have one owner: the first of them.
    owners: Mapping[str, str]
    dtype: np.dtype[Any]
