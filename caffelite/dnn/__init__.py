"""The part of `cv2.dnn` that Caffe models need, without OpenCV. docs/from-opencv.md has more.

Any other name, such as `readNetFromONNX`, is OpenCV's own if that is installed.
"""

from typing import Any

from caffelite.dnn.custom_layers import registerLayer, unregisterLayer
from caffelite.dnn.images import blobFromImage, blobFromImages, imagesFromBlob
from caffelite.dnn.models import (
    ClassificationModel,
    DetectionModel,
    KeypointsModel,
    Model,
    SegmentationModel,
)
from caffelite.dnn.net import Layer, Net
from caffelite.dnn.opencv import opencvs_own
from caffelite.dnn.reading import readNet, readNetFromCaffe
from caffelite.dnn.suppression import NMSBoxes, NMSBoxesBatched
from caffelite.dnn.weights import shrinkCaffeModel
from caffelite.errors import UsageError

__all__ = [
    "DNN_BACKEND_CANN",
    "DNN_BACKEND_CUDA",
    "DNN_BACKEND_DEFAULT",
    "DNN_BACKEND_HALIDE",
    "DNN_BACKEND_INFERENCE_ENGINE",
    "DNN_BACKEND_OPENCV",
    "DNN_BACKEND_TIMVX",
    "DNN_BACKEND_VKCOM",
    "DNN_BACKEND_WEBNN",
    "DNN_TARGET_CPU",
    "DNN_TARGET_CPU_FP16",
    "DNN_TARGET_CUDA",
    "DNN_TARGET_CUDA_FP16",
    "DNN_TARGET_FPGA",
    "DNN_TARGET_HDDL",
    "DNN_TARGET_MYRIAD",
    "DNN_TARGET_NPU",
    "DNN_TARGET_OPENCL",
    "DNN_TARGET_OPENCL_FP16",
    "DNN_TARGET_VULKAN",
    "ClassificationModel",
    "DetectionModel",
    "KeypointsModel",
    "Layer",
    "Model",
    "NMSBoxes",
    "NMSBoxesBatched",
    "Net",
    "SegmentationModel",
    "blobFromImage",
    "blobFromImages",
    "imagesFromBlob",
    "readNet",
    "readNetFromCaffe",
    "registerLayer",
    "shrinkCaffeModel",
    "unregisterLayer",
]

# For setPreferableBackend and setPreferableTarget, which ignore them.
DNN_BACKEND_DEFAULT = 0
DNN_BACKEND_HALIDE = 1
DNN_BACKEND_INFERENCE_ENGINE = 2
DNN_BACKEND_OPENCV = 3
DNN_BACKEND_VKCOM = 4
DNN_BACKEND_CUDA = 5
DNN_BACKEND_WEBNN = 6
DNN_BACKEND_TIMVX = 7
DNN_BACKEND_CANN = 8
DNN_TARGET_CPU = 0
DNN_TARGET_OPENCL = 1
DNN_TARGET_OPENCL_FP16 = 2
DNN_TARGET_MYRIAD = 3
DNN_TARGET_VULKAN = 4
DNN_TARGET_FPGA = 5
DNN_TARGET_CUDA = 6
DNN_TARGET_CUDA_FP16 = 7
DNN_TARGET_HDDL = 8
DNN_TARGET_NPU = 9
DNN_TARGET_CPU_FP16 = 10


def __getattr__(name: str) -> Any:
    missing = f"module {__name__!r} has no attribute {name!r}"
    if name.startswith("_"):  # Tools probe for these, and must not make a program import cv2.
        raise AttributeError(missing)
    try:
        return opencvs_own(name, "it")
    except UsageError as error:
        raise AttributeError(f"{missing}; {error}") from None
