"""Pooling over regions of interest, each cut into a grid of bins."""

from cython cimport floating
from libc.float cimport FLT_MAX

import numpy as np

include "runtime/call.pxi"


cdef extern from "simd/roi_pooling/roi_pooling.h" nogil:
    struct Span "span":
        int32_t start, stop

    struct roi_job:
        Image x, y
        const int32_t *images
        const Span *rows
        const Span *columns

    int (*roi_max[])(const roi_job *job) noexcept nogil


cdef struct Bin:
    int64_t image, top, bottom, left, right


cdef class Regions:
    """R regions on a batch of feature maps of `shape` (N, C, H, W), checked to lie inside it.

    Bin (i, j) of region r covers the rows from rows[r, i, 0] up to rows[r, i, 1], and likewise
    the columns[r, j], of map images[r]. An empty bin gives 0 and passes no gradient.
    Arrays are contiguous and do not overlap. Results and gradients are overwritten.
    """

    cdef const int32_t[::1] images
    cdef const int32_t[:, :, ::1] rows, columns
    cdef tuple shape
    cdef int64_t count, height, width

    def __cinit__(self, tuple shape not None, images, rows, columns):
        num, _, height, width = self.shape = shape
        self.images = indices(images, "images", num - 1)
        self.rows = indices(rows, "rows", height)
        self.columns = indices(columns, "columns", width)
        self.count, self.height, self.width = len(images), rows.shape[1], columns.shape[1]
        for spans in (rows, columns):
            if spans.shape != (self.count, spans.shape[1], 2):
                raise ShapeError(f"spans have shape {spans.shape}, not ({self.count}, bins, 2)")

    cdef inline Bin bin(self, int64_t r, int64_t i, int64_t j) noexcept nogil:
        return Bin(
            self.images[r],
            self.rows[r, i, 0],
            self.rows[r, i, 1],
            self.columns[r, j, 0],
            self.columns[r, j, 1],
        )

    cdef check(self, tuple maps, tuple bins, int64_t maps_per_channel):
        channels, rest = divmod(self.shape[1], max(maps_per_channel, 1))
        if maps != self.shape or rest or bins != (self.count, channels, self.height, self.width):
            raise ShapeError(f"arrays of shapes {maps} and {bins} do not fit these regions")

    def max(self, const floating[:, :, :, ::1] x not None, floating[:, :, :, ::1] y not None):
        """y[r, c, i, j] = the maximum of channel c over the bin; from -FLT_MAX, skipping NaN."""
        self.check(x.base.shape, y.base.shape, 1)
        cdef int64_t r, c, i, j, _at
        with nogil:
            for r in range(self.count):
                for c in range(y.shape[1]):
                    for i in range(self.height):
                        for j in range(self.width):
                            y[r, c, i, j] = bin_max(x, c, self.bin(r, i, j), &_at)

    def max_backward(
        self,
        const floating[:, :, :, ::1] x not None,
        const floating[:, :, :, ::1] dy not None,
        floating[:, :, :, ::1] dx not None,
    ):
        """Each dy goes to the first maximum of its bin."""
        self.check(x.base.shape, dy.base.shape, 1)
        self.check(dx.base.shape, dy.base.shape, 1)
        cdef int64_t r, c, i, j, at, width = x.shape[3]
        dx[...] = 0
        with nogil:
            for r in range(self.count):
                for c in range(dy.shape[1]):
                    for i in range(self.height):
                        for j in range(self.width):
                            bin_max(x, c, self.bin(r, i, j), &at)
                            if at >= 0:
                                dx[self.images[r], c, at // width, at % width] += dy[r, c, i, j]

    def mean_by_position(
        self, const floating[:, :, :, ::1] x not None, floating[:, :, :, ::1] y not None
    ):
        """y[r, c, i, j] = the mean over the bin of channel (c * rows + i) * columns + j."""
        self.check(x.base.shape, y.base.shape, self.height * self.width)
        cdef int64_t r, c, i, j, channel = 0
        with nogil:  # Regions come last, so that one map stays in the cache for them all.
            for c in range(y.shape[1]):
                for i in range(self.height):
                    for j in range(self.width):
                        for r in range(self.count):
                            y[r, c, i, j] = bin_mean(x, channel, self.bin(r, i, j))
                        channel += 1

    def mean_by_position_backward(
        self, const floating[:, :, :, ::1] dy not None, floating[:, :, :, ::1] dx not None
    ):
        """Each dy is spread evenly over its bin."""
        self.check(dx.base.shape, dy.base.shape, self.height * self.width)
        cdef int64_t r, c, i, j, channel = 0
        dx[...] = 0
        with nogil:
            for c in range(dy.shape[1]):
                for i in range(self.height):
                    for j in range(self.width):
                        for r in range(self.count):
                            spread(dx, channel, self.bin(r, i, j), dy[r, c, i, j])
                        channel += 1


cdef class ChannelsLastMax(Call):
    """`Regions.max` for float32 arrays with the channels last."""

    cdef roi_job job

    def __cinit__(self, Regions regions not None, x, y):
        num, channels, height, width = regions.shape
        self.job.x = self.image(x, "x", READ, (num, height, width, channels))
        self.job.y = self.image(
            y, "y", WRITE, (regions.count, regions.height, regions.width, channels)
        )
        self.job.images = <int32_t *>self.hold(regions.images, "images", "i", READ).buf
        self.job.rows = <Span *>self.hold(regions.rows, "rows", "i", READ).buf
        self.job.columns = <Span *>self.hold(regions.columns, "columns", "i", READ).buf

    cdef int run(self) noexcept nogil:
        return roi_max[self.isa](&self.job)


cdef indices(values, str name, int64_t most):
    """A private copy, so that what was checked cannot change."""
    most = min(most, np.iinfo(np.int32).max)
    if values.size and not (values.min() >= 0 and values.max() <= most):
        raise UsageError(f"{name} must be from 0 to {most}")
    return np.array(values, np.int32, order="C")


cdef inline bint is_empty(Bin bin) noexcept nogil:
    return bin.bottom <= bin.top or bin.right <= bin.left


cdef inline floating bin_max(
    const floating[:, :, :, ::1] x, int64_t c, Bin bin, int64_t *at
) noexcept nogil:
    cdef floating best = 0 if is_empty(bin) else -FLT_MAX
    cdef int64_t h, w
    at[0] = -1
    for h in range(bin.top, bin.bottom):
        for w in range(bin.left, bin.right):
            if x[bin.image, c, h, w] > best:
                best, at[0] = x[bin.image, c, h, w], h * x.shape[3] + w
    return best


cdef inline floating bin_mean(const floating[:, :, :, ::1] x, int64_t c, Bin bin) noexcept nogil:
    cdef double total = 0
    cdef int64_t h, w
    if is_empty(bin):
        return 0
    for h in range(bin.top, bin.bottom):
        for w in range(bin.left, bin.right):
            total += x[bin.image, c, h, w]
    return total / ((bin.bottom - bin.top) * (bin.right - bin.left))


cdef inline void spread(
    floating[:, :, :, ::1] dx, int64_t c, Bin bin, floating gradient
) noexcept nogil:
    cdef int64_t h, w
    if is_empty(bin):
        return
    gradient /= (bin.bottom - bin.top) * (bin.right - bin.left)
    for h in range(bin.top, bin.bottom):
        for w in range(bin.left, bin.right):
            dx[bin.image, c, h, w] += gradient
