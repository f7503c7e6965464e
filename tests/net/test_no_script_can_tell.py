"""Random scripts see the same with the compiler and SIMD kernels as with neither."""

import os

import numpy as np
import pytest

import caffelite
from caffelite.compile import pieces, program, windows
from tests.conftest import unoptimized
from tests.net.prototxt import assert_same_values, make_net
from tests.net.random_nets import GATES, RandomNet, RandomScript

SEEDS = range(int(os.environ.get("CAFFELITE_TEST_SEEDS", "40")))


def observations(seed, training):
    text = RandomNet(np.random.default_rng(seed), training).text
    caffelite.set_random_seed(seed)
    net = make_net(text, caffelite.TRAIN if training else caffelite.TEST, seed)
    return RandomScript(net, seed, training).run(steps=25)


def assert_same_observations(seen, expected):
    assert [what for what, _ in seen] == [what for what, _ in expected]
    gates_agree = True
    for index, ((what, got), (_, want)) in enumerate(zip(seen, expected, strict=True)):
        if what == GATES:
            # Rounding can carry a value across zero, in a few passes out of a hundred. A ReLU's
            # gradient jumps there, so two right gradients can differ by far more than rounding.
            gates_agree = np.array_equal(got > 0, want > 0)
        if gates_agree or "gradient" not in what:
            # Rounding grows through a dozen layers, and batch statistics of few values magnify it.
            assert_same_values(got, want, f"observation {index}: {what}", tolerance=2e-3)


@pytest.mark.parametrize("training", [False, True], ids=["inference", "training"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_script_sees_the_same_either_way(seed, training, monkeypatch):
    monkeypatch.setattr(program, "poison_dead_values", True)
    monkeypatch.setattr(windows, "FEWEST_CHANNELS", 1)
    if seed % 2:  # These nets are small, so what counts as large has to be too.
        monkeypatch.setattr(pieces, "SLICE_BYTES", 2000)
        monkeypatch.setattr(pieces, "TILE_BYTES", 3000)
        monkeypatch.setattr(pieces, "MOST_TILE_WORK", 5)
    seen = observations(seed, training)
    with unoptimized():
        expected = observations(seed, training)

    assert_same_observations(seen, expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_pass_gives_the_same_bits_whether_or_not_its_size_is_new(seed):
    rng = np.random.default_rng(seed)
    text = RandomNet(rng, training=False, in_place_chance=1).text
    net = make_net(text, seed=seed)
    net.forward()
    net.blobs["data"].reshape(*net.blobs["data"].shape[:2], 6, 11)
    given = {name: rng.normal(size=net.blobs[name].shape) for name in net.inputs}
    first = {name: array.copy() for name, array in net.forward(**given).items()}
    np.testing.assert_equal(net.forward(**given), first)
