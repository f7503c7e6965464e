"""Layer classes that other packages offer through an entry point, named after the layer's type."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from caffelite.core.layer import Layer
from caffelite.errors import DefinitionError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "caffelite.layers"


@functools.cache
def offers() -> dict[str, list[EntryPoint]]:
    """By type. This reads every installed package's metadata, so built-in types never ask."""
    from importlib.metadata import entry_points

    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=GROUP):
        found.setdefault(entry.name, []).append(entry)
    return found


def load(type_name: str) -> type[Layer]:
    from caffelite.alias import caffe_alias

    entry, *others = offers()[type_name]
    if rivals := [other.value for other in others if other.value != entry.value]:
        raise DefinitionError(
            f"installed packages offer both {entry.value} and {rivals[0]} for this type. "
            "Uninstall one, or choose with caffelite.register_layer."
        )
    offer = f"an installed package offers {entry.value} for this type, in the group {GROUP}"
    try:
        with caffe_alias():
            layer_class = entry.load()
    except (ImportError, AttributeError) as error:
        raise DefinitionError(f"{offer}, but it cannot be loaded: {error}") from error
    if not (isinstance(layer_class, type) and issubclass(layer_class, Layer)):
        raise DefinitionError(f"{offer}, but that is not a subclass of caffelite.Layer")
    return layer_class
