"""Proposal, and the stand-in for py-faster-rcnn's Python layer."""

import sys
import types

import numpy as np
import pytest

import caffelite
from caffelite.errors import DataError, DefinitionError
from tests.layer_types.forks.alone import forward, set_up

both_dtypes = pytest.mark.parametrize("dtype", ["float32", "float64"])

# The nine anchors of the Faster R-CNN paper, counted from 0.
ANCHORS = [
    [-84, -40, 99, 55],
    [-176, -88, 191, 103],
    [-360, -184, 375, 199],
    [-56, -56, 71, 71],
    [-120, -120, 135, 135],
    [-248, -248, 263, 263],
    [-36, -80, 51, 95],
    [-80, -168, 95, 183],
    [-168, -344, 183, 359],
]


def python_layer(param_str, phase="TEST"):
    names = 'module: "rpn.proposal_layer" layer: "ProposalLayer"'
    return f'type: "Python" phase: {phase} python_param {{ {names} param_str: "{param_str}" }}'


def proposal(settings):
    return f'type: "Proposal" proposal_param {{ ratio: 1 scale: 2 {settings} }}'


def three_cells(first_offsets=(0, 0, 0, 0), info=(100, 60, 1)):
    """One anchor of side 32 per cell, at x1 = -8, 8 and 24."""
    scores, offsets = np.zeros((1, 2, 1, 3)), np.zeros((1, 4, 1, 3))
    scores[0, :, 0], offsets[0, :, 0, 0] = [[9, 9, 9], [0.75, 0.25, 0.5]], first_offsets
    return scores, offsets, [info]


def nine_anchors():
    return np.zeros((1, 18, 2, 2)), np.zeros((1, 36, 2, 2)), [[600, 800, 1]]


@pytest.mark.parametrize(
    "definition",
    [
        'type: "Proposal" proposal_param { ratio: [0.5, 1, 2] scale: [8, 16, 32] }',
        python_layer("'feat_stride': 16"),
    ],
)
def test_anchors_are_those_of_the_paper(definition):
    anchors = set_up(definition, nine_anchors())[0].anchors(2, 2).reshape(2, 2, 9, 4) - [0, 0, 1, 1]
    np.testing.assert_array_equal(anchors[0, 0], ANCHORS)
    np.testing.assert_array_equal(anchors[0, 1], np.add(ANCHORS, [16, 0, 16, 0]))


@both_dtypes
def test_boxes_are_moved_clipped_and_ranked(dtype):
    bottoms = three_cells((0.5, 1, 0, np.log(2)), (100, 50, 1))
    rois, scores = forward(proposal(""), *bottoms, dtype=dtype, tops=2)
    np.testing.assert_allclose(
        rois, [[0, 8, 8, 40, 72], [0, 24, 0, 49, 24], [0, 8, 0, 40, 24]], atol=1e-5
    )
    assert scores.tolist() == [0.75, 0.5, 0.25]


@pytest.mark.parametrize(
    ("settings", "info", "scores"),
    [
        ("pre_nms_topn: 2", (100, 60, 1), [0.75, 0.5]),
        ("post_nms_topn: 1", (100, 60, 1), [0.75]),
        ("nms_thresh: 0.41", (100, 60, 1), [0.75, 0.5]),  # 17 of 41 columns: 0.415 with the +1.
        ("nms_thresh: 0.42", (100, 60, 1), [0.75, 0.5, 0.25]),
        ("min_size: 13", (100, 60, 1, 2), [0.5, 0.25, 0]),
        ("min_size: 13", (100, 60, 2, 1), [0, 0, 0]),
    ],
)
def test_which_boxes_are_proposed(settings, info, scores):
    assert forward(proposal(settings), *three_cells(info=info), tops=2)[1].tolist() == scores


@both_dtypes
def test_the_stand_in_drops_small_boxes(dtype):
    definition = python_layer("{feat_stride: 16, scales: [2], ratios: [1]}")
    _, _, top = set_up(definition, three_cells(), tops=2)
    assert [blob.shape for blob in top] == [(1, 5), (1, 1, 1, 1)]
    _, scores = forward(definition, *three_cells((0, 0, -1, 0)), dtype=dtype, tops=2)
    assert scores.tolist() == [[0.5], [0.25]]
    assert forward(definition, *three_cells(info=(100, 60, 9, 1))).shape == (0, 5)


@pytest.mark.parametrize(
    "param_str",
    [
        r"'feat_stride': 8 \n'scales': !!python/tuple [2, 4, 6]",
        r"feat_stride: 8  # pixels\nscales:\n  - 2\n  - 4.0\n  - 6e0",
        "{'scales': (2,4,6), 'feat_stride': 8}",
    ],
)
def test_the_stand_in_reads_yaml(param_str):
    settings = set_up(python_layer(param_str, "TRAIN"), nine_anchors())[0].settings
    assert (settings.feat_stride, settings.scale, settings.post_nms_topn) == (8, [2, 4, 6], 2000)


@pytest.mark.parametrize(
    ("param_str", "message"),
    [
        ("", "needs a whole feat_stride"),
        ("feat_stride: 1e99", "needs a whole feat_stride"),
        ("feat_stride: many", "names to numbers"),
        ("16", "names to numbers"),
        ("{feat_stride: 16, angles: [0]}", "angles.*PYTHONPATH"),
        ("{feat_stride: 16, scales: [1e99]}", "scale must be a positive number"),
    ],
)
def test_the_stand_in_refuses_what_it_cannot_follow(param_str, message):
    with pytest.raises(DefinitionError, match=message):
        set_up(python_layer(param_str), nine_anchors())


def test_the_users_own_module_comes_first(monkeypatch):
    module = types.ModuleType("rpn.proposal_layer")
    module.ProposalLayer = type("ProposalLayer", (caffelite.Layer,), {})
    monkeypatch.setitem(sys.modules, "rpn", types.ModuleType("rpn"))
    monkeypatch.setitem(sys.modules, "rpn.proposal_layer", module)
    assert type(caffelite.create_layer(python_layer(""))) is module.ProposalLayer


@pytest.mark.parametrize("info", [(np.nan, 60, 1), (0, 0, 0)])
def test_an_image_size_that_was_never_set_is_an_error(info):
    with pytest.raises(DataError, match="height, width and scale"):
        forward(proposal(""), *three_cells(info=info))
