"""SoftmaxWithLoss, SigmoidCrossEntropyLoss, EuclideanLoss and Accuracy."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.core.storage import Array
from caffelite.gpu.alarms import Alarms, Complaints
from caffelite.gpu.channels import by_channel
from caffelite.gpu.launcher import DEVICE, Launcher, gpu, optional, team_size

if TYPE_CHECKING:
    from caffelite.layer_types.accuracy import AccuracyLayer
    from caffelite.layer_types.sigmoid_loss import SigmoidCrossEntropyLossLayer
    from caffelite.layer_types.softmax_losses import SoftmaxWithLossLayer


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
        launcher = Launcher("losses", loss.dtype)
        step.add(launcher.reduction(kernel, 1, terms, terms, *arguments, alarms.words, total))
        return step.add(alarms.arm)

    def _counted(self, step: Step, labels: Blob) -> Any:
        if self.divisor:
            return None
        counted, launcher = gpu().empty((1,), np.float64), Launcher("losses", labels.dtype)
        arguments = labels.count, step.read(labels, DEVICE), _ignored(self.ignore_label), counted
        step.add(launcher.reduction("count_labels", 1, labels.count, *arguments))
        return counted


class SigmoidLoss(LabelledLoss):
    def bind_forward(self, site: Site[Any]) -> Step:
        step, bottom, (top,) = Step("gpu loss"), site.bottom, site.top
        x, targets = (step.read(blob, DEVICE) for blob in bottom)
        return self._add_sum(step, "sigmoid_loss", x.size, top, x, targets, *self._settings)

    def bind_backward(self, site: Site[Any]) -> Step:
        step, bottom, (top,) = Step("gpu loss"), site.bottom, site.top
        x, targets = (step.read(blob, DEVICE) for blob in bottom)
        launch = Launcher("losses", top.dtype).for_each(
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

    def bind_forward(self, site: Site[Any]) -> Step:
        bottom, top = site.bottom, site.top
        step, (_, classes, inner) = Step("gpu loss"), by_channel(bottom[0], self.axis)
        scores, labels = (step.read(blob, DEVICE) for blob in bottom)
        p = step.overwrite(self.probabilities, DEVICE)
        step.add(gpu().bind_softmax(self.axis, scores, p))
        for blob in top[1:]:
            step.add(gpu().bind_copy(p, step.overwrite(blob, DEVICE)))
        arguments = classes, inner, p, labels, *self._settings, self._weights()
        return self._add_sum(step, "class_loss", labels.size, top[0], *arguments)

    def bind_backward(self, site: Site[Any]) -> Step:
        bottom, top = site.bottom, site.top
        step, (_, classes, inner) = Step("gpu loss"), by_channel(bottom[0], self.axis)
        p, dx = step.read(self.probabilities, DEVICE), step.overwrite_diff(bottom[0], DEVICE)
        launch = Launcher("losses", top[0].dtype).for_each(
            "class_loss_gradient",
            *(p.size, classes, inner, p, step.read(bottom[1], DEVICE), *self._settings),
            *(self._counted(step, bottom[1]), self._weights(), step.read_diff(top[0], DEVICE), dx),
        )
        step.add(launch)
        for blob in top[1:]:
            dp = step.read_diff(blob, DEVICE)
            step.add(gpu().bind_softmax_gradient(self.axis, p, dp, dx, accumulate=True))
        return step


def _euclidean(site: Site[Any]) -> Step:
    bottom, (top,) = site.bottom, site.top
    step = Step("gpu loss")
    a, b = (step.read(blob, DEVICE) for blob in bottom)
    arguments = a.size, a, b, _twice_the_batch(bottom[0]), step.overwrite(top, DEVICE)
    return step.add(
        Launcher("losses", top.dtype).reduction("euclidean_loss", 1, a.size, *arguments)
    )


def _euclidean_backward(site: Site[Any]) -> Step:
    bottom, (top,), propagate_down = site.bottom, site.top, site.propagate_down
    step = Step("gpu loss")
    a, b = (step.read(blob, DEVICE) for blob in bottom)
    wanted = [blob if flag else None for blob, flag in zip(bottom, propagate_down, strict=True)]
    launch = Launcher("losses", top.dtype).for_each(
        "euclidean_loss_gradient",
        *(a.size, a, b, _twice_the_batch(bottom[0]), step.read_diff(top, DEVICE)),
        *(optional(step.overwrite_diff, blob) for blob in wanted),
    )
    return step.add(launch)


def _twice_the_batch(blob: Blob) -> np.float64:
    return np.float64(2 * math.prod(blob.shape[:1]))


def _accuracy(site: Site[AccuracyLayer]) -> Step:
    layer, bottom, top = site.layer, site.bottom, site.top
    step, launcher = Step("gpu accuracy"), Launcher("losses", top[0].dtype)
    scores, labels = (step.read(blob, DEVICE) for blob in bottom)
    _, classes, inner = by_channel(bottom[0], layer.axis)
    team = team_size(classes) if inner == 1 else 1  # Either way, neighbours read neighbours.
    alarms = Alarms(layer.labels.complaints(classes))
    tallies = gpu().zeros((classes, 2), np.uint32) if len(top) > 1 else None
    launch = launcher.reduction(
        *("accuracy", 1, scores.size, labels.size, team, classes, inner, scores, labels),
        *(
            _ignored(layer.labels.ignored),
            layer.top_k,
            alarms.words,
            tallies,
            step.overwrite(top[0], DEVICE),
        ),
    )
    step.add(launch).add(alarms.arm)
    for blob in top[1:]:
        shares = step.overwrite(blob, DEVICE)
        step.add(launcher.for_each("class_accuracies", classes, tallies, shares))
    return step


def _labelled_forward(site: Site[SigmoidCrossEntropyLossLayer | SoftmaxWithLossLayer]) -> Step:
    return site.layer.gpu_loss(site.bottom).bind_forward(site)


def _labelled_backward(
    site: Site[SigmoidCrossEntropyLossLayer | SoftmaxWithLossLayer],
) -> Step | None:
    return site.layer.gpu_loss(site.bottom).bind_backward(site) if site.below else None


LABELLED = Kernel(Target.GPU, _labelled_forward, _labelled_backward)
EUCLIDEAN = Kernel(Target.GPU, _euclidean, _euclidean_backward)
ACCURACY = Kernel(Target.GPU, _accuracy)
