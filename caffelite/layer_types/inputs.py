"""Layers without bottoms that read no data source."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from caffelite.core.fillers import fill, make_param
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.errors import DefinitionError
from caffelite.proto.caffe_pb2 import DummyDataParameter, FillerParameter

_T = TypeVar("_T")


@register("Input")
class InputLayer(Layer):
    """Tops that a script fills, and may reshape.

    `shape` is given once per top, once for all of them, or not at all.
    """

    num_bottoms = 0
    num_tops = (1, None)
    is_input = True
    backward_reads_top = False

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        if shapes := self.param.input_param.shape:
            for blob, shape in zip(top, _per_top(shapes, "shape", len(top)), strict=True):
                blob.reshape(shape.dim)


@register("DummyData")
class DummyDataLayer(Layer):
    """Tops made by fillers: random ones on every forward, constant ones only at set-up.

    A constant top that a later layer overwrites in place is filled on every forward too.
    `shape` and `data_filler` (default: zeros) are given once per top, or once for all of them.
    `num`, `channels`, `height` and `width` are an older way to give the shape.
    """

    num_bottoms = 0
    num_tops = (1, None)
    backward_reads_top = False

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.dummy_data_param
        shapes = _dummy_shapes(settings, len(top))
        self.fillers = _per_top(
            settings.data_filler or [FillerParameter()], "data_filler", len(top)
        )
        for blob, shape, filler in zip(top, shapes, self.fillers, strict=True):
            blob.reshape(shape)
            fill(blob, filler, self.random_stream)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        for index, (blob, filler) in enumerate(zip(top, self.fillers, strict=True)):
            # Scripts write their own data into constant tops, so those are left if possible.
            if filler.type != "constant" or index in self.copied_tops:
                fill(blob, filler, self.random_stream)


@register("Parameter")
class ParameterLayer(Layer):
    """A learnable blob of the given `shape`, zero at first, as a top."""

    num_bottoms = 0
    num_tops = 1
    backward_reads_top = False
    is_pure = True

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        make_param(self, self.param.parameter_param.shape.dim, None)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape_like(self.blobs[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        # Caffe shares the memory instead, so there an in-place successor spoils the parameter,
        # and gradients do not add up over `iter_size`.
        top[0].overwrite()[...] = self.blobs[0].read()

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if self.learns(0):
            self.blobs[0].modify_diff()[...] += top[0].read_diff()


def _per_top(values: Sequence[_T], field: str, count: int) -> list[_T]:
    if len(values) not in (1, count):
        raise DefinitionError(
            f"{field} is given {len(values)} times for {count} top(s); give one, or one per top"
        )
    return list(values) * (count // len(values))


def _dummy_shapes(settings: DummyDataParameter, count: int) -> list[Sequence[int]]:
    legacy = {name: getattr(settings, name) for name in ("num", "channels", "height", "width")}
    if not any(legacy.values()):
        return [shape.dim for shape in _per_top(settings.shape, "shape", count)]
    if settings.shape:
        raise DefinitionError("give either shape, or num, channels, height and width")
    return list(zip(*(_per_top(sizes, name, count) for name, sizes in legacy.items()), strict=True))
