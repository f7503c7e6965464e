"""The int8 and bfloat16 kernels of every variant that this CPU runs, bit for bit."""

import contextlib

import numpy as np
import pytest

from caffelite._kernels import narrow, runtime
from caffelite.errors import ShapeError, UsageError
from tests.kernels import naive_narrow as naive
from tests.kernels.test_pooling import CASES as POOLINGS

PLAIN, SAME, HALVING = [(1, 0, 1)] * 2, [(1, 1, 1)] * 2, [(2, 1, 1)] * 2
# The input's (N, H, W), the filters' (groups, outputs, height, width, inputs), and the slides.
DIRECT = [
    ((1, 7, 7), (1, 64, 1, 1, 32), PLAIN),
    ((2, 5, 3), (1, 24, 1, 1, 20), PLAIN),
    ((1, 9, 9), (1, 112, 1, 1, 8), [(2, 0, 1)] * 2),
    ((1, 4, 5), (1, 37, 1, 1, 7), PLAIN),
    ((1, 1, 1), (1, 200, 1, 1, 300), PLAIN),  # InnerProduct.
    ((3, 3, 3), (1, 10, 3, 3, 12), PLAIN),  # The same, on images.
    ((3, 6, 5), (1, 48, 3, 3, 16), SAME),
    ((1, 31, 33), (1, 80, 3, 3, 4), SAME),  # Several bands, each in several parts.
    ((2, 21, 45), (1, 32, 7, 7, 3), [(2, 3, 1)] * 2),
    ((1, 8, 9), (1, 1, 2, 5, 1), [(1, 3, 1), (3, 0, 1)]),
    ((1, 2, 4), (1, 16, 3, 5, 4), [(2, 0, 1)] * 2),  # The window hangs over.
    ((2, 9, 8), (1, 16, 3, 3, 6), [(1, 2, 2), (1, 3, 3)]),
    ((1, 9, 8), (1, 16, 3, 2, 8), [(1, 0, 2), (2, 0, 3)]),
    ((2, 5, 6), (2, 72, 3, 3, 12), SAME),
    ((1, 5, 6), (3, 5, 3, 1, 5), HALVING),
    ((1, 5, 6), (4, 2, 3, 3, 1), SAME),
]
DEPTHWISE = [
    *(((2, 5, 7), (channels, 1, 3, 3, 1), SAME) for channels in (3, 8, 16, 32, 70, 96, 144)),
    ((1, 3, 1), (48, 1, 3, 3, 1), SAME),  # Narrower than a fold.
    ((1, 41, 43), (64, 1, 3, 3, 1), HALVING),
    ((3, 6, 5), (32, 1, 3, 3, 1), HALVING),
    ((1, 7, 9), (40, 1, 5, 5, 1), [(1, 2, 1)] * 2),
    ((1, 9, 9), (32, 1, 1, 2, 1), [(1, 0, 1), (1, 2, 3)]),
]
# The input's shape; and each layer's filters, slides and stages.
SEPARABLE = [
    (
        (2, 11, 9, 8),
        [
            ((1, 96, 1, 1, 8), PLAIN, {"relu"}),
            ((96, 1, 3, 3, 1), SAME, {"relu"}),
            ((1, 24, 1, 1, 96), PLAIN, {"residual", "window"}),
        ],
    ),
    (
        (4, 20, 17, 3),
        [
            ((1, 24, 3, 3, 3), HALVING, {"float_input", "leaky"}),
            ((24, 1, 5, 5, 1), [(2, 2, 1)] * 2, {"leaky"}),
            ((2, 7, 1, 1, 12), PLAIN, {"float_output"}),
        ],
    ),
    (
        (2, 8, 8, 5),  # The last row and column are in no window.
        [((1, 70, 1, 1, 5), PLAIN, set()), ((70, 1, 3, 3, 1), [(2, 0, 1)] * 2, {"window"})],
    ),
]
EPILOGUES = [
    {"relu"},
    {"residual", "window"},
    {"float_input", "leaky"},
    {"float_input", "window", "relu"},
    {"float_output", "residual", "relu", "window"},
    {"float_output", "relu", "window"},
    {"float_residual"},
]


@contextlib.contextmanager
def best_isa():
    """On three threads, so that shares are uneven."""
    before = runtime.isa(), runtime.num_threads()
    runtime.set_isa(runtime.supported_isas()[-1])
    runtime.set_num_threads(3)
    yield
    runtime.set_isa(before[0])
    runtime.set_num_threads(before[1])


with best_isa():
    VARIANTS = narrow.variant_names()


def only(element):
    names = [name for name in VARIANTS if name.startswith(element)]
    return pytest.mark.parametrize("variant", names, indirect=True)


@pytest.fixture(params=VARIANTS)
def variant(request):
    with best_isa():
        yield narrow.Variant(request.param)


def packed(variant, weights, dilated=False):
    filters = narrow.Filters(variant, weights.shape, dilated=dilated)
    filters.pack(weights)
    return filters


def random_input(variant, shape, stages, rng):
    x = naive.random_tensor(variant, shape, "float_input" not in stages, rng)
    return naive.in_window(x) if "window" in stages else x


def convolution(variant, x, shape, slides, stages, rng):
    """A call, its output array, and the values that its twin gives."""
    positions = [
        int((n + 2 * pad - dilation * (kernel - 1) - 1) / stride) + 1
        for n, kernel, (stride, pad, dilation) in zip(x.shape[1:3], shape[2:4], slides, strict=True)
    ]
    output_shape = (len(x), *positions, shape[0] * shape[1])
    y = naive.output(variant, output_shape, "float_output" not in stages, "window" in stages)
    weights = naive.random_weights(variant, shape, rng)
    rounding = {
        "padding": naive.random_tensor(variant, x.shape[3], True, rng),
        "input_scale": np.float32(rng.choice([0.5, -0.25], x.shape[3])),
    }
    sums = naive.convolve(variant, x, weights, output_shape, slides, **rounding)
    epilogue = naive.random_epilogue(variant, output_shape, stages, sums.std(), rng)
    filters = packed(variant, weights, dilated=slides[1][2] > 1)
    call = narrow.Convolve(x, filters, y, slides, **epilogue, **rounding)
    return call, y, naive.epilogue(sums, **epilogue)


@pytest.mark.parametrize(("size", "shape", "slides"), DIRECT + DEPTHWISE, ids=str)
def test_convolution_matches_its_twin(variant, size, shape, slides):
    rng = np.random.default_rng(0)
    for stages in EPILOGUES:
        x = random_input(variant, (*size, shape[0] * shape[4]), stages, rng)
        call, y, expected = convolution(variant, x, shape, slides, stages, rng)
        call()
        naive.assert_stored(variant, y, expected)


@pytest.mark.parametrize(("size", "layers"), SEPARABLE, ids=[str(size) for size, _ in SEPARABLE])
def test_a_separable_block_equals_its_layers_in_turn(variant, size, layers):
    rng, calls, between = np.random.default_rng(0), [], []
    y = random_input(variant, size, layers[0][2], rng)
    for layer in layers:
        call, y, _ = convolution(variant, y, *layer, rng)
        call()
        calls.append(call)
        between.append(y)
    expected = naive.numbers(y)
    for array in between:
        array[...] = 0
    narrow.Separable(*calls)()
    naive.assert_stored(variant, y, expected)
    assert not any(array.any() for array in between[:-1])
    with pytest.raises(UsageError, match="must feed a depthwise one"):
        narrow.Separable(*calls[::-1][-2:])


@pytest.mark.parametrize("shape", [(1, 2, 1, 1, 65536), (2, 1, 3, 3, 1)], ids=str)
def test_the_largest_weights_saturate_nothing(variant, shape):
    if not naive.is_int8(variant):
        shape = (*shape[:4], min(shape[4], 64))
    weights = np.full(shape, min(127, variant.pair_limit // 2) or 127)
    weights.reshape(2, -1)[1] *= -1
    x = naive.to_narrow(variant, np.full((1, *shape[2:4], shape[0] * shape[4]), 255))
    y = np.zeros((1, 1, 1, 2), np.float32)
    elements = (
        weights.astype(np.int8) if naive.is_int8(variant) else naive.to_narrow(variant, weights)
    )
    narrow.Convolve(x, packed(variant, elements), y, PLAIN, np.float32([[1, 1], [0, 0]]))()
    assert y.ravel().tolist() == ((255 - variant.centre) * weights.reshape(2, -1).sum(1)).tolist()


@only("int8")
def test_weights_that_could_saturate_are_refused(variant):
    filters = narrow.Filters(variant, (1, 1, 1, 1, 3))
    filters.pack(np.int8([127, -127, 127]))
    for weights in [[0, 0, -128], *([[0, 65, 64]] if variant.pair_limit < 129 else [])]:
        with pytest.raises(UsageError, match="needs weights from -127 to 127"):
            filters.pack(np.int8(weights))


@pytest.mark.parametrize("shape", [(2, 3, 5, 3), (1, 2, 3, 64), (2, 19, 17, 85)], ids=str)
def test_transform_matches_its_twin(variant, shape):
    rng = np.random.default_rng(0)
    for stages in EPILOGUES:
        x = random_input(variant, shape, stages, rng)
        y = naive.output(variant, shape, "float_output" not in stages, "window" in stages)
        epilogue = naive.random_epilogue(variant, shape, stages, 100, rng)
        narrow.Transform(variant, x, y, **epilogue)()
        naive.assert_stored(variant, y, naive.epilogue(naive.numbers(x), **epilogue))


def test_rounding_takes_ties_to_even_and_any_magnitude(variant):
    special = [0.5, 1.5, 2.5, 254.5, 257, 259, -257, 3e9, -3e9, 3.4e38, np.inf, -np.inf]
    x = np.float32([*special, *np.random.default_rng(0).normal(100, 90, 99)]).reshape(1, 1, 1, -1)
    y = naive.output(variant, x.shape, True, True)
    narrow.Transform(variant, x, y, np.repeat(np.float32([[1], [0]]), x.size, 1))()
    with np.errstate(over="ignore"):
        naive.assert_stored(variant, y, x)


@pytest.mark.parametrize(("shape", "kernel", "stride", "pad", "windows"), POOLINGS, ids=str)
def test_pooling_matches_its_twin(variant, shape, kernel, stride, pad, windows):
    rng, window = np.random.default_rng(0), (kernel, stride, pad)
    output_shape = (shape[0], *windows, shape[3])
    zero = naive.random_tensor(variant, shape[3], True, rng)
    x = random_input(variant, shape, {"window"}, rng)
    y = naive.output(variant, output_shape, True, True)
    values = naive.numbers(x) - naive.numbers(zero)
    maxima = naive.pool(values, output_shape, window, False)
    narrow.Pool(variant, x, y, window, zero=zero)()
    naive.assert_stored(variant, y, maxima + naive.numbers(zero))

    epilogue = naive.random_epilogue(variant, output_shape, set(), 100, rng)
    narrow.Pool(variant, np.float32(naive.numbers(x)), y, window, **epilogue, zero=zero)()
    naive.assert_stored(variant, y, naive.epilogue(maxima, **epilogue))

    y = np.zeros(output_shape, np.float32)
    narrow.Pool(variant, x, y, window, **epilogue, zero=zero, average=True)()
    expected = naive.epilogue(naive.pool(values, output_shape, window, True), **epilogue)
    np.testing.assert_allclose(y, expected, atol=512 * 2.0**-23)  # Two roundings, below 512.


@pytest.mark.parametrize("shape", [(2, 3, 5, 3), (1, 9, 13, 64), (1, 1, 2, 3100)], ids=str)
@pytest.mark.parametrize("radius", [0, 2, 19])
def test_lrn_matches_its_twin(variant, shape, radius):
    rng = np.random.default_rng(0)
    x, y = random_input(variant, shape, {"window"}, rng), np.zeros(shape, np.float32)
    decoding = naive.random_epilogue(variant, shape, set(), 100, rng)["affine"]
    affine = np.float32([rng.normal(size=shape[3]), np.zeros(shape[3])])
    narrow.Lrn(variant, x, y, decoding, affine, radius=radius, bias=2, weight=0.25)()
    expected = naive.lrn(naive.epilogue(naive.numbers(x), decoding), radius, 2, 0.25)
    np.testing.assert_allclose(y, naive.epilogue(expected, affine), rtol=2.0**-10)  # The contract.


@only("bfloat16")
@pytest.mark.parametrize("bits", [0x7FC00000, 0xFFC00000, 0x7FFFFFFF, 0xFF800001], ids=hex)
def test_bfloat16_keeps_a_nan(variant, bits):
    identity = np.float32([[1], [0]])
    x = np.float32([1, 0, -2, -3]).reshape(1, 2, 2, 1)
    x.view(np.uint32)[0, 0, 1] = bits
    rounded, pooled, summed = (np.zeros((1, n, n, 1), np.uint16) for n in (2, 1, 1))
    narrow.Transform(variant, x, rounded, identity)()
    narrow.Pool(variant, rounded, pooled, [(2, 2), (1, 1), (0, 0)])()
    filters = packed(variant, naive.to_narrow(variant, np.ones((1, 1, 2, 2, 1))))
    narrow.Convolve(x, filters, summed, PLAIN, identity, activation="relu")()
    assert np.isnan(naive.numbers(rounded)).ravel().tolist() == [False, True, False, False]
    assert np.isnan([naive.numbers(pooled), naive.numbers(summed)]).all()


def test_bad_arguments_are_refused(variant):
    filters, affine = narrow.Filters(variant, (1, 4, 3, 3, 2)), np.ones((2, 4), np.float32)
    x, y = np.zeros((1, 5, 5, 2), variant.format), np.zeros((1, 3, 3, 4), variant.format)
    with pytest.raises(ShapeError, match="too few for 3 outputs"):
        narrow.Convolve(x[:, :4], filters, y, PLAIN, affine)
    with pytest.raises(ShapeError, match="x has shape"):
        narrow.Convolve(x[..., :1], filters, y, PLAIN, affine)
    with pytest.raises(UsageError, match="not packed for a dilation"):
        narrow.Convolve(x, filters, y, [(1, 1, 2)] * 2, affine)
    with pytest.raises(UsageError, match="elements of type"):
        narrow.Transform(variant, y.astype(np.int16), y, affine)
    with pytest.raises(UsageError, match="affine must be an array"):
        narrow.Pool(variant, x, x.copy(), [(1, 1), (1, 1), (0, 0)], average=True)
    with pytest.raises(ShapeError, match="cannot pack"):
        narrow.Filters(variant, (1, 1, 1, 1, narrow.MAX_DEPTH + 1))


def test_the_instruction_set_limits_the_variants(isa):
    extensions = {name.partition("_")[2] for name in narrow.variant_names()}
    assert isa != "baseline" or not extensions
    assert isa == "avx512" or not any("512" in name for name in extensions)
    with pytest.raises(UsageError, match="not available"):
        narrow.Variant("int8_" + ("avx2" if isa in ("baseline", "neon") else "neon"))
