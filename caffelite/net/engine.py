"""Runs a net's passes. Unlike Net, it lends no arrays, so solvers and tools build on it."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Collection
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

import caffelite.layer_types  # noqa: F401 (declares the built-in layers)
from caffelite.core.blob import Blob
from caffelite.formats.files import StrPath
from caffelite.logs import logger
from caffelite.narrow.calibration import Calibration
from caffelite.net import debug_info
from caffelite.net.chain import Chain
from caffelite.net.graph import build_graph
from caffelite.net.node import Node
from caffelite.net.plan import Plan
from caffelite.net.precision import NetPrecision
from caffelite.net.spare_memory import SpareMemory
from caffelite.net.training_memory import TrainingMemory
from caffelite.net.wiring import Wiring
from caffelite.proto.caffe_pb2 import TEST
from caffelite.proto.definitions import LoadedNet

if TYPE_CHECKING:
    from caffelite.net.timing import LayerTime
Callback = Callable[[int], object]


class Engine:
    """A wired net with its plan. Layer ranges are inclusive, as in Caffe."""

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
        self._spare_memory = SpareMemory(self.nodes)
        self._training_memory = TrainingMemory(self.nodes, self.progress)
        inputs = {name: self.blobs[name] for name in self.input_names}
        self.precision = NetPrecision(self.nodes, inputs, loaded, dtype)
        self.replan()
        size = sum(blob.count for node in self.nodes for blob in node.top) * dtype.itemsize
        logger.info("Memory required for data: %d", size)

    def replan(self) -> None:
        outputs = [self.wiring.blobs[i] for i in self.wiring.output_ids]
        self.plan = Plan(self.nodes, outputs, self.precision.current)
        self._chains: list[Chain] | None = None  # Of the latest pass, if it was a whole one.

    def set_precision(self, name: str, calibration: Calibration | StrPath | None = None) -> None:
        self.precision.set(name, calibration)
        self.replan()

    def _span(self, first: int, last: int | None) -> range:
        return range(first, len(self.nodes) if last is None else last + 1)

    def reshape(self) -> None:
        for node in self.nodes:
            node.update_shapes()

    def forward(self, first: int = 0, last: int | None = None, keep: Collection[Blob] = ()) -> None:
        """Any blob can be read afterwards, but those in `keep` at no further cost."""
        self._training_memory.before_other_pass()
        if self.precision.suspends_backward and not self.precision.current:
            self._suspend_backward(False)
        self._forward(first, last, keep)

    def train(self, *, weights_change: bool) -> None:
        """A solver's forward and backward pass. `weights_change` if an update follows each one."""
        watchers = (
            self.before_forward,
            self.after_forward,
            self.before_backward,
            self.after_backward,
        )
        self._training_memory.before_training_pass(
            is_observed=any(watchers) or self.debug_info, weights_change=weights_change
        )
        self._forward(0, None, ())
        self._backward(self._everything)

    def evaluate(self) -> None:
        """A whole forward pass that no backward pass is expected to follow, as in a solver's test.

        So a TEST net is compiled even if it has a loss, provided that `backward` could repeat it.
        """
        is_test_net = self.param.state.phase == TEST
        if is_test_net and self._is_repeatable and any(node.needs_backward for node in self.nodes):
            self._suspend_backward(True)
        self._forward(0, None, ())

    @cached_property
    def _is_repeatable(self) -> bool:
        """Whether the layers above the data can run a second time without a trace."""
        data = {blob for node in self.nodes if not node.bottom for blob in node.top}
        return all(
            _has_no_state(node) and data.isdisjoint(node.top) for node in self.nodes if node.bottom
        )

    def _suspend_backward(self, suspended: bool) -> None:
        self.precision.suspend_backward(suspended)
        self.replan()

    def _forward(self, first: int, last: int | None, keep: Collection[Blob]) -> None:
        self._chains = None
        is_observed = bool(self.before_forward or self.after_forward or self.debug_info)
        if first == last and not (is_observed or self.precision.current) and len(self.nodes) > 1:
            self.plan.forward_one(first)  # Scripts do this for each layer, so it is kept short.
            return
        span = self._span(first, last)
        if self.precision.current:
            self.precision.check(is_observed=is_observed, is_whole=span == self._everything)
        if is_observed:
            for index in span:
                self._forward_observed(index)
            return
        chains = self.plan.forward(span, keep)
        if span == self._everything:
            self._chains = chains
            self._spare_memory.after_pass(self.plan)
            self.precision.note_held(self.plan.leased or ())

    def _forward_observed(self, index: int) -> None:
        node = self.nodes[index]
        _notify(self.before_forward, index)
        self.plan.forward_one(index)
        if self.debug_info:
            debug_info.log_forward(node, self.wiring.blob_names)
        _notify(self.after_forward, index)

    def backward(self, first: int = 0, last: int | None = None) -> None:
        """Run backward from layer `last` down to layer `first`."""
        self._training_memory.before_other_pass()
        self._backward(self._span(first, last))

    def _backward(self, span: range) -> None:
        if self.precision.suspends_backward:
            self._prepare_for_backward()
        observed = self.before_backward or self.after_backward or self.debug_info
        whole = span == self._everything
        chains = self._chains if whole and not observed else None
        if chains is not None and all(chain.is_current() for chain in chains):
            for chain in reversed(chains):
                chain.backward()
            return
        self._follow_reshapes(span)
        for index in reversed(span):
            self._backward_observed(index)
        if self.debug_info and whole:
            debug_info.log_norms([learnable.blob for learnable in self.learnable])

    def _prepare_for_backward(self) -> None:
        """Backward needs what an eager pass in float32 leaves behind. The data stays as it is."""
        if self.precision.current:
            self.precision.warn("backward passes need float32, so the net has gone back to it")
        self.set_precision("float32")
        for index, node in enumerate(self.nodes):
            if node.bottom:
                self.plan.forward_one(index)

    def _follow_reshapes(self, span: range) -> None:
        """A script may have reshaped a blob since forward; no kernel may see sizes that clash."""
        for node in self.nodes[span.start : span.stop]:
            if node.is_stale:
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
        from caffelite.net.timing import time_layers

        return time_layers(self.plan, self.nodes, iterations, backward)


def _has_no_state(node: Node) -> bool:
    """True of pure layers, and of the built-in losses and scores, whose first top is a scalar."""
    is_score = bool(node.top) and not node.top[0].shape
    return (node.layer.is_pure is True or is_score) and not node.layer.has_own_method("forward")


def _notify(callbacks: list[Callback], index: int) -> None:
    for callback in callbacks:
        callback(index)
