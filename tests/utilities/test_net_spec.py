import copy
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format

from caffelite import coord_map
from caffelite.errors import DefinitionError, ShapeError, UsageError
from caffelite.net_spec import NetSpec, to_proto
from caffelite.net_spec import layers as L
from caffelite.net_spec import params as P
from caffelite.proto.caffe_pb2 import TRAIN, LayerParameter, NetParameter

FROM_PYCAFFE = """
layer { name: "d" type: "Data" top: "d" top: "l" include { phase: TRAIN }
        data_param { batch_size: 2 backend: LMDB } }
layer { name: "Convolution1" type: "Convolution" bottom: "d" top: "Convolution1"
        param { lr_mult: 1 } param { } convolution_param { kernel_size: 3 } }
layer { name: "nm" type: "Convolution" bottom: "Convolution1" top: "Convolution2" loss_weight: 1
        convolution_param { pad: 1 pad: 2 } }
layer { name: "r" type: "ReLU" bottom: "Convolution2" top: "Convolution2" }
layer { name: "Slice1" type: "Slice" bottom: "Convolution2" top: "Slice1" top: "Slice2" }
layer { name: "s" type: "Silence" bottom: "Slice1" }
layer { name: "Scale1" type: "Scale" bottom: "Slice2" top: "Scale1"
        scale_param { bias_term: true } }
layer { name: "TanH1" type: "TanH" bottom: "Slice2" top: "Slice2" }
layer { name: "e" type: "Eltwise" bottom: "Slice2" bottom: "Scale1" bottom: "Slice2" top: "e" }
"""


def test_names_order_and_settings_are_pycaffes():
    n = NetSpec()
    n.d, n["l"] = L.Data(batch_size=2, backend=P.Data.LMDB, ntop=2, include={"phase": TRAIN})
    first = L.Convolution(n.d, kernel_size=3, param=[{"lr_mult": 1}, {}], weight_filler={})
    n.r = L.ReLU(L.Convolution(first, name="nm", pad=[1, 2], loss_weight=1), in_place=True)
    left, right = L.Slice(n["r"], ntop=2)
    n.s = L.Silence(left, ntop=0)
    n.e = L.Eltwise(right, L.Scale(right, bias_term=True), L.TanH(right, in_place=True))

    assert n.to_proto() == text_format.Parse(FROM_PYCAFFE, NetParameter())
    assert copy.deepcopy(n).to_proto() == n.to_proto()
    assert [layer.name for layer in first.to_proto().layer] == ["Data1", "Convolution1"]
    assert list(n.tops) == ["d", "l", "r", "s", "e"]
    assert not hasattr(n, "missing")


@pytest.mark.parametrize(
    ("top", "expected"),
    [
        (L.Deconvolution(pad=(1, np.int64(2))), {"convolution_param": {"pad": [1, 2]}}),
        (L.SoftmaxWithLoss(ignore_label=255), {"loss_param": {"ignore_label": 255}}),
        (L.Pooling(pool="AVE", stride=4 / 2), {"pooling_param": {"pool": 1, "stride": 2}}),
        (L.Input(shape={"dim": np.array([1, 2])}), {"input_param": {"shape": [{"dim": [1, 2]}]}}),
        (L.Data(source=Path("db")), {"data_param": {"source": "db"}}),
        (L.Normalize(across_spatial=0), {"norm_param": {"across_spatial": False}}),
    ],
)
def test_settings_as_people_write_them(top, expected):
    (layer,) = to_proto(top).layer
    assert layer == LayerParameter(name=layer.name, type=layer.type, top=layer.top, **expected)


def test_a_net_may_be_deeper_than_the_call_stack():
    top = L.Input()
    for _ in range(1500):
        top = L.Eltwise(top, top)
    assert top.to_proto().layer[-1].bottom == ["Eltwise1499"] * 2


def test_mistakes_name_the_layer():
    with pytest.raises(DefinitionError, match=r'"Pooling1".*Did you mean "kernel_size"'):
        L.Pooling(kernal_size=2).to_proto()
    with pytest.raises(DefinitionError, match=r'"Pooling1".*stride cannot be 1\.5'):
        L.Pooling(stride=1.5).to_proto()
    with pytest.raises(UsageError, match="input 0 of ReLU"):
        L.ReLU("data")
    n = NetSpec()
    n.data = L.Data(ntop=2)
    with pytest.raises(UsageError, match="a name for each"):
        n.to_proto()


@pytest.mark.parametrize(
    ("make", "scale", "shift"),
    [
        (lambda x: L.Convolution(x, kernel_size=5, stride=2, pad=1, dilation=2), [2], [3]),
        (lambda x: L.Convolution(x, kernel_h=3, kernel_w=2), [1], [1, 0.5]),
        (lambda x: L.ReLU(L.Pooling(x, pooling_param={"kernel_size": 3, "stride": 2})), [2], [1]),
        (lambda x: L.Deconvolution(x, kernel_size=4, stride=2, pad=1), [0.5], [-0.25]),
        (lambda x: L.Crop(x, L.Input(), offset=[1, 2]), 1, [1, 2]),
    ],
)
def test_coordinates_of_a_top_in_its_bottom(make, scale, shift):
    data = L.Input()
    axis, a, b = coord_map.coord_map_from_to(make(data), data)
    assert (axis, np.asarray(a).tolist(), b.tolist()) == (1, scale, shift)


def test_crop_aligns_an_upsampled_top():
    data = L.Input()
    pooled = L.Pooling(L.Convolution(data, kernel_size=3, pad=10), kernel_size=2, stride=2)
    up = L.Deconvolution(pooled, kernel_size=4, stride=2)
    settings = coord_map.crop(up, data).to_proto().layer[-1].crop_param
    assert (settings.axis, settings.offset) == (2, [10])
    for source, target, cause in [
        (data, up, "not negative"),
        (pooled, data, "differ in scale"),
        (L.InnerProduct(data), data, "not connected"),
    ]:
        with pytest.raises(ShapeError, match=cause) as raised:
            coord_map.crop(source, target)
        assert isinstance(raised.value, AssertionError)  # As in pycaffe.


def test_the_ssd_forks_methods():
    n = NetSpec()
    n.data = L.Input(shape={"dim": [1, 3, 9, 9]})
    n.conv = L.Convolution(n.data, num_output=2, kernel_size=1)
    n.spare = L.ReLU(n.conv)
    n.update("conv", {"num_output": 5, "dilation": 2})
    del n["spare"]
    assert (n.keys(), n.vals()) == (["data", "conv"], [n.data, n.conv])
    settings = n.to_proto().layer[-1].convolution_param
    assert (settings.num_output, settings.dilation, settings.kernel_size) == (5, [2], [1])


def test_a_top_may_have_the_name_of_a_forks_method():
    n = NetSpec()
    n.update = L.Input(shape={"dim": [1]})
    n.gate = L.Sigmoid(n.update)
    assert n.to_proto().layer[1].bottom == ["update"]
