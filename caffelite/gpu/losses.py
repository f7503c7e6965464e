"""SoftmaxWithLoss, SigmoidCrossEntropyLoss, EuclideanLoss and Accuracy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.step import Step
from caffelite.core.storage import Array
from caffelite.gpu.alarms import Alarms, Complaints
from caffelite.gpu.channels import by_channel
from caffelite.gpu.program import DEVICE, Program, gpu, optional, team_size

Blobs = Sequence[Blob]


def _ignored(label: int | None) -> np.float64:
    return np.float64(math.nan if label is None else label)


@dataclass(frozen=True)
class LabelledLoss:
    """A sum over the labels that are not ignored."""

    ignore_label: int | None
    divisor: float | None  # None: the number of labels that count.
    complaints: Complaints

    @property
    def _settings(self) -> tuple[np.float64, np.float64]:
        return _ignored(self.ignore_label), np.float64(self.divisor or 0)

    def _add_sum(self, step: Step, kernel: str, terms: int, loss: Blob, *arguments: Any) -> Step:
        alarms, total = Alarms(self.complaints), step.overwrite(loss, DEVICE)
        program = Program("losses", loss.dtype)
        step.add(program.reduction(kernel, 1, terms, terms, *arguments, alarms.words, total))
        return step.add(alarms.arm)

    def _counted(self, step: Step, labels: Blob) -> Any:
        if self.divisor:
            return None
        counted, program = gpu().empty((1,), np.float64), Program("losses", labels.dtype)
        arguments = labels.count, step.read(labels, DEVICE), _ignored(self.ignore_label), counted
        step.add(program.reduction("count_labels", 1, labels.count, *arguments))
        return counted


class SigmoidLoss(LabelledLoss):
    def bind_forward(self, bottom: Blobs, top: Blob) -> Step:
        step = Step("gpu loss")
        x, targets = (step.read(blob, DEVICE) for blob in bottom)
        return self._add_sum(step, "sigmoid_loss", x.size, top, x, targets, *self._settings)

    def bind_backward(self, top: Blob, bottom: Blobs) -> Step:
        step = Step("gpu loss")
        x, targets = (step.read(blob, DEVICE) for blob in bottom)
        launch = Program("losses", top.dtype).for_each(
            "sigmoid_loss_gradient",
            *(x.size, x, targets, *self._settings, self._counted(step, bottom[1])),
            *(step.read_diff(top, DEVICE), step.overwrite_diff(bottom[0], DEVICE)),
        )
        return step.add(launch)


@dataclass(frozen=True)
class SoftmaxLoss(LabelledLoss):
    axis: int
    probabilities: Blob
    class_weights: Array | None

    def _weights(self) -> Any:
        return None if self.class_weights is None else gpu().constant(self.class_weights)

    def bind_forward(self, bottom: Blobs, top: Blobs) -> Step:
        step, (_, classes, inner) = Step("gpu loss"), by_channel(bottom[0], self.axis)
        scores, labels = (step.read(blob, DEVICE) for blob in bottom)
        p = step.overwrite(self.probabilities, DEVICE)
        step.add(gpu().bind_softmax(self.axis, scores, p))
        for blob in top[1:]:
            step.add(gpu().bind_copy(p, step.overwrite(blob, DEVICE)))
        arguments = classes, inner, p, labels, *self._settings, self._weights()
        return self._add_sum(step, "class_loss", labels.size, top[0], *arguments)

    def bind_backward(self, top: Blobs, bottom: Blobs) -> Step:
        step, (_, classes, inner) = Step("gpu loss"), by_channel(bottom[0], self.axis)
        p, dx = step.read(self.probabilities, DEVICE), step.overwrite_diff(bottom[0], DEVICE)
        launch = Program("losses", top[0].dtype).for_each(
            "class_loss_gradient",
            *(p.size, classes, inner, p, step.read(bottom[1], DEVICE), *self._settings),
            *(self._counted(step, bottom[1]), self._weights(), step.read_diff(top[0], DEVICE), dx),
        )
        step.add(launch)
        for blob in top[1:]:
            dp = step.read_diff(blob, DEVICE)
            step.add(gpu().bind_softmax_gradient(self.axis, p, dp, dx, accumulate=True))
        return step


def bind_euclidean(bottom: Blobs, top: Blob, divisor: int) -> Step:
    step = Step("gpu loss")
    a, b = (step.read(blob, DEVICE) for blob in bottom)
    arguments = a.size, a, b, np.float64(divisor), step.overwrite(top, DEVICE)
    return step.add(Program("losses", top.dtype).reduction("euclidean_loss", 1, a.size, *arguments))


def bind_euclidean_backward(
    top: Blob, propagate_down: Sequence[bool], bottom: Blobs, divisor: int
) -> Step:
    step = Step("gpu loss")
    a, b = (step.read(blob, DEVICE) for blob in bottom)
    wanted = [blob if flag else None for blob, flag in zip(bottom, propagate_down, strict=True)]
    launch = Program("losses", top.dtype).for_each(
        "euclidean_loss_gradient",
        *(a.size, a, b, np.float64(divisor), step.read_diff(top, DEVICE)),
        *(optional(step.overwrite_diff, blob) for blob in wanted),
    )
    return step.add(launch)


def bind_accuracy(
    bottom: Blobs,
    top: Blobs,
    axis: int,
    top_k: int,
    ignore_label: int | None,
    complaints: Complaints,
) -> Step:
    step, program = Step("gpu accuracy"), Program("losses", top[0].dtype)
    scores, labels = (step.read(blob, DEVICE) for blob in bottom)
    _, classes, inner = by_channel(bottom[0], axis)
    team = team_size(classes) if inner == 1 else 1  # Either way, neighbours read neighbours.
    alarms = Alarms(complaints)
    tallies = gpu().zeros((classes, 2), np.uint32) if len(top) > 1 else None
    launch = program.reduction(
        *("accuracy", 1, scores.size, labels.size, team, classes, inner, scores, labels),
        *(_ignored(ignore_label), top_k, alarms.words, tallies, step.overwrite(top[0], DEVICE)),
    )
    step.add(launch).add(alarms.arm)
    for blob in top[1:]:
        shares = step.overwrite(blob, DEVICE)
        step.add(program.for_each("class_accuracies", classes, tallies, shares))
    return step
