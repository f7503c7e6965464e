"""Layers used alone."""

from types import SimpleNamespace

import numpy as np
import pytest

import caffelite
from caffelite import Blob
from caffelite.errors import DefinitionError, UsageError
from caffelite.proto import caffe_pb2
from tests.layer_types.cases.case import blob_of


@pytest.mark.parametrize(
    "definition",
    ['type: "ReLU"', 'layer { type: "ReLU" }', caffe_pb2.LayerParameter(type="ReLU")],
)
def test_a_layer_alone_follows_its_bottom(definition):
    layer, bottom, top = caffelite.create_layer(definition), [blob_of([-1, 2])], [Blob()]
    layer.setup(bottom, top)
    layer.forward(bottom, top)
    assert top[0].data.tolist() == [0, 2]
    bottom[0].reshape(3)
    bottom[0].data[...] = [3, -4, 5]
    layer.forward(bottom, top)
    top[0].diff[...] = 1
    layer.backward(top, [True], bottom)
    assert (top[0].data.tolist(), bottom[0].diff.tolist()) == ([3, 0, 5], [1, 0, 1])


@pytest.mark.parametrize(("phase", "dropped"), [("TRAIN", True), ("TEST", False)])
def test_the_phase_comes_from_the_definition(phase, dropped):
    caffelite.set_random_seed(0)
    layer = caffelite.create_layer(f'type: "Dropout" phase: {phase}')
    bottom, top = [blob_of(np.ones(64))], [Blob()]
    layer.setup(bottom, top)
    layer.forward(bottom, top)
    assert (top[0].data == 0).any() == dropped


def test_a_definition_may_carry_its_weights():
    layer = caffelite.create_layer('type: "Bias" blobs { shape { dim: 2 } data: [1, 2] }')
    bottom, top = [Blob((1, 2))], [Blob()]
    layer.setup(bottom, top)
    layer.forward(bottom, top)
    assert top[0].data.tolist() == [[1, 2]]


def test_parameters_and_tops_take_the_bottoms_dtype():
    class Mine(caffelite.Layer):
        def setup(self, bottom, top):
            self.blobs.add_blob(2)

    for layer in (Mine(), caffelite.create_layer('type: "Bias"')):
        top = [Blob()]
        layer.setup([Blob((1, 2), np.float64)], top)
        assert layer.blobs[0].data.dtype == top[0].data.dtype == np.float64


def test_a_simple_subclass_needs_only_its_cpu_methods():
    class Negate(caffelite.Layer):
        def reshape(self, bottom, top):
            top[0].reshape_like(bottom[0])

        def forward_cpu(self, bottom, top):
            top[0].data[...] = -bottom[0].data

    top = [Blob()]
    Negate().forward([blob_of([1, 2])], top)
    assert top[0].data.tolist() == [-1, -2]


def test_errors_name_the_layer():
    layer = caffelite.create_layer('name: "r" type: "ReLU"')
    with pytest.raises(DefinitionError, match=r'layer "r" \(ReLU\): takes 1 top'):
        layer.setup([Blob()], [])
    with pytest.raises(UsageError, match="2 propagate_down for 1"):
        layer.backward([Blob()], [True, True], [Blob()])


def test_a_layer_alone_refuses_to_run_in_place_if_its_gradient_would_be_wrong():
    blobs = [Blob((2,))]
    with pytest.raises(UsageError, match="not its bottom"):
        caffelite.create_layer('type: "AbsVal"').setup(blobs, blobs)


@pytest.mark.parametrize("method", ["setup", "forward"])
@pytest.mark.parametrize(
    ("bottom", "error", "message"),
    [
        (Blob((1, 2)), UsageError, "bottom must be a list of Blobs, not Blob"),
        ([np.ones((1, 2))], UsageError, r"bottom\[0\] must be a Blob, not ndarray"),
        ([], DefinitionError, "takes 1 bottom"),
    ],
)
def test_a_layer_alone_refuses_anything_but_its_blobs(method, bottom, error, message):
    layer = caffelite.create_layer('type: "PReLU"')
    layer.setup([Blob((1, 2))], [Blob()])
    with pytest.raises(error, match=message):
        getattr(layer, method)(bottom, [Blob()])


def test_a_pass_before_setup_is_refused():
    with pytest.raises(UsageError, match="PReLU layer: call setup"):
        caffelite.create_layer('type: "PReLU"').forward([Blob((1, 2))], [Blob()])


def test_a_subclass_may_take_the_name_param_and_leave_out_reshape():
    class Mine(caffelite.Layer):
        def setup(self, bottom, top):
            self.param = {"size": 3}
            top[0].reshape(self.param["size"])

    layer, top = Mine(), [Blob()]
    layer.setup([], top)
    layer.reshape([], top)
    assert top[0].shape == (3,)


def test_a_python_layers_own_setup_takes_stand_ins_for_blobs():
    class Mine(caffelite.Layer):
        def setup(self, bottom, top):
            top[0].size = 3

    top = [SimpleNamespace()]
    Mine().setup(None, top)
    assert top[0].size == 3
