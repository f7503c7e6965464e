"""The arena: one block of memory in which values take turns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from caffelite.core import context
from caffelite.core.buffers import aligned_zeros, release_pages

HOST_ALIGNMENT = 64  # A cache line.
DEVICE_ALIGNMENT = 256  # As CUDA's own allocations, which cuDNN's fastest engines may rely on.


class Lifetime(NamedTuple):
    """Some bytes that are in use from one op to another, both included."""

    nbytes: int
    first: int
    last: int


def place(lifetimes: Sequence[Lifetime], alignment: int) -> tuple[list[int], int]:
    """An offset for each, and the size of the whole.

    The largest goes first, each at the lowest offset that is free for all of its life.
    """
    sizes, firsts, lasts = np.array(lifetimes, np.int64).reshape(-1, 3).T
    sizes = -(-sizes // alignment) * alignment
    offsets, order = np.zeros_like(sizes), np.argsort(-sizes, kind="stable")
    for count, index in enumerate(order):
        placed = order[:count]
        rivals = placed[(firsts[placed] <= lasts[index]) & (lasts[placed] >= firsts[index])]
        offset, size = 0, int(sizes[index])
        for start, length in sorted(
            zip(offsets[rivals].tolist(), sizes[rivals].tolist(), strict=True)
        ):
            if start >= offset + size:
                break
            offset = max(offset, start + length)
        offsets[index] = offset
    return offsets.tolist(), int((offsets + sizes).max(initial=0))


class Arena:
    """A block on the host and one on the GPU. Nothing in them lasts from one pass to the next.

    So all the programs of a region share them. `generation` changes when a block is replaced.
    """

    def __init__(self) -> None:
        self.generation = 0
        self._blocks: dict[bool, Any] = {}

    def reserve(self, nbytes: int, on_device: bool) -> None:
        block, device = self._blocks.get(on_device), context.mode.device
        size = 0 if block is None else block.nbytes
        if block is not None and size < nbytes:
            self.generation += 1
            block = self._blocks[on_device] = None
        if block is None and on_device and device is not None:
            self._blocks[True] = device.allocate(nbytes, np.dtype(np.uint8)).view((nbytes,))
        elif block is None:
            self._blocks[False] = aligned_zeros(nbytes, np.uint8)

    def release_pages(self) -> None:
        if (block := self._blocks.get(False)) is not None:
            release_pages(block)

    def array(self, offset: int, count: int, dtype: np.dtype[Any], on_device: bool) -> Any:
        block = self._blocks[on_device]
        if on_device:
            return block.view((count,), dtype, byte_offset=offset)
        return block[offset : offset + count * dtype.itemsize].view(dtype)
