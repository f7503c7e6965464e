"""Names for a net's values, and digests of its layers, by which a calibration knows its net.

Both are stored in users' files, so no release may change how they are made. They leave out what a
deploy net and its train_val net differ in: data layers, Splits, Dropout, fillers and shapes.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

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
    arrays = (np.ascontiguousarray(blob.read(), "<f4") for blob in node.layer.blobs)
    return _hashed(array.reshape(-1).data for array in arrays)


def _digest(node: Node, bottoms: list[str], sources: list[str]) -> str:
    param = node.param
    # Of all settings, those that people vary on a trained net, and that change the values' ranges.
    settings = [param.pooling_param.pool, f"{param.relu_param.negative_slope:.4g}"]
    settings += [max(param.convolution_param.stride, default=1)]
    facts = [node.type, bottoms, sources, [blob.count for blob in node.layer.blobs], settings]
    import json

    return _hashed([json.dumps(facts).encode()])


def _hashed(pieces: Iterable[bytes | memoryview]) -> str:
    import hashlib  # It loads OpenSSL, which takes 4 MB that a float32 net has no use for.

    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()[:16]
