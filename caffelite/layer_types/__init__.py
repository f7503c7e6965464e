"""The built-in layers, one family per module. Importing this package registers them all."""

import importlib
import pkgutil

from caffelite.core.registry import create_layer, layer_type_list, register_layer

__all__ = ["create_layer", "layer_type_list", "register_layer"]

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
