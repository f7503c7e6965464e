"""Copies and fills that do not wait, and the pinned host memory that they need."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cudnn_ctypes import _checks
from cudnn_ctypes._cuda.arrays import (
    DeviceArray,
    array_layout,
    require_apart,
    require_array,
    require_host_twin,
)
from cudnn_ctypes._cuda.calls import BoundCall, DeviceResource, bind_and_run
from cudnn_ctypes._cuda.device import Device, active_device
from cudnn_ctypes._cuda.streams import Stream
from cudnn_ctypes._native.libraries import NativeCall, driver


class _PinnedMemory:
    """The base of a pinned numpy array. It has no `close`, which would leave views dangling."""

    def __init__(self, device: Device, nbytes: int) -> None:
        allocation = DeviceResource(device, driver.cuMemHostAlloc.create(max(nbytes, 1), 0))
        allocation._release_with(device._releaser(driver.cuMemFreeHost, when_idle=True))
        self._allocation = allocation
        self.__array_interface__ = {
            "version": 3,
            "shape": (nbytes,),
            "typestr": "|u1",
            "data": (allocation.pointer, False),
        }


def pinned_empty(
    shape: int | Sequence[int], dtype: DTypeLike = np.float32, device: Device | int = 0
) -> NDArray[Any]:
    """An uninitialised numpy array in page-locked memory, freed when its last view is."""
    sizes, element, nbytes = array_layout(shape, dtype)
    return np.asarray(_PinnedMemory(active_device(device), nbytes)).view(element).reshape(sizes)


def _pinned_address(name: str, host: Any, twin: DeviceArray, *, written: bool) -> int:
    require_host_twin(name, host, twin, written=written)
    base = host
    while isinstance(base, np.ndarray):
        base = base.base
    if not isinstance(base, _PinnedMemory):
        raise ValueError(
            f"{name} must come from pinned_empty(); for other host memory, "
            "use DeviceArray.copy_from() or to_numpy(), which wait"
        )
    return int(host.ctypes.data)


def _copy_call(stream: Stream, destination: object, source: object) -> tuple[NativeCall, int]:
    if isinstance(destination, np.ndarray):
        array = require_array("source", source)
        address = _pinned_address("destination", destination, array, written=True)
        return driver.cuMemcpyDtoHAsync_v2.bind(address, array, array.nbytes, stream), array.nbytes
    array = require_array("destination", destination, written=True)
    if isinstance(source, np.ndarray):
        address = _pinned_address("source", source, array, written=False)
        return driver.cuMemcpyHtoDAsync_v2.bind(array, address, array.nbytes, stream), array.nbytes
    other = require_array("source", source, array.shape, array.dtype)
    require_apart("destination", array, source=other)
    return driver.cuMemcpyDtoDAsync_v2.bind(array, other, array.nbytes, stream), array.nbytes


def bind_copy(
    stream: Stream, destination: DeviceArray | NDArray[Any], source: DeviceArray | NDArray[Any]
) -> BoundCall:
    """destination = source, for equal shapes and dtypes. One of the two may be pinned host memory.

    Leave the host array alone until the stream, or an event recorded after the copy, is done.
    """
    _checks.instance("stream", stream, Stream)
    call, nbytes = _copy_call(stream, destination, source)
    return BoundCall(stream.device, [call.using(destination, source)] if nbytes else [])


def bind_memset(stream: Stream, array: DeviceArray, byte: int = 0) -> BoundCall:
    """Set every byte of an array."""
    _checks.instance("stream", stream, Stream)
    require_array("array", array, written=True)
    value = _checks.integer("byte", byte, 0, 255)
    call = driver.cuMemsetD8Async.bind(array, value, array.nbytes, stream)
    return BoundCall(stream.device, [call] if array.nbytes else [])


copy = bind_and_run(bind_copy)
memset = bind_and_run(bind_memset)
