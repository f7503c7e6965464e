"""Decides, by Caffe's rules, which layers run backward and which gradients they compute."""

from __future__ import annotations

from caffelite.net.node import Node


def mark_backward(nodes: list[Node], force_backward: bool) -> None:
    """A layer runs backward if it leads to a loss and something learns at or below it."""
    _mark_above_parameters(nodes)
    _unmark_where_no_loss_arrives(nodes)
    for node in nodes:
        if force_backward:
            _force(node)
        node.layer.needs_backward = node.needs_backward


def _mark_above_parameters(nodes: list[Node]) -> None:
    wanted: set[int] = set()
    for node in nodes:
        stated = list(node.param.propagate_down)
        if stated and len(stated) != len(node.bottom):
            raise node.vertex.error(
                f"has {len(stated)} propagate_down for {len(node.bottom)} bottom(s)"
            )
        below = [blob_id in wanted for blob_id in node.bottom_ids]
        specs = node.param.param
        learns = [i >= len(specs) or specs[i].lr_mult != 0 for i in range(len(node.layer.blobs))]
        node.propagate_down = stated or below
        node.layer.param_propagate_down = learns
        node.needs_backward = any(below) or any(learns)
        if node.needs_backward:
            wanted.update(node.top_ids)


def _unmark_where_no_loss_arrives(nodes: list[Node]) -> None:
    under_loss: set[int] = set()
    cut_off: set[int] = set()
    for node in reversed(nodes):
        leads_to_loss = any(node.loss_weights) or not under_loss.isdisjoint(node.top_ids)
        if not leads_to_loss or (node.needs_backward and cut_off.issuperset(node.top_ids)):
            node.needs_backward = False
            node.propagate_down = [False] * len(node.bottom)
        if leads_to_loss:
            under_loss.update(node.bottom_ids)
        flows = zip(node.bottom_ids, node.propagate_down, strict=True)
        cut_off.update(blob_id for blob_id, wanted in flows if not wanted)


def _force(node: Node) -> None:
    node.needs_backward = True
    node.propagate_down = [
        wanted or node.layer.allows_force_backward(index)
        for index, wanted in enumerate(node.propagate_down)
    ]
    node.layer.param_propagate_down = [True] * len(node.layer.blobs)
