"""Several processes that train together over MPI. Importing this starts MPI.

Only buffers cross the wire: mpi4py's lower-case methods would unpickle.
"""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import TracebackType

import numpy as np
from mpi4py import MPI
from mpi4py.run import set_abort_status

from caffelite.core import context, cpu
from caffelite.core.blob import Blob
from caffelite.core.storage import Array
from caffelite.logs import logger
from caffelite.solvers.ranks import Ranks

_SMALL = 16384  # Arrays with fewer elements travel together, since each message costs a latency.
_MAX_CPUS = 8192  # Linux's own limit.


class MpiRanks(Ranks):
    def __init__(self) -> None:
        self._all = MPI.COMM_WORLD.Dup()  # Apart from any messages of the script's own.
        self.rank, self.count = self._all.Get_rank(), self._all.Get_size()
        host = self._all.Split_type(MPI.COMM_TYPE_SHARED)
        self.local_rank = host.Get_rank()
        _share_cpus(host)
        host.Free()
        context.rank, context.rank_count = self.rank, self.count
        logger.addFilter(self._is_worth_logging)
        _abort_after_uncaught_exceptions()

    def _is_worth_logging(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            record.msg = f"rank {self.rank}: {record.msg}"
        return self.is_root or record.levelno >= logging.ERROR

    def broadcast(self, blobs: Sequence[Blob]) -> None:
        for blob in blobs:
            self._all.Bcast(blob.modify().reshape(-1))

    def broadcast_bytes(self, content: bytes) -> bytes:
        size = np.array([len(content)], np.int64)
        self._all.Bcast(size)
        buffer = bytearray(content if self.is_root else int(size[0]))
        self._all.Bcast(buffer)
        return bytes(buffer)

    def gather_bytes(self, content: bytes) -> list[bytes]:
        sizes = np.zeros(self.count, np.int64)
        self._all.Allgather(np.array([len(content)], np.int64), sizes)
        joined = np.zeros(sizes.sum(), np.uint8)
        self._all.Allgatherv(np.frombuffer(content, np.uint8), (joined, sizes.tolist()))
        return [part.tobytes() for part in np.split(joined, sizes.cumsum()[:-1])]

    def union(self, numbers: frozenset[int]) -> frozenset[int]:
        present = np.zeros(64, np.uint8)
        present[list(numbers)] = 1
        self._all.Allreduce(MPI.IN_PLACE, present, MPI.BOR)
        return frozenset(np.flatnonzero(present).tolist())

    def average(self, loss: float, learning: Sequence[Blob], statistics: Sequence[Blob]) -> float:
        """MPI gives every rank the same sums, so the ranks' weights stay equal bit for bit."""
        mean_loss = np.array([loss])
        small = [mean_loss, *(blob.modify().reshape(-1) for blob in statistics)]
        for blob in learning:
            diff = blob.modify_diff().reshape(-1)
            if diff.size < _SMALL:
                small.append(diff)
            else:
                self._average(diff)
        # In float64, float32 statistics that are equal on all ranks come back unchanged.
        packed, start = np.concatenate(small, dtype=np.float64), 0
        self._average(packed)
        for array in small:
            array[:] = packed[start : start + array.size]
            start += array.size
        return float(mean_loss[0])

    def _average(self, array: Array) -> None:
        self._all.Allreduce(MPI.IN_PLACE, array, MPI.SUM)
        array /= self.count

    def wait_for_all(self) -> None:
        self._all.Barrier()

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            set_abort_status(1 if isinstance(error, SystemExit) else error)
            raise


def _abort_after_uncaught_exceptions() -> None:
    """An ordinary exit would wait in MPI_Finalize for ranks that are waiting for this one."""
    show = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        set_abort_status(error)
        show(kind, error, trace)

    sys.excepthook = hook


def _share_cpus(host: MPI.Comm) -> None:
    """Divide each CPU among the ranks that may run on it, unless a thread count has been set."""
    own = sorted(cpu.allowed_cpus())
    users = np.zeros(_MAX_CPUS, np.int32)
    users[own] = 1
    host.Allreduce(MPI.IN_PLACE, users, MPI.SUM)
    chosen = os.environ.get("CAFFELITE_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS")
    if not chosen and cpu.get_num_threads() == cpu.default_num_threads({}):
        share = float(np.mean(1 / users[own])) * cpu.usable_cpus()
        cpu.set_num_threads(max(1, int(round(share, 6))))
