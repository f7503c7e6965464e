"""The base of layers that run in place although their backward needs their input."""

from __future__ import annotations

from caffelite.core.blob import Blob
from caffelite.core.layer import Blobs, Layer
from caffelite.core.storage import Array


class InputKeepingLayer(Layer):
    """In place, forward saves x in `kept_input`; so does a kernel that takes over its forward."""

    num_tops = 1
    runs_in_place = True
    backward_reads_top = False
    is_pure = True

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.kept_input = Blob(dtype=self.dtype)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape_like(bottom[0])
        self.kept_input.reshape_like(bottom[0])  # It takes no memory until it is written.

    def backward_reads_input(self, bottom: Blobs) -> bool:
        return self.needs_backward

    def input_keeper(self, bottom: Blobs, top: Blobs) -> Blob | None:
        """Where forward has to save x, if anywhere."""
        is_lost = top[0] is bottom[0] and self.backward_reads_input(bottom)
        return self.kept_input if is_lost else None

    def input_blob(self, bottom: Blobs, top: Blobs) -> Blob:
        """Where backward finds x."""
        return self.kept_input if top[0] is bottom[0] else bottom[0]

    def read_and_keep(self, bottom: Blobs, top: Blobs) -> Array:
        """x, for forward."""
        x = bottom[0].read()
        if kept := self.input_keeper(bottom, top):
            kept.overwrite()[...] = x
        return x
