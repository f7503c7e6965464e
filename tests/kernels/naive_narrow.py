"""The slow, obvious twins of the narrow kernels, in float64, and examples to feed them.

Examples hold whole numbers and scale them by powers of two. So float32 makes no rounding errors
of its own, and every kernel must match its twin bit for bit.
"""

import numpy as np

from tests.kernels.naive_convolution import correlate

BESIDE = 77  # What lies beside a window of channels.


def is_int8(variant):
    return variant.format == "B"


def to_narrow(variant, values):
    """Rounds to the nearest element, and a tie to the even one."""
    if is_int8(variant):
        return np.clip(np.rint(values), 0, 255).astype(np.uint8)
    fraction, exponent = np.frexp(np.asarray(values, np.float64))
    nearest = np.ldexp(np.rint(fraction * 256), exponent - 8).astype(np.float32)
    return (nearest.view(np.uint32) >> 16).astype(np.uint16)


def numbers(array):
    if array.dtype == np.uint16:
        array = (array.astype(np.uint32) << 16).view(np.float32)
    return array.astype(np.float64)


def stored(variant, values, narrow):
    return to_narrow(variant, values) if narrow else np.asarray(values, np.float32)


def random_tensor(variant, shape, narrow, rng):
    values = rng.integers(0, 256, shape) if is_int8(variant) else rng.integers(-9, 10, shape)
    return stored(variant, values, narrow)


def random_weights(variant, shape, rng):
    if not is_int8(variant):
        return to_narrow(variant, rng.integers(-9, 10, shape))
    most = min(127, variant.pair_limit // 2)
    return rng.integers(-most, most + 1, shape).astype(np.int8)


def random_epilogue(variant, shape, stages, magnitude, rng):
    """The keyword arguments for some stages. They bring sums of `magnitude` to a byte's range."""
    channels = shape[3]
    scale = 2.0 ** rng.integers(-1, 2, channels) * 2.0 ** np.round(np.log2(64 / magnitude))
    shift = rng.integers(-40, 160, channels) if is_int8(variant) else rng.integers(-9, 9, channels)
    arguments = {"affine": np.float32([scale * rng.choice([-1, 1], channels), shift])}
    if {"residual", "float_residual"} & stages:
        residual = random_tensor(variant, shape, "residual" in stages, rng)
        arguments["residual"] = in_window(residual), np.float32(rng.choice([0.25, -0.5], channels))
    if "relu" in stages:
        arguments["activation"] = "relu"
    if "leaky" in stages:
        choices = [0, 0.25, -0.5], [90, 300, np.inf], [0, 17, 30]
        arguments["activation"] = np.float32([rng.choice(row, channels) for row in choices])
    return arguments


def epilogue(sums, affine, residual=None, activation=None):
    values = sums * affine[0] + affine[1]
    if residual is not None:
        values = values + numbers(residual[0]) * residual[1]
    if isinstance(activation, np.ndarray):
        slope, ceiling, zero = activation
        return np.minimum(np.where(values < 0, slope * values, values), ceiling) + zero
    return np.maximum(values, 0) if activation else values


def convolve(variant, x, weights, shape, slides, padding, input_scale):
    """The sums. Weights are (groups, outputs, height, width, inputs)."""
    if x.dtype == np.float32:
        x = to_narrow(variant, x * input_scale + padding if is_int8(variant) else x)
    filters, padding = np.moveaxis(numbers(weights), 4, 2), numbers(padding)
    inside = correlate(numbers(x) - padding, filters, shape, [(*slide, 1) for slide in slides])
    everywhere = (padding - variant.centre).reshape(len(filters), -1)
    return inside + np.einsum("goiyx,gi->go", filters, everywhere).ravel()


def pool(x, shape, window, average):
    y = np.zeros(shape)
    for place in np.ndindex(shape[1:3]):
        spans, area = [], 1
        for index, kernel, stride, pad, size in zip(place, *window, x.shape[1:3], strict=True):
            start = index * stride - pad
            stop = min(start + kernel, size + pad)
            spans.append(slice(max(start, 0), max(min(stop, size), 0)))
            area *= stop - start
        covered = x[:, spans[0], spans[1]]
        if covered.size:
            y[:, place[0], place[1]] = (
                covered.sum((1, 2)) / area if average else covered.max((1, 2))
            )
    return y


def lrn(x, radius, bias, weight):
    sums = [(x[..., max(c - radius, 0) : c + radius + 1] ** 2).sum(3) for c in range(x.shape[3])]
    return x * (bias + weight * np.stack(sums, 3)) ** -0.75


def in_window(array):
    """The same values as a window of channels in a wider array."""
    wide = np.full((*array.shape[:3], array.shape[3] + 5), BESIDE, array.dtype)
    wide[..., 2:-3] = array
    return wide[..., 2:-3]


def output(variant, shape, narrow, window):
    blank = stored(variant, np.full(shape, BESIDE), narrow)
    return in_window(blank) if window else blank


def assert_stored(variant, y, values):
    np.testing.assert_array_equal(
        numbers(y), numbers(stored(variant, values, y.dtype != np.float32))
    )
    if y.base is not None and y.base.shape != y.shape:
        assert (y.base[..., :2] == BESIDE).all()
        assert (y.base[..., -3:] == BESIDE).all()
