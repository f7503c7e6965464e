"""Matrix products through cuBLAS, on row-major arrays.

cuBLAS is column-major, so it sees each array as its transpose. Hence c = a @ b is asked for as
c.T = b.T @ a.T, with the operands swapped.
"""

import numpy as np

from cudnn_ctypes import _checks
from cudnn_ctypes._checks import Shape
from cudnn_ctypes._cuda.arrays import DeviceArray, host_scalar, require_apart, require_array
from cudnn_ctypes._cuda.calls import BoundCall, DeviceResource, bind_and_run
from cudnn_ctypes._cuda.streams import Stream, active_stream
from cudnn_ctypes._native.enums import BlasMath, BlasOperation
from cudnn_ctypes._native.libraries import Function, cublas


class BlasHandle(DeviceResource):
    """cuBLAS on one stream (by default a new one). float32 is exact unless `allow_tf32`."""

    def __init__(self, stream: Stream | None = None, *, allow_tf32: bool = False) -> None:
        self._stream = stream = active_stream(stream)
        super().__init__(stream.device, cublas.cublasCreate_v2.create(), stream)
        self._release_with(stream.device._releaser(cublas.cublasDestroy_v2))
        cublas.cublasSetStream_v2(self, stream)
        math = BlasMath.TF32_TENSOR_OP_MATH if allow_tf32 else BlasMath.DEFAULT_MATH
        cublas.cublasSetMathMode(self, math)

    @property
    def stream(self) -> Stream:
        return self._stream

    def bind_gemm(
        self,
        a: DeviceArray,
        b: DeviceArray,
        c: DeviceArray,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> BoundCall:
        """c = alpha * a @ b + beta * c. With beta 0, c is not read.

        A 3-D c is a batch of products; a and b are then batches too, or one matrix for all.
        """
        batch = require_array("c", c, written=True).shape[:-2][:1]
        rows, inner = _matrix_shape("a", require_array("a", a, dtype=c.dtype), batch, transpose_a)
        depth, columns = _matrix_shape(
            "b", require_array("b", b, dtype=c.dtype), batch, transpose_b
        )
        if inner != depth:
            raise ValueError(f"cannot multiply a {rows}x{inner} by a {depth}x{columns} matrix")
        require_array("c", c, (*batch, rows, columns))
        require_apart("c", c, a=a, b=b)

        def operand(array: DeviceArray) -> tuple[object, ...]:
            *_, height, width = array.shape
            if not batch:
                return array, width
            return array, width, height * width if len(array.shape) == 3 else 0

        scale, blend = _scalars(alpha, beta, c)
        call = _routine("gemmStridedBatched" if batch else "gemm_v2", c).bind(
            self,
            *(_operation(transpose_b), _operation(transpose_a), columns, rows, inner),
            *(scale, *operand(b), *operand(a), blend, *operand(c), *batch),
        )
        return BoundCall(self._device, [call])

    def bind_gemv(
        self,
        a: DeviceArray,
        x: DeviceArray,
        y: DeviceArray,
        *,
        transpose: bool = False,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> BoundCall:
        """y = alpha * a @ x + beta * y. With beta 0, y is not read."""
        rows, columns = _matrix_shape("a", require_array("a", a), (), transpose)
        require_array("x", x, (columns,), a.dtype)
        require_array("y", y, (rows,), a.dtype, written=True)
        require_apart("y", y, a=a, x=x)
        height, width = a.shape
        scale, blend = _scalars(alpha, beta, y)
        call = _routine("gemv_v2", y).bind(
            self, _operation(not transpose), width, height, scale, a, width, x, 1, blend, y, 1
        )
        return BoundCall(self._device, [call])

    gemm = bind_and_run(bind_gemm)
    gemv = bind_and_run(bind_gemv)


def _matrix_shape(name: str, array: DeviceArray, batch: Shape, transposed: bool) -> Shape:
    shape = _checks.integers(f"the shape of {name}", array.shape, 1)
    if len(shape) < 2 or shape[:-2] not in ((), batch):
        batched = f" or a batch of {batch[0]} matrices" if batch else ""
        raise ValueError(f"{name} has shape {shape}, but must be a matrix{batched}")
    return (shape[-1], shape[-2]) if transposed else shape[-2:]


def _operation(transposed: bool) -> BlasOperation:
    return BlasOperation.T if transposed else BlasOperation.N


def _scalars(alpha: float, beta: float, result: DeviceArray) -> tuple[object, object]:
    return (
        host_scalar(_checks.finite("alpha", alpha), result.dtype),
        host_scalar(_checks.finite("beta", beta), result.dtype),
    )


def _routine(name: str, result: DeviceArray) -> Function:
    if result.dtype not in (np.float32, np.float64):
        raise ValueError(f"matrix products take float32 or float64, not {result.dtype}")
    routine: Function = getattr(cublas, f"cublas{'S' if result.dtype == np.float32 else 'D'}{name}")
    return routine
