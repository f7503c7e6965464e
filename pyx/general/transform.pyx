"""The data layers' crop, mirror, mean and scale, for a whole batch in one call."""

from cpython.buffer cimport PyBuffer_IsContiguous
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.memoryview cimport PyMemoryView_GET_BUFFER
from cython cimport floating
from libc.stdint cimport int64_t, uint8_t, uintptr_t
from libc.string cimport strcmp

from caffelite.errors import ShapeError, UsageError


cdef extern from * nogil:
    """
    typedef float quad __attribute__((vector_size(16), aligned(4)));

    static inline void reverse_four(const float *from, float *to)
    {
        const quad v = *(const quad *)from;
        *(quad *)to = (quad){v[3], v[2], v[1], v[0]};
    }
    """
    void reverse_four(const float *source, float *target)

ctypedef fused stored:
    uint8_t
    float

cdef enum:
    BLOCK = 16

cdef struct Window:
    const void *pixels
    bint holds_floats
    int64_t height, width, top, left
    bint mirror


def transform(
    list images,
    const int64_t[:, ::1] windows,
    const floating[:, :, ::1] mean,
    double scale,
    floating[:, :, :, ::1] out,
):
    """out[n] = (images[n] - mean)[:, top : top + h, left : left + w] * scale, perhaps mirrored.

    `out` is (N, C, h, w) and overlaps no input. `windows[n]` is (height, width, top, left, mirror).
    `images[n]` is a contiguous buffer of C * height * width uint8 or float32 values.
    `mean` is (C, height, width) or (C, 1, 1). The arithmetic is in the dtype of `out`.
    """
    cdef Py_ssize_t n, count = out.shape[0]
    if len(images) != count or windows.shape[0] != count or windows.shape[1] != 5:
        raise ShapeError(f"a batch of {count} needs as many images, and windows of 5 numbers")
    if 0 in (count, out.shape[1], out.shape[2], out.shape[3]):
        return
    views = [memoryview(image) for image in images]  # They pin the pixels while the GIL is free.
    cdef Window *checked = <Window *>PyMem_Calloc(count, sizeof(Window))
    if checked == NULL:
        raise MemoryError
    try:
        for n in range(count):
            checked[n] = _checked_window(views[n], &windows[n, 0], mean.shape, out.shape)
        with nogil:
            for n in range(count):
                if checked[n].holds_floats:
                    _fill(<const float *>checked[n].pixels, &checked[n], mean, scale, out, n)
                else:
                    _fill(<const uint8_t *>checked[n].pixels, &checked[n], mean, scale, out, n)
    finally:
        PyMem_Free(checked)


cdef Window _checked_window(
    view, const int64_t *numbers, const Py_ssize_t *mean, const Py_ssize_t *out
) except *:
    cdef Py_buffer *buffer = PyMemoryView_GET_BUFFER(view)
    cdef bint holds_floats = strcmp(buffer.format, b"f") == 0
    cdef bint holds_bytes = strcmp(buffer.format, b"B") == 0
    if not (holds_floats or holds_bytes) or <uintptr_t>buffer.buf % buffer.itemsize:
        raise UsageError(f'an image must hold aligned uint8 or float32, not "{view.format}"')
    cdef int64_t height = numbers[0], width = numbers[1], top = numbers[2], left = numbers[3]
    cdef int64_t channels = out[1], size = buffer.len // buffer.itemsize
    if (
        min(height, width) < 1
        or size // channels // height != width  # Divided first, so the product cannot overflow.
        or channels * height * width != size
        or not PyBuffer_IsContiguous(buffer, b"C")
    ):
        raise ShapeError(f"{size} values are no contiguous {channels} x {height} x {width} image")
    if not (0 <= top <= height - out[2] and 0 <= left <= width - out[3]):
        raise ShapeError(f"{out[2]} x {out[3]} at ({top}, {left}) is outside {height} x {width}")
    if mean[0] != channels or not (
        mean[1] == mean[2] == 1 or (mean[1] == height and mean[2] == width)
    ):
        raise ShapeError(f"the mean does not fit an image of {channels} x {height} x {width}")
    return Window(buffer.buf, holds_floats, height, width, top, left, numbers[4] != 0)


cdef void _fill(
    const stored *pixels,
    const Window *window,
    const floating[:, :, ::1] mean,
    double scale,
    floating[:, :, :, ::1] out,
    Py_ssize_t n,
) noexcept nogil:
    cdef Py_ssize_t c, y, i, start, width = out.shape[3]
    cdef bint mean_is_image = mean.shape[1] > 1 or mean.shape[2] > 1
    cdef floating flat_mean[BLOCK]
    for c in range(out.shape[1]):
        for i in range(BLOCK):
            flat_mean[i] = mean[c, 0, 0]
        for y in range(out.shape[2]):
            start = (c * window.height + window.top + y) * window.width + window.left
            _row(
                pixels + start,
                &mean[0, 0, 0] + start if mean_is_image else <const floating *>flat_mean,
                mean_is_image,
                <floating>scale,
                window.mirror,
                &out[n, c, y, 0],
                width,
            )


cdef inline void _row(
    const stored *source,
    const floating *mean,
    Py_ssize_t mean_step,
    floating scale,
    bint mirror,
    floating *target,
    Py_ssize_t width,
) noexcept nogil:
    """Compilers vectorise loops of a fixed length over a local array, even at -O2."""
    cdef floating block[BLOCK]
    cdef Py_ssize_t i, x, start, done = 0
    if width < BLOCK:
        for x in range(width):
            target[width - 1 - x if mirror else x] = (source[x] - mean[x * mean_step]) * scale
        return
    while done < width:
        x = min(done, width - BLOCK)  # The last block overlaps the one before it.
        start = width - BLOCK - x if mirror else x  # Stores are much faster in rising order.
        for i in range(BLOCK):
            block[i] = (source[start + i] - mean[start * mean_step + i]) * scale
        if mirror:
            _reverse(block, target + x)
        else:
            for i in range(BLOCK):
                target[x + i] = block[i]
        done += BLOCK


cdef inline void _reverse(const floating *block, floating *target) noexcept nogil:
    cdef Py_ssize_t i
    if floating is float:  # Compilers do not find these shuffles themselves.
        for i in range(0, BLOCK, 4):
            reverse_four(block + (BLOCK - 4 - i), target + i)
    else:
        for i in range(BLOCK):
            target[i] = block[BLOCK - 1 - i]
