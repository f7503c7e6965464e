"""One GPU as the rest of caffelite sees it: the only module, with its memory, that imports CUDA.

Everything is queued on one stream, and cudnn_ctypes' exceptions leave here as DeviceError.
"""

from __future__ import annotations

import gc
import math
import threading
import weakref
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

import cudnn_ctypes as cuda
from caffelite import system
from caffelite.core import context
from caffelite.core.step import Call
from caffelite.core.storage import Array, Shape
from caffelite.errors import CaffeliteError, DeviceError
from caffelite.gpu.memory import Pool, Staging, Upload
from caffelite.gpu.options import GpuOptions

_P = ParamSpec("_P")
_T = TypeVar("_T")

_TRIAL_KERNEL = 'extern "C" __global__ void nothing() {}'
_FIRST_PATIENCE = 8  # Batches that go through the host copy, after one had to be fetched back.


def _translated(error: cuda.CudnnError) -> DeviceError:
    if isinstance(error, cuda.OutOfMemoryError):
        context.memory_failures += 1
        return DeviceError(f"out of GPU memory ({error}). Try a smaller batch, with iter_size.")
    return DeviceError(str(error))


def count_gpus() -> int:
    """Raises DeviceError, with the reason, if this process can use none."""
    try:
        return cuda.device_count()
    except cuda.CudnnError as error:
        raise _translated(error) from error


def describe_gpu(index: int) -> dict[str, object]:
    """A GPU's name, memory in bytes and the driver's attributes. It needs no cuDNN."""
    try:
        device = cuda.Device(index)
        free, total = device.memory_info()
        return {"name": device.name, "free": free, "total": total, **device.attributes}
    except cuda.CudnnError as error:
        raise _translated(error) from error


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.checks: dict[Call, None] = {}


class Gpu:
    """Threads may share it: whatever uses a handle, a workspace or the pool holds its lock."""

    def __init__(self, index: int, options: GpuOptions) -> None:
        self.index, self.options = index, options
        self._modules: dict[str, cuda.Module] = {}
        self._kernels: dict[tuple[str, str], cuda.Kernel] = {}
        self._thread = _ThreadState()
        self._renew_lock()
        try:
            self._open()
        except cuda.CudnnError as error:
            raise _translated(error) from error
        system.on_fork(after_in_child=self._renew_lock)

    def _open(self) -> None:
        """Try every library now, so that a missing one cannot surface in the middle of a pass."""
        cuda.version()
        device = cuda.Device(self.index)
        self._stream = cuda.Stream(device)
        self._cudnn = cuda.Handle(self._stream, on_out_of_memory=self._release_idle_memory)
        self._blas = {False: cuda.BlasHandle(self._stream)}
        cuda.Module(_TRIAL_KERNEL, device).close()
        self._pool, self._staging = Pool(device), Staging(self._stream)
        self._shared_scratch = self._pool.take(0)
        self.name, self.multiprocessors = device.name, device.attributes["multiprocessor_count"]

    def _renew_lock(self) -> None:
        """A forked child must reach cudnn_ctypes' refusal, even if a thread held the lock."""
        self._lock = threading.RLock()

    def _locked(self, action: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        """Do something that may be repeated; if memory runs out, free what is idle and retry."""
        with self._lock:
            try:
                try:
                    return action(*args, **kwargs)
                except cuda.OutOfMemoryError:
                    self._release_idle_memory()
                    return action(*args, **kwargs)
            except cuda.CudnnError as error:
                raise _translated(error) from error

    def _release_idle_memory(self) -> None:
        gc.collect()
        self._pool.release_unused()

    def exclusive(self, *calls: Call) -> Call:
        """One call that makes these, with no other thread's use of shared memory in between."""

        def run() -> None:
            with self._lock:
                try:
                    for call in calls:
                        call()
                except cuda.CudnnError as error:
                    raise _translated(error) from error

        return run

    def _bind(self, bind: Callable[_P, Call], *args: _P.args, **kwargs: _P.kwargs) -> Call:
        return self.exclusive(self._locked(bind, *args, **kwargs))

    # Memory

    def allocate(self, count: int, dtype: np.dtype[Any]) -> Buffer:
        return Buffer(self, self.empty((count,), dtype))

    def empty(self, shape: Shape, dtype: Any) -> cuda.DeviceArray:
        nbytes = math.prod(shape) * np.dtype(dtype).itemsize
        return self._locked(self._pool.take, nbytes).view(shape, dtype)

    def zeros(self, shape: Shape, dtype: Any) -> cuda.DeviceArray:
        array = self.empty(shape, dtype)
        self.bind_clear(array)()
        return array

    def constant(self, values: Array) -> cuda.DeviceArray:
        array = self.empty(values.shape, values.dtype)
        self.upload(values, array)
        return array

    def shared_scratch(self, shape: Shape, dtype: Any) -> cuda.DeviceArray:
        """Memory that other steps use too. Its contents last for one `exclusive` call."""
        nbytes = math.prod(shape) * np.dtype(dtype).itemsize
        with self._lock:
            if nbytes > self._shared_scratch.nbytes:
                self._shared_scratch = self.empty((nbytes,), np.uint8)
            return self._shared_scratch.view(shape, dtype)

    def upload(self, source: Array, target: cuda.DeviceArray) -> None:
        """The two are of one size. `source` may be changed as soon as this returns."""
        self.bind_upload(target)(source)

    def bind_upload(self, target: cuda.DeviceArray) -> Callable[[Array], None]:
        """`upload`, for one source after another."""
        upload = self._locked(Upload, self._staging, target)
        return lambda source: self._locked(upload.send, source)

    def download(self, source: cuda.DeviceArray, target: Array) -> None:
        self.bind_download(source, target)()

    def bind_download(self, source: cuda.DeviceArray, target: Array) -> Call:
        fetch = self._bind(source.bind_to_numpy, self._stream, target)

        def download() -> None:
            self._run_checks()  # Not under the lock: a check may wait for a blob that is uploading.
            fetch()

        return download

    def bind_copy(self, source: cuda.DeviceArray, target: cuda.DeviceArray) -> Call:
        if source.pointer == target.pointer:
            return self.exclusive()
        return self._bind(cuda.bind_copy, self._stream, target.view(source.shape), source)

    def bind_clear(self, array: cuda.DeviceArray) -> Call:
        return self._bind(cuda.bind_memset, self._stream, array)

    # Waiting

    def synchronize(self) -> None:
        self._locked(self._stream.synchronize)
        self._run_checks()

    def check_later(self, check: Call) -> None:
        """Call this before this thread next sees any result, when it has to wait anyway."""
        self._thread.checks[check] = None

    def _run_checks(self) -> None:
        checks, self._thread.checks = self._thread.checks, {}
        failures = []
        for check in checks:  # All of them, so that one fault is not reported again by the next.
            try:
                check()
            except CaffeliteError as error:
                failures.append(error)
        if failures:
            raise failures[0]

    # Work

    def bind_launch(self, source: str, name: str, blocks: int, threads: int, *args: Any) -> Call:
        kernel = self._locked(self._kernel, source, name)
        return self._bind(kernel.bind_launch, self._stream, blocks, threads, *args)

    def _kernel(self, source: str, name: str) -> cuda.Kernel:
        if source not in self._modules:
            self._modules[source] = cuda.Module(source, self._stream.device)
        if (source, name) not in self._kernels:
            self._kernels[source, name] = self._modules[source].kernel(name)
        return self._kernels[source, name]

    def bind_gemm(self, *matrices: cuda.DeviceArray, **settings: Any) -> Call:
        """The arguments are those of `cudnn_ctypes.BlasHandle.bind_gemm`."""
        tf32 = self.options.tf32
        if tf32 not in self._blas:
            self._blas[tf32] = self._locked(cuda.BlasHandle, self._stream, allow_tf32=tf32)
        return self._bind(self._blas[tf32].bind_gemm, *matrices, **settings)

    def bind_softmax(self, axis: int, x: cuda.DeviceArray, y: cuda.DeviceArray) -> Call:
        return self._bind(cuda.Softmax(axis).bind_forward, self._cudnn, x, y)

    def bind_softmax_gradient(
        self, axis: int, *y_dy_dx: cuda.DeviceArray, accumulate: bool = False
    ) -> Call:
        bind = cuda.Softmax(axis).bind_backward
        return self._bind(bind, self._cudnn, *y_dy_dx, accumulate=accumulate)

    def bind_convolution(
        self, bind: Callable[[cuda.Convolution], Call], **problem: Any
    ) -> Call | None:
        """What `bind` makes of a `cudnn_ctypes.Convolution`; None if cuDNN has no plan for it."""
        options = self.options
        settings: dict[str, Any] = {
            "api": "graph" if options.cudnn == "graph" else "legacy",
            "grouping": "streams" if options.cudnn == "streams" else "native",
            "allow_tf32": options.tf32,
            "deterministic": options.deterministic,
            "benchmark": not options.deterministic,
            "workspace_limit": options.workspace_limit,
        }

        def attempt() -> Call | None:
            try:
                convolution = cuda.Convolution(self._cudnn, **problem, **settings)
                return self.exclusive(bind(convolution))
            except cuda.NotSupportedError:
                return None

        return self._locked(attempt)


class Buffer:
    """A Storage's device copy. Its transfers stay bound for as long as their size stays."""

    def __init__(self, device: Gpu, memory: cuda.DeviceArray) -> None:
        self.device, self._memory = device, memory
        self._clear: Call | None = None
        self._upload: Callable[[Array], None] | None = None
        self._upload_size: int | None = None
        self._download: tuple[Array, Call] | None = None
        self._is_only_copy = False
        self._detours, self._patience = 0, _FIRST_PATIENCE

    def view(self, shape: Shape) -> cuda.DeviceArray:
        return self._memory.view(shape)

    def upload(self, source: Array, *, is_only_copy: bool = False) -> None:
        # Kept from the second time on: weights go up once, and would only be in the way.
        upload, is_repeat = self._upload, source.size == self._upload_size
        if upload is None or not is_repeat:
            upload = self.device.bind_upload(self._memory.view(source.size))
            self._upload, self._upload_size = upload if is_repeat else None, source.size
        upload(source)
        self._is_only_copy = is_only_copy
        self._detours = max(self._detours - 1, 0)

    @property
    def is_read_back(self) -> bool:
        """Whether values that bypassed the host have lately been wanted there after all."""
        return self._detours > 0

    def download(self, target: Array) -> None:
        if self._is_only_copy:
            self._detours, self._patience = self._patience, 2 * self._patience
            self._is_only_copy = False
        # A Storage's host buffer does not move, so views of it differ only in their size.
        if self._download is None or self._download[0].size != target.size:
            call = self.device.bind_download(self._memory.view(target.shape), target)
            self._download = target, call
        self._download[1]()

    def fill_zero(self) -> None:
        self._clear = self._clear or self.device.bind_clear(self._memory)
        self._clear()

    def weakly(self) -> Callable[[], Buffer | None]:
        """A function that gives this memory back for as long as any view of it lives."""
        device, reference = self.device, weakref.ref(self._memory)
        return lambda: None if (memory := reference()) is None else Buffer(device, memory)
