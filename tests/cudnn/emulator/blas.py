"""cuBLAS: column-major matrix products, with BLAS's rules for leading dimensions."""

import ctypes
from functools import partial
from types import SimpleNamespace

import numpy as np

from . import numerics
from .machine import real, require

EXECUTION_FAILED, TF32_MATH = 13, 3


class Cublas:
    def __init__(self, machine):
        self.machine = machine
        for letter, dtype in (("S", np.float32), ("D", np.float64)):
            setattr(self, f"cublas{letter}gemm_v2", partial(self._gemm, dtype))
            setattr(self, f"cublas{letter}gemmStridedBatched", partial(self._batched_gemm, dtype))
            setattr(self, f"cublas{letter}gemv_v2", partial(self._gemv, dtype))

    def cublasGetStatusString(self, status):
        if status == EXECUTION_FAILED:
            return ctypes.addressof(self.machine.last_fault)
        return real("cublas", "cublasGetStatusString")(status)

    def cublasCreate_v2(self, handle):
        handle[0] = self.machine.create("cuBLAS handle", SimpleNamespace(stream=None, math=0))

    def cublasDestroy_v2(self, handle):
        self.machine.stream(self._state(handle).stream)  # Its stream must outlive it.
        self.machine.destroy("cuBLAS handle", handle)

    def cublasSetStream_v2(self, handle, stream):
        self._state(handle).stream = stream

    def cublasSetMathMode(self, handle, mode):
        self._state(handle).math = mode

    def _state(self, handle):
        return self.machine.find("cuBLAS handle", handle)

    def _matrices(self, stream, dtype, shape, transposed, address, leading, step, write=False):
        """A batch of matrices which, after the optional transposition, has the given shape."""
        count, rows, columns = (shape[0], shape[2], shape[1]) if transposed else shape
        require(leading >= rows, f"leading dimension {leading} is less than {rows} rows")
        layout = (count, rows, columns), dtype, (step, 1, leading)
        stored = self.machine.access(stream, address, *layout, write=write)
        return stored.swapaxes(1, 2) if transposed else stored

    def _batched_gemm(self, dtype, handle, transpose_a, transpose_b, m, n, k, alpha, *arguments):
        a, b, (beta, *c, count) = arguments[:3], arguments[3:6], arguments[6:]
        state = self._state(handle)
        stream = self.machine.begin(state.stream)
        left = self._matrices(stream, dtype, (count, m, k), transpose_a, *a)
        right = self._matrices(stream, dtype, (count, k, n), transpose_b, *b)
        result = self._matrices(stream, dtype, (count, m, n), False, *c, write=True)
        if state.math == TF32_MATH and dtype == np.float32:
            self.machine.counts["tf32_operations"] += 1
            left, right = numerics.to_tf32(left), numerics.to_tf32(right)
        scalar = np.ctypeslib.as_ctypes_type(dtype).from_address
        with np.errstate(all="ignore"):
            product = left.astype(float) @ right.astype(float)
        numerics.blend(result, scalar(alpha).value, product, scalar(beta).value)

    def _gemm(self, dtype, *arguments):
        *head, a, lda, b, ldb, beta, c, ldc = arguments
        self._batched_gemm(dtype, *head, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1)

    def _gemv(self, dtype, handle, transpose, m, n, alpha, a, lda, x, x_step, beta, y, y_step):
        require(x_step == y_step == 1, "only dense vectors are emulated")
        rows, inner = (n, m) if transpose else (m, n)
        self._gemm(
            dtype, handle, transpose, 0, rows, 1, inner, alpha, a, lda, x, inner, beta, y, rows
        )
