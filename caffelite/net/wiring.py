"""Turns the graph into nodes: makes layers and blobs, sets them up, and shares parameters."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.context import Progress
from caffelite.core.registry import instantiate, is_missing, missing_types_error
from caffelite.errors import DefinitionError, ShapeError, located
from caffelite.logs import logger
from caffelite.net.gradient_flow import mark_backward
from caffelite.net.graph import Vertex
from caffelite.net.node import Node
from caffelite.proto.caffe_pb2 import ParamSpec

_AUTOMATIC_TOP = "(automatic)"


@dataclass
class Learnable:
    """A parameter as solvers see it: once, however many layers share it."""

    blob: Blob
    layer_name: str
    stated: dict[str, float] = field(default_factory=dict)  # Multipliers that some user has set.

    @property
    def lr_mult(self) -> float:
        return self.stated.get("lr_mult", 1.0)

    @property
    def decay_mult(self) -> float:
        return self.stated.get("decay_mult", 1.0)


class Wiring:
    """The nodes, blobs and parameters of one net."""

    def __init__(self, graph: list[Vertex], dtype: np.dtype[Any], force_backward: bool) -> None:
        _refuse_missing_types(graph)
        self.progress = Progress()
        self.nodes = [_make_node(vertex) for vertex in graph]
        self.blobs: list[Blob] = []
        self.blob_names: list[str] = []
        self.blob_loss_weights: list[float] = []
        self.input_ids: list[int] = []
        self.learnable: list[Learnable] = []
        self._dtype = dtype
        self._blob_ids: dict[str, int] = {}
        self._unread: set[str] = set()
        self._shared: dict[str, Learnable] = {}

        overwritten = _find_overwritten_tops(self.nodes)
        _mark_scored_tops(self.nodes)
        for index, node in enumerate(self.nodes):
            node.layer.copied_tops = overwritten[index]
            node.run(partial(self._add, node))
        self.output_ids = [self._blob_ids[name] for name in sorted(self._unread)]
        mark_backward(self.nodes, force_backward)
        for node, tops in zip(self.nodes, overwritten, strict=True):
            layer = node.layer
            if node.needs_backward and layer.backward_reads_top and not layer.shares_bottom_data:
                node.keep_tops(tops)
            node.invalidate()
        _warn_of_ambiguous_names(self.nodes)

    def _add(self, node: Node) -> None:
        self._connect_bottoms(node)
        self._connect_tops(node)
        self._assign_loss_weights(node)
        node.layer.progress = self.progress
        node.setup()
        self._register_params(node)
        if node.layer.is_input:
            self.input_ids += node.top_ids

    def _connect_bottoms(self, node: Node) -> None:
        for name in node.param.bottom:
            self._unread.remove(name)
            node.bottom_ids.append(self._blob_ids[name])
        node.bottom.extend(self.blobs[i] for i in node.bottom_ids)

    def _connect_tops(self, node: Node) -> None:
        bottoms = node.param.bottom
        for position, name in enumerate(node.param.top):
            if position >= len(bottoms) or bottoms[position] != name:
                if name in self._blob_ids:
                    raise DefinitionError(
                        f'its top "{name}" exists already. To run in place, a layer must be that '
                        "blob's only reader, and list it at the same position as bottom and top."
                    )
                self._blob_ids[name] = self._new_blob(name)
            node.top_ids.append(self._blob_ids[name])
            self._unread.add(name)
        if node.layer.is_loss and not node.top_ids:
            node.top_ids.append(self._new_blob(_AUTOMATIC_TOP))
        node.top.extend(self.blobs[i] for i in node.top_ids)

    def _new_blob(self, name: str) -> int:
        self.blobs.append(Blob(dtype=self._dtype))
        self.blob_names.append(name)
        self.blob_loss_weights.append(0.0)
        return len(self.blobs) - 1

    def _assign_loss_weights(self, node: Node) -> None:
        weights = list(node.param.loss_weight)
        if node.layer.is_loss and len(weights) <= 1:
            weights = (weights or [node.layer.default_loss_weight]) + [0.0] * (len(node.top) - 1)
        if weights and len(weights) != len(node.top):
            raise DefinitionError(f"has {len(weights)} loss_weight for {len(node.top)} top(s)")
        node.loss_weights = weights or [0.0] * len(node.top)
        for blob_id, weight in zip(node.top_ids, node.loss_weights, strict=True):
            self.blob_loss_weights[blob_id] = weight

    def _register_params(self, node: Node) -> None:
        specs, blobs = node.param.param, node.layer.blobs
        if len(specs) > len(blobs):
            raise DefinitionError(f"has {len(specs)} param blocks but {len(blobs)} parameter(s)")
        for index, blob in enumerate(blobs):
            spec = specs[index] if index < len(specs) else ParamSpec()
            learnable = self._shared.get(spec.name)
            if learnable is None:
                learnable = Learnable(blob, node.name)
                self.learnable.append(learnable)
                if spec.name:
                    self._shared[spec.name] = learnable
            else:
                _share(blob, learnable, spec)
            if index in node.layer.frozen_params:
                learnable.stated.update(lr_mult=0.0, decay_mult=0.0)
            else:
                _take_multipliers(learnable, spec)


def _refuse_missing_types(graph: list[Vertex]) -> None:
    if missing := [vertex for vertex in graph if is_missing(vertex.param.type)]:
        with located(file=missing[0].file):
            raise missing_types_error(vertex.param for vertex in missing)


def _make_node(vertex: Vertex) -> Node:
    with located(file=vertex.file):
        return Node(vertex, instantiate(vertex.param))


def _find_overwritten_tops(nodes: list[Node]) -> list[frozenset[int]]:
    """For each node, the tops whose memory a later layer writes to, in place or through a view."""
    found = []
    names: set[str] = set()
    for node in reversed(nodes):
        bottoms, tops = node.param.bottom, node.param.top
        overwritten = frozenset(i for i, name in enumerate(tops) if name in names)
        found.append(overwritten)
        if not node.layer.shares_bottom_data:
            names.update(set(tops) & set(bottoms))
        elif overwritten and len(tops) == 1:  # With more tops it copies, to spare the others.
            names.update(bottoms[:1])
    return found[::-1]


def _mark_scored_tops(nodes: list[Node]) -> None:
    names: set[str] = set()
    for node in reversed(nodes):
        layer = node.layer
        layer.scored_tops = frozenset(i for i, name in enumerate(node.param.top) if name in names)
        if layer.scored_tops or layer.is_loss or any(node.param.loss_weight):
            names.update(node.param.bottom)


def _share(blob: Blob, owner: Learnable, spec: ParamSpec) -> None:
    permissive = spec.share_mode == ParamSpec.PERMISSIVE
    if blob.count != owner.blob.count or not (permissive or blob.shape == owner.blob.shape):
        raise ShapeError(
            f'parameter "{spec.name}" has shape {blob.shape} here, '
            f'but {owner.blob.shape} in layer "{owner.layer_name}"'
        )
    blob.share_data(owner.blob)
    blob.share_diff(owner.blob)


def _take_multipliers(learnable: Learnable, spec: ParamSpec) -> None:
    for descriptor, value in spec.ListFields():
        name = descriptor.name
        if not name.endswith("_mult"):
            continue
        if not math.isfinite(value):
            raise DefinitionError(f"{name} must be finite, not {value}")
        if learnable.stated.setdefault(name, value) != value:
            raise DefinitionError(
                f'parameter "{spec.name}" has {name} {value:g} here, '
                f"but {learnable.stated[name]:g} in another layer that shares it"
            )


def _warn_of_ambiguous_names(nodes: list[Node]) -> None:
    counts = Counter(node.name for node in nodes if node.layer.blobs)
    for name, count in counts.items():
        if count > 1:
            logger.warning(
                '%d layers with parameters are called "%s". Weights are saved and loaded by '
                "name, so give each a name of its own.",
                count,
                name,
            )
