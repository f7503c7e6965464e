import gc

import numpy as np
import pytest

from caffelite import Blob
from caffelite.errors import LimitError, ShapeError, UsageError


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_new_blob_is_zero(dtype):
    blob = Blob((2, 3), dtype)
    for array in (blob.data, blob.diff):
        assert (array.shape, array.dtype, array.any()) == ((2, 3), dtype, False)
    assert (blob.count, blob.num, blob.channels, blob.height, blob.width) == (6, 2, 3, 1, 1)
    assert (Blob().data.shape, Blob().count) == ((), 1)


@pytest.mark.parametrize(
    "dims", [(2, 3), ((2, 3),), ([2, 3],), (np.array([2, 3]),), (np.int64(2), np.array(3))]
)
def test_reshape_takes_numbers_or_a_sequence(dims):
    blob = Blob()
    blob.reshape(*dims)
    assert blob.shape == (2, 3)
    assert all(type(dim) is int for dim in blob.shape)


def test_reshape_within_capacity_keeps_memory_and_contents():
    blob = Blob((2, 3))
    old = blob.data
    old.flat = range(6)
    blob.reshape(4)
    old[0, 0] = 9
    assert blob.data.tolist() == [9, 1, 2, 3]


def test_reshape_beyond_capacity_gives_zeros_and_old_views_stay_alive():
    blob = Blob((2,))
    old = blob.data[1:]
    old[0] = 7
    blob.reshape_like(Blob((5,)))
    assert not blob.data.any()
    del blob
    gc.collect()
    assert old.tolist() == [7]


def test_data_cannot_be_replaced():
    with pytest.raises(AttributeError):
        Blob().data = 1


@pytest.mark.parametrize(
    ("dims", "error", "message"),
    [
        ((2, -1), ShapeError, "negative"),
        ((2.5,), ShapeError, "whole numbers"),
        ((1,) * 33, LimitError, "32 axes"),
        ((2**16, 2**15), LimitError, "2,147,483,648"),
        ((0, 2**40, 2**40), LimitError, "may hold"),
    ],
)
def test_a_bad_shape_is_refused_and_changes_nothing(dims, error, message):
    blob = Blob((3,))
    with pytest.raises(error, match=message):
        blob.reshape(*dims)
    assert blob.shape == (3,)


def test_only_floats_and_only_four_legacy_axes():
    with pytest.raises(UsageError, match="int32"):
        Blob((1,), np.int32)
    with pytest.raises(ShapeError, match="no num"):
        _ = Blob((1,) * 5).num
