"""A net's outputs as numbers: their means over batches, and Caffe's log lines for them."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping

import numpy as np

from caffelite.core.storage import Array
from caffelite.logs import logger
from caffelite.net import Net
from caffelite.net.net import engine_of


def outputs_of(net: Net) -> dict[str, Array]:
    """Flat views that are good until the next pass."""
    engine = engine_of(net)
    return {name: engine.blobs[name].read().reshape(-1) for name in engine.output_names}


def describe(net: Net, outputs: Mapping[str, Array]) -> Iterator[str]:
    """`loss = 0.5 (* 2 = 1 loss)`, for each element of each output."""
    for name, values in outputs.items():
        weight = net.blob_loss_weights[name]
        for value in values.tolist():
            share = f" (* {weight:g} = {weight * value:g} loss)" if weight else ""
            yield f"{name} = {value:g}{share}"


def log_outputs(kind: str, net: Net, outputs: Mapping[str, Array]) -> None:
    if logger.isEnabledFor(logging.INFO):
        for index, line in enumerate(describe(net, outputs)):
            logger.info("    %s net output #%d: %s", kind, index, line)


def warn_of_detections(net: Net) -> None:
    """For a net whose outputs are averaged. The last of such means looks like a score."""
    if any(node.type == "DetectionEvaluate" for node in engine_of(net).nodes):
        logger.warning(
            "The means of DetectionEvaluate's rows are no score. For the mAP, run a solver with "
            'eval_type: "detection"; with max_iter: 0, it only tests.'
        )


class Evaluation:
    """The means of a net's loss and outputs over the batches that have been run."""

    def __init__(self, net: Net) -> None:
        self._net, self._batches, self._loss = net, 0, 0.0
        self._sums: dict[str, Array] = {}

    def run_batch(self) -> None:
        engine = engine_of(self._net)
        engine.evaluate()
        self._loss += engine.loss()
        for name, values in outputs_of(self._net).items():
            self._add(name, values)
        self._batches += 1

    def _add(self, name: str, values: Array) -> None:
        if not self._batches:
            self._sums[name] = values.astype(np.float64)
        elif name in self._sums and self._sums[name].size != values.size:
            logger.warning('The output "%s" has no mean: its size changes between batches.', name)
            del self._sums[name]
        elif name in self._sums:
            with np.errstate(all="ignore"):
                self._sums[name] += values

    @property
    def loss(self) -> float:
        return self._loss / max(self._batches, 1)

    @property
    def means(self) -> dict[str, Array]:
        return {name: total / self._batches for name, total in self._sums.items()}
