"""The forward passes of ArgMax, and of a Reduction over the places of an image."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from caffelite._kernels.image_pooling import Forward
from caffelite._kernels.pointwise import Combine
from caffelite._kernels.top_k import TopK
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.core.storage import Form
from caffelite.simd.images import as_row

if TYPE_CHECKING:
    from caffelite.layer_types.reductions import ArgMaxLayer, ReductionLayer

_FEWEST_CHANNELS = 4  # With fewer, so many lanes are idle that numpy is faster.


def _arg_max(site: Site[ArgMaxLayer]) -> Step:
    step, layer, (bottom,), (top,) = Step("top k"), site.layer, site.bottom, site.top
    form = bottom.form if layer.axis == 1 else Form.HOST
    outer, candidates, inner = layer.searched
    if form is Form.CHANNELS_LAST:
        outer, inner = outer * inner, 1
    x = step.read(bottom, form).reshape(outer, candidates, inner)
    found = step.overwrite(top, form).reshape(outer, -1, layer.top_k, inner)
    return step.add(TopK(x, found, indices=layer.gives_indices, values=layer.gives_values))


def _pools_places(site: Site[ReductionLayer]) -> bool:
    layer = site.layer
    return layer.is_linear and layer.axis >= 2 and site.bottom[0].shape[1] >= _FEWEST_CHANNELS


def _reduce(site: Site[ReductionLayer]) -> Step:
    """The reduced axes are the rows and columns of a global average pooling."""
    step, layer, (bottom,), (top,) = Step("pooling"), site.layer, site.bottom, site.top
    channels, reduced = bottom.shape[1], bottom.shape[layer.axis :]
    size = math.prod(reduced[:-1]), reduced[-1]
    x = step.read(bottom, Form.CHANNELS_LAST).reshape(-1, *size, channels)
    y = step.overwrite(top, Form.CHANNELS_LAST).reshape(-1, 1, 1, channels)
    step.add(Forward(x, y, (size, (1, 1), (0, 0)), average=True))
    return step.add(
        Combine("SUM", [as_row(y)], as_row(y), weights=[layer.factor * math.prod(size)])
    )


ARG_MAX = Kernel(Target.CPU, _arg_max)
REDUCTION = Kernel(Target.CPU, _reduce, applies=_pools_places)
