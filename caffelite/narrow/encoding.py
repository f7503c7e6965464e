"""What the elements of a tensor stand for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from caffelite.core.storage import Array

LEVELS = 255  # The steps from the lowest byte to the highest.
_LEAST_STEP = float(np.finfo(np.float32).tiny)  # Its inverse has to fit in a float32.


class Range(NamedTuple):
    """What calibration found of a blob. Each field has one value, or one per channel."""

    low: Array  # Never above zero.
    high: Array  # Never below zero.
    mean: Array

    def fits(self, channels: int) -> bool:
        return all(len(values) in (1, channels) for values in self)


@dataclass(frozen=True, eq=False)
class Encoding:
    """An element x of channel c stands for step[c] * (x - zero[c]). `zero` is a whole number."""

    step: Array
    zero: Array
    mean: Array  # Of what the elements stand for, where it is known.

    @staticmethod
    def plain(channels: int) -> Encoding:
        """Of float32 and bfloat16, which stand for themselves."""
        return Encoding(np.ones(channels), np.zeros(channels), np.zeros(channels))

    @staticmethod
    def of_bytes(found: Range, channels: int) -> Encoding:
        low, high, mean = (np.broadcast_to(field, channels) for field in found)
        step = np.where(high > low, np.maximum((high - low) / LEVELS, _LEAST_STEP), 1)
        return Encoding(step, np.rint(-low / step), mean)

    def matches(self, other: Encoding) -> bool:
        return np.array_equal(self.step, other.step) and np.array_equal(self.zero, other.zero)


class Tensor(NamedTuple):
    """An (N, H, W, C) array of float32, uint8, or uint16 with the bits of bfloat16."""

    array: Array
    encoding: Encoding

    def part(self, first: int, count: int) -> Tensor:
        """A window of channels."""
        channels, whole = slice(first, first + count), self.encoding
        encoding = Encoding(whole.step[channels], whole.zero[channels], whole.mean[channels])
        return Tensor(self.array[..., channels], encoding)

    @property
    def has_bytes(self) -> bool:
        return bool(self.array.dtype == np.uint8)

    @property
    def is_narrow(self) -> bool:
        return bool(self.array.dtype != np.float32)
