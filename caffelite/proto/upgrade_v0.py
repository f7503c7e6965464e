"""The format of 2013, `layers { layer { } }`, rewritten as that of 2014."""

from __future__ import annotations

from typing import Any

from google.protobuf.message import Message

from caffelite.errors import DefinitionError, suggestion
from caffelite.logs import logger
from caffelite.proto.caffe_pb2 import NetParameter, V1LayerParameter

# For each old type: its constant, and the block that its settings move into.
_TYPES = {
    "accuracy": ("ACCURACY", ""),
    "bnll": ("BNLL", ""),
    "concat": ("CONCAT", "concat_param"),
    "conv": ("CONVOLUTION", "convolution_param"),
    "data": ("DATA", "data_param"),
    "dropout": ("DROPOUT", "dropout_param"),
    "euclidean_loss": ("EUCLIDEAN_LOSS", ""),
    "flatten": ("FLATTEN", ""),
    "hdf5_data": ("HDF5_DATA", "hdf5_data_param"),
    "hdf5_output": ("HDF5_OUTPUT", ""),
    "im2col": ("IM2COL", "convolution_param"),
    "images": ("IMAGE_DATA", "image_data_param"),
    "infogain_loss": ("INFOGAIN_LOSS", "infogain_loss_param"),
    "innerproduct": ("INNER_PRODUCT", "inner_product_param"),
    "lrn": ("LRN", "lrn_param"),
    "multinomial_logistic_loss": ("MULTINOMIAL_LOGISTIC_LOSS", ""),
    "pool": ("POOLING", "pooling_param"),
    "relu": ("RELU", ""),
    "sigmoid": ("SIGMOID", ""),
    "softmax": ("SOFTMAX", ""),
    "softmax_loss": ("SOFTMAX_LOSS", ""),
    "split": ("SPLIT", ""),
    "tanh": ("TANH", ""),
    "window_data": ("WINDOW_DATA", "window_data_param"),
}
_RENAMED = {
    "batchsize": "batch_size",
    "biasterm": "bias_term",
    "cropsize": "crop_size",
    "det_bg_threshold": "bg_threshold",
    "det_context_pad": "context_pad",
    "det_crop_mode": "crop_mode",
    "det_fg_fraction": "fg_fraction",
    "det_fg_threshold": "fg_threshold",
    "kernelsize": "kernel_size",
    "meanfile": "mean_file",
    "shuffle_images": "shuffle",
}
_ON_THE_LAYER = ("name", "blobs", "blobs_lr", "weight_decay", "hdf5_output_param")
_TRANSFORMS = ("scale", "mean_file", "crop_size", "mirror")


def upgrade_v0_layers(net: NetParameter) -> list[int]:
    """Rewrite the V0 layers among `net.layers`. Returns the positions of the layers that remain."""
    paddings: dict[str, V1LayerParameter] = {}
    remaining = []
    for position, layer in enumerate(net.layers):
        if layer.layer.type == "padding":
            if len(layer.bottom) != 1 or len(layer.top) != 1:
                raise DefinitionError(f'padding "{layer.layer.name}" needs one bottom and one top')
            paddings[layer.top[0]] = layer
            continue
        _absorb_padding(layer, paddings)
        if layer.HasField("layer"):
            _unwrap(layer)
        remaining.append(position)
    return remaining


def _absorb_padding(reader: V1LayerParameter, paddings: dict[str, V1LayerParameter]) -> None:
    """Padding was a layer of its own; now it is a setting of the layer that reads it."""
    for index, name in enumerate(reader.bottom):
        if name not in paddings:
            continue
        if reader.layer.type not in ("conv", "pool") or len(reader.bottom) != 1:
            raise DefinitionError(
                f'"{reader.layer.name or reader.name}" reads the padding layer '
                f'"{paddings[name].layer.name}"; only conv and pool layers with one bottom can'
            )
        reader.layer.pad = paddings[name].layer.pad
        reader.bottom[index] = paddings[name].bottom[0]
    for name in reader.top:
        paddings.pop(name, None)


def _unwrap(layer: V1LayerParameter) -> None:
    old = layer.layer
    if old.type not in _TYPES:
        advice = suggestion(old.type, _TYPES)
        raise DefinitionError(f'layer "{old.name}" has the unknown type "{old.type}".{advice}')
    constant, block = _TYPES[old.type]
    layer.MergeFrom(V1LayerParameter(type=constant))
    for field, value in old.ListFields():
        name = _RENAMED.get(field.name, field.name)
        if name in _ON_THE_LAYER:
            merge_field(layer, name, value)
        elif name in _TRANSFORMS:
            merge_field(layer.transform_param, name, value)
        elif block and name in getattr(layer, block).DESCRIPTOR.fields_by_name:
            became_repeated = block == "convolution_param" and name in (
                "pad",
                "kernel_size",
                "stride",
            )
            merge_field(getattr(layer, block), name, [value] if became_repeated else value)
        elif name != "type":
            logger.warning('layer "%s": %s means nothing to a %s', old.name, field.name, old.type)
    layer.ClearField("layer")


def merge_field(message: Message, name: str, value: Any) -> None:
    """Copy in a value of any kind: a scalar, a message, or a list of either."""
    message.MergeFrom(type(message)(**{name: value}))
