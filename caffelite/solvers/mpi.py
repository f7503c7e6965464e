"""Several processes that train together over MPI. Importing this starts MPI.

Only buffers cross the wire: mpi4py's lower-case methods would unpickle.
"""

from __future__ import annotations

import atexit
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from mpi4py import MPI

from caffelite import errors, system
from caffelite.core import context
from caffelite.core.blob import Blob
from caffelite.core.storage import Array
from caffelite.logs import logger
from caffelite.solvers import cpu_shares
from caffelite.solvers.ranks import Ranks
from caffelite.solvers.stalls import StallWatch, timeout_in

_SMALL = 16384  # Arrays with fewer elements travel together, since each message costs a latency.
_LAST_WORDS_SECONDS = 0.2  # An abort drops output that the launcher has not yet passed on.
_MAX_CPUS = 8192  # Linux's own limit.
_FAILED = 0  # Stands among the signals' numbers at a meeting; no signal has it.
_PATIENCE_SECONDS = 120  # Of a rank that has failed, while the others finish their pass.


class OtherRankFailed(errors.CaffeliteError):
    """What `announce_failure` raises in the ranks that were well."""


class MpiRanks(Ranks):
    """Every exchange begins with the same small one, a meeting, which a failed rank can join."""

    def __init__(self) -> None:
        self._all = MPI.COMM_WORLD.Dup()  # Apart from any messages of the script's own.
        self.rank, self.count = self._all.Get_rank(), self._all.Get_size()
        context.rank, context.rank_count = self.rank, self.count
        logger.addFilter(self._is_worth_logging)
        self._has_failed = False
        atexit.register(self._abort_if_failed)
        self._waiting = StallWatch(timeout_in(os.environ))
        host = self._all.Split_type(MPI.COMM_TYPE_SHARED)
        self.local_rank = host.Get_rank()
        cpu_shares.take_share(_users_of_cpus(host), os.environ)
        host.Free()

    def _is_worth_logging(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            record.msg = f"rank {self.rank}: {record.msg}"
        return self.is_root or record.levelno >= logging.ERROR

    def broadcast(self, blobs: Sequence[Blob]) -> None:
        self.meet()
        for blob in blobs:
            with self._waiting:
                self._all.Bcast(blob.modify().reshape(-1))

    def on_root(self, action: Callable[[], bytes | None]) -> bytes:
        try:
            outcome = b":" + (action() or b"") if self.is_root else b""
        except errors.CaffeliteError as error:
            self._broadcast_bytes(f"{type(error).__name__}:{error}".encode(errors="replace"))
            raise
        failure, _, content = self._broadcast_bytes(outcome).partition(b":")
        if failure:
            raise getattr(errors, failure.decode(), errors.CaffeliteError)(content.decode())
        return content

    def _broadcast_bytes(self, content: bytes) -> bytes:
        self.meet()
        size = np.array([len(content)], np.int64)
        with self._waiting:
            self._all.Bcast(size)
            buffer = bytearray(content if self.is_root else int(size[0]))
            self._all.Bcast(buffer)
        return bytes(buffer)

    def gather_bytes(self, content: bytes) -> list[bytes]:
        self.meet()
        return self._gather_bytes(content)

    def _gather_bytes(self, content: bytes) -> list[bytes]:
        sizes = np.zeros(self.count, np.int64)
        with self._waiting:
            self._all.Allgather(np.array([len(content)], np.int64), sizes)
            joined = np.zeros(sizes.sum(), np.uint8)
            self._all.Allgatherv(np.frombuffer(content, np.uint8), (joined, sizes.tolist()))
        return [part.tobytes() for part in np.split(joined, sizes.cumsum()[:-1])]

    def meet(self) -> None:
        self.union(frozenset())

    def union(self, numbers: frozenset[int]) -> frozenset[int]:
        with self._waiting:
            self._start_meeting(numbers).Wait()
        if self._present[_FAILED]:
            news = (each.decode() for each in self._gather_bytes(b"") if each)
            raise OtherRankFailed(next(news))
        return frozenset(np.flatnonzero(self._present).tolist())

    def _start_meeting(self, numbers: frozenset[int]) -> MPI.Request:
        """Never blocking, since MPI matches a blocking collective only with blocking ones."""
        self._present = np.zeros(64, np.uint8)  # On `self`, to outlive a meeting that is given up.
        self._present[list(numbers)] = 1
        return self._all.Iallreduce(MPI.IN_PLACE, self._present, MPI.BOR)

    def announce_failure(self, error: BaseException) -> bool:
        if isinstance(error, OtherRankFailed):
            return True
        meeting = self._start_meeting(frozenset({_FAILED}))
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not meeting.Test():
            if time.monotonic() > deadline:
                logger.error("Nothing is saved: the other ranks have not answered in time.")
                return False
            time.sleep(0.001)
        news = f"rank {self.rank} has failed with {type(error).__name__}: {error}"
        self._gather_bytes(news.encode(errors="replace"))
        return True

    def average(self, loss: float, learning: Sequence[Blob], statistics: Sequence[Blob]) -> float:
        """MPI gives every rank the same sums, so the ranks' weights stay equal bit for bit."""
        self.meet()
        mean_loss, means = np.array([loss]), [blob.read().flatten() for blob in statistics]
        small = [mean_loss, *means]
        for blob in learning:
            diff = blob.modify_diff().reshape(-1)
            if diff.size < _SMALL:
                small.append(diff)
            else:
                self._average(diff)
        self._average_together(small)
        for blob, mean in zip(statistics, means, strict=True):
            # Writing frozen statistics would have them copied aside and folded again in every pass.
            if not np.array_equal(blob.read().ravel(), mean):
                blob.overwrite()[...] = mean.reshape(blob.shape)
        return float(mean_loss[0])

    def _average_together(self, arrays: Sequence[Array]) -> None:
        # In float64, float32 statistics that are equal on all ranks come back unchanged.
        packed, start = np.concatenate(arrays, dtype=np.float64), 0
        self._average(packed)
        for array in arrays:
            array[:] = packed[start : start + array.size]
            start += array.size

    def _average(self, array: Array) -> None:
        with self._waiting:
            self._all.Allreduce(MPI.IN_PLACE, array, MPI.SUM)
        array /= self.count

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._has_failed = True
            raise
        self._has_failed = False

    def _abort_if_failed(self) -> None:
        """An ordinary exit would wait in MPI_Finalize for ranks that are waiting for this one."""
        uncaught = hasattr(sys, "last_value")  # Set by the interpreter as it shows a traceback.
        if (self._has_failed or uncaught) and not MPI.Is_finalized():
            sys.stdout.flush()
            time.sleep(_LAST_WORDS_SECONDS)
            MPI.COMM_WORLD.Abort(1)


def _users_of_cpus(host: MPI.Comm) -> Array:
    """For each CPU, how many of this host's ranks may run on it."""
    users = np.zeros(_MAX_CPUS, np.int32)
    users[list(system.allowed_cpus())] = 1
    host.Allreduce(MPI.IN_PLACE, users, MPI.SUM)
    return users
