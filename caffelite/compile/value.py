"""Values: the private memory of a Program."""

from __future__ import annotations

from typing import Any

import numpy as np

from caffelite.core import context
from caffelite.core.blob import Blob
from caffelite.core.storage import Copy, Form, Shape, Storage, shaped


class Value(Storage):
    """What one layer writes to one top. A layer that runs in place makes a new value.

    To binders and layers it is a Storage. But it does no bookkeeping when it is accessed, because
    the compiler has put every conversion into the program.
    """

    __slots__ = ("home", "memory", "name", "shape", "window_of", "written")

    def __init__(self, name: str, shape: Shape, count: int, dtype: np.dtype[Any]) -> None:
        super().__init__(count, dtype)
        self.name, self.shape = name, shape
        self.written: Copy | None = None  # The form that its producer writes.
        self.home: Storage | None = None  # If it outlives the pass, where that form is stored.
        self.memory: dict[Copy, Any] = {}  # A flat array for each form in use.
        self.window_of: tuple[Value, int] | None = None  # A wider value, and a channel of that.

    @property
    def is_window(self) -> bool:
        return self.window_of is not None

    def make_window(self, whole: Value, offset: int) -> None:
        """From now on it has no memory of its own, and only the channels-last form."""
        self.window_of, self.written = (whole, offset), Copy.of(self.shape, Form.CHANNELS_LAST)

    def view(self, shape: Shape, form: Form) -> Any:
        copy = Copy.of(shape, form)
        if self.window_of is not None:
            if copy != self.written:
                raise RuntimeError(f'"{self.name}" is a window, but a step wants another form')
            return self._window()
        if copy not in self.memory:  # In a dry binding. Nothing will touch these pages.
            device = context.mode.device
            if device is not None and form is Form.DEVICE:
                self.memory[copy] = device.allocate(self.capacity, self.dtype).view(copy.extent)
            else:
                self.memory[copy] = np.empty(self.capacity, self.dtype)
        return shaped(self.memory[copy], shape, form)

    def _window(self) -> Any:
        whole, start = self, 0
        while (place := whole.window_of) is not None:
            whole, start = place[0], start + place[1]
        return whole.view(whole.shape, Form.CHANNELS_LAST)[..., start : start + self.shape[1]]

    def holds(self, copy: Copy) -> bool:
        return copy == self.written

    def before_read(self, copy: Copy) -> None:
        pass

    def mark_written(self, copy: Copy) -> None:
        pass


def give_value(blob: Blob, name: str) -> Value:
    """Make a new value the data of a blob that has its final shape."""
    value = blob.data_storage = Value(name, blob.shape, blob.count, blob.dtype)
    return value


def value_of(blob: Blob) -> Value:
    value = blob.data_storage
    if not isinstance(value, Value):
        raise TypeError(f"{blob} has left its value: a pure layer must not share a top's memory")
    return value


def blob_of(value: Value) -> Blob:
    return Blob.over(value, value.shape)
