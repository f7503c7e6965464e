from pathlib import Path

import numpy as np
import pytest

from caffelite.core import context
from caffelite.errors import CaffeliteError, LimitError
from tests.data.helpers import assert_same, make_net, picture, take, write_image, write_mean

IMAGE = picture(0, (3, 12, 14))


def window_net(windows, batch=1, options="fg_fraction: 1", transform="crop_size: 4"):
    write_image("an image.png", IMAGE)
    lines = ["\ufeff# 0", "an image.png", 3, 12, 14, len(windows), "", *windows]
    Path("windows.txt").write_bytes("".join(f"{line}\r\n" for line in lines).encode())
    return make_net("windows", batch, options, transform)


@pytest.mark.parametrize("cache", ["false", "true"])
def test_background_comes_first_and_windows_between_the_thresholds_never(cache):
    windows = ["4 0.9 2 3 5 6", "5 0.7 0 0 3 3", "6 0.4 1 1 4 4", "7 0.1 8 7 11 10"]
    options = f"fg_threshold: 0.7 bg_threshold: 0.3 fg_fraction: 0.45 cache_images: {cache}"
    data, labels = take(window_net(windows, 5, options), 6)
    assert not labels.reshape(6, 5)[:, :3].any()
    assert set(labels.reshape(6, 5)[:, 3:].flat) == {4, 5}
    crops = {4: IMAGE[:, 3:7, 2:6], 5: IMAGE[:, :4, :4], 0: IMAGE[:, 7:11, 8:12]}
    np.testing.assert_array_equal(data, [crops[label] for label in labels])


def test_context_outside_the_image_is_zero_and_mirrors_with_the_window():
    mean = picture(1, (3, 10, 10)).astype(np.float32)
    write_mean(mean)
    transform = 'crop_size: 8 mirror: true mean_file: "mean.binaryproto"'
    net = window_net(["1 1 0 4 2 6"], 16, "fg_fraction: 1 context_pad: 2 scale: 2", transform)
    # Doubled, the box is x from -1.5 to 4.5 and y from 2.5 to 8.5, which round away from zero.
    outside = {tuple(np.flatnonzero(~crop.any(axis=(0, 1)))) for crop in take(net)[0]}
    assert outside == {(0, 1), (6, 7)}


def test_square_mode_widens_the_shorter_side_and_the_mean_is_its_centre():
    mean = picture(1, (3, 7, 7)).astype(np.float32)
    write_mean(mean)
    transform = 'crop_size: 5 mean_file: "mean.binaryproto"'
    net = window_net(["1 1 4 2 5 5"], 1, 'fg_fraction: 1 crop_mode: "square" scale: 2', transform)
    np.testing.assert_array_equal(take(net)[0], [(IMAGE[:, 2:7, 3:8] - mean[:, 1:6, 1:6]) * 2])


def test_two_ranks_draw_the_windows_of_one_process(monkeypatch):
    windows = [f"{n + 1} {n % 2} {n} 0 {n + 4} 5" for n in range(8)]
    whole = take(window_net(windows, 8, "", "crop_size: 4 mirror: true"), 3)
    monkeypatch.setattr(context, "rank_count", 2)
    monkeypatch.setattr(context, "rank", 1)
    share = take(window_net(windows, 4, "", "crop_size: 4 mirror: true"), 3)
    assert_same(share, [array[1::2] for array in whole])


@pytest.mark.parametrize(
    ("window", "options", "message"),
    [
        ("1 1 0 0 3", "", "line 8.*expected label"),
        ("1 1 0 0 3 1e30", "", "line 8.*whole numbers"),
        ("1 1 4 0 3 3", "", "line 8.*ends before it starts"),
        ("1 1 0 0 3 3\n1 1 0 0 3 3", "", 'line 9.*"# index"'),
        ("", "", "ends within the image that starts on line 1"),
        ("0 1 0 0 3 3", "", "line 8.*label of 1 or more"),
        ("1 1 14 0 19 3", "fg_fraction: 1", "outside.*line 8"),
        ("1 1 0 0 3 3", "", "no background window"),
        ("1 1 0 0 3 3", "context_pad: 2", "twice context_pad"),
        ("1 1 0 0 3 3", "fg_fraction: 2", "from 0 to 1"),
        ("1 1 0 0 3 3", 'crop_mode: "round"', "round"),
    ],
)
def test_faults_are_named(window, options, message):
    with pytest.raises(CaffeliteError, match=message):
        window_net([window], 1, options)


def test_a_crop_that_no_blob_could_hold_is_refused():
    with pytest.raises(LimitError, match="2147483647, 2147483647"):
        window_net(["1 1 0 0 3 3"], transform="crop_size: 2147483647")
