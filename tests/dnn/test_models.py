"""The Model classes against OpenCV's."""

import cv2
import numpy as np
import pytest

from caffelite import dnn
from caffelite.errors import ShapeError, UsageError
from tests.dnn.pairs import CONV, assert_same_array, both
from tests.small_nets import inputs, layer, save_random_model, ssd

FRAME = np.random.default_rng(0).integers(0, 256, (50, 70, 3), np.uint8)
MAPS = inputs(data=(1, 3, 9, 12)) + layer("Convolution", "data", "maps", CONV)


def models(kind, nets):
    pair = [getattr(module, kind)(net) for module, net in zip((dnn, cv2.dnn), nets, strict=True)]
    for model in pair:
        model.setInputScale(0.01)
    return pair


@pytest.mark.parametrize(
    "setup",
    [
        "setInputScale(0.5).setInputMean((1, 2, 3)).setInputSwapRB(True)",
        "setInputScale((0.1, 0.2, 0.3)).setInputMean(9).setInputSwapRB(swapRB=True)",
        "setInputSize(7, 5).setInputCrop(True).setPreferableTarget(0).enableWinograd(False)",
        "setInputSize(size=(5, 7)).setPreferableBackend(3)",
        "setInputSize(width=6, height=4)",
        "setInputParams(scale=0.1, size=(8, 8), mean=(4, 5, 6), swapRB=True, crop=True)",
        'setOutputNames(["maps", "squashed"])',
    ],
)
def test_predict(setup, tmp_path):
    files = save_random_model(MAPS + layer("AbsVal", "maps", "squashed"), tmp_path)
    pair = dnn.Model(*files), cv2.dnn.Model(*files)
    for model in pair:
        eval(f"model.{setup}", {"model": model})
    if "Names" in setup:  # OpenCV would give the fused layer's value for both.
        maps, squashed = pair[0].predict(FRAME)
        assert maps.min() < 0
        np.testing.assert_array_equal(abs(maps), squashed)
    for ours, theirs in zip(*(model.predict(FRAME)[-1:] for model in pair), strict=True):
        assert_same_array(ours, theirs)


@pytest.mark.parametrize("softmax", [False, True])
def test_classify(softmax, tmp_path):
    pair = models("ClassificationModel", both(MAPS, tmp_path))
    ours, theirs = (m.setEnableSoftmaxPostProcessing(softmax).classify(FRAME) for m in pair)
    assert ours == pytest.approx(theirs, rel=1e-5)
    assert pair[0].getEnableSoftmaxPostProcessing() is softmax


@pytest.mark.parametrize("arguments", [(), (0.8, 0.1), (0,), (2,)], ids=str)
def test_detect(arguments, tmp_path):
    text = ssd(detection="keep_top_k: 60 confidence_threshold: 0.7")
    ours, theirs = (
        m.detect(FRAME, *arguments) for m in models("DetectionModel", both(text, tmp_path))
    )
    assert (len(ours[0]) == 0) == (arguments == (2,))
    for part, expected in zip(ours, theirs, strict=True):
        assert type(part) is type(expected)
        np.testing.assert_allclose(part, expected, rtol=1e-5, strict=True)


def test_a_net_with_im_info_is_told_the_size():
    text = inputs(data=(1, 3, 9, 12), im_info=(1, 3)) + layer("AbsVal", "im_info", "info")
    (info,) = dnn.Model(dnn.readNetFromCaffe(text.encode())).predict(FRAME)
    np.testing.assert_array_equal(info, np.float32([[9, 12, 1.6]]), strict=True)


def test_keypoints_and_segments(tmp_path):
    nets = both(MAPS, tmp_path)
    for threshold in (-9, 2, 99):
        assert_same_array(*(m.estimate(FRAME, threshold) for m in models("KeypointsModel", nets)))
    ours, theirs = (model.segment(FRAME) for model in models("SegmentationModel", nets))
    np.testing.assert_array_equal(ours, theirs, strict=True)


def test_mistakes_are_explained():
    net = dnn.readNetFromCaffe(b'input: "x"\n' + layer("Split", "x", "a b").encode())
    with pytest.raises(UsageError, match="setInputSize"):
        dnn.Model(net).predict(FRAME)
    with pytest.raises(ShapeError, match="DetectionOutput"):
        dnn.DetectionModel(network=net).setInputSize(4, 4).detect(FRAME)
    with pytest.raises(UsageError, match="setOutputNames"):
        dnn.ClassificationModel(net).setOutputNames(["a", "a"]).classify(FRAME)
