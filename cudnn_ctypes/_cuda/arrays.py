"""Dense arrays in device memory."""

import ctypes
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from cudnn_ctypes import _checks
from cudnn_ctypes._checks import INT64_MAX, Shape
from cudnn_ctypes._cuda.calls import BoundCall, DeviceResource
from cudnn_ctypes._cuda.device import Device, active_device, require_driver
from cudnn_ctypes._cuda.streams import Stream
from cudnn_ctypes._errors import CudnnError, OutOfMemoryError
from cudnn_ctypes._native.enums import PointerAttribute
from cudnn_ctypes._native.libraries import Function, driver


def array_layout(shape: int | Sequence[int], dtype: DTypeLike) -> tuple[Shape, np.dtype[Any], int]:
    """The checked shape and dtype of a dense array, and its size in bytes."""
    sizes = _checks.integers(
        "shape", shape if _checks.is_sequence(shape) else [shape], 0, INT64_MAX
    )
    element = _checks.numpy_dtype(dtype)
    is_number = element.kind in "biufc" or element.name == "bfloat16"  # That one is ml_dtypes'.
    if not is_number or not element.isnative:
        raise ValueError(f"dtype must be a number type in native byte order, not {element}")
    label = f"the size in bytes of a {element} array of shape {sizes}"
    return sizes, element, _checks.integer(label, math.prod(sizes) * element.itemsize, 0, INT64_MAX)


def packed_strides(shape: Shape) -> Shape:
    """Strides, in elements, of a dense row-major array."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class DeviceArray(DeviceResource):
    """A dense row-major array on a GPU. A new one is uninitialised, like `numpy.empty`."""

    _writable = True

    def __init__(
        self, shape: int | Sequence[int], dtype: DTypeLike = np.float32, device: Device | int = 0
    ) -> None:
        self._shape, self._dtype, self._nbytes = array_layout(shape, dtype)
        device = active_device(device)
        super().__init__(device, _allocate(device, self._nbytes) if self._nbytes else 0)
        if self._nbytes:
            self._release_with(device._releaser(driver.cuMemFree_v2, when_idle=True))

    @classmethod
    def from_numpy(cls, array: ArrayLike, device: Device | int = 0) -> "DeviceArray":
        """A copy of a host array, with its shape and dtype."""
        host = np.asarray(array)
        result = cls(host.shape, host.dtype, device)
        result.copy_from(host)
        return result

    @classmethod
    def from_cuda_array(cls, source: object) -> "DeviceArray":
        """A view of a dense PyTorch, CuPy or Numba array, once the work queued on it is done."""
        interface = getattr(source, "__cuda_array_interface__", None)
        if not isinstance(interface, Mapping) or {"shape", "typestr", "data"} - interface.keys():
            raise TypeError(f"a {type(source).__name__} has no complete __cuda_array_interface__")
        array = cls.__new__(cls)
        layout = array_layout(interface["shape"], interface["typestr"])
        array._shape, array._dtype, array._nbytes = layout
        _require_dense(interface, array._shape, array._dtype.itemsize)
        address, read_only = interface["data"]
        address = _checks.integer("the data pointer", address, 0, INT64_MAX)
        _require_aligned(address, array._dtype)
        device = _device_holding(address, array._nbytes)
        # Not only the stream that the interface names: PyTorch names none, and needs waiting for.
        device.synchronize()
        needs = [source] if isinstance(source, DeviceArray) else []
        DeviceResource.__init__(array, device, address, *needs)
        array._writable = not read_only
        # Our work must be over before the lender may reuse the memory.
        array._release_with(device._releaser(lambda _: None, when_idle=True), source)
        return array

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def size(self) -> int:
        return self._nbytes // self._dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self._nbytes

    def view(
        self, shape: int | Sequence[int], dtype: DTypeLike | None = None, *, byte_offset: int = 0
    ) -> "DeviceArray":
        """An array over part of the same memory. It keeps this one alive, and closes with it."""
        self._require_open()
        view = DeviceArray.__new__(DeviceArray)
        layout = array_layout(shape, self._dtype if dtype is None else dtype)
        view._shape, view._dtype, view._nbytes = layout
        start = _checks.integer("byte_offset", byte_offset, 0, INT64_MAX)
        if start + view._nbytes > self._nbytes:
            raise ValueError(
                f"a view of {view._nbytes} bytes at byte {start} "
                f"does not fit in an array of {self._nbytes} bytes"
            )
        _require_aligned(self.pointer + start, view._dtype)
        DeviceResource.__init__(view, self._device, self.pointer + start, self)
        view._writable = self._writable
        return view

    def copy_from(self, array: ArrayLike, stream: Stream | None = None) -> None:
        """Upload a host array of the same shape, and wait until it has arrived.

        The copy follows the work queued on `stream`; with no stream, all work on the device.
        """
        require_array("the destination", self, written=True)
        host = np.asarray(array).astype(self._dtype, order="C", casting="same_kind", copy=False)
        if host.shape != self._shape:
            raise ValueError(f"cannot copy shape {host.shape} into an array of shape {self._shape}")
        self._await_others(stream)
        self._bind_transfer(driver.cuMemcpyHtoDAsync_v2, self, host.ctypes.data, stream, host)()

    def to_numpy(
        self, stream: Stream | None = None, *, out: NDArray[Any] | None = None
    ) -> NDArray[Any]:
        """Download, after the work queued on `stream`; with no stream, all work on the device."""
        self._require_open()
        if out is None:
            out = np.empty(self._shape, self._dtype)
        download = self._bind_download(stream, out)
        self._await_others(stream)
        download()
        return out

    def bind_to_numpy(self, stream: Stream, out: NDArray[Any]) -> BoundCall:
        """`to_numpy` into `out`, which may be any host memory. Unlike other calls, it waits."""
        return self._bind_download(_checks.instance("stream", stream, Stream), out)

    def _bind_download(self, stream: Stream | None, out: NDArray[Any]) -> BoundCall:
        require_host_twin("out", out, self, written=True)
        held = out.view()  # A view stops `resize` from moving the memory.
        return self._bind_transfer(driver.cuMemcpyDtoHAsync_v2, out.ctypes.data, self, stream, held)

    def _await_others(self, stream: Stream | None) -> None:
        if stream is None:
            self._device.synchronize()

    def _bind_transfer(
        self, copy: Function, to: object, source: object, stream: Stream | None, host: object
    ) -> BoundCall:
        if stream is not None:
            _checks.instance("stream", stream, Stream)
        transfer = copy.bind(to, source, self._nbytes, stream).using(host)
        calls = [transfer, driver.cuStreamSynchronize.bind(stream)]
        return BoundCall(self._device, calls if self._nbytes else [])

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """Lends the memory to PyTorch, CuPy or Numba, once all work on the device is done."""
        address = self.pointer if self._nbytes else 0
        self._device.synchronize()
        return {
            "version": 3,
            "shape": self._shape,
            "typestr": self._dtype.str,
            "data": (address, not self._writable),
            "strides": None,
            "stream": None,
        }

    def _describe(self) -> str:
        return f"shape={self._shape}, dtype={self._dtype}, device={self._device.index}"


def _allocate(device: Device, nbytes: int) -> int:
    try:
        return driver.cuMemAlloc_v2.create(nbytes, c_type=ctypes.c_ulonglong)
    except OutOfMemoryError as error:
        free, total = device.memory_info()
        message = f"GPU {device.index} cannot allocate {nbytes} bytes: {free} of {total} are free"
        raise OutOfMemoryError(message, error.function, error.status, error.explanation) from None


def _require_aligned(address: int, dtype: np.dtype[Any]) -> None:
    if address % dtype.itemsize:
        raise ValueError(f"{dtype} data must start at a multiple of {dtype.itemsize}: {address:#x}")


def _require_dense(interface: Mapping[str, Any], shape: Shape, itemsize: int) -> None:
    if interface.get("mask") is not None:
        raise ValueError("masked arrays are not supported")
    if interface.get("strides") is None or 0 in shape:
        return
    strides = _checks.integers("strides", interface["strides"], -INT64_MAX, INT64_MAX)
    dense = tuple(stride * itemsize for stride in packed_strides(shape))
    if any(size > 1 and a != b for size, a, b in zip(shape, strides, dense, strict=True)):
        raise ValueError(
            f"an array of shape {shape} has byte strides {strides}, not {dense}: make it contiguous"
        )


def _device_holding(address: int, nbytes: int) -> Device:
    if not nbytes:
        return Device(0)
    require_driver()
    index = ctypes.c_int()
    try:
        for byte in (address + nbytes - 1, address):
            driver.cuPointerGetAttribute(ctypes.byref(index), PointerAttribute.DEVICE_ORDINAL, byte)
    except CudnnError as error:
        raise ValueError(f"the {nbytes} bytes at {address:#x} are not device memory") from error
    return Device(index.value)


def require_array(
    name: str,
    array: object,
    shape: Shape | None = None,
    dtype: np.dtype[Any] | None = None,
    *,
    written: bool = False,
) -> DeviceArray:
    """Check an operand: an open DeviceArray, with the shape and dtype if those are given."""
    checked = _checks.instance(name, array, DeviceArray)
    checked._require_open()
    if shape is not None and checked.shape != shape:
        raise ValueError(f"{name} has shape {checked.shape}, but must have shape {shape}")
    if dtype is not None and checked.dtype != dtype:
        raise ValueError(f"{name} is {checked.dtype}, but must be {dtype}")
    if written and not checked._writable:
        raise ValueError(f"{name} is read-only")
    return checked


def require_host_twin(name: str, host: object, twin: DeviceArray, *, written: bool) -> None:
    """Check that a copy between a numpy array and `twin` may treat both as plain bytes."""
    array = _checks.instance(name, host, np.ndarray)
    if (array.shape, array.dtype) != (twin.shape, twin.dtype):
        raise ValueError(
            f"{name} is {array.dtype} of shape {array.shape}, "
            f"but the device array is {twin.dtype} of shape {twin.shape}"
        )
    if not array.flags.c_contiguous:
        raise ValueError(f"{name} must be contiguous, but has byte strides {array.strides}")
    if written and not array.flags.writeable:
        raise ValueError(f"{name} is read-only")


def require_apart(name: str, output: DeviceArray, **others: DeviceArray) -> None:
    """Check that an output shares no memory with the other operands."""
    for other_name, other in others.items():
        start = max(output.pointer, other.pointer)
        shared = min(output.pointer + output.nbytes, other.pointer + other.nbytes) - start
        if shared > 0:
            raise ValueError(f"{name} must not overlap {other_name}, but they share {shared} bytes")


def host_scalar(value: float, dtype: object) -> object:
    """A pointer to alpha or beta: a double for float64 data, and a float for all other types."""
    return ctypes.pointer(ctypes.c_double(value) if dtype == np.float64 else ctypes.c_float(value))
