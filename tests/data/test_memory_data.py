import numpy as np
import pytest

import caffelite
from caffelite.core import context
from caffelite.errors import ShapeError, UsageError
from tests.data.helpers import take


def make_net():
    text = """layer { name: "feed" type: "MemoryData" top: "data" top: "label"
        memory_data_param { batch_size: 2 channels: 1 height: 2 width: 3 } }"""
    return caffelite.Net(text, caffelite.TRAIN)


def rows():
    return np.arange(36, dtype=np.float32).reshape(6, 1, 2, 3), np.arange(6, dtype=np.float32)


def labels(net, passes=1):
    return take(net, passes)[1].ravel().tolist()


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, np.uint8, np.ndarray.tolist])
def test_rows_come_in_order_and_wrap(convert):
    net = make_net()
    assert net.blobs["label"].shape == (2,)
    net.set_input_arrays(*map(convert, rows()))
    data, numbers = take(net, 4)
    np.testing.assert_array_equal(data, rows()[0][np.arange(8) % 6], strict=True)
    assert numbers.tolist() == (np.arange(8) % 6).reshape(8, 1, 1, 1).tolist()


def test_later_edits_count_and_new_arrays_start_again():
    net, (data, numbers) = make_net(), rows()
    net.set_input_arrays(data, numbers)
    net.forward()
    numbers += 10
    assert labels(net) == [12, 13]
    net.set_input_arrays(*rows())
    assert labels(net) == [0, 1]


def test_arrays_given_after_a_resume_carry_on_and_ranks_take_turns(monkeypatch):
    monkeypatch.setattr(context, "rank_count", 2)
    monkeypatch.setattr(context, "rank", 1)
    net = make_net()
    net.layers[0].restore_state({"position": np.array(4)})
    net.set_input_arrays(*rows())
    assert labels(net) == [5, 1]


@pytest.mark.parametrize(
    ("data", "numbers", "message"),
    [
        ((2, 1, 3, 2), 2, r"\(2, 1, 3, 2\).*\(1, 2, 3\)"),
        ((2, 1, 2, 3), 4, "2 rows need one label each"),
        ((2, 1, 2, 3), (2, 2), "2 rows need one label each"),
        ((3, 1, 2, 3), 3, "3 rows are no multiple of batch_size 2"),
        ((0, 1, 2, 3), 0, "0 rows"),
    ],
)
def test_arrays_that_do_not_fit(data, numbers, message):
    net = make_net()
    with pytest.raises(ShapeError, match=f"feed.*{message}"):
        net.set_input_arrays(np.zeros(data), np.zeros(numbers))
    with pytest.raises(UsageError, match="set_input_arrays"):
        net.forward()
