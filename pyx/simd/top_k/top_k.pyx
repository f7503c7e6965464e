"""The largest values along an axis. simd/top_k/top_k.h has the contract."""

from libc.stdint cimport INT32_MAX

include "runtime/call.pxi"


cdef extern from "simd/top_k/top_k.h" nogil:
    struct top_k_job:
        const float *x
        float *found
        int64_t outer, candidates, inner, k
        bint indices, values

    int (*top_k[])(const top_k_job *job) noexcept nogil


cdef class TopK(Call):
    """x is (outer, candidates, inner), and found is (outer, indices + values, k, inner)."""

    cdef top_k_job job

    def __cinit__(self, x, found, *, bint indices, bint values):
        if x.ndim != 3 or found.ndim != 4 or not 1 <= found.shape[2] <= x.shape[1] <= INT32_MAX:
            raise ShapeError(f"a search of shape {x.shape} cannot give shape {found.shape}")
        cdef top_k_job *job = &self.job
        job.outer, job.candidates, job.inner = x.shape
        job.k, job.indices, job.values = found.shape[2], indices, values
        job.x = self.floats(x, "x", x.size, READ)
        cdef int64_t count = job.outer * (indices + values) * job.k * job.inner
        job.found = self.floats(found, "found", count, WRITE)

    cdef int run(self) noexcept nogil:
        return top_k[self.isa](&self.job)
