from pathlib import Path

import pytest

from tests.examples.printed import number_after


def test_training_begins_to_work_and_the_logged_score_is_the_true_one(run_example):
    output = run_example("ssd", "--output=out", "--images=100", "--iterations=150")

    logged = number_after("mAP in the log:", output)
    assert logged > 0.02
    assert logged == pytest.approx(number_after("mAP from the files:", output), abs=1e-4)
    assert Path("out/detections.png").stat().st_size
