"""Whether a layer is faster narrow. Costs are in float32 multiply-adds, as in `Correlation`."""

from __future__ import annotations

import math

from caffelite._kernels import runtime
from caffelite._kernels.narrow import Variant
from caffelite.simd.convolution_method import STREAM_COST, Correlation

# Multiply-adds in the time of one in float32, with vectors of the same width. Those of the AVX2
# and AVX-512 kernels are measured; the others follow from counting instructions.
_SPEEDS = {
    "int8_avx2": 1.6,
    "int8_avxvnni": 3.5,
    "int8_avx512vnni": 3.8,
    "int8_neon": 0.9,
    "int8_neondot": 3.0,
    "bfloat16_avx2": 0.6,
    "bfloat16_avx512bf16": 2.0,
    "bfloat16_neon": 0.6,
}
_LANES = 8  # As `Correlation` counts them.
_BYTE_COST = STREAM_COST / 4  # Per byte of weights that comes from memory.
_LEAST_GAIN = 1.1  # Below it, an estimate cannot tell a gain from a loss.
_WINOGRAD_SLACK = 1.2  # Its products are smaller, and run further from the peak.
_ROUNDING_COST = 8  # Per output.
_RAGGED_COST = 500  # Per pixel whose last vector is not full, without AVX-512's masks.
_WIDENING_COST = 20  # Per value that narrow neighbours would have to store and fetch in float32.
_RAGGED_POOLING_CHANNELS = 128  # Pooling so many in float32 takes as long as one partial vector.


def speed(variant: Variant) -> float:
    if variant.name == "bfloat16_avx512bf16" and not runtime.is_amd():
        return 0.9  # Not measured. Intel's cores run no more bfloat16 products than float32 ones.
    is_half_as_wide = runtime.isa() == "avx512" and "avx512" not in variant.name
    return _SPEEDS[variant.name] / (2 if is_half_as_wide else 1)


def pays(variant: Variant, sizes: Correlation, *, has_winograd: bool, widened: int = 0) -> bool:
    """`widened` counts the values that the layer would turn to float32 by staying in it."""
    gain = speed(variant)
    method = sizes.best_method() if has_winograd else "direct"
    if method == "depthwise" and not sizes.needs_sections:
        return gain > _LEAST_GAIN
    wide = sizes.filters[0] * sizes.cost(method) * (1 if method == "direct" else _WINOGRAD_SLACK)
    if gain > _LEAST_GAIN:
        wide += widened * _WIDENING_COST
    return _narrow_cost(variant, sizes) * _LEAST_GAIN < wide


def pooling_pays(variant: Variant, channels: int) -> bool:
    """Without masks, a vector that is not full goes through memory, for every tap."""
    is_ragged = channels % (variant.lanes * 4 // _element_bytes(variant)) != 0
    return _has_masks(variant) or not is_ragged or channels > _RAGGED_POOLING_CHANNELS


def _has_masks(variant: Variant) -> bool:
    return "avx512" in variant.name


def _element_bytes(variant: Variant) -> int:
    return 1 if variant.format == "B" else 2


def _narrow_cost(variant: Variant, sizes: Correlation) -> float:
    groups, outputs, inputs, height, width = sizes.filters
    element_bytes = _element_bytes(variant)
    pixels, word = math.prod(sizes.output[:3]), 4 // element_bytes
    # Small groups are joined, and then fill their words.
    row = width * inputs if groups > 1 else math.ceil(width * inputs / word) * word
    weights = groups * height * row * math.ceil(outputs / _LANES) * _LANES
    is_ragged = groups * outputs % _LANES and not _has_masks(variant)
    rounding = groups * outputs * _ROUNDING_COST + (_RAGGED_COST if is_ragged else 0)
    return weights * max(pixels / speed(variant), _BYTE_COST * element_bytes) + pixels * rounding
