"""The Python layer: a class of the user's, named in the prototxt."""

from __future__ import annotations

import importlib
import os

from caffelite.alias import caffe_alias
from caffelite.core.layer import Layer
from caffelite.core.registry import instantiate_python, register
from caffelite.errors import DefinitionError
from caffelite.proto.caffe_pb2 import LayerParameter


@register("Python")
def python_layer(param: LayerParameter) -> Layer:
    """Whatever the class `python_param.layer` of the module `python_param.module` computes.

    Loading it imports that module, so it runs code. `CAFFELITE_PYTHON_LAYERS=0` refuses to.
    """
    module_name, class_name = param.python_param.module, param.python_param.layer
    switch = os.environ.get("CAFFELITE_PYTHON_LAYERS", "").strip()
    if switch not in ("", "1"):  # Whoever writes "false" or "off" must be safe too.
        raise DefinitionError(
            f'it would import the module "{module_name}", which CAFFELITE_PYTHON_LAYERS={switch} '
            "forbids. Only 1, or no value, allows that."
        )
    if not class_name or not all(module_name.split(".")):
        raise DefinitionError("python_param needs both a module and a layer")
    try:
        with caffe_alias():
            module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise  # The module is there; what it imports is its own affair.
        if (module_name, class_name) == ("rpn.proposal_layer", "ProposalLayer"):
            from caffelite.layer_types.forks.proposal import PythonProposalLayer

            return PythonProposalLayer(param)
        raise DefinitionError(
            f'no module named "{module_name}". Add its folder to PYTHONPATH or sys.path.'
        ) from None
    layer_class = getattr(module, class_name, None)
    if not (isinstance(layer_class, type) and issubclass(layer_class, Layer)):
        raise DefinitionError(
            f'module "{module_name}" has no subclass of caffelite.Layer called "{class_name}"'
        )
    return instantiate_python(layer_class, param)
