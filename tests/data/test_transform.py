import itertools

import numpy as np
import pytest

import caffelite
from caffelite._kernels.transform import transform
from caffelite.errors import DataError, DefinitionError, LimitError, ShapeError, UsageError
from tests.data.helpers import datum, make_net, numbered, picture, take, write_database, write_mean


def naive_transform(image, window, mean, scale, size):
    _, _, top, left, mirror = window
    centred = image.astype(mean.dtype) - mean
    crop = centred[:, top : top + size[0], left : left + size[1]] * mean.dtype.type(scale)
    return crop[:, :, ::-1] if mirror else crop


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("mean_is_image", [False, True])
@pytest.mark.parametrize("width", [1, 15, 16, 17, 32, 45])
def test_kernel_equals_its_naive_twin_bit_for_bit(dtype, mean_is_image, width):
    rng = np.random.default_rng(0)
    shape = (2, 5, width + 3)
    images = [picture(0, shape), picture(1, shape), *rng.normal(size=(2, *shape)).astype("f")]
    windows = np.array([(*shape[1:], n % 3, n, n % 2) for n in range(4)])
    mean = rng.normal(size=shape if mean_is_image else (2, 1, 1)).astype(dtype)
    out = np.full((4, 2, 3, width), np.nan, dtype)

    transform([images[0].tobytes(), *images[1:]], windows, mean, 0.3, out)

    pairs = zip(images, windows, strict=True)
    np.testing.assert_array_equal(out, [naive_transform(*p, mean, 0.3, (3, width)) for p in pairs])


@pytest.mark.parametrize(
    ("image", "window", "mean"),
    [
        (bytes(23), (3, 4, 0, 0, 0), (2, 1, 1)),
        (bytes(25), (3, 4, 0, 0, 0), (2, 1, 1)),
        (bytes(24), (-3, -4, 0, 0, 0), (2, 1, 1)),
        (bytes(24), (2**62 + 3, 4, 0, 0, 0), (2, 1, 1)),
        (bytes(24), (3, 4, 2, 0, 0), (2, 1, 1)),
        (bytes(24), (3, 4, 0, -1, 0), (2, 1, 1)),
        (bytes(24), (3, 4, 0, 3, 0), (2, 1, 1)),
        (bytes(24), (3, 4, 0, 0, 0), (1, 1, 1)),
        (bytes(24), (3, 4, 0, 0, 0), (2, 2, 2)),
        (bytes(24), (3, 4, 0, 0), (2, 1, 1)),
        (np.zeros(48, np.uint8)[::2], (3, 4, 0, 0, 0), (2, 1, 1)),
        (np.zeros(24, np.int16), (3, 4, 0, 0, 0), (2, 1, 1)),
    ],
    ids=itertools.count(),
)
def test_kernel_refuses_what_would_take_it_out_of_bounds(image, window, mean):
    with pytest.raises((ShapeError, UsageError)):
        transform([image], np.array([window]), np.zeros(mean), 1, np.zeros((1, 2, 2, 2)))


def places_of(crops, image):
    """The (top, left, mirrored) of each crop of 4 x 4."""
    known = {}
    for top, left, step in itertools.product(range(3), range(4), (1, -1)):
        crop = image[:, top : top + 4, left : left + 4][:, :, ::step]
        known[crop.astype(np.float32).tobytes()] = top, left, step < 0
    return [known[crop.tobytes()] for crop in crops]


def test_training_draws_every_crop_and_side_alike_and_takes_the_mean_along():
    write_database(numbered(1))
    write_mean(picture(9).astype(np.float32))
    net = make_net("lmdb", 240, transform='crop_size: 4 mirror: true mean_file: "mean.binaryproto"')

    places = places_of(take(net, 10)[0], picture(0) - picture(9).astype(np.float32))

    counts = np.unique(places, axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert np.abs(counts - 100).max() < 50  # Five standard deviations.
    assert places[:240] != places[240:480]


@pytest.mark.parametrize(("mirror", "sides"), [("false", [False]), ("true", [False, True])])
def test_testing_crops_the_centre_but_mirrors_at_random(mirror, sides):
    write_database(numbered(1))
    net = make_net("lmdb", 40, transform=f"crop_size: 4 mirror: {mirror}", phase=caffelite.TEST)
    assert set(places_of(take(net)[0], picture(0))) == {(1, 1, side) for side in sides}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("means", [[8], [1, 2, 3.5]])
def test_mean_values_come_before_the_scale(dtype, means):
    write_database([datum(picture(0)), datum(picture(1).astype(np.float32) / 4)])
    net = make_net("lmdb", 2, transform=f"mean_value: {means} scale: 0.25", dtype=dtype)
    expected = (np.array([picture(0), picture(1) / 4]) - np.reshape(means, (-1, 1, 1))) / 4
    np.testing.assert_array_equal(take(net)[0], expected.astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ('mean_file: "mean.binaryproto"', ShapeError, r"3 x 6 x 7.*binaryproto.* 3 x 4 x 4"),
        ('mean_file: "mean.binaryproto" crop_size: 4', ShapeError, "uncropped"),
        ('mean_file: "mean.binaryproto" mean_value: 1', DefinitionError, "keep one"),
        ("mean_value: [1, 2]", ShapeError, "3 x 6 x 7, but mean_value is given for 2 channels"),
        ("mean_value: nan", DataError, "NaN"),
        ("scale: inf", DefinitionError, "scale must be a finite number"),
        ("crop_size: 7", ShapeError, '"00000000" of "db" is 3 x 6 x 7, but crop_size is 7'),
        ("force_color: true force_gray: true", DefinitionError, "keep one"),
        ("crop_h: 3", DefinitionError, "crop_h is 3, crop_w is 0"),
        ("crop_h: 3 crop_w: 99", ShapeError, "the crop is 3 x 99"),
        ("expand_param { prob: 1 }", DefinitionError, "expand_param comes from a fork"),
    ],
)
def test_settings_that_do_not_fit_are_refused_at_once(settings, error, message):
    write_database(numbered(1))
    write_mean(np.zeros((3, 4, 4)))
    with pytest.raises(error, match=message):
        make_net("lmdb", 1, transform=settings)


@pytest.mark.parametrize(("batch", "error"), [(0, DefinitionError), (2**32 - 1, LimitError)])
def test_impossible_batch_size(batch, error):
    write_database(numbered(1))
    with pytest.raises(error, match="feed"):
        make_net("lmdb", batch)


def test_a_scale_in_the_wrong_block_is_ignored_with_a_warning(caplog):
    write_database(numbered(1))
    np.testing.assert_array_equal(take(make_net("lmdb", 1, "scale: 0.5"))[0], [picture(0)])
    assert "scale has no effect" in caplog.text


def test_tops_follow_the_size_of_each_batch_but_one_batch_has_one_size():
    write_database([datum(picture(0, (1, side, side))) for side in (2, 2, 5, 5, 3, 4)])
    net = make_net("lmdb", 2)
    assert [take(net)[0].shape for _ in range(2)] == [(2, 1, 2, 2), (2, 1, 5, 5)]
    with pytest.raises(ShapeError, match=r'"00000005".* 1 x 4 x 4.*"00000004".* 1 x 3 x 3'):
        net.forward()


def test_a_small_crop_of_large_images_is_the_same():
    """Such a batch is finished before it waits for the net."""
    write_database([datum(picture(n, (2, 9, 9))) for n in range(3)])
    net = make_net("lmdb", 3, transform="crop_size: 3", phase=caffelite.TEST)
    expected = [picture(n, (2, 9, 9))[:, 3:6, 3:6] for n in range(3)]
    np.testing.assert_array_equal(take(net)[0], expected)
