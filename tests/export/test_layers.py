"""Each layer's export against the layer, at the stated batch size and at another."""

import itertools

import numpy as np
import pytest

import caffelite
from caffelite.core.registry import built_in_factories, built_in_variants
from caffelite.export.converters.conversion import _converters
from tests.export.runtime import Exported, normal
from tests.layer_types import cases
from tests.small_nets import inputs, layer, ssd

IMAGE = (4, 7, 8)

# Type, settings, and for each bottom its shape after the batch axis.
CASES = [
    *(
        (name, "", IMAGE)
        for name in ["AbsVal", "BNLL", "Sigmoid", "TanH", "ReLU", "ReLU6", "GSL", "Dropout"]
    ),
    ("ReLU", "relu_param { negative_slope: 0.1 }", IMAGE),
    ("ReLU6", "relu6_param { negative_slope: -3 }", IMAGE),
    ("PReLU", "", IMAGE),
    ("PReLU", "prelu_param { channel_shared: true }", (5,)),
    ("ELU", "elu_param { alpha: 0.5 }", IMAGE),
    ("Swish", "swish_param { beta: 2 }", IMAGE),
    ("Clip", "clip_param { min: -1 max: 0.5 }", IMAGE),
    ("Threshold", "threshold_param { threshold: 0.3 }", IMAGE),
    ("Power", "", IMAGE),
    ("Power", "power_param { power: 2 scale: 3 shift: -1 }", IMAGE),
    ("Exp", "exp_param { base: 2 scale: 0.5 shift: 1 }", IMAGE),
    ("Log", "log_param { base: 10 scale: 0.5 shift: 20 }", IMAGE),
    ("Dropout", "dropout_param { scale_train: false dropout_ratio: 0.3 }", IMAGE),
    ("Eltwise", "eltwise_param { coeff: [1, -2, 0] }", IMAGE, IMAGE, IMAGE),
    ("Eltwise", "eltwise_param { operation: PROD }", IMAGE, IMAGE),
    ("Eltwise", "eltwise_param { operation: MAX }", IMAGE, IMAGE, IMAGE),
    ("Scale", "scale_param { bias_term: true }", IMAGE),
    ("Scale", "scale_param { num_axes: 0 }", IMAGE),
    ("Scale", "scale_param { axis: -2 num_axes: -1 bias_term: true }", IMAGE),
    ("Scale", "scale_param { axis: 0 }", IMAGE, (4,)),
    ("Bias", "bias_param { num_axes: 2 }", IMAGE),
    ("Bias", "bias_param { axis: 0 }", IMAGE, ()),
    ("Axpy", "", (4, 1, 1), IMAGE, IMAGE),
    ("Softmax", "", IMAGE),
    ("Softmax", "softmax_param { axis: -2 }", IMAGE),
    ("BatchNorm", "", IMAGE),
    ("BatchNorm", "", ()),
    ("BatchNorm", "batch_norm_param { use_global_stats: false }", IMAGE),
    ("BN", "bn_param { eps: 0.01 }", IMAGE),
    ("BN", "bn_param { bn_mode: INFERENCE }", IMAGE),
    ("BN", 'top: "mean" top: "variance" bn_param { bn_mode: LEARN }', IMAGE),
    ("MVN", "", IMAGE),
    ("MVN", "mvn_param { across_channels: true normalize_variance: false }", (6,)),
    ("LRN", "lrn_param { local_size: 3 alpha: 0.7 k: 2 }", IMAGE),
    ("LRN", "lrn_param { local_size: 3 beta: -0.5 }", IMAGE),
    ("LRN", "lrn_param { local_size: 3 norm_region: WITHIN_CHANNEL k: 2 }", IMAGE),
    ("Normalize", "", IMAGE),
    ("Normalize", "norm_param { across_spatial: false channel_shared: false }", IMAGE),
    ("Convolution", "convolution_param { num_output: 6 kernel_size: 3 pad: 1 group: 2 }", IMAGE),
    ("Convolution", "convolution_param { num_output: 2 kernel_size: [2, 3] dilation: 2 }", IMAGE),
    ("Convolution", "convolution_param { num_output: 2 kernel_size: 8 stride: 3 }", IMAGE),
    ("Convolution", "convolution_param { num_output: 2 kernel_size: 3 axis: 2 }", IMAGE),
    ("Convolution", "convolution_param { num_output: 2 kernel_size: 2 }", (2, 3, 4, 5)),
    ("Convolution", "convolution_param { num_output: 2 kernel_size: 1 }", (5,)),
    ("ConvolutionDepthwise", "convolution_param { kernel_size: 3 bias_term: false }", IMAGE),
    ("DepthwiseConvolution", "convolution_param { kernel_size: 3 num_output: 4 group: 4 }", IMAGE),
    ("Deconvolution", "convolution_param { num_output: 6 kernel_size: 4 stride: 2 pad: 1 }", IMAGE),
    ("Deconvolution", "convolution_param { num_output: 2 kernel_size: 2 group: 2 }", IMAGE),
    ("Im2col", "convolution_param { kernel_size: [2, 3] stride: 2 pad: 1 }", IMAGE),
    ("InnerProduct", "inner_product_param { num_output: 3 }", IMAGE),
    ("InnerProduct", "inner_product_param { num_output: 3 normalize: true }", IMAGE),
    ("InnerProduct", "inner_product_param { num_output: 3 axis: 2 transpose: true }", IMAGE),
    ("InnerProduct", "inner_product_param { num_output: 3 axis: -1 bias_term: false }", IMAGE),
    ("Pooling", "pooling_param { pool: AVE global_pooling: true }", IMAGE),
    ("Pooling", "pooling_param { global_pooling: true }", IMAGE),
    ("Pooling", "pooling_param { pool: STOCHASTIC kernel_size: 1 }", IMAGE),
    ("Pooling", 'top: "mask" pooling_param { kernel_size: 3 stride: 2 pad: 1 }', IMAGE),
    ("Pooling", 'top: "mask" pooling_param { kernel_size: 1 stride: 4 }', IMAGE),
    ("SPP", "spp_param { pyramid_height: 3 }", IMAGE),
    ("SPP", "spp_param { pyramid_height: 2 pool: AVE }", IMAGE),
    ("SPP", "spp_param { pyramid_height: 1 }", IMAGE),
    ("Upsample", "upsample_param { scale_h: 3 scale_w: 7 }", IMAGE),
    ("Interp", "interp_param { zoom_factor: 3 pad_beg: -1 pad_end: -2 }", IMAGE),
    ("Interp", "interp_param { height: 1 width: 5 }", IMAGE),
    ("Interp", "", IMAGE, (1, 9, 3)),
    ("Flatten", "", IMAGE),
    ("Flatten", "flatten_param { axis: 0 end_axis: 1 }", IMAGE),
    ("Reshape", "reshape_param { shape { dim: [0, -1, 2] } }", IMAGE),
    ("Reshape", "reshape_param { shape { dim: [-1, 8] } }", IMAGE),
    ("Reshape", "reshape_param { shape { dim: [2, 2] } axis: 1 num_axes: 1 }", IMAGE),
    ("Concat", "", IMAGE, (2, 7, 8)),
    ("Concat", "concat_param { axis: 0 }", IMAGE, IMAGE),
    ("Slice", 'top: "rest"', IMAGE),
    ("Slice", 'top: "rest" slice_param { axis: 0 slice_point: 1 }', IMAGE),
    ("Crop", "crop_param { offset: [1, 2] }", IMAGE, (1, 3, 4)),
    ("Crop", "crop_param { axis: 0 offset: [0, 1, 2, 3] }", IMAGE, (1, 3, 4)),
    ("Tile", "tile_param { axis: -2 tiles: 3 }", IMAGE),
    ("Permute", "permute_param { order: [2, 0] }", IMAGE),
    ("ShuffleChannel", "shuffle_channel_param { group: 2 }", (6, 2, 3)),
    ("Reduction", "reduction_param { axis: 0 operation: MEAN coeff: 2 }", IMAGE),
    ("Reduction", "reduction_param { axis: 1 }", IMAGE),
    ("Reduction", "reduction_param { axis: 2 operation: ASUM }", IMAGE),
    ("Reduction", "reduction_param { axis: -1 operation: SUMSQ }", IMAGE),
    ("ArgMax", "argmax_param { axis: 1 top_k: 2 out_max_val: true }", IMAGE),
    ("PriorBox", "prior_box_param { min_size: 3 aspect_ratio: 2 }", IMAGE, (3, 20, 30)),
]


def one_layer(folder, type, settings, *shapes):
    names = [f"x{index}" for index in range(len(shapes))]
    text = inputs(**dict(zip(names, shapes, strict=True)))
    return Exported(text + layer(type, " ".join(names), "y", settings), folder)


def run(exported, *arrays):
    return exported.assert_matches_net(**{f"x{i}": array for i, array in enumerate(arrays)})


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]} {case[1]}")
def test_layer(case, tmp_path):
    type, settings, *shapes = case
    exported = one_layer(tmp_path, type, settings, *((2, *shape) for shape in shapes))
    for batch in (2, 3):
        generator = np.random.default_rng(batch)
        run(exported, *(generator.normal(0, 4, (batch, *shape)) for shape in shapes))


TABLE = [*cases.more_forks.CASES, *cases.flow.CASES, *cases.opencv.CASES]


@pytest.mark.parametrize("case", [c for c in TABLE if c.bottoms and "Loss" not in c.type], ids=str)
def test_a_case_of_the_layers_own_table(case, tmp_path):
    arrays = [blob.data for blob in case.inputs(np.float32)]
    settings = f"{case.settings} phase: {case.phase}" + ' top: "second"' * (case.tops - 1)
    run(one_layer(tmp_path, case.type, settings, *(array.shape for array in arrays)), *arrays)


def test_a_text_reader(tmp_path):
    marks = "continuation_indicator_param { time_step: 6 batch_size: 2 }"
    text = inputs(x=(6, 2, 3)) + layer("ContinuationIndicator", "", "cont", marks)
    text += layer("LSTM", "x cont", "h", "recurrent_param { num_output: 4 }")
    exported = Exported(text + layer("CTCGreedyDecoder", "h", "y"), tmp_path, check=True)
    assert list(exported.inputs) == ["x"]
    assert exported.assert_matches_net(x=normal(6, 2, 3)).blobs["y"].data.max() > 0


@pytest.mark.parametrize("threshold", [0.3, 2])
@pytest.mark.parametrize(
    ("type", "settings"),
    [
        ("YoloDetectionOutput", "yolo_detection_output_param {"),
        ("Yolov3DetectionOutput", "yolov3_detection_output_param { mask: [1, 0, 0, 1]"),
    ],
)
def test_yolo(type, settings, threshold, tmp_path):
    settings += " anchors_scale: [4, 2]" * ("v3" in type)
    settings += (
        f" num_classes: 3 num_box: 2 biases: [4, 2, 3, 5] confidence_threshold: {threshold} }}"
    )
    exported = one_layer(tmp_path, type, settings, (1, 16, 2, 3), (1, 16, 4, 6))
    rows = run(exported, normal(2, 16, 2, 3), normal(2, 16, 4, 6)).blobs["y"].shape[2]
    assert rows == 2 if threshold > 1 else 10 < rows < 100


@pytest.mark.parametrize("method", ["MAX", "AVE"])
def test_pooling_has_caffes_sizes_and_divisors(method, tmp_path):
    text = inputs(x=(1, 2, 6, 7))
    choices = itertools.product((1, 2, 3, 5), (1, 2, 3, 4), (0, 1, 2), (0, 1), ("true", "false"))
    for index, (kernel, stride, pad_h, pad_w, ceil) in enumerate(choices):
        if max(pad_h, pad_w) < kernel:
            window = f"kernel_size: {kernel} stride: {stride} pad_h: {pad_h} pad_w: {pad_w}"
            settings = f"pooling_param {{ pool: {method} {window} ceil_mode: {ceil} }}"
            text += layer("Pooling", "x", f"y{index}", settings)
    Exported(text, tmp_path).assert_matches_net(x=normal(2, 2, 6, 7))


@pytest.mark.parametrize("settings", ["", "top_k: 3 out_max_val: true", "axis: 2 top_k: 2"])
def test_argmax_ties_go_to_the_higher_index(settings, tmp_path):
    exported = one_layer(tmp_path, "ArgMax", f"argmax_param {{ {settings} }}", (2, *IMAGE))
    run(exported, normal(3, *IMAGE).round())


def test_layers_that_take_indices(tmp_path):
    embed = one_layer(tmp_path, "Embed", "embed_param { input_dim: 5 num_output: 3 }", (1, 2))
    run(embed, [[4, 0], [1, 1]])
    run(one_layer(tmp_path, "BatchReindex", "", (2, 3), (2,)), normal(3, 3), [2, 2, 0, 1])
    for selector in ([0, 2, 1], [0, 0, 0]):
        run(one_layer(tmp_path, "Filter", "", (2, 3), (2,)), normal(3, 3), selector)


def test_unpooling(tmp_path):
    text = inputs(x=(1, 3, 5, 6))
    text += layer("Pooling", "x", "small mask", "pooling_param { kernel_size: 2 stride: 2 }")
    text += layer("Upsample", "small mask", "y", "upsample_param { pad_out_h: true }")
    Exported(text, tmp_path).assert_matches_net(x=normal(2, 3, 5, 6))


def test_constants(tmp_path):
    text = inputs(x=(1, 3)) + layer("Parameter", "", "p", "parameter_param { shape { dim: 3 } }")
    ones = "dummy_data_param { shape { dim: 3 } data_filler { value: 2 } }"
    text += layer("DummyData", "", "d", ones) + layer("Eltwise", "p d", "sum")
    exported = Exported(text + layer("Bias", "x sum", "y"), tmp_path)
    assert list(exported.inputs) == ["x"]
    exported.assert_matches_net(x=normal(2, 3))


@pytest.mark.parametrize("type", ["LSTM", "RNN"])
@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("exposed", [False, True])
def test_recurrent_layers(type, static, exposed, tmp_path):
    def shapes(streams):
        states = [(1, streams, 5)] * exposed * (1 + (type == "LSTM"))
        return [(4, streams, 2, 3), (4, streams), *[(streams, 6)] * static, *states]

    tops = ('top: "h"' + ' top: "c"' * (type == "LSTM")) * exposed
    settings = f"{tops} recurrent_param {{ num_output: 5 expose_hidden: {int(exposed)} }}"
    arrays = [normal(*shape) for shape in shapes(3)]
    arrays[1] = [[0, 1, 1], [1, 1, 0], [1, 0, 1], [1, 1, 1]]
    run(one_layer(tmp_path, type, settings, *shapes(1)), *arrays)


def test_lstm_unit(tmp_path):
    exported = one_layer(tmp_path, "LSTMUnit", 'top: "h"', (1, 2, 3), (1, 2, 12), (1, 2))
    run(exported, normal(1, 3, 3), normal(1, 3, 12), [[1, 0, 1]])


@pytest.mark.parametrize(
    ("type", "settings"),
    [
        ("ROIPooling", "roi_pooling_param { pooled_h: 2 pooled_w: 3 spatial_scale: 0.5 }"),
        ("PSROIPooling", "psroi_pooling_param { output_dim: 2 group_size: 2 spatial_scale: 0.5 }"),
    ],
)
def test_region_pooling(type, settings, tmp_path):
    rois = [[0, 0, 0, 15, 13], [1, 2.5, 3, 9, 5.5], [1, -9, -5, 3, 40], [0, 50, 50, 60, 60]]
    run(one_layer(tmp_path, type, settings, (1, 8, 7, 8), (1, 5)), normal(2, 8, 7, 8), rois)


@pytest.mark.parametrize(
    "settings",
    [
        "code_type: CENTER_SIZE keep_top_k: 9 confidence_threshold: 0.5",
        "code_type: CORNER background_label_id: -1 nms_param { top_k: 7 }",
        "code_type: CORNER_SIZE background_label_id: 2 share_location: false",
        "code_type: CENTER_SIZE variance_encoded_in_target: true",
        "confidence_threshold: 2",
        "code_type: CENTER_SIZE clip: true loc_pred_transposed: true",
        "code_type: CENTER_SIZE normalized_bbox: false nms_param { nms_threshold: 0.8 }",
        "group_by_classes: false keep_top_k: 9",
        "code_type: CENTER_SIZE objectness_score: 0.4 confidence_threshold: 0.1",
    ],
)
def test_detection_output(settings, tmp_path):
    values = 12 if "share_location" in settings else 4
    settings = f"detection_output_param {{ num_classes: 3 {settings} }}"
    generator = np.random.default_rng(0)
    first_stage = [generator.random((2, 60)), normal(2, 120)] * ("objectness" in settings)
    shapes = (1, 30 * values), (1, 90), (1, 2, 120), *((1, x.shape[1]) for x in first_stage)
    exported = one_layer(tmp_path, "DetectionOutput", settings, *shapes)
    corners = generator.uniform(0, 0.6, (30, 2))
    priors = np.stack([np.hstack([corners, corners + 0.4]), np.full((30, 4), 0.1)])
    offsets, scores = generator.uniform(-1, 1, (2, 30 * values)), generator.random((2, 90))
    run(exported, offsets, scores, priors.reshape(1, 2, 120), *first_stage)


def test_a_whole_ssd(tmp_path):
    net = Exported(ssd(), tmp_path, check=True).assert_matches_net(data=normal(2, 3, 24, 32))
    assert net.blobs["detection_out"].shape == (1, 1, 40, 7)


@pytest.mark.parametrize(
    ("type", "settings"),
    [
        ("Proposal", "proposal_param { ratio: [0.5, 1, 2] scale: [2, 4, 6] post_nms_topn: 40 }"),
        (
            "Python",
            """python_param { module: "rpn.proposal_layer" layer: "ProposalLayer"
            param_str: "{feat_stride: 16, scales: [1, 2, 4]}" }""",
        ),
    ],
)
def test_proposals_feed_region_pooling(type, settings, tmp_path):
    text = inputs(scores=(1, 18, 5, 6), offsets=(1, 36, 5, 6), info=(1, 3), maps=(1, 2, 5, 6))
    text += layer(type, "scores offsets info", "rois best", settings)
    pooling = "roi_pooling_param { pooled_h: 2 pooled_w: 2 spatial_scale: 0.0625 }"
    text += layer("ROIPooling", "maps rois", "pooled", pooling) + layer("Flatten", "pooled", "y")
    exported = Exported(text, tmp_path)
    assert [shape[0] for shape in exported.inputs.values()][:3] == [1, 1, 1]
    net = exported.assert_matches_net(
        scores=np.abs(normal(1, 18, 5, 6)),
        offsets=normal(1, 36, 5, 6) / 3,
        info=[[80, 96, 1.2]],
        maps=normal(1, 2, 5, 6),
    )
    assert net.blobs["y"].shape[0] > 10


def test_every_layer_that_computes_for_inference_has_a_converter():
    def is_covered(kind):
        takes_no_part = kind.is_loss or kind.is_metric or kind.num_bottoms == 0
        return takes_no_part or not _converters.keys().isdisjoint(kind.__mro__)

    classes = {n: f for n, f in built_in_factories().items() if isinstance(f, type)}
    classes |= {variant.factory.__name__: variant.factory for variant in built_in_variants()}
    assert all(issubclass(kind, caffelite.Layer) for kind in classes.values())
    missing = {name for name, kind in classes.items() if not is_covered(kind)}
    need_labels = {"BoxAnnotatorOHEM", "LabelSpecificAdd", "MarginInnerProduct"}
    assert missing == {"HDF5Output", "Silence", *need_labels}
