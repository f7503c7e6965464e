"""Augmentation of 8-bit pictures, (height, width, channels). Results are new arrays."""

from libc.stdint cimport int32_t, uint8_t

import numpy as np

from caffelite.errors import ShapeError


cdef enum:  # Compilers vectorise loops of a fixed length over a local array, even at -O2.
    BLOCK = 16
    LANES = 4

cdef struct Hsv:
    uint8_t hue, saturation, value

cdef float RECIPROCALS[256]  # That of 0 is 0, which gives grey a hue of 0 and black no saturation.
RECIPROCALS = [0, *(1 / np.arange(1, 256))]


def blend(
    const uint8_t[:, :, ::1] image not None,
    const int32_t[:, ::1] rows not None,
    const float[:, ::1] down not None,
    const int32_t[:, ::1] columns not None,
    const float[:, ::1] across not None,
):
    """y[i, j] = the sum over k and l of down[i, k] * across[j, l] * x[rows[i, k], columns[j, l]].

    That is any separable filter or resizing. Sums are in float32, then rounded and cut to 0..255.
    """
    require_taps(rows, down, image.shape[0])
    require_taps(columns, across, image.shape[1])
    cdef Py_ssize_t i, channels = image.shape[2], length = image.shape[1] * channels
    result = np.empty((rows.shape[0], columns.shape[0], channels), np.uint8)
    cdef uint8_t[:, :, ::1] out = result
    cdef float[::1] line = np.zeros(length + LANES, np.float32)
    with nogil:
        for i in range(rows.shape[0] if channels else 0):
            blend_rows(&image[0, 0, 0], length, &rows[i, 0], &down[i, 0], rows.shape[1], &line[0])
            blend_columns(&line[0], channels, columns, across, &out[i, 0, 0])
    return result


cdef require_taps(const int32_t[:, ::1] indices, const float[:, ::1] weights, Py_ssize_t size):
    table = np.asarray(indices)
    if table.shape != np.shape(weights) or not table.size or table.min() < 0 or table.max() >= size:
        raise ShapeError(f"each tap needs one weight, and an index from 0 to {size - 1}")


cdef void blend_rows(
    const uint8_t *pixels,
    Py_ssize_t length,
    const int32_t *rows,
    const float *weights,
    Py_ssize_t taps,
    float *line,
) noexcept nogil:
    cdef float sums[BLOCK]
    cdef Py_ssize_t i, k, x, block, whole = length // BLOCK
    for block in range(whole):
        x = block * BLOCK
        for i in range(BLOCK):
            sums[i] = 0
        for k in range(taps):
            for i in range(BLOCK):
                sums[i] += weights[k] * pixels[rows[k] * length + x + i]
        for i in range(BLOCK):
            line[x + i] = sums[i]
    for x in range(whole * BLOCK, length):
        line[x] = 0
        for k in range(taps):
            line[x] += weights[k] * pixels[rows[k] * length + x]


cdef void blend_columns(
    const float *line,
    Py_ssize_t channels,
    const int32_t[:, ::1] columns,
    const float[:, ::1] weights,
    uint8_t *out,
) noexcept nogil:
    """It sums LANES channels at once, and so reads a little past the line's last pixel."""
    cdef float sums[LANES]
    cdef Py_ssize_t i, j, k, first = 0
    while first < channels:
        for j in range(columns.shape[0]):
            for i in range(LANES):
                sums[i] = 0
            for k in range(columns.shape[1]):
                for i in range(LANES):
                    sums[i] += weights[j, k] * line[columns[j, k] * channels + first + i]
            for i in range(min(LANES, channels - first)):
                out[j * channels + first + i] = to_byte(sums[i])
        first += LANES


cdef inline uint8_t to_byte(float value) noexcept nogil:
    value = value if value > 0 else 0  # NaN too.
    return <uint8_t>((value if value < 255 else 255) + <float>0.5)


def to_hsv(const uint8_t[:, :, ::1] image not None):
    """BGR as OpenCV's 8-bit HSV: a hue in half degrees, and saturation and value up to 255."""
    result = like_colour(image)
    cdef uint8_t[:, :, ::1] out = result
    cdef Py_ssize_t y, x
    cdef Hsv hsv
    with nogil:
        for y in range(image.shape[0]):
            for x in range(image.shape[1]):
                hsv = hsv_of(image[y, x, 0], image[y, x, 1], image[y, x, 2])
                out[y, x, 0], out[y, x, 1], out[y, x, 2] = hsv.hue, hsv.saturation, hsv.value
    return result


def recolour(const uint8_t[:, :, ::1] image not None, const uint8_t[:, ::1] tables not None):
    """A BGR picture with four tables of 256 bytes applied to it.

    The first maps each channel. The second and third then map the hue and the saturation of
    `to_hsv`; a hue of 180 or more wraps around. The fourth maps each channel of the result.
    """
    if tables.shape[0] != 4 or tables.shape[1] != 256:
        raise ShapeError(f"the tables must have shape (4, 256), not {np.shape(tables)}")
    result = like_colour(image)
    cdef uint8_t[:, :, ::1] out = result
    cdef const float[:, ::1] dimming = dimming_of(np.asarray(tables[1]))
    cdef const uint8_t *before = &tables[0, 0]
    cdef Py_ssize_t y, x, c
    cdef float depth
    cdef Hsv hsv
    with nogil:
        for y in range(image.shape[0]):
            for x in range(image.shape[1]):
                hsv = hsv_of(before[image[y, x, 0]], before[image[y, x, 1]], before[image[y, x, 2]])
                depth = hsv.value * tables[2, hsv.saturation]
                for c in range(3):
                    out[y, x, c] = tables[
                        3, <uint8_t>(hsv.value + <float>0.5 - depth * dimming[hsv.hue, c])
                    ]
    return result


cdef like_colour(const uint8_t[:, :, ::1] image):
    if image.shape[2] != 3:
        raise ShapeError(f"a colour picture has 3 channels, not {image.shape[2]}")
    return np.empty((image.shape[0], image.shape[1], 3), np.uint8)


cdef dimming_of(hues):
    """For each hue, the share of the value that blue, green and red lose per unit of saturation."""
    sectors = (hues[:, None] / 30 + (1, 3, 5)) % 6
    return (np.minimum(sectors, 4 - sectors).clip(0, 1) / 255).astype(np.float32)


cdef inline Hsv hsv_of(int blue, int green, int red) noexcept nogil:
    cdef int value = max(blue, green, red), spread = value - min(blue, green, red)
    # Selected by arithmetic, since in a photograph no branch here can be predicted.
    cdef int is_red = value == red, is_green = (value == green) & (1 - is_red)
    cdef int turn = red - green + 4 * spread
    turn += is_red * (green - blue - turn) + is_green * (blue - red + 2 * spread - turn)
    cdef int hue = <int>(30 * turn * RECIPROCALS[spread] + <float>180.5)
    hue -= 180 * (hue >= 180)
    return Hsv(hue, <uint8_t>(255 * spread * RECIPROCALS[value] + <float>0.5), value)
