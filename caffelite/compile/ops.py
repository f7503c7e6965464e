"""Ops: the lines of a Program. Most run layers; the others move values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from caffelite._kernels.layout import CopyBox
from caffelite.compile.graph import Line
from caffelite.compile.value import Value, blob_of, value_of
from caffelite.core import context
from caffelite.core.blob import Blob
from caffelite.core.buffers import bind_swap
from caffelite.core.kernel import Site, bind_forward
from caffelite.core.layer import describe
from caffelite.core.step import Step, copy_step
from caffelite.core.storage import HOST, Copy, Form, Storage
from caffelite.errors import run_located

Box = tuple[slice, ...]  # One slice per axis, in Caffe's order.


class Op(ABC):
    """It is bound twice: once to learn what it reads and writes, and once in the arena."""

    lines: Sequence[Line] = ()  # The layers whose work it does.
    refusal = ""  # Why it is not part of the op before it, if it might have been.

    @abstractmethod
    def bind(self) -> Step: ...

    def bound(self) -> Step:
        """`bind`, with the layer named in any error."""
        return run_located(self.bind, self.place)

    def place(self) -> dict[str, str | None]:
        if not self.lines:
            return {}
        return {"file": self.lines[0].file, "layer": describe(self.lines[0].param)}


@dataclass(eq=False)
class LayerOp(Op):
    """One kernel, which does the work of one layer or of several."""

    site: Site[Any]
    lines: Sequence[Line]
    binder: Callable[[Site[Any]], Step] = bind_forward

    def bind(self) -> Step:
        return self.binder(self.site)

    @property
    def inputs(self) -> list[Value]:
        """Before fusion, the values that it reads, once for each bottom."""
        layer, bottom = self.site.layer, self.site.bottom
        return [value_of(blob) for i, blob in enumerate(bottom) if layer.reads_values_of(i)]

    @property
    def outputs(self) -> list[Value]:
        return [value_of(blob) for blob in self.site.top]

    @property
    def is_stage(self) -> bool:
        site = self.site
        return len(site.top) == 1 and site.layer.as_stage(site.bottom, site.top, 0) is not None


@dataclass(eq=False)
class CopyIn(Op):
    """Brings in one of the region's inputs, in the form that its first reader wants."""

    source: Storage
    value: Value

    def bind(self) -> Step:
        source, copy = Blob.over(self.source, self.value.shape), self.value.written or HOST
        step, target, device = Step("copy in"), blob_of(self.value), context.mode.device
        if copy.form is Form.CHANNELS_LAST:  # Its reader may see it under another shape.
            source, target = Blob.over(self.source, copy.extent), Blob.over(self.value, copy.extent)
        y = step.overwrite(target, copy.form)
        if copy.form is Form.DEVICE and device is not None:
            return step.add(device.bind_copy(step.read(source, copy.form), y))
        if copy is HOST or self.source.holds(copy):
            return step.add(CopyBox(step.read(source, copy.form), y))
        return step.add(bind_swap(step.read(source), y))


@dataclass(eq=False)
class CopyOut(Op):
    """Fills a second blob with a value that is stored elsewhere."""

    source: Value
    target: Value

    def bind(self) -> Step:
        return copy_step(blob_of(self.source), blob_of(self.target))


@dataclass(eq=False)
class Conversion(Op):
    """Gives a value a further form. One of the two is Caffe's layout on the host."""

    value: Value
    source: Copy
    target: Copy

    def bind(self) -> Step:
        step, device = Step("convert"), context.mode.device
        other = self.target if self.source is HOST else self.source
        blob = Blob.over(self.value, other.extent)
        x, y = step.read(blob, self.source.form), step.overwrite(blob, self.target.form)
        if other.form is Form.DEVICE and device is not None:
            if self.source is HOST:
                return step.add(partial(device.bind_upload(y), x))
            return step.add(device.bind_download(x, y))
        return step.add(bind_swap(x, y))


@dataclass(eq=False)
class PieceCopy(Op):
    """Cuts pieces from a whole value, or pastes them into one. It has one call for each piece."""

    name: str
    source: Value
    target: Value
    boxes: Sequence[tuple[Box, Box]]  # In the source, and in the target.
    form: Form | None = None  # By default, the one that the source is in.

    def bind(self) -> Step:
        step, source = Step(self.name), blob_of(self.source)
        form = source.form if self.form is None else self.form
        x, y = step.read(source, form), step.overwrite(blob_of(self.target), form)
        for taken, given in self.boxes:
            step.add(CopyBox(x[_in_form(taken, form)], y[_in_form(given, form)]))
        return step


def _in_form(box: Box, form: Form) -> Box:
    return (*box[:1], *box[2:], *box[1:2]) if form is Form.CHANNELS_LAST else box
