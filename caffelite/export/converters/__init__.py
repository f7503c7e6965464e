"""One function per kind of layer that says it in ONNX's operators, one family per module."""

from caffelite.export.converters import (  # noqa: F401 (registers the converters)
    detection,
    elementwise,
    flow,
    normalization,
    recurrent,
    regions,
    resizing,
    shaping,
    windows,
)
from caffelite.export.converters.conversion import Conversion, converter_of

__all__ = ["Conversion", "converter_of"]
