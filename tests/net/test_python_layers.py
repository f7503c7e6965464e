"""Users' layer classes, in a net and alone."""

import sys
import textwrap

import numpy as np
import pytest

import caffelite
from caffelite.core import registry
from caffelite.errors import DefinitionError, UsageError
from tests.net.prototxt import conv, inputs, layer, make_net

MODULE = """
import caffe

class Times(caffe.Layer):
    def setup(self, bottom, top):
        self.blobs.add_blob(1)
        self.blobs[0].data[...] = float(self.param_str)
        self.param = self.name = self.random = "the user's own"

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        top[0].data[...] = self.blobs[0].data * bottom[0].data

    def backward(self, top, propagate_down, bottom):
        bottom[0].diff[...] = self.blobs[0].data * top[0].diff

class Positives(caffe.Layer):
    def setup(self, bottom, top):
        top[0].reshape(1, *bottom[0].shape[1:])

    def forward(self, bottom, top):
        rows = bottom[0].data[bottom[0].data[:, 0, 0, 0] > 0]
        top[0].reshape(*rows.shape)
        top[0].data[...] = rows

class Fails(caffe.Layer):
    def forward(self, bottom, top):
        raise KeyError("mine")
"""


@pytest.fixture(autouse=True)
def user_module(tmp_path, monkeypatch):
    (tmp_path / "user_layers.py").write_text(textwrap.dedent(MODULE))
    (tmp_path / "broken_layers.py").write_text("import no_such_dependency")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "_from_users", {})
    yield
    sys.modules.pop("user_layers", None)


def python(name, bottom, module="user_layers", text="3"):
    settings = f'python_param {{ module: "{module}" layer: "{name}" param_str: "{text}" }}'
    return layer("py", "Python", bottom, rest=settings)


def test_a_layer_that_imports_caffe_runs_forward_and_backward():
    net = caffelite.Net("force_backward: true " + inputs("x", 2) + python("Times", "x"), 0)
    assert net.forward(x=[1, 2])["py"].tolist() == [3, 6]
    assert net.backward(py=[1, -1])["x"].tolist() == [3, -3]
    made = net.layers[1]
    assert (made.type, made.phase, str(made.phase), made.param_str_) == ("Python", 0, "TRAIN", "3")
    assert net.params["py"][0].data.tolist() == [3]


def test_layers_after_one_that_reshapes_in_forward_follow_it():
    net = make_net(inputs("x", 4, 2, 5, 5) + python("Positives", "x") + conv("c", "py", 3))
    for signs in ([1, 1, 1, -1], [1, -1, -1, -1], [-1] * 4, [1] * 4):
        y = net.forward(x=np.reshape(signs, (4, 1, 1, 1)))["c"]
        assert y.shape == (signs.count(1), 3, 5, 5)


def test_its_exceptions_reach_the_caller_unchanged():
    with pytest.raises(KeyError, match="mine"):
        caffelite.Net(inputs("x", 2) + python("Fails", "x")).forward()
    with pytest.raises(ModuleNotFoundError, match="no_such_dependency"):
        caffelite.Net(inputs("x", 2) + python("Any", "x", "broken_layers"))


@pytest.mark.parametrize(
    ("name", "module", "message"),
    [("Times", "absent.layers", "PYTHONPATH"), ("Nope", "user_layers", "Nope"), ("A", "", "both")],
)
def test_a_class_that_cannot_be_found(name, module, message):
    with pytest.raises(DefinitionError, match=f'"py".*{message}'):
        caffelite.Net(inputs("x", 2) + python(name, "x", module))


def test_python_layers_can_be_refused_before_any_import(monkeypatch):
    monkeypatch.setenv("CAFFELITE_PYTHON_LAYERS", "0")
    with pytest.raises(DefinitionError, match="CAFFELITE_PYTHON_LAYERS=0"):
        caffelite.Net(inputs("x", 2) + python("Times", "x"))
    assert "user_layers" not in sys.modules


@pytest.mark.parametrize(
    ("kind", "block", "words"),
    [
        ("Wobble", "wobble_param { turns: 2 }", "turns: 2"),
        ("Reorg", "reorg_param { stride: 2 }", "stride: 2"),
    ],
)
def test_a_registered_class_gets_its_parameter_block_as_text(kind, block, words):
    @caffelite.register_layer(kind)
    class Mine(caffelite.Layer):
        def __init__(self):
            self.made = True

    net = caffelite.Net(inputs("x", 2) + layer("w", kind, "x", rest=block))
    assert isinstance(net.layers[1], Mine)
    assert (net.layers[1].param_str.strip(), net.layers[1].type) == (words, kind)
    assert kind in caffelite.layer_type_list()


def test_only_layer_classes_can_be_registered():
    with pytest.raises(UsageError, match="not a subclass"):
        caffelite.register_layer("Mine", dict)


VARIANT = "threshold_param { threshold: 01\n thresold_scale: 2 }"  # As some fork might have it.


@pytest.mark.parametrize("kind", ["Threshold", "MultiBoxLoss"])
def test_a_forks_field_in_a_known_block_is_harmless_in_another_phase(kind):
    text = inputs("x", 1, 2) + layer("l", kind, "x", "y", f"{VARIANT} include {{ phase: TRAIN }}")
    assert caffelite.Net(text, caffelite.TEST).outputs == ["x"]


def test_a_forks_field_in_a_known_block_needs_a_class_and_reaches_it(monkeypatch):
    monkeypatch.setattr(registry, "_from_users", {})
    text = inputs("x", 1, 2) + layer("l", "Threshold", "x", "y", VARIANT)
    message = r'line 3: .*"thresold_scale". Did you mean "threshold".*register_layer\("Threshold"'
    with pytest.raises(DefinitionError, match=message):
        make_net(text)
    caffelite.register_layer("Threshold", type("Mine", (caffelite.Layer,), {}))
    assert make_net(text).layer_dict["l"].param_str == "threshold: 01\n thresold_scale: 2"
