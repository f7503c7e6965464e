"""Layers of Caffe's forks, and of OpenCV's importer. docs/forks.md says which comes from where."""

from caffelite.core.registry import register_unbuilt

# Files may mention these, as in their TRAIN phase, but no net can hold one.
register_unbuilt(
    "the SSD fork (weiliu89/caffe)",
    *("AnnotatedData", "DetectionEvaluate", "MultiBoxLoss", "VideoData"),
)
register_unbuilt(
    "the R-FCN fork (daijifeng001/caffe-rfcn)",
    *("BoxAnnotatorOHEM", "SmoothL1LossOHEM", "SoftmaxWithLossOHEM"),
)
register_unbuilt("the SegNet fork (alexgkendall/caffe-segnet)", "DenseImageData")
register_unbuilt(
    "the DeepLab and PSPNet forks (hszhao/PSPNet)",
    *("AdaptiveBiasChannel", "BiasChannel", "DenseCRF", "DomainTransform", "ImageSegData"),
    *("MatRead", "MatWrite", "SegAccuracy", "UniqueLabel"),
)
register_unbuilt(
    "the MobileNet-YOLO fork (eric612/MobileNet-YOLO)",
    *("RegionLoss", "SegmentationEvaluate", "YoloSeg", "Yolov3"),
)
register_unbuilt("the HED fork (s9xie/hed)", "ImageLabelmapData")
register_unbuilt(
    "the forks for face recognition", "CenterLoss", "LabelSpecificAdd", "MarginInnerProduct"
)
register_unbuilt("the forks for RetinaNet", "FocalLoss")
register_unbuilt("PWC-Net and LiteFlowNet, which each mean another layer by it", "Warp")
register_unbuilt(
    "OpenCV, which has it for ONNX, TensorFlow, Torch or Darknet models",
    *("Arg", "Attention", "Compare", "Const", "CropAndResize", "CumSum", "Einsum", "Expand"),
    *("Gather", "GatherElements", "Gemm", "GroupNormalization", "GRU", "InstanceNormalization"),
    *("LayerNormalization", "MatMul", "MaxUnpool", "NaryEltwise", "RandomNormalLike", "Reduce"),
    *("Region", "Scatter", "ScatterND", "Shift", "TopK"),
)
