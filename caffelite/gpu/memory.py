"""Device memory that is recycled, and uploads that do not wait. All of it assumes one stream."""

from __future__ import annotations

import itertools
import weakref
from collections import defaultdict

import numpy as np

import cudnn_ctypes as cuda
from caffelite.core.storage import Array

_SMALLEST_STEP = 512
_STAGES, _STAGE_BYTES = 16, 4 * 2**20


def size_class(nbytes: int) -> int:
    """Round up by at most an eighth, so that blobs of similar sizes can take turns."""
    step = max(_SMALLEST_STEP, 1 << max(nbytes.bit_length() - 4, 0))
    return -(-nbytes // step) * step


class Pool:
    """Keeps freed blocks, since giving one back to the driver waits for the whole device.

    A block may be handed out again at once: its new work is queued behind its old.
    """

    def __init__(self, device: cuda.Device) -> None:
        self._device = device
        self._free: defaultdict[int, list[cuda.DeviceArray]] = defaultdict(list)

    def take(self, nbytes: int) -> cuda.DeviceArray:
        """Uninitialised bytes, which come back once no view or bound call refers to them."""
        size = size_class(nbytes)
        free = self._free[size]
        block = free.pop() if free else cuda.DeviceArray(size, np.uint8, self._device)
        loan = block.view(nbytes)
        weakref.finalize(loan, free.append, block).atexit = False
        return loan

    def release_unused(self) -> None:
        for free in list(self._free.values()):
            while free:
                free.pop().close()


class Uploader:
    """Copies through a ring of pinned buffers, so that the host can run ahead of the device."""

    def __init__(self, stream: cuda.Stream) -> None:
        self._stream, device = stream, stream.device
        buffers = cuda.pinned_empty((_STAGES, _STAGE_BYTES), np.uint8, device)
        self._stages = itertools.cycle([(row, cuda.Event(device, timing=False)) for row in buffers])

    def send(self, source: Array, target: cuda.DeviceArray) -> None:
        """Copy to the start of `target`. `source` may be changed as soon as this returns."""
        content = source.reshape(-1).view(np.uint8)
        for start in range(0, content.size, _STAGE_BYTES):
            piece = content[start : start + _STAGE_BYTES]
            buffer, sent = next(self._stages)
            sent.synchronize()
            staged = buffer[: piece.size]
            staged[...] = piece
            cuda.copy(self._stream, target.view(piece.size, np.uint8, byte_offset=start), staged)
            sent.record(self._stream)
