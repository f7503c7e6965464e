"""Writing nets in Python: `n.fc = layers.InnerProduct(n.data, num_output=10)`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np
from google.protobuf.message import Message

from caffelite.errors import DefinitionError, UsageError, located, suggestion
from caffelite.proto import caffe_pb2
from caffelite.proto.caffe_pb2 import LayerParameter, NetParameter

__all__ = [
    "Function",
    "Layers",
    "NetSpec",
    "Parameters",
    "Top",
    "assign_proto",
    "layers",
    "param_name_dict",
    "params",
    "to_proto",
]

# Layer types whose settings are in a block named after another type.
_BORROWED_BLOCKS = {
    "ConvolutionDepthwise": "convolution",
    "CTCGreedyDecoder": "ctc_decoder",
    "Deconvolution": "convolution",
    "DepthwiseConvolution": "convolution",
    "Im2col": "convolution",
    "LSTM": "recurrent",
    "Lstm": "lstm",
    "RNN": "recurrent",
    "ReLU6": "relu6",
    "SoftmaxWithLoss": "softmax",
}


class Top:
    """Output number `n` of the layer `fn`."""

    def __init__(self, fn: Function, n: int) -> None:
        self.fn, self.n = fn, n

    def to_proto(self) -> NetParameter:
        """The net of all layers that this top needs."""
        return to_proto(self)


class Function:
    """One layer: its type, the tops that it reads, and its settings."""

    def __init__(self, type_name: str, inputs: Iterable[Top], params: Mapping[str, Any]) -> None:
        self.type_name, self.inputs, self.params = type_name, tuple(inputs), dict(params)
        for index, bottom in enumerate(self.inputs):
            if not isinstance(bottom, Top):
                raise UsageError(f"input {index} of {type_name} must be a top, not {bottom!r}")
        self.ntop: int = self.params.pop("ntop", 1)
        self.in_place: bool = self.params.pop("in_place", False)
        self.tops = tuple(Top(self, n) for n in range(self.ntop))


class NetSpec:
    """Names for tops, given by assignment. A layer takes the name of its first top."""

    tops: dict[str, Any]

    def __init__(self) -> None:
        object.__setattr__(self, "tops", {})

    def __setattr__(self, name: str, value: Top | Function) -> None:
        self.tops[name] = value

    def __getattribute__(self, name: str) -> Any:
        # BVLC Caffe has no such methods, so its scripts may give these names to tops.
        is_top = name in ("update", "vals") and name in self.tops
        return self.tops[name] if is_top else super().__getattribute__(name)

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["tops"][name]
        except KeyError:
            raise AttributeError(f'this NetSpec has no top named "{name}"') from None

    def __delattr__(self, name: str) -> None:
        del self.tops[name]

    __setitem__, __delitem__ = __setattr__, __delattr__

    def __getitem__(self, name: str) -> Any:
        return self.tops[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tops)

    def keys(self) -> list[str]:
        return list(self.tops)

    def vals(self) -> list[Any]:
        return list(self.tops.values())

    def update(self, name: str, params: Mapping[str, Any]) -> None:
        """Add or replace settings of the layer that has this top, as in the SSD fork."""
        found = self.tops[name]
        (found.fn if isinstance(found, Top) else found).params.update(params)

    def to_proto(self) -> NetParameter:
        """The net of all named tops; `str()` of it is the prototxt."""
        for name, value in self.tops.items():
            if not isinstance(value, Top | Function):
                raise UsageError(
                    f'"{name}" must be one top, not {value!r}. '
                    "A layer with several needs a name for each: n.a, n.b = ..."
                )
        names = {value: name for name, value in self.tops.items()}
        return _Writer(names).net(self.tops.values())


class Layers:
    """`layers.Type(*bottoms, ntop=1, in_place=False, **settings)` makes a layer of any type.

    It returns the top, a tuple of tops, or with `ntop=0` the layer itself.
    """

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)

        def make_layer(*bottoms: Top, **settings: Any) -> Any:
            fn = Function(name, bottoms, settings)
            return fn.tops[0] if fn.ntop == 1 else fn.tops or fn

        return make_layer


class Parameters:
    """The constants of each type's settings, such as `params.Pooling.MAX`."""

    def __getattr__(self, name: str) -> Any:
        return getattr(caffe_pb2, f"{name}Parameter")


layers = Layers()
params = Parameters()


def to_proto(*tops: Top | Function) -> NetParameter:
    """The net of all layers that these tops need, with automatic names."""
    return _Writer({}).net(tops)


@cache
def _blocks() -> dict[str, str]:
    blocks: dict[str, str] = {}
    for field in LayerParameter.DESCRIPTOR.fields:
        if field.name.endswith("_param") and field.message_type:
            type_name = field.message_type.name.removesuffix("Parameter")
            blocks.setdefault(type_name, field.name.removesuffix("_param"))
    return blocks | _BORROWED_BLOCKS


def param_name_dict() -> dict[str, str]:
    """For each layer type, the name of its block of settings, without "_param"."""
    return dict(_blocks())


def assign_proto(proto: Message, name: str, val: Any) -> None:
    """Set a field from Python values: a dict for a block, and a list for a repeated field."""
    fields = proto.DESCRIPTOR.fields_by_name
    if name not in fields:
        advice = suggestion(name, fields)
        raise DefinitionError(f'{proto.DESCRIPTOR.name} has no field "{name}".{advice}')
    field, target = fields[name], getattr(proto, name)
    value = val.tolist() if isinstance(val, np.ndarray | np.generic) else val
    try:
        if hasattr(target, "extend"):
            for item in value if isinstance(value, list | tuple | range) else [value]:
                if field.message_type:
                    _fill(target.add(), item)
                else:
                    target.append(_scalar(field, item))
        elif field.message_type:
            _fill(target, value)
        else:
            setattr(proto, name, _scalar(field, value))
    except DefinitionError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise DefinitionError(f"{name} cannot be {val!r}: {error}") from None


def _fill(block: Message, value: Any) -> None:
    if isinstance(value, Message):
        block.MergeFrom(value)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            assign_proto(block, name, item)
    else:
        raise TypeError(f"it takes a dict of {block.DESCRIPTOR.name}'s fields")


def _scalar(field: Any, value: Any) -> Any:
    """Protobuf is stricter than the scripts that were written for Python 2 and older releases."""
    if isinstance(value, np.generic):
        value = value.item()
    if field.enum_type and isinstance(value, str):
        if value not in field.enum_type.values_by_name:
            raise ValueError(f"it takes one of {', '.join(field.enum_type.values_by_name)}")
        return field.enum_type.values_by_name[value].number
    is_integer_field = field.type in (field.TYPE_INT32, field.TYPE_INT64, field.TYPE_UINT32)
    if is_integer_field and isinstance(value, float | bool) and value == int(value):
        return int(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class _Writer:
    """Writes layers after those that they read, naming whatever has no name."""

    def __init__(self, names: dict[Top | Function, str]) -> None:
        self._names = names
        self._counts: Counter[str] = Counter()
        self._written: dict[Function, LayerParameter] = {}
        self._net = NetParameter()

    def net(self, wanted: Iterable[Top | Function]) -> NetParameter:
        # A stack in place of recursion, so that a net may be deeper than Python's call limit.
        stack = [each.fn if isinstance(each, Top) else each for each in wanted][::-1]
        while stack:
            fn = stack[-1]
            waiting = [bottom.fn for bottom in fn.inputs if bottom.fn not in self._written]
            if waiting:
                stack += reversed(waiting)
            elif stack.pop() not in self._written:
                self._written[fn] = self._write(fn)
        return self._net

    def _write(self, fn: Function) -> LayerParameter:
        layer = self._net.layer.add(type=fn.type_name)
        layer.bottom.extend(self._written[bottom.fn].top[bottom.n] for bottom in fn.inputs)
        if fn.in_place and fn.ntop > len(fn.inputs):
            raise DefinitionError(f"{fn.type_name} cannot be in place: it has too few bottoms")
        tops = layer.bottom[: fn.ntop] if fn.in_place else [self._name(top) for top in fn.tops]
        layer.top.extend(tops)
        layer.name = self._name(fn.tops[0] if fn.tops else fn)
        with located(layer=f'layer "{layer.name}" ({fn.type_name})'):
            for name, value in fn.params.items():
                assign_proto(_owner(layer, fn.type_name, name), name, value)
        return layer

    def _name(self, item: Top | Function) -> str:
        if item not in self._names:
            type_name = (item.fn if isinstance(item, Top) else item).type_name
            self._counts[type_name] += 1
            self._names[item] = f"{type_name}{self._counts[type_name]}"
        return self._names[item]


def _owner(layer: LayerParameter, type_name: str, setting: str) -> Message:
    """The message that a keyword belongs to: the type's own block comes before the layer."""
    blocks = [getattr(layer, f"{_blocks()[type_name]}_param")] if type_name in _blocks() else []
    candidates: list[Message] = [*blocks, layer]
    if type_name.endswith("Loss"):
        candidates.append(layer.loss_param)
    for message in candidates:
        if setting in message.DESCRIPTOR.fields_by_name:
            return message
    known = [name for message in candidates for name in message.DESCRIPTOR.fields_by_name]
    raise DefinitionError(f'there is no setting "{setting}".{suggestion(setting, known)}')
