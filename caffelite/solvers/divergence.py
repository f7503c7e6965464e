"""Finds the layer at which training first left the finite numbers."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.layer import describe
from caffelite.errors import DivergenceError
from caffelite.net.engine import Engine
from caffelite.net.node import Node

_ADVICE = "Lower base_lr, set clip_gradients, or check the data. No snapshot has been overwritten."


class NonFiniteData(DivergenceError):
    """The batch is at fault, so the weights are worth saving."""


def loss_error(engine: Engine, iteration: int, loss: float) -> DivergenceError:
    """The error for a loss that is not finite. Only the latest pass can be traced to a layer.

    On a GPU that may be a later pass, which has had the same weights but another batch.
    """
    news = f"training diverged at iteration {iteration}: the loss is {loss}"
    is_late = iteration != engine.progress.iteration
    if is_late:
        news += f" (the GPU has gone on to iteration {engine.progress.iteration} with no update)"
    for index, node in enumerate(engine.nodes):
        if not _finite(_changing_params(node)):
            return _error(node, f"{news}, and this is the first layer with NaN or inf weights")
        if not _finite(node.top):
            culprit = _writer_at_fault(engine, index)
            if not is_late and _is_feed(engine, culprit):
                error = NonFiniteData(f"{news}, because this layer's batch holds NaN or inf")
                return _located(error, culprit)
            return _error(culprit, f"{news}, and this is the first layer to give NaN or inf")
    if is_late:
        return DivergenceError(
            f"{news}. The latest batch gives finite values; "
            f"with display: 1, this error names the layer at fault. {_ADVICE}"
        )
    return DivergenceError(f"{news}. Check each loss_weight.")


def require_finite_weights(engine: Engine, iteration: int) -> None:
    """A bad gradient spoils the weights one pass before the loss shows it."""
    for node in engine.nodes:
        if not _finite(_changing_params(node)):
            news = f"training diverged before iteration {iteration}"
            raise _error(node, f"{news}: this is the first layer with NaN or inf weights")


def _writer_at_fault(engine: Engine, first: int) -> Node:
    """Layers that run in place share one top, so run them again one at a time."""
    producer = engine.nodes[first]
    writers = [i for i, node in enumerate(engine.nodes) if set(node.top) & set(producer.top)]
    if len(writers) > 1 and producer.bottom:
        for index in writers:
            engine.forward(index, index)
            if not _finite(engine.nodes[index].top):
                return engine.nodes[index]
    return producer


def _is_feed(engine: Engine, node: Node) -> bool:
    """Whether its tops owe nothing to any weights, nor to a later layer that runs in place."""
    is_overwritten = any(set(each.top) & set(node.top) for each in engine.nodes if each is not node)
    return not (node.bottom or node.layer.blobs or is_overwritten)


def _changing_params(node: Node) -> list[Blob]:
    """A constant, such as a mask, may well be infinite."""
    layer = node.layer
    return [b for i, b in enumerate(layer.blobs) if layer.learns(i) or i in layer.frozen_params]


def _finite(blobs: Iterable[Blob]) -> bool:
    return all(np.isfinite(blob.read()).all() for blob in blobs)


def _error(node: Node, message: str) -> DivergenceError:
    return _located(DivergenceError(f"{message}. {_ADVICE}"), node)


def _located(error: DivergenceError, node: Node) -> DivergenceError:
    error.locate(file=node.vertex.file, layer=describe(node.param))
    return error
