"""The three passes of real nets' layers against float64. At these sizes cuDNN turns to FFTs and
Winograd transforms, which no small case reaches.

Each error is added to errors.tsv in $GPU_LOG_DIR. On the emulator, whose errors mean nothing, the
batches are cut down to what numpy does quickly.
"""

import math
import os
from pathlib import Path

import numpy as np
import pytest

import cudnn_ctypes as cudnn
from tests.cudnn.cases import CASES, REAL_SIZES, reference, unfolded_reference
from tests.cudnn.plugin import on_real_gpu

# As shares of the largest value. The first is Caffe's own tolerance: float32 sums of 200,000 terms
# err by about 1e-5, and TF32 by about 3e-4.
EXACT, TF32, RECOGNISABLE = 1e-4, 2**-9, 0.25
RESULTS = {"forward": "y", "backward_data": "dx", "backward_filter": "dw"}
CHOICES = {
    "default": {},
    "gpu-mode": {"deterministic": True},
    "timed": {"benchmark": True},
    "legacy": {"api": "legacy"},
}


class Layer:
    """A case's random operands on the device, and the float64 results."""

    def __init__(self, name, case):
        self.name, self.case = name, case
        self.descriptors = case.descriptors()
        shapes = case.x, case.w, self.descriptors[2].output_shape(*self.descriptors[:2])
        random = np.random.default_rng(0)
        host = [random.standard_normal(shape, np.float32) for shape in shapes]
        self.expected = unfolded_reference(case, *host)
        self.x, self.w, self.dy = map(cudnn.DeviceArray.from_numpy, host)

    def error(self, handle, direction, accumulate=False, **options):
        """The engine that ran, and its largest error as a share of the largest value."""
        convolution, expected = self.case.on(handle, **options), self.expected[RESULTS[direction]]
        inputs = {"forward": (self.x, self.w), "backward_data": (self.dy, self.w)}
        with cudnn.DeviceArray(expected.shape) as result:
            cudnn.memset(handle.stream, result, 0 if accumulate else 0xFF)  # That is NaN.
            for _ in range(1 + accumulate):
                run = getattr(convolution, direction)
                run(*inputs.get(direction, (self.dy, self.x)), result, accumulate=accumulate)
            actual = result.to_numpy(handle.stream) / (1 + accumulate)
        error = np.abs(actual - expected).max() / np.abs(expected).max()
        return convolution.chosen_engines[direction], error


@pytest.fixture(scope="module")
def layers():
    return {}


@pytest.fixture(params=REAL_SIZES)
def layer(request, gpu, layers):
    name, case = request.param, REAL_SIZES[request.param]
    if not on_real_gpu(request.config):
        case = case._replace(
            x=(min(case.x[0], max(2**16 // math.prod(case.x[1:]), 1)), *case.x[1:])
        )
    if name not in layers:
        layers[name] = Layer(name, case)
    return layers[name]


@pytest.fixture
def record(gpu, tmp_path):
    """Line by line, so that a crash loses nothing."""
    path = Path(os.environ.get("GPU_LOG_DIR", tmp_path), "errors.tsv")
    with path.open("a", buffering=1) as file:
        if not file.tell():
            print("gpu\tcudnn\tlayer\tpass\tengine\tverdict\terror\tmilliseconds", file=file)
        yield lambda *cells: print(gpu.name, cudnn.version(), *cells, sep="\t", file=file)


@pytest.mark.parametrize("name", ["caffe-groups", "uneven", "depthwise"])
def test_the_quick_reference_agrees_with_the_obvious_one(name):
    case, random = CASES[name], np.random.default_rng(0)
    x, w, convolution = case.descriptors()
    x, w, dy = (random.normal(size=s) for s in (case.x, case.w, convolution.output_shape(x, w)))
    obvious = reference(case, x, w, np.zeros(len(w)), dy)
    for result, values in unfolded_reference(case, x, w, dy).items():
        np.testing.assert_allclose(values, obvious[result], atol=1e-12)


@pytest.mark.parametrize("choice", CHOICES)
def test_the_chosen_engines_are_exact(handle, layer, record, choice):
    errors = {}
    for direction in RESULTS:
        accumulate = choice == "gpu-mode" and direction == "backward_filter"
        engine, error = layer.error(handle, direction, accumulate, **CHOICES[choice])
        record(layer.name, direction, engine, f"chosen: {choice}", f"{error:.1e}", "")
        errors[direction, engine] = error
    assert all(error <= EXACT for error in errors.values()), errors


def tolerance_of(row):
    """An engine that is refused for its arithmetic has only to compute the right thing."""
    if row.rejected in (None, "workspace over the limit"):
        return EXACT
    return TF32 if row.rejected == "TF32" else RECOGNISABLE


def test_every_engine_is_as_exact_as_its_verdict_says(request, gpu, handle, layer, record):
    wrong, tried = {}, set()
    for direction, rows in cudnn.engines(*layer.descriptors, device=gpu).items():
        assert any(row.rejected is None for row in rows)
        for row in rows:
            if (direction, row.rejected) in tried and not on_real_gpu(request.config):
                continue  # The table has run them all, and the emulator's sums do not differ.
            tried.add((direction, row.rejected))
            error = math.nan
            if row.milliseconds is not None:
                name, error = layer.error(handle, direction, engine=row)
                assert name == row.name
                if not error <= tolerance_of(row):
                    wrong[direction, row.name, row.rejected] = error
            verdict = row.rejected or "accepted"
            record(layer.name, direction, row.name, verdict, f"{error:.1e}", row.milliseconds)
    assert not wrong
