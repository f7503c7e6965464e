"""Which of a net's values int8 needs a range for, and how their ranges depend on each other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from caffelite.core.epilogue import NO_EPILOGUE, Activation, Affine
from caffelite.core.kernel import Kernel, Site, Target, kernels_of
from caffelite.layer_types.concat import ConcatLayer
from caffelite.layer_types.pooling import PoolingLayer
from caffelite.narrow import unweighted, weighted
from caffelite.narrow.encoding import Range
from caffelite.narrow.statistics import Statistics
from caffelite.net.lineage import Lineage, passes_on
from caffelite.net.node import Node

# How far each channel follows its own extremes: see `Statistics.range`. A depthwise layer never
# mixes channels, so its weights lose nothing by it.
_FOR_DENSE, _FOR_DEPTHWISE = 0.5, 0.9


class RangePlan:
    def __init__(self, lineage: Lineage) -> None:
        self._lineage = lineage
        self._readers: dict[str, list[Node]] = defaultdict(list)
        self._independence: dict[str, float | None] = {}  # None: no reader has a preference.
        nodes = [node for node in lineage.bottoms if not passes_on(node)]
        for node in nodes:
            for name in lineage.bottoms[node]:
                self._readers[name].append(node)
        for node in reversed(nodes):
            self._note_bottoms(node)
        self.names = {name for name in self._independence if not self._is_fused_away(name)}

    def _note_bottoms(self, node: Node) -> None:
        kernels, tops = _narrow_kernels(node), self._lineage.tops[node]
        if weighted.KERNEL in kernels:
            product = weighted.product_of(Site(node.layer, node.bottom, node.top))
            if product is None:
                return
            wish: float | None = _FOR_DEPTHWISE if product.is_depthwise else _FOR_DENSE
        elif kernels and tops[0] in self._independence:
            wish = None if unweighted.SUM in kernels else self._independence[tops[0]]
        else:
            return
        for name, blob in zip(self._lineage.bottoms[node], node.bottom, strict=True):
            if len(blob.shape) > 1:
                wishes = [each for each in (wish, self._independence.get(name)) if each is not None]
                self._independence[name] = min(wishes, default=None)

    def _is_fused_away(self, name: str) -> bool:
        """Whether its only reader is a stage in its producer's epilogue."""
        reader, *others = self._readers[name]
        if others or len(reader.top) != 1:
            return False
        stage = reader.layer.as_stage(reader.bottom, reader.top, 0)
        kinds = NO_EPILOGUE.after(stage).stages if isinstance(stage, Affine | Activation) else None
        producers = _narrow_kernels(self._lineage.producers[name])
        return kinds is not None and any(kinds in kernel.takes for kernel in producers)

    def ranges(self, found: Mapping[str, Statistics]) -> dict[str, Range]:
        """Maxima and Concats keep their bottoms' ranges, so that they only have to copy bytes."""
        ranges: dict[str, Range] = {}
        for name, node in self._lineage.producers.items():
            if name not in found:
                continue
            own = found[name].range(self._independence[name] or 0)
            parts = self._lineage.bottoms[node]
            if _keeps_ranges(node) and all(part in ranges for part in parts):
                ends = [
                    [np.broadcast_to(end, found[part].channels) for end in ranges[part][:2]]
                    for part in parts
                ]
                low, high = np.concatenate(ends, axis=1)
                own = Range(low, high, own.mean)
            needs_mean = any(weighted.is_weighted(reader.layer) for reader in self._readers[name])
            ranges[name] = own if needs_mean else own._replace(mean=np.zeros(1))
        return ranges


def _narrow_kernels(node: Node) -> list[Kernel]:
    return [kernel for kernel in kernels_of(node.layer) if kernel.target is Target.NARROW]


def _keeps_ranges(node: Node) -> bool:
    layer = node.layer
    if isinstance(layer, PoolingLayer):
        return not layer.averages
    return isinstance(layer, ConcatLayer) and layer.axis == 1
