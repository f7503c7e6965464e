"""What is installed, whether it works, and what to fix."""

from collections.abc import Callable, Iterator
from ctypes import c_int
from functools import partial

import numpy as np

from cudnn_ctypes._cuda.arrays import DeviceArray
from cudnn_ctypes._cuda.blas import BlasHandle
from cudnn_ctypes._cuda.compiler import nvrtc_version
from cudnn_ctypes._cuda.device import Device, device_count
from cudnn_ctypes._cuda.kernels import Module
from cudnn_ctypes._cuda.streams import Stream
from cudnn_ctypes._dnn.convolution import Convolution
from cudnn_ctypes._dnn.handle import Handle, load_engines, version
from cudnn_ctypes._errors import CudnnError, UnavailableError
from cudnn_ctypes._native import loader
from cudnn_ctypes._native.enums import LibraryProperty
from cudnn_ctypes._native.libraries import cublas, cudnn, driver

_KERNEL = 'extern "C" __global__ void add_one(float* x) { *x += 1; }'


def _location(library: str) -> str:
    return str(loader.path_of(loader.open_library(library)))


def _cuda_release(number: int) -> str:
    return f"CUDA {number // 1000}.{number % 1000 // 10}"


def _cudnn() -> str:
    load_engines()
    release = f"{version() // 10000}.{version() // 100 % 100}.{version() % 100}"
    return f"{release} for {_cuda_release(cudnn.cudnnGetCudartVersion())}, {_location('cudnn')}"


def _cublas() -> str:
    numbers = (cublas.cublasGetProperty.query(c_int, part) for part in LibraryProperty)
    return f"{'.'.join(map(str, numbers))}, {_location('cublas')}"


def _nvrtc() -> str:
    major, minor = nvrtc_version()
    return f"{major}.{minor}, {_location('nvrtc')}"


def _driver() -> str:
    count = device_count()
    supported = driver.cuDriverGetVersion.query(c_int)
    return f"supports {_cuda_release(supported)}, sees {count} GPU{'s' * (count != 1)}"


def _gpu(index: int) -> str:
    device = Device(index)
    major, minor = device.compute_capability
    free, total = device.memory_info()
    return f"{device.name}, sm_{major}{minor}, {free >> 20} of {total >> 20} MiB free"


def _self_test() -> str:
    """A convolution, a matrix product and a kernel, each feeding the next."""
    supported, needed = driver.cuDriverGetVersion.query(c_int), cudnn.cudnnGetCudartVersion()
    if supported // 1000 < needed // 1000:
        raise UnavailableError(
            f"cuDNN is built for {_cuda_release(needed)}, but the driver supports only "
            f"{_cuda_release(supported)}. Upgrade the driver, or install the libraries for it."
        )
    stream = Stream()
    x = DeviceArray.from_numpy(np.arange(4, dtype=np.float32).reshape(1, 1, 2, 2))
    y, z = DeviceArray((1, 1, 1, 1)), DeviceArray((1, 1))
    Convolution(Handle(stream), x.shape, x.shape).forward(x, x, y)
    BlasHandle(stream).gemm(y.view((1, 1)), y.view((1, 1)), z)
    Module(_KERNEL).kernel("add_one").launch(stream, 1, 1, z)
    result, expected = z.to_numpy(stream).item(), (0 + 1 + 4 + 9) ** 2 + 1
    if not abs(result - expected) < 0.01:
        raise CudnnError(f"GPU 0 computed {result} instead of {expected}")
    return "a convolution, a matrix product and a compiled kernel ran on GPU 0"


def _outcome(title: str, check: Callable[[], str]) -> tuple[str, bool, str]:
    try:
        return title, True, check()
    except CudnnError as error:
        return title, False, str(error)


def examine() -> Iterator[tuple[str, bool, str]]:
    """For each check: its title, whether it passed, and what it found."""
    checks = {"cuDNN": _cudnn, "cuBLAS": _cublas, "NVRTC": _nvrtc, "driver": _driver}
    passed = {}
    for title, check in checks.items():
        outcome = _outcome(title, check)
        passed[title] = outcome[1]
        yield outcome
    for index in range(device_count() if passed["driver"] else 0):
        yield _outcome(f"GPU {index}", partial(_gpu, index))
    if all(passed.values()):
        yield _outcome("self-test", _self_test)
