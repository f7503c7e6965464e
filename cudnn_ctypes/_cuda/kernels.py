"""Loading and launching your own CUDA kernels."""

import ctypes
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cudnn_ctypes import _checks
from cudnn_ctypes._checks import PerAxis, Shape
from cudnn_ctypes._cuda.arrays import DeviceArray
from cudnn_ctypes._cuda.calls import BoundCall, DeviceResource, bind_and_run
from cudnn_ctypes._cuda.compiler import Folders, compile_cubin
from cudnn_ctypes._cuda.device import Device, active_device
from cudnn_ctypes._cuda.streams import Stream
from cudnn_ctypes._errors import CudnnError
from cudnn_ctypes._native.enums import DriverStatus
from cudnn_ctypes._native.libraries import driver

# The same on every compute capability since 3.0.
_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK = (1024, 1024, 64)
_MAX_THREADS_PER_BLOCK = 1024

KernelArgument = DeviceArray | np.generic | NDArray[Any] | ctypes.Structure | None


class Module(DeviceResource):
    """CUDA C++ source, compiled for a device (see `compile_cubin`) and loaded on it."""

    def __init__(
        self,
        source: str,
        device: Device | int = 0,
        *,
        defines: Mapping[str, object] | None = None,
        name: str = "kernels.cu",
        include_paths: Folders = (),
    ) -> None:
        device = active_device(device)
        cubin = compile_cubin(
            source,
            device.compute_capability,
            defines=defines,
            name=name,
            include_paths=include_paths,
        )
        super().__init__(device, driver.cuModuleLoadData.create(cubin))
        self._release_with(device._releaser(driver.cuModuleUnload, when_idle=True))
        self._name = name

    def kernel(self, name: str) -> "Kernel":
        """The `extern "C" __global__` function of that name."""
        return Kernel(self, name)

    def _describe(self) -> str:
        return repr(self._name)


class Kernel(DeviceResource):
    """One function of a Module."""

    def __init__(self, module: Module, name: str) -> None:
        _checks.instance("module", module, Module)._activate()
        try:
            address = driver.cuModuleGetFunction.create(module, _checks.c_string("name", name))
        except CudnnError as error:
            if error.status != DriverStatus.NOT_FOUND:
                raise
            raise ValueError(f'{module} has no extern "C" kernel named {name!r}') from None
        super().__init__(module.device, address, module)
        self._name = name
        self._parameter_sizes = _parameter_sizes(self)

    def bind_launch(
        self, stream: Stream, grid: PerAxis, block: PerAxis, *arguments: KernelArgument
    ) -> BoundCall:
        """Run `grid` blocks of `block` threads; each is a number or up to three numbers.

        A pointer is a DeviceArray or None. A number is a numpy scalar, such as `np.int64(n)`, and
        a struct is a `ctypes.Structure` or a numpy record; arrays that it points to are not kept
        alive. These are copied now. A 0-d numpy array is instead read at every launch, for a value
        that changes. All sizes are checked against the compiled kernel.
        """
        _checks.instance("stream", stream, Stream)
        blocks, threads = _extent("grid", grid, _MAX_GRID), _extent("block", block, _MAX_BLOCK)
        _checks.integer("the threads in a block", math.prod(threads), 1, _MAX_THREADS_PER_BLOCK)
        values = [_storage(position, value) for position, value in enumerate(arguments)]
        sizes = [value.nbytes for value in values]
        if sizes != self._parameter_sizes:
            raise ValueError(
                f"kernel {self._name} takes arguments of {self._parameter_sizes} bytes, "
                f"but was given {sizes}"
            )
        addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        call = driver.cuLaunchKernel.bind(self, *blocks, *threads, 0, stream, addresses, None)
        return BoundCall(self._device, [call.using(values, *arguments)])

    launch = bind_and_run(bind_launch)

    def _describe(self) -> str:
        return repr(self._name)


def _parameter_sizes(kernel: Kernel) -> list[int]:
    sizes: list[int] = []
    ask = driver.cuFuncGetParamInfo.query
    while True:
        try:
            sizes.append(ask(ctypes.c_size_t, kernel, len(sizes), ctypes.c_size_t()))
        except CudnnError as error:
            if error.status != DriverStatus.INVALID_VALUE:  # Its answer past the last parameter.
                raise
            return sizes


def _extent(name: str, value: Any, limits: Shape) -> Shape:
    sizes = tuple(value) if _checks.is_sequence(value) else (value,)
    if not 1 <= len(sizes) <= len(limits):
        raise ValueError(f"{name} must have 1 to {len(limits)} entries, not {sizes}")
    return tuple(
        _checks.integer(f"{name}.{axis}", size, 1, limit)
        for axis, size, limit in zip("xyz", (*sizes, 1, 1), limits, strict=False)
    )


def _storage(position: int, value: object) -> NDArray[Any]:
    """The host memory from which each launch reads this argument."""
    if value is None or isinstance(value, DeviceArray):
        return np.array(0 if value is None else value.pointer, np.uint64)
    if isinstance(value, np.number | np.bool_ | np.void):
        return np.frombuffer(value.tobytes(), np.uint8)
    if isinstance(value, ctypes.Structure):
        return np.frombuffer(bytes(value), np.uint8)
    if isinstance(value, np.ndarray) and value.ndim == 0 and value.dtype.kind in "biufcV":
        return value.view()  # A view also stops `resize` from moving the memory.
    raise TypeError(
        f"kernel argument {position} is a {type(value).__name__}, which has no C type: pass a "
        "DeviceArray, None, a numpy scalar such as np.float32(1), a 0-d array or a ctypes.Structure"
    )
