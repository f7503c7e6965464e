"""From a layer's `type` to the class that implements it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from caffelite.core.layer import Layer, describe
from caffelite.errors import DefinitionError, UsageError, located, suggestion
from caffelite.logs import logger
from caffelite.proto.applicability import idle_settings, refuse_unapplied_fork_fields
from caffelite.proto.caffe_pb2 import LayerParameter
from caffelite.proto.definitions import load_layer

Factory = Callable[[LayerParameter], Layer]
_F = TypeVar("_F", bound=Factory)
_L = TypeVar("_L", bound=type[Layer])

_built_in: dict[str, Factory] = {}
_any_case: dict[str, Factory] = {}
_from_users: dict[str, type[Layer]] = {}
_forks_of_unbuilt: dict[str, str] = {}


def register(*type_names: str, any_case: bool = False) -> Callable[[_F], _F]:
    """Decorate a built-in layer class, or a function that picks one from the definition."""

    def decorate(factory: _F) -> _F:
        for name in type_names:
            _built_in[name] = factory
            if any_case:
                _any_case[name.lower()] = factory
        return factory

    return decorate


def register_unbuilt(fork: str, *type_names: str) -> None:
    """Note layer types that files may mention but that cannot run, and where they come from."""
    _forks_of_unbuilt.update(dict.fromkeys(type_names, fork))


def register_layer(type_name: str, layer_class: _L | None = None) -> Any:
    """Run layers of this `type` with a subclass of Layer; without the class, a decorator.

    The class finds the text inside the layer's own parameter block in `self.param_str`.
    """
    if layer_class is None:
        return lambda decorated: register_layer(type_name, decorated)
    if not (isinstance(layer_class, type) and issubclass(layer_class, Layer)):
        raise UsageError(f"{layer_class!r} is not a subclass of caffelite.Layer")
    _from_users[type_name] = layer_class
    return layer_class


def layer_type_list() -> list[str]:
    """The names of all layer types that can be made, sorted."""
    return sorted({*_built_in, *_from_users})


def built_in_factories() -> dict[str, Factory]:
    return dict(_built_in)


def create_layer(definition: str | LayerParameter) -> Layer:
    """Make a layer from prototxt text or a LayerParameter, for use alone or in a net."""
    return instantiate(load_layer(definition))


def instantiate(param: LayerParameter) -> Layer:
    """Make a layer that keeps this very message."""
    with located(layer=describe(param)):
        if param.type in _from_users:
            layer = instantiate_python(_from_users[param.type], param)
            layer.param_str = layer.param_str_ = _own_block(param)
            return layer
        factory = _built_in.get(param.type) or _any_case.get(param.type.lower())
        if factory is None:
            raise DefinitionError(_explain_unknown_type(param.type))
        for block in param.unknown_block:
            raise DefinitionError(f"{block.problem} {_how_to_register(param.type)}")
        layer = factory(param)
        if param.type != "Python":  # Which may read any block.
            refuse_unapplied_fork_fields(param, layer.reads_settings, layer.refuses_settings)
            for doubt in idle_settings(param, layer.reads_settings):
                logger.warning("%s: %s", describe(param), doubt)
        return layer


def instantiate_python(layer_class: type[Layer], param: LayerParameter) -> Layer:
    """pycaffe passes the definition to the constructor, but a class need not take it."""
    takes_definition = len(inspect.signature(layer_class.__init__).parameters) > 1
    layer = layer_class(param) if takes_definition else layer_class()
    layer.adopt_definition(param)
    return layer


def _own_block(param: LayerParameter) -> str:
    """The text of the `..._param` blocks, whether or not the schema happens to know them."""
    if param.unknown_block:
        return "\n".join(block.text for block in param.unknown_block)
    blocks = (
        str(value)
        for field, value in param.ListFields()
        if field.name.endswith("_param") and field.name != "python_param"
    )
    return param.python_param.param_str or "".join(blocks)


def _explain_unknown_type(name: str) -> str:
    if name in _forks_of_unbuilt:
        problem = f"this type comes from {_forks_of_unbuilt[name]}, and caffelite cannot run it."
    else:
        problem = f'unknown layer type "{name}".{suggestion(name, layer_type_list(), likeness=0.4)}'
    return f"{problem} {_how_to_register(name)}"


def _how_to_register(name: str) -> str:
    return (
        f'To supply your own, subclass caffelite.Layer and call caffelite.register_layer("{name}", '
        "YourClass) first; it gets the parameter block as text in self.param_str."
    )
