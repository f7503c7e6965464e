"""The fork layers among others: fusion, layouts, statistics and gradients that must be zero."""

import numpy as np
import pytest

import caffelite
from caffelite.core import storage
from tests.closeness import assert_close
from tests.conftest import unoptimized
from tests.layer_types.forks.alone import set_up
from tests.net.plans import fused, listing
from tests.small_nets import inputs, layer, save_random_model

CONV = "convolution_param { num_output: 6 kernel_size: 1 }"
X = np.random.default_rng(0).normal(2, 3, (2, 3, 4, 6))

MOBILE = (
    inputs(x=X.shape)
    + layer("Convolution", "x", "a", CONV)
    + layer("BN", "a", "a", "bn_param { frozen: true }", name="a_bn")
    + layer("ReLU6", "a", "a", name="a_relu")
    + layer("ShuffleChannel", "a", "b", "shuffle_channel_param { group: 2 }")
    + layer("ConvolutionDepthwise", "b", "c", "convolution_param { kernel_size: 3 pad: 1 }")
    + layer("BN", "c", "c", "bn_param { bn_mode: INFERENCE }", name="c_bn")
    + layer("Pooling", "c", "gate", "pooling_param { pool: AVE global_pooling: true }")
    + layer("Axpy", "gate c a", "d")
    + layer("ReLU", "d", "d", name="d_relu")
    + layer("Pooling", "d", "small mask", "pooling_param { kernel_size: 2 stride: 2 }")
    + layer("BN", "small", "small", "bn_param { bn_mode: LEARN }", name="small_bn")
    + layer("ReLU6", "small", "small", name="small_relu")
    + layer("Upsample", "small mask", "unpooled")
    + layer("Upsample", "small", "nearest", "upsample_param { scale: 2 }")
    + layer("Interp", "small", "linear", "interp_param { height: 4 width: 6 }")
    + layer("Normalize", "d", "unit", "norm_param { across_spatial: false }")
    + layer("Normalize", "d", "whole")
    + layer("Concat", "unpooled nearest linear unit whole", "all")
    + layer("Permute", "all", "y", "permute_param { order: [0, 2, 3, 1] }")
)


def test_fusion_changes_no_blob(tmp_path):
    files = save_random_model(MOBILE, tmp_path)
    with unoptimized():
        expected = caffelite.Net(*files).forward(caffelite.Net(MOBILE).blobs, x=X)
    net = caffelite.Net(*files)
    net.blobs["x"].data[...] = X
    assert set(fused(net)) >= {"a a_bn a_relu", "c c_bn", "d d_relu", "small_bn small_relu"}
    for name, values in expected.items():
        assert_close(net.blobs[name].data, values)


def test_only_the_input_changes_layout(monkeypatch):
    net, converted = caffelite.Net(MOBILE), []
    assert not [line for line in listing(net) if line.startswith(("convert", "general"))]
    monkeypatch.setattr(storage.Storage, "_swap", lambda _, copy, *forms: converted.append(copy))
    net.forward(x=X)
    assert not converted  # The input changes layout as it is copied in.


def test_gradients_do_not_depend_on_the_kernels(tmp_path):
    def gradients():
        net = caffelite.Net(*files, caffelite.TRAIN)
        y = net.forward(x=X)["y"]
        net.backward(y=np.random.default_rng(1).normal(size=y.shape))
        # The bias before a BN with the batch's statistics has gradient 0, but for rounding.
        return [net.blobs["x"].diff, *(blobs[0].diff for blobs in net.params.values())]

    files = save_random_model(f"force_backward: true {MOBILE}", tmp_path)
    with unoptimized():
        expected = gradients()
    for actual, values in zip(gradients(), expected, strict=True):
        assert_close(actual, values)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_what_bn_does_with_the_batchs_statistics(dtype):
    statistics = np.array([X.mean((0, 2, 3)), X.var((0, 2, 3))]).reshape(2, 1, 3, 1, 1)

    bn, bottom, top = set_up('type: "BN" phase: TRAIN bn_param { momentum: 0.75 }', [X], dtype)
    for _ in range(2):
        bn.forward(bottom, top)
    assert_close([blob.data for blob in bn.blobs[2:]], (1 - 0.75**2) * statistics)

    bn, bottom, top = set_up('type: "BN" bn_param { bn_mode: LEARN }', [X], dtype, tops=3)
    bn.forward(bottom, top)
    assert_close([blob.data for blob in top[1:]], statistics)


def test_reading_bns_top_does_not_make_it_learn_again():
    text = inputs(x=X.shape) + layer("ReLU6", "x", "a")
    text += layer("BN", "a", "b", "bn_param { momentum: 0.75 }") + layer("ReLU", "b", "y")
    net = caffelite.Net(text, caffelite.TRAIN)  # With no loss, nothing needs backward.
    net.forward(blobs=["b"], x=X)
    assert_close(net.params["b"][2].data.ravel(), 0.25 * X.clip(0, 6).mean((0, 2, 3)))


def test_a_faster_rcnn_trains_its_features_but_not_through_its_boxes():
    text = inputs(x=X.shape, info=(1, 3), target=(1, 6, 2, 2)).replace("[2, 3", "[1, 3")
    filled = CONV.replace("}", 'weight_filler { type: "gaussian" std: 0.01 } }')
    text += layer("Convolution", "x", "maps", filled) + layer("Convolution", "x", "rpn", filled)
    text += layer("Slice", "rpn", "scores offsets", "slice_param { slice_point: 2 }")
    anchors = "proposal_param { ratio: 1 scale: 2 post_nms_topn: 1 }"
    text += layer("Proposal", "scores offsets info", "rois", anchors)
    pooling = "roi_pooling_param { pooled_h: 2 pooled_w: 2 spatial_scale: 0.0625 }"
    text += layer("ROIPooling", "maps rois", "pooled", pooling)
    net = caffelite.Net(text + layer("SmoothL1Loss", "pooled target", "loss"), caffelite.TRAIN)
    net.forward(x=X[:1], info=[[64, 96, 1]], target=np.ones((1, 6, 2, 2)))
    net.blobs["scores"].diff[...] = net.blobs["rois"].diff[...] = np.nan

    net.backward()

    assert net.params["maps"][0].diff.all()
    assert not net.params["rpn"][0].diff.any()
