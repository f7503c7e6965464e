"""im2col and col2im against an element-by-element twin."""

import math

import numpy as np
import pytest

from caffelite._kernels.im2col import Patches
from caffelite.errors import ShapeError

# Size, positions, kernel, stride, pad, dilation.
WINDOWS = [
    ((), (), (), (), (), ()),
    ((7,), (3,), (3,), (2,), (0,), (1,)),
    ((2,), (1,), (3,), (2,), (0,), (1,)),  # It overhangs the end.
    ((5, 6), (5, 3), (3, 2), (1, 3), (1, 2), (1, 2)),
    ((2, 3), (8, 9), (1, 1), (1, 1), (3, 3), (1, 1)),
    ((3, 4, 5), (2, 2, 4), (2, 3, 2), (1, 2, 1), (0, 2, 1), (1, 2, 3)),
]


def pixel_table(size, positions, kernel, stride, pad, dilation):
    """The pixel under each tap at each position, or -1."""
    table = np.full((math.prod(kernel), math.prod(positions)), -1)
    for row, tap in enumerate(np.ndindex(*kernel)):
        for column, position in enumerate(np.ndindex(*positions)):
            at = np.array(position, int) * stride - pad + np.array(tap, int) * dilation
            if ((at >= 0) & (at < size)).all():
                table[row, column] = np.arange(math.prod(size)).reshape(size)[tuple(at)]
    return table


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("piece", [slice(0, None), slice(1, -1)], ids=["whole", "piece"])
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_im2col_gathers_and_col2im_adds_back(window, piece, dtype):
    patches, table = Patches(*window), pixel_table(*window)[:, piece]
    images = np.random.default_rng(0).integers(1, 99, (2, 3, patches.pixels)).astype(dtype)
    expected = np.where(table >= 0, images[:, :, table], 0)
    columns = np.full((2, 3 * patches.taps, table.shape[1]), np.nan, dtype)

    patches.im2col(images, columns, piece.start)
    np.testing.assert_array_equal(columns.reshape(expected.shape), expected)

    total = images * (1 + np.bincount(table[table >= 0], minlength=patches.pixels))
    patches.col2im(columns, images, piece.start)
    np.testing.assert_array_equal(images, total)


@pytest.mark.parametrize("method", ["im2col", "col2im"])
@pytest.mark.parametrize(
    "images, columns, first",
    [
        ((1, 2, 6), (1, 6, 3), 0),
        ((1, 2, 7), (2, 6, 3), 0),
        ((1, 2, 7), (1, 5, 3), 0),
        ((1, 2, 7), (1, 6, 3), 1),
        ((1, 2, 7), (1, 6, 2), -1),
    ],
)
def test_arrays_of_the_wrong_size_are_refused(method, images, columns, first):
    arrays = {"images": np.zeros(images), "columns": np.zeros(columns)}
    with pytest.raises(ShapeError, match="7 pixels, 3 taps and 3 positions"):
        getattr(Patches(*WINDOWS[1]), method)(**arrays, first=first)


@pytest.mark.parametrize("field, value", [(0, 0), (2, 2**31), (3, 0), (4, -1), (5, 2**70)])
def test_impossible_windows_are_refused(field, value):
    window = list(WINDOWS[1])
    window[field] = (value,)
    with pytest.raises(ShapeError):
        Patches(*window)
