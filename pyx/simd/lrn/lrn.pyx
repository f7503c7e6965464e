"""Local response normalisation of channels-last images; simd/lrn/lrn.h has the contract."""

from libc.float cimport FLT_MIN
from libc.stdint cimport INT32_MAX

include "runtime/call.pxi"


cdef extern from "simd/lrn/lrn.h" nogil:
    struct lrn_job:
        Image x, dy, output
        int64_t radius
        float bias, weight, beta

    int (*lrn_across_channels[])(const lrn_job *job) noexcept nogil
    int (*lrn_within_channel[])(const lrn_job *job) noexcept nogil


cpdef bint supports(float bias, float weight) noexcept:
    """Whether the base of the power is sure to be positive."""
    return bias >= FLT_MIN and weight >= 0


cdef class Lrn(Call):
    """output = y or, given dy, dx."""

    cdef lrn_job job
    cdef bint within_channel

    def __cinit__(self, x, output, *, radius, bias, weight, beta, within_channel, dy=None):
        if not (0 <= radius <= INT32_MAX and supports(bias, weight)):
            raise UsageError(f"no LRN kernel for radius {radius}, bias {bias} and weight {weight}")
        self.job.x = self.image(x, "x", READ)
        self.job.dy = self.optional_image(dy, "dy", READ, x.shape)
        self.job.output = self.image(output, "output", WRITE, x.shape)
        self.job.radius, self.job.bias, self.job.weight, self.job.beta = radius, bias, weight, beta
        self.within_channel = within_channel

    cdef int run(self) noexcept nogil:
        if self.within_channel:
            return lrn_within_channel[self.isa](&self.job)
        return lrn_across_channels[self.isa](&self.job)
