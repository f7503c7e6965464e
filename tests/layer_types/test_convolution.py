"""Convolution, Deconvolution, Im2col and InnerProduct, as layers used alone."""

import numpy as np
import pytest

from caffelite import Blob, GradientChecker, create_layer
from caffelite.core.kernel import Site, bind_backward, bind_forward
from caffelite.errors import DefinitionError, LimitError, ShapeError
from caffelite.layer_types import _general_convolution
from caffelite.simd import convolution as binder
from tests.closeness import assert_close
from tests.layer_types.cases.case import blob_of
from tests.net.plans import count_packings

both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def set_up(kind, settings, bottom):
    block = "inner_product_param" if kind == "InnerProduct" else "convolution_param"
    layer = create_layer(f'type: "{kind}" {block} {{ {settings} }}')
    top = [Blob() for _ in bottom]
    layer.setup(bottom, top)
    return layer, top


def run(kind, settings, *inputs, dtype, weights=None):
    bottom = [blob_of(values, dtype) for values in inputs]
    layer, top = set_up(kind, settings, bottom)
    if weights is not None:
        layer.blobs[0].data[...] = weights
    layer.forward(bottom, top)
    return [blob.data for blob in top]


def with_random_values(kind, settings, shapes, dtype):
    """The same float32 values for either dtype, in the bottoms, parameters and all diffs."""
    bottom = [Blob(shape, dtype) for shape in shapes]
    layer, top = set_up(kind, settings, bottom)
    rng = np.random.default_rng(0)
    for blob in (*bottom, *layer.blobs, *top):
        blob.data[...], blob.diff[...] = rng.standard_normal((2, *blob.shape), np.float32)
    return layer, bottom, top


CONSTANT = "kernel_size: 3 stride: 2 weight_filler { value: 1 } bias_filler { value: 0.1 }"


@both_dtypes
def test_constant_inputs_share_one_set_of_weights(dtype):
    ones = np.ones((2, 3, 6, 4))
    first, second = run("Convolution", f"num_output: 4 {CONSTANT}", ones, 2 * ones, dtype=dtype)
    assert first.shape == second.shape == (2, 4, 2, 1)
    assert first.dtype == dtype
    np.testing.assert_allclose(first, 27.1, rtol=1e-7)
    np.testing.assert_allclose(second, 54.1, rtol=1e-7)


@both_dtypes
def test_each_group_sees_its_own_channel(dtype):
    channel = np.arange(3.0)[:, None, None]
    x = np.broadcast_to(channel, (2, 3, 6, 4))
    (y,) = run("Convolution", f"num_output: 3 group: 3 {CONSTANT}", x, dtype=dtype)
    np.testing.assert_allclose(y, np.broadcast_to(9 * channel + 0.1, (2, 3, 2, 1)), rtol=1e-7)


@both_dtypes
def test_sobel_filter_is_its_column_filter_and_then_its_row_filter(dtype):
    def filtered(x, weights, stride_h, stride_w):
        window = f"kernel_h: {len(weights)} kernel_w: {len(weights[0])}"
        settings = f"num_output: 1 {window} stride_h: {stride_h} stride_w: {stride_w}"
        return run("Convolution", f"{settings} bias_term: false", x, dtype=dtype, weights=weights)[
            0
        ]

    x = np.random.default_rng(0).normal(size=(2, 3, 6, 4))
    column, row = np.array([[1], [2], [1]]), np.array([[-1, 0, 1]])
    whole = filtered(x, column * row, 2, 2)
    assert whole.shape == (2, 1, 2, 1)
    assert_close(filtered(filtered(x, column, 2, 1), row, 1, 2), whole, 10 * np.finfo(dtype).eps)


def by_definition(layer, x, shape):
    """One product at a time. `x` has one batch axis."""
    weights, bias = (blob.data for blob in layer.blobs)
    geometry, y = layer.geometry, np.zeros(shape)
    image, grid = (y, x) if geometry.transposed else (x, y)
    window, per_group = geometry.window, len(weights) // geometry.group
    for outer, inner, *tap in np.ndindex(weights.shape):
        channel = outer // per_group * weights.shape[1] + inner
        for position in np.ndindex(grid.shape[2:]):
            at = (
                np.multiply(position, window.stride)
                - window.pad
                + np.multiply(tap, window.dilation)
            )
            if ((at >= 0) & (at < image.shape[2:])).all():
                pixel, cell = (slice(None), channel, *at), (slice(None), outer, *position)
                source, target = (cell, pixel) if geometry.transposed else (pixel, cell)
                y[target] += weights[(outer, inner, *tap)] * x[source]
    return y + bias.reshape(-1, *[1] * (y.ndim - 2))


SMALL = [
    ("num_output: 2 kernel_size: 3 stride: 2", [(2, 3, 6, 4)] * 2),
    ("num_output: 3 group: 3 kernel_size: 3 stride: 2", [(2, 3, 4, 3)]),
    ("num_output: 4 group: 2 kernel_size: 2 pad: 1 dilation: 2", [(1, 4, 3, 3)]),
    ("num_output: 4 group: 2 kernel_h: 1 kernel_w: 2 stride: [3, 1]", [(1, 2, 2, 3)]),
    ("num_output: 2 kernel_size: 1", [(2, 3, 2, 2)]),
    ("num_output: 2 kernel_size: 3 stride: 2 pad: 1", [(2, 2, 5)]),
    ("num_output: 2 kernel_size: [2, 1, 2] pad: [0, 0, 1] engine: CUDNN", [(1, 2, 2, 2, 3)]),
    ("num_output: 2 kernel_size: 2 axis: -3 hole_w: 2", [(2, 1, 2, 2, 3)]),
    ("num_output: 2 kernel_size: 1", [(2, 3)]),
]
both_directions = pytest.mark.parametrize("kind", ["Convolution", "Deconvolution"])


@both_dtypes
@both_directions
@pytest.mark.parametrize("settings, shapes", SMALL)
def test_forward_follows_the_definition(kind, settings, shapes, dtype):
    layer, bottom, top = with_random_values(kind, settings, shapes, dtype)
    layer.forward(bottom, top)
    for pair in zip(bottom, top, strict=True):
        x, y = (blob.data.reshape(-1, *blob.shape[layer.geometry.axis :]) for blob in pair)
        assert_close(y, by_definition(layer, x, y.shape), 10 * np.finfo(dtype).eps)


INNER_PRODUCTS = [
    ("num_output: 4", [(2, 3, 2, 2)]),
    ("num_output: 4 transpose: true", [(2, 3, 2)]),
    ("num_output: 1 axis: 2 bias_term: false", [(2, 3, 2, 2)]),
    ("num_output: 3 axis: 0 transpose: true", [(2, 3)]),
]


@both_dtypes
@pytest.mark.parametrize(
    "kind, settings, shapes",
    [
        *(("Convolution", *case) for case in SMALL),
        ("Deconvolution", "num_output: 1 kernel_size: 3 stride: 2 pad: 1", [(1, 2, 2, 2)] * 2),
        ("Deconvolution", "num_output: 3 group: 3 kernel_size: 2 stride: 2", [(1, 3, 2, 1)]),
        *(("Deconvolution", *case) for case in SMALL[2:]),
        *(("InnerProduct", *case) for case in INNER_PRODUCTS),
        ("Im2col", "kernel_size: 2 stride: 2 pad: 1 dilation: 2", [(1, 2, 3, 3)]),
    ],
)
def test_gradients_exhaustively(kind, settings, shapes, dtype):
    rng = np.random.default_rng(0)
    bottom = [blob_of(rng.uniform(-1, 1, shape), dtype) for shape in shapes]
    fillers = 'weight_filler { type: "uniform" min: -1 } bias_filler { value: 0.1 }'
    layer, top = set_up(kind, f"{settings} {fillers}", bottom)
    GradientChecker(1e-2, 1e-3).check_gradient_exhaustive(layer, bottom, top)


@both_directions
@pytest.mark.parametrize("method", ["winograd2", "winograd4"])
@pytest.mark.parametrize("window", ["kernel_size: 3 pad: 1", "kernel_size: 5 pad: 2"])
def test_winograd_gradients_exhaustively(kind, method, window, monkeypatch):
    monkeypatch.setattr(binder.Correlation, "best_method", lambda self: method)
    test_gradients_exhaustively(
        kind, f"num_output: 2 group: 2 {window}", [(1, 2, 2, 5)], np.float32
    )


def all_results(kind, settings, shape, dtype):
    layer, bottom, top = with_random_values(kind, settings, [shape], dtype)
    layer.forward(bottom, top)
    layer.backward(top, [True], bottom)
    kernels = (
        bind_forward(Site(layer, bottom, top)).kernel,
        bind_backward(Site(layer, bottom, top), [True]).kernel,
    )
    return kernels, [top[0].data, bottom[0].diff, *(blob.diff for blob in layer.blobs)]


@both_directions
@pytest.mark.parametrize(
    "kernel, settings, shape",
    [
        ("winograd4", "num_output: 40 kernel_size: 3 pad: 1", (2, 33, 15, 14)),
        ("winograd4", "num_output: 50 kernel_size: 5", (9, 20, 12, 12)),
        ("winograd4", "num_output: 64 group: 2 kernel_size: 3 pad: 2 hole: 2", (3, 64, 15, 16)),
        ("winograd2", "num_output: 96 kernel_size: 3 pad: 1", (3, 96, 6, 6)),
        ("direct", "num_output: 21 kernel_size: 7 stride: 2 pad: 3", (2, 3, 16, 15)),
        ("direct", "num_output: 21 kernel_size: 1 stride: 2", (2, 19, 8, 7)),
        ("direct", "num_output: 48 group: 3 kernel_size: 4 stride: 3 dilation: 2", (1, 9, 11, 9)),
        ("scatter", "num_output: 1 kernel_size: 5 pad: 2", (2, 33, 11, 9)),
        ("depthwise", "num_output: 35 group: 35 kernel_size: 3 stride: 2 pad: 1", (2, 35, 10, 9)),
        ("depthwise", "num_output: 30 group: 10 kernel_size: 5 pad: 2", (1, 10, 6, 7)),
        ("general", "num_output: 2 kernel_size: 2 stride: 100000", (1, 2, 2)),
    ],
)
def test_simd_kernels_agree_with_float64(kind, kernel, settings, shape):
    kernels, results = all_results(kind, settings, shape, np.float32)
    assert kernels[0] == kernel
    assert (kernels[1] == "general") == (kernel == "general")
    for result, exact in zip(results, all_results(kind, settings, shape, float)[1], strict=True):
        assert_close(result, exact)


@both_dtypes
@pytest.mark.parametrize("settings, shapes", INNER_PRODUCTS)
def test_inner_product_flattens_from_its_axis(settings, shapes, dtype):
    layer, bottom, top = with_random_values("InnerProduct", settings, shapes, dtype)
    layer.forward(bottom, top)
    weights, *bias = (blob.data.astype(float) for blob in layer.blobs)
    x = bottom[0].data.reshape(*shapes[0][: layer.param.inner_product_param.axis], -1)
    expected = x @ (weights if "transpose" in settings else weights.T) + sum(bias)
    assert top[0].shape == expected.shape
    assert_close(top[0].data, expected, 10 * np.finfo(dtype).eps)


def test_im2col_stacks_the_taps_of_each_channel():
    (y,) = run("Im2col", "kernel_size: 2", np.arange(12).reshape(1, 2, 2, 3), dtype=np.float32)
    first = [[0, 1], [1, 2], [3, 4], [4, 5]]
    np.testing.assert_array_equal(y, np.reshape([first, np.add(first, 6)], (1, 8, 1, 2)))


@both_directions
@pytest.mark.parametrize("values", [1, 200, 2500])
def test_general_path_gives_the_same_in_pieces(kind, values, monkeypatch):
    case = kind, "num_output: 4 group: 2 kernel_size: 3 pad: 1", (3, 4, 5, 6), float
    _, whole = all_results(*case)
    monkeypatch.setattr(_general_convolution, "_MAX_COLUMN_VALUES", values)
    for result, expected in zip(all_results(*case)[1], whole, strict=True):
        assert_close(result, expected, 1e-14)


@both_dtypes
def test_window_that_overhangs_by_less_than_a_stride_has_one_position(dtype):
    (y,) = run("Convolution", f"num_output: 1 {CONSTANT}", np.ones((1, 1, 2, 2)), dtype=dtype)
    np.testing.assert_allclose(y, [[[[4.1]]]], rtol=1e-7)


@both_dtypes
@pytest.mark.parametrize("kind", ["Convolution", "Deconvolution", "InnerProduct", "Im2col"])
def test_empty_batch_passes_through(kind, dtype):
    settings = "num_output: 2" + " kernel_size: 2" * (kind != "InnerProduct")
    layer, bottom, top = with_random_values(kind, settings, [(0, 3, 4, 4)], dtype)
    before = [blob.diff.copy() for blob in layer.blobs]
    layer.forward(bottom, top)
    layer.backward(top, [True], bottom)
    assert top[0].shape[0] == 0
    np.testing.assert_equal([blob.diff for blob in layer.blobs], before)


@both_dtypes
@pytest.mark.parametrize("kind", ["Convolution", "InnerProduct"])
@pytest.mark.parametrize("wanted", [0, 1, 2])
def test_backward_leaves_unwanted_gradients_alone(kind, wanted, dtype):
    settings = "num_output: 2" + " kernel_size: 2" * (kind != "InnerProduct")
    layer, bottom, top = with_random_values(kind, settings, [(2, 3, 4, 4)], dtype)
    blobs, flags = [*layer.blobs, *bottom], [index == wanted for index in range(3)]
    before = [blob.diff.copy() for blob in blobs]
    layer.param_propagate_down = flags[:2]
    layer.backward(top, flags[2:], bottom)
    assert [(b.diff != old).any() for b, old in zip(blobs, before, strict=True)] == flags


def test_filters_are_packed_when_they_change_and_not_when_the_input_size_does(monkeypatch):
    packings = count_packings(monkeypatch)
    bottom = [Blob((1, 3, 5, 5))]
    layer, top = set_up("Convolution", f"num_output: 2 {CONSTANT}", bottom)
    for size in range(5, 12):
        bottom[0].reshape(1, 3, size, size)
        bottom[0].data[...] = 1
        layer.forward(bottom, top)
    assert len(packings) == 1

    weights = layer.blobs[0].data
    for value in (2, 3):
        weights[...] = value
        layer.forward(bottom, top)
        np.testing.assert_allclose(top[0].data, 27 * value + 0.1, rtol=1e-7)


@pytest.mark.parametrize(
    "settings, error, message",
    [
        ("kernel_size: 3", DefinitionError, "num_output of at least 1"),
        ("num_output: 2", DefinitionError, "needs one kernel_size.* has 0"),
        ("num_output: 2 kernel_size: [1, 2, 3]", DefinitionError, "2 spatial axes, but has 3"),
        ("num_output: 2 kernel_size: 0", DefinitionError, r"kernel_size must be from 1 .* \[0\]"),
        ("num_output: 2 kernel_h: 2", DefinitionError, r"kernel_h and kernel_w .* \[2, 0\]"),
        ("num_output: 2 kernel_size: 1 kernel_w: 1", DefinitionError, "not both"),
        ("num_output: 2 kernel_h: 1 kernel_w: 1 axis: 2", DefinitionError, "2 spatial axes, not 1"),
        ("num_output: 2 kernel_size: 1 stride: 0", DefinitionError, "stride must be"),
        ("num_output: 2 kernel_size: 1 dilation: 0", DefinitionError, "dilation must be"),
        ("num_output: 2 kernel_size: 1 dilation: 2 hole: 2", DefinitionError, "dilation or hole"),
        ("num_output: 2 kernel_size: 1 group: 0", DefinitionError, "group of at least 1"),
        ("num_output: 3 kernel_size: 1 group: 2", DefinitionError, "4 channels and num_output 3"),
        ("num_output: 2 kernel_size: 1 axis: 4", ShapeError, "axis 4 is out of range"),
        ("num_output: 2 kernel_size: 6", ShapeError, r"\(5, 7\) is too small .* \(0, 2\)"),
        ("num_output: 2 kernel_size: 1 pad: 4000000000", DefinitionError, "pad must be"),
        ("num_output: 2 kernel_size: 1 pad: 100000", LimitError, "a blob may hold"),
    ],
)
def test_bad_settings_are_named(settings, error, message):
    with pytest.raises(error, match=f"Convolution layer: .*{message}"):
        set_up("Convolution", settings, [Blob((1, 4, 5, 7))])


@pytest.mark.parametrize(
    "kind, settings, shapes, message",
    [
        ("Convolution", "kernel_size: 2", [(1, 3, 5, 7)], "with 4 channels on axis 1"),
        ("Convolution", "kernel_size: 2", [(1, 4, 35)], "need 4 axes"),
        ("Convolution", "kernel_size: 2", [(1, 4, 5, 7), (1, 4, 7, 5)], "the same shape"),
        ("Deconvolution", "kernel_size: 2 pad: 1", [(1, 4, 1, 7)], r"have size \(0, 6\)"),
        ("Im2col", "kernel_size: 2", [(1, 4, 35)], "does not suit kernel"),
        ("InnerProduct", "", [(1, 4, 5, 8)], "160 values .* take 140"),
    ],
)
def test_bottoms_that_no_longer_fit_are_named(kind, settings, shapes, message):
    bottom = [Blob((1, 4, 5, 7)) for _ in shapes]
    layer, top = set_up(kind, f"num_output: 2 {settings}", bottom)
    for blob, shape in zip(bottom, shapes, strict=True):
        blob.reshape(shape)
    with pytest.raises(ShapeError, match=message):
        layer.forward(bottom, top)
