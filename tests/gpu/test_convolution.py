"""Convolution and Deconvolution in GPU mode: through both APIs, both groupings, and no cuDNN."""

import itertools

import numpy as np
import pytest

import caffelite
import cudnn_ctypes
from caffelite import GradientChecker
from tests.gpu.helpers import assert_agrees_with_cpu, assert_same, both_dtypes, kernels_of, on_cpu
from tests.layer_types.alone import Alone
from tests.layer_types.cases import Case


@pytest.fixture(params=["graph", "legacy", "streams", "no cudnn"])
def engine(request):
    """The setting that goes with each way of running."""
    if request.param == "no cudnn":
        return "engine: CAFFE"
    caffelite.set_gpu_options(cudnn=request.param)
    return ""


def case(settings, *shapes, kind="Convolution"):
    settings = f"convolution_param {{ {settings} }}"
    return Case(kind, settings, list(shapes), None, tops=len(shapes))


def alone(settings, x, dtype=np.float32):
    return Alone(f'type: "Convolution" convolution_param {{ {settings} }}', x, dtype=dtype)


def correlate(x, w, bias, stride, group):
    """The definition, one output at a time."""
    (outputs, depth, height, width), per_group = w.shape, len(w) // group
    rows, columns = (x.shape[2] - height) // stride + 1, (x.shape[3] - width) // stride + 1
    y = np.empty((len(x), outputs, rows, columns))
    for n, o, i, j in np.ndindex(y.shape):
        c, top, left = o // per_group * depth, i * stride, j * stride
        patch = x[n, c : c + depth, top : top + height, left : left + width]
        y[n, o, i, j] = (patch * w[o].astype(float)).sum() + bias[o]
    return y


SIMPLE = "kernel_size: 3 stride: 2"
SHAPE = (2, 3, 6, 4)
GEOMETRIES = {
    "two bottoms": (f"num_output: 4 {SIMPLE}", SHAPE, SHAPE),
    "groups": ("num_output: 6 group: 2 kernel_h: 3 kernel_w: 2 pad: 1", (2, 4, 5, 7)),
    "depthwise": ("num_output: 5 group: 5 kernel_size: [3, 2] stride: [2, 1] pad: 1", (3, 5, 8, 7)),
    "dilated": ("num_output: 2 kernel_size: 3 dilation: [2, 1] pad: [2, 0]", (1, 3, 6, 5)),
    "no bias": ("num_output: 4 kernel_size: 1 bias_term: false", SHAPE),
    "1-D": ("num_output: 2 kernel_size: 3 stride: 2 pad: 1", (2, 3, 9)),
    "3-D": ("num_output: 4 group: 2 kernel_size: 2 stride: [1, 2, 1]", (2, 2, 3, 5, 4)),
    "two batch axes": ("num_output: 3 kernel_size: 2 axis: 2", (2, 3, 2, 4, 5)),
}
BEYOND_CUDNN = {
    "0-D": ("num_output: 4 kernel_size: 1", (5, 3)),
    "4-D": ("num_output: 2 kernel_size: 2 pad: [0, 1, 0, 0]", (2, 2, 3, 2, 3, 4)),
    "overhang": ("num_output: 2 kernel_size: 5 stride: 3", (2, 3, 4, 9)),
}


@pytest.mark.parametrize("group", [1, 3])
@both_dtypes
def test_random_weights_match_the_definition(engine, group, dtype):
    layer, bottom, top = case(f"num_output: 6 group: {group} {SIMPLE} {engine}", SHAPE).build(dtype)
    layer.forward(bottom, top)
    expected = correlate(bottom[0].data, *(blob.data for blob in layer.blobs), 2, group)
    assert_same([top[0].data], [expected.astype(dtype)])


def test_sobel_is_the_product_of_two_thin_filters(engine):
    def apply(kernel, x, stride):
        sizes = f"kernel_size: {list(kernel.shape)} stride: {stride}"
        layer = alone(f"num_output: 1 bias_term: false {sizes} {engine}", x)
        layer.layer.blobs[0].data[...] = kernel
        return layer.forward()

    x = np.random.default_rng(0).normal(size=SHAPE)
    column, row = np.array([[1], [2], [1]]), np.array([[-1, 0, 1]])
    separate = apply(row, apply(column, x, [2, 1]), [1, 2])
    assert_same([apply(column * row, x, [2, 2])], [separate])


@pytest.mark.parametrize("group", [1, 3])
@both_dtypes
def test_gradient_matches_finite_differences(engine, group, dtype):
    built = case(f"num_output: 3 group: {group} {SIMPLE} {engine}", SHAPE).build(dtype)
    GradientChecker(1e-2, 1e-3).check_gradient(*built)


@pytest.mark.parametrize("kind", ["Convolution", "Deconvolution"])
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_agrees_with_the_cpu_and_adds_to_parameter_diffs(engine, geometry, kind):
    settings, *shapes = GEOMETRIES[geometry]
    each = case(f"{settings} {engine}", *shapes, kind=kind)
    own = "gpu depthwise" if geometry == "depthwise" else "gpu im2col"
    assert kernels_of(*each.build(np.float32)) == [own if engine else "cudnn"] * 2
    assert_agrees_with_cpu(each, np.float32)


@pytest.mark.parametrize("geometry", BEYOND_CUDNN)
@both_dtypes
def test_what_cudnn_cannot_express_stays_on_the_device(geometry, dtype):
    each = case(*BEYOND_CUDNN[geometry])
    assert kernels_of(*each.build(dtype)) == ["gpu im2col"] * 2
    assert_agrees_with_cpu(each, dtype)


def test_falls_back_if_cudnn_has_no_plan(monkeypatch):
    def refuse(*arguments, **options):
        raise cudnn_ctypes.NotSupportedError("no plan")

    monkeypatch.setattr(cudnn_ctypes.Convolution, "bind_backward", refuse)
    each = case(*GEOMETRIES["groups"])
    assert kernels_of(*each.build(np.float32)) == ["cudnn", "gpu im2col"]
    assert_agrees_with_cpu(each, np.float32)


@pytest.mark.parametrize("wanted", list(itertools.product([False, True], repeat=3)), ids=str)
def test_only_the_gradients_asked_for_are_written(engine, wanted):
    def diffs():
        layer, bottom, top = case(f"num_output: 3 group: 3 {SIMPLE} {engine}", SHAPE).build("f4")
        layer.param_propagate_down = list(wanted[1:])
        layer.forward(bottom, top)
        for blob in (*top, *bottom, *layer.blobs):
            blob.diff[...] = 7
        layer.backward(top, wanted[:1], bottom)
        return [blob.diff for blob in (*bottom, *layer.blobs)]

    ours = diffs()
    assert tuple((diff != 7).any() for diff in ours) == wanted
    with on_cpu():
        assert_same(ours, diffs())


def test_follows_a_reshape(engine):
    layer, bottom, top = case(f"num_output: 4 {SIMPLE} {engine}", SHAPE).build(np.float32)
    weights, bias = (blob.data.copy() for blob in layer.blobs)
    for shape in (SHAPE, (3, 3, 9, 8), (1, 3, 5, 3)):
        x = np.random.default_rng(0).normal(size=shape)
        bottom[0].reshape(shape)
        bottom[0].data[...] = x
        layer.forward(bottom, top)
        assert_same([top[0].data.copy()], [np.float32(correlate(x, weights, bias, 2, 1))])


@pytest.mark.parametrize(
    ("way", "setting", "graph_calls", "legacy_calls", "gemms"),
    [
        ("graph", "", 1, 0, 0),
        ("graph", "engine: CUDNN", 1, 0, 0),
        ("legacy", "", 0, 1, 0),
        ("streams", "", 0, 3, 0),
        ("graph", "engine: CAFFE", 0, 0, 2),
    ],
)
def test_the_chosen_library_really_runs(emulator, way, setting, graph_calls, legacy_calls, gemms):
    caffelite.set_gpu_options(cudnn=way)
    layer = alone(f"num_output: 6 group: 3 {SIMPLE} {setting}", np.ones(SHAPE))
    layer.forward()  # A new plan also runs once on trial.
    emulator.calls.clear()
    layer.forward()
    names = "cudnnBackendExecute", "cudnnConvolutionForward", "cublasSgemmStridedBatched"
    assert [emulator.calls[name] for name in names] == [graph_calls, legacy_calls, gemms]


@pytest.mark.parametrize(
    "definition",
    [
        'type: "Convolution" convolution_param { num_output: 64 kernel_size: 3 }',
        'type: "InnerProduct" inner_product_param { num_output: 64 }',
    ],
)
def test_tf32_is_off_until_it_is_switched_on(emulator, definition):
    layer = Alone(definition, np.ones((8, 64, 8, 8)))
    layer.forward()
    assert not emulator.counts["tf32_operations"]
    caffelite.set_gpu_options(tf32=True)
    layer.forward()
    emulator.counts.clear()
    layer.forward()
    assert emulator.counts["tf32_operations"] == 1


def test_timed_plans_agree_too():
    caffelite.set_gpu_options(deterministic=False)
    assert_agrees_with_cpu(case(*GEOMETRIES["groups"]), np.float32)
