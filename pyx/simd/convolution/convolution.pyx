"""Channels-last convolution and the products of InnerProduct. convolution.h has the contracts.

A method is a key of TILES. A slide describes one axis, as (stride, pad, dilation, spread).
"""

include "runtime/call.pxi"
include "simd/formula/formula.pxi"

import numpy as np


cdef extern from "simd/convolution/separable.h" nogil:
    struct Slide "slide":
        int64_t kernel, stride, pad, dilation, spread

    struct Correlation "correlation":
        Image input, output
        Slide y, x
        int64_t groups

    enum Activation "activation":
        ACTIVATION_NONE, ACTIVATION_RELU, ACTIVATION_GENERAL, ACTIVATION_FORMULA

    struct Epilogue "epilogue":
        const float *scale
        const float *shift
        Image residual
        Activation activation
        const float *slope
        float ceiling
        Formula formula

    struct Filters "filters":
        const float *data
        int64_t groups, outputs, inputs, height, width
        int64_t group_step, output_step, input_step, y_step, x_step

    struct pack_job:
        Filters filters
        int64_t tile
        float *packed
        void *weights_are_finite

    struct forward_job:
        Correlation correlation
        int64_t tile
        const float *packed
        const void *weights_are_finite
        Epilogue epilogue

    struct separable_job:
        forward_job expand, depthwise, project

    struct gradient_job:
        Correlation correlation
        int64_t tile
        float *weights

    struct channel_sum_job:
        Image image
        float *sums

    struct matrix_job:
        const float *left
        const float *weights
        const float *bias
        float *result
        int64_t rows, columns, depth

    bint is_separable(const separable_job *job)

    int64_t (*packed_floats[])(const pack_job *job) noexcept nogil
    int (*pack_filters[])(const pack_job *job) noexcept nogil
    void (*unpack_filters[])(const pack_job *job, float *weights) noexcept nogil
    int64_t (*scattering_floats[])(const pack_job *job) noexcept nogil
    int (*pack_scattering[])(const pack_job *job) noexcept nogil
    int (*scatter_forward[])(const forward_job *job) noexcept nogil
    int (*direct_forward[])(const forward_job *job) noexcept nogil
    int (*winograd_forward[])(const forward_job *job) noexcept nogil
    int (*depthwise_forward[])(const forward_job *job) noexcept nogil
    int (*separable_forward[])(const separable_job *job) noexcept nogil
    int (*direct_gradient[])(const gradient_job *job) noexcept nogil
    int (*winograd_gradient[])(const gradient_job *job) noexcept nogil
    int (*depthwise_gradient[])(const gradient_job *job) noexcept nogil
    int (*channel_sum[])(const channel_sum_job *job) noexcept nogil
    int (*dot_products[])(const matrix_job *job) noexcept nogil
    int (*matrix_product[])(const matrix_job *job) noexcept nogil


MAX_REACH = 2 ** 16  # Of a stride, pad, spread or window. No product of sizes can then overflow.
TILES = {"direct": 0, "scatter": 0, "depthwise": 0, "winograd2": 2, "winograd4": 4}


cdef class PackedFilters(Call):
    """A buffer of weights in the order that `method` reads them. Calling it does nothing.

    The weights have `shape`, which is (groups, outputs, inputs, height, width), and any strides.
    `allocate(count)` may supply the buffer, as a flat float32 array with any contents.
    """

    cdef pack_job job
    cdef int weights_are_finite
    cdef readonly str method
    cdef readonly tuple shape

    def __cinit__(self, shape, str method not None, allocate=None):
        self.method, self.shape = method, tuple(shape)
        self.job.tile = checked_tile(method, self.shape)
        cdef Filters *f = &self.job.filters
        f.groups, f.outputs, f.inputs, f.height, f.width = self.shape
        if method == "depthwise":
            f.groups, f.outputs = 1, f.groups * f.outputs
        self.job.weights_are_finite = <void *>&self.weights_are_finite
        count = scattering_floats[self.isa] if method == "scatter" else packed_floats[self.isa]
        self.job.packed = self.aligned_floats(count(&self.job), allocate)

    def pack(self, const float[:, :, :, :, :] weights not None):
        if self.method == "depthwise" and self.shape[2] > 1:
            weights = np.ascontiguousarray(weights)  # Transposed, its groups could not be joined.
        cdef pack_job job = self.job_for(weights)
        cdef int status
        kernel = pack_scattering[self.isa] if self.method == "scatter" else pack_filters[self.isa]
        with nogil:
            status = kernel(&job)
        if status:
            raise LimitError("no memory is left to pack weights")

    def unpack(self, float[:, :, :, :, :] weights not None):
        """Undo the packing of the direct method, bit for bit."""
        if self.method != "direct":
            raise UsageError(f"filters packed for {self.method} cannot be unpacked")
        cdef pack_job job = self.job_for(weights)
        with nogil:
            unpack_filters[self.isa](&job, &weights[0, 0, 0, 0, 0])

    cdef pack_job job_for(self, const float[:, :, :, :, :] weights) except *:
        shape = tuple([weights.shape[axis] for axis in range(5)])
        strides = [weights.strides[axis] for axis in range(5)]
        if shape != self.shape:
            raise ShapeError(f"the weights have shape {shape}, not {self.shape}")
        cdef pack_job job = self.job
        cdef Filters *f = &job.filters
        f.data = &weights[0, 0, 0, 0, 0]
        if <uintptr_t>f.data % 4 or any([stride % 4 for stride in strides]):
            raise UsageError(f"weights with strides {strides} are not aligned")
        f.groups, f.outputs = shape[:2]
        f.group_step, f.output_step, f.input_step, f.y_step, f.x_step = [s // 4 for s in strides]
        if self.method == "depthwise":
            join_groups(f)
        return job

    cdef float *aligned_floats(self, int64_t count, allocate) except NULL:
        try:
            memory = allocate(count + 16) if allocate else np.zeros(count + 16, np.float32)
        except MemoryError:
            raise LimitError(f"no memory is left to pack weights of shape {self.shape}") from None
        cdef float *start = self.floats(memory, "packed weights", count + 16, WRITE)
        return start + -<uintptr_t>start % 64 // sizeof(float)


cdef class ForwardCall(Call):
    """What Convolve and Separable share."""

    cdef describe(
        self, forward_job *job, Image input, Image output, PackedFilters filters, slides,
        affine=None, residual=None, activation=None,
    ):
        self.views.append(filters)
        job.correlation = correlation(input, output, filters.shape, filters.method, slides)
        job.tile, job.packed = filters.job.tile, filters.job.packed
        job.weights_are_finite = filters.job.weights_are_finite
        if affine is not None:
            scale, shift = affine
            job.epilogue.scale = self.floats(scale, "scale", output.channels, READ)
            job.epilogue.shift = self.floats(shift, "shift", output.channels, READ)
        shape = output.num, output.height, output.width, output.channels
        job.epilogue.residual = self.optional_image(residual, "residual", READ, shape)
        if activation == "relu":
            job.epilogue.activation = ACTIVATION_RELU
        elif isinstance(activation, list):
            job.epilogue.formula = formula_of(self, activation, 1)
            job.epilogue.activation = ACTIVATION_FORMULA
        elif activation is not None:
            slope, job.epilogue.ceiling = activation
            job.epilogue.slope = self.floats(slope, "slope", output.channels, READ)
            job.epilogue.activation = ACTIVATION_GENERAL


cdef class Convolve(ForwardCall):
    """output = activation(correlation(input, filters) * scale + shift + residual).

    `activation` is None, "relu", (a slope per channel, ceiling), or the list of a formula's terms.
    The filters are used as they were when last packed.
    """

    cdef forward_job job
    cdef int (*kernel)(const forward_job *job) noexcept nogil

    def __cinit__(
        self, input, PackedFilters filters not None, output, slides,
        *, affine=None, residual=None, activation=None,
    ):
        self.isa = filters.isa
        self.describe(
            &self.job, self.image(input, "input", READ), self.image(output, "output", WRITE),
            filters, slides, affine, residual, activation,
        )
        if filters.method == "depthwise":
            self.kernel = depthwise_forward[self.isa]
        elif filters.method == "scatter":
            self.kernel = scatter_forward[self.isa]
        else:
            self.kernel = winograd_forward[self.isa] if self.job.tile else direct_forward[self.isa]

    cdef int run(self) noexcept nogil:
        return self.kernel(&self.job)


cdef class Separable(ForwardCall):
    """A direct convolution, a depthwise one and a 1x1 one, with nothing stored between them.

    A stage is a dict of the arguments of a Convolve. In place of the input and the output it has
    the `size` of the output, as (height, width). separable.h says which stages fit.
    """

    cdef separable_job job

    def __cinit__(self, input, stages, output):
        methods = [stage["filters"].method for stage in stages]
        if methods != ["direct", "depthwise", "direct"]:
            raise UsageError(f"the methods {methods} do not make a separable convolution")
        self.isa = (<PackedFilters?>stages[0]["filters"]).isa
        cdef Image image = self.image(input, "input", READ)
        image = self.add_stage(&self.job.expand, image, stages[0], None)
        image = self.add_stage(&self.job.depthwise, image, stages[1], None)
        self.add_stage(&self.job.project, image, stages[2], output)
        if output is None or not is_separable(&self.job):
            described = [(stage["filters"].shape, stage["slides"]) for stage in stages]
            raise ShapeError(f"the separable kernel cannot take the stages {described}")

    cdef Image add_stage(self, forward_job *job, Image input, dict stage, output) except *:
        """Returns the stage's output, which has no data if `output` is None."""
        cdef PackedFilters filters = <PackedFilters?>stage["filters"]
        if filters.isa != self.isa:
            raise UsageError("the filters were packed for different instruction sets")
        shape = (input.num, *stage["size"], filters.shape[0] * filters.shape[1])
        if min(shape) < 1 or np.prod(shape, dtype=object) >= 2 ** 31:
            raise ShapeError(f"a stage cannot have an output of shape {shape}")
        cdef Image image = Image(NULL, shape[0], shape[1], shape[2], shape[3], shape[3])
        if output is not None:
            image = self.image(output, "output", WRITE, shape)
        self.describe(
            job, input, image, filters, stage["slides"],
            stage.get("affine"), stage.get("residual"), stage.get("activation"),
        )
        return image

    cdef int run(self) noexcept nogil:
        return separable_forward[self.isa](&self.job)


cdef class WeightGradient(Call):
    """weights += the gradient of a correlation's weights, given that of its output.

    The weights are contiguous, of shape (groups, outputs, inputs, height, width).
    """

    cdef gradient_job job
    cdef int (*kernel)(const gradient_job *job) noexcept nogil

    def __cinit__(self, input, gradient, weights, slides, str method not None):
        self.job.weights = self.floats(weights, "weights", weights.size, WRITE)
        self.job.tile = checked_tile(method, weights.shape)
        self.job.correlation = correlation(
            self.image(input, "input", READ), self.image(gradient, "gradient", READ),
            weights.shape, method, slides,
        )
        if self.job.correlation.y.spread > 1 or self.job.correlation.x.spread > 1:
            raise UsageError(f"a weight gradient takes no spread, but the slides are {slides}")
        if method == "scatter" or (method == "depthwise" and weights.shape[2] > 1):
            raise UsageError(f"{method} has no gradient for weights of shape {weights.shape}")
        if method == "depthwise":
            self.kernel = depthwise_gradient[self.isa]
        elif self.job.tile:
            self.kernel = winograd_gradient[self.isa]
        else:
            self.kernel = direct_gradient[self.isa]

    cdef int run(self) noexcept nogil:
        return self.kernel(&self.job)


cdef class ChannelSum(Call):
    """sums[c] += the sum of image[..., c]."""

    cdef channel_sum_job job

    def __cinit__(self, image, sums):
        self.job.image = self.image(image, "image", READ)
        self.job.sums = self.floats(sums, "sums", self.job.image.channels, WRITE)
        if not image.size:
            raise ShapeError(f"the image, of shape {image.shape}, is empty")

    cdef int run(self) noexcept nogil:
        return channel_sum[self.isa](&self.job)


cdef class MatrixProduct(Call):
    """result = left @ weights + bias, with weights.T if `transposed`. All are contiguous."""

    cdef matrix_job job
    cdef bint transposed

    def __cinit__(self, left, weights, result, *, bint transposed, bias=None):
        used = weights.shape[::-1] if transposed else weights.shape
        if not (
            left.ndim == weights.ndim == 2 and left.size and weights.size
            and left.shape[1] == used[0] and result.shape == (left.shape[0], used[1])
        ):
            raise ShapeError(f"cannot multiply {left.shape} by {used} into {result.shape}")
        self.transposed = transposed
        self.job.rows, self.job.columns = result.shape
        self.job.depth = left.shape[1]
        self.job.left = self.floats(left, "left", left.size, READ)
        self.job.weights = self.floats(weights, "weights", weights.size, READ)
        self.job.bias = self.optional_floats(bias, "bias", self.job.columns, READ)
        self.job.result = self.floats(result, "result", result.size, WRITE)

    cdef int run(self) noexcept nogil:
        if self.transposed:
            return dot_products[self.isa](&self.job)
        return matrix_product[self.isa](&self.job)


cdef int64_t checked_tile(str method, tuple shape) except -1:
    """The Winograd tile of a method, or 0, if the method can take filters of this shape."""
    if method not in TILES:
        raise UsageError(f'the method must be one of {list(TILES)}, not "{method}"')
    if (
        len(shape) != 5 or not 0 < np.prod(shape, dtype=object) < 2 ** 31
        or (method == "depthwise" and shape[2] > 8)
        or (TILES[method] and shape[3:] not in ((3, 3), (5, 5)))
    ):
        raise ShapeError(f"the {method} kernel cannot take filters of shape {shape}")
    return TILES[method]


cdef join_groups(Filters *filters):
    """Describe the same filters as one group."""
    if filters.outputs == 1:
        filters.output_step = filters.group_step
    elif filters.groups > 1 and filters.group_step != filters.outputs * filters.output_step:
        raise ShapeError("depthwise filters must be evenly spaced over all groups")
    filters.outputs *= filters.groups
    filters.groups = 1


cdef Correlation correlation(Image input, Image output, tuple shape, str method, slides) except *:
    groups, outputs, inputs, height, width = shape
    if (
        (input.channels, output.channels) != (groups * inputs, groups * outputs)
        or input.num != output.num or not (pixel_count(&input) and pixel_count(&output))
    ):
        raise ShapeError(
            f"filters {shape} cannot take {input.num, input.height, input.width, input.channels} "
            f"to {output.num, output.height, output.width, output.channels}"
        )
    down, across = slides
    cdef Slide y = checked_slide(height, down, input.height, output.height)
    cdef Slide x = checked_slide(width, across, input.width, output.width)
    if TILES[method] and max(y.stride, y.spread, x.stride, x.spread) > 1:
        raise UsageError(f"{method} takes no stride or spread, but the slides are {slides}")
    if method == "scatter" and max(y.stride, x.stride) > 1:
        raise UsageError(f"scatter takes no stride, but the slides are {slides}")
    return Correlation(input, output, y, x, groups)


cdef Slide checked_slide(kernel, slide, inputs, outputs) except *:
    stride, pad, dilation, spread = slide
    if (
        min(stride, spread) != 1 or dilation < 1
        or max(stride, spread, abs(pad), kernel * dilation) > MAX_REACH
        or outputs * stride > inputs * spread + 4 * MAX_REACH
    ):
        raise ShapeError(
            f"(stride, pad, dilation, spread) of {slide} is out of range for a kernel of {kernel} "
            f"from {inputs} pixels to {outputs}"
        )
    return Slide(kernel, stride, pad, dilation, spread)
