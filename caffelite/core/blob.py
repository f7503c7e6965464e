"""Blob: a shape, with data and a diff of that shape."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection, Iterable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from caffelite import limits
from caffelite.core import context
from caffelite.core.buffers import is_oversized
from caffelite.core.storage import HOST, Array, Copy, Form, Shape, Storage
from caffelite.errors import ShapeError, UsageError

_MODEST = 2**22  # A Storage of up to so many values is never worth replacing by a smaller one.


def real_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """float32 or float64, however it is spelled."""
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise UsageError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
    return np.dtype(dtype)


def real_array(values: ArrayLike, what: str, error: type[Exception] = UsageError) -> Array:
    """A script's values as an array of real numbers, not copied if they are one."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise ShapeError(f"{what} is not an array: its rows have unequal shapes") from None
    if array.dtype.kind not in "biuf":
        found = array.dtype if isinstance(values, np.ndarray) else type(values).__name__
        raise error(f"{what} must hold real numbers, not {found}")
    return array


def _checked_shape(dims: tuple[Any, ...]) -> Shape:
    if len(dims) == 1 and isinstance(dims[0], Iterable) and getattr(dims[0], "ndim", None) != 0:
        dims = tuple(dims[0])
    try:
        shape = tuple(map(operator.index, dims))
    except TypeError:
        raise ShapeError(f"a shape is made of whole numbers, not {dims}") from None
    limits.require_blob_shape(shape)
    return shape


class Blob:
    """An N-dimensional array of values, `data`, and one of gradients, `diff`; zero at first."""

    on_data_taken: Callable[[], object] | None = None  # A net watches its inputs with this.

    def __init__(self, shape: Iterable[int] | int = (), dtype: DTypeLike = np.float32) -> None:
        self._start(_checked_shape((shape,)), real_dtype(dtype))

    def _start(self, shape: Shape, dtype: np.dtype[Any]) -> None:
        self._shape, self._count, self._dtype = shape, math.prod(shape), dtype
        self.data_storage = Storage(self._count, dtype)
        self.diff_storage = Storage(self._count, dtype)
        self.revision = context.tick()  # Changes with the shape or the memory, not the values.

    @classmethod
    def scratch(cls, dtype: DTypeLike, shape: Shape = ()) -> Blob:
        """A blob of any dtype for a layer's own use, such as pooling indices."""
        blob = cls.__new__(cls)
        blob._start(shape, np.dtype(dtype))
        return blob

    @classmethod
    def over(cls, storage: Storage, shape: Shape) -> Blob:
        """A blob whose data is an existing Storage."""
        blob = cls.__new__(cls)
        blob._start(shape, storage.dtype)
        blob.data_storage = storage
        return blob

    # What scripts use

    @property
    def data(self) -> Array:
        """A writable view of the values. It stays live, and keeps its memory alive."""
        if self.on_data_taken is not None:
            self.on_data_taken()
        return self.data_storage.lend(self._shape)

    @property
    def diff(self) -> Array:
        """A writable view of the gradients, live like `data`."""
        return self.diff_storage.lend(self._shape)

    def assign(self, values: ArrayLike) -> None:
        """Copy in an array of this shape. For a GPU, that takes one copy less than `data`."""
        array = real_array(values, "the array to assign")
        if array.shape != self._shape:
            raise ShapeError(f"cannot assign shape {array.shape} to a blob of shape {self._shape}")
        if context.mode.device is None or not self.data_storage.send(array):
            self.overwrite()[...] = array

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def count(self) -> int:
        return self._count

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def num(self) -> int:
        return self._legacy_dimension(0)

    @property
    def channels(self) -> int:
        return self._legacy_dimension(1)

    @property
    def height(self) -> int:
        return self._legacy_dimension(2)

    @property
    def width(self) -> int:
        return self._legacy_dimension(3)

    def _legacy_dimension(self, axis: int) -> int:
        if len(self._shape) > 4:
            raise ShapeError(f"shape {self._shape} has no num, channels, height and width")
        return self._shape[axis] if axis < len(self._shape) else 1

    def reshape(self, *dims: Any) -> None:
        """Take a shape, given as numbers or as one sequence.

        Within the largest size so far, memory and contents stay; beyond it, they are fresh zeros.
        """
        self.set_shape(_checked_shape(dims))

    def reshape_like(self, other: Blob) -> None:
        """Take the shape of another blob."""
        self.set_shape(other.shape)

    def set_shape(self, shape: Shape) -> None:
        """`reshape`, for a shape that has been checked."""
        if shape != self._shape:
            count, data, diff = math.prod(shape), self.data_storage, self.diff_storage
            if not (count <= data.capacity <= _MODEST and count <= diff.capacity <= _MODEST):
                data, diff = self._fitted(data, count), self._fitted(diff, count)
            self.revision = context.tick()
            # One statement with no call in it, so Ctrl-C cannot leave a part of it undone.
            self._shape, self._count, self.data_storage, self.diff_storage = (
                shape,
                count,
                data,
                diff,
            )

    def _fitted(self, storage: Storage, count: int) -> Storage:
        """The same Storage if it is large enough, unless it is far too large and still unallocated.

        A script may have asked for more memory than there is, and must be able to take that back.
        """
        is_unused = not storage.allocated_bytes and storage.compute is None
        is_spare = is_unused and is_oversized(storage.nbytes, count * self._dtype.itemsize)
        return Storage(count, self._dtype) if is_spare or count > storage.capacity else storage

    def trim(self, shared: Collection[Storage]) -> None:
        """Give up far too large a memory, with its values, unless it is leased or `shared`."""
        for name in ("data_storage", "diff_storage"):
            storage: Storage = getattr(self, name)
            is_spare = is_oversized(storage.nbytes, self._count * self._dtype.itemsize)
            if is_spare and not storage.leased and storage not in shared:
                self.revision = context.tick()
                setattr(self, name, Storage(self._count, self._dtype))

    def unbind(self) -> None:
        """Have every step that uses this blob bound again."""
        self.revision = context.tick()

    def __repr__(self) -> str:
        return f"Blob(shape={self._shape}, dtype={self._dtype})"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Blob cannot be pickled or copied; use its data, which is an array")

    # What built-in code uses. Unlike `data`, these say whether they write, and their arrays are
    # good only until the next access.

    def read(self) -> Array:
        return self._host(self.data_storage, read=True, write=False)

    def modify(self) -> Array:
        return self._host(self.data_storage, read=True, write=True)

    def overwrite(self) -> Array:
        """The values' buffer, to be filled completely. In place, read the bottom first."""
        return self._host(self.data_storage, read=False, write=True)

    def read_diff(self) -> Array:
        return self._host(self.diff_storage, read=True, write=False)

    def modify_diff(self) -> Array:
        return self._host(self.diff_storage, read=True, write=True)

    def overwrite_diff(self) -> Array:
        return self._host(self.diff_storage, read=False, write=True)

    def zero_diff(self) -> None:
        self.diff_storage.fill_zero()

    def _host(self, storage: Storage, *, read: bool, write: bool) -> Array:
        # The view comes first, and keeps the buffer should another thread hide the Storage.
        array: Array = storage.view(self._shape, Form.HOST)
        if read:
            storage.before_read(HOST)
        if write:
            storage.mark_written(HOST)
        return array

    def share_data(self, other: Blob) -> None:
        """Use the other blob's memory for the values, under this blob's own shape."""
        if self.data_storage is not other.data_storage:
            self._require_shareable(other)
            self.data_storage, self.revision = other.data_storage, context.tick()

    def share_diff(self, other: Blob) -> None:
        if self.diff_storage is not other.diff_storage:
            self._require_shareable(other)
            self.diff_storage, self.revision = other.diff_storage, context.tick()

    def _require_shareable(self, other: Blob) -> None:
        if (self._count, self._dtype) != (other.count, other.dtype):
            raise ShapeError(f"{self} cannot share memory with {other}")

    def adopt_dtype(self, dtype: np.dtype[Any]) -> None:
        """Become a blob of zeros of this dtype, unless it has that dtype already."""
        if dtype != self._dtype:
            self._start(self._shape, dtype)

    def axis(self, index: int, field: str = "axis") -> int:
        """An axis as a definition gives it, counted from the front."""
        if not -len(self._shape) <= index < len(self._shape):
            raise ShapeError(f"{field} {index} is out of range for shape {self._shape}")
        return index % len(self._shape)

    @property
    def form(self) -> Form:
        """CHANNELS_LAST if the values are at hand in that form, else HOST.

        For steps whose results are the same, bit for bit, in either layout.
        """
        channels_last = Copy.of(self._shape, Form.CHANNELS_LAST)
        return channels_last.form if self.data_storage.holds(channels_last) else Form.HOST


class BlobVec(list[Blob]):
    """A layer's parameters, or its bottoms or tops."""

    dtype: np.dtype[Any] = np.dtype(np.float32)

    def __setitem__(self, index: Any, other: Any) -> None:
        """The blob stays and shares the other's values, so that nets and solvers follow."""
        if not (isinstance(other, Blob) and isinstance(self[index], Blob)):
            raise UsageError(
                f"a blob can be replaced only by one Blob, not by {type(other).__name__}. "
                "To set its values, assign to its data[...]."
            )
        blob: Blob = self[index]
        blob.share_data(other)

    def add_blob(self, *dims: Any) -> None:
        """Append a blob of zeros with this shape."""
        self.append(Blob(_checked_shape(dims), self.dtype))
