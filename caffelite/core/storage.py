"""The memory behind a blob's data or diff: the only code that changes layout or crosses the bus."""

from __future__ import annotations

import enum
import itertools
import math
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from caffelite._kernels.layout import Lease, Transpose, fingerprint
from caffelite.core import context
from caffelite.errors import LimitError, UsageError

Array = NDArray[Any]
Shape = tuple[int, ...]

_ALIGNMENT = 64
_versions = itertools.count(1)  # Shared, so a version also tells one Storage from another.
_UNNUMBERED = -1  # A new version gets its number when it is asked for, which most never are.
latest_watched_version = 0  # Of any Storage that `watch` was called on.


class Form(enum.IntEnum):
    """The three copies that a Storage may hold."""

    HOST = 0  # Caffe's layout; the one that scripts see.
    CHANNELS_LAST = 1  # (N, C, ...) stored as (N, ..., C).
    DEVICE = 2  # Caffe's layout, on the GPU.


class Copy(NamedTuple):
    """A form, tagged with the extent it was made for: blobs of other shapes may share it."""

    form: Form
    extent: Shape = ()

    @staticmethod
    def of(shape: Shape, form: Form) -> Copy:
        if form is Form.DEVICE:
            return Copy(form, (math.prod(shape),))
        if form is Form.CHANNELS_LAST and len(shape) > 2:
            extent = (shape[0], shape[1], math.prod(shape[2:]))
            if min(extent[1:]) > 1 and extent[0] > 0:  # Otherwise both layouts are the same.
                return Copy(form, extent)
        return HOST


HOST = Copy(Form.HOST)


def aligned_zeros(count: int, dtype: Any = np.float32) -> Array:
    """A flat array that starts on a cache line. Its pages cost nothing until they are written."""
    size = count * np.dtype(dtype).itemsize
    try:
        memory = np.zeros(size + _ALIGNMENT, np.uint8)
    except MemoryError:
        raise LimitError(f"out of memory for {count:,} values ({size / 2**30:.1f} GiB)") from None
    start = -memory.__array_interface__["data"][0] % _ALIGNMENT
    aligned: Array = memory[start : start + size].view(dtype)
    return aligned


class Storage:
    """A fixed number of values, zero at first, in up to three copies that convert lazily.

    Buffers are made on first use and never move, so steps may keep pointers to them.
    """

    __slots__ = (
        "__weakref__",
        "_buffers",
        "_dependents",
        "_fingerprint",
        "_in_a_recipe",
        "_lease",
        "_recipe",
        "_swaps",
        "_valid",
        "_version",
        "_watched",
        "capacity",
        "dtype",
        "inspected",
    )

    def __init__(self, capacity: int, dtype: np.dtype[Any]) -> None:
        self.capacity, self.dtype = capacity, dtype
        self.inspected = False  # A script's look at it has made a recipe run.
        self._in_a_recipe = False  # As the result or as a source, now or earlier.
        self._buffers: dict[Form, Any] = {}
        self._swaps: dict[Form, tuple[Copy, Callable[[], object]]] = {}  # The latest into a form.
        self._valid: tuple[Copy, ...] = ()  # With none valid and no recipe, all values are zero.
        self._version, self._watched = 0, False
        self._lease: weakref.ref[Lease] | None = None
        self._fingerprint: int | None = None
        self._recipe: Callable[[Storage], None] | None = None
        self._dependents: list[weakref.ref[Storage]] = []

    # Access by built-in code

    def view(self, shape: Shape, form: Form) -> Any:
        """The buffer of one form, whether or not it is valid."""
        if form is Form.DEVICE:
            self._leave_other_device()
            return self._buffer(form).view(shape)
        flat = self._buffer(Copy.of(shape, form).form)[: math.prod(shape)]
        if form is Form.CHANNELS_LAST and len(shape) > 2:
            return flat.reshape(shape[0], *shape[2:], shape[1])
        return flat.reshape(shape)

    def before_read(self, copy: Copy) -> None:
        """Make a copy valid."""
        if self._lease is not None and copy is not HOST:
            self._notice_script_writes()
        if copy not in self._valid:
            self._refresh(copy)

    def before_write(self) -> None:
        """Compute whatever was deferred on the strength of the present values."""
        for reference in self._dependents:
            dependent = reference()
            if dependent is not None and dependent._recipe is not None:
                dependent.settle()

    def after_write(self, copy: Copy) -> None:
        """Make a copy the only valid one, and show its values to any arrays that scripts hold."""
        self._take_new_version()
        self._valid = (copy,)
        self._recipe = None
        if self._lease is not None:
            self._publish()

    def fill_zero(self) -> None:
        """Set all values to zero. The work is done later, in the form that is next asked for."""
        self.before_write()
        self._valid, self._recipe = (), None
        if self._version:
            self._take_new_version()
        if self._lease is not None:
            self._publish()

    def version(self) -> int:
        """A number that differs whenever the values may differ; 0 if they were never written."""
        if self._lease is not None:
            self._notice_script_writes()
        if self._version == _UNNUMBERED:
            self._version = next(_versions)
        return self._version

    def watch(self) -> bool:
        """Have every new version show in `latest_watched_version`.

        Returns False while that is not enough, because a script may write unnoticed.
        """
        self._watched = True
        return self._lease is None

    def _take_new_version(self) -> None:
        global latest_watched_version
        if self._watched:
            latest_watched_version = self._version = next(_versions)
        else:
            self._version = _UNNUMBERED

    def holds(self, copy: Copy) -> bool:
        """Whether this copy can be read with no conversion."""
        return copy in self._valid

    @property
    def allocated_bytes(self) -> int:
        return len(self._buffers) * self.capacity * self.dtype.itemsize

    # Access by scripts

    def lend(self, shape: Shape) -> Array:
        """The host copy, for a script that may write through it at any later time."""
        if self._in_a_recipe:
            context.tick()  # The plan has to know.
            involved = (self, *(reference() for reference in self._dependents))
            self.inspected |= any(storage and storage._recipe for storage in involved)
        self.before_read(HOST)
        self.before_write()
        lease: Any = self._lease and self._lease()
        if lease is None:
            lease = Lease(self._buffer(Form.HOST))
            self._lease = weakref.ref(lease)
        self.after_write(HOST)
        return np.ndarray(shape, self.dtype, lease)

    @property
    def leased(self) -> bool:
        """Whether a script still holds an array from `lend`."""
        return self._lease is not None and self._lease() is not None

    def _publish(self) -> None:
        if self.leased:
            self.before_read(HOST)
            self._valid, self._fingerprint = (HOST,), None
        else:
            self._lease = None

    def _notice_script_writes(self) -> None:
        if self.leased:
            previous, self._fingerprint = self._fingerprint, fingerprint(self._buffer(Form.HOST))
            if previous == self._fingerprint:
                return
        else:
            self._lease = None  # Its last write may have come after our last look.
        self._valid = (HOST,)
        self._take_new_version()

    # Deferred values

    def depend_on(self, sources: Iterable[Storage]) -> None:
        """Have any recipe of this Storage run before one of the sources is lent or written."""
        reference, self._in_a_recipe = weakref.ref(self), True
        for source in sources:
            source._in_a_recipe = True
            # Edited one entry at a time: nets in other threads may share these weights.
            for dead in [r for r in source._dependents if r() is None]:
                with suppress(ValueError):
                    source._dependents.remove(dead)
            if reference not in source._dependents:
                source._dependents.append(reference)

    def defer(self, recipe: Callable[[Storage], None]) -> None:
        """Leave the values uncomputed; `recipe(self)` writes them if they are ever needed."""
        self._valid, self._recipe = (), recipe
        self._take_new_version()

    def forget_recipe(self) -> None:
        """Drop deferred values, because a pass is about to replace them."""
        self._recipe = None

    def settle(self) -> None:
        """Compute deferred values now."""
        recipe, self._recipe = self._recipe, None
        if recipe is not None:
            # These are the very values that dependents count on, so they need no warning.
            dependents, self._dependents = self._dependents, []
            try:
                recipe(self)
            finally:
                self._dependents = dependents

    # Conversions

    def _buffer(self, form: Form) -> Any:
        if form not in self._buffers:
            self._buffers.setdefault(form, self._allocate(form))
        return self._buffers[form]

    def _leave_other_device(self) -> None:
        """After `set_device`, the values go to the new GPU by way of the host."""
        buffer = self._buffers.get(Form.DEVICE)
        if buffer is not None and buffer.device is not context.mode.device:
            if self._valid:
                self.before_read(HOST)
                self._valid = (HOST,)
            del self._buffers[Form.DEVICE]

    def _allocate(self, form: Form) -> Any:
        if form is not Form.DEVICE:
            return aligned_zeros(self.capacity, self.dtype)
        if context.mode.device is None:
            raise UsageError("device memory is available in GPU mode only")
        return context.mode.device.allocate(self.capacity, self.dtype)

    def _refresh(self, copy: Copy) -> None:
        self.settle()
        if not self._valid:
            self._write_zeros(copy.form)
            self._valid = (copy,)
        if copy not in self._valid and HOST not in self._valid:
            self._convert_to_host(self._valid[0])
            self._valid += (HOST,)
        if copy not in self._valid:
            self._convert_from_host(copy)
            self._valid = (*(c for c in self._valid if c.form is not copy.form), copy)

    def _write_zeros(self, form: Form) -> None:
        if form is Form.DEVICE:
            self._buffer(form).fill_zero()
        elif self._version:
            self._buffer(form).fill(0)

    def _convert_to_host(self, copy: Copy) -> None:
        if copy.form is Form.DEVICE:
            self._buffer(Form.DEVICE).download(self.view(copy.extent, Form.HOST))
        else:
            self._swap(copy, Form.CHANNELS_LAST, Form.HOST)

    def _convert_from_host(self, copy: Copy) -> None:
        if copy.form is Form.DEVICE:
            self._buffer(Form.DEVICE).upload(self.view(copy.extent, Form.HOST))
        else:
            self._swap(copy, Form.HOST, Form.CHANNELS_LAST)

    def _swap(self, copy: Copy, source: Form, target: Form) -> None:
        """Inputs and outputs convert in every pass, so the call is kept."""
        latest = self._swaps.get(target)
        if latest is None or latest[0] != copy:
            call = bind_swap(self.view(copy.extent, source), self.view(copy.extent, target))
            latest = self._swaps[target] = copy, call
        latest[1]()


def bind_swap(source: Array, target: Array) -> Callable[[], object]:
    """A call that sets target[n, b, a] = source[n, a, b]."""
    if source.itemsize == 4:
        return Transpose(source, target)
    return partial(np.copyto, target, source.swapaxes(1, 2))
