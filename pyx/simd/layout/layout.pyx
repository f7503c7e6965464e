"""What a Storage needs compiled: changing the layout, lending memory, and noticing edits."""

include "runtime/call.pxi"


cdef extern from "simd/layout/layout.h" nogil:
    struct transpose_job:
        const float *source "from"
        float *to
        int64_t num, rows, columns

    int (*transpose_batch[])(const transpose_job *job) noexcept nogil
    int (*hash_bytes[])(const void *bytes, int64_t size, uint64_t *hash) noexcept nogil


cdef class Transpose(Call):
    """dst[n, b, a] = src[n, a, b], for contiguous arrays of 4-byte elements. No overlap."""

    cdef transpose_job job

    def __cinit__(self, src, dst):
        if src.ndim != 3 or dst.shape != (src.shape[0], src.shape[2], src.shape[1]):
            raise ShapeError(f"cannot transpose an array of shape {src.shape} into {dst.shape}")
        if src.dtype != dst.dtype:
            raise UsageError(f"cannot transpose an array of {src.dtype} into one of {dst.dtype}")
        self.job.num, self.job.rows, self.job.columns = src.shape
        self.job.source = <float *>self.elements(src, "src", "fiI", src.size, READ)
        self.job.to = <float *>self.elements(dst, "dst", "fiI", src.size, WRITE)

    cdef int run(self) noexcept nogil:
        return transpose_batch[self.isa](&self.job)


cdef class Hash(Call):
    cdef const void *bytes
    cdef int64_t size
    cdef uint64_t value

    def __cinit__(self, array):
        self.bytes = self.elements(array, "array", memoryview(array).format, array.size, READ)
        self.size = array.nbytes

    cdef int run(self) noexcept nogil:
        return hash_bytes[self.isa](self.bytes, self.size, &self.value)


cdef class Lease:
    """The bytes of a writable, contiguous array, as the base of other arrays.

    It lives exactly as long as any of them. An ndarray or a memoryview would not, since numpy looks
    past those for a view's base.
    """

    cdef object view, __weakref__

    def __cinit__(self, array):
        self.view = memoryview(array)
        if self.view.readonly or not self.view.c_contiguous:
            raise UsageError("only a writable, contiguous array can be leased")

    def __getbuffer__(self, Py_buffer *buffer, int flags):
        cdef Py_buffer *whole = PyMemoryView_GET_BUFFER(self.view)
        buffer.buf, buffer.len, buffer.obj = whole.buf, whole.len, self
        buffer.ndim = buffer.itemsize = 1
        buffer.readonly = False
        buffer.shape = &whole.len
        buffer.strides = buffer.suboffsets = NULL
        buffer.format = NULL
        buffer.internal = NULL


def fingerprint(array):
    """A 64-bit hash of all the bytes of a contiguous array."""
    cdef Hash call = Hash(array)
    call()
    return call.value
