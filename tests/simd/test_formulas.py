"""Element-wise layers on the formula kernel, alone and as epilogues, against numpy's results."""

import numpy as np
import pytest

import caffelite
from tests.conftest import unoptimized
from tests.net.patterns import PROJECT, STEM, WIDE, reference
from tests.net.plans import fused, listing
from tests.net.prototxt import assert_same_values, conv, dense, inputs, layer, make_net

ACTIVATIONS = {
    **dict.fromkeys(["Sigmoid", "TanH", "BNLL", "AbsVal", "Exp", "Mish", "HardSwish"], ""),
    "ELU": "elu_param { alpha: 0.5 }",
    "Swish": "swish_param { beta: 1.5 }",
    "Clip": "clip_param { min: -0.5 max: 0.25 }",
    "Power": "power_param { power: 2 scale: 0.5 shift: 1 }",
}
HEADS = {
    "direct": STEM + conv("c", "x", 21, 1),
    "winograd": inputs("data", 1, 32, 18, 18) + conv("c", "data", 35),
    "depthwise": STEM + conv("c", "x", 8, 3, "group: 8"),
    "inner product": STEM + dense("c", "x", 30),
}


def assert_right(net, text):
    for name, want in reference(text).items():
        assert_same_values(net.blobs[name].data, want, name)


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("kind", ACTIVATIONS)
def test_an_activation_runs_in_the_kernel_before_it(kind, head):
    text = HEADS[head] + layer("y", kind, "c", rest=ACTIVATIONS[kind])
    net = make_net(text)
    assert fused(net) == ["c y"]
    assert_right(net, text)


def test_formulas_run_inside_a_separable_block():
    text = WIDE + conv("wide", "pool", 20, 1) + layer("swish", "Swish", "wide")
    text += conv("each", "swish", 20, 3, "group: 20") + layer("bn", "Sigmoid", "each") + PROJECT
    before = caffelite.get_num_threads()
    caffelite.set_num_threads(1)  # More would not all have rows.
    try:
        net = make_net(text)
        assert fused(net) == ["wide swish each bn narrow"]
        assert_right(net, text)
    finally:
        caffelite.set_num_threads(before)


@pytest.mark.parametrize("kind", ACTIVATIONS)
def test_an_activation_on_its_own_needs_no_numpy(kind):
    text = WIDE + layer("y", kind, "pool", rest=ACTIVATIONS[kind])
    assert any(line.startswith("formula [y]") for line in listing(make_net(text)))


@pytest.mark.parametrize("power", [0, 1, 2, 3, 7, 64, 65, 66, -1, -2, -65, 0.5, -0.5, 2.5])
def test_powers_agree_with_numpy_on_both_sides_of_zero(power):
    x = np.float32([-1.5, -1, -0.7, 0, 0.7, 1, 1.5, np.nan])
    text = inputs("x", len(x)) + layer("y", "Power", "x", rest=f"power_param {{ power: {power} }}")
    got = caffelite.Net(text, caffelite.TEST).forward(x=x)["y"]
    with unoptimized():
        want = caffelite.Net(text, caffelite.TEST).forward(x=x)["y"]
    # Each doubling of the power doubles the error of the factor.
    np.testing.assert_allclose(got, want, rtol=np.finfo(np.float32).eps * (4 + abs(power)))
