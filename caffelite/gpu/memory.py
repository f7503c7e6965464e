"""Device memory that is recycled, and uploads that do not wait. All of it assumes one stream."""

from __future__ import annotations

import itertools
import weakref
from collections import defaultdict
from typing import NamedTuple

import numpy as np

import cudnn_ctypes as cuda
from caffelite._kernels.layout import CopyBox
from caffelite.core.step import Call
from caffelite.core.storage import Array

_SMALLEST_STEP = 512
_LEAST_BYTES_FOR_THREADS = 2**20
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


class _Stage(NamedTuple):
    memory: Array
    await_free: Call
    mark_busy: Call


class Staging:
    """Pinned buffers that uploads take in turn, so that the host can run ahead of the device."""

    def __init__(self, stream: cuda.Stream) -> None:
        self.stream, self.stage_bytes = stream, _STAGE_BYTES
        stages = []
        for row in cuda.pinned_empty((_STAGES, _STAGE_BYTES), np.uint8, stream.device):
            sent = cuda.Event(stream.device, timing=False)
            stages.append(_Stage(row, sent.bind_synchronize(), sent.bind_record(stream)))
        self.stages = itertools.cycle(stages)


class Upload:
    """The way into one device array, in pieces. Each piece keeps its stage and its calls."""

    def __init__(self, staging: Staging, target: cuda.DeviceArray) -> None:
        self._pieces = []
        step = staging.stage_bytes // target.dtype.itemsize
        for start in range(0, target.size, step):
            stage, size = next(staging.stages), min(step, target.size - start)
            part = target.view(size, byte_offset=start * target.dtype.itemsize)
            staged = stage.memory[: part.nbytes].view(target.dtype)
            copy = cuda.bind_copy(staging.stream, part, staged)
            self._pieces.append((slice(start, start + size), stage, staged, copy))

    def send(self, source: Array) -> None:
        """One piece travels while the next is being staged."""
        values = source.reshape(-1)
        for span, stage, staged, copy in self._pieces:
            stage.await_free()
            _fill(staged, values[span])
            copy()
            stage.mark_busy()


def _fill(staged: Array, values: Array) -> None:
    """One core copies more slowly than the bus, so a large piece is shared among the threads."""
    is_plain = values.dtype == staged.dtype and values.flags.c_contiguous
    if is_plain and staged.nbytes >= _LEAST_BYTES_FOR_THREADS:
        CopyBox(values.view(np.uint8), staged.view(np.uint8))()
    else:
        staged[...] = values
