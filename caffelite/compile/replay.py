"""Computes hidden blobs after all, by running their region again from what it was given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from caffelite.compile.arena import Arena
from caffelite.compile.compiler import Ends, compile_graph
from caffelite.compile.graph import Graph
from caffelite.core import storage as storage_module
from caffelite.core.blob import Blob
from caffelite.core.locks import Guard
from caffelite.core.step import WhenChanged
from caffelite.core.storage import Retained, Shape, Storage

MOST_UNASKED_BYTES = 512 * 2**20  # Of blobs that are computed without having been asked for.


class Recording(NamedTuple):
    """What a pass leaves behind, apart from its parameters."""

    graph: Graph
    saved: Mapping[str, Storage]  # Copies of the inputs.
    hidden: WeakKeyDictionary[Storage, str]  # In the order of the layers, with their owners.


class Replay:
    """The hidden Storages of a region call `reveal` when their values are needed.

    It refers to them weakly, so a blob can outlive its net and still be read.
    """

    def __init__(self, params: Sequence[Blob]) -> None:
        self.guard = Guard()  # Held by a pass too, so another thread's read waits for its end.
        self._recording: Recording | None = None
        self._has_revealed = False
        self._params: dict[Blob, tuple[Retained, Shape]] = {}
        self._retain_params = partial(_retain, params, self._params)
        self._retain_changed_params = WhenChanged(params, self._retain_params)
        self._armed_at, self._may_hold_copies = 0, False

    def arm(self, recording: Recording) -> None:
        """Before each pass. Copies of old parameter values are dropped here.

        A copy that a mere look has caused is still right, and stays while the looks go on.
        """
        self._retain_changed_params()
        has_looked = self._armed_at != storage_module.latest_watched_version
        if self._may_hold_copies and not has_looked:
            self._retain_params()
        self._armed_at, self._may_hold_copies = storage_module.latest_watched_version, has_looked
        self._recording, self._has_revealed = recording, False

    def reveal(self, storage: Storage) -> None:
        """A Storage stays hidden until its values are complete, so this may be interrupted."""
        with self.guard.lock:
            recording = self._recording
            if storage.compute is None:  # Another thread has been quicker.
                return
            if recording is None or storage not in recording.hidden:
                storage.fill_zero()  # No pass has computed it at its present size.
                return
            wanted = self._with_neighbours(storage, recording) if self._has_revealed else [storage]
            ends = Ends(
                inputs=recording.saved,
                keep={recording.hidden[each]: each for each in wanted},
                params={
                    b: Blob.over(kept.storage, shape) for b, (kept, shape) in self._params.items()
                },
            )
            compile_graph(recording.graph, ends, Arena(), only_kept=True)()
            self._has_revealed = True

    def _with_neighbours(self, storage: Storage, recording: Recording) -> list[Storage]:
        """A script that reads a second blob will probably read more, in the order of the layers."""
        hidden = [each for each in recording.hidden if each.compute == self.reveal]
        start, nbytes = hidden.index(storage), 0
        wanted = [storage]
        for each in (*hidden[start + 1 :], *reversed(hidden[:start])):
            nbytes += each.nbytes
            if nbytes > MOST_UNASKED_BYTES:
                break
            wanted.append(each)
        return wanted


def _retain(params: Sequence[Blob], retained: dict[Blob, tuple[Retained, Shape]]) -> None:
    retained.update((blob, (blob.data_storage.retain(), blob.shape)) for blob in params)
