"""Softmax over the channels of channels-last images. Either pass may run in place."""

include "call.pxi"


cdef extern from "simd/softmax.h" nogil:
    struct softmax_job:
        Image input, output, y

    int (*softmax_forward[])(const softmax_job *job) noexcept nogil
    int (*softmax_backward[])(const softmax_job *job) noexcept nogil


cdef class Forward(Call):
    cdef softmax_job job

    def __cinit__(self, x, y):
        self.job.input = self.image(x, "x", READ)
        self.job.output = self.image(y, "y", WRITE, x.shape)

    cdef int run(self) noexcept nogil:
        return softmax_forward[self.isa](&self.job)


cdef class Backward(Call):
    cdef softmax_job job

    def __cinit__(self, y, dy, dx):
        self.job.y = self.image(y, "y", READ)
        self.job.input = self.image(dy, "dy", READ, y.shape)
        self.job.output = self.image(dx, "dx", WRITE, y.shape)

    cdef int run(self) noexcept nogil:
        return softmax_backward[self.isa](&self.job)
