"""Layers of Caffe's forks, and of OpenCV's importer. docs/forks.md says which comes from where."""

from caffelite.core.registry import declare_modules, register_unbuilt

declare_modules(
    __name__,
    activations="HardSwish Mish",
    aliases="ChannelsPReLU Identity NormalizeBBox PriorBoxClustered SoftMax",
    annotated_data="AnnotatedData",
    blocks="DepthToSpace Reorg SpaceToDepth",
    bn="BN BatchNorm",
    center_loss="CenterLoss",
    correlation="Correlation",
    ctc_loss="CtcLoss LabelsequenceAccuracy WarpCTCLoss",
    data_augmentation="DataAugmentation",
    detection_evaluate="DetectionEvaluate",
    detection_output="DetectionOutput",
    flow_warp="FlowWarp",
    focal_loss="FocalLoss",
    functions="Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Erf Floor Gelu "
    "GeluApproximation HardSigmoid Not Reciprocal Round Selu Shrink Sign Sin Sinh "
    "Softplus Softsign Sqrt Tan ThresholdedRelu",
    hed="AutoCrop SigmoidCrossEntropyLoss",
    interp="Interp",
    label_map_data="DenseImageData ImageLabelmapData ImageSegData",
    label_specific_add="LabelSpecificAdd",
    margin_inner_product="MarginInnerProduct",
    mobile="ConvolutionDepthwise DepthwiseConvolution ReLU6",
    multibox_loss="MultiBoxLoss",
    norms="ChannelNorm Normalize",
    ohem="BoxAnnotatorOHEM SmoothL1LossOHEM SoftmaxWithLossOHEM",
    permute="Permute ShuffleChannel Transpose",
    prior_box="PriorBox",
    proposal="Proposal",
    rescale="Axpy Normalize",
    resize="Accum Resample Resize",
    reverse="Flip Reverse",
    roi_align="ROIAlign",
    roi_pooling="PSROIPooling ROIPooling",
    seg_accuracy="SegAccuracy",
    sequences="CTCGreedyDecoder ContinuationIndicator Lstm",
    smooth_l1_loss="SmoothL1Loss",
    unit_weights="InnerProduct",
    upsample="Upsample",
    yolo="YoloDetectionOutput Yolov3DetectionOutput",
)

# Files may mention these, as in their TRAIN phase, but no net can hold one.
register_unbuilt("the SSD fork (weiliu89/caffe)", "VideoData")
register_unbuilt(
    "the DeepLab and PSPNet forks (hszhao/PSPNet)",
    *(
        "AdaptiveBiasChannel",
        "BiasChannel",
        "DenseCRF",
        "DomainTransform",
    ),
    *("MatRead", "MatWrite", "UniqueLabel"),
)
register_unbuilt(
    "the MobileNet-YOLO fork (eric612/MobileNet-YOLO)",
    *("RegionLoss", "SegmentationEvaluate", "YoloSeg", "Yolov3"),
)
register_unbuilt("PWC-Net and LiteFlowNet, which each mean another layer by it", "Warp")
register_unbuilt(
    "OpenCV, which has it for ONNX, TensorFlow, Torch or Darknet models",
    *("Arg", "Attention", "Compare", "Const", "CropAndResize", "CumSum", "Einsum", "Expand"),
    *("Gather", "GatherElements", "Gemm", "GroupNormalization", "GRU", "InstanceNormalization"),
    *("LayerNormalization", "MatMul", "MaxUnpool", "NaryEltwise", "RandomNormalLike", "Reduce"),
    *("Region", "Scatter", "ScatterND", "Shift", "TopK"),
)
