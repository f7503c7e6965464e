import math

import numpy as np
import pytest

from caffelite._kernels import runtime
from caffelite._kernels.pointwise import ChannelSums, Combine, Gradient, Transform, WinnerGradient
from caffelite.errors import ShapeError, UsageError
from tests.kernels.images import EPS, SHAPES, assert_window, output_window, random_image, windowed

RELU = np.zeros(1, np.float32), math.inf
ROUNDING = 64 * EPS  # A handful of roundings, of terms that reach a few tens.


def activated(x, slopes, ceiling):
    return np.minimum(np.maximum(x, 0) + slopes * np.minimum(x, 0), ceiling)


def gated(dy, gate, slopes, ceiling):
    return dy * np.where(gate > 0, gate < ceiling, slopes)


def images_and_vectors(shape, images, vectors):
    return (
        *(windowed(random_image(shape, seed)) for seed in range(images)),
        *(random_image(shape[-1], 10 + seed) for seed in range(vectors)),
    )


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_transform_with_every_stage(isa, shape):
    x, residual, mean, inverse_std, scale, shift, slopes = images_and_vectors(shape, 2, 5)
    y, kept = output_window(shape), output_window(shape)

    Transform(
        x,
        y,
        normalize=(mean, inverse_std),
        kept=kept,
        scale=scale,
        shift=shift,
        residual=residual,
        activation=(slopes, 1.5),
    )()

    z = (x.astype(float) - mean) * inverse_std
    assert_window(kept, z, rtol=2 * EPS)
    assert_window(y, activated(z * scale + shift + residual, slopes, 1.5), atol=ROUNDING)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_transform_with_only_the_affine_stages(isa, shape):
    x, mean, inverse_std, scale, shift = images_and_vectors(shape, 1, 4)
    y = output_window(shape)

    Transform(x, y, normalize=(mean, inverse_std), scale=scale, shift=shift)()

    assert_window(y, (x.astype(float) - mean) * inverse_std * scale + shift, atol=ROUNDING)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_transform_with_no_stage_is_a_copy(isa, shape):
    x, y = random_image(shape), output_window(shape)
    Transform(x, y)()
    assert_window(y, x)


def test_relu_runs_in_place_and_keeps_nan(isa):
    x = np.array([-1, 0, 2, np.nan, np.inf] * 5, np.float32).reshape(1, 1, 1, -1)
    Transform(x, x, activation=RELU)()
    np.testing.assert_array_equal(x.ravel(), [0, 0, 2, np.nan, np.inf] * 5)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_gradient_with_every_term(isa, shape):
    dy, gate, z, scale, z_scale, shift, slopes = images_and_vectors(shape, 3, 4)
    dx = output_window(shape)

    Gradient(dy, dx, gate=gate, activation=(slopes, 1), scale=scale, plus=(z_scale, z, shift))()

    expected = scale * gated(dy.astype(float), gate, slopes, 1) + z_scale * z.astype(float) + shift
    assert_window(dx, expected, atol=ROUNDING)


@pytest.mark.parametrize(
    ("ceiling", "expected"), [(6, [0.5, 0.5, 1, 0, 0]), (math.inf, [0.5, 0.5, 1, 1, 1])]
)
def test_gradient_at_the_kinks(isa, ceiling, expected):
    gate = np.array([-1, 0, 1, 6, np.inf], np.float32).reshape(1, 1, 1, -1)
    diff = np.ones_like(gate)
    Gradient(diff, diff, gate=gate, activation=(np.float32([0.5]), ceiling))()
    np.testing.assert_array_equal(diff.ravel(), expected)


@pytest.mark.parametrize("shape", [*SHAPES, (5, 90, 91, 20), (0, 2, 2, 3)], ids=str)
@pytest.mark.parametrize("negative_part", [False, True])
def test_channel_sums_have_double_precision(isa, shape, negative_part):
    dy, z, gate = images_and_vectors(shape, 3, 0)
    sums = np.full((2, shape[-1]), np.nan)

    ChannelSums(dy, z, sums, gate=gate, activation=RELU, negative_part=negative_part)()

    g = gated(dy.astype(float), gate, *RELU)
    terms = g, g * (np.minimum(z, 0) if negative_part else z)
    np.testing.assert_allclose(sums, np.sum(terms, axis=(1, 2, 3)), atol=1e-10, rtol=0)


@pytest.mark.parametrize("channels", [1, 2, 3, 10, 15, 16, 24, 31, 63])
def test_dense_images_of_few_channels_give_what_windows_give(isa, channels):
    """Only dense images are folded. 1,147 pixels leave some over, whatever the fold."""
    shape = (1, 31, 37, channels)
    *images, mean, inverse_std, scale, shift, slopes = images_and_vectors(shape, 3, 5)

    def results(x, other, gate):
        y, kept, dx = np.full((3, *shape), np.nan, np.float32)
        sums, options = np.empty((2, channels)), {"activation": (slopes, 1.5)}
        normalize, plus = (mean, inverse_std), (mean, other, shift)
        Transform(
            x,
            y,
            normalize=normalize,
            kept=kept,
            scale=scale,
            shift=shift,
            residual=other,
            **options,
        )()
        Gradient(x, dx, gate=gate, scale=scale, plus=plus, **options)()
        ChannelSums(x, other, sums, gate=gate, center=mean, **options)()
        return [y, kept, dx], sums

    (found, sums), (expected, expected_sums) = results(*map(np.copy, images)), results(*images)
    np.testing.assert_allclose(found, expected, rtol=0, atol=ROUNDING)
    np.testing.assert_allclose(sums, expected_sums, rtol=0, atol=1e-10)


def test_channel_sums_give_the_variance_beside_a_large_mean(isa):
    x, sums = 1000 + random_image((4, 50, 50, 3)) / 100, np.empty((2, 3))
    ChannelSums(x, x, sums, center=x[0, 0, 0])()
    offset, mean_square = sums / 10_000
    np.testing.assert_allclose(mean_square - offset**2, x.var((0, 1, 2), float), rtol=1e-10)


def test_channel_sums_repeat_bit_for_bit_on_any_number_of_threads(isa):
    x, sums, results = random_image((5, 90, 91, 20)), np.empty((2, 20)), set()
    for threads in (1, 2, 3, 5, 5, 5):
        runtime.set_num_threads(threads)
        ChannelSums(x, x, sums)()
        results.add(sums.tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_combine_sums_and_multiplies(isa, shape):
    a, b, c = images_and_vectors(shape, 3, 0)
    total, product = output_window(shape), output_window(shape)

    Combine("SUM", [a, b, c], total, weights=[2, -1, 0.5], activation=RELU)()
    Combine("PROD", [a, b, c], product)()

    assert_window(total, np.maximum(2 * a.astype(float) - b + c / 2, 0), atol=ROUNDING)
    assert_window(product, a.astype(float) * b * c, rtol=2 * EPS)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_maximum_sends_the_gradient_to_caffes_winner(isa, shape):
    inputs = [np.round(random_image(shape, seed)) for seed in range(3)]  # Many ties.
    y, winners, dy = output_window(shape), np.empty(shape, np.int32), random_image(shape)

    Combine("MAX", inputs, y, winners=winners)()

    precedence = np.array([1, 0, 2])
    expected = precedence[np.argmax([inputs[i] for i in precedence], axis=0)]
    assert_window(y, np.max(inputs, axis=0))
    for number in range(3):
        dx = output_window(shape)
        WinnerGradient(dy, winners, dx, number)()
        assert_window(dx, np.where(expected == number, dy, 0))


@pytest.mark.parametrize("position", range(3))
def test_maximum_keeps_nan(isa, position):
    inputs, y = np.ones((3, 1, 1, 1, 9), np.float32), np.empty((1, 1, 1, 9), np.float32)
    inputs[position] = np.nan
    Combine("MAX", list(inputs), y)()
    assert np.isnan(y).all()


def read_only(array):
    array.flags.writeable = False
    return array


X = np.zeros((2, 3, 4, 5), np.float32)
MISALIGNED = np.zeros(X.nbytes + 1, np.uint8)[1:].view(np.float32).reshape(X.shape)


@pytest.mark.parametrize(
    ("y", "options", "error", "message"),
    [
        (X[:1], {}, ShapeError, r"y has shape \(1, 3, 4, 5\), not \(2, 3, 4, 5\)"),
        (X.astype(float), {}, UsageError, "type"),
        (read_only(X.copy()), {}, UsageError, "read-only"),
        (MISALIGNED, {}, UsageError, "y "),
        (X[::-1], {}, ShapeError, "window"),
        (X[::-1, ::-1, ::-1], {}, ShapeError, "window"),
        (np.zeros((2, 3, 6, 5), "f")[:, :, :4], {}, ShapeError, "window"),
        (np.zeros((2, 3, 4, 10), "f")[..., ::2], {}, ShapeError, "window"),
        (X, {"residual": np.broadcast_to(X[0, 0, 0], X.shape)}, ShapeError, "window"),
        (X, {"scale": np.zeros(4, "f")}, ShapeError, "scale has 4 elements, not 5"),
        (X, {"activation": (np.zeros(2, "f"), 0)}, ShapeError, "slopes has 2 elements"),
        (X, {"normalize": (np.zeros(5, "f"), None)}, UsageError, "inverse_std"),
    ],
)
def test_a_call_refuses_arrays_that_do_not_fit(y, options, error, message):
    with pytest.raises(error, match=message):
        Transform(X, y, **options)
