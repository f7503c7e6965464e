"""Damaged models through `dnn`, whose reader is lenient and builds its net late."""

from pathlib import Path

import numpy as np
import pytest

import caffelite
from caffelite import dnn
from caffelite.proto.caffe_pb2 import NetParameter
from tests.fuzz.campaign import assert_both_outcomes, every_round
from tests.fuzz.mutations import with_changed_bytes, with_changed_tokens
from tests.fuzz.test_files import replaced, with_changed_fields

NET = """input: "data" input_dim: [1, 2, 5, 5]
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
  convolution_param { num_output: 3 kernel_size: 3 weight_filler { type: "xavier" } } }
layer { name: "norm" type: "BatchNorm" bottom: "conv" top: "conv" }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "fit" type: "InnerProduct" bottom: "conv" top: "fit"
  inner_product_param { num_output: 2 } }"""
FOREIGN_FIELDS = 'layer { name: "prob" type: "Softmax" bottom: "fit" top: "prob" a: 1 b { c: 2 } }'


@pytest.fixture(autouse=True)
def _model(in_tmp_path):
    caffelite.set_random_seed(0)
    caffelite.Net(NET, caffelite.TEST).save("net.caffemodel")
    Path("net.prototxt").write_text(f"{NET}\n{FOREIGN_FIELDS}")


def run(weights="net.caffemodel"):
    net = dnn.readNet(weights, "net.prototxt")
    assert net.getLayerNames() is not None
    net.setInput(np.ones((1, 2, 5, 5), np.float32))
    net.forward()


def definition_trial(rng):
    with replaced("net.prototxt", lambda text: with_changed_tokens(text.decode(), rng)):
        run()


def weights_trial(rng):
    def any_part(message):
        return rng.choice([*message.layer, *(b for layer in message.layer for b in layer.blobs)])

    def change(content):
        if rng.random() < 0.5:
            return with_changed_bytes(content, rng)
        return with_changed_fields(content, NetParameter, rng, any_part)

    with replaced("net.caffemodel", change):
        if rng.random() < 0.5:
            run()
        else:
            dnn.shrinkCaffeModel("net.caffemodel", "half.caffemodel")
            run("half.caffemodel")


@every_round
@pytest.mark.parametrize(("trial", "count"), [(definition_trial, 200), (weights_trial, 100)])
def test_a_damaged_model_runs_or_is_refused(trial, count, round_):
    assert_both_outcomes(f"dnn {trial.__name__}", trial, count, round_)
