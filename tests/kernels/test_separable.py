"""The kernel that runs three convolutions as one, against their naive twins in turn."""

from typing import NamedTuple

import numpy as np
import pytest

from caffelite._kernels import runtime
from caffelite._kernels.convolution import PackedFilters, Separable
from caffelite.errors import ShapeError, UsageError
from tests.kernels.images import assert_window, output_window, windowed
from tests.kernels.naive_convolution import correlate


class Case(NamedTuple):
    pixels: tuple  # Batch, height, width.
    channels: tuple  # In, between, out.
    window: tuple = (3, 1, 1)  # Side, stride and pad of the depthwise stage.
    first_window: tuple = (1, 1, 0)

    def __str__(self):
        return "-".join(map(str, self)).replace(" ", "")


def random_case(seed):
    rng = np.random.default_rng(seed)
    side, stride = (3, 5)[seed % 2], 1 + seed // 2 % 2
    pixels = rng.integers((1, 11, 11), (4, 30, 60)).tolist()
    channels = rng.integers((1, 2, 1), (20, 90, 40)).tolist()
    first_window = [(1, 1, 0), (3, 2, 1), (2, 1, 0)][seed % 3]
    return Case(
        tuple(pixels), tuple(channels), (side, stride, int(rng.integers(side))), first_window
    )


CASES = [
    Case((1, 1, 1), (1, 2, 1)),
    Case((2, 1, 70), (3, 16, 5), (5, 1, 4)),  # Bands that need no new row.
    Case((1, 70, 1), (3, 16, 5), (5, 2, 2)),
    Case((3, 7, 7), (70, 128, 64)),  # One band per image, and deep reductions.
    Case((1, 37, 50), (8, 67, 17)),
    Case((1, 7, 101), (8, 19, 17)),  # Bands of one row.
    Case((1, 24, 10), (4, 20, 8), (3, 2, 0)),  # The last row and column go unused.
    Case((2, 2, 9), (4, 20, 8), (3, 2, 0)),  # The window overhangs.
    Case((2, 9, 2), (4, 20, 8), (5, 2, 1)),
    Case((2, 33, 35), (3, 32, 16), first_window=(3, 2, 1)),
    *map(random_case, range(12)),
]


def stage(rng, method, shape, size, window):
    """A stage with a random epilogue, and its weights."""
    side, stride, pad = window
    weights = rng.standard_normal((*shape, side, side), np.float32) / (side * shape[2] ** 0.5)
    filters, channels = PackedFilters(weights.shape, method), shape[0] * shape[1]
    filters.pack(weights)
    slopes = rng.random(channels, np.float32)
    return {
        "filters": filters,
        "slides": [(stride, pad, 1, 1)] * 2,
        "size": [int((n + 2 * pad - side) / stride) + 1 for n in size],
        "affine": rng.standard_normal((2, channels), np.float32) if rng.random() < 0.8 else None,
        "activation": [None, "relu", "relu", (slopes, 1.5)][rng.integers(4)],
        "weights": weights,
    }


def problem(case, seed=0):
    rng, (inputs, between, outputs) = np.random.default_rng(seed), case.channels
    expand = stage(rng, "direct", (1, between, inputs), case.pixels[1:], case.first_window)
    depthwise = stage(rng, "depthwise", (between, 1, 1), expand["size"], case.window)
    project = stage(rng, "direct", (1, outputs, between), depthwise["size"], (1, 1, 0))
    shape = (case.pixels[0], *project["size"], outputs)
    project["residual"] = windowed(rng.standard_normal(shape, np.float32)) if seed % 2 else None
    image = rng.standard_normal((*case.pixels, inputs), np.float32)
    return image, [expand, depthwise, project], output_window(shape)


def naive(image, stages):
    for each in stages:
        groups, outputs = each["weights"].shape[:2]
        shape = (len(image), *each["size"], groups * outputs)
        image = correlate(image, each["weights"], shape, each["slides"])
        if each["affine"] is not None:
            image = image * each["affine"][0] + each["affine"][1]
        if each.get("residual") is not None:
            image = image + each["residual"]
        if each["activation"] is not None:
            slope, ceiling = (0, np.inf) if each["activation"] == "relu" else each["activation"]
            image = np.minimum(np.where(image < 0, slope * image, image), ceiling)
    return image


@pytest.mark.parametrize(("seed", "case"), list(enumerate(CASES)), ids=str)
def test_it_matches_the_three_convolutions_in_turn(isa, seed, case):
    image, stages, output = problem(case, seed)
    Separable(windowed(image) if seed % 4 > 1 else image, stages, output)()
    expected = naive(image, stages)
    assert_window(output, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("window", [(3, 1, 1), (3, 2, 1), (5, 1, 2), (5, 2, 2)], ids=str)
def test_the_bits_do_not_depend_on_which_thread_takes_which_band(isa, window):
    image, stages, output = problem(Case((2, 45, 50), (4, 20, 6), window))
    call, results = Separable(image, stages, output), set()
    for threads in (1, 2, 2, 3, 3, 7, 7):
        runtime.set_num_threads(threads)
        output[...] = np.nan
        call()
        results.add(output.tobytes())
    assert len(results) == 1


def test_rows_of_an_earlier_call_are_not_taken_for_this_one(isa):
    runtime.set_num_threads(1)
    image, stages, output = problem(Case((1, 5, 6), (4, 20, 6)))
    call = Separable(image, stages, output)
    values = image.copy()
    image[...] = np.nan
    call()
    image[...] = values
    call()
    expected = naive(image, stages)
    assert_window(output, expected, atol=1e-5 * np.abs(expected).max())


def test_a_nan_spreads_over_one_window_and_no_further(isa):
    image, stages, output = problem(Case((2, 9, 10), (4, 20, 6)))
    image[0, 8, 9, 1] = np.nan
    Separable(image, stages, output)()
    expected = np.zeros(output.shape, bool)
    expected[0, 7:, 8:] = True
    np.testing.assert_array_equal(np.isnan(output), expected)


@pytest.mark.parametrize(
    ("number", "changes"),
    [
        (0, {"size": (0, 6)}),
        (0, {"size": (6, 6)}),
        (0, {"slides": [(1, 0, 1, 2)] * 2}),
        (0, {"residual": np.zeros((1, 5, 6, 20), np.float32)}),
        (1, {"slides": [(1, 2, 2, 1)] * 2}),
        (1, {"slides": [(1, -1, 1, 1)] * 2}),
        (1, {"slides": [(1, 1, 1, 1), (2, 4, 1, 1)]}),
        (1, {"affine": np.ones((2, 19), np.float32)}),
        (2, {"slides": [(1, 1, 1, 1)] * 2}),
        (2, {"size": (5, 7)}),
    ],
)
def test_stages_that_do_not_fit_are_refused(number, changes):
    image, stages, output = problem(Case((1, 5, 6), (4, 20, 6)))
    stages[number] |= changes
    with pytest.raises(ShapeError):
        Separable(image, stages, output)


def test_other_methods_are_refused():
    image, stages, output = problem(Case((1, 5, 6), (4, 20, 6)))
    with pytest.raises(UsageError, match="do not make a separable"):
        Separable(image, stages[1:], output)
