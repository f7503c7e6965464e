"""Mean average precision, worked out by hand."""

import logging
from pathlib import Path

import numpy as np
import pytest

from caffelite import TEST, Net
from caffelite.cli import main
from caffelite.errors import DefinitionError
from caffelite.solvers.detection import average_precision
from tests.solvers.helpers import make_solver

NET = """
layer { name: "in" type: "Input" top: "found" top: "truths" top: "other" input_param {
  shape { dim: [1, 1, 4, 7] } shape { dim: [1, 1, 3, 8] } shape { dim: 1 } } }
layer { name: "judge" type: "DetectionEvaluate" bottom: "found" bottom: "truths" top: "mAP"
  detection_evaluate_param { num_classes: 4 evaluate_difficult_gt: false } }
"""


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("Integral", (1 + 2 / 4 + 3 / 5) / 4),
        ("MaxIntegral", (1 + 3 / 5 + 3 / 5) / 4),
        ("11point", (3 * 1 + 5 * 3 / 5) / 11),
    ],
)
def test_the_three_kinds(version, expected):
    scores, is_true = np.array([5, 9, 7, 7, 7, 1]), np.array([1, 1, 0, 0, 1, 0])
    assert average_precision(scores, is_true, 4, version) == pytest.approx(expected)
    assert average_precision(scores[:0], is_true[:0], 4, version) == 0
    assert average_precision(scores, is_true * 0, 0, version) == 0


@pytest.mark.parametrize(("found", "points"), [(6, 7), (7, 7), (8, 9), (9, 9), (10, 11)])
def test_a_recall_of_seven_or_nine_tenths_misses_its_point_as_in_the_fork(found, points):
    ones = np.ones(found)
    assert average_precision(ones, ones, 10, "11point") == pytest.approx(points / 11)


def test_a_test_gathers_all_batches_and_logs_the_forks_lines(caplog):
    settings = 'eval_type: "detection" show_per_class_result: true test_iter: 2 test_interval: 1'
    solver, here, there = make_solver(settings, NET), [0, 0, 0.4, 0.4], [0.5, 0.5, 1, 1]
    blobs = solver.test_nets[0].blobs
    blobs["truths"].data[:] = [0, 1, 0, *here, 0], [0, 1, 1, *there, 1], [0, 2, 0, *there, 0]
    found = [0, 1, 0.9, *there], [0, 1, 0.8, *here], [0, 2, 0.7, *here], [0, 2, 0.6, *there]
    blobs["found"].data[:], blobs["other"].data[:] = found, 7

    with caplog.at_level(logging.INFO, "caffelite"):
        results = solver.test()

    second = (1 / 3 + 2 / 4) / 2  # The two batches' false detections both come first.
    assert results == {"mAP": pytest.approx((1 + second + 0) / 3), "other": 7}
    for line in "class1: 1\n", "class2: 0.416667", "    Test net output #0: mAP = 0.472222":
        assert line in caplog.text
    assert "no true box of class 3" in caplog.text
    assert "no score" not in caplog.text


def test_a_solver_without_eval_type_warns_before_it_trains(caplog):
    make_solver("test_iter: 1 test_interval: 1", NET)
    assert 'no score. For the mAP, run a solver with eval_type: "detection"' in caplog.text


def test_the_test_command_ends_by_saying_that_its_means_are_no_score(caplog):
    Path("net").write_text("""
        layer { type: "DummyData" top: "found" top: "truths" dummy_data_param {
          shape { dim: [1, 1, 1, 7] } shape { dim: [1, 1, 1, 8] } data_filler { value: -1 } } }
        layer { type: "DetectionEvaluate" bottom: "found" bottom: "truths" top: "mAP"
          detection_evaluate_param { num_classes: 2 } }""")
    Net("net", TEST).save("weights")
    assert main(["test", "-model=net", "-weights=weights", "-iterations=1"]) == 0
    assert "no score" in caplog.messages[-1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('eval_type: "Detection"', 'Did you mean "detection"'),
        ('eval_type: "detection" ap_version: "11 point"', 'Did you mean "11point"'),
    ],
)
def test_mistyped_settings(settings, message):
    with pytest.raises(DefinitionError, match=message):
        make_solver(settings)
