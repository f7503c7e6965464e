"""MultiBoxLoss with each of its settings, and DetectionEvaluate in pixels."""

from pathlib import Path

import numpy as np
import pytest

from caffelite import CaffeliteError
from tests.layer_types.cases.ssd import TRUTHS, multibox
from tests.layer_types.forks.alone import forward, set_up

NO_MINING = "mining_type: NONE overlap_threshold: 0.3"
SETTINGS = [
    "",
    "code_type: CENTER_SIZE overlap_threshold: 0.3 neg_overlap: 0.1 neg_pos_ratio: 0.5",
    "code_type: CORNER_SIZE match_type: BIPARTITE use_difficult_gt: false",
    "code_type: CENTER_SIZE conf_loss_type: LOGISTIC",
    "conf_loss_type: LOGISTIC background_label_id: 7",
    "ignore_cross_boundary_bbox: true",
    "bp_inside: true overlap_threshold: 0.2 neg_pos_ratio: 0.2",
    "bp_inside: true use_prior_for_matching: false overlap_threshold: 0.2",
    "map_object_to_agnostic: true",
    "mining_type: HARD_EXAMPLE sample_size: 9 code_type: CENTER_SIZE overlap_threshold: 0.3",
    "mining_type: HARD_EXAMPLE sample_size: 5 nms_param { nms_threshold: 0.2 }",
    "nms_param { nms_threshold: 0.1 } use_prior_for_nms: true",
    f"share_location: false {NO_MINING}",
    f"share_location: false use_prior_for_matching: false {NO_MINING}",
]
CASES = [multibox(text, priors=30) for text in SETTINGS] + [
    multibox("", priors=30, divisor=divisor, more=f"loss_param {{ {text} }}")
    for text, divisor in [("normalization: FULL", 90), ("normalize: false", 3)]
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_loss_and_its_gradient(case):
    layer, bottom, top = case.build(np.float64)
    (expected,) = case.expected(layer, bottom)
    layer.forward(bottom, top)
    np.testing.assert_allclose(top[0].data, expected, rtol=1e-12)

    layer.backward(top, [True, True, False, False], bottom)
    for blob in bottom[:2]:
        direction = np.random.default_rng(0).normal(size=blob.shape) * 1e-7
        blob.data[...] += direction
        (moved,) = case.expected(layer, bottom)
        blob.data[...] -= direction
        assert np.vdot(blob.diff, direction) == pytest.approx(moved - expected, rel=1e-4)


def test_variance_in_the_target_is_left_out_of_the_diff_as_in_the_fork():
    case = multibox("encode_variance_in_target: true code_type: CENTER_SIZE")
    layer, bottom, top = case.build(np.float64)
    (expected,) = case.expected(layer, bottom)
    layer.forward(bottom, top)
    layer.backward(top, [True, False, False, False], bottom)
    np.testing.assert_allclose(top[0].data, expected, rtol=1e-12)
    exact = bottom[0].diff / bottom[2].data[0, 1]
    direction = np.random.default_rng(0).normal(size=exact.shape) * 1e-7
    bottom[0].data[...] += direction
    change = case.expected(layer, bottom)[0] - expected
    assert np.vdot(exact, direction) == pytest.approx(change, rel=1e-4)


def test_a_term_counts_only_if_it_propagates():
    def loss(text, flags):
        layer, bottom, top = multibox(text, more=f"propagate_down: {flags}").build(np.float64)
        layer.forward(bottom, top)
        return float(top[0].data)

    classes = loss("", "[false, true, false, false]")
    assert classes == loss("loc_weight: 0", "[true, true, false, false]")
    assert classes + loss("", "[true, false, false, false]") == pytest.approx(loss("", "[]"))


def test_each_forward_matches_anew_and_a_batch_without_boxes_costs_nothing():
    layer, bottom, top = multibox("").build(np.float32)
    layer.forward(bottom, top)
    assert top[0].data > 0
    bottom[3].data[...] = -1
    layer.forward(bottom, top)
    layer.backward(top, [True] * 4, bottom)
    assert top[0].data == 0
    assert not any(blob.diff.any() for blob in bottom)


@pytest.mark.parametrize("text", ["", "mining_type: HARD_EXAMPLE"])
def test_a_diverged_net_has_a_loss_of_nan(text):
    layer, bottom, top = multibox(text).build(np.float32)
    bottom[0].data[...] = bottom[1].data[...] = np.nan
    layer.forward(bottom, top)
    assert np.isnan(top[0].data)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([3, 1, 0, 0, 0, 1, 1, 0], r"true box \(3, 1, .*names no image from 0 to 2"),
        ([0, 3, 0, 0, 0, 1, 1, 0], "label outside 0 to num_classes - 1, 2"),
        ([0, 0, 0, 0, 0, 1, 1, 0], "the background's label"),
        ([0, 1, 0, 0.6, 0.5, 0.2, 0.7, 0], "inside out"),
        ([0, 1, 0, 0, 0, 1, np.nan, 0], "not finite"),
    ],
)
def test_a_bad_true_box_is_named(row, message):
    layer, bottom, top = multibox("").build(np.float32)
    bottom[3].data[0, 0, 1] = row
    with pytest.raises(CaffeliteError, match=f"MultiBoxLoss.*{message}"):
        layer.forward(bottom, top)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("share_location: false", "mining needs share_location"),
        ("do_neg_mining: false", "contradicts mining_type MAX_NEGATIVE"),
        ("background_label_id: 3", "background_label_id must be from 0 to 2"),
        ("mining_type: HARD_EXAMPLE sample_size: 0", "sample_size"),
    ],
)
def test_settings_that_cannot_work(text, message):
    with pytest.raises(CaffeliteError, match=message):
        multibox(text).build(np.float32)


def evaluator(settings):
    return f'type: "DetectionEvaluate" detection_evaluate_param {{ num_classes: 2 {settings} }}'


def test_overlap_in_pixels_follows_the_list_of_sizes_across_batches(tmp_path, monkeypatch):
    """The boxes overlap by 0.4. In an image 10 wide, a pixel more on each makes that 3/6."""
    monkeypatch.chdir(tmp_path)
    Path("sizes.txt").write_bytes(
        "\ufeffa b.jpg 8 10\r\nunseen 8 10\r\n\r\nwide\t8 1000\r\n".encode()
    )
    found, truths = [[0, 1, 0.9, 0, 0, 0.25, 1]], [[0, 1, 0, 0, 0, 0.625, 1, 0]]
    truths += [[1, 1, 0, 0, 0, 1, 1, 0]]  # An image without detections moves the cursor too.
    definition = evaluator('name_size_file: "sizes.txt" overlap_threshold: 0.45')
    layer, bottom, top = set_up(definition, [[[found]], [[truths]]])

    def is_true():
        layer.forward(bottom, top)
        return top[0].data[0, 0, 1, 3]

    assert is_true()
    state = layer.snapshot_state()
    assert [is_true(), is_true()] == [0, 1]
    layer.restore_state(state)
    assert not is_true()


def test_padding_is_taken_off_before_boxes_are_compared(tmp_path):
    """The image fills the middle half of the height; the detection spills over the padding."""
    (tmp_path / "sizes").write_text("a 100 200")
    blobs = [[[[0, 1, 0.9, 0, 0, 1, 0.5]]]], [[[[0, 1, 0, 0, 0.25, 1, 0.5, 0]]]]
    settings = f'overlap_threshold: 0.9 name_size_file: "{tmp_path.as_posix()}/sizes"'
    padded = "resize_param { resize_mode: FIT_LARGE_SIZE_AND_PAD height: 64 width: 64 }"
    assert forward(evaluator(settings), *blobs)[0, 0, 1, 3] == 0
    assert forward(evaluator(f"{settings} {padded}"), *blobs)[0, 0, 1, 3] == 1


def test_evaluation_names_bad_input(tmp_path):
    found = [[[[0, 5, 0.9, 0, 0, 1, 1]]]]
    with pytest.raises(CaffeliteError, match=r"detection \(0, 5, .*num_classes - 1, 1"):
        forward(evaluator(""), found, [[TRUTHS[:1]]])
    with pytest.raises(CaffeliteError, match=r"true boxes must have shape.*not \(4, 1\)"):
        forward(evaluator(""), found, np.ones((4, 1)))
    (tmp_path / "sizes").write_text("a 1 2\nb 3,4\n")
    with pytest.raises(CaffeliteError, match=r"sizes.*line 2.*a name, a height and a width"):
        forward(evaluator(f'name_size_file: "{tmp_path.as_posix()}/sizes"'), found, [[TRUTHS]])
