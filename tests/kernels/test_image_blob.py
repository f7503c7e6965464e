import numpy as np
import pytest

from caffelite._kernels.image_blob import ImageToPlanes
from caffelite.errors import ShapeError, UsageError


def blend_matrix(old, new):
    """Row i has the weights of the old pixels in new pixel i."""
    positions = ((np.arange(new) + 0.5) * old / new - 0.5).clip(0, old - 1)
    return np.maximum(0, 1 - abs(positions[:, None] - np.arange(old)))


def naive(picture, height, width, mean, scale, swap):
    planes = np.atleast_3d(picture).transpose(2, 0, 1).astype(np.float64)
    if swap and len(planes) >= 3:
        planes[:3] = planes[[2, 1, 0]]
    planes = blend_matrix(planes.shape[1], height) @ planes @ blend_matrix(planes.shape[2], width).T
    for c, plane in enumerate(planes):
        plane -= mean[c] if c < len(mean) else 0
        plane *= scale[min(c, len(scale) - 1)]
    return planes


def run(picture, height, width, mean=(), scale=(1,), swap=False, crop=False):
    planes = np.full((np.atleast_3d(picture).shape[2], height, width), np.nan, np.float32)
    ImageToPlanes(picture, planes, mean, scale, swap, crop)()
    return planes


def noise(shape, dtype):
    return np.random.default_rng(shape).uniform(0, 255, shape).astype(dtype)


# Bytes are rounded to whole numbers, after two truncations of a quarter each.
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.uint8, 1), (np.float32, 1e-4)])
@pytest.mark.parametrize(
    "shape", [(1, 1), (2, 3), (5, 1, 3), (9, 35, 2), (13, 17, 3), (7, 9, 4), (4, 6, 9)], ids=str
)
def test_planes_match_the_naive_twin(isa, dtype, tolerance, shape):
    picture = noise(shape, dtype)
    for size in (shape[:2], (1, 1), (3, 16), (130, 67)):
        settings = (100, 7.5), (1, 0.5), True
        expected = naive(picture, *size, *settings)
        np.testing.assert_allclose(run(picture, *size, *settings), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_any_strides_give_the_same(isa, dtype):
    whole = noise((20, 30, 3), dtype)
    views = whole[3:11, 5:], whole[::-2], whole[:, ::-1], whole[..., ::-1], whole[..., 1], whole.T
    for view in (*views, np.broadcast_to(whole[:1], whole.shape)):
        np.testing.assert_array_equal(run(view, 9, 19), run(view.copy(), 9, 19))


def test_without_resizing_an_infinity_stays_in_its_pixel(isa):
    picture = noise((6, 10), np.float32)
    picture[2, 4] = np.inf
    np.testing.assert_array_equal(run(picture, 6, 10)[0], picture)
    np.testing.assert_array_equal(run(picture, 6, 4, crop=True)[0], picture[:, 3:7])


@pytest.mark.parametrize(
    ("picture", "planes", "error"),
    [
        (np.zeros((2, 2, 3), np.uint8), np.zeros((2, 4, 4), np.float32), ShapeError),
        (np.zeros((0, 2), np.uint8), np.zeros((1, 4, 4), np.float32), ShapeError),
        (np.zeros(4, np.uint8), np.zeros((1, 4, 4), np.float32), ShapeError),
        (np.zeros((2, 2), np.uint8), np.zeros((1, 4, 0), np.float32), ShapeError),
        (np.zeros((2, 2), np.uint8), np.zeros((1, 4, 8), np.float32)[..., ::2], ShapeError),
        (np.zeros((2, 2)), np.zeros((1, 4, 4), np.float32), UsageError),
    ],
    ids=range(6),
)
def test_arrays_are_checked(picture, planes, error):
    with pytest.raises(error):
        ImageToPlanes(picture, planes, (), (1,), False, False)
