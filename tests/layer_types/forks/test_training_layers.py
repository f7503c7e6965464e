"""What the table of cases cannot show of CTC, focal loss, hard example mining and SegAccuracy."""

import math

import numpy as np
import pytest

from caffelite.errors import CaffeliteError
from tests.closeness import assert_close
from tests.layer_types.forks.alone import forward, set_up


def loss_and_diff(definition, *arrays, dtype="float64"):
    layer, bottom, top = set_up(definition, arrays, dtype)
    layer.forward(bottom, top)
    layer.backward(top, [True] + [False] * (len(bottom) - 1), bottom)
    return top[0].data, bottom[0].diff


SCORES = np.random.default_rng(0).normal(size=(4, 3, 3))


def test_the_ctc_diff_is_that_of_the_sum_though_the_loss_is_the_mean():
    rows = [[1, 2], [2, 2], [0, 1]]
    total, gradient = loss_and_diff(
        'type: "CtcLoss" loss_param { normalization: NONE }', SCORES, rows
    )
    loss, dx = loss_and_diff('type: "CtcLoss" loss_weight: 2', SCORES, rows)
    assert_close(loss, total / 3)
    assert_close(dx, 2 * gradient)


def test_ctc_gives_pytorchs_values():
    """Recorded from ctc_loss(scores.log_softmax(2), ..., reduction="sum") of PyTorch 2.13."""
    scores = 3 * np.sin(np.arange(540.0) ** 2).reshape(30, 3, 6)
    rows = [[0, 0, 1, 4, 4, 4, 2, 3], [3, 1, 3, 5, 5, 5, 5, 5], [5] * 8]
    loss, dx = loss_and_diff('type: "CtcLoss" ctc_loss_param { blank_label: 5 }', scores, rows)
    assert_close(loss, 64.745545413379, 1e-10)
    assert_close((dx**2).sum((0, 2)), [11.974337152010, 18.511431388438, 36.152410971362], 1e-10)
    assert_close(dx[11, 0], [0.0229011, -0.0003454, 0.5358473, 0.0446523, -0.5901387, -0.0129166])


def test_labels_that_no_path_spells_add_nothing(caplog):
    rows = np.array([[1, 2, 0], [1, 1, 1], [2, 1, 2]])
    loss, dx = loss_and_diff('type: "CtcLoss"', SCORES, rows)
    assert "no path of 4 steps spells the labels of sequence 1" in caplog.text
    others, their_dx = loss_and_diff('type: "CtcLoss"', SCORES[:, ::2], rows[::2])
    assert_close(3 * loss, 2 * others)
    assert_close(dx[:, ::2], their_dx)
    assert not dx[:, 1].any()


def test_ctc_does_not_underflow_on_a_long_sequence():
    steps, classes = 400, 50  # With equal scores, one label has steps * (steps + 1) / 2 paths.
    scores = np.full((steps, 1, classes), 1e4)
    loss, dx = loss_and_diff('type: "CtcLoss"', scores, [[7]], dtype="float32")
    assert_close(loss, steps * math.log(classes) - math.log(steps * (steps + 1) / 2))
    assert_close(dx[:, 0, [0, 7]].sum(1), np.full(steps, 2 / classes - 1))


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_focal_loss_is_finite_where_the_softmax_saturates(gamma):
    definition = f'type: "FocalLoss" focal_loss_param {{ alpha: 1 gamma: {gamma} }}'
    loss, dx = loss_and_diff(definition, [[500, 0], [500, 0]], [0, 1], dtype="float32")
    assert_close(loss, -math.log(np.finfo(np.float32).tiny) / 2)
    assert_close(dx, [[0, 0], [0.5, -0.5]])


def test_the_mining_losses_show_each_regions_share():
    scores, definition = np.log([[1, 3], [1, 1], [4, 1]]), "loss_param { ignore_label: -1 }"
    loss, p, each = forward(f'type: "SoftmaxWithLossOHEM" {definition}', scores, [0, -1, 1], tops=3)
    assert_close(each, np.log([4, 1, 5]))
    assert_close(loss, math.log(20) / 2)
    assert_close(p[:, 0], [1 / 4, 1 / 2, 4 / 5])

    a, weights = [[3, 0.5], [9, -2]], [[1, 1], [0, 1]]
    loss, each = forward('type: "SmoothL1LossOHEM"', a, np.zeros((2, 2)), weights, tops=2)
    assert each.tolist() == [[[[2.625]]], [[[1.5]]]] and loss == 4.125 / 2


def test_the_diff_of_the_mining_box_loss_lacks_the_weights_as_in_the_fork():
    _, da = loss_and_diff(
        'type: "SmoothL1LossOHEM" loss_weight: 1', [[0.25, 4]], [[0, 0]], [[2, 3]]
    )
    assert da.tolist() == [[0.5, 1]]


def test_of_equally_hard_regions_the_earlier_are_kept():
    definition = 'type: "BoxAnnotatorOHEM" box_annotator_ohem_param { roi_per_img: 2 }'
    kept, _ = forward(definition, np.zeros((3, 5)), [1, 1, 1], [4, 5, 6], np.ones((3, 4)), tops=2)
    assert kept.ravel().tolist() == [4, 5, -1]


def test_seg_accuracy_without_reset_goes_on_counting_after_a_snapshot():
    definition, ties = (
        'type: "SegAccuracy" seg_accuracy_param { reset: false }',
        np.ones((1, 2, 1, 2)),
    )
    first, bottom, top = set_up(definition, [ties, [[[[1, 1]]]]])
    first.forward(bottom, top)
    assert top[0].data.ravel().tolist() == [1, 1, 1]

    second, bottom, top = set_up(definition, [ties, [[[[0, 0]]]]])
    second.restore_state(first.snapshot_state())
    second.forward(bottom, top)
    assert top[0].data.ravel().tolist() == [0.5, 0.5, 0.25]


ROWS = np.ones((3, 2))
MINING = "box_annotator_ohem_param { roi_per_img: 1 }"


@pytest.mark.parametrize(
    ("type", "settings", "arrays", "message"),
    [
        ("CtcLoss", "", [SCORES, 3 * ROWS], r"label 3 at position 0 is out of range \(0 to 2\)"),
        ("CtcLoss", "", [SCORES, np.ones((4, 2))], r"\(4, 2\), but need a row for each of 3"),
        ("CtcLoss", "", [ROWS, ROWS], r"\(3, 2\), but must be \(steps, sequences, classes\)"),
        ("CtcLoss", "ctc_loss_param { blank_label: 3 }", [SCORES, ROWS], "blank is 3"),
        ("CtcLoss", "ctc_loss_param { time_step: 5 }", [SCORES, ROWS], "4 steps, but need 5"),
        ("CtcLoss", "ctc_loss_param { alphabet_size: 2 }", [SCORES, ROWS], "have 3 classes"),
        ("WarpCTCLoss", "ctc_loss_param { output_delay: 1 }", [SCORES, ROWS], "output_delay"),
        (
            "FocalLoss",
            "focal_loss_param { type: LINEAR }",
            [ROWS, [0] * 3],
            "focal_loss_param.type",
        ),
        ("FocalLoss", "focal_loss_param { gamma: -1 }", [ROWS, [0] * 3], "gamma must be at least"),
        ("SegAccuracy", "", [ROWS, [0, 255, 0]], "label 255 at position 1"),
        ("BoxAnnotatorOHEM", MINING, [[[-1] * 5], [0], [0], [[0]]], "region 0 is in image -1"),
        ("BoxAnnotatorOHEM", MINING, [[[0] * 5], [0, 0], [0], [[0]]], r"losses have shape \(2,\)"),
    ],
)
def test_bad_input_is_named(type, settings, arrays, message):
    with pytest.raises(CaffeliteError, match=message):
        forward(f'type: "{type}" {settings}', *arrays, tops=1 + (type == "BoxAnnotatorOHEM"))
