"""Changing the size of feature maps: interpolation, and SegNet's unpooling."""

from cython cimport floating

import numpy as np

from caffelite.errors import DataError

include "runtime/call.pxi"


cdef extern from "simd/resample/resample.h" nogil:
    struct Tap "tap":
        int32_t low, high
        float weight

    struct resample_job:
        Image x, y
        const Tap *rows
        const Tap *columns

    int (*resample[])(const resample_job *job) noexcept nogil


cdef class Resample(Call):
    """y[n, i, j, c] = x[n, rows[i], columns[j], c], bilinear where a position is not whole.

    x and y are float32 with the channels last, and do not overlap.
    """

    cdef resample_job job

    def __cinit__(self, x, y, rows, columns):
        self.job.x = self.image(x, "x", READ)
        self.job.y = self.image(y, "y", WRITE, (x.shape[0], rows.size, columns.size, x.shape[3]))
        self.job.rows = self.taps(rows, "rows", x.shape[1])
        self.job.columns = self.taps(columns, "columns", x.shape[2])

    cdef const Tap *taps(self, positions, str name, int64_t size) except? NULL:
        last = min(size - 1, np.iinfo(np.int32).max)
        if positions.size and not (positions.min() >= 0 and positions.max() <= last):
            raise UsageError(f"{name} must be from 0 to {last}")
        taps = np.empty((positions.size, 3), np.int32)
        taps[:, 0], taps[:, 1] = np.floor(positions), np.ceil(positions)
        taps.view(np.float32)[:, 2] = positions - taps[:, 0]
        return <const Tap *>self.elements(taps, name, "i", taps.size, READ)

    cdef int run(self) noexcept nogil:
        return resample[self.isa](&self.job)


def unpool(
    const floating[:, :, ::1] x not None,
    const floating[:, :, ::1] mask not None,
    floating[:, :, ::1] y not None,
):
    """y = 0, then y[a, mask[a, i, b], b] = x[a, i, b] in rising i. No overlap.

    Caffe's layout is (N * C, pixels, 1) here, and the channels-last one is (N, pixels, C).
    """
    check_unpooling(x.base.shape, mask.base.shape, y.base.shape)
    cdef Py_ssize_t a, i, b
    y.base.fill(0)
    with nogil:
        for a in range(x.shape[0]):
            for i in range(x.shape[1]):
                for b in range(x.shape[2]):
                    y[a, position(mask[a, i, b], y.shape[1]), b] = x[a, i, b]


def unpool_backward(
    const floating[:, :, ::1] dy not None,
    const floating[:, :, ::1] mask not None,
    floating[:, :, ::1] dx not None,
):
    """dx[a, i, b] = dy[a, mask[a, i, b], b]. No overlap."""
    check_unpooling(dx.base.shape, mask.base.shape, dy.base.shape)
    cdef Py_ssize_t a, i, b
    with nogil:
        for a in range(dx.shape[0]):
            for i in range(dx.shape[1]):
                for b in range(dx.shape[2]):
                    dx[a, i, b] = dy[a, position(mask[a, i, b], dy.shape[1]), b]


cdef check_unpooling(tuple small, tuple mask, tuple large):
    if mask != small or (large[0], large[2]) != (small[0], small[2]):
        raise ShapeError(f"cannot unpool {small} into {large} with a mask of shape {mask}")


cdef inline Py_ssize_t position(double value, Py_ssize_t size) except -1 nogil:
    if not (0 <= value < size and <Py_ssize_t>value == value):
        with gil:
            raise DataError(
                f"the mask holds {value:g}, which is no position in a map of {size} pixels. "
                "The top must have the size of the Pooling layer's bottom: set upsample_h and "
                "upsample_w."
            )
    return <Py_ssize_t>value
