"""What a solver needs from the processes that it trains with, done here for one process alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from caffelite.core.blob import Blob


class Ranks:
    """All ranks must call the same methods in the same order. mpi.py has the case of several."""

    rank = 0
    count = 1
    local_rank = 0  # Among the ranks of this host.

    @property
    def is_root(self) -> bool:
        return self.rank == 0

    def broadcast(self, blobs: Sequence[Blob]) -> None:
        """Give every rank the root's values."""

    def on_root(self, action: Callable[[], bytes | None]) -> bytes:
        """Let the root alone act. Every rank waits, and gets the result or caffelite's error."""
        return action() or b""

    def gather_bytes(self, content: bytes) -> list[bytes]:
        """Every rank's content, in the order of the ranks."""
        return [content]

    def union(self, numbers: frozenset[int]) -> frozenset[int]:
        """The numbers, all below 64, that any rank has given."""
        return numbers

    def average(self, loss: float, learning: Sequence[Blob], statistics: Sequence[Blob]) -> float:
        """Replace the diffs of `learning` and the data of `statistics` by their means.

        Returns the mean of the losses.
        """
        return loss

    def meet(self) -> None:
        """Wait for the others. Like every method here, it raises if one has announced a failure."""

    def announce_failure(self, error: BaseException) -> bool:
        """Make the others raise from whichever method they call next, so that all are in step.

        Each of them then calls this too. Returns false if they do not come.
        """
        return True

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """If this process exits after an exception in its last such block, it ends the others."""
        yield
