"""Settings, shapes and indices that the fork layers refuse, and types that they cannot run."""

import numpy as np
import pytest

import caffelite
from caffelite.errors import CaffeliteError, DataError, DefinitionError
from tests.layer_types.forks.alone import forward
from tests.small_nets import inputs, layer

X = (1, 4, 3, 3)
SSD = [(1, 8), (1, 4), (1, 2, 8)]
RPN = [(1, 2, 3, 3), (1, 4, 3, 3), (1, 3)]
TWO_CLASSES = "detection_output_param { num_classes: 2"
ROI = "roi_pooling_param { pooled_h: 2 pooled_w: 2 }"
PSROI = "psroi_pooling_param { output_dim: 1 group_size: 2 spatial_scale: 1 }"

REFUSED = [
    ("Permute", "permute_param { order: [1, 1] }", [X], "twice"),
    ("Permute", "permute_param { order: 4 }", [X], r"\[4\].*\(1, 4, 3, 3\)"),
    ("ShuffleChannel", "shuffle_channel_param { group: 0 }", [X], "group must be a positive"),
    ("ShuffleChannel", "shuffle_channel_param { group: 3 }", [X], "3 must divide the 4"),
    ("Normalize", "norm_param { eps: nan }", [X], "eps must be at least 0"),
    ("Normalize", "", [(4,)], "at least 2 axes"),
    ("Axpy", "", [X, X, X], r"must have shape \(1, 4, 1, 1\)"),
    ("Axpy", "", [(1, 4), X, (1, 4, 3, 2)], r"\(1, 4, 3, 2\)"),
    ("BN", "bn_param { bn_mode: LEARN frozen: true }", [X], "mixes SegNet's"),
    ("BN", "bn_param { momentum: 2 }", [X], "from 0 to 1, not 2"),
    ("Interp", "", [X], "needs either a size"),
    ("Interp", "interp_param { zoom_factor: 2 }", [X, X], "needs either a size"),
    ("Interp", "interp_param { height: 2 }", [X], "width must be a positive"),
    ("Interp", "interp_param { shrink_factor: 0 }", [X], "shrink_factor must be a positive"),
    ("Interp", "interp_param { zoom_factor: 2 pad_beg: 1 }", [X], "pad_beg"),
    ("Interp", "interp_param { zoom_factor: 2 pad_end: -3 }", [X], "leave no pixels"),
    ("Interp", "interp_param { zoom_factor: 2000000000 }", [X], "a blob may hold"),
    ("Upsample", "upsample_param { scale: 0 }", [X], "scale must be a positive"),
    ("Upsample", "upsample_param { scale: 2 scale_h: 2 }", [X], "not both"),
    ("Upsample", "upsample_param { pad_out_h: true }", [X], "for unpooling"),
    ("Upsample", "", [X, (1, 4, 3, 2)], r"mask has shape \(1, 4, 3, 2\)"),
    ("PriorBox", "", [X, X], "needs a min_size"),
    ("PriorBox", "prior_box_param { min_size: 1 }", [X], "second bottom"),
    ("PriorBox", "prior_box_param { min_size: inf }", [X, X], "min_size must be a positive"),
    ("PriorBox", "prior_box_param { min_size: 2 max_size: 2 }", [X, X], "must exceed"),
    ("PriorBox", "prior_box_param { min_size: [1, 2] max_size: 3 }", [X, X], "1 max_size for 2"),
    ("PriorBox", "prior_box_param { min_size: 1 aspect_ratio: 0 }", [X, X], "aspect_ratio"),
    ("PriorBox", "prior_box_param { min_size: 1 variance: [1, 1] }", [X, X], "one variance or"),
    ("PriorBox", "prior_box_param { min_size: 1 step_h: 1 }", [X, X], "step_w must be"),
    ("PriorBox", "prior_box_param { min_size: 1 img_size: 1 img_h: 1 }", [X, X], "not both"),
    ("PriorBox", "prior_box_param { min_size: 1 }", [X, (1, 3, 0, 0)], "no pixels"),
    ("DetectionOutput", "", SSD, "num_classes must be a positive"),
    ("DetectionOutput", "detection_output_param { num_classes: 3 }", SSD, "2 x 3 scores"),
    (
        "DetectionOutput",
        "detection_output_param { num_classes: 2 }",
        [(2, 8), *SSD[1:]],
        "for 2 im",
    ),
    ("DetectionOutput", "detection_output_param { num_classes: 2 }", [*SSD[:2], X], "the priors"),
    (
        "DetectionOutput",
        "detection_output_param { num_classes: 2 nms_param { eta: 2 } }",
        SSD,
        "eta",
    ),
    ("Proposal", "", RPN, "at least one ratio"),
    ("Proposal", "proposal_param { ratio: [1, 2] scale: 1 }", RPN, r"scores \(1, 4, 3, 3\)"),
    ("Proposal", "proposal_param { ratio: -1 scale: 1 }", RPN, "ratio must be a positive"),
    ("Proposal", "proposal_param { ratio: 1 scale: 1 }", [*RPN[:2], (1, 2)], "third bottom"),
    ("ROIPooling", "", [X, (1, 5)], "pooled_h must be a positive"),
    ("ROIPooling", ROI, [X, (1, 4)], r"\(R, 5\), not \(1, 4\)"),
    ("PSROIPooling", PSROI, [(1, 5, 3, 3), (1, 5)], "need 4 channels"),
    ("SmoothL1Loss", "smooth_l1_loss_param { sigma: 0 }", [X, X], "sigma must be a positive"),
    ("SmoothL1Loss", "", [X, X, (1, 4), X], r"\(1, 4\)"),
    ("ConvolutionDepthwise", "convolution_param { kernel_size: 1 }", [(1, 0, 3, 3)], "no channels"),
    ("DetectionOutput", f"{TWO_CLASSES} clip: 1 normalized_bbox: 0 }}", SSD, "image as a fourth"),
    ("DetectionOutput", f"{TWO_CLASSES} }}", [*SSD, (1, 4), (1, 9)], "2 x 4 first-stage offsets"),
    ("PriorBox", "prior_box_param { width: [1, 2] height: 1 }", [X, X], "2 width for 1 height"),
    ("PriorBox", "prior_box_param { width: 1 height: 1 min_size: 1 }", [X, X], "replace min_size"),
    ("PriorBox", "prior_box_param { denser_prior_boxes: true }", [X, X], "denser_prior_boxes"),
    ("Reorg", "reorg_param { stride: 2 }", [X], "height, 3, must be a multiple of 2"),
    ("DepthToSpace", "a_param { blocksize: 1.5 }", [X], "whole, positive blocksize, not 1.5"),
    ("DepthToSpace", "a_param { blocksize: 2 mode: RGB }", [X], 'DCR or CRD, not "RGB"'),
    ("Selu", "a_param { alpha: big }", [X], 'alpha must be a number, not "big"'),
    ("Transpose", "transpose_param { dim: [0, -1] }", [X], r"\[0, -1\] has an axis"),
    ("Normalize", 'normalize_param { normalize_type: "L3" }', [X], 'not "L3"'),
    ("Normalize", "normalize_param { fix_gradient: true }", [X], "fix_gradient"),
    ("ROIAlign", ROI, [X, (1, 5)], "Cascade R-CNN"),
    ("Resample", "resample_param { type: AREA }", [X, X], "no AREA"),
    ("Resample", "", [X], "height must be a positive"),
    ("Correlation", "correlation_param { kernel_size: 2 }", [X, X], "odd kernel_size"),
    (
        "Correlation",
        "correlation_param { kernel_size: 1 max_displacement: 2 }",
        [X, X],
        "too small",
    ),
    ("FlowWarp", "", [X, X], r"needs \(1, 2, 3, 3\)"),
    ("DataAugmentation", "augmentation_param { recompute_mean: 1 }", [X], "mean_per_pixel: false"),
    ("CTCGreedyDecoder", "", [(5, 2, 3), (2, 4)], "Comparing with labels is not built in"),
    ("YoloDetectionOutput", "yolo_detection_output_param { biases: 1 }", [X], "anchor 4 lacks"),
    ("Yolov3DetectionOutput", "", [X], "a mask for each anchor"),
    (
        "Pooling",
        "pooling_param { kernel_size: [1, 1, 1] }",
        [X],
        "3 kernel_size for a bottom with 2",
    ),
    ("Pooling", "pooling_param { pool: STOCHASTIC kernel_size: 1 }", [(1, 2, 3)], "of 4 axes"),
]


@pytest.mark.parametrize(("type", "settings", "shapes", "message"), REFUSED)
def test_the_error_names_the_layer_and_the_fault(type, settings, shapes, message):
    with pytest.raises(CaffeliteError, match=rf'layer "it" \({type}\): .*{message}'):
        forward(f'name: "it" type: "{type}" {settings}', *map(np.ones, shapes))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "definition", [f'type: "ROIPooling" {ROI}', f'type: "PSROIPooling" {PSROI}']
)
@pytest.mark.parametrize(
    ("column", "value"),
    [(0, 1), (0, -1), (0, 0.5), (0, np.nan), (1, np.nan), (3, np.inf), (4, -3e38)],
)
def test_regions_must_have_an_image_and_coordinates(definition, column, value, dtype):
    rois = np.zeros((3, 5))
    rois[1, column] = value
    with pytest.raises(DataError, match=r"region 1 is \[.*1 image"):
        forward(definition, np.ones(X), rois, dtype=dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_mask_must_fit_the_top(dtype):
    with pytest.raises(DataError, match=r"Upsample.*holds 36.*36 pixels"):
        forward('type: "Upsample"', np.ones(X), np.full(X, 36), dtype=dtype)


@pytest.mark.parametrize("definition", ['"BN"', '"Normalize" norm_param { channel_shared: false }'])
def test_parameters_fix_the_number_of_channels(definition):
    net = caffelite.Net(inputs(x=X) + f'layer {{ bottom: "x" top: "y" type: {definition} }}')
    net.blobs["x"].reshape(1, 5, 3, 3)
    with pytest.raises(CaffeliteError, match="5 channels, but the parameters have 4"):
        net.forward()


@pytest.mark.parametrize(
    ("type", "settings", "fork"),
    [
        ("VideoData", "video_data_param { device_id: 2 }", "SSD"),
        ("RegionLoss", "region_loss_param { side: 13 }", "YOLO"),
    ],
)
def test_a_training_layer_stops_only_the_phase_that_has_it(type, settings, fork):
    text = inputs(x=X) + layer(type, "x", "y", f"{settings} include {{ phase: TRAIN }}")
    assert caffelite.Net(text, caffelite.TEST).outputs == ["x"]
    with pytest.raises(DefinitionError, match=rf'"y" \({type}\).*{fork} fork.*register_layer'):
        caffelite.Net(text, caffelite.TRAIN)
