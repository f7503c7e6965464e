"""distort_param, resize_param and noise_param, against OpenCV, which the SSD fork calls."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from google.protobuf import text_format

import caffelite
from caffelite.core import context
from caffelite.data.augmentation import Augmentation
from caffelite.proto.caffe_pb2 import Datum, TransformationParameter
from tests.data import helpers
from tests.data.helpers import assert_same, make_net, take, write_source

RANDOM = """crop_h: 4 crop_w: 6
    distort_param { brightness_prob: 1 brightness_delta: 40 hue_prob: 0.5 hue_delta: 30 }
    resize_param { height: 5 width: 9 interp_mode: [LINEAR, CUBIC, AREA] }
    noise_param { saltpepper: true saltpepper_param { fraction: 0.1 value: 255 } }"""


def photo(height=37, width=50, channels=3):
    noise = helpers.picture(0, (height, width, channels))
    return np.atleast_3d(cv2.normalize(cv2.blur(noise, (3, 3)), None, 10, 255, cv2.NORM_MINMAX))


def augmented(text, image, seed=0):
    param = text_format.Parse(text, TransformationParameter())
    image.flags.writeable = False
    return Augmentation(param).apply(image, np.random.default_rng(seed))


def distance(actual, expected):
    assert actual.shape == np.atleast_3d(expected).shape
    return abs(actual.astype(float) - np.atleast_3d(expected)).max()


@pytest.mark.parametrize("size", [(20, 21), (9, 25), (80, 131), (12, 70), (1, 1)], ids=str)
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("method", ["LINEAR", "NEAREST", "AREA", "CUBIC", "LANCZOS4"])
def test_resizing(method, channels, size):
    image = helpers.picture(0, (37, 50, channels))
    text = f"resize_param {{ height: {size[0]} width: {size[1]} interp_mode: {method} }}"
    expected = cv2.resize(image, size[::-1], interpolation=getattr(cv2, f"INTER_{method}"))
    # OpenCV's weights have 11 bits, and those of the last three methods here are floats.
    assert distance(augmented(text, image), expected) <= (method not in ("LINEAR", "NEAREST"))


@pytest.mark.parametrize(
    ("padding", "border"),
    [
        ("pad_value: [1, 2, 3]", cv2.BORDER_CONSTANT),
        ("pad_mode: MIRRORED", cv2.BORDER_REFLECT_101),
        ("pad_mode: REPEAT_NEAREST", cv2.BORDER_REPLICATE),
    ],
)
def test_fitting_inside_and_padding(padding, border):
    text = f"resize_param {{ height: 41 width: 20 resize_mode: FIT_LARGE_SIZE_AND_PAD {padding} }}"
    inner = cv2.resize(photo(), (20, 14))
    expected = cv2.copyMakeBorder(inner, 13, 14, 0, 0, border, value=(1, 2, 3))
    assert distance(augmented(text, photo()), expected) == 0


def test_covering_a_size():
    text = "resize_param { height: 20 width: 20 resize_mode: FIT_SMALL_SIZE }"
    assert augmented(text, photo(37, 50)).shape == (20, 27, 3)
    assert augmented(text, photo(50, 37)).shape == (27, 20, 3)


def on_luma(change):
    def apply(image):
        if image.shape[2] == 1:
            return change(image)
        planes = cv2.cvtColor(image, cv2.COLOR_BGR2YCrCb)
        planes[..., 0] = change(planes[..., 0].copy())
        return cv2.cvtColor(planes, cv2.COLOR_YCrCb2BGR)

    return apply


def through_jpeg(image):
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 30])[1], -1)


# With the greatest difference that rounding explains. YCrCb has 8 bits, and so loses two levels.
FILTERS = {
    "gauss_blur: true": (lambda x: cv2.GaussianBlur(x, (7, 7), 1.5), 1),
    "hist_eq: true": (on_luma(cv2.equalizeHist), 2),
    "clahe: true": (on_luma(cv2.createCLAHE(4).apply), 2),
    "jpeg: 30": (through_jpeg, 0),
    "erode: true": (lambda x: cv2.erode(x, cv2.getStructuringElement(2, (3, 3))), 0),
    "posterize: true inverse: true": (lambda x: 255 - (x & 192 | 32), 0),
}
COLOUR_FILTERS = {
    "decolorize: true": (lambda x: np.dstack([cv2.cvtColor(x, cv2.COLOR_BGR2GRAY)] * 3), 0),
    "convert_to_hsv: true": (lambda x: cv2.cvtColor(x, cv2.COLOR_BGR2HSV), 1),
    # OpenCV interpolates in a table of 33 x 33 x 33 colours.
    "convert_to_lab: true": (lambda x: cv2.cvtColor(np.float32(x / 255), cv2.COLOR_BGR2Lab), 0.5),
}


@pytest.mark.parametrize("size", [(37, 50), (96, 128)], ids=str)
@pytest.mark.parametrize(
    ("text", "channels"),
    [(text, 3) for text in FILTERS | COLOUR_FILTERS] + [(t, 1) for t in FILTERS],
)
def test_noise(text, channels, size):
    image, (reference, tolerance) = photo(*size, channels), (FILTERS | COLOUR_FILTERS)[text]
    assert distance(augmented(f"noise_param {{ {text} }}", image), reference(image)) <= tolerance


def test_salt_and_a_stated_chance():
    black = np.zeros((40, 50, 3), np.uint8)
    text = (
        "noise_param { prob: 0.25 saltpepper: true saltpepper_param { fraction: 0.01 value: 9 } }"
    )
    spots = [(augmented(text, black, seed) == 9).all(2).sum() for seed in range(200)]
    assert max(spots) == 20
    assert 30 < np.count_nonzero(spots) < 70


def test_saturation_and_contrast_in_either_order():
    def saturated(image):
        hsv = cv2.cvtColor(image, cv2.COLOR_BGR2HSV)
        hsv[..., 1] = cv2.convertScaleAbs(hsv[..., 1], alpha=0.4)
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)

    def contrasted(image):
        return cv2.convertScaleAbs(image, alpha=1.4)

    text = """distort_param { contrast_prob: 1 contrast_lower: 1.4 contrast_upper: 1.4
        saturation_prob: 1 saturation_lower: 0.4 saturation_upper: 0.4 }"""
    orders = saturated(contrasted(photo())), contrasted(saturated(photo()))
    # A hue that is rounded the other way moves a channel by 1/30 of the spread, at most 102.
    fits = {
        tuple(distance(augmented(text, photo(), seed), each) <= 5 for each in orders)
        for seed in range(8)
    }
    assert fits == {(True, False), (False, True)}


def test_brightness_hue_and_order_keep_to_their_ranges():
    green = np.full((1, 1, 3), (50, 200, 50), np.uint8)

    def results(text):
        return np.hstack([augmented(f"distort_param {{ {text} }}", green, s) for s in range(200)])

    shifts = results("brightness_prob: 0.5 brightness_delta: 10")[0].astype(int) - green[0]
    assert set(shifts.flat) == set(range(-10, 11))
    assert 80 < (shifts[:, 0] == 0).sum() < 130
    hsv = cv2.cvtColor(results("hue_prob: 1 hue_delta: 5"), cv2.COLOR_BGR2HSV)[0]
    assert {tuple(pixel) for pixel in hsv} == {(hue, 191, 200) for hue in range(55, 66)}
    assert set(results("random_order_prob: 1")[0].argmax(1)) == {0, 1, 2}


@pytest.mark.parametrize("kind", ["lmdb", "images"])
def test_layers_resize_before_they_crop_and_subtract(kind):
    write_source(kind, 3)
    text = "resize_param { height: 10 width: 12 } crop_h: 6 crop_w: 8 mean_value: 5"
    data, labels = take(make_net(kind, 3, "", text, phase=caffelite.TEST))
    for number in range(3):
        resized = cv2.resize(helpers.picture(number).transpose(1, 2, 0), (12, 10))
        assert distance(data[number].transpose(1, 2, 0) + 5, resized[2:8, 2:10]) == 0
    assert labels.tolist() == [0, 1, 2]


def test_encoded_records_of_several_sizes_make_one_batch():
    files = [cv2.imencode(".png", photo(size, 9))[1].tobytes() for size in (5, 8)]
    helpers.write_database([Datum(data=f, encoded=True).SerializeToString() for f in files])
    data, _ = take(make_net("lmdb", 2, "", "resize_param { height: 4 width: 6 }"))
    assert distance(data[1].transpose(1, 2, 0), cv2.resize(photo(8, 9), (6, 4))) == 0


@pytest.mark.parametrize("kind", ["lmdb", "images"])
def test_draws_go_with_the_place_in_the_stream(kind, monkeypatch):
    write_source(kind, 2)
    whole = take(make_net(kind, 4, "", RANDOM), 2)
    assert len({image.tobytes() for image in whole[0]}) == 8

    resumed = make_net(kind, 4, "", RANDOM)
    resumed.layers[0].restore_state({"position": np.array(4)})
    assert_same(take(resumed), [part[4:] for part in whole])

    monkeypatch.setattr(context, "rank_count", 2)
    for rank in range(2):
        monkeypatch.setattr(context, "rank", rank)
        assert_same(take(make_net(kind, 2, "", RANDOM), 2), [part[rank::2] for part in whole])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("resize_param { height: 3 }", "needs a height and a width, not 3 x 0"),
        ("resize_param { height: 99999 width: 99999 }", "limit"),
        ("resize_param { height: 3 width: 3 } " * 2, "2 resize_param; keep one"),
        ("distort_param { hue_prob: 50 }", "hue_prob is 50, but it takes 0 <= hue_prob <= 1"),
        ("distort_param { contrast_prob: 1 }", "contrast_upper is 0"),
        ("distort_param { contrast_prob: 1 contrast_lower: 2 contrast_upper: 1 }", "lower is 2"),
        ("noise_param { saltpepper: true }", "needs a value"),
        (
            "resize_param { height: 3 width: 9 resize_mode: 3 pad_value: [1, 2] }",
            'record "00000000" of "db": pad_value is given for 2 channels',
        ),
    ],
)
def test_bad_settings(text, message):
    write_source("lmdb", 1)
    with pytest.raises(caffelite.CaffeliteError, match=f'"feed".*{message}'):
        make_net("lmdb", 1, "", text)


def test_floats_are_refused_and_a_bad_file_is_named():
    helpers.write_database([helpers.datum(np.ones((1, 2, 2)))])
    with pytest.raises(caffelite.CaffeliteError, match=r'of "db": it holds float_data'):
        make_net("lmdb", 1, "", RANDOM)
    helpers.write_images(1)
    Path("0.png").write_text("no image")
    with pytest.raises(caffelite.CaffeliteError, match=r'0.png.*line 1 of "list.txt"'):
        make_net("images", 1, "", RANDOM)
