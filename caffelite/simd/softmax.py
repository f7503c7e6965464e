"""Softmax along any axis, and SoftmaxWithLoss along the channels or along the last axis."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from caffelite._kernels.softmax import FEW_CLASSES, Backward, CrossEntropy, Forward, Planes
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.core.storage import Form
from caffelite.simd.images import IMAGES, Layout, has_planes_at_hand

if TYPE_CHECKING:
    from caffelite.layer_types.softmax import SoftmaxLayer
    from caffelite.layer_types.softmax_losses import SoftmaxWithLossLayer


def _loss_applies(site: Site[SoftmaxWithLossLayer]) -> bool:
    return len(site.top) == 1 and (site.layer.axis == 1 or _is_last_axis(site))


def _is_last_axis(site: Site[SoftmaxLayer | SoftmaxWithLossLayer]) -> bool:
    return math.prod(site.bottom[0].shape[site.layer.axis + 1 :]) == 1


def _layout(site: Site[SoftmaxLayer | SoftmaxWithLossLayer]) -> Layout:
    """One in which the axis comes last, and the positions keep the order of their labels."""
    classes = site.bottom[0].shape[site.layer.axis]
    if _is_last_axis(site):
        return Layout(Form.HOST, lambda array: array.reshape(1, 1, -1, classes))
    return IMAGES


def _planes(site: Site[SoftmaxLayer]) -> Layout | None:
    """Caffe's layout, with the axis in the middle, where that spares a conversion."""
    axis, (x,) = site.layer.axis, site.bottom
    outer, classes = math.prod(x.shape[:axis]), x.shape[axis]
    if _is_last_axis(site) or (
        axis == 1 and not (classes <= FEW_CLASSES and has_planes_at_hand(x))
    ):
        return None
    return Layout(Form.HOST, lambda array: array.reshape(outer, classes, -1))


def _forward(site: Site[SoftmaxLayer]) -> Step:
    step, layout = Step("softmax"), _layout(site)
    if planes := _planes(site):
        x, y = planes(step.read, site.bottom[0]), planes(step.overwrite, site.top[0])
        return step.add(Planes(x, y))
    return step.add(Forward(layout(step.read, site.bottom[0]), layout(step.overwrite, site.top[0])))


def _backward(site: Site[SoftmaxLayer]) -> Step:
    step, planes, (top,) = Step("softmax"), _planes(site), site.top
    layout = planes or _layout(site)
    y, dy = layout(step.read, top), layout(step.read_diff, top)
    dx = layout(step.overwrite_diff, site.bottom[0])
    return step.add(Planes(dy, dx, y) if planes else Backward(y, dy, dx))


def _loss(site: Site[SoftmaxWithLossLayer]) -> Step:
    step, layout = Step("softmax loss"), _layout(site)
    layer, (scores, labels) = site.layer, site.bottom
    p, loss = layout(step.overwrite, layer.probabilities), step.overwrite(site.top[0])
    entropy = CrossEntropy(p, step.read(labels), layer.ignore_label, layer.class_weights)
    step.add(Forward(layout(step.read, scores), p))
    return step.add(lambda: loss.fill(entropy.total() / _divisor(site, entropy)))


def _loss_backward(site: Site[SoftmaxWithLossLayer]) -> Step | None:
    if site.below is None:
        return None
    step, layout = Step("softmax loss"), _layout(site)
    layer, (scores, labels) = site.layer, site.bottom
    p, dx = layout(step.read, layer.probabilities), layout(step.overwrite_diff, scores)
    entropy = CrossEntropy(p, step.read(labels), layer.ignore_label, layer.class_weights, dx)
    weight = step.read_diff(site.top[0])
    return step.add(lambda: entropy.write_gradient(float(weight) / _divisor(site, entropy)))


def _divisor(site: Site[SoftmaxWithLossLayer], entropy: CrossEntropy) -> float:
    labels = site.layer.labels
    counted, all_valid = entropy.count_labels()
    if not all_valid:
        labels.per_position(site.bottom[1])  # It says what is wrong, by an error or a warning.
    return site.layer.normalization.divisor(labels.outer, labels.outer * labels.inner, counted)


KERNEL = Kernel(Target.CPU, _forward, _backward)
LOSS = Kernel(Target.CPU, _loss, _loss_backward, applies=_loss_applies)
