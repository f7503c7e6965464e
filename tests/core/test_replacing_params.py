"""`net.params[name][0] = blob`, with which scripts move weights between nets."""

import numpy as np
import pytest

import caffelite
from caffelite.errors import ShapeError, UsageError
from tests.net.prototxt import assert_same_values, conv, inputs, layer, make_net

TEXT = inputs("data", 1, 3, 6, 6) + conv("c", "data", 4) + layer("s", "Scale", "c", "s")
X = np.random.default_rng(0).normal(size=(1, 3, 6, 6))


def test_the_next_pass_uses_the_other_blob_and_the_last_one_is_unchanged():
    net, donor, untouched = make_net(TEXT), make_net(TEXT), make_net(TEXT)
    for _ in range(3):
        net.forward(data=X)
    for name, blobs in donor.params.items():
        for index, blob in enumerate(blobs):
            blob.data[...] += 1
            net.params[name][index] = blob
    assert_same_values(net.blobs["c"].data, untouched.forward(["c"], data=X)["c"])
    assert_same_values(net.forward(data=X)["s"], donor.forward(data=X)["s"])


def test_a_solver_trains_the_other_blob():
    loss = layer("loss", "Reduction", "s", "loss", "loss_weight: 1")
    solver = caffelite.get_solver(f'base_lr: 1 lr_policy: "fixed" net_param {{ {TEXT + loss} }}')
    solver.step(1)
    solver.net.params["s"][0].data[...] = 1
    solver.net.params["c"][1] = bias = caffelite.Blob((4,))
    solver.step(1)
    assert bias.data.tolist() == [-solver.net.blobs["c"].count / 4] * 4


@pytest.mark.parametrize(
    ("other", "error"), [(np.ones(4), UsageError), (caffelite.Blob((5,)), ShapeError)]
)
def test_only_a_blob_of_that_size_will_do(other, error):
    with pytest.raises(error):
        make_net(TEXT).params["c"][1] = other
