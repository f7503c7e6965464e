"""A solver's net shares memory between blobs and between filters, and no script can tell."""

import tracemalloc

import numpy as np
import pytest

import caffelite
from caffelite.net import training_memory
from caffelite.proto.caffe_pb2 import SolverParameter
from caffelite.proto.definitions import load_net

SHAPE = (2, 16, 12, 12)
BLOCKS = 6


def layer(kind, bottoms, top, settings="", name=""):
    bottoms = " ".join(f'bottom: "{each}"' for each in bottoms)
    return (
        f'layer {{ name: "{name or top + kind}" type: "{kind}" {bottoms} top: "{top}" {settings} }}'
    )


def convolution(bottom, top, size, normalized=True):
    settings = f"""convolution_param {{ num_output: {SHAPE[1]} kernel_size: {size} pad: {size // 2}
        weight_filler {{ type: "xavier" }} }}"""
    scale = 'scale_param { bias_term: true filler { type: "uniform" } bias_filler { value: 0.1 } }'
    norm = layer("BatchNorm", [top], top) + layer("Scale", [top], top, scale)
    return layer("Convolution", [bottom], top, settings) + norm * normalized


def residual_net():
    """Shortcuts are plain, or a normalized convolution. One branch ends in a bare convolution."""
    text = f'input: "data" input_shape {{ dim: {list(SHAPE)} }}' + convolution("data", "sum0", 1)
    for i in range(1, BLOCKS + 1):
        below, shortcut = f"sum{i - 1}", f"sum{i - 1}" if i % 3 else f"shortcut{i}"
        text += convolution(below, shortcut, 1) * (shortcut != below)
        text += convolution(below, f"branch{i}", 3, normalized=i != 2)
        weights = "eltwise_param { coeff: 1 coeff: -0.5 }"
        text += layer("Eltwise", [shortcut, f"branch{i}"], f"sum{i}", weights)
        text += layer("ReLU", [f"sum{i}"], f"sum{i}")
    mean = "loss_weight: 0.001 reduction_param { operation: SUMSQ }"
    return text + layer("Reduction", [f"sum{BLOCKS}"], "loss", mean)


def make_solver(**settings):
    caffelite.set_random_seed(0)
    param = SolverParameter(base_lr=0.01, momentum=0.9, lr_policy="fixed", **settings)
    param.net_param.CopyFrom(load_net(residual_net()).param)
    return caffelite.get_solver(param)


def feed(solver, rng, shape=None):
    data = solver.net.blobs["data"]
    data.reshape(shape or data.shape)
    data.data[...] = rng.normal(size=data.shape)


@pytest.fixture
def unshared(monkeypatch):
    """Call it, and solvers stop sharing memory."""
    monkeypatch.setattr(training_memory, "LEAST_BYTES", 0)
    return lambda: monkeypatch.setattr(
        training_memory.TrainingMemory, "before_training_pass", lambda *args, **named: None
    )


def everything_in(net):
    for name, blob in net.blobs.items():
        yield name, blob.data.copy()
        yield f"{name}.diff", blob.diff.copy()


def random_script(seed):
    rng, solver = np.random.default_rng(seed), make_solver(iter_size=1 + seed % 2)
    net, held, seen = solver.net, [], []
    blobs = list(net.blobs.values())[:-1]
    for _ in range(6):
        feed(solver, rng)
        solver.step(1)
        blob, action = blobs[rng.integers(len(blobs))], rng.integers(8)
        if action == 0:
            feed(solver, rng)
            net.forward()  # The diffs are still those of the step.
        elif action == 1:
            net.backward()
        elif action == 2:
            held.append(blob.diff if rng.integers(2) else blob.data)
        elif action == 3:
            for name in net.blobs:
                if name.startswith("sum"):
                    net.blobs[name].diff[...] = 7
        elif action == 4:
            for params in net.params.values():
                params[0].data[...] *= 0.9
        elif action == 5:
            feed(solver, rng, (2, 16, *rng.integers(6, 16, 2)))
            solver.step(2)
        if rng.integers(2):
            seen += everything_in(net)
        seen += [("held", array.copy()) for array in held]
    return [*seen, *everything_in(net), *((n, p[0].data.copy()) for n, p in net.params.items())]


@pytest.mark.parametrize("seed", range(12))
def test_a_script_sees_the_same(seed, unshared):
    seen = random_script(seed)
    unshared()
    for (name, got), (_, expected) in zip(seen, random_script(seed), strict=True):
        # A recipe rounds a product and a sum that a kernel fuses.
        np.testing.assert_allclose(got, expected, 0, 1e-5 * abs(expected).max(), err_msg=name)


def test_training_gives_the_same_bits_in_less_memory(unshared):
    def run():
        solver = make_solver()
        feed(solver, np.random.default_rng(0), (4, 16, 48, 48))
        solver.net.reshape()
        tracemalloc.start()
        try:
            solver.step(3)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        return [blobs[0].data for blobs in solver.net.params.values()], peak

    weights, peak = run()
    unshared()
    expected, unshared_peak = run()

    for got, wanted in zip(weights, expected, strict=True):
        np.testing.assert_array_equal(got, wanted)
    # Seven normalized blobs give up data and diff, and five others their diff, for two rooms.
    assert (unshared_peak - peak) / (4 * 16 * 48 * 48 * 4) > 7 * 2 + 5 - 2 - 0.5
