"""Valid layers to start from: the table of cases, and one or more of each type that it lacks."""

from collections import defaultdict

from tests.layer_types.cases import CASES, Case
from tests.layer_types.cases.case import fixed, labels, uniform

IMAGE = (2, 4, 7, 9)


def sample(type, settings, *bottoms, tops=1):
    return Case(type, settings, list(bottoms), reference=None, tops=tops)


def convolutions(type):
    def with_settings(settings, shape=IMAGE):
        return sample(type, f"convolution_param {{ {settings} }}", shape)

    return [
        with_settings("num_output: 6 kernel_size: 3 pad: 1 stride: 2 dilation: 1 group: 2"),
        with_settings("num_output: 4 kernel_size: 3 pad: 1 stride: 1 dilation: 1 group: 4"),
        with_settings("num_output: 5 kernel_size: 1 pad: 0 stride: 1"),
        with_settings("num_output: 3 kernel_h: 2 kernel_w: 5 pad_h: 1 pad_w: 2"),
        with_settings("num_output: 32 kernel_size: 3 pad: 1", (2, 32, 12, 12)),  # Winograd.
        with_settings("num_output: 32 kernel_size: 5 pad: 2", (2, 32, 12, 12)),
        with_settings("num_output: 2 kernel_size: 2 pad: 1 stride: 2", (2, 2, 3, 4, 5)),
        with_settings("num_output: 2 kernel_size: 2 dilation: 2", (2, 3, 5)),
    ]


PRIORS = "min_size: 4 max_size: 8 aspect_ratio: 2 variance: [0.1, 0.1, 0.2, 0.2] step: 4"
STATED_PRIORS = "width: [4, 8] height: [3, 5] offset_h: [0.5, 1] offset_w: [0.5, 0.5]"
YOLO = "num_classes: 2 num_box: 2 biases: [1, 2, 3, 2] confidence_threshold: 0.3"
DETECTIONS = """num_classes: 3 keep_top_k: 5 confidence_threshold: 0.1 code_type: CENTER_SIZE
    nms_param { nms_threshold: 0.45 top_k: 4 }"""
PROPOSALS = "feat_stride: 4 base_size: 4 min_size: 1 ratio: [0.5, 1] scale: 2 post_nms_topn: 5"
DUMMY = 'shape { dim: [2, 3, 3] } data_filler { type: "gaussian" }'
FOUR_AXES = "num: 2 channels: 3 height: 4 width: 4 data_filler { value: 1 }"

_OTHERS = [
    *convolutions("Convolution"),
    *convolutions("Deconvolution"),
    *convolutions("Im2col"),
    sample("InnerProduct", "inner_product_param { num_output: 5 axis: 1 }", IMAGE),
    sample("InnerProduct", "inner_product_param { num_output: 17 transpose: true }", (3, 9)),
    sample("PriorBox", f"prior_box_param {{ {PRIORS} }}", (1, 2, 3, 4), (1, 3, 12, 16)),
    sample(
        "DetectionOutput",
        f"detection_output_param {{ {DETECTIONS} }}",
        *((2, 24), uniform(0, 1, 2, 18), uniform(0, 1, 1, 2, 24)),
    ),
    *(
        sample(
            "Proposal",
            f"proposal_param {{ {PROPOSALS} }}",
            *((1, 4, 3, 5), (1, 8, 3, 5), fixed([[12, 20, 1]])),
            tops=tops,
        )
        for tops in (1, 2)
    ),
    *(
        sample(type, settings, (1, 2, 3, 4), (1, 3, 12, 16))
        for type, settings in [
            ("PriorBox", 'fork: "faceboxes" prior_box_param { min_size: [32, 64, 128] }'),
            ("PriorBox", 'fork: "textboxes" prior_box_param { min_size: 4.5 aspect_ratio: 3 }'),
            ("PriorBoxClustered", f"prior_box_param {{ {STATED_PRIORS} }}"),
        ]
    ),
    *(
        sample(
            "DetectionOutput",
            f"detection_output_param {{ {DETECTIONS} {settings} }}",
            *((2, 24), uniform(0, 1, 2, 18), uniform(0, 1, 1, 2, 24), *more),
        )
        for settings, *more in [
            ("clip: true normalized_bbox: false loc_pred_transposed: true", IMAGE),
            ("objectness_score: 0.3 group_by_classes: false", uniform(0, 1, 2, 12), (2, 24)),
        ]
    ),
    sample("YoloDetectionOutput", f"yolo_detection_output_param {{ {YOLO} }}", (2, 14, 3, 3)),
    sample(
        "Yolov3DetectionOutput",
        f"yolov3_detection_output_param {{ {YOLO} mask: [1, 0, 0, 1] anchors_scale: [4, 2] }}",
        *((2, 14, 2, 3), (2, 14, 4, 6)),
    ),
    sample("InnerProduct", "inner_product_param { num_output: 3 normalize: true }", IMAGE),
    sample("CenterLoss", "center_loss_param { num_output: 3 axis: 1 }", (4, 5), labels(3, 4)),
    sample(
        "MarginInnerProduct",
        "margin_inner_product_param { num_output: 3 type: TRIPLE base: 9 gamma: 0.5 power: 1 }",
        *((4, 5), labels(3, 4)),
        tops=2,
    ),
    sample("GradientScaler", "gradient_scaler_param { max_iter: 5 }", IMAGE),
    sample("GSL", "gradient_scale_param { max_iter: 5 }", IMAGE),
    sample("Silence", "", IMAGE, (3,), tops=0),
    sample("Input", "input_param { shape { dim: [2, 3] } }"),
    sample("DummyData", f"dummy_data_param {{ {DUMMY} }}"),
    sample("DummyData", f"dummy_data_param {{ {FOUR_AXES} }}", tops=2),
]

SAMPLES = defaultdict(list)
for _case in (*CASES, *_OTHERS):
    SAMPLES[_case.type].append(_case)
