"""The slow, obvious twins of the convolution kernels, in float64."""

import itertools

import numpy as np


def pairs(inputs, outputs, tap, slide):
    """The outputs at which a tap meets the input, and the inputs that it meets there."""
    stride, pad, dilation, spread = slide
    position = np.arange(outputs) * stride - pad + tap * dilation
    meets = (position % spread == 0) & (position >= 0) & (position < inputs * spread)
    return np.flatnonzero(meets), position[meets] // spread


def taps(input_shape, output_shape, kernel, slides):
    """For each tap: itself, and indices of the input and output pixels that it joins."""
    for tap in itertools.product(*map(range, kernel)):
        axes = map(pairs, input_shape[1:3], output_shape[1:3], tap, slides)
        outputs, inputs = zip(*axes, strict=True)
        yield tap, (slice(None), *np.ix_(*inputs)), (slice(None), *np.ix_(*outputs))


def grouped(image, groups):
    return image.astype(np.float64).reshape(*image.shape[:3], groups, -1)


def correlate(image, filters, shape, slides):
    image, output = grouped(image, len(filters)), grouped(np.zeros(shape), len(filters))
    for tap, source, target in taps(image.shape, shape, filters.shape[3:], slides):
        output[target] += np.einsum("nyxgi,goi->nyxgo", image[source], filters[(..., *tap)])
    return output.reshape(shape)


def weight_gradient(image, gradient, shape, slides):
    image, gradient = grouped(image, shape[0]), grouped(gradient, shape[0])
    result = np.zeros(shape)
    for tap, source, target in taps(image.shape, gradient.shape, shape[3:], slides):
        result[(..., *tap)] = np.einsum("nyxgi,nyxgo->goi", image[source], gradient[target])
    return result
