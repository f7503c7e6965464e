"""The log lines of `debug_info`: the mean magnitude of whatever a layer has just computed."""

from __future__ import annotations

import math

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.storage import Array
from caffelite.logs import logger
from caffelite.net.node import Node

_FORWARD = "    [Forward] Layer %s, %s blob %s data: %g"
_BACKWARD = "    [Backward] Layer %s, %s blob %s diff: %g"


def log_forward(node: Node, blob_names: list[str]) -> None:
    for blob, blob_id in zip(node.top, node.top_ids, strict=True):
        logger.info(_FORWARD, node.name, "top", blob_names[blob_id], _magnitude(blob.read()))
    specs = node.param.param
    for index, blob in enumerate(node.layer.blobs):
        name = (index < len(specs) and specs[index].name) or index
        logger.info(_FORWARD, node.name, "param", name, _magnitude(blob.read()))


def log_backward(node: Node, blob_names: list[str]) -> None:
    for blob, blob_id, wanted in zip(
        node.bottom, node.bottom_ids, node.propagate_down, strict=True
    ):
        if wanted:
            magnitude = _magnitude(blob.read_diff())
            logger.info(_BACKWARD, node.name, "bottom", blob_names[blob_id], magnitude)
    for index, blob in enumerate(node.layer.blobs):
        if node.layer.learns(index):
            logger.info(_BACKWARD, node.name, "param", index, _magnitude(blob.read_diff()))


def log_norms(params: list[Blob]) -> None:
    data, diffs = [blob.read() for blob in params], [blob.read_diff() for blob in params]
    logger.info(
        "    [Backward] All net params (data, diff): L1 norm = (%g, %g); L2 norm = (%g, %g)",
        *(sum(_power_sum(array, 1) for array in arrays) for arrays in (data, diffs)),
        *(math.sqrt(sum(_power_sum(array, 2) for array in arrays)) for arrays in (data, diffs)),
    )


def _magnitude(array: Array) -> float:
    return _power_sum(array, 1) / max(array.size, 1)


def _power_sum(array: Array, power: int) -> float:
    with np.errstate(all="ignore"):
        return float((np.abs(array, dtype=np.float64) ** power).sum())
