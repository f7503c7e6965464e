"""The SIMD convolution kernels against their naive twins."""

from typing import NamedTuple

import numpy as np
import pytest

from caffelite._kernels import runtime
from caffelite._kernels.convolution import (
    MAX_REACH,
    ChannelSum,
    Convolve,
    MatrixProduct,
    PackedFilters,
    WeightGradient,
)
from caffelite.errors import ShapeError, UsageError
from tests.closeness import assert_close
from tests.kernels.images import windowed
from tests.kernels.naive_convolution import correlate, weight_gradient

PLAIN = ((1, 0, 1, 1), (1, 0, 1, 1))


class Case(NamedTuple):
    method: str
    pixels: tuple  # Batch, height, width.
    filters: tuple  # Groups, outputs, inputs, height, width.
    slides: tuple = PLAIN

    def __str__(self):
        return "-".join(map(str, self)).replace(" ", "")

    def arrays(self):
        """An input, filters, and an array of the output's shape."""
        groups, outputs, inputs, *kernel = self.filters
        size = [
            max(1, ((n - 1) * spread + 2 * pad - (k - 1) * dilation) // stride + 1)
            for n, k, (stride, pad, dilation, spread) in zip(
                self.pixels[1:], kernel, self.slides, strict=True
            )
        ]
        return normal(
            (*self.pixels, groups * inputs), self.filters, (self.pixels[0], *size, groups * outputs)
        )


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def both(stride=1, pad=0, dilation=1, spread=1):
    return ((stride, pad, dilation, spread),) * 2


def random_case(seed):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    method = ("direct", "depthwise", "winograd2", "winograd4")[seed % 4]
    winograd = method.startswith("winograd")
    kernel = [pick(3, 5)] * 2 if winograd else [pick(1, 2, 3, 4, 5) for _ in "yx"]

    def slide():
        step, pad, dilation = (
            1 if winograd else pick(1, 2, 3),
            pick(-1, 0, 1, 2, 4),
            pick(1, 1, 2, 3),
        )
        return (1, pad, dilation, step) if seed % 3 == 0 else (step, pad, dilation, 1)

    channels = (1, 2, 3, 7, 8, 13, 16, 20, 37)
    if method == "depthwise":
        filters = (pick(*channels, 70), pick(1, 1, 2, 3), 1)
    else:
        filters = (pick(1, 1, 2, 3), pick(*channels, 70), pick(*channels))
    pixels = (pick(1, 2, 3), *(int(n) for n in rng.integers(3, 15, 2)))
    return Case(method, pixels, (*filters, *kernel), (slide(), slide()))


CASES = [
    Case("direct", (1, 1, 1), (1, 1, 1, 1, 1)),
    Case("direct", (2, 13, 11), (1, 50, 37, 1, 1)),
    Case("direct", (1, 5, 5), (1, 170, 450, 1, 1)),  # Several blocks of weights.
    Case("direct", (3, 41, 37), (1, 5, 3, 3, 3), both(pad=1)),  # Several parts of the pixels.
    Case("direct", (1, 30, 27), (1, 20, 3, 7, 7), both(stride=2, pad=3)),
    Case("direct", (2, 2, 3), (1, 9, 2, 7, 7), both(pad=4)),  # Runs overhang on both sides.
    Case("direct", (1, 9, 8), (1, 17, 40, 3, 3), both(pad=1)),
    Case("direct", (1, 7, 8), (1, 19, 61, 6, 6)),  # Large filters, few pixels, uneven blocks.
    Case("direct", (1, 33, 34), (1, 2, 3, 31, 32)),
    Case("direct", (2, 5, 4), (1, 18, 5, 1, 1), both(spread=2)),  # Phases with no taps.
    Case("direct", (1, 5, 6), (2, 3, 21, 4, 4), both(pad=2, spread=2)),
    Case("direct", (1, 3, 3), (1, 4, 3, 3, 3), both(pad=4, dilation=2, spread=4)),
    *(
        Case("depthwise", (2, 11, 13), (channels, 1, 1, k, k), both(stride, k // 2))
        for channels, k, stride in [(67, 3, 1), (88, 3, 2), (64, 5, 1), (79, 5, 2)]
    ),
    Case("depthwise", (1, 3, 301), (9, 1, 1, 3, 3), both(stride=2, pad=1)),  # Several segments.
    Case("depthwise", (1, 2, 150), (3, 2, 1, 2, 2), both(dilation=3)),
    Case("depthwise", (2, 40, 23), (24, 1, 1, 3, 3), both(pad=1)),
    Case("depthwise", (1, 6, 7), (66, 1, 1, 6, 6), both(pad=3, spread=2)),
    *(
        Case(method, pixels, (*channels, k, k), both(pad=k // 2))
        for method in ("winograd2", "winograd4")
        for k in (3, 5)
        for pixels, channels in [
            ((1, 1, 1), (1, 3, 2)),
            ((1, 5, 7), (1, 75, 70)),  # Few tiles: the tasks split the weights.
            ((5, 43, 46), (1, 5, 9)),  # Many: they split the tiles.
        ]
    ),
    *(
        Case("depthwise", (2, 6, 11), (groups, size, size, k, k), both(stride, k // 2))
        for groups, size, k, stride in [(35, 2, 3, 1), (19, 4, 3, 2), (9, 8, 3, 1), (17, 4, 5, 1)]
    ),
    Case("depthwise", (1, 4, 5), (3, 8, 8, 3, 3), both(pad=2, spread=2)),
    # Groups whose inputs do not lie in the lanes of their outputs.
    Case("depthwise", (2, 5, 6), (70, 1, 2, 4, 4), both(pad=2, spread=2)),
    Case("depthwise", (2, 6, 11), (23, 3, 3, 3, 3), both(pad=1)),
    Case("depthwise", (1, 7, 150), (5, 4, 2, 3, 3), both(stride=2, pad=1)),
    Case("depthwise", (1, 6, 7), (9, 7, 8, 1, 1), both()),
    Case("depthwise", (1, 9, 9), (2, 2, 5, 5, 5), both(pad=4, dilation=2)),
    Case("scatter", (3, 1, 1), (1, 7, 9, 13, 12), ((1, 12, 1, 1), (1, 11, 1, 1))),  # From a pixel.
    Case("scatter", (1, 90, 70), (1, 1, 33, 3, 3), both(pad=1)),  # Several bands.
    Case("scatter", (2, 30, 9), (1, 70, 5, 4, 4), both(pad=2, spread=2)),  # Blocks end in a tap.
    Case("scatter", (1, 3, 4), (2, 300, 2, 1, 2), both(pad=1, dilation=2, spread=3)),
    *map(random_case, range(48)),
    *(
        case._replace(method="scatter")
        for case in map(random_case, range(48, 96))
        if all(slide[0] == 1 for slide in case.slides)
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_convolve_matches_the_definition(isa, case):
    image, weights, output = case.arrays()
    filters = PackedFilters(weights.shape, case.method)
    filters.pack(weights)
    Convolve(image, filters, output, case.slides)()
    assert_close(output, correlate(image, weights, output.shape, case.slides))
    from_window = np.empty_like(output)
    Convolve(windowed(image), filters, from_window, case.slides)()
    np.testing.assert_array_equal(from_window, output)


def has_gradient(case):
    is_grouped = case.method == "depthwise" and case.filters[2] > 1
    return (
        all(slide[3] == 1 for slide in case.slides) and case.method != "scatter" and not is_grouped
    )


@pytest.mark.parametrize("case", list(filter(has_gradient, CASES)), ids=str)
def test_weight_gradient_accumulates_the_same_bits_every_time(isa, case):
    image, start, gradient = case.arrays()
    results = [start.copy(), start.copy()]
    for weights in results:
        WeightGradient(image, gradient, weights, case.slides, case.method)()
    assert_close(results[0], start + weight_gradient(image, gradient, start.shape, case.slides))
    np.testing.assert_array_equal(*results)


def small_case(method, channels):
    filters = (channels, 1, 1) if method == "depthwise" else (1, channels, 5)
    return Case(method, (2, 7, 9), (*filters, 3, 3), both(pad=1))


METHODS = ["direct", "scatter", "depthwise", "winograd2", "winograd4"]


@pytest.mark.parametrize("method", METHODS)
def test_filters_may_be_packed_into_used_memory(isa, method):
    case = small_case(method, 21)
    image, weights, output = case.arrays()
    filters = PackedFilters(weights.shape, method, lambda count: np.full(count, np.nan, np.float32))
    filters.pack(weights)
    Convolve(image, filters, output, case.slides)()
    assert_close(output, correlate(image, weights, output.shape, case.slides))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("channels", [3, 64, 75])
@pytest.mark.parametrize("relu", [True, False])
def test_epilogue_applies_in_order_and_stays_in_its_window(isa, method, channels, relu):
    case = small_case(method, channels)
    image, weights, residual = case.arrays()
    wide_image = np.pad(image, [(0, 0)] * 3 + [(2, 1)], constant_values=np.nan)
    affine, slope, wide = normal((2, channels), channels, (2, 7, 9, channels + 5))
    expected = wide.astype(np.float64)
    y = correlate(image, weights, residual.shape, case.slides) * affine[0] + affine[1] + residual
    expected[..., 3:-2] = np.maximum(y, 0) if relu else np.where(y > 0, y, slope * y).clip(None, 6)

    filters = PackedFilters(weights.shape, method)
    filters.pack(weights)
    stages = {"affine": affine, "residual": residual, "activation": "relu" if relu else (slope, 6)}
    Convolve(wide_image[..., 2:-1], filters, wide[..., 3:-2], case.slides, **stages)()

    assert_close(wide, expected)


@pytest.mark.parametrize("channels", [1, 2, 3, 7, 15])
def test_scatter_finishes_few_channels_several_pixels_at_a_time(isa, channels):
    case = small_case("scatter", channels)
    image, weights, residual = case.arrays()
    affine, slope, output = normal((2, channels), channels, residual.shape)
    y = correlate(image, weights, residual.shape, case.slides) * affine[0] + affine[1] + residual

    filters = PackedFilters(weights.shape, "scatter")
    filters.pack(weights)
    stages = {"affine": affine, "residual": residual, "activation": (slope, 6)}
    Convolve(image, filters, output, case.slides, **stages)()

    assert_close(output, np.where(y > 0, y, slope * y).clip(None, 6))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("activation", ["relu", (np.zeros(19, np.float32), 6)], ids=["relu", "six"])
def test_nan_comes_through_the_activation_and_stays_in_its_image(isa, method, activation):
    case = small_case(method, 19)
    image, weights, output = case.arrays()
    image[1, 3, 4] = np.nan
    filters = PackedFilters(weights.shape, method)
    filters.pack(weights)
    Convolve(image, filters, output, case.slides, activation=activation)()
    assert np.isnan(output[1, 2:5, 3:6]).all()
    assert not np.isnan(output[0]).any()


@pytest.mark.parametrize("method", ["direct", "scatter", "winograd4"])
def test_filters_are_packed_from_any_view(isa, method):
    image, weights, output = normal((1, 6, 6, 38), (2, 19, 21, 3, 3), (1, 4, 4, 42))
    view = weights.swapaxes(1, 2)[..., ::-1, ::-1]
    filters = PackedFilters(view.shape, method)
    filters.pack(view)
    Convolve(image, filters, output, PLAIN)()
    assert_close(output, correlate(image, view, output.shape, PLAIN))


@pytest.mark.parametrize(
    "case",
    [
        *(small_case(method, 75) for method in METHODS),
        Case("scatter", (2, 80, 41), (1, 3, 40, 5, 5), both(pad=2)),
    ],
    ids=str,
)
def test_forward_results_do_not_depend_on_the_thread_count(isa, case):
    image, weights, output = case.arrays()
    filters = PackedFilters(weights.shape, case.method)
    filters.pack(weights)
    call = Convolve(image, filters, output, case.slides)
    call()
    first = output.copy()
    for threads in (1, 2, 7):
        runtime.set_num_threads(threads)
        output.fill(0)
        call()
        np.testing.assert_array_equal(output, first)


MOSTLY_ZERO = [
    *(Case("direct", (1, 5, 7), (1, outputs, 70, 1, 1)) for outputs in range(24, 140, 11)),
    Case("direct", (1, 1, 1), (1, 300, 700, 1, 1)),
    Case("direct", (3, 2, 3), (1, 200, 45, 2, 3)),
    Case("direct", (2, 19, 17), (1, 530, 130, 1, 1), both(stride=2)),
    Case("direct", (1, 9, 8), (1, 65, 64, 3, 3), both(pad=1)),
    Case("direct", (1, 4, 5), (1, 48, 33, 3, 3), both(pad=2, spread=4)),
]


@pytest.mark.parametrize("case", MOSTLY_ZERO, ids=str)
def test_skipping_zeros_changes_no_sum(isa, case):
    image, weights, residual = case.arrays()
    (affine,) = normal((2, residual.shape[3]))
    filters = PackedFilters(weights.shape, "direct")
    filters.pack(weights)
    outputs = [np.empty_like(residual) for _ in range(2)]
    # A tiny input is not skipped, but is lost in any sum.
    for output, nothing in zip(outputs, (0, 1e-30), strict=True):
        inputs = np.where(image > 0.7, image, np.float32(nothing))
        Convolve(inputs, filters, output, case.slides, affine=affine, residual=residual)()
    sums = correlate(inputs, weights, residual.shape, case.slides)
    assert_close(outputs[0], sums * affine[0] + affine[1] + residual)
    np.testing.assert_array_equal(*outputs)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_zeros_are_not_skipped_past_a_weight_or_input_that_is_not_finite(isa, bad):
    image, weights, output = zeros(1, 3, 3, 64), zeros(1, 64, 64, 1, 1), zeros(1, 3, 3, 64)
    filters = PackedFilters(weights.shape, "direct")
    call = Convolve(image, filters, output, PLAIN)
    weights[0, 5, 9] = bad
    filters.pack(weights)
    call()
    assert np.isnan(output[..., 5]).all()

    weights[0, 5, 9], image[0, 1, 1, 7] = 0, bad
    filters.pack(weights)
    call()
    assert np.isnan(output).sum((0, 3)).tolist() == [[0, 0, 0], [0, 64, 0], [0, 0, 0]]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("channels", [3, 75])
def test_a_formula_takes_the_place_of_the_activation(isa, method, channels):
    case = small_case(method, channels)
    image, weights, residual = case.arrays()
    affine, output = normal((2, channels), residual.shape)
    filters = PackedFilters(weights.shape, method)
    filters.pack(weights)
    formula = [("input", (0,), 0), ("absolute", (0,), 0), ("multiply", (0, 1), 0)]
    Convolve(
        image, filters, output, case.slides, affine=affine, residual=residual, activation=formula
    )()
    y = correlate(image, weights, residual.shape, case.slides) * affine[0] + affine[1] + residual
    assert_close(output, y * abs(y))


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (3, 5, 7, 83), (2, 150, 151, 3)], ids=str)
def test_channel_sum_accumulates(isa, shape):
    image, sums = normal(shape, shape[3])
    expected = sums + (image + 1).sum((0, 1, 2), np.float64)
    ChannelSum(image + 1, sums)()
    assert_close(sums, expected, 1e-6)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    "rows, depth, columns",
    [(1, 1, 1), (1, 2100, 70), (2, 17, 3), (8, 1100, 37), (101, 45, 290), (7, 130, 64)],
)
def test_matrix_product(isa, rows, depth, columns, transposed):
    left, right, bias, result = normal((rows, depth), (depth, columns), columns, (rows, columns))
    weights = right.T.copy() if transposed else right
    expected = left.astype(np.float64) @ right
    MatrixProduct(left, weights, result, transposed=transposed)()
    assert_close(result, expected)
    MatrixProduct(left, weights, result, transposed=transposed, bias=bias)()
    assert_close(result, expected + bias)


def zeros(*shape):
    return np.zeros(shape, np.float32)


def convolve(image=(1, 5, 5, 4), output=(1, 3, 3, 6), slides=PLAIN, method="direct", **epilogue):
    filters = PackedFilters((2, 3, 2, 3, 3), method)
    return Convolve(zeros(*image), filters, zeros(*output), slides, **epilogue)


@pytest.mark.parametrize(
    "error, bind",
    [
        (UsageError, lambda: convolve(method="fourier")),
        (ShapeError, lambda: PackedFilters((2, 3, 9, 3, 3), "depthwise")),
        (UsageError, lambda: convolve(method="winograd4", slides=both(stride=2))),
        (ShapeError, lambda: convolve(image=(1, 5, 5, 3))),
        (ShapeError, lambda: convolve(output=(2, 3, 3, 6))),
        (ShapeError, lambda: convolve(output=(1, 0, 3, 6))),
        (ShapeError, lambda: convolve(slides=both(stride=0))),
        (ShapeError, lambda: convolve(slides=both(stride=2, spread=2))),
        (ShapeError, lambda: convolve(slides=both(dilation=MAX_REACH))),
        (ShapeError, lambda: convolve(affine=zeros(2, 5))),
        (ShapeError, lambda: convolve(residual=zeros(1, 3, 2, 6))),
        (ShapeError, lambda: convolve(activation=(zeros(1), 6))),
        (ShapeError, lambda: PackedFilters((1, 2, 2, 3, 5), "winograd2")),
        (ShapeError, lambda: PackedFilters((1, 0, 2, 3, 3), "direct")),
        (
            ShapeError,
            lambda: PackedFilters((2, 2, 1, 3, 3), "depthwise").pack(zeros(2, 3, 1, 3, 3)[:, :2]),
        ),
        (ShapeError, lambda: PackedFilters((1, 2, 1, 3, 3), "direct").pack(zeros(1, 3, 1, 3, 3))),
        (
            UsageError,
            lambda: PackedFilters((1, 2, 1, 3, 3), "winograd2").unpack(zeros(1, 2, 1, 3, 3)),
        ),
        (
            UsageError,
            lambda: WeightGradient(
                zeros(1, 2, 2, 1), zeros(1, 3, 3, 1), zeros(1, 1, 1, 1, 1), both(spread=2), "direct"
            ),
        ),
        (ShapeError, lambda: ChannelSum(zeros(1, 2, 2, 3), zeros(2))),
        (ShapeError, lambda: MatrixProduct(zeros(2, 3), zeros(3, 4), zeros(2, 4), transposed=True)),
    ],
)
def test_sizes_that_do_not_fit_are_refused(error, bind):
    convolve()
    with pytest.raises(error):
        bind()


@pytest.mark.parametrize("shape", [(1, 1, 1, 1, 1), (1, 150, 7, 1, 1), (3, 21, 18, 3, 2)], ids=str)
@pytest.mark.parametrize("flipped", [False, True])
def test_direct_filters_unpack_bit_for_bit(shape, flipped, isa):
    bits = np.random.default_rng(0).integers(2**32, size=shape, dtype=np.uint32)
    restored = np.zeros_like(bits)
    views = [each.view(np.float32) for each in (bits, restored)]
    if flipped:
        views = [view.swapaxes(1, 2)[..., ::-1, ::-1] for view in views]
    filters = PackedFilters(views[0].shape, "direct")
    filters.pack(views[0])
    filters.unpack(views[1])
    np.testing.assert_array_equal(restored, bits)
