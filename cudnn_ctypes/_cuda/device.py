"""GPUs and their primary contexts, which cuDNN, cuBLAS, PyTorch and CuPy all share."""

import ctypes
import os
import sys
from collections.abc import Callable
from functools import cache

from cudnn_ctypes import _checks
from cudnn_ctypes._errors import CudnnError, UnavailableError
from cudnn_ctypes._native.enums import DeviceAttribute
from cudnn_ctypes._native.libraries import driver

_forked = False


def _note_fork() -> None:
    global _forked
    _forked = True


def _fork_error() -> UnavailableError:
    return UnavailableError(
        "CUDA cannot be used in a process that was forked after its parent had used it. "
        'Start the process with multiprocessing\'s "spawn" method instead.'
    )


@cache
def _initialize() -> None:
    initialize = driver.cuInit
    try:
        initialize(0)
    except CudnnError as error:
        message = f"no GPU can be used: {error}. Check nvidia-smi and CUDA_VISIBLE_DEVICES."
        raise UnavailableError(message, error.function, error.status, error.explanation) from None
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=_note_fork)


def require_driver() -> None:
    if _forked:
        raise _fork_error()
    _initialize()


def device_count() -> int:
    """The number of GPUs. Raises UnavailableError, which says why, where there is none."""
    require_driver()
    return driver.cuDeviceGetCount.create(c_type=ctypes.c_int)


@cache
def _primary_context(device: int) -> int:
    """Retained for the life of the process: memory handed to other libraries lives in it."""
    return driver.cuDevicePrimaryCtxRetain.create(device)


class Device:
    """One GPU. Wherever a device is asked for, its index will do too."""

    def __init__(self, index: int = 0) -> None:
        self._index = _checks.integer("the device index", index, 0)
        count = device_count()
        if self._index >= count:
            raise UnavailableError(f"there is no GPU {index}: this process sees {count}")
        self._device = driver.cuDeviceGet.create(self._index, c_type=ctypes.c_int)
        self._context = _primary_context(self._device)
        self._set_current = driver.cuCtxSetCurrent.bind(self._context)

    @property
    def index(self) -> int:
        return self._index

    @property
    def name(self) -> str:
        require_driver()
        name = ctypes.create_string_buffer(256)
        driver.cuDeviceGetName(name, len(name), self._device)
        return name.value.decode(errors="replace")

    @property
    def attributes(self) -> dict[str, int]:
        """Limits and counts, such as "multiprocessor_count", under the driver's names."""
        require_driver()
        ask = driver.cuDeviceGetAttribute.create
        return {
            attribute.name.lower(): ask(attribute, self._device, c_type=ctypes.c_int)
            for attribute in DeviceAttribute
        }

    @property
    def compute_capability(self) -> tuple[int, int]:
        attributes = self.attributes
        return attributes["compute_capability_major"], attributes["compute_capability_minor"]

    def memory_info(self) -> tuple[int, int]:
        """Free and total memory, in bytes."""
        self._activate()
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        driver.cuMemGetInfo_v2(free, total)
        return free.value, total.value

    def synchronize(self) -> None:
        """Wait for all work on this device, other libraries' included."""
        self._activate()
        driver.cuCtxSynchronize()

    def _activate(self) -> None:
        """Make the context current. Never cached: other libraries change it behind our back."""
        if _forked:
            raise _fork_error()
        self._set_current.run()

    def _releaser(
        self, release: Callable[[int], object], *, when_idle: bool = False
    ) -> Callable[[int], None]:
        """Wrap `release` for the garbage collector, which may interrupt work on another device."""

        def release_in_context(address: int) -> None:
            driver.cuCtxPushCurrent_v2(self._context)
            try:
                if when_idle:
                    driver.cuCtxSynchronize()
                release(address)
            finally:
                driver.cuCtxPopCurrent_v2.create()

        return release_in_context

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and other._index == self._index

    def __hash__(self) -> int:
        return self._index

    def __reduce__(self) -> tuple[type["Device"], tuple[int]]:
        return Device, (self._index,)

    def __repr__(self) -> str:
        return f"Device({self._index})"


def active_device(device: Device | int) -> Device:
    """The device that an argument names, with its context made current."""
    if not isinstance(device, Device):
        device = Device(device)
    device._activate()
    return device
