"""SSD's L2 normalization, on float32 arrays with the channels last."""

include "runtime/call.pxi"


cdef extern from "simd/normalize/normalize.h" nogil:
    struct normalize_job:
        Image x, y
        const float *scale
        float eps

    int (*normalize_pixels[])(const normalize_job *job) noexcept nogil


cdef class NormalizePixels(Call):
    """y = scale[c] * x / sqrt(eps + the sum of x ** 2 over the channels). No overlap."""

    cdef normalize_job job

    def __cinit__(self, x, scale, y, float eps):
        self.job.x = self.image(x, "x", READ)
        self.job.y = self.image(y, "y", WRITE, x.shape)
        self.job.scale = self.floats(scale, "scale", self.job.x.channels, READ)
        self.job.eps = eps

    cdef int run(self) noexcept nogil:
        return normalize_pixels[self.isa](&self.job)
