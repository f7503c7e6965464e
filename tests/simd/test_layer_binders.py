"""Nets on the channels-last kernels, against the same nets on the general ones."""

import numpy as np
import pytest

import caffelite
from caffelite.core import storage
from caffelite.net.net import engine_of
from tests.conftest import unoptimized
from tests.net.prototxt import assert_same_values, conv, dense, inputs, layer, make_net

STEM = inputs("data", 3, 4, 6, 7) + conv("x", "data", 11)
OTHER = conv("other", "data", 11, 1)
GATES = dense("gates", "data", 11)
BIAS = "scale_param { bias_term: true }"
FROZEN = "param { lr_mult: 0 }"
GLOBAL = "batch_norm_param { use_global_stats: true }"


def alone(kind, rest="", bottoms="x"):
    return layer("y", kind, bottoms, rest=rest)


def after(kind, rest="", blob="y", also=""):
    return layer(f"{kind}_{blob}", kind, f"{blob} {also}", blob, rest)


def pool(settings):
    return alone("Pooling", f"pooling_param {{ {settings} }}")


def eltwise(settings):
    return OTHER + alone("Eltwise", f"eltwise_param {{ {settings} }}", "x other")


COPY = conv("y", "x", 11, 1)
NORMALIZED = COPY + after("BatchNorm")
BODIES = {
    "relu": alone("ReLU", "relu_param { negative_slope: 0.1 }"),
    "relu6": alone("ReLU6"),
    "sigmoid in place": COPY + after("Sigmoid"),
    "clip from zero": COPY + after("Clip", "clip_param { min: 0 max: 0.5 }"),
    "swish": alone("Swish"),
    "prelu": alone("PReLU"),
    "shared prelu in place": COPY + after("PReLU", "prelu_param { channel_shared: true }"),
    "scale": alone("Scale", BIAS),
    "scale, relu in place": COPY + after("Scale", BIAS) + after("ReLU"),
    "frozen scale": alone("Scale", BIAS + FROZEN),
    "bias": alone("Bias") + after("ReLU"),
    "bias in place": COPY + after("Bias"),
    "channel gate": GATES + alone("Scale", "scale_param { axis: 0 }", "x gates") + after("ReLU"),
    "axpy": GATES + OTHER + alone("Axpy", bottoms="gates x other") + after("ReLU"),
    "gate in place": GATES + COPY + after("Scale", "scale_param { axis: 0 }", also="gates"),
    "batch norm": alone("BatchNorm"),
    "batch norm beside its bottom": alone("BatchNorm") + after("Scale", BIAS) + after("ReLU"),
    "batch norm, relu": NORMALIZED + after("ReLU"),
    "batch norm, scale": NORMALIZED + after("Scale"),
    "batch norm, scale, relu": NORMALIZED + after("Scale", BIAS) + after("ReLU"),
    "batch norm, scale, prelu": NORMALIZED + after("Scale", BIAS) + after("PReLU"),
    "batch norm, frozen scale": NORMALIZED + after("Scale", BIAS + FROZEN) + after("ReLU"),
    "batch norm, frozen bias": NORMALIZED + after("Scale", BIAS + "param {} " + FROZEN),
    "batch norm, residual": OTHER + NORMALIZED + after("Scale") + after("Eltwise", also="other"),
    "stored statistics": alone("BatchNorm", GLOBAL) + after("Scale", BIAS) + after("ReLU"),
    "sum": eltwise("coeff: 2 coeff: -1") + after("ReLU"),
    "plain sum": eltwise("") + after("ReLU"),
    "product": eltwise("operation: PROD"),
    "maximum": eltwise("operation: MAX"),
    "max pooling": pool("kernel_size: 3 stride: 2 pad: 1"),
    "average pooling": pool("pool: AVE kernel_h: 3 kernel_w: 2 stride: 2"),
    "lrn": alone("LRN"),
    "lrn within": alone("LRN", "lrn_param { norm_region: WITHIN_CHANNEL local_size: 3 }"),
    "dropout": alone("Dropout"),
    "softmax": alone("Softmax"),
    **{
        f"slice on axis {axis}": layer(
            "cut", "Slice", "x", "a b", f"slice_param {{ axis: {axis} slice_point: 1 }}"
        )
        + alone("Concat", f"concat_param {{ axis: {axis} }}", "b a")
        for axis in range(4)
    },
    "crop": layer("small", "Pooling", "x", rest="pooling_param { kernel_size: 3 }")
    + alone("Crop", "crop_param { offset: 1 }", "x small"),
    "shuffle": conv("even", "x", 38, 1)
    + alone("ShuffleChannel", "shuffle_channel_param { group: 2 }", "even"),
    "flip": alone("Reverse", "reverse_param { axis: 3 }"),
    "writing into a concat": layer("a", "LRN", "x")
    + layer("b", "Pooling", "x", rest="pooling_param { kernel_size: 3 pad: 1 }")
    + layer("c", "PReLU", "x")
    + layer("d", "Eltwise", "x x")
    + layer("e", "Scale", "x")
    + alone("Concat", bottoms="a b x c d e"),
}


def build(body, phase):
    caffelite.set_random_seed(1)
    head = layer(
        "out", "Convolution", "y", rest="convolution_param { num_output: 1 kernel_size: 1 }"
    )
    loss = layer("loss", "EuclideanLoss", "out zeros") if phase == caffelite.TRAIN else ""
    zeros = layer("zeros", "Power", "out", rest="power_param { scale: 0 }") if loss else ""
    return make_net(STEM + body + head + zeros + loss, phase)


def train(net, **limits):
    for _ in range(2):  # Gradients of parameters accumulate, and statistics move.
        net.forward()
        net.backward(**limits)


def assert_same_state(net, reference):
    for name, blob in net.blobs.items():
        assert_same_values(blob.data, reference.blobs[name].data, name)
        assert_same_values(blob.diff, reference.blobs[name].diff, f"diff of {name}")
    for name, params in net.params.items():
        # Beside the largest of a layer's gradients: a bias below a BatchNorm has only noise.
        for part in ("data", "diff"):
            got, want = (
                np.concatenate([getattr(blob, part).ravel() for blob in blobs])
                for blobs in (params, reference.params[name])
            )
            assert_same_values(got, want, f"{part} of the parameters of {name}")


def compare(body, phase, script):
    net = build(body, phase)
    script(net)
    with unoptimized():
        reference = build(body, phase)
        script(reference)
    assert_same_state(net, reference)


@pytest.mark.parametrize("name", BODIES)
def test_training_agrees_with_the_general_kernels(name):
    compare(BODIES[name], caffelite.TRAIN, train)


@pytest.mark.parametrize("name", BODIES)
def test_inference_agrees_with_the_general_kernels(name):
    compare(BODIES[name], caffelite.TEST, lambda net: net.forward())


@pytest.mark.parametrize("name", BODIES)
@pytest.mark.parametrize("phase", [caffelite.TRAIN, caffelite.TEST])
def test_a_pass_changes_no_layout(monkeypatch, name, phase):
    net, transposed = build(BODIES[name], phase), []
    run = train if phase == caffelite.TRAIN else caffelite.Net.forward
    run(net)
    monkeypatch.setattr(storage.Storage, "_swap", lambda _, copy, *forms: transposed.append(copy))
    run(net)
    assert transposed == []


@pytest.mark.parametrize("again", [None, "BatchNorm_y", "Scale_y"])
def test_layers_of_a_fused_batch_norm_can_still_run_one_by_one(again):
    def script(net):
        net.forward()
        if again:
            net.forward(start=again, end=again)
        net.backward(end="ReLU_y")
        net.backward(start="Scale_y")

    compare(BODIES["batch norm, scale, relu"], caffelite.TRAIN, script)


def test_batch_norm_scale_and_relu_are_one_kernel_each_way():
    net = build(BODIES["batch norm, scale, relu"], caffelite.TRAIN)
    train(net)
    times = {time.node.name: time for time in engine_of(net).profile(1, backward=True)}
    kernels = [
        (times[name].forward_kernel, times[name].backward_kernel)
        for name in ("BatchNorm_y", "Scale_y", "ReLU_y")
    ]
    assert kernels == [("batch norm",) * 2, *[("in BatchNorm_y",) * 2] * 2]


def test_batch_statistics_without_backward_are_learned_once_per_pass():
    batch = "batch_norm_param { use_global_stats: false }"
    body = layer("z", "BatchNorm", "x", rest=batch) + alone("Scale", bottoms="z")
    compare(body, caffelite.TEST, lambda net: net.forward())


@pytest.mark.parametrize("phase", [caffelite.TRAIN, caffelite.TEST])
@pytest.mark.parametrize("transpose", ["true", "false"])
@pytest.mark.parametrize(
    ("shape", "outputs", "axis"),
    [((700, 10), 40, 1), ((2, 300), 1, 1), ((3, 5, 4, 6), 33, 1), ((9, 80, 7), 20, 2)],
    ids=["few inputs", "one output", "image", "last axis"],
)
def test_inner_products_agree_with_the_general_kernel(shape, outputs, axis, transpose, phase):
    settings = f"num_output: {outputs} axis: {axis} transpose: {transpose}"
    text = f"force_backward: {str(phase == caffelite.TRAIN).lower()}\n" + inputs("x", *shape)
    text += layer("y", "InnerProduct", "x", rest=f"inner_product_param {{ {settings} }}")
    text += after("PReLU")

    def run():
        net = make_net(text, phase)
        net.forward()
        if phase == caffelite.TRAIN:
            net.backward(y=net.blobs["y"].data.copy())
        return net

    net = run()
    with unoptimized():
        assert_same_state(net, run())


@pytest.mark.parametrize("phase", [caffelite.TRAIN, caffelite.TEST])
@pytest.mark.parametrize(("steps", "streams", "features"), [(2, 1, 200), (9, 14, 5)])
def test_an_lstm_agrees_with_the_general_kernel(steps, streams, features, phase):
    """With many rows of few features, the input's weights are packed."""
    text = "force_backward: true " * (phase == caffelite.TRAIN)
    text += inputs("x", steps, streams, features) + inputs("cont", steps, streams)
    text += inputs("static", streams, 3)
    text += alone("LSTM", "recurrent_param { num_output: 19 }", "x cont static")

    def after_two_passes():
        net = make_net(text, phase)
        net.blobs["cont"].data[...] = net.blobs["cont"].data > -1
        for _ in range(2):  # The state is carried over, and the parameters change.
            y = net.forward()["y"]
            if phase == caffelite.TRAIN:
                net.backward(y=y.copy())
            for blob in net.params["y"]:
                blob.data[...] *= 0.5
        return net

    net = after_two_passes()
    with unoptimized():
        assert_same_state(net, after_two_passes())
