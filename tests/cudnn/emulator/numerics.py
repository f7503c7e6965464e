"""What cuDNN computes, in numpy and float64, as its API reference defines it."""

import numpy as np


def to_tf32(array):
    """Rounded to 10 bits of mantissa, as tensor cores do with float32 inputs."""
    bits = np.array(array, np.float32).view(np.uint32)
    return np.where(np.isnan(array), array, ((bits + 0x1000) & 0xFFFFE000).view(np.float32))


def blend(result, alpha, value, beta):
    """result = alpha * value + beta * result, which with beta 0 does not read the result."""
    with np.errstate(all="ignore"):
        result[...] = alpha * value + beta * result.astype(float) if beta else alpha * value


def _padded(x, pad, value=0.0):
    return np.pad(x.astype(float), [(0, 0), (0, 0), *((p, p) for p in pad)], constant_values=value)


def _cropped(x, pad):
    return x[(..., *(slice(p, size - p) for p, size in zip(pad, x.shape[2:], strict=True)))]


def _taps(kernel, output_shape, stride, dilation):
    """For each position in the window: that position, and the padded input's slice under it."""
    for tap in np.ndindex(*kernel):
        axes = zip(tap, dilation, output_shape[2:], stride, strict=True)
        yield tap, (..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, n, s in axes))


def convolution_pass(written, x, w, y, pad, stride, dilation):
    """The value for operand `written` ("x", "w" or "y"); of that one, only the shape is used."""
    groups = x.shape[1] // w.shape[1]

    def by_group(tensor):
        """(groups, channels of a group, batch * pixels)."""
        return tensor.swapaxes(0, 1).reshape(groups, tensor.shape[1] // groups, -1)

    def from_groups(matrices, like):
        return matrices.reshape(like.shape[1], like.shape[0], *like.shape[2:]).swapaxes(0, 1)

    inputs = _padded(np.zeros(x.shape) if written == "x" else x, pad)
    filters = np.zeros(w.shape) if written == "w" else w.astype(float)
    outputs = by_group(np.zeros(y.shape) if written == "y" else y.astype(float))
    for tap, under in _taps(w.shape[2:], y.shape, stride, dilation):
        weights = filters[(..., *tap)].reshape(groups, -1, w.shape[1])
        if written == "y":
            outputs += weights @ by_group(inputs[under])
        elif written == "x":
            inputs[under] += from_groups(weights.swapaxes(1, 2) @ outputs, inputs[under])
        else:
            sums = outputs @ by_group(inputs[under]).swapaxes(1, 2)
            filters[(..., *tap)] = sums.reshape(w.shape[:2])
    return {"x": _cropped(inputs, pad), "w": filters, "y": from_groups(outputs, y)}[written]


class Pooling:
    MAX_MODES, COUNT_PADDING = (0, 3), 1

    def __init__(self, mode, window, pad, stride, output_shape):
        self.mode, self.pad = mode, pad
        self.slices = [under for _, under in _taps(window, output_shape, stride, [1] * len(pad))]

    def _stacked(self, x, padding):
        padded = _padded(x, self.pad, padding)
        return np.stack([padded[under] for under in self.slices])

    def _divisor(self, x):
        return self._stacked(np.ones(x.shape), self.mode == self.COUNT_PADDING).sum(0)

    def forward(self, x):
        if self.mode in self.MAX_MODES:
            return self._stacked(x, -np.inf).max(0)
        return self._stacked(x, 0).sum(0) / self._divisor(x)

    def backward(self, x, y, dy):
        dx = _padded(np.zeros(x.shape), self.pad)
        winners, share = (self._stacked(x, -np.inf) == y).argmax(0), dy / self._divisor(x)
        for tap, under in enumerate(self.slices):
            dx[under] += dy * (winners == tap) if self.mode in self.MAX_MODES else share
        return _cropped(dx, self.pad)


# By cudnnActivationMode_t: y from (x, coefficient), and dy/dx from (x, y, coefficient).
ACTIVATIONS = {
    0: (lambda x, c: 1 / (1 + np.exp(-x)), lambda x, y, c: y * (1 - y)),
    1: (lambda x, c: np.maximum(x, 0), lambda x, y, c: x > 0),
    2: (lambda x, c: np.tanh(x), lambda x, y, c: 1 - y * y),
    3: (lambda x, c: np.clip(x, 0, c), lambda x, y, c: (x > 0) & (x < c)),
    4: (
        lambda x, c: np.where(x > 0, x, c * np.expm1(x)),
        lambda x, y, c: np.where(x > 0, 1, y + c),
    ),
}


class ResponseNormalization:
    def __init__(self, size, alpha, beta, k, channels):
        distance = np.arange(channels) - np.arange(channels)[:, None]
        self.window = (alpha / size) * ((distance >= -((size - 1) // 2)) & (distance <= size // 2))
        self.beta, self.k = beta, k

    def _scale(self, x):
        return self.k + np.einsum("ij,nj...->ni...", self.window, x * x)

    def forward(self, x):
        return x * self._scale(x) ** -self.beta

    def backward(self, x, y, dy):
        scale = self._scale(x)
        shared = np.einsum("ij,ni...->nj...", self.window, dy * y / scale)
        return dy * scale**-self.beta - 2 * self.beta * x * shared


def softmax(x, log):
    shifted = x - x.max(1, keepdims=True)
    logarithm = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    return logarithm if log else np.exp(logarithm)


def softmax_gradient(y, dy, log):
    if log:
        return dy - np.exp(y) * dy.sum(1, keepdims=True)
    return y * (dy - (y * dy).sum(1, keepdims=True))
