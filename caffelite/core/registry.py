"""From a layer's `type` to the class that implements it."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from caffelite.core import installed_layers
from caffelite.core.layer import Layer, describe
from caffelite.errors import DefinitionError, UsageError, located, suggestion
from caffelite.logs import logger
from caffelite.proto import text
from caffelite.proto.applicability import UnbuiltError, idle_settings, refuse_unapplied_fork_fields
from caffelite.proto.caffe_pb2 import LayerParameter
from caffelite.proto.definitions import load_layer
from caffelite.proto.flat_settings import block_texts

Factory = Callable[[LayerParameter], Layer]
_F = TypeVar("_F", bound=Factory)
_L = TypeVar("_L", bound=type[Layer])


class Variant(NamedTuple):
    """Another meaning of a type's name, and how to tell it from a layer's definition."""

    type_name: str
    fork: str
    applies: Callable[[LayerParameter], bool]
    factory: Factory


_modules: dict[str, list[str]] = {}  # For each built-in type, those that register it.
_variants: list[Variant] = []
_built_in: dict[str, Factory] = {}
_any_case: dict[str, Factory] = {}
_from_users: dict[str, type[Layer]] = {}
_forks_of_unbuilt: dict[str, str] = {}


def declare_modules(package: str, **types_by_module: str) -> None:
    """Note which types, or variants of types, each module of a package registers when imported."""
    for module, type_names in types_by_module.items():
        for name in type_names.split():
            _modules.setdefault(name, []).append(f"{package}.{module}")


def _import_modules_of(*type_names: str) -> None:
    for name in type_names:
        for module in _modules.get(name, ()):
            importlib.import_module(module)


def register(*type_names: str, any_case: bool = False) -> Callable[[_F], _F]:
    """Decorate a built-in layer class, or a function that picks one from the definition."""

    def decorate(factory: _F) -> _F:
        for name in type_names:
            _built_in[name] = factory
            if any_case:
                _any_case[name.lower()] = factory
        return factory

    return decorate


def register_variant(
    type_name: str, fork: str, when: Callable[[LayerParameter], bool]
) -> Callable[[_F], _F]:
    """Decorate the class for those layers of a built-in type whose definitions meet `when`."""

    def decorate(factory: _F) -> _F:
        _variants.append(Variant(type_name, fork, when, factory))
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
    return sorted({*_modules, *_from_users, *installed_layers.offers()})


def built_in_factory(type_name: str) -> Factory | None:
    _import_modules_of(type_name)
    return _built_in.get(type_name)


def built_in_factories() -> dict[str, Factory]:
    """This imports every layer, so it is for tools and tests."""
    _import_modules_of(*_modules)
    return dict(_built_in)


def built_in_variants() -> list[Variant]:
    _import_modules_of(*_modules)
    return list(_variants)


def is_supplied(type_name: str) -> bool:
    """Whether a program or a package has a class for it. A package replaces no built-in type."""
    may_be_installed = bool(type_name) and not _is_built_in(type_name)
    return type_name in _from_users or (may_be_installed and type_name in installed_layers.offers())


text.is_supplied = is_supplied


def _is_built_in(type_name: str) -> bool:
    return type_name in _modules or _in_another_case(type_name) is not None


def is_missing(type_name: str) -> bool:
    return not (_is_built_in(type_name) or is_supplied(type_name))


def missing_types_error(params: Iterable[LayerParameter]) -> DefinitionError:
    """For layers whose types are missing. It is about the first, and lists the other types."""
    by_type: dict[str, LayerParameter] = {}
    for param in params:
        by_type.setdefault(param.type, param)
    first, *others = by_type.values()
    if fork := _forks_of_unbuilt.get(first.type):
        problem = f"this type comes from {fork}, and caffelite cannot run it."
    else:
        problem = f'unknown layer type "{first.type}".{_nearest_type(first.type)}'
    if others:  # On the same line, since the log would escape a line break.
        problem += f" The net has {len(others)} more missing type(s): "
        problem += " ".join(map(_listed, others))
    error = (UnbuiltError if fork else DefinitionError)(f"{problem} {_how_to_register(first.type)}")
    error.locate(layer=describe(first))
    return error


def _nearest_type(type_name: str) -> str:
    return suggestion(type_name, layer_type_list(), likeness=0.4)


def _listed(param: LayerParameter) -> str:
    fork = _forks_of_unbuilt.get(param.type)
    remark = f" It comes from {fork}." if fork else suggestion(param.type, layer_type_list())
    return f'"{param.type}", first in layer "{param.name}".{remark}'


def create_layer(definition: str | LayerParameter) -> Layer:
    """Make a layer from prototxt text or a LayerParameter, for use alone or in a net."""
    return instantiate(load_layer(definition))


def instantiate(param: LayerParameter) -> Layer:
    """Make a layer that keeps this very message."""
    with located(layer=describe(param)):
        if is_supplied(param.type):
            layer_class = _from_users.get(param.type) or installed_layers.load(param.type)
            return _instantiate_supplied(layer_class, param)
        factory = _factory_for(param)
        reads_any_block = getattr(factory, "reads_any_block", False)
        if not reads_any_block:
            _refuse_unknown_blocks(param)
        layer = factory(param)
        if not reads_any_block and param.type != "Python":
            refuse_unapplied_fork_fields(param, layer.reads_settings, layer.refuses_settings)
            for doubt in idle_settings(param, layer.reads_settings):
                logger.warning("%s: %s", describe(param), doubt)
        return layer


def _factory_for(param: LayerParameter) -> Factory:
    _import_modules_of(param.type)
    for variant in _variants:
        if variant.type_name == param.type and variant.applies(param):
            return variant.factory
    if factory := _built_in.get(param.type) or _in_another_case(param.type):
        return factory
    raise missing_types_error([param])


def _in_another_case(type_name: str) -> Factory | None:
    _import_modules_of(*(name for name in _modules if name.lower() == type_name.lower()))
    return _any_case.get(type_name.lower())


def _refuse_unknown_blocks(param: LayerParameter) -> None:
    for block in param.unknown_block:
        if not block.may_be_skipped:
            raise DefinitionError(f"{block.problem} {_how_to_register(param.type)}")
        logger.warning("%s: %s As in OpenCV, it is ignored.", describe(param), block.problem)


def instantiate_python(layer_class: type[Layer], param: LayerParameter) -> Layer:
    """pycaffe passes the definition to the constructor, but a class need not take it."""
    takes_definition = len(inspect.signature(layer_class.__init__).parameters) > 1
    layer = layer_class(param) if takes_definition else layer_class()
    layer.adopt_definition(param)
    return layer


def _instantiate_supplied(layer_class: type[Layer], param: LayerParameter) -> Layer:
    layer = instantiate_python(layer_class, param)
    layer.param_str = layer.param_str_ = _own_block(param)
    layer.param_blocks = block_texts(param)
    owners = (layer, *(each for each in layer_class.__mro__ if each is not Layer))
    if not any("is_loss" in vars(owner) for owner in owners):
        layer.is_loss = param.type.endswith("Loss")  # Forks' files give these no loss_weight.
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


def _how_to_register(name: str) -> str:
    return (
        f'To supply your own, subclass caffelite.Layer and call caffelite.register_layer("{name}", '
        "YourClass) first, or on the command line in a module given to -import; it gets the "
        "parameter block as text in self.param_str."
    )
