"""Layers that move values without changing them: Permute, Transpose and ShuffleChannel."""

from __future__ import annotations

from collections.abc import Sequence

from caffelite.core.footprint import POINT, Footprint
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError, ShapeError
from caffelite.gpu import parts as gpu
from caffelite.layer_types.forks._common import channel_count, require_positive
from caffelite.simd import copies, shuffle
from caffelite.simd import permute as simd


@register("Permute")
class PermuteLayer(Layer):
    """y = transpose(x, `order`, then the unlisted axes in rising order). From SSD."""

    num_bottoms = num_tops = 1
    backward_reads_top = False
    is_pure = True
    kernels = (gpu.PERMUTE, simd.PERMUTE, copies.VIEW_TO_PLANAR)

    def listed_axes(self) -> list[int]:
        return list(self.param.permute_param.order)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        listed = self.listed_axes()
        if len(set(listed)) != len(listed):
            raise DefinitionError(f"order {listed} lists an axis twice")

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        shape, listed = bottom[0].shape, self.listed_axes()
        if not all(0 <= axis < len(shape) for axis in listed):
            raise ShapeError(f"order {listed} has an axis that shape {shape} lacks")
        self.order = (*listed, *(axis for axis in range(len(shape)) if axis not in listed))
        top[0].reshape([shape[axis] for axis in self.order])

    def view(self, x: Array) -> Array:
        return x.transpose(self.order)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        top[0].overwrite()[...] = self.view(bottom[0].read())

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            bottom[0].overwrite_diff().transpose(self.order)[...] = top[0].read_diff()

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        return POINT if self.order[axis] == axis else None


@register("Transpose")
class TransposeLayer(PermuteLayer):
    """Permute, with the order in `transpose_param.dim`. From CTPN."""

    def listed_axes(self) -> list[int]:
        return list(self.param.transpose_param.dim)


@register("ShuffleChannel")
class ShuffleChannelLayer(Layer):
    """Views the channels as a (`group`, C / `group`) matrix and transposes it. From ShuffleNet."""

    num_bottoms = num_tops = 1
    backward_reads_top = False
    is_pure = True
    kernels = (shuffle.KERNEL,)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.group: int = self.param.shuffle_channel_param.group
        require_positive(group=self.group)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        self._per_group, rest = divmod(channel_count(bottom[0]), self.group)
        if rest:
            raise ShapeError(f"group {self.group} must divide the {bottom[0].shape[1]} channels")
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        _shuffle(bottom[0].read(), top[0].overwrite(), self.group)

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            _shuffle(top[0].read_diff(), bottom[0].overwrite_diff(), self._per_group)

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        return POINT


def _shuffle(source: Array, target: Array, rows: int) -> None:
    if source.size:
        num, columns = len(source), source.shape[1] // rows
        matrices = source.reshape(num, rows, columns, -1)
        target.reshape(num, columns, rows, -1)[...] = matrices.swapaxes(1, 2)
