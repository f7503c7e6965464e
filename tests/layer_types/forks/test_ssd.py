"""PriorBox and DetectionOutput, on examples that are small enough to work out by hand."""

import math

import numpy as np
import pytest

import caffelite
from tests.layer_types.forks.alone import forward, set_up
from tests.small_nets import ssd

both_dtypes = pytest.mark.parametrize("dtype", ["float32", "float64"])
MAP, IMAGE = np.zeros((3, 1, 1, 2)), np.zeros((3, 3, 50, 100))


def priors(settings, dtype="float32"):
    y = forward(f'type: "PriorBox" prior_box_param {{ {settings} }}', MAP, IMAGE, dtype=dtype)
    return y.reshape(2, 2, -1, 4)


@both_dtypes
def test_priors_of_a_cell_come_size_by_size_with_sizes_cut_to_integers(dtype):
    settings = "min_size: [10.9, 20] max_size: [40.9, 45] aspect_ratio: [1, 4, 0.25]"
    corners, variances = priors(settings, dtype)
    sizes = [(10, 10), (20, 20), (20, 5), (5, 20), (20, 20), (30, 30), (40, 10), (10, 40)]
    for boxes, x in zip(corners, (25, 75), strict=True):
        expected = [[x - w / 2, 25 - h / 2, x + w / 2, 25 + h / 2] for w, h in sizes]
        np.testing.assert_allclose(boxes * [100, 50, 100, 50], expected, atol=1e-4)
    np.testing.assert_allclose(variances, 0.1)


@pytest.mark.parametrize(
    ("settings", "second_cell"),
    [
        ("min_size: 80 clip: true", [[0.35, 0, 1, 1]]),
        ("min_size: 10 step: 20 offset: 0", [[0.15, -0.1, 0.25, 0.1]]),
        ("min_size: 10 step_h: 10 step_w: 30", [[0.4, 0, 0.5, 0.2]]),
        ("min_size: 10 img_size: 20", [[0.5, 0.25, 1, 0.75]]),
        ("min_size: 10 img_h: 10 img_w: 20", [[0.5, 0, 1, 1]]),
        (
            "min_size: 10 aspect_ratio: 4 flip: false",
            [[0.7, 0.4, 0.8, 0.6], [0.65, 0.45, 0.85, 0.55]],
        ),
    ],
)
def test_prior_settings(settings, second_cell):
    corners, variances = priors(f"{settings} variance: [1, 2, 3, 4]")
    np.testing.assert_allclose(corners[1], second_cell, atol=1e-6)
    assert (variances == [1, 2, 3, 4]).all()


def test_priors_are_computed_once_per_size_and_survive_a_script():
    layer, bottom, top = set_up('type: "PriorBox" prior_box_param { min_size: 10 }', [MAP, IMAGE])
    first = layer.constant(bottom)
    layer.forward(bottom, top)
    top[0].data[...] = 0
    bottom[0].reshape(5, 1, 1, 2)
    layer.forward(bottom, top)
    assert layer.constant(bottom) is first
    np.testing.assert_array_equal(top[0].data, first)

    bottom[1].reshape(3, 3, 100, 100)
    layer.forward(bottom, top)
    np.testing.assert_allclose(top[0].data[0, 0, :4], [0.2, 0.45, 0.3, 0.55])


# The first two overlap by 0.6, and the third stands apart.
BOXES = [[0, 0, 0.4, 0.4], [0.1, 0, 0.5, 0.4], [0.6, 0.6, 1, 1]]
PRIORS = np.array([BOXES, [[0.1, 0.1, 0.2, 0.2]] * 3]).reshape(1, 2, 12)
SCORES = [[0.9, 0.5, 0.25], [0.1, 0.75, 0.125], [0.3, 0.375, 0.625]]


def detect(settings, scores=(SCORES,), offsets=None, dtype="float32"):
    offsets = np.zeros((len(scores), 12)) if offsets is None else offsets
    definition = f'type: "DetectionOutput" detection_output_param {{ num_classes: 3 {settings} }}'
    y = forward(definition, offsets, np.reshape(scores, (-1, 9)), PRIORS, dtype=dtype)
    assert (y.shape[:2], y.shape[3]) == ((1, 1), 7)
    return y[0, 0]


@both_dtypes
@pytest.mark.parametrize(
    ("settings", "labels_and_boxes"),
    [
        ("", [(1, 1), (1, 2), (2, 2), (2, 0)]),
        ("confidence_threshold: 0.375", [(1, 1), (2, 2)]),
        ("nms_param { top_k: 2 }", [(1, 1), (2, 2), (2, 0)]),
        ("keep_top_k: 3", [(1, 1), (1, 2), (2, 2)]),
        ("keep_top_k: 2 background_label_id: -1", [(0, 0), (1, 1)]),
        ("keep_top_k: 3 nms_param { nms_threshold: 0.7 }", [(1, 1), (1, 0), (2, 2)]),
        ("keep_top_k: 3 nms_param { nms_threshold: 0.7 eta: 0.5 }", [(1, 1), (1, 2), (2, 2)]),
    ],
)
def test_which_boxes_are_detected(settings, labels_and_boxes, dtype):
    expected = [[0, label, SCORES[box][label], *BOXES[box]] for label, box in labels_and_boxes]
    np.testing.assert_allclose(detect(settings, dtype=dtype), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("settings", "box"),
    [
        ("", [0.2, 0.2, 0.5, 0.6]),
        ("variance_encoded_in_target: true", [1.1, 2, 0.5, 1.4]),
        ("code_type: CORNER_SIZE", [0.14, 0.08, 0.5, 0.48]),
        (
            "code_type: CENTER_SIZE",
            [0.14, 0.28 - 0.2 * math.exp(0.2), 0.54, 0.28 + 0.2 * math.exp(0.2)],
        ),
    ],
)
def test_decoding(settings, box):
    rows = detect(f"keep_top_k: 1 {settings}", offsets=np.tile([1, 2, 0, 1], (1, 3)))
    np.testing.assert_allclose(rows[0, 3:], box, atol=1e-6)


def test_each_class_may_have_offsets_of_its_own():
    offsets = np.tile(np.repeat([0, 1, 2], 4), (1, 3))
    settings = "share_location: false variance_encoded_in_target: true keep_top_k: 2"
    np.testing.assert_allclose(detect(settings, offsets=offsets)[:, 3], [1.1, 2.6], atol=1e-6)


def test_boxes_are_clipped_before_suppression():
    offsets = np.array([[-9, 0, 0, 0, -1, 0, 0, 0, 0, 0, 9, 9]])  # The first two then match.
    settings = "confidence_threshold: 0.3 nms_param { nms_threshold: 0.7 }"
    assert len(detect(settings, offsets=offsets)) == 4
    rows = detect(f"{settings} clip: 1", offsets=offsets)
    np.testing.assert_allclose(rows[:2, 3:], [[0, 0, 0.5, 0.4], [0.6, 0.6, 1, 1]], atol=1e-6)
    assert len(rows) == 3


def test_boxes_in_pixels_come_from_regions_and_are_clipped_to_the_image():
    definition = """type: "DetectionOutput" detection_output_param { num_classes: 1 clip: true
        background_label_id: -1 code_type: CENTER_SIZE variance_encoded_in_target: true
        normalized_bbox: false loc_pred_transposed: true }"""
    regions = np.reshape([10, 10, 49, 29], (1, 1, 4, 1))
    rows = forward(definition, [[0.5, 2, 0, 0]], [[0.5]], regions, IMAGE[:1])
    assert rows.ravel().tolist() == [0, 0, 0.5, 90, 20, 99, 40]


def test_rows_may_go_by_score_alone():
    assert detect("group_by_classes: false")[:, 2].tolist() == [0.75, 0.625, 0.375, 0.25]


def test_refinedet_drops_and_moves_priors_by_a_first_stage():
    definition = """type: "DetectionOutput" detection_output_param { num_classes: 3
        confidence_threshold: 0.3 objectness_score: 0.5 }"""
    bottoms = np.ones((1, 12)), np.reshape(SCORES, (1, 9)), PRIORS, [[0, 0.5, 1, 0.4, 1, 0]]
    np.testing.assert_allclose(
        forward(definition, *bottoms)[0, 0], [[0, 1, 0.5, 0.1, 0.1, 0.6, 0.6]], atol=1e-6
    )
    moved = forward(definition, *bottoms, np.full((1, 12), 2))
    np.testing.assert_allclose(moved[0, 0, 0, 3:], [0.3, 0.3, 1, 1], atol=1e-6)


def test_only_a_batch_without_any_detection_gets_placeholder_rows():
    nothing, broken = np.zeros((3, 3)), np.full((3, 3), np.nan)
    assert detect("confidence_threshold: 0.7", [nothing, SCORES])[:, :2].tolist() == [[1, 1]]
    rows = detect("confidence_threshold: 0.7", [nothing, broken])
    assert rows.tolist() == [[0] + [-1] * 6, [1] + [-1] * 6]


def test_save_output_param_touches_no_file(tmp_path):
    folder = tmp_path.as_posix()
    saving = f"""save_output_param {{ output_directory: "{folder}/results" output_format: "VOC"
        label_map_file: "{folder}/missing" name_size_file: "{folder}/missing" }}"""
    assert len(detect(f'{saving} visualize: true save_file: "{folder}/video"')) == 4
    assert not any(tmp_path.iterdir())


def test_a_net_follows_the_number_of_detections_and_the_size_of_the_image():
    net = caffelite.Net(ssd(detection="confidence_threshold: 0.3"))
    assert net.blobs["detection_out"].shape == (1, 1, 1, 7)
    counts = []
    for side in (8, 40, 8):
        net.blobs["data"].reshape(1, 3, side, side)
        counts.append(net.forward()["detection_out"].shape[2])
    assert 1 < counts[0] == counts[2] < counts[1]


@pytest.mark.parametrize("size", [0.02, 0.5, 20], ids=["apart", "crowded", "piled up"])
@pytest.mark.parametrize("levels", [3, 10**6], ids=["ties", "distinct"])
def test_the_best_of_many_detections_are_the_best_of_all(size, levels):
    rng, count = np.random.default_rng(0), 3000
    corners = rng.random((count, 2))
    priors = np.stack([np.hstack([corners, corners + size]), np.ones((count, 4))]).reshape(1, 2, -1)
    bottoms = np.zeros((1, count * 4)), rng.integers(levels, size=(1, count * 5)) / levels, priors

    def best(settings):
        settings += " num_classes: 5 group_by_classes: false nms_param { top_k: 400 }"
        return forward(f'type: "DetectionOutput" detection_output_param {{ {settings} }}', *bottoms)

    np.testing.assert_array_equal(best("keep_top_k: 40"), best("")[:, :, :40])
