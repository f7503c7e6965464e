"""The patches that a window of any rank covers, as the columns of a matrix, and the way back.

`images` is (num, channels, pixels) and `columns` is (num, channels * taps, count), where pixels,
taps and the window's positions are each flattened in row-major order. The columns are those of
the positions from `first` on, so that a large image can be done in pieces.
"""

from cython cimport floating
from libc.stdint cimport int64_t

import math

from caffelite.errors import ShapeError

cdef enum:
    MAX_RANK = 32

cdef int64_t MAX_SIZE = 2 ** 31 - 1  # So that a product of two sizes cannot overflow.


cdef struct Axis:
    int64_t size, positions, kernel, stride, pad, dilation


cdef struct Run:
    # For one tap, `length` positions along the last axis. Those from `begin` to `end` lie in the
    # image, the first of them at `pixel`; the others lie in the padding.
    int64_t length, begin, end, pixel


cdef class Patches:
    """At position p, tap t of the window covers pixel p * stride - pad + t * dilation, per axis."""

    cdef Axis axes[MAX_RANK]
    cdef int rank
    cdef readonly int64_t pixels, taps, positions

    def __cinit__(self, size, positions, kernel, stride, pad, dilation):
        axes = list(zip(size, positions, kernel, stride, pad, dilation, strict=True))
        counts = [math.prod(size), math.prod(kernel), math.prod(positions)]
        if len(axes) > MAX_RANK or max(counts) > MAX_SIZE or not all(map(is_axis, axes)):
            raise ShapeError(
                f"no window has these (size, positions, kernel, stride, pad, dilation): {axes}"
            )
        self.pixels, self.taps, self.positions = counts
        self.rank = max(len(axes), 1)
        for index, axis in enumerate(axes or [(1, 1, 1, 1, 0, 1)]):
            self.axes[index] = Axis(axis[0], axis[1], axis[2], axis[3], axis[4], axis[5])

    def im2col(
        self, const floating[:, :, ::1] images, floating[:, :, ::1] columns, int64_t first=0
    ):
        """Overwrite `columns` with the pixels under the window, and with 0 in the padding."""
        self.check(images.shape, columns.shape, first)
        cdef int64_t n, row
        with nogil:
            for n in range(columns.shape[0] if columns.shape[2] else 0):
                for row in range(columns.shape[1]):
                    gather(
                        self, &images[n, row // self.taps, 0], row % self.taps,
                        first, columns.shape[2], &columns[n, row, 0],
                    )

    def col2im(
        self, const floating[:, :, ::1] columns, floating[:, :, ::1] images, int64_t first=0
    ):
        """Add each element of `columns` to the pixel that `im2col` would take it from."""
        self.check(images.shape, columns.shape, first)
        cdef int64_t n, row
        with nogil:
            for n in range(columns.shape[0] if columns.shape[2] else 0):
                for row in range(columns.shape[1]):
                    scatter(
                        self, &columns[n, row, 0], row % self.taps,
                        first, columns.shape[2], &images[n, row // self.taps, 0],
                    )

    cdef check(self, const Py_ssize_t *images, const Py_ssize_t *columns, int64_t first):
        if not (
            images[0] == columns[0] and images[2] == self.pixels
            and columns[1] == <object>images[1] * self.taps
            and 0 <= first <= self.positions - columns[2]
        ):
            raise ShapeError(
                f"images {images[0], images[1], images[2]} and columns "
                f"{columns[0], columns[1], columns[2]} from position {first} do not suit "
                f"{self.pixels} pixels, {self.taps} taps and {self.positions} positions"
            )

    cdef Run run_from(self, int64_t position, int64_t tap, int64_t most) noexcept nogil:
        """The run from `position` to the end of its line, or of `most` positions."""
        cdef const Axis *axis = &self.axes[self.rank - 1]
        cdef int64_t start = coordinate(axis, position, tap), pitch = 1
        cdef Run run
        run.length = min(most, axis.positions - position % axis.positions)
        run.begin = min(run.length, steps_to_cover(-start, axis.stride))
        run.end = min(run.length, steps_to_cover(axis.size - start, axis.stride))
        run.pixel = start + run.begin * axis.stride
        while axis != self.axes:
            position //= axis.positions
            tap //= axis.kernel
            pitch *= axis.size
            axis -= 1
            start = coordinate(axis, position, tap)
            if not 0 <= start < axis.size:
                run.end = run.begin
                break
            run.pixel += start * pitch
        return run


def is_axis(axis):
    size, positions, kernel, stride, pad, dilation = axis
    return min(size, positions, kernel, stride, pad + 1, dilation) >= 1 and max(axis) <= MAX_SIZE


cdef inline int64_t coordinate(const Axis *axis, int64_t position, int64_t tap) noexcept nogil:
    return position % axis.positions * axis.stride - axis.pad + tap % axis.kernel * axis.dilation


cdef inline int64_t steps_to_cover(int64_t distance, int64_t stride) noexcept nogil:
    return (distance + stride - 1) // stride if distance > 0 else 0


cdef void gather(
    Patches patches, const floating *image, int64_t tap, int64_t first, int64_t count, floating *row
) noexcept nogil:
    cdef int64_t i, done = 0, stride = patches.axes[patches.rank - 1].stride
    cdef Run run
    while done < count:
        run = patches.run_from(first + done, tap, count - done)
        for i in range(run.begin):
            row[done + i] = 0
        for i in range(run.end - run.begin):
            row[done + run.begin + i] = image[run.pixel + i * stride]
        for i in range(run.end, run.length):
            row[done + i] = 0
        done += run.length


cdef void scatter(
    Patches patches, const floating *row, int64_t tap, int64_t first, int64_t count, floating *image
) noexcept nogil:
    cdef int64_t i, done = 0, stride = patches.axes[patches.rank - 1].stride
    cdef Run run
    while done < count:
        run = patches.run_from(first + done, tap, count - done)
        for i in range(run.end - run.begin):
            image[run.pixel + i * stride] += row[done + run.begin + i]
        done += run.length
