"""Packed filters. They belong to the weights' Storage, so nets that share it share them too."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from caffelite._kernels import runtime
from caffelite._kernels.convolution import PackedFilters
from caffelite.core.blob import Blob
from caffelite.core.buffers import Workspace
from caffelite.core.step import Step, WhenChanged
from caffelite.core.storage import Array, Shape

_LEAST_BYTES_TO_DROP = 32 * 1024


class Packing(NamedTuple):
    """One way to pack a blob of weights."""

    shape: Shape  # Of the blob, as groups, outputs, inputs, height, width.
    method: str = "direct"
    flipped: bool = False  # Transposed and turned round, for a Deconvolution or a data gradient.

    def arrange(self, weights: Array) -> Array:
        weights = weights.reshape(self.shape)
        return weights.swapaxes(1, 2)[..., ::-1, ::-1] if self.flipped else weights

    @property
    def arranged_shape(self) -> Shape:
        groups, outputs, inputs, *kernel = self.shape
        return (groups, inputs, outputs, *kernel) if self.flipped else self.shape


def packed_filters(
    step: Step, weights: Blob, packing: Packing, *, only_copy: bool
) -> PackedFilters:
    """Filters that the step keeps current. Each form is packed once per change of the weights.

    With `only_copy`, the weights give up their own memory if the packing can be undone exactly.
    """
    derived, key = weights.data_storage.derived, (packing, runtime.isa())
    packed = derived.get(key) or derived.setdefault(key, _Packed(packing))
    step.add(WhenChanged([weights], partial(packed.refresh, weights, only_copy)))
    filters: PackedFilters = packed.filters
    return filters


def passing_filters(step: Step, weights: Blob, packing: Packing, space: Workspace) -> PackedFilters:
    """Filters that the step packs whenever it runs. They are good for its next call only."""
    filters = PackedFilters(packing.arranged_shape, packing.method, space.take)
    step.add(partial(filters.pack, packing.arrange(step.read(weights))))
    return filters


class _Packed:
    def __init__(self, packing: Packing) -> None:
        self.filters = PackedFilters(packing.arranged_shape, packing.method)
        self._packing = packing
        self._version: int | None = None
        self._was_unpacked = False

    def refresh(self, weights: Blob, only_copy: bool) -> None:
        storage = weights.data_storage
        version = storage.version()
        if version == self._version:
            return
        self.filters.pack(self._packing.arrange(weights.read()))
        self._version = version
        is_exact = self._packing.method == "direct" and weights.count == storage.capacity
        # Whatever has needed the weights themselves once will probably need them again.
        is_worth_it = storage.nbytes >= _LEAST_BYTES_TO_DROP and not self._was_unpacked
        if only_copy and is_exact and is_worth_it:
            storage.fill_when_needed(self._unpack, if_version=version)

    def _unpack(self, weights: Array) -> None:
        self._was_unpacked = True
        self.filters.unpack(self._packing.arrange(weights))
