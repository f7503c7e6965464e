"""Flat arrays on the host: making them, giving their memory back, and transposing them."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caffelite._kernels import pages
from caffelite._kernels.layout import Transpose
from caffelite.core import context
from caffelite.errors import LimitError

_ALIGNMENT = 64
_SPARE_BYTES = 32 * 2**20
_LEAST_BYTES_TO_RELEASE = 2**20


def aligned_zeros(count: int, dtype: Any = np.float32) -> NDArray[Any]:
    """A flat array that starts on a cache line. Its pages cost nothing until they are written."""
    size = count * np.dtype(dtype).itemsize
    try:
        memory = np.zeros(size + _ALIGNMENT, np.uint8)
    except MemoryError:
        context.memory_failures += 1
        raise LimitError(f"out of memory for {count:,} values ({size / 2**30:.1f} GiB)") from None
    start = -_address(memory) % _ALIGNMENT
    aligned: NDArray[Any] = memory[start : start + size].view(dtype)
    return aligned


def is_oversized(nbytes: int, needed: int) -> bool:
    """Whether a buffer was made for a far larger input than the present one."""
    return nbytes > max(4 * needed, needed + _SPARE_BYTES)


def release_pages(array: NDArray[Any]) -> None:
    """Give back the memory of a flat array whose values are of no more use, if there is much."""
    if array.nbytes >= _LEAST_BYTES_TO_RELEASE:
        pages.release(array.view(np.uint8))


class Workspace:
    """Floats that the calls of one net share, for what each makes and uses up at once."""

    def __init__(self) -> None:
        self._buffer = aligned_zeros(0)

    def take(self, count: int) -> NDArray[Any]:
        if count > self._buffer.size:
            self._buffer = aligned_zeros(count)
        return self._buffer[:count]


def weakly(buffer: Any) -> Callable[[], Any]:
    """A function that gives the buffer back for as long as any view of it lives, and then None."""
    if not isinstance(buffer, np.ndarray):
        revive: Callable[[], Any] = buffer.weakly()
        return revive
    # numpy's views refer to the array that owns the memory, and not to the views in between.
    owner = buffer.base if isinstance(buffer.base, np.ndarray) else buffer
    reference, shape, dtype = weakref.ref(owner), buffer.shape, buffer.dtype
    offset = _address(buffer) - _address(owner)
    return lambda: None if (held := reference()) is None else np.ndarray(shape, dtype, held, offset)


def _address(array: NDArray[Any]) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def bind_swap(source: NDArray[Any], target: NDArray[Any]) -> Callable[[], object]:
    """A call that sets target[n, b, a] = source[n, a, b]."""
    if source.itemsize == 4:
        return Transpose(source, target)
    return partial(np.copyto, target, source.swapaxes(1, 2))
