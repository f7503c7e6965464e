"""Softmax and SoftmaxWithLoss, along the channels or along the last axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from caffelite._kernels.softmax import Backward, CrossEntropy, Forward
from caffelite.core.blob import Blob
from caffelite.core.layer import Blobs
from caffelite.core.step import Step
from caffelite.core.storage import Array, Form, Shape
from caffelite.simd.images import IMAGES, Layout


def _layout(shape: Shape, axis: int) -> Layout | None:
    """One in which the axis comes last, and the positions keep the order of their labels."""
    if math.prod(shape[axis + 1 :]) == 1:
        return Layout(Form.HOST, lambda array: array.reshape(1, 1, -1, shape[axis]))
    return IMAGES if axis == 1 else None


def bind_forward(bottom: Blob, top: Blob, axis: int) -> Step | None:
    step, layout = Step("softmax"), _layout(bottom.shape, axis)
    if layout is None:
        return None
    return step.add(Forward(layout(step.read, bottom), layout(step.overwrite, top)))


def bind_backward(top: Blob, bottom: Blob, axis: int) -> Step | None:
    step, layout = Step("softmax"), _layout(bottom.shape, axis)
    if layout is None:
        return None
    y, dy = layout(step.read, top), layout(step.read_diff, top)
    return step.add(Backward(y, dy, layout(step.overwrite_diff, bottom)))


@dataclass(frozen=True)
class Loss:
    """What a SoftmaxWithLoss layer has settled."""

    axis: int
    probabilities: Blob
    ignored: int | None
    class_weights: Array | None
    divisor: Callable[[int], float]  # From the number of labels that count.
    check_labels: Callable[[Blob], object]  # Explains what is wrong, by an error or a warning.

    def bind_forward(self, bottom: Blobs, top: Blob) -> Step | None:
        step, layout = Step("softmax loss"), _layout(bottom[0].shape, self.axis)
        if layout is None:
            return None
        p, loss = layout(step.overwrite, self.probabilities), step.overwrite(top)
        entropy = CrossEntropy(p, step.read(bottom[1]), self.ignored, self.class_weights)
        step.add(Forward(layout(step.read, bottom[0]), p))
        return step.add(lambda: loss.fill(entropy.total() / self._divisor(entropy, bottom[1])))

    def bind_backward(self, top: Blob, bottom: Blobs) -> Step | None:
        step, layout = Step("softmax loss"), _layout(bottom[0].shape, self.axis)
        if layout is None:
            return None
        p, dx = layout(step.read, self.probabilities), layout(step.overwrite_diff, bottom[0])
        entropy = CrossEntropy(p, step.read(bottom[1]), self.ignored, self.class_weights, dx)
        weight = step.read_diff(top)
        return step.add(
            lambda: entropy.write_gradient(float(weight) / self._divisor(entropy, bottom[1]))
        )

    def _divisor(self, entropy: CrossEntropy, labels: Blob) -> float:
        counted, all_valid = entropy.count_labels()
        if not all_valid:
            self.check_labels(labels)
        return self.divisor(counted)
