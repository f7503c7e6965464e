# Included by every module that has SIMD kernels or uses the thread pool.

from cpython.buffer cimport PyBuffer_IsContiguous
from cpython.memoryview cimport PyMemoryView_GET_BUFFER
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New, PyCapsule_SetContext
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t

from caffelite._kernels.runtime import _capsule
from caffelite.errors import LimitError, ShapeError, UsageError


cdef extern from "simd/kernel.h" nogil:
    """
    const struct runtime *caffelite_runtime;
    """
    ctypedef void (*task_fn)(const void *job, int64_t task, void *scratch) noexcept nogil

    struct Runtime "runtime":
        int isa

    struct Image "image":
        float *data
        int64_t num, height, width, channels, stride

    const Runtime *caffelite_runtime
    int parallel_for(task_fn run, const void *job, int64_t tasks, size_t scratch_bytes)
    int thread_count()
    int64_t pixel_count(const Image *image)

caffelite_runtime = <Runtime *>PyCapsule_GetPointer(
    _capsule, b"caffelite._kernels.runtime._capsule"
)

cdef enum Access:
    READ
    WRITE


cdef class Call:
    """A kernel bound to its arrays: the constructor checks every size, and calling only runs.

    A subclass fills in its job in `__cinit__`, which can be neither skipped nor repeated, and
    overrides `run`. The call keeps its arrays alive, and its instruction set for life.
    """

    cdef int isa
    cdef list views

    def __cinit__(self):
        self.isa = caffelite_runtime.isa
        self.views = []

    def __call__(self):
        cdef int status
        with nogil:
            status = self.run()
        if status:
            raise LimitError(f"no memory is left for the work space of {type(self).__name__}")

    @property
    def native_entry(self):
        """How a CallSequence, which has to keep this call alive, makes it without the GIL."""
        capsule = PyCapsule_New(<void *>run_call, b"caffelite call", NULL)
        PyCapsule_SetContext(capsule, <void *>self)
        return capsule

    cdef int run(self) noexcept nogil:
        return 0

    cdef Py_buffer *hold(self, array, str name, str formats, Access access) except NULL:
        """The buffer of `array`, whose element type is one of the struct codes in `formats`."""
        view = memoryview(array)
        cdef Py_buffer *buffer = PyMemoryView_GET_BUFFER(view)
        if view.format not in formats and sized_code(view) not in formats:
            raise UsageError(f'{name} has elements of type "{view.format}", not "{formats}"')
        if access == WRITE and buffer.readonly:
            raise UsageError(f"{name} is read-only")
        if buffer.len and <uintptr_t>buffer.buf % buffer.itemsize:
            raise UsageError(f"{name} is not aligned to its {buffer.itemsize}-byte elements")
        self.views.append(view)
        return buffer

    cdef void *elements(
        self, array, str name, str formats, int64_t count, Access access
    ) except? NULL:
        """The address of a contiguous array of `count` elements, of any shape. NULL for None."""
        if array is None:
            return NULL
        cdef Py_buffer *buffer = self.hold(array, name, formats, access)
        if not PyBuffer_IsContiguous(buffer, b"C"):
            raise ShapeError(f"{name} is not contiguous")
        if buffer.len // buffer.itemsize != count:
            raise ShapeError(f"{name} has {buffer.len // buffer.itemsize} elements, not {count}")
        return buffer.buf

    cdef float *floats(self, array, str name, int64_t count, Access access) except? NULL:
        """The address of a contiguous array of `count` float32 values."""
        if array is None:
            raise UsageError(f"{name} must be an array, not None")
        return <float *>self.elements(array, name, "f", count, access)

    cdef float *optional_floats(self, array, str name, int64_t count, Access access) except? NULL:
        return <float *>self.elements(array, name, "f", count, access)

    cdef Image image(self, array, str name, Access access, tuple shape=None) except *:
        """A float32 (N, H, W, C) array, dense or a window of channels; of `shape`, if given."""
        cdef Py_buffer *buffer = self.hold(array, name, "f", access)
        if buffer.ndim != 4 or (shape is not None and array.shape != shape):
            raise ShapeError(f"{name} has shape {array.shape}, not {shape or '(N, H, W, C)'}")
        cdef Py_ssize_t *size = buffer.shape
        cdef int64_t stride = pixel_stride(buffer)
        if stride < size[3]:
            raise ShapeError(
                f"{name}, of shape {array.shape} and strides {array.strides}, "
                "is neither contiguous nor a window of channels"
            )
        return Image(<float *>buffer.buf, size[0], size[1], size[2], size[3], stride)

    cdef Image optional_image(self, array, str name, Access access, tuple shape) except *:
        """For None, an image whose address is NULL."""
        if array is None:
            return Image(NULL, 0, 0, 0, 0, 0)
        return self.image(array, name, access, shape)

    cdef void *allocate(self, Py_ssize_t size) except NULL:
        """`size` bytes of zeros, for a job's tables, that last as long as the call."""
        return self.hold(bytearray(size), "a table", "B", WRITE).buf


cdef str sized_code(view):
    """A C long is an int on Windows and a long long elsewhere, and numpy calls either a long."""
    code = view.format
    if code == "l" or code == "L":
        return ("iI" if view.itemsize == 4 else "qQ")[code == "L"]
    return code


cdef int run_call(void *call) noexcept nogil:
    return (<Call>call).run()


cdef int64_t pixel_stride(const Py_buffer *buffer) noexcept:
    """The elements from one pixel to the next, or -1 if they are not evenly spaced."""
    if PyBuffer_IsContiguous(buffer, b"C"):
        return buffer.shape[3]
    if buffer.shape[3] > 1 and buffer.strides[3] != buffer.itemsize:
        return -1
    cdef int64_t step = 0, pixels = 1
    cdef int axis
    for axis in range(2, -1, -1):
        if buffer.shape[axis] == 1:  # The stride of such an axis means nothing.
            continue
        if pixels == 1:
            step = buffer.strides[axis]
        if buffer.strides[axis] != step * pixels:
            return -1
        pixels *= buffer.shape[axis]
    return -1 if step % buffer.itemsize else step // buffer.itemsize
