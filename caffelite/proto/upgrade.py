"""Bringing nets and solvers of every age to the present format, in place."""

from __future__ import annotations

from itertools import zip_longest

from caffelite.errors import DefinitionError
from caffelite.logs import logger
from caffelite.proto.caffe_pb2 import (
    BlobShape,
    LayerParameter,
    NetParameter,
    SolverParameter,
    V1LayerParameter,
)
from caffelite.proto.upgrade_v0 import merge_field, upgrade_v0_layers

# The type names that are not simply the words of the old constant, capitalized and joined.
_IRREGULAR_TYPES = {
    name.upper(): name
    for name in (
        *("AbsVal", "ArgMax", "BNLL", "HDF5Data", "HDF5Output", "LRN", "MVN", "ReLU", "TanH"),
        *("Im2col", "DenseCRF", "OneHot", "ReLU6"),
    )
} | {"SOFTMAXLOSS": "SoftmaxWithLoss", "NONE": "", "CROP": "AutoCrop"}
_PARAM_SPEC_FIELDS = {
    "param": "name",
    "blob_share_mode": "share_mode",
    "blobs_lr": "lr_mult",
    "weight_decay": "decay_mult",
}
_TRANSFORM_HOMES = {
    "Data": "data_param",
    "ImageData": "image_data_param",
    "WindowData": "window_data_param",
}
_SSD_NORM_FIELDS = ("across_spatial", "scale_filler", "channel_shared")
_SOLVER_TYPES = ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")


def upgrade_net(net: NetParameter) -> list[int | None]:
    """Upgrade a net. Returns the position that each layer had before; None for a new layer."""
    if net.layer and net.layers:
        raise DefinitionError(
            f'the net mixes layer {{ }} (as in "{net.layer[0].name}") with the older layers {{ }} '
            f'(as in "{net.layers[0].name}"). Write them all in one form.'
        )
    origins: list[int | None] = [*range(len(net.layer))]
    for position in upgrade_v0_layers(net):
        _upgrade_v1_layer(net.layers[position], net.layer.add())
        origins.append(position)
    net.ClearField("layers")
    if _upgrade_inputs(net):
        origins.insert(0, None)
    for layer in net.layer:
        upgrade_layer(layer)
    return origins


def upgrade_layer(layer: LayerParameter) -> None:
    # BatchNorm once needed three `param` blocks to keep the solver off its statistics.
    if layer.type == "BatchNorm" and len(layer.param) == 3:
        for spec in layer.param:
            spec.lr_mult = spec.decay_mult = 0
    for name in ("normalize_bbox_param", "normalize_param"):  # Other names for SSD's block.
        block = getattr(layer, name)
        if any(field.name in _SSD_NORM_FIELDS for field, _ in block.ListFields()):
            layer.norm_param.MergeFrom(block)
            layer.ClearField(name)


def upgrade_solver(solver: SolverParameter) -> None:
    """Upgrade a solver and the nets that are written inside it."""
    if solver.HasField("solver_type"):
        old_type = _SOLVER_TYPES[solver.solver_type]
        if solver.HasField("type") and solver.type != old_type:
            raise DefinitionError(
                f'type: "{solver.type}" contradicts solver_type: {old_type.upper()}. '
                "Remove solver_type."
            )
        solver.type = old_type
        solver.ClearField("solver_type")
    nets = [getattr(solver, f) for f in ("net_param", "train_net_param") if solver.HasField(f)]
    for net in (*nets, *solver.test_net_param):
        upgrade_net(net)


def _upgrade_v1_layer(old: V1LayerParameter, new: LayerParameter) -> None:
    for field, value in old.ListFields():
        if field.name == "type":
            new.type = _type_name(V1LayerParameter.LayerType.Name(value))
        elif field.name in _PARAM_SPEC_FIELDS:
            for spec, item in zip_longest(list(new.param), value):
                if item is not None:
                    target = new.param.add() if spec is None else spec
                    setattr(target, _PARAM_SPEC_FIELDS[field.name], item)
        elif field.name in LayerParameter.DESCRIPTOR.fields_by_name:
            merge_field(new, field.name, value)
    _move_transform(new)


def _type_name(constant: str) -> str:
    regular = constant.title().replace("_", "")
    return _IRREGULAR_TYPES.get(regular.upper(), regular)


def _move_transform(layer: LayerParameter) -> None:
    if layer.type in _TRANSFORM_HOMES:
        home = getattr(layer, _TRANSFORM_HOMES[layer.type])
        for name in ("scale", "mean_file", "crop_size", "mirror"):
            if home.HasField(name):
                setattr(layer.transform_param, name, getattr(home, name))
                home.ClearField(name)


def _upgrade_inputs(net: NetParameter) -> bool:
    """Turn the net's `input` fields into a first layer, if it has any."""
    inputs = list(net.input)
    if not net.input_shape and not net.input_dim:
        # Caffe drops these. Some files have one left over beside the Input layer that replaced it.
        read = {name for layer in net.layer for name in layer.bottom}
        fed = {name for layer in net.layer if not layer.bottom for name in layer.top}
        inputs = [name for name in inputs if name in read and name not in fed]
    if inputs:
        layer = LayerParameter(name="input", type="Input", top=inputs)
        layer.input_param.shape.extend(_input_shapes(net))
        net.layer.insert(0, layer)
    for name in ("input", "input_shape", "input_dim"):
        net.ClearField(name)
    return bool(inputs)


def _input_shapes(net: NetParameter) -> list[BlobShape]:
    if net.input_shape:
        field, found, needed = "input_shape", len(net.input_shape), len(net.input)
        shapes = list(net.input_shape)
    else:
        field, found, needed = "input_dim", len(net.input_dim), 4 * len(net.input)
        shapes = [BlobShape(dim=net.input_dim[i : i + 4]) for i in range(0, found, 4)]
    count = f"the inputs {list(net.input)} need {needed} {field}, but the net gives {found}"
    if 0 < found < needed:
        raise DefinitionError(f"{count}. Give each input one input_shape {{ dim: ... }}.")
    if found > needed:
        logger.warning("%s; as in Caffe, the rest are ignored", count)
    return shapes[: len(net.input)]
