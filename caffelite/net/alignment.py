"""The offset at which one blob's pixels lie on another's, from the definitions between them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from caffelite.core.convolution_geometry import SlidingWindow
from caffelite.core.pooling_geometry import PoolingGeometry
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError
from caffelite.proto.caffe_pb2 import LayerParameter


@dataclass(eq=False, repr=False)
class Origin:
    """A layer, and where its bottoms come from."""

    param: LayerParameter
    sources: list[Origin]


def trace(layers: list[LayerParameter]) -> list[Origin]:
    """A bottom that no earlier layer makes is left out."""
    origins: list[Origin] = []
    latest: dict[str, Origin] = {}
    for param in layers:
        origins.append(Origin(param, [latest[name] for name in param.bottom if name in latest]))
        latest.update(dict.fromkeys(param.top, origins[-1]))
    return origins


def crop_offsets(cropped: Origin, reference: Origin) -> list[int]:
    """The row and column of `cropped` that lie on the first pixel of `reference`."""
    own = {origin: (scale, shift) for origin, scale, shift in _ancestors(cropped)}
    for origin, scale, shift in _ancestors(reference):
        if origin in own:
            own_scale, own_shift = own[origin]
            return _checked((shift - own_shift) / own_scale, scale / own_scale)
    raise DefinitionError("cannot line up its bottoms: they come from different inputs")


def _checked(offsets: Array, ratio: Array) -> list[int]:
    if not np.allclose(ratio, 1):
        problem = f"their pixels differ in size by a factor of {ratio.tolist()}"
    elif not (
        np.allclose(offsets, offsets.round()) and ((offsets > -0.5) & (offsets < 2**31)).all()
    ):
        problem = f"the offset would be {offsets.tolist()}, but must be whole and not negative"
    else:
        return [round(offset) for offset in offsets]
    raise DefinitionError(f"cannot line up its bottoms: {problem}. Give a crop_param.")


def _ancestors(origin: Origin) -> Iterator[tuple[Origin, Array, Array]]:
    """Along first bottoms. The first one's position p lies at scale * p + shift in each."""
    scale, shift = np.ones(2), np.zeros(2)
    yield origin, scale, shift
    while origin.sources:
        step, start = _place_in_bottom(origin.param)
        origin, scale, shift = origin.sources[0], step * scale, step * shift + start
        yield origin, scale, shift


def _place_in_bottom(param: LayerParameter) -> tuple[Array, Array]:
    """A top's position p lies at step * p + start of the bottom."""
    if param.HasField("convolution_param"):
        window = SlidingWindow.from_param(param.convolution_param, 2)
        span, stride, pad = map(np.array, (window.span, window.stride, window.pad))
    elif param.HasField("pooling_param"):
        pooling = PoolingGeometry.from_param(param.pooling_param, (1, 1))
        span, stride, pad = map(np.array, (pooling.kernel, pooling.stride, pooling.pad))
    else:
        return np.ones(2), _crop_start(param)
    centre = (span - 1) / 2 - pad
    return (1 / stride, -centre / stride) if param.type == "Deconvolution" else (stride, centre)


def _crop_start(param: LayerParameter) -> Array:
    """Zeros for a layer that is no crop."""
    offsets = list(param.crop_param.offset) or [0]
    start = np.broadcast_to(np.array(offsets[-2:], float), 2)
    return start * (0, 1) if param.crop_param.axis in (3, -1) else start
