"""Building batches ahead of the net, in threads, where that pays."""

from __future__ import annotations

import os
import queue
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from caffelite.core.cpu import get_num_threads
from caffelite.data.order import Batch, Deal, Source

_T = TypeVar("_T")
_R = TypeVar("_R")

# A quicker batch costs the net less when built on the spot than the thread's claims on the GIL and
# on a core would. Several slow ones in a row tell a costly source from a hiccup.
SLOW_BATCH_SECONDS = 0.002
SLOW_BATCHES_TO_START = 3

_MAX_DEPTH = 16
_MAX_DECODERS = 8
_JOIN_SECONDS = 5  # So that a hung disk cannot keep the program from ending.

_Job = tuple[Deal, Future[Batch]]
_Jobs = queue.SimpleQueue[_Job | None]


class Prefetcher:
    """Gives the batches of a source, keeping up to `depth` of those that follow ready."""

    def __init__(self, source: Source, depth: int) -> None:
        self._source, self._depth = source, min(depth, _MAX_DEPTH)
        self._slow_streak = 0
        self._worker: _Worker | None = None

    def batch(self, deal: Deal) -> Batch:
        """The batch, or else the exception that building this very batch raised."""
        if self._depth == 0 or self._slow_streak < SLOW_BATCHES_TO_START:
            return self._build_here(deal)
        if self._worker is None or self._worker.pid != os.getpid():  # Threads do not fork.
            self._worker = _Worker(self._source)
        return self._worker.take(deal, self._depth)

    def _build_here(self, deal: Deal) -> Batch:
        start = time.perf_counter()
        batch = self._source.batch(deal)
        slow = time.perf_counter() - start >= SLOW_BATCH_SECONDS
        self._slow_streak = self._slow_streak + 1 if slow else 0
        return batch


class _Worker:
    """The handle of a thread that refers only to the source, and ends when the handle is dropped.

    A ThreadPoolExecutor would work through its whole queue before it let the interpreter exit.
    """

    def __init__(self, source: Source) -> None:
        self.pid = os.getpid()
        self._jobs: _Jobs = queue.SimpleQueue()
        self._ahead: deque[_Job] = deque()
        thread = threading.Thread(
            target=_serve, args=(source, self._jobs), name="caffelite-prefetch", daemon=True
        )
        thread.start()
        weakref.finalize(self, _stop, thread, self._jobs, self._ahead, self.pid)

    def take(self, deal: Deal, depth: int) -> Batch:
        if self._ahead and self._ahead[0][0] != deal:  # After a new seed, a resume or Ctrl-C.
            _cancel(self._ahead)
        while len(self._ahead) <= depth:
            upcoming = self._ahead[-1][0].following() if self._ahead else deal
            self._order(upcoming)
        # No variable holds the future, whose exception would hold this frame, and so the net.
        return self._ahead.popleft()[1].result()

    def _order(self, deal: Deal) -> None:
        job: _Job = deal, Future()
        self._jobs.put(job)  # First: after Ctrl-C, nothing may be awaited that was never ordered.
        self._ahead.append(job)


def _serve(source: Source, jobs: _Jobs) -> None:
    while job := jobs.get():
        _fulfil(source, *job)
        del job
    del source  # An exception that a caller keeps refers to this frame.


def _fulfil(source: Source, deal: Deal, future: Future[Batch]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(source.batch(deal))
        except BaseException as error:
            future.set_exception(error)
            del future  # The exception refers to this frame; the cycle would keep files open.


def _cancel(ahead: deque[_Job]) -> None:
    while ahead:
        ahead.pop()[1].cancel()


def _stop(thread: threading.Thread, jobs: _Jobs, ahead: deque[_Job], pid: int) -> None:
    if os.getpid() == pid:
        _cancel(ahead)
        jobs.put(None)
        if thread is not threading.current_thread():  # The garbage collector runs in any thread.
            thread.join(_JOIN_SECONDS)


def decode_all(decode: Callable[[_T], _R], items: Sequence[_T], threads: int = 0) -> list[_R]:
    """`decode` of each item, in parallel, since image decoders free the GIL.

    By default it takes half as many threads as the net, which is at work meanwhile.
    """
    threads = min(threads or get_num_threads() // 2, _MAX_DECODERS, len(items))
    if threads < 2:
        return [decode(item) for item in items]
    with ThreadPoolExecutor(threads, "caffelite-decode") as pool:
        return list(pool.map(decode, items))
