import numpy as np
import pytest

from cudnn_ctypes import BlasHandle, DeviceArray
from tests.cudnn.cases import assert_exact_to

both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])
either = [False, True]


def operands(dtype, *shapes):
    random = np.random.default_rng(0)
    return [random.normal(size=shape).astype(dtype) for shape in shapes]


def upload(matrix, transposed=False):
    return DeviceArray.from_numpy(matrix.swapaxes(-1, -2) if transposed else matrix)


@both_dtypes
@pytest.mark.parametrize("transpose_a", either)
@pytest.mark.parametrize("transpose_b", either)
@pytest.mark.parametrize(("batch_a", "batch_b"), [((), ()), ((2,), (2,)), ((), (2,)), ((2,), ())])
def test_gemm(stream, dtype, transpose_a, transpose_b, batch_a, batch_b):
    a, b, c = operands(dtype, (*batch_a, 3, 5), (*batch_b, 5, 7), (*(batch_a or batch_b), 3, 7))
    arrays = upload(a, transpose_a), upload(b, transpose_b), upload(c)
    flags = {"transpose_a": transpose_a, "transpose_b": transpose_b}
    BlasHandle(stream).gemm(*arrays, **flags, alpha=0.5, beta=-2)
    assert_exact_to(arrays[2].to_numpy(stream), 0.5 * a.astype(float) @ b - 2 * c, dtype)


@both_dtypes
@pytest.mark.parametrize("transpose", either)
@pytest.mark.parametrize("beta", [0, 1])
def test_gemv(stream, dtype, transpose, beta):
    a, x, y = operands(dtype, (3, 5), 5, 3)
    result = upload(y if beta else y * np.nan)
    BlasHandle(stream).gemv(upload(a, transpose), upload(x), result, transpose=transpose, beta=beta)
    assert_exact_to(result.to_numpy(stream), a.astype(float) @ x + beta * y, dtype)


def test_float32_is_exact_by_default(stream):
    a, b = operands(np.float32, (256, 256), (256, 256))
    c = DeviceArray((256, 256))
    BlasHandle(stream).gemm(upload(a), upload(b), c)
    assert_exact_to(c.to_numpy(stream), a.astype(float) @ b, np.float32)


def test_tf32_is_a_switch(emulator):
    a = upload(np.ones((2, 2), np.float32))
    BlasHandle(allow_tf32=True).gemm(a, a, DeviceArray((2, 2)))
    assert emulator.counts["tf32_operations"] == 1


@pytest.mark.parametrize(
    ("shapes", "dtype", "message"),
    [
        ([(3, 5), (4, 7), (3, 7)], "f4", "cannot multiply a 3x5 by a 4x7 matrix"),
        ([(3, 5), (5, 7), (7, 3)], "f4", r"c has shape \(7, 3\), but must have shape \(3, 7\)"),
        ([(4, 3, 5), (5, 7), (2, 3, 7)], "f4", "a matrix or a batch of 2 matrices"),
        ([(3, 0), (0, 7), (3, 7)], "f4", "shape of a .* not 0"),
        ([(3, 5), (5, 7), (3, 7)], "i4", "float32 or float64, not int32"),
    ],
)
def test_wrong_operands_are_named(stream, shapes, dtype, message):
    with pytest.raises(ValueError, match=message):
        BlasHandle(stream).gemm(*(DeviceArray(shape, dtype) for shape in shapes))
