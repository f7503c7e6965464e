"""Running in place changes no result: each net is compared with its out-of-place twin."""

import itertools

import numpy as np
import pytest

import caffelite
from caffelite.errors import DefinitionError, ShapeError
from tests.net.prototxt import assert_same_values, conv, dense, inputs, layer, make_net

STEM = "force_backward: true\n" + inputs("data", 2, 4, 3, 3) + conv("x", "data", 4)
SAME_SHAPE = {
    "AbsVal": "",
    "BatchNorm": "",
    "Bias": "",
    "BNLL": "",
    "Clip": "clip_param { min: -0.5 max: 0.5 }",
    "Convolution": "convolution_param { num_output: 4 kernel_size: 3 pad: 1 }",
    "Dropout": "",
    "ELU": "",
    "Exp": "exp_param { scale: 0.2 }",
    "LRN": "lrn_param { local_size: 3 }",
    "MVN": "",
    "Power": "power_param { power: 2 scale: 0.5 shift: 1 }",
    "PReLU": "",
    "ReLU": "relu_param { negative_slope: 0.1 }",
    "Scale": "scale_param { bias_term: true }",
    "Sigmoid": "",
    "Softmax": "",
    "Swish": "",
    "TanH": "",
}


def results(text, output):
    """The output, and the gradients of the input and of all parameters, over two passes."""
    caffelite.set_random_seed(1)
    net = make_net(text, caffelite.TRAIN)
    for _ in range(2):
        y = net.forward(blobs=[output])[output].copy()
        diffs = {k: np.random.default_rng(2).normal(size=net.blobs[k].shape) for k in net.outputs}
        dx = net.backward(**diffs)["data"]
    params = [blob.diff.ravel() for blobs in net.params.values() for blob in blobs]
    return y, dx, np.concatenate(params)


def assert_same_results(text, output, twin_text, twin_output):
    for got, want in zip(results(text, output), results(twin_text, twin_output), strict=True):
        assert_same_values(got, want, tolerance=1e-3)  # Normalising twice magnifies rounding.


@pytest.mark.parametrize("first", SAME_SHAPE)
def test_any_pair_of_layers_in_place(first):
    for second, first_top in itertools.product(SAME_SHAPE, ["x", "y"]):
        text = STEM + layer("a", first, "x", first_top, SAME_SHAPE[first])
        text += layer("b", second, first_top, first_top, SAME_SHAPE[second])
        twin = STEM + layer("a", first, "x", "y", SAME_SHAPE[first])
        twin += layer("b", second, "y", "z", SAME_SHAPE[second])
        assert_same_results(text, first_top, twin, "z")


def test_eltwise_in_place_keeps_its_first_operand():
    text = STEM + conv("other", "data", 4)
    assert_same_results(
        text + layer("e", "Eltwise", "x other", "x"),
        "x",
        text + layer("e", "Eltwise", "x other"),
        "e",
    )


def test_in_place_through_a_view_spoils_neither_the_producer_nor_a_sibling():
    def text(top):
        return (
            STEM
            + layer("s", "Sigmoid", "x")
            + layer("flat", "Flatten", "s")
            + layer("square", "Power", "flat", top, "power_param { power: 2 }")
            + dense("sibling", "s", 36)
            + layer("sum", "Eltwise", f"{top} sibling")
        )

    assert_same_results(text("flat"), "sum", text("squared"), "sum")


def test_a_layer_that_changes_shape_is_refused_in_place():
    with pytest.raises(ShapeError, match=r'"fc".*in place.*\(2, 4, 3, 3\) into \(2, 5\)'):
        caffelite.Net(STEM + dense("fc", "x", 5, top="x"), caffelite.TEST)


def test_in_place_beside_another_reader_is_refused():
    text = STEM + layer("t", "TanH", "x") + layer("relu", "ReLU", "x", "x")
    with pytest.raises(DefinitionError, match=r'"relu".*only reader'):
        caffelite.Net(text, caffelite.TEST)
