"""Notices threads that write a net's inputs through `data` and then run it out of turn."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from functools import partial

from caffelite.core.blob import Blob
from caffelite.errors import UsageError


class InputWatch:
    """Taking `data` proves no write, since scripts read `data.shape` at any time. So a thread is
    refused only if another has run the net between its taking an input and its own pass.
    """

    def __init__(self, inputs: Mapping[str, Blob]) -> None:
        self._inputs, self._passes = inputs, _Passes()
        for name, blob in inputs.items():
            blob.on_data_taken = partial(self._passes.note_taken, name)

    def check(self) -> None:
        """Before a pass that relies on what is in the inputs."""
        for name, count in vars(self._passes.taken_at).items():
            # Through a view that is still alive, the thread may have written again since.
            if count != self._passes.count and not self._inputs[name].data_storage.leased:
                raise UsageError(
                    f'another thread has run this net since this one took blobs["{name}"].data, '
                    "so their inputs may be mixed up. Pass the inputs to forward() as keywords, "
                    "or hold a lock from writing the inputs to reading the outputs."
                )

    def note_pass(self) -> None:
        self._passes.count += 1
        vars(self._passes.taken_at).clear()


class _Passes:
    """Apart from the watch, so that no cycle through the blobs keeps their memory alive."""

    def __init__(self) -> None:
        self.count = 0
        self.taken_at = threading.local()  # By input name, the count when this thread took it.

    def note_taken(self, name: str) -> None:
        vars(self.taken_at)[name] = self.count
