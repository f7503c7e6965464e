"""Compiled regions and epilogues on the device."""

import numpy as np
import pytest

import caffelite
from tests.gpu.helpers import assert_same, on_cpu
from tests.net.prototxt import conv, dense, inputs, layer, make_net
from tests.net.test_no_script_can_tell import SEEDS, assert_same_observations, observations

SCALE = layer("scale", "Scale", "b", "b", "scale_param { bias_term: true }")
NORMALIZED = layer("norm", "BatchNorm", "b", "b") + SCALE
STEM = inputs("data", 2, 3, 6, 6) + conv("a", "data", 4)


@pytest.mark.parametrize("training", [False, True], ids=["inference", "training"])
@pytest.mark.parametrize("seed", SEEDS[::2])
def test_a_script_sees_the_same_as_on_the_cpu(seed, training):
    seen = observations(seed, training)
    with on_cpu():
        expected = observations(seed, training)
    assert_same_observations(seen, expected)


def steady_launches(emulator, net, backward=False):
    for _ in range(2):
        emulator.launches.clear()
        net.forward()
        if backward:
            net.backward()
    return dict(emulator.launches)


def test_a_residual_block_ends_in_one_kernel(emulator):
    block = conv("b", "a", 4) + NORMALIZED + layer("sum", "Eltwise", "a b")
    net = make_net(STEM + block + layer("relu", "ReLU", "sum", "sum"))
    assert steady_launches(emulator, net) == {"transform": 2}  # The first is the stem's bias.


def test_convolutions_write_into_a_concat(emulator):
    branches = conv("b", "a", 4) + layer("relu", "ReLU", "b", "b") + conv("c", "a", 2)
    net = make_net(STEM + branches + layer("both", "Concat", "b c"))
    assert steady_launches(emulator, net) == {"transform": 3}


def test_an_inner_product_takes_its_relu(emulator):
    net = make_net(inputs("data", 2, 5) + dense("b", "data", 4) + layer("relu", "ReLU", "b", "b"))
    assert steady_launches(emulator, net) == {"transform": 1}


def test_batch_norm_scale_and_relu_train_in_two_launches_each_way(emulator):
    text = inputs("b", 2, 3, 6, 6) + NORMALIZED + layer("relu", "ReLU", "b", "b")
    net = make_net(f"force_backward: true {text}", caffelite.TRAIN)
    kernels = "batch_statistics", "transform", "channel_sums", "batch_norm_gradient"
    assert steady_launches(emulator, net, backward=True) == dict.fromkeys(kernels, 1)


def test_an_out_of_place_batch_norm_leaves_every_diff_as_unfused():
    norm = layer("b", "BatchNorm", "a") + SCALE + layer("relu", "ReLU", "b", "b")

    def diffs():
        net = make_net(f"force_backward: true {STEM} {norm}", caffelite.TRAIN)
        net.backward(b=np.random.default_rng(0).normal(size=net.forward()["b"].shape))
        return [blob.diff for blob in (*net.blobs.values(), *net.params["scale"])]

    ours = diffs()
    with on_cpu():
        assert_same(ours, diffs())


def test_folded_coefficients_follow_their_parameters():
    net = make_net(STEM + conv("b", "a", 4) + NORMALIZED)
    before = net.forward()["b"].copy()
    net.params["scale"][1].data[...] += 2
    np.testing.assert_allclose(net.forward()["b"], before + 2, atol=1e-5)
