"""Pooling in Caffe's layout, for float32 and float64.

Arrays are contiguous (N, C, H, W) and do not overlap. `kernel`, `stride` and `pad` are (h, w)
pairs; the size of the pooled array says how many windows there are. A window that lies wholly
outside the image gives 0, has index -1, and passes no gradient. Every output is overwritten.
"""

from cython cimport floating
from libc.stdint cimport int32_t
from libc.string cimport memset

from caffelite.errors import DataError, ShapeError

include "general/pooling_window.pxi"


cdef Windows checked_windows(image, pooled, kernel, stride, pad) except *:
    require_same_planes(image, pooled)
    return make_windows(image.shape[2:], kernel, stride, pad)


cdef require_same_planes(image, pooled):
    if image.shape[:2] != pooled.shape[:2]:
        raise ShapeError(f"an array of shape {image.shape} does not pool to {pooled.shape}")


cdef require_index_per_output(indices, pooled):
    if indices.shape != pooled.shape:
        raise ShapeError(f"the indices have shape {indices.shape}, not {pooled.shape}")


def max_forward(
    const floating[:, :, :, ::1] x not None,
    floating[:, :, :, ::1] y not None,
    int32_t[:, :, :, ::1] indices not None,
    kernel,
    stride,
    pad,
):
    """y = the maximum of each window, or NaN if it has one; indices = h * W + w of the first."""
    cdef Windows windows = checked_windows(x.base, y.base, kernel, stride, pad)
    require_index_per_output(indices.base, y.base)
    cdef Py_ssize_t n, c, i, j, h, w, index
    cdef Span rows, columns
    cdef floating best, value
    with nogil:
        for n in range(y.shape[0]):
            for c in range(y.shape[1]):
                for i in range(y.shape[2]):
                    rows = window_span(&windows.rows, i)
                    for j in range(y.shape[3]):
                        columns = window_span(&windows.columns, j)
                        best, index = 0, -1
                        for h in range(rows.start, rows.stop):
                            for w in range(columns.start, columns.stop):
                                value = x[n, c, h, w]
                                if index < 0 or (best == best and not value <= best):
                                    best, index = value, h * x.shape[3] + w
                        y[n, c, i, j] = best
                        indices[n, c, i, j] = <int32_t>index


def max_backward(
    const floating[:, :, :, ::1] dy not None,
    const int32_t[:, :, :, ::1] indices not None,
    floating[:, :, :, ::1] dx not None,
):
    """dx = 0, then dx[n, c].flat[indices] += dy. It compares no values."""
    require_same_planes(dx.base, dy.base)
    require_index_per_output(indices.base, dy.base)
    cdef Py_ssize_t n, c, i, j, index, area = dx.shape[2] * dx.shape[3]
    cdef floating *plane
    if area == 0:
        return
    with nogil:
        for n in range(dy.shape[0]):
            for c in range(dy.shape[1]):
                plane = &dx[n, c, 0, 0]
                memset(plane, 0, area * sizeof(floating))
                for i in range(dy.shape[2]):
                    for j in range(dy.shape[3]):
                        index = indices[n, c, i, j]
                        if index >= area:
                            raise DataError(f"index {index} is outside a plane of {area} values")
                        if index >= 0:
                            plane[index] += dy[n, c, i, j]


def average_forward(
    const floating[:, :, :, ::1] x not None, floating[:, :, :, ::1] y not None, kernel, stride, pad
):
    """y = the sum of each window over its area, which counts padding but no overhang beyond it."""
    cdef Windows windows = checked_windows(x.base, y.base, kernel, stride, pad)
    cdef Py_ssize_t n, c, i, j, h, w
    cdef Span rows, columns
    cdef double total  # A float32 running sum drops small terms in global pooling.
    with nogil:
        for n in range(y.shape[0]):
            for c in range(y.shape[1]):
                for i in range(y.shape[2]):
                    rows = window_span(&windows.rows, i)
                    for j in range(y.shape[3]):
                        columns = window_span(&windows.columns, j)
                        total = 0
                        for h in range(rows.start, rows.stop):
                            for w in range(columns.start, columns.stop):
                                total += x[n, c, h, w]
                        y[n, c, i, j] = <floating>(total / (rows.divisor * columns.divisor))


def average_backward(
    const floating[:, :, :, ::1] dy not None,
    floating[:, :, :, ::1] dx not None,
    kernel,
    stride,
    pad,
):
    """dx = the gradient of `average_forward`."""
    cdef Windows windows = checked_windows(dx.base, dy.base, kernel, stride, pad)
    cdef Py_ssize_t n, c, i, j, h, w
    cdef Span rows, columns
    cdef floating share
    with nogil:
        dx[...] = 0
        for n in range(dy.shape[0]):
            for c in range(dy.shape[1]):
                for i in range(dy.shape[2]):
                    rows = window_span(&windows.rows, i)
                    for j in range(dy.shape[3]):
                        columns = window_span(&windows.columns, j)
                        share = dy[n, c, i, j] / (rows.divisor * columns.divisor)
                        for h in range(rows.start, rows.stop):
                            for w in range(columns.start, columns.stop):
                                dx[n, c, h, w] += share
