"""The same prototxt and weights under caffelite.dnn and under OpenCV 4."""

import numpy as np
import pytest

from caffelite.layer_types.forks.functions import FUNCTIONS
from tests.dnn.pairs import assert_same_forward, both, both_with
from tests.layer_types.cases import flow, opencv
from tests.small_nets import inputs, layer


def compare(type, settings, *arrays, weights=()):
    named = {f"x{index}": np.array(array, np.float32) for index, array in enumerate(arrays)}
    text = inputs(**{name: array.shape for name, array in named.items()})
    stored = {"y": [np.array(array, np.float32) for array in weights]} if weights else {}
    nets = both_with(text + layer(type, " ".join(named), "y", settings), **stored)
    for net in nets:
        for name, array in named.items():
            net.setInput(array, name)
    assert_same_forward(nets)


def uniform(*shape, low=-1.0):
    return np.random.default_rng(shape).uniform(low, 1, shape)


# OpenCV reads "true" as false in a block that it does not know, and needs weights in a file.
@pytest.mark.parametrize(
    "case",
    [c for c in opencv.CASES if "true" not in c.settings and not c.build(np.float32)[0].blobs],
    ids=str,
)
def test_opencvs_own_types(case):
    compare(case.type, case.settings, *(blob.data for blob in case.inputs(np.float32)))


@pytest.mark.parametrize("type", [name for name, each in FUNCTIONS.items() if each.defaults])
def test_default_settings(type):
    compare(type, "", 4 * uniform(3, 20))


@pytest.mark.parametrize("method", ["nearest", "bilinear", "opencv_linear"])
@pytest.mark.parametrize("flag", ["", "align_corners: 1", "half_pixel_centers: 1"])
@pytest.mark.parametrize("size", ["height: 21 width: 4", "zoom_factor: 0.7"])
def test_resize(method, flag, size):
    compare("Resize", f"a_param {{ interpolation: {method} {flag} {size} }}", uniform(2, 2, 10, 14))


IMAGE = uniform(1, 4, 6, 8)
FLOW = [case for case in flow.CASES if case.type in ("FlowWarp", "Correlation")]


@pytest.mark.parametrize("case", [c for c in FLOW if "SUBTRACT" not in c.settings], ids=str)
def test_flow_layers(case):
    compare(case.type, case.settings, *(blob.data for blob in case.inputs(np.float32)))


@pytest.mark.parametrize(
    ("type", "settings", "arrays"),
    [
        ("Reorg", "reorg_param { stride: 2 }", [uniform(2, 4, 6, 8)]),
        ("Reorg", "reorg_param { reorg_stride: 3 }", [uniform(1, 3, 6, 9)]),
        ("Accum", "", [IMAGE, uniform(1, 2, 3, 3)]),
        ("Accum", "accum_param { have_reference: true }", [IMAGE, uniform(1, 2, 9, 3)]),
        ("Resample", "resample_param { type: NEAREST factor: 3 }", [IMAGE]),
        ("Pooling", "pooling_param { pool: MAX kernel_size: 2 stride: 2 }", [uniform(2, 3, 8)]),
        ("Pooling", "pooling_param { kernel_size: 3 stride: 2 ceil_mode: false }", [IMAGE]),
    ],
)
def test_layers_without_weights(type, settings, arrays):
    compare(type, settings, *arrays)


@pytest.mark.parametrize(
    ("type", "settings", "shapes"),
    [
        ("ChannelsPReLU", "", [(4,)]),
        (
            "NormalizeBBox",
            "normalize_bbox_param { across_spatial: false channel_shared: false }",
            [(4,)],
        ),
        ("BatchNorm", "batch_norm_param { scale_bias: true }", [(4,), (4,), (1,), (4,), (4,)]),
    ],
)
def test_layers_with_weights(type, settings, shapes):
    generator = np.random.default_rng(0)
    compare(type, settings, IMAGE, weights=[generator.uniform(0.5, 2, shape) for shape in shapes])


def test_data_augmentation_subtracts_the_inputs_own_mean():
    settings = "augmentation_param { recompute_mean: 1000 mean_per_pixel: false }"
    weights = [np.ones((1, 1, 1, 1)), uniform(1, 3, 4, 4), uniform(1, 3, 1, 1)]
    compare("DataAugmentation", settings, uniform(1, 3, 6, 8), weights=weights)


@pytest.mark.parametrize("type", ["PriorBox", "PriorBoxClustered"])
@pytest.mark.parametrize(
    "settings",
    [
        "min_size: 20 aspect_ratio: 2",
        "min_size: 7.5 max_size: 9.5 aspect_ratio: 3 offset_h: [0.5, 1] offset_w: [0.5, 0.25]",
        "width: [3.5, 40] height: [9, 2] clip: false step_h: 2 step_w: 3",
    ],
)
def test_prior_box(type, settings):
    compare(type, f"prior_box_param {{ variance: 0.1 {settings} }}", IMAGE, uniform(1, 3, 24, 30))


@pytest.mark.parametrize("coding", ["CORNER", "CENTER_SIZE"])
@pytest.mark.parametrize("clip", [0, 1])
@pytest.mark.parametrize("side", [1, 30])
def test_detection_output(coding, clip, side):
    settings = f"""detection_output_param {{ num_classes: 3 share_location: true keep_top_k: 30
        background_label_id: 0 nms_param {{ nms_threshold: 0.4 }} confidence_threshold: 0.3
        code_type: {coding} clip: {clip} normalized_bbox: {int(side == 1)} }}"""
    corners = uniform(20, 2, low=-0.2) * side
    priors = np.stack([np.hstack([corners, corners + 0.4 * side]), np.full((20, 4), 0.1)])
    arrays = uniform(2, 80), uniform(2, 60, low=0), priors.reshape(1, 2, 80), uniform(2, 3, 32, 36)
    compare("DetectionOutput", settings, *arrays)


def test_a_faster_rcnn_as_opencv_ends_it(tmp_path):
    def conv(top, outputs):
        settings = f"convolution_param {{ num_output: {outputs} kernel_size: 1 }}"
        return layer("Convolution", "maps", top, settings)

    def dense(top, outputs):
        return layer(
            "InnerProduct", "pooled", top, f"inner_product_param {{ num_output: {outputs} }}"
        )

    def reshape(bottom, top, *dims):
        return layer("Reshape", bottom, top, f"reshape_param {{ shape {{ dim: {list(dims)} }} }}")

    anchors = "proposal_param { ratio: [0.5, 2] scale: 2 min_size: 1 post_nms_topn: 8 }"
    bins = "roi_pooling_param { pooled_h: 2 pooled_w: 2 spatial_scale: 0.0625 }"
    detection = """detection_output_param { num_classes: 3 share_location: false keep_top_k: 12
        background_label_id: 0 nms_param { nms_threshold: 0.3 } code_type: CENTER_SIZE
        variance_encoded_in_target: true normalized_bbox: false }"""
    text = inputs(maps=(1, 2, 5, 6), info=(1, 3)) + conv("objectness", 4) + conv("deltas", 8)
    text += layer("Sigmoid", "objectness", "chances")
    text += layer("Proposal", "chances deltas info", "rois best", anchors)
    text += (
        layer("ROIPooling", "maps rois", "pooled", bins) + dense("moves", 12) + dense("logits", 3)
    )
    text += layer("Softmax", "logits", "classes")
    text += layer("Slice", "rois", "images corners", "slice_param { axis: 1 slice_point: 1 }")
    text += reshape("moves", "offsets", 1, -1) + reshape("classes", "scores", 1, -1)
    text += reshape("corners", "priors", 1, 1, -1, 1)
    nets = both(text + layer("DetectionOutput", "offsets scores priors", "y", detection), tmp_path)
    for net in nets:
        net.setInput(np.float32(uniform(1, 2, 5, 6) / 3), "maps")
        net.setInput(np.float32([[80, 96, 1]]), "info")
    assert nets[1].forward()[0, 0, 5].any()
    assert_same_forward(nets)
