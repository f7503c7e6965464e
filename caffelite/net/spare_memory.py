"""Gives memory back to the system when a net has gone from a large input to a small one."""

from __future__ import annotations

from collections.abc import Sequence

from caffelite.core import context
from caffelite.core.blob import Blob
from caffelite.net.node import Node
from caffelite.net.plan import Plan

PATIENCE = 32  # Small passes in a row, in a net whose large inputs have come back before.


class SpareMemory:
    """Only pages are given back. Buffers stay where they are, so nothing is bound again."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._sources = [blob for node in nodes if not node.bottom for blob in node.top]
        self._peak = self._small_passes = 0
        self._released_peak: int | None = None
        self._patience = 1
        self._checked_at: int | None = None

    def after_pass(self, plan: Plan) -> None:
        """Call this when a whole forward pass has just written every top."""
        if self._checked_at == context.now and not self._small_passes:
            return
        self._checked_at, size = context.now, sum(blob.count for blob in self._sources)
        if self._released_peak is not None and 4 * size >= self._released_peak:
            self._patience = PATIENCE  # As in an image pyramid. Fresh pages take time.
        self._peak = max(self._peak, size)
        self._small_passes = self._small_passes + 1 if 4 * size < self._peak else 0
        if self._small_passes >= self._patience:
            self._release()
            plan.release_spare_pages()
            self._released_peak, self._peak, self._small_passes = self._peak, size, 0

    def _release(self) -> None:
        """What a script has put into an input stays, even beyond its present shape."""
        inputs = {blob.data_storage for blob in self._sources}
        for node in self._nodes:
            work_space = [held for held in vars(node.layer).values() if isinstance(held, Blob)]
            for blob in (*node.top, *(work_space if node.layer.is_pure is True else ())):
                keeps_host = blob.data_storage in inputs
                blob.data_storage.release_pages(blob.count, keeps_host=keeps_host)
                blob.diff_storage.release_pages(blob.count)
