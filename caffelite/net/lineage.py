"""Names for a net's values, and digests of its layers, by which a calibration knows its net.

Both are stored in users' files, so no release may change how they are made. They leave out what a
deploy net and its train_val net differ in: data layers, Splits, Dropout, fillers and shapes.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence

import numpy as np

from caffelite.net.node import Node


class Lineage:
    """A value is called by its blob's name, or "BLOB after LAYER" if it was made in place."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.bottoms: dict[Node, list[str]] = {}
        self.tops: dict[Node, list[str]] = {}
        self.digests: dict[Node, str] = {}  # Of a layer, and of all that leads to it.
        self.producers: dict[str, Node] = {}
        latest: dict[str, str] = {}
        for node in nodes:
            bottoms = self.bottoms[node] = [latest[name] for name in node.param.bottom]
            if passes_on(node):
                self.tops[node] = bottoms[:1] * len(node.top)
            else:
                self.tops[node] = [
                    f"{name} after {node.name}" if name in node.param.bottom else name
                    for name in node.param.top
                ]
                sources = [self.digests[self.producers[name]] for name in bottoms]
                self.digests[node] = _digest(node, bottoms, sources) if bottoms else ""
                self.producers.update(dict.fromkeys(self.tops[node], node))
            latest.update(zip(node.param.top, self.tops[node], strict=False))


def passes_on(node: Node) -> bool:
    return node.type in ("Split", "Dropout")


def weights_digest(node: Node) -> str:
    digest = hashlib.sha256()
    for blob in node.layer.blobs:
        digest.update(np.ascontiguousarray(blob.read(), "<f4").reshape(-1).data)
    return digest.hexdigest()[:16]


def _digest(node: Node, bottoms: list[str], sources: list[str]) -> str:
    param = node.param
    # Of all settings, those that people vary on a trained net, and that change the values' ranges.
    settings = [param.pooling_param.pool, f"{param.relu_param.negative_slope:.4g}"]
    settings += [max(param.convolution_param.stride, default=1)]
    facts = [node.type, bottoms, sources, [blob.count for blob in node.layer.blobs], settings]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]
