"""The values that a blob takes over some batches, and the range in which to store them."""

from __future__ import annotations

import numpy as np

from caffelite.core.storage import Array
from caffelite.narrow.calibration import to_three_digits
from caffelite.narrow.encoding import LEVELS, Range

# A bin holds the floats that share a sign, an exponent and four more bits. So the histogram needs
# no first pass to find its limits.
_DROPPED_BITS = 19
_BINS = 1 << (32 - _DROPPED_BITS)
_FINITE_BINS = 0x7F800000 >> _DROPPED_BITS
_MIDDLES = (np.arange(_FINITE_BINS, dtype=np.uint32) * 2 + 1 << _DROPPED_BITS - 1).view(np.float32)

_FEW_SAMPLES = 16  # With fewer per channel, only the whole blob's figures mean anything.
_MOST_CHANNELS = 4096  # With more, as in a flattened image, likewise; and the file stays small.
_CAUTION = 4  # Clipping counts this many times, since later inputs will go further than these.


class Statistics:
    """Of an (N, C, ...) blob."""

    def __init__(self, channels: int) -> None:
        self.channels, self._samples = channels, 0
        self._low, self._high, self._sum = np.zeros((3, channels))
        self._counts = np.zeros(_BINS, np.int64)

    def add(self, values: Array) -> bool:
        """Take in a batch, unless it has a NaN or an infinity."""
        planes = values.reshape(len(values), self.channels, -1)
        low, high = planes.min((0, 2)), planes.max((0, 2))
        if not np.isfinite([low, high]).all():
            return False
        self._low, self._high = np.minimum(self._low, low), np.maximum(self._high, high)
        self._sum += planes.sum((0, 2), np.float64)
        self._samples += values.size // self.channels
        bins = values.reshape(-1).view(np.uint32) >> _DROPPED_BITS
        self._counts += np.bincount(bins, minlength=_BINS)
        return True

    def range(self, independence: float) -> Range:
        """Each channel's, between the whole blob's (0) and the channel's own extremes (1).

        A channel with a narrow range gets finer steps, but its readers' weights get coarser ones.
        """
        mean = self._sum / self._samples
        if self._samples < _FEW_SAMPLES or self.channels > _MOST_CHANNELS:
            independence, mean = 0, mean.mean(keepdims=True)
        low, high = self._clipped()
        # A channel may only happen to have been idle, the more so with few samples.
        least = min(1, 2 / self._samples**0.5)
        return Range(
            to_three_digits(-_between(-self._low, -low, least, independence)),
            to_three_digits(_between(self._high, high, least, independence)),
            to_three_digits(mean),
        )

    def _clipped(self) -> tuple[float, float]:
        """The range with the least squared error, of rounding and of clipping together."""
        above, below = self._counts.reshape(2, -1)[:, :_FINITE_BINS]
        low, high = self._low.min(), self._high.max()
        rounded = above[1:].sum() + below[1:].sum()  # Zeros are exact.
        high = _best_limit(above, high, -low, rounded)
        return -_best_limit(below, -low, high, rounded), high


def _best_limit(counts: Array, extreme: float, other_side: float, rounded: int) -> float:
    used = np.flatnonzero(counts)
    limits = extreme * np.geomspace(1, 1 / 16, 49)
    excess = np.maximum(_MIDDLES[used].clip(max=extreme) - limits[:, None], 0)
    clipping, rounding = excess**2 @ counts[used], ((limits + other_side) / LEVELS) ** 2 / 12
    errors = _CAUTION * clipping + rounded * rounding
    return float(limits[errors.argmin()])


def _between(own: Array, whole: float, least: float, independence: float) -> Array:
    if not (whole and independence):
        return np.array([whole])
    share = np.clip(own / whole, least, 1)
    return np.asarray(whole * share**independence)
