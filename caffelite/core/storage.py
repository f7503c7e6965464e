"""The memory behind a blob's data or diff: its forms, its leases, and hidden values."""

from __future__ import annotations

import enum
import itertools
import math
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from caffelite._kernels.layout import Lease, fingerprint
from caffelite.core import context
from caffelite.core.buffers import aligned_zeros, bind_swap, release_pages, weakly
from caffelite.core.locks import Guard
from caffelite.errors import UsageError

Array = NDArray[Any]
Shape = tuple[int, ...]
Recipe = Callable[[], Array]  # Computes some values again, in Caffe's layout.

# Held while a Storage converts or changes state, since a script's thread may read during a pass.
_guard = Guard()
_versions = itertools.count(1)  # Shared, so a version also tells one Storage from another.
_UNNUMBERED = -1  # A new version gets its number when it is asked for, which most never are.
latest_watched_version = 0  # Moves when a Storage that `watch` was called on may have changed.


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
Writes = Sequence[tuple["Storage", Copy]]


def shaped(flat: Any, shape: Shape, form: Form) -> Any:
    """A flat buffer as the array that steps get: for CHANNELS_LAST, with axis 1 moved last."""
    if form is Form.DEVICE:
        return flat.view(shape)
    if form is Form.CHANNELS_LAST and len(shape) > 2:
        return flat.reshape(shape[0], *shape[2:], shape[1])
    return flat.reshape(shape)


class Retained:
    """A Storage's values at some moment. They are copied only if they are about to change."""

    __slots__ = ("__weakref__", "storage")

    def __init__(self, storage: Storage) -> None:
        self.storage = storage


class Promise:
    """A script's right to an array from `lend`, which it has not asked for yet."""

    __slots__ = ("__weakref__", "storage")

    def __init__(self, storage: Storage) -> None:
        self.storage = storage


class Room:
    """Memory in which the channels-last copies of several float32 Storages take turns.

    One that has to make way falls back on its recipe or, if it has none, on a host copy. No step
    may use two Storages of one room.
    """

    def __init__(self, capacity: int) -> None:
        self.buffer = aligned_zeros(capacity)
        self.occupant: weakref.ref[Storage] | None = None
        self.has_cost_a_copy = False


class Storage:
    """A fixed number of values, zero at first, in up to three copies that convert lazily.

    Buffers are made on first use, and never move while a step or an array points to them.

    A *hidden* Storage holds no values, but knows how to `compute` them when they are needed.
    """

    __slots__ = (
        "__weakref__",
        "_buffers",
        "_fingerprint",
        "_lease",
        "_promise",
        "_released",
        "_retained",
        "_room",
        "_swaps",
        "_valid",
        "_version",
        "_watched",
        "capacity",
        "compute",
        "derived",
        "dtype",
        "recipe",
        "was_read",
    )

    @property
    def is_window(self) -> bool:
        """Whether it is only some channels of a wider array, as a compiled value may be."""
        return False

    def __init__(self, capacity: int, dtype: np.dtype[Any]) -> None:
        self.capacity, self.dtype = capacity, dtype
        self.compute: Callable[[Storage], None] | None = None
        self.was_read = False  # Since it was hidden, or since someone last cleared this.
        self.derived: dict[object, Any] = {}  # What kernels make of the values: packed filters.
        self._buffers: dict[Form, Any] = {}
        self._released: dict[Form, Callable[[], Any]] = {}
        self._swaps: dict[Form, tuple[Copy, Callable[[], object]]] = {}  # The latest into a form.
        self._valid: tuple[Copy, ...] = ()  # With none valid and none hidden, all values are zero.
        self._version, self._watched = 0, False
        self._lease: weakref.ref[Lease] | None = None
        self._promise: weakref.ref[Promise] | None = None
        self._fingerprint: int | None = None  # Of the host copy, at the present version.
        self._retained: weakref.ref[Retained] | None = None
        self._room: Room | None = None
        self.recipe: Recipe | None = None  # For the present values, if they lie in a room.

    @property
    def nbytes(self) -> int:
        """Of one copy."""
        return self.capacity * self.dtype.itemsize

    @property
    def allocated_bytes(self) -> int:
        return len(self._buffers) * self.nbytes

    # Access by built-in code

    def view(self, shape: Shape, form: Form) -> Any:
        """The buffer of one form, whether or not it is valid."""
        if form is Form.HOST:
            return self._buffer(form)[: math.prod(shape)].reshape(shape)
        return shaped(self.flat(math.prod(shape), Copy.of(shape, form).form), shape, form)

    def flat(self, count: int, form: Form) -> Any:
        if form is Form.DEVICE:
            self._leave_other_device()
            return self._buffer(form).view((count,))
        return self._buffer(form)[:count]

    def before_read(self, copy: Copy) -> None:
        """Make a copy valid."""
        if copy not in self._valid or (self._lease is not None and copy is not HOST):
            self._with_values(self._refresh, copy)
        self.was_read = True

    # These two take all of a step's writes at once: on a GPU, they are much of a launch's cost.

    @staticmethod
    def before_writes(writes: Writes) -> None:
        """From now on, no conversion may write to the buffers of these copies."""
        with _guard.lock:
            for storage, copy in writes:
                if storage._retained is not None:
                    storage._copy_aside()
                if storage._room is not None:
                    storage.recipe = None
                    storage._enter_room(copy)
                if storage.compute is None:  # A hidden one stays so until the write is complete.
                    storage._valid, storage._version = (copy,), _UNNUMBERED
                    if storage._watched:
                        storage._take_new_version()

    @staticmethod
    def after_writes(writes: Writes) -> None:
        """Make each copy the only valid one, and show it in any arrays that scripts hold."""
        with _guard.lock:
            for storage, copy in writes:
                storage._valid, storage._version, storage.compute = (copy,), _UNNUMBERED, None
                if storage._watched:
                    storage._take_new_version()
                if storage._lease is not None:
                    storage._publish()

    def mark_written(self, copy: Copy) -> None:
        """For code that is about to write a copy, and will not say when it has finished."""
        writes = [(self, copy)]
        self.before_writes(writes)
        self.after_writes(writes)

    def fill_zero(self) -> None:
        """Set all values to zero. The work is done later, in the form that is next asked for."""
        if self._retained is not None:
            self._copy_aside()
        with _guard.lock:
            if self._version:
                self._take_new_version()
            self._valid, self.compute, self.recipe = (), None, None
            if self._lease is not None:
                self._publish()

    def adopt(self, values: Array) -> bool:
        """Take an array that nothing else uses as the host copy, if it fits and there is none."""
        flags = values.flags
        fits = (values.size, values.dtype) == (self.capacity, self.dtype) and values.size > 0
        if not (fits and flags.c_contiguous and flags.writeable and flags.aligned):
            return False
        with _guard.lock:
            if self._buffers or self._released or self._retained is not None:
                return False
            self._buffers[Form.HOST] = values.reshape(-1)
            self.mark_written(HOST)
            return True

    def send(self, values: Array) -> bool:
        """Write straight to the device, if that is where the last values were wanted."""
        copy = Copy(Form.DEVICE, (values.size,))
        with _guard.lock:
            buffer = self._buffers.get(Form.DEVICE)
            if buffer is None or self.leased:
                return False
            if copy not in self._valid:
                if any(math.prod(other.extent) > values.size for other in self._valid):
                    self.before_read(HOST)  # A blob keeps its contents beyond its present shape.
                return False
            if buffer.is_read_back or buffer.device is not context.mode.device:
                return False
            self.before_writes([(self, copy)])
            buffer.upload(values, is_only_copy=True)
            self.after_writes([(self, copy)])
            return True

    def holds(self, copy: Copy) -> bool:
        """Whether this copy can be read with no conversion."""
        return copy in self._valid

    @property
    def is_only_channels_last(self) -> bool:
        return len(self._valid) == 1 and self._valid[0].form is Form.CHANNELS_LAST

    def release_pages(self, count: int, *, keeps_host: bool = False) -> None:
        """Give back host memory that holds none of the first `count` values."""
        with _guard.lock:
            in_use = {copy.form: max(count, math.prod(copy.extent)) for copy in self._valid}
            for form in self._buffers.keys() - {Form.DEVICE}:
                if not (keeps_host if form is Form.HOST else self._room):
                    release_pages(self._buffers[form][in_use.get(form, count) :])

    # Noticing changes

    def version(self) -> int:
        """A number that differs whenever the values may differ; 0 if they were never written."""
        if self._lease is not None:
            with _guard.lock:
                self._notice_script_writes()
        if self._version == _UNNUMBERED:
            self._version = next(_versions)
        return self._version

    def watch(self) -> bool:
        """Have every new version show in `latest_watched_version`.

        Returns False while that is not enough, because a script may write unnoticed.
        """
        self._watched = True
        if self._lease is not None and not self.leased:
            self.version()  # The lease has ended, so this is the last look that is needed.
        return self._lease is None

    def _take_new_version(self) -> None:
        global latest_watched_version
        self._fingerprint = None
        if self._watched:
            latest_watched_version = self._version = next(_versions)
        else:
            self._version = _UNNUMBERED

    def retain(self) -> Retained:
        """The present values, for as long as the result lives. They must not be leased."""
        with _guard.lock:
            retained = self._retained() if self._retained else None
            if retained is None:
                retained = Retained(self)
                self._retained = weakref.ref(retained)
            return retained

    def _copy_aside(self) -> None:
        retained = self._retained() if self._retained else None
        if retained is not None:
            retained.storage = self._duplicate()
        self._retained = None

    def _duplicate(self) -> Storage:
        twin, device = Storage(self.capacity, self.dtype), context.mode.device
        if self.compute is not None:
            self.before_read(HOST)
        for copy in self._valid[:1]:
            if copy.form is Form.DEVICE and device is self._buffers[Form.DEVICE].device:
                device.bind_copy(*(each.view(copy.extent, copy.form) for each in (self, twin)))()
            else:
                copy = HOST if copy.form is Form.DEVICE else copy
                self.before_read(copy)
                np.copyto(twin._buffer(copy.form), self._buffer(copy.form))
            twin.mark_written(copy)
        return twin

    # Access by scripts

    def lend(self, shape: Shape) -> Array:
        """The host copy, for a script that may write through it at any later time."""
        self.was_read = True
        return np.ndarray(shape, self.dtype, self._with_values(self._lend, HOST))

    def _lend(self, copy: Copy) -> Any:
        global latest_watched_version
        if copy not in self._valid:
            self._refresh(copy)
        if self._retained is not None:
            self._copy_aside()
        lease = self._lease() if self._lease else None
        if lease is None:
            lease = Lease(self._buffer(Form.HOST))
            self._lease = weakref.ref(lease)
        if self._watched and self._fingerprint is not None:
            latest_watched_version = next(_versions)  # `version` will tell if it was only a look.
        else:
            self._take_new_version()
        self._valid, self.recipe = (HOST,), None
        return lease

    def promise(self) -> Promise:
        """While the result lives, the values are not hidden. Unlike a lease, it costs nothing."""
        promise = self._promise() if self._promise else None
        if promise is None:
            promise = Promise(self)
            self._promise = weakref.ref(promise)
        return promise

    @property
    def leased(self) -> bool:
        """Whether a script still holds an array from `lend`."""
        return self._lease is not None and self._lease() is not None

    @property
    def is_held(self) -> bool:
        """Whether it is leased or promised."""
        return self.leased or (self._promise is not None and self._promise() is not None)

    def _publish(self) -> None:
        self._fingerprint = None
        if self.leased:
            if HOST not in self._valid:
                self._refresh(HOST)
            self._valid = (HOST,)
        else:
            self._lease = None

    def _notice_script_writes(self) -> None:
        if self._lease is None or HOST not in self._valid:  # A step is writing another copy.
            return
        is_leased = self.leased
        # Hashing weights is far cheaper than packing them again after the script's next look.
        seen = fingerprint(self._buffer(Form.HOST)) if is_leased or self._watched else None
        if seen is None or seen != self._fingerprint:
            self._take_new_version()
            self._valid, self._fingerprint = (HOST,), seen
        if not is_leased:  # The lease has ended, and its last write is now accounted for.
            self._lease = None

    # Hidden values

    def hide(self, compute: Callable[[Storage], None]) -> bool:
        """Give up values and buffers. `compute(self)` has to write the values if they are needed.

        Returns False, and does nothing, if a script holds them.
        """
        with _guard.lock:
            if self.is_held:
                return False
            if not self._version or self._lease is not None:
                self._take_new_version()
            self._fingerprint = None
            self._valid, self.compute, self._lease, self.was_read = (), compute, None, False
            # A step may still point to a buffer. Then it is that one that has to come back.
            self._released.update({form: weakly(held) for form, held in self._buffers.items()})
            self._buffers, self._swaps = {}, {}
            return True

    def fill_when_needed(
        self, fill: Callable[[Array], None], if_version: int | None = None
    ) -> None:
        """`hide`, for values that `fill` can write to a flat array on the host."""
        with _guard.lock:
            if if_version is None or if_version == self.version():
                self.hide(partial(Storage._fill, fill=fill))

    def _fill(self, fill: Callable[[Array], None]) -> None:
        with _guard.lock:
            if self.compute is not None:
                fill(self._buffer(Form.HOST))
                self._valid, self.compute = (HOST,), None

    def _with_values(self, action: Callable[[Copy], Any], copy: Copy) -> Any:
        """Do something while the values are not hidden, and no other thread converts them."""
        while True:
            if (compute := self.compute) is not None:
                compute(self)  # Not under the lock: it may have to wait for a pass to end.
            with _guard.lock:
                if self.compute is None:
                    return action(copy)

    # Rooms

    @property
    def has_room(self) -> bool:
        return self._room is not None

    @property
    def wants_recipe(self) -> bool:
        """Whether a step that writes the values should then set `recipe`."""
        return self._room is not None and not self.leased

    def move_to(self, room: Room | None) -> None:
        """Keep the channels-last copy in this room, or in none. Steps have to be bound again."""
        with _guard.lock:
            self._give_up_channels_last()
            self._buffers.pop(Form.CHANNELS_LAST, None)
            self._released.pop(Form.CHANNELS_LAST, None)
            self._room, self.recipe, self._swaps = room, None, {}
            self._take_new_version()  # Version 0 would mean that the buffers hold zeros.

    def _enter_room(self, copy: Copy) -> None:
        room = self._room
        if room is not None and copy.form is Form.CHANNELS_LAST:
            occupant = room.occupant() if room.occupant else None
            if occupant is not None and occupant is not self and occupant._room is room:
                occupant._give_up_channels_last()
            room.occupant = weakref.ref(self)

    def _give_up_channels_last(self) -> None:
        if self.is_only_channels_last and self.recipe is not None:
            self.compute = partial(Storage._fill, fill=partial(_follow, self.recipe))
        elif self.is_only_channels_last:
            self._refresh(HOST)
            if self._room is not None:
                self._room.has_cost_a_copy = True
        self._valid = tuple(copy for copy in self._valid if copy.form is not Form.CHANNELS_LAST)

    # Conversions

    def _buffer(self, form: Form) -> Any:
        buffer = self._buffers.get(form)
        if buffer is None:
            with _guard.lock:
                revived = self._released[form]() if form in self._released else None
                buffer = self._allocate(form) if revived is None else revived
                buffer = self._buffers.setdefault(form, buffer)
        return buffer

    def _leave_other_device(self) -> None:
        """After `set_device`, the values go to the new GPU by way of the host."""
        if self._buffer(Form.DEVICE).device is not context.mode.device:
            if self._valid:
                self.before_read(HOST)
                self._valid = (HOST,)
            self._released.pop(Form.DEVICE, None)
            del self._buffers[Form.DEVICE]

    def _allocate(self, form: Form) -> Any:
        if form is Form.CHANNELS_LAST and self._room is not None:
            return self._room.buffer[: self.capacity]
        if form is not Form.DEVICE:
            return aligned_zeros(self.capacity, self.dtype)
        if context.mode.device is None:
            raise UsageError("device memory is available in GPU mode only")
        return context.mode.device.allocate(self.capacity, self.dtype)

    def _refresh(self, copy: Copy) -> None:
        if copy is not HOST:
            self._notice_script_writes()
            self._enter_room(copy)
        if not self._valid:
            self._write_zeros(copy.form)
            self._valid = (copy,)
        if copy not in self._valid and HOST not in self._valid:
            self._convert_to_host(self._valid[0])
            self._valid += (HOST,)
        if copy not in self._valid:
            self._valid = tuple(other for other in self._valid if other.form is not copy.form)
            self._convert_from_host(copy)
            self._valid += (copy,)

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


@np.errstate(all="ignore")
def _follow(recipe: Recipe, flat: Array) -> None:
    values = recipe()
    flat[: values.size] = values.ravel()
