"""Element-wise kernels on channels-last images, and sums per channel.

simd/pointwise/pointwise.h has the contracts. An `activation` is a pair: an array of one slope or
one per channel, and a ceiling.
"""

include "runtime/call.pxi"


cdef extern from "simd/pointwise/pointwise.h" nogil:
    struct Activation "activation":
        const float *slopes
        bint slope_per_channel
        float ceiling

    struct transform_job:
        Image x, y, kept, residual
        const float *mean
        const float *inverse_std
        const float *scale
        const float *shift
        Activation activation

    struct gated_gradient:
        Image dy, gate
        Activation activation

    struct gradient_job:
        gated_gradient g
        Image z, dx
        const float *scale
        const float *z_scale
        const float *shift

    struct sums_job:
        gated_gradient g
        Image z
        const float *center
        bint negative_part
        double *sums

    enum Combination "combination":
        COMBINE_SUM, COMBINE_PRODUCT, COMBINE_MAXIMUM

    struct combine_job:
        Combination combination
        int64_t count
        const Image *inputs
        const float *weights
        Image y, winners
        Activation activation

    struct winner_job:
        Image dy, winners, dx
        int32_t number

    int (*transform[])(const transform_job *job) noexcept nogil
    int (*transform_gradient[])(const gradient_job *job) noexcept nogil
    int (*sum_channels[])(const sums_job *job) noexcept nogil
    int (*combine[])(const combine_job *job) noexcept nogil
    int (*winner_gradient[])(const winner_job *job) noexcept nogil


cdef Activation activation_of(Call call, activation, int64_t channels) except *:
    if activation is None:
        return Activation(NULL, False, 0)
    slopes, ceiling = activation
    cdef int64_t count = 1 if slopes.size == 1 else channels
    return Activation(call.floats(slopes, "slopes", count, READ), count != 1, ceiling)


cdef gated_gradient gradient_of(Call call, dy, gate, activation) except *:
    if (gate is None) != (activation is None):
        raise UsageError("a gate and an activation go together")
    cdef gated_gradient g
    g.dy = call.image(dy, "dy", READ)
    g.gate = call.optional_image(gate, "gate", READ, dy.shape)
    g.activation = activation_of(call, activation, g.dy.channels)
    return g


cdef class Transform(Call):
    """kept = z = (x - mean) * inverse_std;  y = activation(scale * z + shift + residual)."""

    cdef transform_job job

    def __cinit__(
        self, x, y, *, normalize=None, kept=None, scale=None, shift=None, residual=None,
        activation=None,
    ):
        self.job.x = self.image(x, "x", READ)
        self.job.y = self.image(y, "y", WRITE, x.shape)
        self.job.kept = self.optional_image(kept, "kept", WRITE, x.shape)
        self.job.residual = self.optional_image(residual, "residual", READ, x.shape)
        cdef int64_t channels = self.job.x.channels
        if normalize is not None:
            mean, inverse_std = normalize
            self.job.mean = self.floats(mean, "mean", channels, READ)
            self.job.inverse_std = self.floats(inverse_std, "inverse_std", channels, READ)
        self.job.scale = self.optional_floats(scale, "scale", channels, READ)
        self.job.shift = self.optional_floats(shift, "shift", channels, READ)
        self.job.activation = activation_of(self, activation, channels)

    cdef int run(self) noexcept nogil:
        return transform[self.isa](&self.job)


cdef class Gradient(Call):
    """dx = scale * dy * activation'(gate) + z_scale * z + shift; `plus` is (z_scale, z, shift)."""

    cdef gradient_job job

    def __cinit__(self, dy, dx, *, gate=None, activation=None, scale=None, plus=None):
        self.job.g = gradient_of(self, dy, gate, activation)
        self.job.dx = self.image(dx, "dx", WRITE, dy.shape)
        cdef int64_t channels = self.job.dx.channels
        self.job.scale = self.optional_floats(scale, "scale", channels, READ)
        if plus is not None:
            z_scale, z, shift = plus
            self.job.z_scale = self.floats(z_scale, "z_scale", channels, READ)
            self.job.z = self.image(z, "z", READ, dy.shape)
            self.job.shift = self.floats(shift, "shift", channels, READ)

    cdef int run(self) noexcept nogil:
        return transform_gradient[self.isa](&self.job)


cdef class ChannelSums(Call):
    """With g = dy * activation'(gate): the float64 `sums` (2, C) = those of g and of g * z."""

    cdef sums_job job

    def __cinit__(
        self, dy, z, sums not None, *, gate=None, activation=None, center=None, negative_part=False
    ):
        self.job.g = gradient_of(self, dy, gate, activation)
        self.job.z = self.image(z, "z", READ, dy.shape)
        self.job.center = self.optional_floats(center, "center", self.job.z.channels, READ)
        self.job.negative_part = negative_part
        self.job.sums = <double *>self.elements(sums, "sums", "d", 2 * self.job.z.channels, WRITE)

    cdef int run(self) noexcept nogil:
        return sum_channels[self.isa](&self.job)


cdef float_bits(winners):
    if winners is not None and winners.dtype != "int32":
        raise UsageError(f"winners must be of int32, not {winners.dtype}")
    return None if winners is None else winners.view("float32")


cdef dict COMBINATIONS = {"SUM": COMBINE_SUM, "PROD": COMBINE_PRODUCT, "MAX": COMBINE_MAXIMUM}


cdef class Combine(Call):
    """y = activation(the SUM, with `weights` or else ones, the PROD or the MAX of the inputs)."""

    cdef combine_job job

    def __cinit__(self, operation, list inputs, y, *, weights=None, winners=None, activation=None):
        cdef int64_t count = len(inputs)
        if count == 0 or (weights is not None and len(weights) != count):
            raise UsageError(f"cannot combine {count} inputs with the weights {weights}")
        self.job.combination = COMBINATIONS[operation]
        self.job.y = self.image(y, "y", WRITE)
        self.job.winners = self.optional_image(float_bits(winners), "winners", WRITE, y.shape)
        self.job.activation = activation_of(self, activation, self.job.y.channels)
        cdef Image *images = <Image *>self.allocate(count * sizeof(Image))
        cdef float *factors = <float *>self.allocate(count * sizeof(float))
        for i in range(count):
            images[i] = self.image(inputs[i], f"input {i}", READ, y.shape)
            factors[i] = 1 if weights is None else weights[i]
        self.job.count, self.job.inputs, self.job.weights = count, images, factors

    cdef int run(self) noexcept nogil:
        return combine[self.isa](&self.job)


cdef class WinnerGradient(Call):
    """dx = dy where input `number` gave the MAX, else 0."""

    cdef winner_job job

    def __cinit__(self, dy, winners, dx, number):
        self.job.dy = self.image(dy, "dy", READ)
        self.job.winners = self.image(float_bits(winners), "winners", READ, dy.shape)
        self.job.dx = self.image(dx, "dx", WRITE, dy.shape)
        self.job.number = number

    cdef int run(self) noexcept nogil:
        return winner_gradient[self.isa](&self.job)
