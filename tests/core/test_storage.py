"""The copies of a Storage stay consistent, whoever writes which."""

import numpy as np
import pytest

from caffelite import Blob
from caffelite.core.step import Step, WhenChanged, copy_step
from caffelite.core.storage import Form

SHAPE = (2, 3, 4, 5)
VALUES = np.arange(120.0).reshape(SHAPE)


def channels_last_reader(blob):
    step = Step("read")
    view = step.read(blob, Form.CHANNELS_LAST)

    def read():
        step()
        return np.moveaxis(view, -1, 1).copy()

    return read


def write_channels_last(blob, values):
    step = Step("write")
    view = step.overwrite(blob, Form.CHANNELS_LAST)
    step.add(lambda: np.copyto(view, np.moveaxis(values, 1, -1)))()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_layouts_convert_both_ways(dtype):
    blob = Blob(SHAPE, dtype)
    blob.data[...] = VALUES
    np.testing.assert_array_equal(channels_last_reader(blob)(), VALUES)
    write_channels_last(blob, -VALUES)
    np.testing.assert_array_equal(blob.data, -VALUES)


@pytest.mark.parametrize("shape", [(4, 6), (4, 6, 1, 1), (4, 1, 3, 2)])
def test_layouts_that_coincide_share_one_buffer(shape):
    blob = Blob(shape)
    write_channels_last(blob, np.ones(shape))
    assert blob.data.all()
    assert blob.data_storage.allocated_bytes == 4 * 24


def test_a_slice_of_an_old_view_sees_writes_and_is_seen():
    blob = Blob(SHAPE)
    read, corner = channels_last_reader(blob), blob.data[1, 2]
    write_channels_last(blob, VALUES)
    np.testing.assert_array_equal(corner, VALUES[1, 2])
    for value in (5, 6):
        corner[3, 4] = value
        assert read()[1, 2, 3, 4] == value


def test_the_last_write_of_a_view_counts_after_it_has_died():
    blob = Blob(SHAPE)
    read, view = channels_last_reader(blob), blob.data
    read()
    view[...] = 1
    del view
    assert read().all()


def test_reshape_keeps_values_that_exist_only_channels_last():
    blob = Blob(SHAPE)
    write_channels_last(blob, VALUES)
    blob.reshape(2, 5, 2, 3)
    np.testing.assert_array_equal(channels_last_reader(blob)().ravel(), np.arange(60))


def test_one_step_may_read_a_storage_under_two_shapes():
    blob, other = Blob(SHAPE), Blob((2, 6, 2, 5))
    other.share_data(blob)
    write_channels_last(blob, VALUES)
    step = Step("both")
    views = [step.read(each, Form.CHANNELS_LAST) for each in (blob, other)]
    step()
    for view in views:
        np.testing.assert_array_equal(np.moveaxis(view, -1, 1).ravel(), VALUES.ravel())


def test_a_cache_is_rebuilt_only_when_values_change():
    blob, calls = Blob(SHAPE), []
    refresh = WhenChanged([blob], lambda: calls.append(blob.read()[0, 0, 0, 0]))
    view = blob.data
    for value in (1, 1, 2, 2):
        view[0, 0, 0, 0] = value
        refresh()
    assert calls == [1, 2]


def test_zeroing_reaches_every_copy():
    blob, copy = Blob(SHAPE), Blob(SHAPE)
    blob.diff[...] = VALUES
    step = copy_step(blob, copy, diff=True)
    step()
    np.testing.assert_array_equal(copy.diff, VALUES)
    blob.zero_diff()
    step()
    assert not copy.diff.any()


def _write_through_a_lease_that_dies(blob, settle):
    values = blob.data
    settle()
    values[...] = 2


@pytest.mark.parametrize(
    "change, expected",
    [
        (lambda blob, _: blob.overwrite().fill(2), 2),
        (lambda blob, _: blob.data.fill(2), 2),
        (_write_through_a_lease_that_dies, 2),
        (lambda blob, _: blob.data_storage.fill_zero(), 0),
        (lambda blob, _: blob.share_data(Blob(3)), 0),
        (lambda blob, _: blob.reshape(4), 0),
    ],
)
def test_cache_that_has_settled_notices_every_kind_of_change(change, expected):
    blob, seen = Blob(3), []
    blob.overwrite().fill(1)
    refresh = WhenChanged([Blob(1), blob], lambda: seen.append(blob.read()[0]))

    def settle():
        for _ in range(3):
            refresh()

    settle()
    assert seen == [1]
    change(blob, settle)
    refresh()
    assert seen[-1] == expected
