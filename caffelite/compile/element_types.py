"""Chooses which ops run in a lower precision, and which values are stored in it.

Narrow kernels read and write float32 too, so where neighbours differ no conversion is needed.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from caffelite.compile.fusion import fuse
from caffelite.compile.ops import LayerOp
from caffelite.compile.value import Value, value_of
from caffelite.core import context
from caffelite.core.blob import Blob
from caffelite.core.kernel import Site, Target, choose
from caffelite.narrow.precision import Narrowing, Precision
from caffelite.narrow.weighted import is_weighted

_CONCAT_USES = 4  # Its top is written once, and as a rule has several readers.


def fuse_in_precision(
    ops: Sequence[LayerOp], kept: Collection[Value], precision: Precision | None
) -> list[LayerOp]:
    """`fuse`, with the choices that have to come before and after it."""
    variant = precision.variant() if precision and context.mode.device is None else None
    if precision is None or variant is None:
        return fuse(ops, kept)
    narrowing = Narrowing(precision, variant)
    for op in ops:
        for blob, found in zip(
            op.site.bottom, precision.ranges.get(op.lines[0].layer, ()), strict=False
        ):
            if found is not None:
                narrowing.set_range(blob, found)
    _narrow_layers(ops, precision, narrowing)
    fused = fuse(ops, kept)
    _narrow_values(fused, kept, narrowing)
    return fused


def _narrow_layers(ops: Sequence[LayerOp], precision: Precision, narrowing: Narrowing) -> None:
    """First the layers that gain by themselves, then those that spare their neighbours work."""
    weighted = [op for op in ops if is_weighted(op.site.layer)]
    for op in weighted:
        if op.lines[0].layer in precision.float32_layers:
            op.refusal = "calibration has left it in float32"
        else:
            op.site = _narrowed(op.site, narrowing) or op.site
    readers = {value: op for op in ops for value in op.inputs}
    for index, op in enumerate(weighted):
        if not (op.site.narrowing or op.refusal):
            before, after = weighted[max(index - 1, 0) : index], weighted[index + 1 : index + 2]
            narrowing.widened[op.site.layer] = sum(
                op.site.bottom[0].count for other in before if other.site.narrowing
            ) + sum(_values_reached(op, readers) for other in after if other.site.narrowing)
            op.site = _narrowed(op.site, narrowing) or op.site


def _values_reached(op: LayerOp, readers: Mapping[Value, LayerOp]) -> int:
    """Those that have to be float32 if the op's top is. A Concat has one type for all its parts."""
    count = op.site.top[0].count
    while (reader := readers.get(op.outputs[0])) and reader.is_stage:
        op = reader
        if op.site.top[0].count > count:
            return op.site.top[0].count * _CONCAT_USES
    return count


def _narrowed(site: Site[Any], narrowing: Narrowing) -> Site[Any] | None:
    """The site, if a narrow kernel takes it."""
    site = replace(site, narrowing=narrowing)
    kernel = choose(site)
    return site if kernel and kernel.target is Target.NARROW else None


def _narrow_values(ops: Sequence[LayerOp], kept: Collection[Value], narrowing: Narrowing) -> None:
    """A value is narrow if all its ops can take that, and it leads to a layer that gains by it."""
    sites = {op: op.site if op.site.narrowing else _unweighted(op, narrowing) for op in ops}
    possible = {value_of(blob) for op in ops for blob in _writes(op.site)}.difference(kept)
    for op, site in sites.items():
        for blob in (*_reads(op.site), *_writes(op.site)):
            if not (site and blob.shape == value_of(blob).shape and narrowing.can_encode(blob)):
                possible.discard(value_of(blob))
    wanted: set[Value] = set()
    for op in reversed(ops):
        if op.site.narrowing or any(value_of(blob) in wanted for blob in _writes(op.site)):
            wanted.update(possible.intersection(map(value_of, _reads(op.site))))
    for value in wanted:
        value.dtype = narrowing.dtype
    for op, site in sites.items():
        if site and any(value_of(b) in wanted for b in (*_reads(site), *_writes(site))):
            op.site = site


def _unweighted(op: LayerOp, narrowing: Narrowing) -> Site[Any] | None:
    has_channels = all(len(blob.shape) > 1 for blob in op.site.bottom)
    is_candidate = has_channels and not is_weighted(op.site.layer)
    return _narrowed(op.site, narrowing) if is_candidate else None


def _reads(site: Site[Any]) -> Iterator[Blob]:
    for index, blob in enumerate(site.bottom):
        if index not in site.written and site.layer.reads_values_of(index):
            yield blob
    yield from filter(None, (each.epilogue.residual for each in (site, *site.following)))


def _writes(site: Site[Any]) -> Sequence[Blob]:
    last = (site, *site.following)[-1]
    return [last.epilogue.into.blob] if last.epilogue.into else last.top
