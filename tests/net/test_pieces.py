"""A batch in slices, and an image in tiles, give what the whole gives."""

import re

import numpy as np
import pytest

from caffelite.compile import pieces, program
from caffelite.compile.arena import Lifetime, place
from tests.conftest import unoptimized
from tests.net.plans import listing, programs
from tests.net.prototxt import assert_same_values, conv, dense, inputs, layer, make_net


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(program, "poison_dead_values", True)
    monkeypatch.setattr(pieces, "SLICE_BYTES", 20_000)
    monkeypatch.setattr(pieces, "TILE_BYTES", 20_000)
    monkeypatch.setattr(pieces, "MOST_TILE_WORK", 8)


def piece_count(net):
    return max(each.listing.pieces for each in programs(net))


def assert_all_blobs_right(net, text, **options):
    with unoptimized():
        plain = make_net(text, **options)
        plain.forward()
    for name in (*net.outputs, *net.blobs):
        assert_same_values(net.blobs[name].data, plain.blobs[name].data, name)


def random_window(rng, name, bottom):
    kernel, stride = rng.integers(1, 5, size=2), rng.integers(1, 3, size=2)
    pad = rng.integers(kernel)
    window = " ".join(
        f"{field}_h: {h} {field}_w: {w}"
        for field, (h, w) in {"kernel": kernel, "stride": stride, "pad": pad}.items()
    )
    filters = f"convolution_param {{ num_output: 8 {window} dilation: {rng.integers(1, 3)} }}"
    rounding = rng.choice(["CEIL", "FLOOR"])
    choices = [
        ("Convolution", filters),
        ("Convolution", filters),
        ("Deconvolution", filters),
        ("Pooling", f"pooling_param {{ pool: MAX {window} round_mode: {rounding} }}"),
        ("Pooling", f"pooling_param {{ pool: AVE {window} round_mode: {rounding} }}"),
        ("LRN", "lrn_param { local_size: 3 alpha: 0.5 norm_region: WITHIN_CHANNEL }"),
        ("Upsample", "upsample_param { scale: 2 }"),
    ]
    kind, rest = choices[rng.integers(len(choices))]
    return layer(name, kind, bottom, rest=rest)


@pytest.mark.parametrize("seed", range(60))
def test_tiles_of_random_windows_give_the_whole_image(seed):
    rng = np.random.default_rng(seed)
    text = inputs("data", rng.integers(1, 3), 2, *rng.integers(50, 70, size=2))
    text += conv("x0", "data", 8)
    text += "".join(random_window(rng, f"x{i + 1}", f"x{i}") for i in range(3))
    text += conv("side", "x3", 8) + layer("sum", "Eltwise", "x3 side") + conv("y", "sum", 1, 1)
    net = make_net(text)
    assert piece_count(net) > net.blobs["data"].shape[0]
    assert_all_blobs_right(net, text)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("batch", "slices"), [(12, 3), (9, 3), (7, 7), (101, 34)])
def test_a_batch_is_cut_into_equal_slices_that_repeat_next_to_nothing(batch, slices, dtype):
    text = inputs("data", batch, 3, 12, 48 // np.dtype(dtype).itemsize) + conv("x", "data", 8)
    text += layer("mean", "Pooling", "x", rest="pooling_param { pool: AVE global_pooling: true }")
    text += layer("gate", "Flatten", "mean")
    text += layer("y", "Scale", "x gate", rest="scale_param { axis: 0 }") + dense("fc", "y", 3)
    net = make_net(text, dtype=dtype)
    assert piece_count(net) == slices
    assert_all_blobs_right(net, text, dtype=dtype)


def test_layers_that_see_the_whole_run_after_the_pieces():
    text = inputs("data", 1, 1, 64, 64) + conv("a", "data", 16) + conv("b", "a", 2)
    text += layer("y", "MVN", "b")
    net = make_net(text)
    kernels = [re.match(r" *\w+", line)[0] for line in listing(net)]
    assert kernels[:3] == ["copy", "for", "  cut"] and kernels[-1] == "general"
    assert_all_blobs_right(net, text)


@pytest.mark.parametrize("axis", [0, 2])
def test_nothing_is_cut_across_a_layer_that_mixes_the_axis(axis):
    shape = (40, 1, 8, 8) if axis == 0 else (1, 1, 64, 64)
    text = inputs("data", *shape) + conv("a", "data", 8)
    text += layer("b", "Softmax", "a", rest=f"softmax_param {{ axis: {axis} }}") + conv("y", "b", 1)
    net = make_net(text)
    assert piece_count(net) == 1
    assert_all_blobs_right(net, text)


@pytest.mark.parametrize("seed", range(20))
def test_values_that_live_at_one_time_never_share_bytes(seed):
    rng = np.random.default_rng(seed)
    lifetimes = [Lifetime(rng.integers(500), *sorted(rng.integers(12, size=2))) for _ in range(30)]
    offsets, size = place(lifetimes, 64)
    assert not any(offset % 64 for offset in offsets)
    for moment in range(12):
        users = np.zeros(size, int)
        for offset, (nbytes, first, last) in zip(offsets, lifetimes, strict=True):
            assert offset + nbytes <= size
            users[offset : offset + nbytes] += first <= moment <= last
        assert users.max() <= 1


def test_a_line_of_layers_needs_room_for_two_values():
    text = inputs("x0", 1, 16, 4, 4) + "".join(conv(f"x{i + 1}", f"x{i}", 16) for i in range(9))
    (compiled,) = programs(make_net(text))
    assert compiled.listing.arena_bytes == 2 * 16 * 4 * 4 * 4
