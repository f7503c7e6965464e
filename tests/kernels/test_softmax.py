import numpy as np
import pytest

from caffelite._kernels.softmax import FEW_CLASSES, Backward, CrossEntropy, Forward, Planes
from tests.kernels.images import EPS, SHAPES, assert_window, output_window, random_image, windowed


def naive(x):
    weights = np.exp(x.astype(float) - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_softmax_and_its_gradient(isa, shape):
    x, dy = windowed(random_image(shape) - 500), windowed(random_image(shape, 1))
    y, dx = output_window(shape), output_window(shape)

    Forward(x, y)()
    Backward(y, dy, dx)()

    p = naive(x)
    assert_window(y, p, rtol=4 * EPS)
    assert_window(dx, p * (dy - (p * dy).sum(axis=-1, keepdims=True)), atol=8 * EPS)


@pytest.mark.parametrize("classes", [1, 2, 3, 4, 7, FEW_CLASSES, 81])
@pytest.mark.parametrize(("outer", "inner"), [(1, 1), (50, 3), (3, 1501)])
def test_planes_agree_and_with_few_classes_to_the_bit(isa, outer, classes, inner):
    x, dy = (random_image((outer, 1, inner, classes), seed) for seed in range(2))
    y, dx = np.full((2, *x.shape), np.nan, np.float32)
    Forward(x, y)()
    Backward(y, dy, dx)()
    planar_y, planar_dx = (array[:, 0].swapaxes(1, 2).copy() for array in (x, dy))

    Planes(planar_y, planar_y)()
    Planes(planar_dx, planar_dx, planar_y)()

    p, found = naive(x), [array.swapaxes(1, 2)[:, None] for array in (planar_y, planar_dx)]
    np.testing.assert_allclose(found[0], p, rtol=8 * EPS)  # x - max(x) rounds, and reaches 8.
    np.testing.assert_allclose(found[1], p * (dy - (p * dy).sum(-1, keepdims=True)), atol=8 * EPS)
    if classes <= FEW_CLASSES:
        np.testing.assert_array_equal(found, [y, dx])


def test_the_exponential_is_accurate_down_to_the_smallest_float(isa):
    x = np.zeros((1, 1, 5001, 2), np.float32)
    x[..., 1] = np.linspace(-120, 0, 5001)
    expected = naive(x)
    Forward(x, x)()
    np.testing.assert_allclose(x, expected, rtol=3 * EPS, atol=np.finfo(np.float32).tiny)


def test_many_small_terms_count_beside_a_large_one(isa):
    x = np.full((1, 1, 1, 100_000), -17, np.float32)  # Each is below the last place of 1.
    x[..., 0] = 0
    expected = naive(x)
    Forward(x, x)()
    np.testing.assert_allclose(x, expected, rtol=4 * EPS)


def test_minus_infinity_has_no_weight_and_nan_spoils_only_its_pixel(isa):
    x = np.float32([[[[-np.inf, 3, 3], [1, np.nan, 2], [0, np.inf, 0]]]])
    Forward(x, x)()
    np.testing.assert_array_equal(x[0, 0], [[0, 0.5, 0.5], [np.nan] * 3, [np.nan] * 3])


@pytest.mark.parametrize("weights", [None, np.float32([1, 2, 3, 4, 5])])
def test_cross_entropy_and_its_gradient(weights):
    p = naive(random_image((2, 1, 3, 5))).astype(np.float32)
    labels, dx = np.float32([4, 0, 2, 1, 2, 3]), output_window(p.shape)
    entropy = CrossEntropy(windowed(p), labels, 2, weights, dx)

    entropy.write_gradient(0.5)

    one_hot = (labels[:, None] == range(5)).reshape(p.shape)
    factor = (one_hot * (1 if weights is None else weights) * [1, 1, 0, 1, 1]).sum(-1)[..., None]
    assert entropy.count_labels() == (4, True)
    assert entropy.total() == pytest.approx(-(factor * one_hot * np.log(p)).sum(), rel=4 * EPS)
    assert_window(dx, 0.5 * factor * (p.astype(float) - one_hot), rtol=2 * EPS)


@pytest.mark.parametrize(
    ("label", "counted"),
    [(1.5, 1), (-0.5, 1), (3, 0), (-1, 0), (255.5, 0), (np.nan, 0), (np.inf, 0), (-1e30, 0)],
)
def test_odd_labels_are_reported_and_never_used_as_an_index(label, counted):
    p, dx = np.ones((2, 1, 1, 1, 3), np.float32)
    entropy = CrossEntropy(p, np.float32([label]), 255, None, dx)
    entropy.write_gradient(1)
    assert entropy.count_labels() == (counted, False)
    assert (entropy.total(), dx.sum()) == (0, 2 * counted)


def test_the_loss_of_a_zero_probability_is_capped_and_nan_stays():
    p, label = np.zeros((1, 1, 1, 1), np.float32), np.zeros(1, np.float32)
    assert CrossEntropy(p, label, None, None).total() == pytest.approx(87.3365, abs=1e-4)
    assert np.isnan(CrossEntropy(p * np.nan, label, None, None).total())
