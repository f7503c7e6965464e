"""A Datum without a label reads as class 0, which is a mistake if a loss depends on it."""

import numpy as np
import pytest

import caffelite
from caffelite.io import array_to_datum
from tests.data.helpers import write_database
from tests.small_nets import layer

FEED = layer("Data", "", "x label", 'data_param { source: "db" backend: LMDB batch_size: 2 }')
LOSS = layer("Flatten", "label", "flat", "flatten_param { axis: 0 }")
LOSS += layer("SoftmaxWithLoss", "x flat", "loss")


@pytest.mark.parametrize(
    ("labels", "reader", "warnings"),
    [
        ([0, 1, 1, None, None], LOSS, 1),
        ([0, 0, 0], LOSS, 0),
        ([None, None], layer("EuclideanLoss", "x x", "loss"), 0),
    ],
    ids=["missing", "all class 0", "not scored"],
)
def test_records_without_labels(labels, reader, warnings, caplog):
    image = np.zeros((2, 1, 1), np.uint8)
    write_database([array_to_datum(image, label).SerializeToString() for label in labels])
    net = caffelite.Net(FEED + reader, caffelite.TRAIN)
    for _ in range(6):
        net.forward()
    assert caplog.text.count('layer "x" (Data): record "00000003" of "db" has no label') == warnings
    assert len(caplog.records) == warnings
