"""Finds the pixels in a serialized Datum, which protobuf would copy twice before it gave them.

On the wire a message is a row of fields in any order, of which the last with a number counts.
Each starts with its number and type. An integer is a varint: seven bits a byte, the lowest first.
"""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t


cdef enum:
    CHANNELS = 1 << 3
    HEIGHT = 2 << 3
    WIDTH = 3 << 3
    DATA = 4 << 3 | 2  # Its varint counts the bytes that follow.
    LABEL = 5 << 3
    ENCODED = 7 << 3
    LONGEST_VARINT = 10

cdef struct Fields:
    int32_t channels, height, width, label
    bint has_label
    int64_t start, size


def raw_image(record):
    """(a view of the pixels, (channels, height, width), the label or None) of a Datum of bytes.

    None for all else: an encoded image, floats, other fields, or damage.
    """
    cdef Py_buffer buffer
    cdef Fields found = Fields(0, 0, 0, 0, False, 0, 0)
    PyObject_GetBuffer(record, &buffer, PyBUF_SIMPLE)
    cdef bint is_raw = _scan(<const uint8_t *>buffer.buf, buffer.len, &found)
    PyBuffer_Release(&buffer)
    if not is_raw or min(found.channels, found.height, found.width) < 1:
        return None
    if found.size % found.channels or found.size // found.channels != (
        <int64_t>found.height * found.width
    ):
        return None
    return (
        memoryview(record)[found.start : found.start + found.size],
        (found.channels, found.height, found.width),
        found.label if found.has_label else None,
    )


cdef bint _scan(const uint8_t *record, int64_t size, Fields *found) noexcept:
    cdef int64_t at = 0
    cdef uint64_t value = 0
    cdef int tag
    while at < size:
        tag = record[at]
        at = _read_varint(record, at + 1, size, &value)
        if at < 0:
            return False
        if tag == CHANNELS:
            found.channels = <int32_t>value
        elif tag == HEIGHT:
            found.height = <int32_t>value
        elif tag == WIDTH:
            found.width = <int32_t>value
        elif tag == LABEL:
            found.label, found.has_label = <int32_t>value, True
        elif tag == DATA and value <= <uint64_t>(size - at):
            found.start, found.size = at, value
            at += value
        elif tag != ENCODED or value:
            return False
    return True


cdef int64_t _read_varint(
    const uint8_t *record, int64_t start, int64_t size, uint64_t *value
) noexcept:
    """Where it ends, or -1 if it does not."""
    cdef int64_t i
    value[0] = 0
    for i in range(min(size - start, LONGEST_VARINT)):
        value[0] |= <uint64_t>(record[start + i] & 0x7F) << 7 * i
        if record[start + i] < 0x80:
            return start + i + 1
    return -1
