"""Dropout, with a mask that is a function of a key and each element's index in Caffe's layout."""

include "runtime/call.pxi"


cdef extern from "simd/dropout/dropout.h" nogil:
    struct dropout_mask:
        uint64_t key
        uint32_t threshold

    struct dropout_job:
        Image x, y
        dropout_mask mask
        float scale

    int (*apply_dropout[])(const dropout_job *job) noexcept nogil
    void (*write_dropout_mask[])(dropout_mask mask, uint8_t *kept, int64_t count) noexcept nogil


cdef uint32_t threshold_for(double ratio) except? 0:
    if not 0 <= ratio < 1:
        raise UsageError(f"the dropout ratio must be at least 0 and below 1, not {ratio}")
    return <uint32_t>(ratio * 2.0**32)


cdef class Dropout(Call):
    """y = scale * x where the mask keeps x, else 0 * x. Images, which may be the same one."""

    cdef dropout_job job

    def __cinit__(self, x, y, double ratio, float scale):
        self.job.x = self.image(x, "x", READ)
        self.job.y = self.image(y, "y", WRITE, x.shape)
        self.job.mask.threshold = threshold_for(ratio)
        self.job.scale = scale

    def with_key(self, uint64_t key):
        """Run with the mask of this key."""
        self.job.mask.key = key
        self()

    cdef int run(self) noexcept nogil:
        return apply_dropout[self.isa](&self.job)


def keep_mask(uint64_t key, double ratio, out):
    """Fill a contiguous bool array, in Caffe's layout, with whether Dropout keeps each element."""
    cdef Call call = Call()
    cdef int64_t count = out.size
    cdef uint8_t *kept = <uint8_t *>call.elements(out, "out", "?", count, WRITE)
    cdef dropout_mask mask = dropout_mask(key, threshold_for(ratio))
    with nogil:
        write_dropout_mask[call.isa](mask, kept, count)
