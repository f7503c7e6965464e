from libc.stdint cimport INT32_MAX, int64_t


cdef extern from "general/pooling_window.h" nogil:
    struct WindowAxis "window_axis":
        int64_t size, kernel, stride, pad

    struct Windows "windows":
        WindowAxis rows, columns

    struct Span "span":
        int64_t start, stop, divisor

    Span window_span(const WindowAxis *axis, int64_t window)


cdef Windows make_windows(size, kernel, stride, pad) except *:
    """From (h, w) pairs. Within these bounds, an index fits 32 bits and nothing overflows 64."""
    settings = (*kernel, *stride, *pad)
    if min(*kernel, *stride) < 1 or min(pad) < 0 or max(*settings, size[0] * size[1]) > INT32_MAX:
        raise ShapeError(
            f"cannot pool an image of {size} with kernel {kernel}, stride {stride} and pad {pad}"
        )
    return Windows(
        WindowAxis(size[0], kernel[0], stride[0], pad[0]),
        WindowAxis(size[1], kernel[1], stride[1], pad[1]),
    )
