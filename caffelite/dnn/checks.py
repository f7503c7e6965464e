"""Faults in a model's files that show without building the net, whatever its input will be."""

from __future__ import annotations

from collections.abc import Sequence

from caffelite.core.layer import describe
from caffelite.core.registry import built_in_factory, is_missing, missing_types_error
from caffelite.core.storage import Shape
from caffelite.errors import DefinitionError, ShapeError, located
from caffelite.proto.applicability import blocks_read_by
from caffelite.proto.caffe_pb2 import LayerParameter
from caffelite.proto.flat_settings import unknown_settings

# OpenCV's layers serve every format, and take the other formats' settings from a prototxt too.
_WINDOW = {"pad_mode", "pad_t", "pad_l", "pad_b", "pad_r"}
_ZOOM = {"zoom_factor", "zoom_factor_x", "zoom_factor_y"}
_ONLY_IN_OPENCV = {
    "BatchNorm": {"has_weight", "has_bias"},
    "Convolution": _WINDOW | {"dilation_h", "dilation_w"},
    "Deconvolution": {"pad_mode", "adj", "adj_h", "adj_w"},
    "Interp": {"half_pixel_centers"},
    "LRN": {"bias", "norm_by_size"},
    "Normalize": {"p", "start_axis", "end_axis"},
    "Pooling": _WINDOW | {"ave_pool_padded_area", "global_pooling_h", "global_pooling_w"},
    "ReLU6": {"min_value", "max_value"},
    "Resample": _ZOOM | {"half_pixel_centers", "align_corners"},
    "Scale": {"mode"},
    "Slice": {"begin", "end", "size"},
    "Softmax": {"log_softmax"},
}


def refuse_settings_that_opencv_applies(layer: LayerParameter) -> None:
    """Other unknown settings get a warning, but to skip one of these would give other values.

    OpenCV goes by a setting's name alone, so the layer's own count in an unknown block too.
    """
    factory = built_in_factory(layer.type)
    if not layer.unknown_block or getattr(factory, "reads_any_block", False):
        return
    applied = set(_ONLY_IN_OPENCV.get(layer.type, ()))
    for block in blocks_read_by(layer.type, getattr(factory, "reads_settings", ())):
        applied.update(getattr(layer, block).DESCRIPTOR.fields_by_name)
    if names := sorted(applied & unknown_settings(layer)):
        with located(layer=describe(layer)):
            raise DefinitionError(
                f"OpenCV applies {' and '.join(names)} as written here, but Caffe and caffelite "
                "do not. Say the same with Caffe's settings, or supply the layer with "
                f'registerLayer("{layer.type}", YourClass).'
            )


def refuse_missing_types(layers: Sequence[LayerParameter]) -> None:
    if missing := [layer for layer in layers if is_missing(layer.type)]:
        error = missing_types_error(missing)
        advice = "For a class in OpenCV's style, call dnn.registerLayer before reading the net."
        error.args = (f"{error.args[0]}\n{advice}",)
        raise error


def refuse_other_num_output(layer: LayerParameter, shapes: Sequence[Shape]) -> None:
    """The other axes of the weights depend on the input."""
    if layer.type == "InnerProduct" and not layer.inner_product_param.transpose:
        needed = layer.inner_product_param.num_output
    elif layer.type == "Convolution":
        needed = layer.convolution_param.num_output
    else:
        return
    if shapes and needed > 1 and next((size for size in shapes[0] if size != 1), 1) != needed:
        with located(layer=describe(layer)):
            raise ShapeError(
                f"the weights have shape {shapes[0]} in the file, but the prototxt says "
                f"num_output: {needed}. Check that the two files belong together."
            )
