"""An epilogue and the encodings around it, folded into the coefficients that kernels take."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.epilogue import Activation, Epilogue
from caffelite.core.step import Step, WhenChanged
from caffelite.core.storage import Array
from caffelite.narrow.encoding import LEVELS, Encoding, Tensor

Line = tuple[Array | float, Array | float]  # A scale and a shift, for all channels or for each.


def decoding(encoding: Encoding, factor: float = 1) -> Line:
    return factor * encoding.step, -factor * encoding.step * encoding.zero


@np.errstate(all="ignore")
def arguments(
    step: Step,
    line: Callable[[], Line],
    epilogue: Epilogue,
    y: Tensor,
    *,
    residual: tuple[Tensor, float] | None = None,
    sources: Sequence[Blob] = (),
) -> dict[str, Any]:
    """The arguments of a kernel whose sums, by `line`, stand for the input of the epilogue.

    `line` depends on `sources`; the step keeps the arguments current. `residual` is a tensor to
    add, and its weight.
    """
    out, channels = y.encoding, y.array.shape[3]
    activation = epilogue.activation
    is_plain = _needs_no_more_than_a_floor(activation, y)
    affine, leaky = np.empty((2, channels), np.float32), np.empty((3, channels), np.float32)
    result: dict[str, Any] = {"affine": affine}
    if activation:
        result["activation"] = "relu" if is_plain else leaky
    added_scale, added_shift = decoding(residual[0].encoding, residual[1]) if residual else (0, 0)
    if residual:
        result["residual"] = residual[0].array, np.float32(added_scale / out.step)
    slope, ceiling = (activation.slope, activation.ceiling) if activation else (1, math.inf)

    @np.errstate(all="ignore")
    def refresh() -> None:
        (scale, shift), (factor, term) = line(), epilogue.fold(channels)
        affine[0] = scale * factor / out.step
        affine[1] = (shift * factor + term + added_shift) / out.step + is_plain * out.zero
        leaky[0] = slope.read().ravel() if isinstance(slope, Blob) else slope
        leaky[1], leaky[2] = ceiling / out.step, out.zero

    slopes = [slope] if isinstance(slope, Blob) else []
    step.add(WhenChanged([*sources, *epilogue.affine_sources, *slopes], refresh))
    return result


def _needs_no_more_than_a_floor(activation: Activation | None, y: Tensor) -> bool:
    """Bytes end at a ceiling of their own, which as a rule is below the activation's."""
    if activation is None:
        return True
    if isinstance(activation.slope, Blob) or activation.slope != 0 or y.encoding.zero.any():
        return False
    highest = (LEVELS - 0.5) * y.encoding.step.max() if y.has_bytes else math.inf
    return bool(highest <= activation.ceiling)
