"""State rules, splits, loss weights, shared parameters, and which gradients flow."""

import logging

import numpy as np
import pytest

import caffelite
from caffelite.errors import DefinitionError, ShapeError
from tests.net.prototxt import assert_same_values, dense, inputs, layer, make_net

DATA = inputs("data", 2, 3)
TARGET = inputs("target", 2, 4)


@pytest.mark.parametrize(
    ("rules", "state", "included"),
    [
        ("include { phase: TRAIN }", {"phase": caffelite.TEST}, False),
        ("include { phase: TRAIN } include { phase: TEST }", {}, True),
        ("exclude { phase: TEST }", {}, False),
        ("include { min_level: 1 max_level: 2 }", {"level": 2}, True),
        ("include { min_level: 1 max_level: 2 }", {"level": 3}, False),
        ('include { stage: "a" stage: "b" }', {"stages": ["a"]}, False),
        ('include { stage: "a" stage: "b" }', {"stages": ["b", "a"]}, True),
        ('include { not_stage: "deploy" }', {"stages": "deploy"}, False),
    ],
)
def test_state_rules(rules, state, included):
    net = caffelite.Net(DATA + layer("r", "ReLU", "data", rest=rules), **state)
    assert ("r" in net.layer_dict) == included


def test_splits_have_caffes_names():
    text = DATA + layer("r", "ReLU", "data", "data") + layer("b", "TanH", "data")
    net = caffelite.Net(text + layer("a", "Sigmoid", "data"), caffelite.TEST)
    assert list(net.layer_dict) == ["data", "r", "data_r_0_split", "b", "a"]
    assert list(net.blobs) == ["data", "data_r_0_split_0", "data_r_0_split_1", "b", "a"]
    assert net.bottom_names["a"] == ["data_r_0_split_1"]
    assert (net.inputs, net.outputs) == (["data"], ["a", "b"])


def test_a_weighted_top_that_is_also_read_counts_once():
    text = DATA + TARGET + dense("fc", "data", 4)
    text += layer("loss", "EuclideanLoss", "fc target", rest="loss_weight: 3")
    net = make_net(text + layer("shown", "Power", "loss"))
    total = net._forward(0, len(net.layers) - 1)
    assert total == pytest.approx(3 * net.blobs["loss"].data)
    assert net.blob_loss_weights["loss_loss_0_split_0"] == 3


def test_a_loss_without_a_top_gets_one_that_is_no_output():
    net = make_net(DATA + layer("l", "EuclideanLoss", "data data", ""))
    assert (list(net.blobs)[-1], net.outputs) == ("(automatic)", [])


def test_a_loss_weight_on_an_in_place_layer_survives_backward():
    text = DATA + dense("fc", "data", 4) + layer("t", "TanH", "fc", "fc", "loss_weight: 2")
    net = make_net(text)
    for _ in range(2):
        net.clear_param_diffs()
        y = net.forward()["fc"]
        net.backward()
        assert_same_values(net.params["fc"][1].diff, (2 * (1 - y**2)).sum(axis=0))


def gradient_reaches(fc1="", fc2="", loss="", head=""):
    text = head + DATA + TARGET + dense("fc1", "data", 4, fc1) + dense("fc2", "fc1", 4, fc2)
    net = make_net(text + layer("loss", "EuclideanLoss", "fc2 target", rest=loss))
    net.forward()
    net.backward()
    diffs = {name: blobs[0].diff for name, blobs in net.params.items()}
    return {name for name, diff in (diffs | {"data": net.blobs["data"].diff}).items() if diff.any()}


FROZEN = "param { lr_mult: 0 } param { lr_mult: 0 }"


@pytest.mark.parametrize(
    ("settings", "reached"),
    [
        ({}, {"fc1", "fc2"}),
        ({"fc1": FROZEN}, {"fc2"}),
        ({"fc2": FROZEN}, {"fc1"}),
        ({"fc2": "propagate_down: false"}, {"fc2"}),
        ({"loss": "loss_weight: 0"}, set()),
        ({"fc1": FROZEN, "head": "force_backward: true\n"}, {"data", "fc1", "fc2"}),
    ],
)
def test_which_gradients_are_computed(settings, reached):
    assert gradient_reaches(**settings) == reached


def test_shared_parameters_sum_their_gradients():
    def gradients(first, second):
        text = DATA + dense("a", "data", 3, first) + dense("b", "a", 3, f"{second} loss_weight: 1")
        net = make_net(text)
        net.params["a"][0].data[...] = net.params["b"][0].data[...] = np.arange(9).reshape(3, 3)
        net.forward()
        net.backward()
        return net.params["a"][0].diff, net.params["b"][0].diff

    shared, _ = gradients('param { name: "w" }', 'param { name: "w" }')
    assert_same_values(shared, sum(gradients("", "")))


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (dense("fc", "dta", 2), DefinitionError, r'"fc".*"dta".*Did you mean "data"'),
        (layer("x", "Relu6x", "data"), DefinitionError, r'"x".*Did you mean.*ReLU.*register_layer'),
        (layer("r", "ReLU", "data data"), DefinitionError, r'"r".*1 bottom.*has 2'),
        (layer("r", "ReLU", "data", rest="rleu_param {}"), DefinitionError, r"line 2.*relu_param"),
        (dense("fc", "data", 2, "include {} exclude {}"), DefinitionError, "include and exclude"),
        (dense("fc", "data", 2, "loss_weight: [1, 2]"), DefinitionError, "2 loss_weight for 1"),
        (dense("fc", "data", 2, "propagate_down: [1, 0]"), DefinitionError, "2 propagate_down"),
        (dense("fc", "data", 2, "param { lr_mult: nan }"), DefinitionError, "finite, not nan"),
        (dense("fc", "data", 2, "param {} " * 3), DefinitionError, "3 param blocks but 2"),
        (dense("fc", "data", 2) + dense("b", "data", 2, top="fc"), DefinitionError, "exists"),
        (
            dense("a", "data", 2, 'param { name: "w" }')
            + dense("b", "a", 2, 'param { name: "w" }'),
            ShapeError,
            r'"b".*"w".*\(2, 2\).*\(2, 3\).*"a"',
        ),
        (
            dense("a", "data", 3, 'param { name: "w" lr_mult: 1 }')
            + dense("b", "a", 3, 'param { name: "w" lr_mult: 2 }'),
            DefinitionError,
            "lr_mult 2 here, but 1",
        ),
    ],
)
def test_a_bad_net_names_file_line_and_layer(tmp_path, text, error, message):
    (tmp_path / "bad.prototxt").write_text(DATA + text)
    with pytest.raises(error, match=rf"bad\.prototxt:\d.*{message}"):
        caffelite.Net(tmp_path / "bad.prototxt", caffelite.TEST)


def test_two_layers_with_weights_under_one_name_are_a_warning(caplog):
    with caplog.at_level(logging.WARNING):
        caffelite.Net(DATA + dense("fc", "data", 2) + dense("fc", "fc", 2, top="y"))
    assert '2 layers with parameters are called "fc"' in caplog.text
