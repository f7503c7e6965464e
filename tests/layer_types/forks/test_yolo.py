"""The YOLO ports' last layers, on examples that are small enough to work out by hand."""

import math

import numpy as np
import pytest

from tests.layer_types.forks.alone import forward

SURE, NEVER = 40, -40
V3 = """type: "Yolov3DetectionOutput" yolov3_detection_output_param {{ num_classes: 2 num_box: 1
    biases: [8, 4, 32, 16] mask: [1, 0] anchors_scale: [16, 8] {} }}""".format
V2 = """type: "YoloDetectionOutput" yolo_detection_output_param {{ num_classes: 2 num_box: 2
    biases: [1, 1, 2, 1] {} }}""".format


def empty_map(anchors, height, width):
    return np.tile(
        np.reshape([0, 0, 0, 0, NEVER, 0, 0.0], (1, 7, 1, 1)), (2, anchors, height, width)
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_v3_decodes_each_map_with_its_anchors_and_each_image_apart(dtype):
    coarse, fine = empty_map(1, 1, 2), empty_map(1, 2, 4)
    coarse[:, :, 0, 1] = 0, 0, math.log(0.5), 0, 0, NEVER, SURE
    fine[1, :, 1, 0] = math.log(3), 0, 0, 0, SURE, math.log(3), 0
    rows = [
        [0, 2, 0.5, 0.5, 0, 1, 1],
        [1, 1, 0.75, 1 / 16, 5 / 8, 5 / 16, 7 / 8],
        [1, 2, 0.5, 0.5, 0, 1, 1],
    ]
    np.testing.assert_allclose(forward(V3(""), coarse, fine, dtype=dtype)[0, 0], rows, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "labels"),
    [
        ("nms_threshold: 0.5", [1]),  # They overlap by just that, and their classes do not matter.
        ("nms_threshold: 0.51", [1, 2]),
        ("nms_threshold: 0.51 confidence_threshold: 0.5", [1, 2]),
        ("nms_threshold: 0.51 confidence_threshold: 0.51", [1]),
        ("confidence_threshold: 0.8", [-1]),
    ],
)
def test_v2_thresholds(settings, labels):
    x = empty_map(2, 1, 1)[:1]
    x[0, :, 0, 0] = (0, 0, 0, 0, SURE, math.log(3), 0, 0, 0, 0, 0, 0, NEVER, SURE)
    assert forward(V2(settings), x)[0, 0, :, 1].tolist() == labels
