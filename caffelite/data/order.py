"""Which records make up a batch, and the random numbers that go with them."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from caffelite.core.randomness import keyed_generator
from caffelite.core.storage import Array, Shape
from caffelite.errors import FileError


class Purpose(enum.IntEnum):
    """Keeps a layer's random sequences apart. Resumed runs rely on these numbers."""

    SKIP = 0
    SHUFFLE = 1
    SAMPLES = 2
    ROWS = 3
    AUGMENTATION = 4


class Deal(NamedTuple):
    """All that a batch depends on.

    The records, epoch after epoch, form one endless stream. Each round takes the next
    `size * rank_count` of them and deals them to the ranks in turn, like cards.
    """

    position: int  # The records that all ranks took in earlier rounds.
    size: int
    key: int = 0  # The layer's random key, the same on every rank.
    rank: int = 0
    rank_count: int = 1

    @property
    def round_size(self) -> int:
        return self.size * self.rank_count

    def following(self) -> Deal:
        return Deal(self.position + self.round_size, *self[1:])

    def places(self, rand_skip: int = 0) -> range:
        """Where this rank's records lie in a stream that starts at a place below `rand_skip`."""
        start = self.position
        if rand_skip:
            start += int(keyed_generator(self.key, Purpose.SKIP).integers(rand_skip))
        return range(start + self.rank, start + self.round_size, self.rank_count)

    def uniform(self, columns: int) -> NDArray[np.float64]:
        """A row of numbers in [0, 1) per record, whichever rank the record is dealt to."""
        generator = keyed_generator(self.key, Purpose.SAMPLES, self.position)
        return generator.random((self.round_size, columns))[self.rank :: self.rank_count]

    def generators(self) -> list[np.random.Generator]:
        """A generator per record, which depends on its place in the stream and on nothing else."""
        return [keyed_generator(self.key, Purpose.AUGMENTATION, place) for place in self.places()]


class Pending(NamedTuple):
    """An array that is computed straight into its top, which costs less than copying it there."""

    shape: Shape
    write: Callable[[Array], None]


Batch = Sequence[Array | Pending]


class Source(Protocol):
    def batch(self, deal: Deal) -> Batch:
        """An array per top. One thread calls it at a time."""
        ...


class Order:
    """Maps places in the stream to record numbers: in order, or shuffled anew for each epoch."""

    def __init__(self, count: int, shuffle: bool) -> None:
        self._count, self._shuffle = count, shuffle
        self._latest: tuple[tuple[int, int], NDArray[np.int64]] | None = None

    def records(self, places: range, key: int) -> list[int]:
        if not self._shuffle:
            return [place % self._count for place in places]
        spots = (divmod(place, self._count) for place in places)
        return [self.of_epoch(epoch, key).item(offset) for epoch, offset in spots]

    def of_epoch(self, epoch: int, key: int) -> NDArray[np.int64]:
        if self._latest is None or self._latest[0] != (epoch, key):
            order = np.arange(self._count, dtype=np.int64)
            if self._shuffle:
                keyed_generator(key, Purpose.SHUFFLE, epoch).shuffle(order)
            self._latest = (epoch, key), order
        return self._latest[1]


def stored_count(state: dict[str, Array], name: str) -> int:
    """A number of records in a layer's snapshot state, which comes from a file; 0 if absent."""
    stored = state.get(name, np.array(0))
    if stored.size != 1 or stored.dtype.kind not in "iu" or not 0 <= stored.item() < 2**62:
        raise FileError(f'"{name}" in the snapshot is damaged: it is no count of records')
    return int(stored.item())
