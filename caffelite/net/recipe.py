"""How to compute, after all, a blob that a fused kernel never stored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from caffelite.core.blob import Blob
from caffelite.core.kernel import Site, bind_forward
from caffelite.core.storage import Shape, Storage
from caffelite.net.node import Node


class Recipe:
    """Runs again, unfused, the layers that wrote one blob: its producer, then any in place.

    It holds the sources' memory and shapes as they were in the pass, and not the deferred Storage
    itself. So it outlives its net and a script's `reshape`, and forms no reference cycle.
    """

    def __init__(self, writers: Sequence[Node], stand_ins: Mapping[Blob, Blob]) -> None:
        deferred = writers[0].top[0]
        self._shape = deferred.shape

        def source(blob: Blob) -> tuple[Storage, Shape] | None:
            kept = stand_ins.get(blob, blob)
            return None if blob is deferred else (kept.data_storage, kept.shape)

        self._layers = [(node.layer, list(map(source, node.bottom))) for node in writers]

    def __call__(self, storage: Storage) -> None:
        top = Blob.over(storage, self._shape)
        for layer, sources in self._layers:
            bottom = [Blob.over(*source) if source else top for source in sources]
            bind_forward(Site(layer, bottom, [top]))()
