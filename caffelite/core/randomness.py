"""Random draws as a function of position: (seed, rank, layer, that layer's count of draws).

No generator is shared between layers or threads, and a snapshot needs three numbers per layer.
"""

from __future__ import annotations

import itertools
import operator
import os
from dataclasses import dataclass, field

import numpy as np

from caffelite.core import context

_MASK = 2**64 - 1


@dataclass
class _Seeding:
    """One call of `set_random_seed`. Layers are numbered in the order of their making."""

    seed: int
    layer_numbers: itertools.count[int] = field(default_factory=itertools.count)


_seeding = _Seeding(int.from_bytes(os.urandom(8), "little"))


def set_random_seed(seed: int) -> None:
    """Make fillers, Dropout, crops and shuffles repeatable, and start their sequences again."""
    global _seeding
    _seeding = _Seeding(operator.index(seed) & _MASK)


def _mix(state: int, word: int) -> int:
    """Absorb a word into 64 bits, with the SplitMix64 finaliser."""
    z = (state + 0x9E3779B97F4A7C15 * (word + 1)) & _MASK
    z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & _MASK
    z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) & _MASK
    return z ^ (z >> 31)


def keyed_generator(key: int, *position: int) -> np.random.Generator:
    """A generator that depends on the key and the position alone; safe in any thread."""
    for word in position:
        key = _mix(key, word)
    return np.random.Generator(np.random.Philox(key=key))


class RandomStream:
    """One layer's sequence of keys."""

    def __init__(self) -> None:
        self._seeding = _seeding
        self._seed, self._layer, self._count = _seeding.seed, next(_seeding.layer_numbers), 0

    def shared_key(self) -> int:
        """A key that is the same on every rank and in every pass, as a shuffle needs."""
        if self._seeding is not _seeding:
            self._seeding, self._seed, self._count = _seeding, _seeding.seed, 0
        return _mix(_mix(0, self._seed), self._layer)

    def next_key(self) -> int:
        """64 bits for one pass on this rank, for a kernel that hashes them with an index."""
        key = _mix(_mix(self.shared_key(), context.rank), self._count)
        self._count += 1
        return key

    def next_generator(self) -> np.random.Generator:
        """A generator for one pass on this rank."""
        return keyed_generator(self.next_key())

    @property
    def position(self) -> tuple[int, int, int]:
        """Seed, layer number and count of draws: all that a snapshot has to keep."""
        self.shared_key()
        return self._seed, self._layer, self._count

    @position.setter
    def position(self, position: tuple[int, int, int]) -> None:
        self._seeding = _seeding
        self._seed, self._layer, self._count = position
