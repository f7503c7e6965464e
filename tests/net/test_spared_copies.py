"""Layers that only move values: where their copies are spared, and that every blob is right."""

import numpy as np
import pytest

from caffelite._kernels.layout import CopyBox
from caffelite.compile import pieces, program
from tests.conftest import unoptimized
from tests.net.plans import fused, listing, programs
from tests.net.prototxt import assert_same_values, conv, inputs, layer, make_net

SLICE_CHANNELS = "slice_param { slice_point: 18 }"


@pytest.fixture(autouse=True)
def poisoned(monkeypatch):
    monkeypatch.setattr(program, "poison_dead_values", True)


def stem(batch=2, channels=20):
    return inputs("data", batch, 3, 6, 7) + conv("x", "data", channels)


def concat(name, bottoms, axis=1):
    return layer(name, "Concat", bottoms, rest=f"concat_param {{ axis: {axis} }}")


def dense_unit(name, bottom):
    normalized = layer(f"{name}_bn", "BatchNorm", bottom) + conv(f"{name}_new", f"{name}_bn", 5)
    return normalized + concat(name, f"{bottom} {name}_new")


def shuffle_unit(name, bottoms, point=None, group=2):
    settings = f"shuffle_channel_param {{ group: {group} }}"
    text = concat(f"{name}_all", bottoms) + layer(
        name, "ShuffleChannel", f"{name}_all", rest=settings
    )
    cut = f"slice_param {{ slice_point: {point} }}"
    return text + (layer(f"{name}_cut", "Slice", name, f"{name}a {name}b", cut) if point else "")


def ssd_heads(batch):
    text = stem(batch) + conv("small", "x", 8, more="stride: 2")
    for name, bottom in (("a", "x"), ("b", "small")):
        text += conv(name, bottom, 6)
        text += layer(f"{name}_p", "Permute", name, rest="permute_param { order: [0, 2, 3, 1] }")
        text += layer(f"{name}_f", "Flatten", f"{name}_p")
    return text + concat("all", "a_f b_f")


def copying_layers(net):
    """Those that a pass makes a copy for."""
    names = set()
    for each in programs(net):
        for index, call in each._schedule:
            if isinstance(call, CopyBox):
                names.update(line.param.name for line in each.listing.accesses[index].op.lines)
    return sorted(names)


def assert_every_blob_is_right(net, text):
    with unoptimized():
        reference = make_net(text)
        reference.forward()
    for name in (*net.outputs, *net.blobs):
        assert_same_values(net.blobs[name].data, reference.blobs[name].data, name)


DENSE = stem() + dense_unit("one", "x") + dense_unit("two", "one") + dense_unit("all", "two")
HALVES = stem(channels=37) + layer("cut", "Slice", "x", "a b", SLICE_CHANNELS)
ROWS = (
    stem(1) + layer("flat", "Flatten", "x") + layer("cut", "Slice", "flat", "a b", SLICE_CHANNELS)
)
SKIP = conv("deep", "x", 16) + concat("all", "deep x")
CASES = {
    "dense block": (DENSE, []),
    "dense block, read on": (DENSE + conv("y", "all", 4), []),
    "skip connection": (stem() + SKIP, []),
    "part as a residual": (stem() + SKIP + conv("c", "all", 20) + layer("y", "Eltwise", "c x"), []),
    "pooled part": (
        stem() + SKIP + layer("y", "Pooling", "x", rest="pooling_param { kernel_size: 2 }"),
        [],
    ),
    "narrow part": (stem(channels=3) + SKIP, ["all"]),
    "reader of dense images": (stem() + SKIP + layer("y", "MVN", "x"), ["all"]),
    "reshaped part": (
        stem() + SKIP + layer("f", "Flatten", "x") + layer("y", "Bias", "f"),
        ["all"],
    ),
    "part of two": (stem() + SKIP + concat("again", "x deep"), ["again"]),
    "part twice": (stem() + concat("all", "x x"), ["all"]),
    "window in a stack of rows": (stem() + SKIP + concat("rows", "x x", 2), ["rows"]),
    "slice": (HALVES + conv("y", "a", 4) + conv("z", "b", 4), []),
    "slice, joined again": (HALVES + conv("y", "a", 4) + concat("all", "b y"), ["all"]),
    "slice with a kept top": (HALVES + conv("y", "a", 4), ["cut"]),
    "ssd heads": (ssd_heads(1), []),
    "ssd heads, read on": (ssd_heads(1) + layer("y", "Softmax", "all"), []),
    "ssd heads of a batch": (ssd_heads(2), ["all"]),
    "slice of a row": (ROWS + layer("y", "Softmax", "a") + layer("z", "Softmax", "b"), []),
    "row, joined again": (ROWS + concat("all", "b a"), ["all"]),
    "stack of images": (stem() + conv("c", "x", 20) + concat("all", "x c", 0), []),
    "an input": (
        inputs("data", 1, 5) + concat("all", "data data") + layer("y", "MVN", "all"),
        ["all"],
    ),
}


@pytest.mark.parametrize(("text", "copying"), CASES.values(), ids=CASES)
def test_only_these_layers_copy(text, copying):
    net = make_net(text)
    assert copying_layers(net) == copying
    assert_every_blob_is_right(net, text)


def test_the_plan_says_where_a_part_lies():
    lines = listing(make_net(DENSE))
    assert "direct [x]: data -> x (2x20x6x7 float32 channels-last, in all)" in lines


def test_a_part_that_a_script_keeps_has_memory_of_its_own():
    net = make_net(DENSE)
    results = net.forward(blobs=["one"])
    results["one"][...] = 0
    assert np.all(results["all"][:, :25])


@pytest.mark.parametrize("text", [DENSE, ssd_heads(2)], ids=["windows", "nesting"])
def test_copies_are_spared_in_a_slice_of_the_batch_too(monkeypatch, text):
    monkeypatch.setattr(pieces, "SLICE_BYTES", 5000)
    text += conv("y", "all", 1) if text is DENSE else ""
    net = make_net(text)
    assert "for each of 2 pieces:" in listing(net)
    assert_every_blob_is_right(net, text)


@pytest.mark.parametrize(
    ("point", "group", "other", "groups"),
    [
        (20, 2, 20, ["s_all s s_cut"]),
        (6, 2, 20, ["s_all s s_cut"]),
        (7, 2, 20, ["s_all s"]),
        (None, 2, 20, ["s_all s"]),
        (20, 4, 20, []),
        (20, 2, 10, []),
    ],
)
def test_a_shuffle_of_two_halves_joins_its_neighbours(point, group, other, groups):
    text = stem() + conv("c", "x", other) + shuffle_unit("s", "x c", point, group)
    net = make_net(text)
    assert fused(net) == groups
    assert_every_blob_is_right(net, text)


def test_shufflenet_units_follow_one_another():
    text = stem(channels=18) + conv("c", "x", 18) + shuffle_unit("s", "x c", 18)
    text += conv("d", "sb", 18) + shuffle_unit("t", "sa d", 18) + concat("all", "tb ta")
    net = make_net(text)
    assert fused(net) == ["s_all s s_cut", "t_all t t_cut"]
    assert_every_blob_is_right(net, text)
