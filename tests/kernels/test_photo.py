"""The kernels for 8-bit pictures against their definitions."""

import colorsys

import numpy as np
import pytest

from caffelite._kernels.photo import blend, recolour, to_hsv
from caffelite.errors import ShapeError

ROUNDING = 0.5 + 1e-3  # To a byte, of a float32 sum of at most 15 terms below 1000.


def picture(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def random_taps(count, taps, size):
    generator = np.random.default_rng(count)
    weights = generator.uniform(-0.5, 1, (count, taps)).astype(np.float32)
    return generator.integers(size, size=(count, taps), dtype=np.int32), weights


@pytest.mark.parametrize("shape", [(1, 1, 1), (4, 23, 3), (5, 16, 1), (3, 7, 6)], ids=str)
def test_blend(shape):
    image = picture(*shape)
    (rows, down), (columns, across) = random_taps(6, 3, shape[0]), random_taps(9, 5, shape[1])
    expected = np.zeros((6, 9, shape[2]))
    for i, j, k, m in np.ndindex(6, 9, 3, 5):
        expected[i, j] += float(down[i, k]) * float(across[j, m]) * image[rows[i, k], columns[j, m]]
    actual = blend(image, rows, down, columns, across)
    np.testing.assert_allclose(actual, expected.clip(0, 255), rtol=0, atol=ROUNDING)


@pytest.mark.parametrize("index", [-1, 4])
def test_blend_refuses_a_tap_outside_the_picture(index):
    rows, weights = random_taps(2, 2, 4)
    with pytest.raises(ShapeError, match="from 0 to 3"):
        blend(picture(4, 4, 3), rows, weights, np.full_like(rows, index), weights)


def test_to_hsv():
    image = picture(20, 30, 3)
    image[0, :3] = [0, 0, 0], [9, 9, 9], [1, 0, 255]
    expected = [[colorsys.rgb_to_hsv(*pixel[::-1] / 255) for pixel in row] for row in image]
    errors = to_hsv(image) - np.multiply(expected, (180, 255, 255))
    errors[..., 0] = (errors[..., 0] + 90) % 180 - 90
    assert abs(errors).max() <= ROUNDING
    assert to_hsv(image)[..., 0].max() < 180


def test_recolour():
    image, tables = picture(20, 30, 3), picture(4, 256)
    tables[3] = 255 - np.arange(256)
    hsv = to_hsv(tables[0][image]).reshape(-1, 3)
    rgb = [
        colorsys.hsv_to_rgb(tables[1, h] / 180 % 1, tables[2, s] / 255, int(v)) for h, s, v in hsv
    ]
    expected = 255 - np.array(rgb)[:, ::-1].reshape(image.shape)
    np.testing.assert_allclose(recolour(image, tables), expected, rtol=0, atol=ROUNDING)
    with pytest.raises(ShapeError, match="3 channels, not 1"):
        recolour(picture(2, 2, 1), tables)
