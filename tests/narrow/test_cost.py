"""Which layers the cost model gives to the narrow kernels."""

from types import SimpleNamespace

import pytest

from caffelite._kernels import runtime
from caffelite.narrow import cost
from caffelite.simd import convolution_method
from caffelite.simd.convolution_method import Correlation
from tests.narrow.nets import CLASSIC, kernels, unit
from tests.net.prototxt import conv, inputs, layer, make_net

LAYERS = {
    "1x1": ((1, 256, 256, 1, 1), (1, 28, 28, 256)),
    "3x3": ((1, 256, 256, 3, 3), (1, 56, 56, 256)),
    "depthwise": ((256, 1, 1, 3, 3), (1, 28, 28, 256)),
    "one-row": ((1, 4096, 4096, 1, 1), (1, 1, 1, 4096)),
    "many-rows": ((1, 4096, 4096, 1, 1), (256, 1, 1, 4096)),
}


@pytest.mark.parametrize(
    ("isa", "is_amd", "variant", "narrow"),
    [
        ("avx512", True, "int8_avx512vnni", "1x1 3x3 depthwise one-row many-rows"),
        ("avx512", True, "bfloat16_avx512bf16", "1x1 depthwise one-row many-rows"),
        ("avx512", False, "bfloat16_avx512bf16", "one-row"),
        ("avx512", False, "int8_avx2", "one-row"),
        ("avx2", True, "int8_avx2", "1x1 depthwise one-row many-rows"),
        ("avx2", True, "bfloat16_avx2", "one-row"),
    ],
)
def test_only_layers_that_gain_are_narrow(isa, is_amd, variant, narrow, monkeypatch):
    monkeypatch.setattr(runtime, "isa", lambda: isa)
    monkeypatch.setattr(runtime, "is_amd", lambda: is_amd)
    stand_in = SimpleNamespace(name=variant, format="B" if "int8" in variant else "H")
    sizes = {name: Correlation(f, [(1, 0, 1, 1)] * 2, y, False) for name, (f, y) in LAYERS.items()}
    assert [n for n in LAYERS if cost.pays(stand_in, sizes[n], has_winograd=True)] == narrow.split()


def test_a_winograd_layer_goes_narrow_rather_than_widen_a_concat(monkeypatch):
    monkeypatch.setattr(cost, "speed", lambda variant: 2.0)  # Both as on a Zen 4.
    monkeypatch.setattr(convolution_method, "STREAM_COST", 12)
    fire = inputs("x", 1, 64, 16, 16) + unit("squeeze", "x", 48, 1) + unit("wide", "squeeze", 96)
    joined = unit("side", "squeeze", 96, 1) + layer("all", "Concat", "side wide")
    found = []
    for text in (fire + joined + conv("y", "all", 64, 1), fire + conv("y", "wide", 96)):
        net = make_net(text)
        net.set_precision("bfloat16")
        found.append(kernels(net)["wide"])
    assert found == ["bfloat16 direct", "winograd4"]


@pytest.mark.parametrize(
    ("name", "lanes", "narrow"),
    [
        ("int8_avx512vnni", 16, [10, 16, 32, 48, 528]),
        ("int8_avx2", 8, [32, 528]),
        ("int8_neondot", 4, [16, 32, 48, 528]),
        ("bfloat16_avx2", 8, [16, 32, 48, 528]),
    ],
)
def test_maxima_of_a_few_ragged_channels_need_masks(name, lanes, narrow):
    stand_in = SimpleNamespace(name=name, lanes=lanes, format="B" if "int8" in name else "H")
    assert [n for n in (10, 16, 32, 48, 528) if cost.pooling_pays(stand_in, n)] == narrow


def test_a_pooling_that_does_not_pay_stays_in_float32(always_narrow, monkeypatch):
    monkeypatch.setattr(cost, "pooling_pays", lambda variant, channels: False)
    net = make_net(CLASSIC)
    net.set_precision("bfloat16")
    assert [kernels(net)[name] for name in ("pool", "b")] == ["pooling", "bfloat16 direct"]


@pytest.mark.parametrize(("name", "pays"), [("int8_avx2", False), ("int8_avx512vnni", True)])
def test_a_light_layer_with_ragged_outputs_needs_masks(name, pays, monkeypatch):
    monkeypatch.setattr(runtime, "isa", lambda: "avx512" if "512" in name else "avx2")
    sizes = Correlation((1, 28, 3, 3, 3), [(1, 0, 1, 1)] * 2, (2, 22, 22, 28), False)
    stand_in = SimpleNamespace(name=name, format="B")
    assert cost.pays(stand_in, sizes, has_winograd=False, widened=10_000) == pays
