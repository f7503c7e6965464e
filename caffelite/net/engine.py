"""Runs a net's passes. Unlike Net, it lends no arrays, so solvers and tools build on it."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np

import caffelite.layer_types  # noqa: F401 (registers the built-in layers)
from caffelite.logs import logger
from caffelite.net import debug_info
from caffelite.net.graph import build_graph
from caffelite.net.plan import Plan
from caffelite.net.timing import LayerTime, time_layers
from caffelite.net.wiring import Wiring
from caffelite.proto.definitions import LoadedNet

Callback = Callable[[int], object]

_MAX_PARTIAL_PLANS = 8


class Engine:
    """A wired net with its plans. Layer ranges are inclusive, as in Caffe."""

    def __init__(self, loaded: LoadedNet, dtype: np.dtype[Any]) -> None:
        self.param, self.file, self.dtype = loaded.param, loaded.file, dtype
        self.wiring = wiring = Wiring(build_graph(loaded), dtype, loaded.param.force_backward)
        self.nodes, self.learnable, self.progress = wiring.nodes, wiring.learnable, wiring.progress
        names = wiring.blob_names
        self.blobs = OrderedDict(zip(names, wiring.blobs, strict=True))
        self.loss_weights = OrderedDict(zip(names, wiring.blob_loss_weights, strict=True))
        self.input_names = [names[i] for i in wiring.input_ids]
        self.output_names = [names[i] for i in wiring.output_ids]
        self.debug_info = loaded.param.debug_info
        self.before_forward: list[Callback] = []
        self.after_forward: list[Callback] = []
        self.before_backward: list[Callback] = []
        self.after_backward: list[Callback] = []
        self._everything = range(len(self.nodes))
        self._loss_nodes = [(i, n) for i, n in enumerate(self.nodes) if any(n.loss_weights)]
        self.plan = Plan(self.nodes, self._everything, [wiring.blobs[i] for i in wiring.input_ids])
        self._partial_plans: dict[range, Plan] = {}
        self._plan_ran_last = False
        size = sum(blob.count for node in self.nodes for blob in node.top) * dtype.itemsize
        logger.info("Memory required for data: %d", size)

    def _span(self, first: int, last: int | None) -> range:
        return range(first, len(self.nodes) if last is None else last + 1)

    def reshape(self) -> None:
        has_forgotten = False
        for node in self.nodes:
            if not has_forgotten and node.has_new_shapes:
                self.plan.forget_deferred()  # Their recipes suit the old shapes only.
                has_forgotten = True
            if node.is_stale or node.layer.shapes_depend_on_values:
                node.run(node.reshape)

    def forward(self, first: int = 0, last: int | None = None) -> None:
        span = self._span(first, last)
        self._plan_ran_last = False
        if self.before_forward or self.after_forward or self.debug_info:
            self.plan.settle_deferred()
            for index in span:
                self._forward_observed(index)
        elif span == self._everything:
            self.plan.forward()
            self._plan_ran_last = True
        else:
            self.plan.settle_deferred()
            self._partial_plan(span).forward()

    def _partial_plan(self, span: range) -> Plan:
        if span not in self._partial_plans:
            if len(self._partial_plans) == _MAX_PARTIAL_PLANS:
                self._partial_plans.clear()
            self._partial_plans[span] = Plan(self.nodes, span, None)
        return self._partial_plans[span]

    def _forward_observed(self, index: int) -> None:
        node = self.nodes[index]
        _notify(self.before_forward, index)
        if node.is_stale or node.layer.shapes_depend_on_values:
            node.run(node.reshape)
        node.run(node.forward)
        if self.debug_info:
            debug_info.log_forward(node, self.wiring.blob_names)
        _notify(self.after_forward, index)

    def backward(self, first: int = 0, last: int | None = None) -> None:
        """Run backward from layer `last` down to layer `first`."""
        span = self._span(first, last)
        observed = self.before_backward or self.after_backward or self.debug_info
        whole = span == self._everything
        if whole and not observed and self._plan_ran_last and self.plan.has_current_shapes():
            self.plan.backward()
            return
        self._follow_reshapes(span)
        for index in reversed(span):
            self._backward_observed(index)
        if self.debug_info and whole:
            debug_info.log_norms([learnable.blob for learnable in self.learnable])

    def _follow_reshapes(self, span: range) -> None:
        """A script may have reshaped a blob since forward; no kernel may see sizes that clash."""
        for node in self.nodes[span.start : span.stop]:
            if node.is_stale:
                self.plan.settle_deferred()
                node.run(node.reshape)

    def _backward_observed(self, index: int) -> None:
        node = self.nodes[index]
        _notify(self.before_backward, index)
        if node.needs_backward:
            self._follow_reshapes(range(index, index + 1))
            node.run(node.backward)
            if self.debug_info:
                debug_info.log_backward(node, self.wiring.blob_names)
        _notify(self.after_backward, index)

    def loss(self, first: int = 0, last: int | None = None) -> float:
        """The weighted sum of these layers' tops, as the latest forward left them."""
        span = self._span(first, last)
        with np.errstate(all="ignore"):
            return float(
                sum(
                    weight * float(top.read().sum(dtype=np.float64))
                    for index, node in self._loss_nodes
                    if index in span
                    for top, weight in zip(node.top, node.loss_weights, strict=True)
                    if weight
                )
            )

    def clear_param_diffs(self) -> None:
        for learnable in self.learnable:
            learnable.blob.zero_diff()

    def profile(self, iterations: int, backward: bool) -> list[LayerTime]:
        """Each layer's mean time over some passes of the real plan, after one to warm up."""
        self.forward()
        if backward:
            self.backward()
        return time_layers(self.plan, iterations, backward)


def _notify(callbacks: list[Callback], index: int) -> None:
    for callback in callbacks:
        callback(index)
