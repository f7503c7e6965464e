"""L2 normalization against its definition."""

import numpy as np
import pytest

from caffelite._kernels.normalize import NormalizePixels
from caffelite.errors import ShapeError
from tests.kernels.images import EPS, SHAPES, assert_window, output_window, random_image, windowed


@pytest.mark.parametrize("shape", [*SHAPES, (0, 2, 2, 3), (1, 2, 2, 0)], ids=str)
def test_normalize(isa, shape):
    x, scale, y = random_image(shape), random_image(shape[3], 1), output_window(shape)
    x[:1, 0, 0] = 0

    NormalizePixels(windowed(x), scale, y, 0.25)()

    # The rounding of the float32 sum grows about as the root of its length.
    norm = np.sqrt(np.square(x, dtype=float).sum(3, keepdims=True) + 0.25)
    assert_window(y, x / norm * scale, rtol=EPS * (4 + np.sqrt(shape[3])))


def test_arrays_that_do_not_fit_are_refused():
    x = random_image((1, 2, 2, 3))
    for scale, y in ((random_image(2), np.empty_like(x)), (random_image(3), x[:, :1].copy())):
        with pytest.raises(ShapeError):
            NormalizePixels(x, scale, y, 0)
