"""Max and average pooling."""

from __future__ import annotations

import functools

import numpy as np

from caffelite._kernels.image_pooling import Backward, Forward
from caffelite.core.blob import Blob
from caffelite.core.epilogue import Epilogue
from caffelite.core.layer import Blobs
from caffelite.core.pooling_geometry import PoolingGeometry
from caffelite.core.step import Step
from caffelite.simd.images import IMAGES


def bind_forward(
    geometry: PoolingGeometry,
    bottom: Blob,
    top: Blobs,
    epilogue: Epilogue,
    *,
    average: bool,
    argmax: Blob | None,
) -> Step:
    """`argmax` gets the indices of the maxima as int32 bits, and a second top as numbers."""
    step = Step("pooling")
    window = geometry.kernel, geometry.stride, geometry.pad
    x, y = IMAGES(step.read, bottom), epilogue.output(step, top[0])
    indices = IMAGES.optional(step.overwrite, argmax)
    step.add(Forward(x, y, window, average=average, indices=indices))
    if indices is not None and len(top) > 1:
        mask = IMAGES(step.overwrite, top[1])
        step.add(functools.partial(np.copyto, mask, indices.view(np.int32), "unsafe"))
    return step


def bind_backward(geometry: PoolingGeometry, top: Blob, bottom: Blob, argmax: Blob | None) -> Step:
    """Of an average, if there is no `argmax`."""
    step = Step("pooling")
    window = geometry.kernel, geometry.stride, geometry.pad
    dy, dx = IMAGES(step.read_diff, top), IMAGES(step.overwrite_diff, bottom)
    return step.add(Backward(dy, dx, window, indices=IMAGES.optional(step.read, argmax)))
