"""Which part of its bottoms a part of a layer's top is computed from."""

from __future__ import annotations

from typing import NamedTuple


class Footprint(NamedTuple):
    """Along one axis, output i reads `extent` inputs, starting at i * stride - pad.

    If `transposed`, it is input i that reaches those outputs, as in a Deconvolution.
    """

    stride: int = 1
    extent: int = 1
    pad: int = 0
    transposed: bool = False


POINT = Footprint()  # Each output reads only the inputs at its own index.
