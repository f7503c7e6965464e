"""What a Storage needs compiled: changing the layout, lending memory, and noticing edits."""

include "runtime/call.pxi"


cdef extern from "simd/layout/layout.h" nogil:
    struct transpose_job:
        const float *source "from"
        float *to
        int64_t num, rows, columns

    struct zip_job:
        Image even, odd, to

    enum: COPY_AXES

    struct copy_job:
        const char *source "from"
        char *to
        bint holds_words
        int axes
        int64_t run
        int64_t runs[COPY_AXES]
        int64_t from_step[COPY_AXES]
        int64_t to_step[COPY_AXES]

    int (*copy_box[])(const copy_job *job) noexcept nogil
    int (*transpose_batch[])(const transpose_job *job) noexcept nogil
    int (*zip_channels[])(const zip_job *job) noexcept nogil
    int (*hash_bytes[])(const void *bytes, int64_t size, uint64_t *hash) noexcept nogil

MAX_STRIDED_AXES = COPY_AXES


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


cdef class Zip(Call):
    """dst[..., 0::2], dst[..., 1::2] = even, odd, for channels-last images. No overlap."""

    cdef zip_job job

    def __cinit__(self, even, odd, dst):
        self.job.even = self.image(even, "even", READ)
        self.job.odd = self.image(odd, "odd", READ, even.shape)
        self.job.to = self.image(dst, "dst", WRITE, (*even.shape[:3], 2 * even.shape[3]))

    cdef int run(self) noexcept nogil:
        return zip_channels[self.isa](&self.job)


cdef class CopyBox(Call):
    """dst[...] = src, for arrays of one shape and type, with any strides.

    They do not overlap, unless they are the same elements: then the call does nothing. At most
    MAX_STRIDED_AXES of their axes are not contiguous.
    """

    cdef copy_job job

    def __cinit__(self, src, dst):
        if src.shape != dst.shape or src.dtype != dst.dtype:
            raise ShapeError(f"cannot copy {src.shape} {src.dtype} to {dst.shape} {dst.dtype}")
        formats = memoryview(src).format
        self.job.source = <char *>self.hold(src, "src", formats, READ).buf
        self.job.to = <char *>self.hold(dst, "dst", formats, WRITE).buf
        run, axes = src.itemsize if src.size else 0, merged_axes(src, dst)
        if axes and axes[len(axes) - 1][1:] == (run, run):
            run *= axes.pop()[0]
        if len(axes) > COPY_AXES:
            raise ShapeError(f"cannot copy from strides {src.strides} to strides {dst.strides}")
        axes = axes or [(1, 0, 0)]
        if self.job.source == self.job.to and all([axis[1] == axis[2] for axis in axes]):
            run = 0
        self.job.run, self.job.axes = run, len(axes)
        self.job.holds_words = all([n % 4 == 0 for n in (src.itemsize, *src.strides, *dst.strides)])
        for index, axis in enumerate(axes):
            self.job.runs[index], self.job.from_step[index], self.job.to_step[index] = axis

    @property
    def is_idle(self):
        return self.job.run == 0

    @property
    def block(self):
        """Both addresses and the size in bytes, if it copies one dense block; otherwise None."""
        if self.job.run and self.job.runs[0] == 1:
            return <uintptr_t>self.job.source, <uintptr_t>self.job.to, self.job.run

    cdef int run(self) noexcept nogil:
        return copy_box[self.isa](&self.job)


cdef list merged_axes(src, dst):
    """The size and both strides of each axis, with neighbours joined where both arrays allow it."""
    axes = []
    for size, source, target in zip(src.shape, src.strides, dst.strides):
        if size == 1 or not src.size:
            continue
        is_joined = axes and axes[len(axes) - 1][1:] == (size * source, size * target)
        axes.append((size * axes.pop()[0] if is_joined else size, source, target))
    return axes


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
