"""Which of a region's blobs a script has wanted lately, so that passes store them."""

from __future__ import annotations

from collections.abc import Collection

from caffelite.compile.replay import MOST_UNASKED_BYTES
from caffelite.core.blob import Blob
from caffelite.core.storage import Storage

PASSES_KEPT = 8  # A blob that a script has looked at is stored for this many passes.
_CHANGES_BEFORE_KEEPING_ALL = 4


class Visits:
    def __init__(self, blobs: Collection[Blob], always_stored: Collection[Blob]) -> None:
        self.recent: dict[Blob, int] = {}  # The pass before which each was last wanted.
        self._blobs, self._always_stored = blobs, always_stored
        self._passes = 0

    def update(self, keep: Collection[Blob], hidden: Collection[Storage]) -> None:
        """Before a pass, note the blobs to `keep`, and those that a script holds or has read.

        `hidden` are those of the last pass. So looks from before the first pass do not count:
        scripts often print every shape then.
        """
        self._passes += 1
        watched = {*hidden, *(blob.data_storage for blob in self.recent)}
        stored = {blob.data_storage for blob in self._always_stored}
        for blob in self._blobs:
            storage = blob.data_storage
            is_wanted = blob in keep or storage.is_held or (storage.was_read and storage in watched)
            if is_wanted and storage not in stored:
                self.recent[blob] = self._passes
        if self._keeps_changing():
            self.recent = dict.fromkeys(self._blobs, self._passes)
        for blob in self.recent:
            blob.data_storage.was_read = False
        self.recent = {b: at for b, at in self.recent.items() if self._passes - at < PASSES_KEPT}

    def _keeps_changing(self) -> bool:
        """A script that wants other blobs in every pass is better served by all of them."""
        return (
            len(set(self.recent.values())) >= _CHANGES_BEFORE_KEEPING_ALL
            and sum(b.count * b.dtype.itemsize for b in self._blobs) <= MOST_UNASKED_BYTES
        )
