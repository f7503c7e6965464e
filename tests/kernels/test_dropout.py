import numpy as np
import pytest

from caffelite._kernels.dropout import Dropout, keep_mask
from caffelite.errors import UsageError
from tests.kernels.images import SHAPES, assert_window, output_window, random_image, windowed

KEY = 0xF123456789ABCDEF


def scrambled(h):
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        h = (h ^ h >> np.uint32(shift)) * np.uint32(factor)
    return h


def naive_mask(key, ratio, count):
    """Snapshots store keys, so this function may never change."""
    high, low = map(np.uint32, divmod(key, 2**32))
    return scrambled(scrambled(np.arange(count, dtype=np.uint32) + low) ^ high) >= ratio * 2**32


def mask(key, ratio, count):
    kept = np.empty(count, bool)
    keep_mask(key, ratio, kept)
    return kept


@pytest.mark.parametrize("count", [0, 1, 7, 16, 1003])
def test_the_mask_is_a_function_of_key_and_index(isa, count):
    np.testing.assert_array_equal(mask(KEY, 0.25, count), naive_mask(KEY, 0.25, count))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_channels_last_image_gets_the_mask_of_caffes_layout(isa, shape):
    x, y = windowed(random_image(shape)), output_window(shape)
    Dropout(x, y, 0.75, 4).with_key(KEY)
    kept = naive_mask(KEY, 0.75, x.size).reshape(shape[0], shape[3], *shape[1:3])
    assert_window(y, 4 * x * kept.transpose(0, 2, 3, 1))


@pytest.mark.parametrize("ratio", [0, 0.1, 0.5, 0.99])
def test_the_ratio_is_the_fraction_dropped(ratio):
    count = 200_000
    assert abs(1 - mask(KEY, ratio, count).mean() - ratio) <= 4 * np.sqrt(
        ratio * (1 - ratio) / count
    )


@pytest.mark.parametrize(("other_key", "lag"), [(KEY, 1), (KEY, 4096), (KEY ^ 1 << 32, 0), (7, 0)])
def test_neighbours_and_keys_are_independent(other_key, lag):
    count = 200_000
    agreement = np.mean(mask(KEY, 0.5, count) == mask(other_key, 0.5, count + lag)[lag:])
    assert abs(agreement - 0.5) < 4 * 0.5 / np.sqrt(count)


@pytest.mark.parametrize("ratio", [-0.1, 1, np.nan])
def test_an_impossible_ratio_is_refused(ratio):
    with pytest.raises(UsageError, match="ratio"):
        mask(KEY, ratio, 1)
