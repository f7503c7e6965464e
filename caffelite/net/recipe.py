"""How to compute, after all, a blob that a fused kernel never stored."""

from __future__ import annotations

from collections.abc import Sequence

from caffelite.core.blob import Blob
from caffelite.core.storage import Storage
from caffelite.net.node import Node


class Recipe:
    """Runs again, unfused, the layers that wrote one blob: its producer, then any in place.

    It holds the sources' memory and shapes as they were in the pass, and not the deferred Storage
    itself. So it outlives its net and a script's `reshape`, and forms no reference cycle.
    """

    def __init__(self, writers: Sequence[Node]) -> None:
        deferred = writers[0].top[0]
        self._shape = deferred.shape
        self._layers = [
            (
                node.layer,
                [None if b is deferred else (b.data_storage, b.shape) for b in node.bottom],
            )
            for node in writers
        ]

    def __call__(self, storage: Storage) -> None:
        top = Blob.over(storage, self._shape)
        for layer, sources in self._layers:
            bottom = [Blob.over(*source) if source else top for source in sources]
            layer.bind_forward(bottom, [top])()
