"""A layer in its place in a net: its blobs, its steps, and copies that protect its gradient."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from caffelite.core import context
from caffelite.core.blob import Blob, BlobVec
from caffelite.core.kernel import Site, bind_backward, bind_forward
from caffelite.core.layer import Layer, binding_key, describe
from caffelite.core.step import Step, copy_step
from caffelite.errors import ShapeError, run_located
from caffelite.net.graph import Vertex


class Node:
    """`bottom` and `top` are the net's blobs; the layer is sometimes given copies of them.

    - A layer that is told to run in place but cannot reads a private copy of that bottom.
    - A layer whose backward reads a top that a later layer overwrites is given a kept copy.
    """

    def __init__(self, vertex: Vertex, layer: Layer) -> None:
        self.vertex, self.param, self.layer = vertex, vertex.param, layer
        self.name, self.type = vertex.param.name, vertex.param.type
        self.bottom, self.top = BlobVec(), BlobVec()
        self.bottom_ids: list[int] = []
        self.top_ids: list[int] = []
        self.loss_weights: list[float] = []
        self.needs_backward = False
        self.propagate_down: list[bool] = []
        self._private: dict[Blob, Blob] = {}
        self._kept: dict[Blob, Blob] = {}
        self._key: object = None
        self._memory_failures = context.memory_failures
        self._weighted_revisions: list[int] = []
        self._weighted_versions: list[int] = []
        self._forward: list[Step] | None = None
        self._keep: list[Step] | None = None
        self._backward: list[Step] | None = None

    @cached_property
    def in_place(self) -> bool:
        return any(blob in self.bottom for blob in self.top)

    @property
    def is_plain(self) -> bool:
        """Whether running it means running its layer and nothing more."""
        return not (self._private or self._kept or any(self.loss_weights))

    @property
    def blobs(self) -> tuple[Blob, ...]:
        return (*self.bottom, *self.top, *self.layer.blobs)

    @property
    def is_stale(self) -> bool:
        return self._key != binding_key(self.blobs)

    def run(self, action: Callable[[], object]) -> None:
        """Do something, naming this layer in any error of ours. Others' errors pass unchanged."""
        run_located(action, self.place)

    def place(self) -> dict[str, str | None]:
        return {"file": self.vertex.file, "layer": describe(self.param)}

    # Shapes

    def setup(self) -> None:
        if not self.layer.runs_in_place:
            self._private = {b: Blob(b.shape, b.dtype) for b in self.bottom if b in self.top}
        self.layer.setup(_replaced(self.bottom, self._private), self.top)
        self._check_in_place_shapes()
        self.reshape()

    def keep_tops(self, indices: frozenset[int]) -> None:
        self._kept = {self.top[i]: Blob(dtype=self.top[i].dtype) for i in indices}

    def invalidate(self) -> None:
        self._key = self._forward = self._keep = self._backward = None

    def update_shapes(self) -> None:
        """Reshape, unless nothing can have changed."""
        if self.is_stale or self.layer.shapes_depend_on_values:
            self.run(self.reshape)

    def reshape(self) -> None:
        self.invalidate()
        for blob, private in self._private.items():
            private.reshape_like(blob)
        self.layer.reshape(_replaced(self.bottom, self._private), self.top)
        self._check_in_place_shapes()
        if self._memory_failures != context.memory_failures:
            self._trim_tops()
        self._follow_tops()

    def _trim_tops(self) -> None:
        """Memory has run out, so buffers of the size that caused it may never be had."""
        self._memory_failures = context.memory_failures
        if not self.bottom or self.layer.shapes_depend_on_values:  # Those tops may hold values.
            return
        shared = {held for blob in self.bottom for held in (blob.data_storage, blob.diff_storage)}
        for blob in self.top:
            blob.trim(shared)

    def _check_in_place_shapes(self) -> None:
        for blob, private in self._private.items():
            if blob.shape != private.shape:
                wanted = blob.shape
                blob.reshape_like(private)
                raise ShapeError(
                    f"cannot run in place, since it turns shape {private.shape} into {wanted}. "
                    "Give its top a name of its own."
                )

    def _follow_tops(self) -> None:
        for blob, kept in self._kept.items():
            kept.reshape_like(blob)
            kept.share_diff(blob)
        revisions = [blob.revision for blob in self.top]
        if revisions != self._weighted_revisions:
            self._fill_loss_weights()
            self._weighted_revisions = revisions
        self._key = binding_key(self.blobs)

    def _fill_loss_weights(self) -> None:
        for blob, weight in zip(self.top, self.loss_weights, strict=True):
            if weight:
                blob.overwrite_diff().fill(weight)
        self._weighted_versions = self._loss_diff_versions()

    def _loss_diff_versions(self) -> list[int]:
        weighted = zip(self.top, self.loss_weights, strict=True)
        return [blob.diff_storage.version() for blob, weight in weighted if weight]

    # Passes

    @property
    def kernels(self) -> tuple[str, str]:
        """The names of the layer's own forward and backward kernels, once they are bound."""
        forward, backward = self._forward, self._backward
        return forward[-1].kernel if forward else "", backward[0].kernel if backward else ""

    @property
    def has_no_forward_work(self) -> bool:
        """Once it is bound, true of an Input, or of a layer that only shares memory."""
        return self.is_plain and self._forward is not None and not self._forward[-1].calls

    @property
    def sole_forward_step(self) -> Step | None:
        """Once it is bound, the step that is all that `forward` runs, if there is one."""
        is_simple = self.is_plain and not self.layer.shapes_depend_on_values
        return self._forward[0] if is_simple and self._forward else None

    def forward(self) -> None:
        """Run forward, unfused. The shapes must be current."""
        if self._forward is None:
            copies = [copy_step(blob, private) for blob, private in self._private.items()]
            for copy in copies:
                copy()  # A kernel may be bound to the form that its bottom is in.
            bottom = _replaced(self.bottom, self._private)
            self._forward = [*copies, bind_forward(Site(self.layer, bottom, self.top))]
        for step in self._forward:
            step()
        if self.layer.shapes_depend_on_values:
            self._follow_tops()
        if self._kept:
            self._keep = self._keep or [copy_step(*pair) for pair in self._kept.items()]
            for step in self._keep:
                step()
        shares_diff = any(self.loss_weights) and (self.layer.shares_bottom_data or self.in_place)
        if shares_diff and self._weighted_versions != self._loss_diff_versions():
            self._fill_loss_weights()  # The last backward has written over them.

    def backward(self) -> None:
        if self._backward is None:
            bottom = _replaced(self.bottom, self._kept | self._private)
            top = _replaced(self.top, self._kept)
            steps = [bind_backward(Site(self.layer, bottom, top), self.propagate_down)]
            for blob, wanted in zip(self.bottom, self.propagate_down, strict=True):
                if wanted and blob in self._private:
                    steps.append(copy_step(self._private[blob], blob, diff=True))
            self._backward = steps
        for step in self._backward:
            step()


def _replaced(blobs: BlobVec, replacements: dict[Blob, Blob]) -> BlobVec:
    return BlobVec(replacements.get(blob, blob) for blob in blobs) if replacements else blobs
