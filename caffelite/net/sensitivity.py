"""Finds the layers that cause much of int8's error and save little of its time, by trying them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.storage import Array
from caffelite.narrow.encoding import Range
from caffelite.narrow.precision import Precision
from caffelite.narrow.weighted import is_weighted
from caffelite.net.engine import Engine
from caffelite.net.lineage import Lineage
from caffelite.net.node import Node
from caffelite.net.plan import Plan
from caffelite.net.precision import int8_with

Sample = Mapping[Blob, Array]  # The tops of the inputs and the data layers, for one batch.

_HARMLESS = 0.02  # A relative error with which every layer may run in int8.
_LEAST_HARM = 0.1  # A layer's share of the squared error, to be worth a look.
_HARM_PER_WORK = 5  # That share, over the layer's share of the work.
_MOST_WORK = 0.1  # The share of the work that may stay in float32.
_VALUE_COST, _WEIGHT_COST = 16, 12  # Of moving one, in multiply-adds.


def fill(sample: Sample) -> None:
    for blob, array in sample.items():
        blob.set_shape(array.shape)
        blob.overwrite()[...] = array


def harmful_layers(
    engine: Engine, lineage: Lineage, ranges: Mapping[str, Range], samples: Sequence[Sample]
) -> list[Node]:
    work = {node: _work(node) for node in engine.nodes if is_weighted(node.layer)}
    if not sum(work.values()):
        return []
    shares = {node: amount / sum(work.values()) for node, amount in work.items()}
    with engine.precision.without_backward():
        trials = _Trials(engine.nodes, int8_with(ranges, lineage, ()), samples)
        total = trials.squared_error(work)
        if not total > _HARMLESS**2:
            return []
        cheap = [node for node, share in shares.items() if share <= _MOST_WORK]
        harms = dict(_culprits(trials, cheap, _LEAST_HARM * total))
    chosen, budget = [], _MOST_WORK
    for node in sorted(harms, key=lambda each: shares[each] / harms[each]):
        if harms[node] / total >= _HARM_PER_WORK * shares[node] and shares[node] <= budget:
            chosen.append(node)
            budget -= shares[node]
    return chosen


def _work(node: Node) -> int:
    weights, (bottom, *_), (top, *_) = node.layer.blobs[0].count, node.bottom, node.top
    positions = top.count // max(top.shape[1:2] or (1,))
    return weights * max(positions, _WEIGHT_COST) + (bottom.count + top.count) * _VALUE_COST


def _culprits(trials: _Trials, nodes: Sequence[Node], least: float) -> Iterator[tuple[Node, float]]:
    """Layers' squared errors add up, so a group with little error has no culprit in it."""
    if nodes and (error := trials.squared_error(nodes)) >= least:
        if len(nodes) == 1:
            yield nodes[0], error
        else:
            yield from _culprits(trials, nodes[: len(nodes) // 2], least)
            yield from _culprits(trials, nodes[len(nodes) // 2 :], least)


class _Trials:
    """The error is that of the last layers with weights: a Softmax or an Accuracy would blur it."""

    def __init__(self, nodes: Sequence[Node], int8: Precision, samples: Sequence[Sample]) -> None:
        self._weighted = [node for node in nodes if is_weighted(node.layer)]
        self._nodes = nodes[: nodes.index(self._weighted[-1]) + 1]
        self._int8, self._samples = int8, samples
        self._judged: list[Blob] = []
        upstream: set[Blob] = set()
        for node in reversed(self._nodes):
            is_upstream = not upstream.isdisjoint(node.top)
            if is_weighted(node.layer) and not is_upstream:
                self._judged += node.top
            if is_weighted(node.layer) or is_upstream:
                upstream.update(node.bottom)
        self._exact = self._results(None)

    def squared_error(self, narrow: Collection[Node]) -> float:
        """Relative, and averaged over the judged blobs, with only these layers in int8."""
        others = frozenset(node.layer for node in self._weighted if node not in narrow)
        results = self._results(replace(self._int8, float32_layers=others))
        errors = [
            np.square(found - exact).sum() / (np.square(exact).sum() or 1)
            for found, exact in zip(results, self._exact, strict=True)
        ]
        return float(np.mean(errors))

    def _results(self, precision: Precision | None) -> list[Array]:
        plan = Plan(self._nodes, self._judged, precision)
        rows = [self._run(plan, sample) for sample in self._samples]
        return [np.concatenate(column) for column in zip(*rows, strict=True)]

    def _run(self, plan: Plan, sample: Sample) -> list[Array]:
        fill(sample)
        for part in plan.parts(range(len(self._nodes))):
            if any(node.bottom for node in part.nodes):  # A data layer must not move on.
                part.forward()
        return [blob.read().astype(np.float64).ravel() for blob in self._judged]
