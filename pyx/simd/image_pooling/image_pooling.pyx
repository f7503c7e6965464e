"""Max and average pooling of channels-last images; pooling.pyx describes the windows."""

include "runtime/call.pxi"
include "general/pooling_window.pxi"


cdef extern from "simd/image_pooling/pooling.h" nogil:
    struct pooling_job:
        Image full, pooled, indices
        Windows windows
        bint average

    int (*pool_forward[])(const pooling_job *job) noexcept nogil
    int (*pool_scatter[])(const pooling_job *job) noexcept nogil
    int (*pool_backward[])(const pooling_job *job) noexcept nogil


cdef class Pooling(Call):
    cdef pooling_job job

    cdef fill_job(self, full, pooled, indices, window, bint average, bint forward):
        cdef Access pooled_access = WRITE if forward else READ
        self.job.full = self.image(full, "the image", READ if forward else WRITE)
        shape = (full.shape[0], *pooled.shape[1:3], full.shape[3])
        self.job.pooled = self.image(pooled, "the pooled image", pooled_access, shape)
        self.job.indices = self.optional_image(indices, "indices", pooled_access, shape)
        kernel, stride, pad = window
        self.job.windows = make_windows(full.shape[1:3], kernel, stride, pad)
        self.job.average = average


cdef class Forward(Pooling):
    """y = pooled x. `window` is (kernel, stride, pad); float32 `indices` get int32 bits."""

    def __cinit__(self, x, y, window, *, average=False, indices=None):
        self.fill_job(x, y, indices, window, average, True)

    cdef int run(self) noexcept nogil:
        return pool_forward[self.isa](&self.job)


cdef class Backward(Pooling):
    """dx = the gradient of max pooling that gave `indices`, or without them of average pooling."""

    def __cinit__(self, dy, dx, window, *, indices=None):
        self.fill_job(dx, dy, indices, window, indices is None, False)

    cdef int run(self) noexcept nogil:
        return pool_backward[self.isa](&self.job)


cdef class Scatter(Pooling):
    """What Backward does with `indices`, but element by element: for large or narrow windows."""

    def __cinit__(self, dy, dx, window, indices not None):
        self.fill_job(dx, dy, indices, window, False, False)

    cdef int run(self) noexcept nogil:
        return pool_scatter[self.isa](&self.job)
