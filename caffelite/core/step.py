"""Steps: kernel calls bound ahead to fixed buffers, so that a pass decides nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from caffelite._kernels.layout import CopyBox
from caffelite.core import context
from caffelite.core import storage as storage_module
from caffelite.core.blob import Blob
from caffelite.core.buffers import aligned_zeros, bind_swap
from caffelite.core.storage import HOST, Copy, Form, Shape, Storage

Call = Callable[[], object]


class Step:
    """A list of calls, with the copies of blobs that they read and write.

    The access methods return the buffer to bind a call to: a numpy array, with the channels
    moved last for CHANNELS_LAST, or a device array. Its contents mean nothing until the step runs.
    Then everything read is made valid first, and everything written is marked afterwards.
    """

    __slots__ = ("calls", "kernel", "reads", "writes")

    def __init__(self, kernel: str) -> None:
        self.kernel = kernel  # The name that `caffelite time` shows.
        self.calls: list[Call] = []
        self.reads: list[tuple[Storage, Copy]] = []
        self.writes: list[tuple[Storage, Copy]] = []

    def add(self, call: Call) -> Step:
        self.calls.append(call)
        return self

    def extend(self, other: Step) -> Step:
        """Take in another step, which must not read what this one writes."""
        self.calls += other.calls
        self.reads += other.reads
        self.writes += other.writes
        return self

    def __call__(self) -> None:
        for storage, copy in self.reads:
            storage.before_read(copy)
        Storage.before_writes(self.writes)
        for call in self.calls:
            call()
        Storage.after_writes(self.writes)

    def read(self, blob: Blob, form: Form = Form.HOST) -> Any:
        return self._read(blob.data_storage, blob.shape, form)

    def overwrite(self, blob: Blob, form: Form = Form.HOST) -> Any:
        return self._write(blob.data_storage, blob.shape, form)

    def modify(self, blob: Blob, form: Form = Form.HOST) -> Any:
        self.read(blob, form)
        return self.overwrite(blob, form)

    def read_diff(self, blob: Blob, form: Form = Form.HOST) -> Any:
        return self._read(blob.diff_storage, blob.shape, form)

    def overwrite_diff(self, blob: Blob, form: Form = Form.HOST) -> Any:
        return self._write(blob.diff_storage, blob.shape, form)

    def modify_diff(self, blob: Blob, form: Form = Form.HOST) -> Any:
        self.read_diff(blob, form)
        return self.overwrite_diff(blob, form)

    def _write(self, storage: Storage, shape: Shape, form: Form) -> Any:
        self.writes.append((storage, Copy.of(shape, form)))
        return storage.view(shape, form)

    def _read(self, storage: Storage, shape: Shape, form: Form) -> Any:
        copy = Copy.of(shape, form)
        if copy.form is Form.CHANNELS_LAST and any(
            other is storage and held.form is copy.form and held != copy
            for other, held in self.reads
        ):
            return self._read_privately(storage, shape, copy.extent)
        self.reads.append((storage, copy))
        return storage.view(shape, form)

    def _read_privately(self, storage: Storage, shape: Shape, extent: Shape) -> Any:
        """A Storage has one channels-last copy, and this step reads it under two shapes."""
        self.reads.append((storage, HOST))
        source = storage.view(extent, Form.HOST)
        target = aligned_zeros(source.size, source.dtype).reshape(extent[0], extent[2], extent[1])
        self.calls.insert(0, bind_swap(source, target))
        return target.reshape(shape[0], *shape[2:], shape[1])


def copy_step(source: Blob, target: Blob, *, diff: bool = False) -> Step:
    """Copy data, or a diff, to a blob of the same shape, in the form that is at hand."""
    step, device = Step("copy"), context.mode.device
    read, write = (step.read_diff, step.overwrite_diff) if diff else (step.read, step.overwrite)
    if device is not None and source.count:
        return step.add(device.bind_copy(read(source, Form.DEVICE), write(target, Form.DEVICE)))
    return step.add(CopyBox(read(source, source.form), write(target, source.form)))


class WhenChanged:
    """A call that runs only if the values of its sources have changed since it last ran.

    It keeps packed, folded or uploaded weights current.
    """

    __slots__ = ("_checked_at", "_update", "_versions", "sources")

    def __init__(self, sources: Iterable[Blob], update: Call) -> None:
        self.sources, self._update = tuple(sources), update
        self._versions: list[int] | None = None
        self._checked_at: tuple[int, int] | None = None

    def __call__(self) -> None:
        # Asking hundreds of blobs, which the kernels have pushed out of the caches, is slow.
        now = context.now, storage_module.latest_watched_version
        if now == self._checked_at:
            return
        storages = [blob.data_storage for blob in self.sources]
        versions = [storage.version() for storage in storages]
        if versions != self._versions:
            self._update()
            self._versions = versions
        self._checked_at = now if all(map(Storage.watch, storages)) else None
