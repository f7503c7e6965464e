"""A picture into the planes of a blob: resize, crop, swap, subtract and scale in one pass."""

from libc.math cimport floor, rint
from libc.stdint cimport INT32_MAX

import numpy as np

include "runtime/call.pxi"


cdef extern from "simd/image_blob/image_blob.h" nogil:
    enum: TAP_PADDING

    struct taps:
        int32_t *first
        int32_t *second
        float *weight

    struct recipe:
        int64_t plane
        float mean, scale

    struct image_blob_job:
        const uint8_t *pixels
        int64_t row_bytes, row_stride, channels
        int holds_floats, blends
        taps down, across
        const recipe *recipes
        float *planes
        int64_t height, width

    int (*image_to_planes[])(const image_blob_job *job) noexcept nogil


cdef class ImageToPlanes(Call):
    """planes[c] = (channel c of the resized picture - mean[c]) * scale[c].

    The picture is uint8 or float32, (H, W) or (H, W, C), with any strides. `planes` is float32,
    (C, height, width), and does not overlap it. Beyond their ends, `mean` is 0 and `scale` repeats.
    `swap` exchanges channels 0 and 2 first. `crop` keeps the aspect ratio and cuts out the centre.
    """

    cdef image_blob_job job

    def __cinit__(self, picture, planes, tuple mean, tuple scale, bint swap, bint crop):
        cdef Py_buffer *source = self.hold_rows(picture)
        cdef Py_buffer *target = self.hold(planes, "planes", "f", WRITE)
        cdef image_blob_job *job = &self.job
        if target.ndim != 3 or target.shape[0] != job.channels or not target.len or not scale:
            raise ShapeError(f"planes of shape {planes.shape} do not fit {job.channels} channels")
        if not PyBuffer_IsContiguous(target, b"C"):
            raise ShapeError("planes is not contiguous")
        job.planes, job.height, job.width = <float *>target.buf, target.shape[1], target.shape[2]
        self.lay_taps(source.shape[0], source.shape[1], job.channels * source.itemsize, crop)
        self.write_recipes(mean, scale, swap and job.channels >= 3)

    cdef Py_buffer *hold_rows(self, picture) except NULL:
        """The kernel needs each row in one piece, and at least a word long. A cut-out has that."""
        cdef Py_buffer *source = self.hold(picture, "the picture", "Bf", READ)
        if source.ndim not in (2, 3) or not source.len:
            raise ShapeError(f"an image must have shape (H, W) or (H, W, C), not {picture.shape}")
        cdef image_blob_job *job = &self.job
        job.channels = source.shape[2] if source.ndim == 3 else 1
        job.holds_floats = source.itemsize == sizeof(float)
        job.row_bytes = source.len // source.shape[0]
        if job.row_bytes > INT32_MAX or source.shape[0] > INT32_MAX:
            raise LimitError(f"an image of shape {picture.shape} has too many rows or columns")
        cdef Py_buffer *rows = source
        if not has_whole_rows(source, job.channels) or job.row_bytes < 4:
            flat = np.reshape(picture, (source.shape[0], -1))
            flat = np.pad(flat, ((0, 0), (0, 3))) if job.row_bytes < 4 else flat
            rows = self.hold(np.array(flat, order="C"), "the picture", "Bf", READ)
            job.row_bytes = rows.len // rows.shape[0]
        job.pixels, job.row_stride = <uint8_t *>rows.buf, rows.strides[0]
        return source

    cdef int lay_taps(self, int64_t rows, int64_t columns, int64_t step, bint crop) except -1:
        cdef image_blob_job *job = &self.job
        cdef double down = <double>job.height / rows, across = <double>job.width / columns
        cdef int64_t top = 0, left = 0
        if crop:
            down = across = <float>max(down, across)
            top = (<int64_t>rint(rows * down) - job.height) // 2
            left = (<int64_t>rint(columns * across) - job.width) // 2
            if rint(rows * down) == rows and rint(columns * across) == columns:
                down = across = 1  # OpenCV does not resize an image to the size that it has.
        job.blends = down != 1 or across != 1
        cdef int64_t entries = padded(job.height) + padded(job.width)
        cdef int32_t *memory = <int32_t *>self.allocate(3 * entries * sizeof(int32_t))
        job.down = self.axis_taps(memory, rows, job.height, top, down, 1)
        memory += 3 * padded(job.height)
        job.across = self.axis_taps(memory, columns, job.width, left, across, step)
        cdef int64_t x
        for x in range(job.width):
            # OpenCV does so for columns only; it shows in rounding.
            if job.across.first[x] == job.across.second[x]:
                job.across.weight[x] = 0
        return 0

    cdef taps axis_taps(
        self, int32_t *memory, int64_t size, int64_t count, int64_t start, double zoom, int64_t step
    ) noexcept:
        cdef int64_t i, below, entries = padded(count)
        cdef taps table = taps(memory, memory + entries, <float *>(memory + 2 * entries))
        cdef double spacing = 1 / zoom, position
        for i in range(entries):
            position = (start + min(i, count - 1) + 0.5) * spacing - 0.5
            if not self.job.holds_floats:
                position = <float>position  # As OpenCV does before it rounds the weights.
            below = <int64_t>floor(position)
            table.first[i] = min(max(below, 0), size - 1) * step
            table.second[i] = min(max(below + 1, 0), size - 1) * step
            table.weight[i] = position - below
        return table

    cdef int write_recipes(self, tuple mean, tuple scale, bint swap) except -1:
        cdef recipe *recipes = <recipe *>self.allocate(self.job.channels * sizeof(recipe))
        cdef int64_t channel, plane
        for channel in range(self.job.channels):
            plane = 2 - channel if swap and channel < 3 else channel
            recipes[channel] = recipe(
                plane, mean[plane] if plane < len(mean) else 0, scale[min(plane, len(scale) - 1)]
            )
        self.job.recipes = recipes
        return 0

    cdef int run(self) noexcept nogil:
        return image_to_planes[self.isa](&self.job)


cdef int64_t padded(int64_t count) noexcept:
    return (count + TAP_PADDING - 1) // TAP_PADDING * TAP_PADDING


cdef bint has_whole_rows(const Py_buffer *picture, int64_t channels) noexcept:
    return (
        picture.strides[0] % picture.itemsize == 0
        and picture.strides[1] == channels * picture.itemsize
        and (channels == 1 or picture.strides[2] == picture.itemsize)
    )
