"""Notices inputs that int8 would turn into nonsense: a NaN, or values far beyond the calibrated."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from caffelite.core.blob import Blob
from caffelite.narrow.encoding import Range

_PASSES_PER_LOOK = 16  # A look at every input would cost a small net a twentieth of its time.
_MARGIN = 0.25  # Of the range's length. Calibration itself clips rare outliers.


class InputRanges:
    def __init__(self, inputs: Mapping[str, Blob], ranges: Mapping[str, Range]) -> None:
        self._watched = {
            name: (blob, float(ranges[name].low.min()), float(ranges[name].high.max()))
            for name, blob in inputs.items()
            if name in ranges
        }
        self._passes = 0

    def faults(self) -> Iterator[str]:
        """Before each pass. An input is reported only once."""
        self._passes += 1
        if (self._passes - 1) % _PASSES_PER_LOOK == 0:
            for name, watched in list(self._watched.items()):
                if fault := _fault(*watched):
                    del self._watched[name]
                    yield f'the input "{name}" {fault}'


def _fault(blob: Blob, low: float, high: float) -> str:
    if not blob.count:
        return ""
    values, margin = blob.read(), (high - low) * _MARGIN
    least, most = float(values.min()), float(values.max())
    if math.isnan(least):
        return "has a NaN, which int8 turns into some number"
    if least < low - margin or most > high + margin:
        return (
            f"has values from {least:.3g} to {most:.3g}, but was calibrated for {low:.3g} to "
            f"{high:.3g}, and int8 clips the rest. Check the preprocessing, or calibrate again"
        )
    return ""
