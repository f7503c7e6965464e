"""Which settings each built-in layer type applies. The schema accepts many more on any layer."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from google.protobuf.message import Message

from caffelite.errors import DefinitionError
from caffelite.proto.caffe_pb2 import FillerParameter, LayerParameter

_FIRST_FORK_FIELD = 10000
_BLOCKS = [
    field.name for field in LayerParameter.DESCRIPTOR.fields if field.name.endswith("_param")
]
_CONVOLUTIONS = "Convolution Deconvolution Im2col ConvolutionDepthwise DepthwiseConvolution"
_NORMALIZED_LOSSES = "SoftmaxWithLoss InfogainLoss SigmoidCrossEntropyLoss"

# A type reads the block that is named after it, and any that lists it here.
_OTHER_READERS = {
    "convolution_param": _CONVOLUTIONS,
    "data_param": "ImageData WindowData HDF5Data",  # For `prefetch`.
    "gradient_scale_param": "GradientScaler GSL",
    "gradient_scaler_param": "GSL",
    "loss_param": _NORMALIZED_LOSSES,
    "norm_param": "Normalize",
    "recurrent_param": "RNN LSTM",
    "relu_param": "ReLU6",
    "softmax_param": "SoftmaxWithLoss",
    # Published SSDs give DetectionOutput one for the fork's `visualize`; it is no mistake.
    "transform_param": "Data ImageData WindowData HDF5Data MemoryData DetectionOutput",
}

# The fields that forks add to Caffe's blocks, and the types that apply them. Others refuse them.
_FORK_FIELD_READERS = {
    "convolution_param": dict.fromkeys(("hole", "hole_h", "hole_w"), _CONVOLUTIONS),
    "data_param": {"cursor": "Data"},
    "dropout_param": dict.fromkeys(("scale_train", "sample_weights_test"), "Dropout"),
    "loss_param": {
        "pre_fixed_normalizer": _NORMALIZED_LOSSES,
        "weight_by_label_freqs": "SoftmaxWithLoss",
        "class_weighting": "SoftmaxWithLoss",
    },
    "pooling_param": {"ceil_mode": "Pooling"},
}

_INSTEAD = {
    "softmaxloss_param.ignore_label": "Write loss_param { ignore_label: ... } instead.",
    "softmaxloss_param.weight_source": "Give weight_by_label_freqs and class_weighting in "
    "loss_param instead.",
}


@cache
def blocks_read_by(layer_type: str) -> list[str]:
    """The names of the parameter blocks that a built-in type reads."""
    name = layer_type.lower()
    return [
        block
        for block in _BLOCKS
        if block.replace("_", "") == f"{name}param"
        or name in _OTHER_READERS.get(block, "").lower().split()
    ]


def refuse_unapplied_fork_fields(param: LayerParameter) -> None:
    """To go on without what the fork does would give other results unnoticed."""
    for block, settings in _filled_blocks(param):
        for field in _unapplied_fields(param.type, block, settings):
            name = f"{block}.{field}"
            advice = _INSTEAD.get(name, "Remove it, or do that work in a Python layer.")
            raise DefinitionError(
                f"{name} comes from a fork of Caffe, and this layer does not apply it. {advice}"
            )


def idle_settings(param: LayerParameter) -> Iterator[str]:
    """A sentence for each setting that Caffe, or the fork, would ignore in silence."""
    read = blocks_read_by(param.type)
    for block, settings in _filled_blocks(param):
        if block in read:
            yield from _untyped_fillers(settings)
        else:
            others = f", which reads {' and '.join(read)}" if read else ""
            yield f"{block} has no effect on this type of layer{others}."
    if param.loss_param.class_weighting and not param.loss_param.weight_by_label_freqs:
        yield "class_weighting has no effect without weight_by_label_freqs: true."


def _untyped_fillers(settings: Message) -> Iterator[str]:
    for field, value in settings.ListFields():
        if field.message_type is FillerParameter.DESCRIPTOR:
            for filler in [value] if isinstance(value, Message) else value:
                given = [each.name for each, _ in filler.ListFields() if each.name != "value"]
                if given and not filler.HasField("type"):
                    yield f"{field.name} has no type, so it is constant and ignores {given[0]}."


def _filled_blocks(param: LayerParameter) -> Iterator[tuple[str, Message]]:
    for field, value in param.ListFields():
        if field.name.endswith("_param") and value.ListFields():
            yield field.name, value


def _unapplied_fields(layer_type: str, block: str, settings: Message) -> Iterator[str]:
    changed = [field for field, value in settings.ListFields() if value != field.default_value]
    if (layer_type, block) == ("SoftmaxWithLoss", "softmaxloss_param"):  # DeepLab's, as a whole.
        yield from (field.name for field in changed)
    elif block in blocks_read_by(layer_type):
        readers = _FORK_FIELD_READERS.get(block, {})
        for field in changed:
            applied = layer_type in readers.get(field.name, "").split()
            if field.number >= _FIRST_FORK_FIELD and not applied:
                yield field.name
