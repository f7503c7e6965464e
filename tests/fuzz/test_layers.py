"""Every layer type, with extreme settings, shapes and values, in a net and alone."""

import contextlib

import numpy as np
import pytest

import caffelite
from caffelite import CaffeliteError, create_layer
from caffelite.core.registry import built_in_factories
from caffelite.proto.applicability import blocks_read_by
from caffelite.proto.caffe_pb2 import NetParameter
from caffelite.proto.definitions import load_layer, load_net
from tests.conftest import unoptimized
from tests.fuzz import mutations
from tests.fuzz.campaign import every_round, run_trials
from tests.fuzz.feeds import FEEDS
from tests.fuzz.samples import SAMPLES
from tests.fuzz.scripts import OddScript, any_kernels, assert_alike
from tests.layer_types.alone import Alone


class Draw:
    """A sample of a layer type with some of its settings, blobs and shapes changed."""

    def __init__(self, type, rng):
        self.rng, case = rng, rng.choice(SAMPLES[type])
        self.param, self.tops = load_layer(case.definition), case.tops
        self.arrays = [blob.data for blob in case.inputs(np.float32)]
        if blocks := blocks_read_by(type, create_layer(case.definition).reads_settings):
            for _ in range(rng.choice([0, 1, 1, 2, 3])):
                mutations.change_field(getattr(self.param, rng.choice(blocks)), rng)
        for block in self.param.unknown_block:  # The settings of a type from OpenCV.
            if rng.random() < 0.5:
                block.text = mutations.with_changed_numbers(block.text, rng)
        self.param.phase = rng.choice([0, 1])
        self._change_blob_counts()
        self._change_shapes()

    def __str__(self):
        return f"{self.param}bottoms {[array.shape for array in self.arrays]}, {self.tops} tops"

    def _change_blob_counts(self):
        if self.rng.random() < 0.05:
            self.tops = self.rng.randrange(4)
        if self.arrays and self.rng.random() < 0.05:
            self.arrays = self.rng.choices(self.arrays, k=self.rng.randrange(5))

    def _change_shapes(self):
        rng, shapes = self.rng, [array.shape for array in self.arrays]
        if rng.random() < 0.4:
            shapes = mutations.shapes_changed_alike(shapes, rng)
        if shapes and rng.random() < 0.2:
            old = rng.choice(shapes)
            new = mutations.changed_shape(old, rng)
            shapes = [new if shape == old and rng.random() < 0.8 else shape for shape in shapes]
        self.arrays = list(map(np.resize, self.arrays, shapes))

    def definition(self):
        """A net of inputs, the layer, and sometimes neighbours that change its kernel."""
        net, rng = NetParameter(force_backward=True), self.rng
        names = [f"x{index}" for index in range(len(self.arrays))]
        for name, array in zip(names, self.arrays, strict=True):
            layer = net.layer.add(name=name, type="Input", top=[name])
            layer.input_param.shape.add(dim=array.shape)
            if array.ndim > 2 and rng.random() < 0.3:  # It leaves the values channels-last.
                net.layer.add(name=f"{name}_by_1", type="Scale", bottom=[name], top=[name])
        tops = [f"y{index}" for index in range(self.tops)]
        if tops and names and rng.random() < 0.15:
            tops[0] = names[0]
        settings = self.param.SerializePartialToString()  # Required fields may be missing.
        net.layer.add(name="it", bottom=names, top=tops).MergeFromString(settings)
        if tops and rng.random() < 0.3:
            net.layer.add(name="after", type="ReLU", bottom=tops[:1], top=tops[:1])
        return net

    def net(self, definition, dtype=np.float32):
        caffelite.set_random_seed(0)
        return self.filled(caffelite.Net(definition, caffelite.TRAIN, dtype=dtype))

    def filled(self, net):
        for name, array in zip(net.inputs, self.arrays, strict=False):
            net.blobs[name].reshape(array.shape)
            net.blobs[name].data[...] = array
        for blob in net.layer_dict["it"].blobs:
            blob.data[...] = np.random.default_rng(0).uniform(0.1, 1, blob.shape)
        return net


def odd_calls_in_a_net(draw, rng):
    net = draw.net(draw.definition(), rng.choice([np.float32] * 4 + [np.float64]))
    OddScript(net, rng).run()


def odd_calls_alone(draw, rng):
    alone = Alone(draw.param, *draw.arrays, tops=draw.tops)
    layer, bottom, top = alone.layer, alone.bottom, alone.top
    for _ in range(8):
        blob = rng.choice([*bottom, *top, *layer.blobs, caffelite.Blob()])
        wanted = [rng.random() < 0.7 for _ in bottom]
        with contextlib.suppress(CaffeliteError):
            match rng.randrange(6):
                case 0 | 1:
                    layer.forward(bottom, top)
                case 2 | 3:
                    layer.backward(top, wanted, bottom)
                case 4:
                    blob.reshape(mutations.changed_shape(blob.shape, rng))
                case 5:
                    mutations.spoil(blob.data, rng)


def both_kinds_of_kernel_agree(draw, rng):
    definition = draw.definition()
    got = results_of(draw.net(definition))
    with unoptimized():
        assert_same_results(got, results_of(draw.net(definition)))


def a_reshaped_net_agrees_with_a_new_one(draw, rng):
    definition = draw.definition()
    want = results_of(draw.net(definition))
    inputs = [layer.input_param.shape[0] for layer in definition.layer if layer.name[1:].isdigit()]
    others = mutations.shapes_changed_alike([tuple(shape.dim) for shape in inputs], rng)
    for shape, other in zip(inputs, others, strict=True):
        shape.dim[:] = other
    caffelite.set_random_seed(0)
    net = caffelite.Net(definition, caffelite.TRAIN)
    layer = net.layer_dict["it"]
    position, state = layer.random_stream.position, layer.snapshot_state()
    results_of(net)
    net.clear_param_diffs()
    layer.random_stream.position = position
    layer.restore_state(state)  # A recurrent layer carries its hidden state to the next pass.
    assert_same_results(results_of(draw.filled(net)), want)


def assert_same_results(got, want):
    for name in want:
        assert_alike(got[name], want[name], name)


def results_of(net):
    results = {name: values.copy() for name, values in net.forward().items()}
    for name in net.outputs:
        net.blobs[name].diff[...] = np.random.default_rng(1).normal(size=results[name].shape)
    results |= {f"diff of {name}": diff for name, diff in net.backward().items()}
    learned = enumerate(net.layer_dict["it"].blobs)
    return results | {f"diff of parameter {index}": blob.diff for index, blob in learned}


USES = [odd_calls_in_a_net] * 2
USES += [odd_calls_alone, both_kinds_of_kernel_agree, a_reshaped_net_agrees_with_a_new_one]


def trial(type, rng):
    draw = Draw(type, rng)
    use = rng.choice(USES)
    print(use.__name__, draw, sep="\n")  # Shown on failure.
    with any_kernels(rng):
        use(draw, rng)


def test_every_layer_type_is_fuzzed():
    fed = {layer.type for text in FEEDS.values() for layer in load_net(text).param.layer}
    assert built_in_factories().keys() - SAMPLES.keys() - fed == {"Python"}


@every_round
@pytest.mark.parametrize("type", sorted(SAMPLES))
def test_a_layer_gives_a_result_or_one_of_our_errors(type, round_):
    count = 20 + 3 * len(SAMPLES[type])
    assert run_trials(type, lambda rng: trial(type, rng), count, round_)["ran"]
