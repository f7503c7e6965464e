"""Layer classes in OpenCV's style, under both libraries."""

import cv2
import numpy as np
import pytest

import caffelite
from caffelite import dnn
from caffelite.core import registry
from caffelite.dnn.opencv import displaced
from caffelite.errors import DefinitionError, ShapeError
from tests.dnn.pairs import CONV, assert_same_output, both_with, noise
from tests.small_nets import inputs, layer

CROPPING = inputs(x=(1, 2, 6, 6)) + layer("Pooling", "x", "small", "pooling_param{kernel_size:3}")
CROPPING += layer("Crop", "x small", "y")


class CentreCrop:
    def __init__(self, params, blobs):
        pass

    def getMemoryShapes(self, inputs):
        self.margin = (inputs[0][2] - inputs[1][2]) // 2
        return [[*inputs[0][:2], *inputs[1][2:]]]

    def forward(self, inputs):
        return [inputs[0][:, :, self.margin : -self.margin, self.margin : -self.margin]]


@pytest.fixture
def register(monkeypatch):
    monkeypatch.setattr(registry, "_from_users", {})
    types = []

    def register(type_name, layer_class):
        types.append(type_name)
        dnn.registerLayer(type_name, layer_class)
        cv2.dnn_registerLayer(type_name, layer_class)

    yield register
    for type_name in types:
        dnn.unregisterLayer(type_name)
        cv2.dnn_unregisterLayer(type_name)


@pytest.mark.parametrize("after_reading", [False, True])
def test_a_script_gets_its_own_crop(after_reading, register, caplog):
    nets = both_with(CROPPING) if after_reading else None
    register("Crop", CentreCrop)
    nets = nets or both_with(CROPPING)
    for size in (6, 9):
        assert_same_output(nets, image := noise(1, 2, size, size))
        np.testing.assert_array_equal(nets[0].forward(), image[..., 1:-1, 1:-1])
    assert nets[0].getLayer("y").type == "Crop"
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize("registers", [False, True])
def test_heds_crop_is_in_doubt_only_if_the_script_brings_none(registers, register, caplog):
    wide = layer("Convolution", "x", "wide", CONV.replace("}", "pad: 3 }"))
    text = inputs(x=(1, 4, 6, 6)) + wide + layer("Crop", "wide x", "y")
    net = dnn.readNetFromCaffe(text.encode())
    if registers:
        register("Crop", CentreCrop)
    net.setInput(noise(1, 4, 6, 6))
    net.forward()
    assert caplog.text.count("CAFFELITE_FORK") == (not registers)


def test_a_new_type_may_be_registered_after_reading_only_inside_opencv(register, monkeypatch):
    text = CROPPING.replace('"Crop"', '"Centre"')
    with pytest.raises(DefinitionError, match=r"dnn\.registerLayer before reading"):
        dnn.readNetFromCaffe(text.encode())
    monkeypatch.setitem(displaced, "readNet", cv2.dnn.readNet)  # As install_into_opencv does.
    nets = both_with(text)
    register("Centre", CentreCrop)
    assert_same_output(nets, noise(1, 2, 6, 6))


def test_pycaffes_nets_and_later_ones_keep_the_built_in_layer(register):
    register("Crop", CentreCrop)
    image = noise(1, 2, 6, 6)
    corner = image[..., :4, :4]
    np.testing.assert_array_equal(caffelite.Net(CROPPING).forward(x=image)["y"], corner)
    dnn.unregisterLayer("Crop")
    net = dnn.readNetFromCaffe(CROPPING.encode())
    net.setInput(image)
    np.testing.assert_array_equal(net.forward(), corner)


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ("crop_param { axis: 1 offset: 3 offset: 4 }", "axis offset"),
        ("pooling_param { pool: AVE global_pooling: true }", "pool global_pooling"),
        (
            "relu_param { negative_slope: 0.1 } reshape_param { shape { dim: 7 } }",
            "negative_slope dim",
        ),
        ('python_param { module: "m" layer: "l" param_str: "a: 1" }', "module layer param_str"),
        ("gain_param { gain: 2.5 inner { kind: FAST } }", "gain kind"),
        ("crop_param { offset: 3 margin: 4 }", "offset margin"),
    ],
)
def test_a_class_gets_the_settings_and_weights_that_opencv_gives(settings, names, register):
    seen = []

    class Gain:
        def __init__(self, params, blobs):
            seen.append({name: params[name] for name in names.split()})
            self.gain, self.offset = blobs

        def getMemoryShapes(self, inputs):
            return [inputs[0], [inputs[0][1], inputs[0][0]]]

        def forward(self, inputs):
            return [inputs[0] * self.gain, inputs[0].T + self.offset]

    text = inputs(x=(2, 3)) + layer("Gain", "x", "x turned", settings, name="gain")
    register("Gain", Gain)
    nets = both_with(text + layer("TanH", "turned", "y"), gain=[noise(1, 3), noise(3)])
    assert_same_output(nets, noise(2, 3))
    assert seen[0] == seen[-1] and len(seen) == 2


@pytest.mark.parametrize(
    ("result", "message"), [(None, "a list of 1 item"), ([np.ones(3)], r"\(3,\).*\(1, 2, 4, 4\)")]
)
def test_a_wrong_result_names_the_layer(result, message, register):
    register("Crop", type("Wrong", (CentreCrop,), {"forward": lambda self, inputs: result}))
    net = dnn.readNetFromCaffe(CROPPING.encode())
    net.setInput(noise(1, 2, 6, 6))
    with pytest.raises(ShapeError, match=f'layer "y".*{message}'):
        net.forward()
