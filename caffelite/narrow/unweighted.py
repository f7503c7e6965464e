"""The layers between convolutions. They gain nothing themselves, but keep the values narrow."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from caffelite._kernels.narrow import Lrn, Pool, Transform
from caffelite.core.epilogue import NO_EPILOGUE, Activation, Affine, Epilogue, Stages
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.narrow import cost
from caffelite.narrow.encoding import Tensor
from caffelite.narrow.epilogue import arguments, decoding
from caffelite.narrow.precision import narrowing_of

if TYPE_CHECKING:
    from caffelite.layer_types.concat import PartitionLayer
    from caffelite.layer_types.eltwise import EltwiseLayer
    from caffelite.layer_types.lrn import LRNLayer
    from caffelite.layer_types.pooling import PoolingLayer

_LEAST_LRN_BASE = 1e-30


def _begin(site: Site[Any], name: str) -> tuple[Step, Tensor, Tensor]:
    """A step, with its first bottom and its top."""
    narrowing = narrowing_of(site)
    step = Step(f"{narrowing.name} {name}")
    return step, narrowing.read(step, site.bottom[0]), narrowing.write(step, site)


def _transform(
    step: Step,
    site: Site[Any],
    x: tuple[Tensor, float],
    y: Tensor,
    epilogue: Epilogue,
    residual: tuple[Tensor, float] | None = None,
) -> Step:
    """y = the epilogue of x plus the residual, each times its weight."""
    line = partial(decoding, x[0].encoding, x[1])
    settings = arguments(step, line, epilogue, y, residual=residual)
    return step.add(Transform(narrowing_of(site).variant, x[0].array, y.array, **settings))


def _is_stage(site: Site[Any]) -> bool:
    return isinstance(site.layer.as_stage(site.bottom, site.top, 0), Affine | Activation)


def _stage(site: Site[Any]) -> Step:
    (step, x, y), added = _begin(site, "pointwise"), site.epilogue.residual
    residual = (narrowing_of(site).read(step, added), 1) if added else None
    epilogue = site.epilogue.after(site.layer.as_stage(site.bottom, site.top, 0))
    return _transform(step, site, (x, 1), y, epilogue, residual)


def _is_sum(site: Site[EltwiseLayer]) -> bool:
    return site.layer.operation_name == "SUM" and len(site.bottom) == 2


def _sum(site: Site[EltwiseLayer]) -> Step:
    (step, x, y), (first, second) = _begin(site, "eltwise"), site.layer.coefficients
    residual = narrowing_of(site).read(step, site.bottom[1]), second
    return _transform(step, site, (x, first), y, site.epilogue, residual)


def _concat(site: Site[PartitionLayer]) -> Step:
    narrowing = narrowing_of(site)
    step = Step(f"{narrowing.name} concat")
    whole = narrowing.write(step, site)
    for index, blob in enumerate(site.bottom):
        if index not in site.written:
            place = whole.part(site.layer.bounds[index], blob.shape[1])
            _transform(step, site, (narrowing.read(step, blob), 1), place, NO_EPILOGUE)
    return step


def _pools_images(site: Site[PoolingLayer]) -> bool:
    if len(site.top) != 1 or not site.layer.has_kernels:
        return False
    return site.layer.averages or cost.pooling_pays(
        narrowing_of(site).variant, site.top[0].shape[1]
    )


def _pool(site: Site[PoolingLayer]) -> Step:
    (step, x, y), narrowing, layer = _begin(site, "pooling"), narrowing_of(site), site.layer
    window = layer.geometry.kernel, layer.geometry.stride, layer.geometry.pad
    settings: dict[str, Any] = {
        "average": layer.averages,
        "zero": x.encoding.zero.astype(narrowing.dtype),
    }
    if layer.averages or not (x.is_narrow and y.is_narrow and x.encoding.matches(y.encoding)):
        settings |= arguments(step, lambda: (x.encoding.step, 0), NO_EPILOGUE, y)
    return step.add(Pool(narrowing.variant, x.array, y.array, window, **settings))


def _is_usual_lrn(site: Site[LRNLayer]) -> bool:
    layer = site.layer
    has_positive_base = layer.k > _LEAST_LRN_BASE and layer.alpha_over_n >= 0
    return layer.across_channels and layer.beta == 0.75 and has_positive_base


def _lrn(site: Site[LRNLayer]) -> Step:
    (step, x, y), layer = _begin(site, "lrn"), site.layer
    return step.add(
        Lrn(
            narrowing_of(site).variant,
            x.array,
            y.array,
            np.array(decoding(x.encoding), np.float32),
            radius=layer.radius,
            bias=layer.k,
            weight=layer.alpha_over_n,
            **arguments(step, lambda: (1, 0), NO_EPILOGUE, y),
        )
    )


AFFINE = Kernel(Target.NARROW, _stage, takes=Stages.FIXED, applies=_is_stage)
ACTIVATION = Kernel(Target.NARROW, _stage, takes=Stages.RANGE, applies=_is_stage)
SUM = Kernel(Target.NARROW, _sum, takes=Stages.ACTIVATION | Stages.RANGE, applies=_is_sum)
CONCAT = Kernel(Target.NARROW, _concat, applies=lambda site: site.layer.axis == 1)
POOLING = Kernel(Target.NARROW, _pool, takes=Stages.RANGE, applies=_pools_images)
LRN = Kernel(Target.NARROW, _lrn, takes=Stages.RANGE, applies=_is_usual_lrn)
