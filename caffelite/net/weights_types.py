"""What the two formats of weights files have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from caffelite.core.blob import Blob

WHAT = "weights file"

NamedBlobs: TypeAlias = tuple[str, Sequence[Blob]]
"""A layer's name and its parameters."""


class StoredArray(NamedTuple):
    """An array in a file. It is read only once its shape is known to be wanted."""

    shape: tuple[int, ...]
    legacy: bool
    """The shape is padded to four axes with leading ones."""
    read: Callable[[], NDArray[Any]]

    def fits(self, shape: tuple[int, ...]) -> bool:
        return self.shape == ((1,) * (4 - len(shape)) + shape if self.legacy else shape)


class StoredLayer(NamedTuple):
    name: str
    arrays: dict[int, StoredArray]
    """By index among the layer's parameters."""
    complete: bool
    """The format stores every parameter, even one that is shared with an earlier layer."""
