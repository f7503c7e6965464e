"""Kernels for int8 and bfloat16. narrow.h has their contracts.

A tensor is an (N, H, W, C) array, dense or a window of channels. It holds float32, or the variant's
narrow elements: uint8, or uint16 with the bits of bfloat16.
"""

include "runtime/call.pxi"
include "general/pooling_window.pxi"

from libc.stdint cimport int8_t

import numpy as np

from caffelite._kernels import runtime


cdef extern from "simd/narrow/variants.h" nogil:
    struct Tensor "tensor":
        char *data
        int64_t num, height, width, channels, pixel_step
        bint narrow

    enum narrow_activation:
        LINEAR, RECTIFIED, LEAKY

    struct narrow_epilogue:
        const float *scale
        const float *shift
        Tensor residual
        const float *residual_scale
        narrow_activation activation
        const float *slope
        const float *ceiling
        const float *zero

    struct narrow_filters:
        int64_t groups, outputs, height, width, inputs
        bint dilated, depthwise
        char *packed

    struct narrow_slide:
        int64_t stride, pad, dilation

    struct narrow_convolution:
        Tensor input, output
        const void *padding
        const float *input_scale
        narrow_filters filters
        narrow_slide y, x
        narrow_epilogue epilogue
        int32_t *offsets

    struct narrow_separable:
        const narrow_convolution *first
        const narrow_convolution *depthwise
        const narrow_convolution *last

    struct narrow_transform:
        Tensor input, output
        narrow_epilogue epilogue

    struct narrow_pooling:
        Tensor input, output
        const void *zero
        Windows windows
        bint average
        narrow_epilogue epilogue

    struct narrow_lrn:
        Tensor input, output
        const float *scale
        const float *shift
        int64_t radius
        float bias, weight
        narrow_epilogue epilogue

    struct narrow_variant:
        int element_bytes, centre, pair_limit, lanes
        int64_t (*packed_bytes)(const narrow_filters *filters) noexcept nogil
        int (*pack)(const narrow_filters *filters, const void *weights) noexcept nogil
        int64_t (*offset_count)(const narrow_filters *filters) noexcept nogil
        void (*prepare)(narrow_convolution *job) noexcept nogil
        int (*convolve)(const narrow_convolution *job) noexcept nogil
        int (*separable)(const narrow_separable *job) noexcept nogil
        int (*transform)(const narrow_transform *job) noexcept nogil
        int (*pool)(const narrow_pooling *job) noexcept nogil
        int (*lrn)(const narrow_lrn *job) noexcept nogil

    struct variant_row:
        const char *name
        unsigned features
        const narrow_variant *kernels

    const variant_row variant_rows[]
    enum: CACHE_LINE


MAX_DEPTH = 65536  # So many products of 255 and 127 fit a 32-bit sum.
MAX_REACH = 4096  # Of a stride, a pad or a window.
MAX_PATCH_SPAN = 1 << 30  # The elements in the rows under one patch. Offsets have 32 bits.


cdef class Variant:
    """The kernels of one element type on one instruction set."""

    cdef const narrow_variant *kernels
    cdef readonly str name, format
    cdef readonly int centre, pair_limit, lanes

    def __cinit__(self, str name):
        cdef const variant_row *row = variant_rows
        while row.name and not (row.name.decode() == name and is_usable(row)):
            row += 1
        if not row.name:
            raise UsageError(f'the kernels "{name}" are not available here')
        self.name, self.kernels = name, row.kernels
        self.format = "B" if row.kernels.element_bytes == 1 else "H"
        self.centre, self.pair_limit = row.kernels.centre, row.kernels.pair_limit
        self.lanes = row.kernels.lanes


cdef bint is_usable(const variant_row *row) except -1:
    return not row.features & ~<unsigned>runtime.feature_bits()


def variant_names():
    """Those that the chosen instruction set and this CPU allow, slowest first."""
    cdef const variant_row *row = variant_rows
    names = []
    while row.name:
        if is_usable(row):
            names.append(row.name.decode())
        row += 1
    return names


cdef class NarrowCall(Call):
    cdef const narrow_variant *kernels
    cdef readonly Variant variant

    cdef use(self, Variant variant):
        self.variant, self.kernels = variant, variant.kernels

    cdef Tensor tensor(self, array, str name, Access access, tuple shape=None) except *:
        cdef Py_buffer *buffer = self.hold(array, name, "f" + self.variant.format, access)
        if buffer.ndim != 4 or (shape is not None and array.shape != shape):
            raise ShapeError(f"{name} has shape {array.shape}, not {shape or '(N, H, W, C)'}")
        cdef Py_ssize_t *size = buffer.shape
        cdef int64_t step = pixel_stride(buffer) * buffer.itemsize
        if step < size[3] * buffer.itemsize:
            raise ShapeError(f"{name} is neither contiguous nor a window of channels")
        return Tensor(
            <char *>buffer.buf, size[0], size[1], size[2], size[3], step, buffer.itemsize < 4
        )

    cdef const void *pixel(self, array, str name, int64_t channels) except NULL:
        """One pixel of narrow elements; of zeros for None."""
        if array is None:
            return self.allocate(2 * channels + 1)
        return self.elements(array, name, self.variant.format, channels, READ)

    cdef fill_epilogue(self, narrow_epilogue *epilogue, tuple shape, affine, residual, activation):
        cdef int64_t channels = shape[3]
        epilogue.scale = self.floats(affine, "affine", 2 * channels, READ)
        epilogue.shift = epilogue.scale + channels
        if residual is not None:
            epilogue.residual = self.tensor(residual[0], "the residual", READ, shape)
            epilogue.residual_scale = self.floats(residual[1], "its scale", channels, READ)
        if activation is None or isinstance(activation, str) and activation == "relu":
            epilogue.activation = LINEAR if activation is None else RECTIFIED
            return
        epilogue.activation = LEAKY
        epilogue.slope = self.floats(activation, "activation", 3 * channels, READ)
        epilogue.ceiling = epilogue.slope + channels
        epilogue.zero = epilogue.ceiling + channels


cdef class Filters(NarrowCall):
    """Room for packed weights of shape (groups, outputs, height, width, inputs).

    `dilated` must be set for use with a dilation along the width.
    """

    cdef narrow_filters filters
    cdef readonly tuple shape

    def __cinit__(self, Variant variant not None, shape, *, bint dilated=False):
        self.use(variant)
        self.shape = tuple(shape)
        groups, outputs, height, width, inputs = self.shape
        if min(self.shape) < 1 or height * width * inputs > MAX_DEPTH or groups * outputs >> 31:
            raise ShapeError(f"cannot pack filters of shape {self.shape}")
        depthwise = groups > 1 and outputs == inputs == 1
        self.filters = narrow_filters(
            groups, outputs, height, width, inputs, dilated, depthwise, NULL
        )
        nbytes = self.kernels.packed_bytes(&self.filters)
        memory = np.zeros(nbytes + CACHE_LINE, np.uint8)  # numpy asks for huge pages.
        cdef char *room = <char *>self.hold(memory, "filters", "B", WRITE).buf
        self.filters.packed = room + -<uintptr_t>room % CACHE_LINE

    def pack(self, weights):
        """Take a copy of int8 or bfloat16 weights. It refuses any that could saturate a sum."""
        cdef narrow_filters *f = &self.filters
        cdef int64_t filters = f.groups * f.outputs, size = f.height * f.width * f.inputs
        cdef bint int8 = self.kernels.element_bytes == 1
        cdef const void *data = Call.elements(
            Call(), weights, "weights", "b" if int8 else "H", filters * size, READ
        )
        if not data:
            raise UsageError("weights must be an array, not None")
        if int8 and saturates(<const int8_t *>data, filters, size, self.kernels.pair_limit):
            raise UsageError(
                f"{self.variant.name} needs weights from -127 to 127, and the sum of two "
                f"neighbours within {self.kernels.pair_limit} of zero"
            )
        if self.kernels.pack(f, data):
            raise LimitError("no memory is left to pack the filters")


cdef bint saturates(const int8_t *weights, int64_t filters, int64_t size, int limit) noexcept:
    cdef int64_t _, i
    cdef int found = 0
    for _ in range(filters):
        found |= weights[0] == -128
        for i in range(1, size):
            found |= (weights[i] == -128) | (abs(weights[i - 1] + weights[i]) > limit)
        weights += size
    return found


cdef class Convolve(NarrowCall):
    """y = the epilogue of x correlated with the filters.

    `slides` is (stride, pad, dilation) for each axis. `affine` holds the scales and the shifts.
    `residual` is a tensor and its scales. `activation` is None, "relu", or an array of the slopes,
    the ceilings and the zeros. Arrays are read at each call.
    """

    cdef narrow_convolution job
    cdef Filters filters

    def __cinit__(
        self, x, Filters filters not None, y, slides, affine, *,
        padding=None, input_scale=None, residual=None, activation=None,
    ):
        self.use(filters.variant)
        self.filters = filters
        cdef narrow_convolution *job = &self.job
        job.filters = filters.filters
        groups, outputs, height, width, inputs = filters.shape
        job.input = self.tensor(x, "x", READ, (*x.shape[:3], groups * inputs))
        job.output = self.tensor(y, "y", WRITE, (len(x), *y.shape[1:3], groups * outputs))
        job.y = checked_slide(slides[0], height, job.input.height, job.output.height)
        job.x = checked_slide(slides[1], width, job.input.width, job.output.width)
        if job.x.dilation > 1 and not job.filters.dilated:
            raise UsageError("the filters were not packed for a dilation")
        padded_width = job.input.width + 2 * job.x.pad + job.x.stride
        if height * slides[0][2] * padded_width * groups * inputs > MAX_PATCH_SPAN:
            raise ShapeError(f"the rows of x, of shape {x.shape}, are too long")
        job.padding = self.pixel(padding, "padding", job.input.channels)
        if self.kernels.element_bytes == 1 and not job.input.narrow:
            job.input_scale = self.floats(input_scale, "input_scale", job.input.channels, READ)
        self.fill_epilogue(&job.epilogue, y.shape, affine, residual, activation)
        job.offsets = <int32_t *>self.allocate(4 * self.kernels.offset_count(&job.filters))
        self.kernels.prepare(job)

    cdef int run(self) noexcept nogil:
        return self.kernels.convolve(&self.job)


cdef narrow_slide checked_slide(slide, kernel, inputs, outputs) except *:
    stride, pad, dilation = slide
    if min(stride, dilation) < 1 or pad < 0 or max(stride, pad, kernel * dilation) > MAX_REACH:
        raise ShapeError(f"cannot slide a window of {kernel} by (stride, pad, dilation) {slide}")
    # As in Caffe, a window may overhang the padded input by less than a stride.
    if (outputs - 1) * stride + (kernel - 1) * dilation + 1 >= inputs + 2 * pad + stride:
        raise ShapeError(f"{inputs} inputs are too few for {outputs} outputs")
    return narrow_slide(stride, pad, dilation)


cdef class Separable(NarrowCall):
    """A convolution, a depthwise one and perhaps a 1x1 one. The arrays between are not used."""

    cdef narrow_separable job
    cdef tuple parts

    def __cinit__(self, Convolve first not None, Convolve depthwise not None, Convolve last=None):
        self.use(first.variant)
        self.parts = first, depthwise, last
        self.job = narrow_separable(&first.job, &depthwise.job, NULL)
        cdef const narrow_convolution *job = &depthwise.job
        if first.job.filters.depthwise or not job.filters.depthwise or not feeds(first, depthwise):
            raise UsageError("the first convolution must feed a depthwise one")
        if job.y.pad >= job.filters.height or job.y.dilation > 1:
            raise UsageError("each row of the depthwise convolution must read its input")
        if last is not None:
            job = self.job.last = &last.job
            if not feeds(depthwise, last) or not is_pointwise(job, self.kernels.element_bytes):
                raise UsageError("the depthwise convolution must feed a 1x1 one, in whole words")

    cdef int run(self) noexcept nogil:
        return self.kernels.separable(&self.job)


cdef bint feeds(Convolve producer, Convolve consumer) noexcept:
    cdef const Tensor *y = &producer.job.output
    cdef const Tensor *x = &consumer.job.input
    return (
        producer.kernels == consumer.kernels
        and not producer.job.epilogue.residual.data
        and x.narrow and y.narrow
        and x.pixel_step == y.pixel_step == y.channels * producer.kernels.element_bytes
        and (x.num, x.height, x.width, x.channels) == (y.num, y.height, y.width, y.channels)
    )


cdef bint is_pointwise(const narrow_convolution *job, int element_bytes) noexcept:
    return (
        job.filters.height == job.filters.width == job.y.stride == job.x.stride == 1
        and not (job.y.pad or job.x.pad or job.filters.depthwise)
        and job.filters.inputs * element_bytes % 4 == 0
    )


cdef class Transform(NarrowCall):
    """y = the epilogue of x: a conversion, an activation, a sum, or a copy into a Concat."""

    cdef narrow_transform job

    def __cinit__(self, Variant variant not None, x, y, affine, *, residual=None, activation=None):
        self.use(variant)
        self.job.input = self.tensor(x, "x", READ)
        self.job.output = self.tensor(y, "y", WRITE, x.shape)
        self.fill_epilogue(&self.job.epilogue, y.shape, affine, residual, activation)

    cdef int run(self) noexcept nogil:
        return self.kernels.transform(&self.job)


cdef class Pool(NarrowCall):
    """y = the epilogue of pooled x - zero. `window` is (kernel, stride, pad).

    Without `affine`, y gets the maxima themselves, and both tensors must be narrow.
    """

    cdef narrow_pooling job

    def __cinit__(
        self, Variant variant not None, x, y, window, affine=None, *, average=False, zero=None
    ):
        self.use(variant)
        cdef narrow_pooling *job = &self.job
        job.input = self.tensor(x, "x", READ)
        job.output = self.tensor(y, "y", WRITE, (len(x), *y.shape[1:3], x.shape[3]))
        kernel, stride, pad = window
        job.windows = make_windows(x.shape[1:3], kernel, stride, pad)
        job.average = average
        job.zero = self.pixel(zero, "zero", job.input.channels)
        if affine is not None or average or not (job.input.narrow and job.output.narrow):
            self.fill_epilogue(&job.epilogue, y.shape, affine, None, None)

    cdef int run(self) noexcept nogil:
        return self.kernels.pool(&self.job)


cdef class Lrn(NarrowCall):
    """y = the epilogue of LRN across channels, with a beta of 0.75. `decoding` is x's affine."""

    cdef narrow_lrn job

    def __cinit__(
        self, Variant variant not None, x, y, decoding, affine, *, radius, bias, weight
    ):
        self.use(variant)
        cdef narrow_lrn *job = &self.job
        job.input = self.tensor(x, "x", READ)
        job.output = self.tensor(y, "y", WRITE, x.shape)
        job.scale = self.floats(decoding, "decoding", 2 * job.input.channels, READ)
        job.shift = job.scale + job.input.channels
        job.radius, job.bias, job.weight = min(max(radius, 0), x.shape[3]), bias, weight
        self.fill_epilogue(&job.epilogue, y.shape, affine, None, None)

    cdef int run(self) noexcept nogil:
        return self.kernels.lrn(&self.job)
