"""One function per kind of layer that says it in ONNX's operators, one family per module."""

from caffelite.export.converters import (  # noqa: F401 (registers the converters)
    detection,
    elementwise,
    normalization,
    recurrent,
    regions,
    shaping,
    windows,
)
from caffelite.export.converters.site import Site, converter_of

__all__ = ["Site", "converter_of"]
