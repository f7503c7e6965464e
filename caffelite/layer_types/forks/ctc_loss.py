"""Training and scoring a text reader by connectionist temporal classification (CTC).

A path gives one class for each step. It spells the labels that remain when its repeats have been
merged and its blanks dropped. The states that such a path goes through are the labels, with a blank
before, between and after them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.layer import Blobs, Layer, describe
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError, ShapeError
from caffelite.layer_types._axes import require_axes
from caffelite.layer_types._indices import IndexReader
from caffelite.layer_types._loss import LossLayer, Normalization, loss_weight
from caffelite.logs import logger


class _Lattice(NamedTuple):
    """Logarithms of probabilities, for T steps, N sequences, C classes and S states."""

    log_p: Array  # (T, N, C)
    states: Array  # (N, S): each state's class. Those past the last blank lead to no end.
    ends: Array  # (N, S): whether a path may end there.
    arriving: Array  # (T, N, S): of the paths up to and with this step that are in this state.
    totals: Array  # (N): of all paths that spell the labels.


@register("CtcLoss", "WarpCTCLoss")
class CtcLossLayer(LossLayer):
    """loss = -sum of log P(labels | scores) / N, for scores (T, N, C) and labels (N, L).

    P sums, over all paths that spell the labels, the product of softmax(scores) at each step. The
    class `blank_label`, or `blank_index`, is the blank, and also fills up short rows of labels.
    Only the first `time_step` steps count, if that is given. A sequence that has too few steps for
    its labels adds nothing, and gets a warning. From the ports of warp-ctc.

    As in the ports, dx is N times the true gradient, and their learning rates rely on that. With
    a `normalization` in `loss_param`, the loss and dx are both divided as it says.
    """

    reads_settings = ("ctc_loss_param", "loss_param")

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.ctc_loss_param
        self.blank = settings.blank_label or settings.blank_index
        self.labels, self._warned = IndexReader(self, "label"), False
        self.normalization = Normalization.from_param(self.param.loss_param)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.ctc_loss_param
        steps, count, classes = _sequence_shape(bottom[0], "(steps, sequences, classes)")
        _check_labels(bottom[1], count, self.blank, classes)
        if settings.alphabet_size not in (0, classes):
            raise ShapeError(
                f"alphabet_size is {settings.alphabet_size}, but the scores {bottom[0].shape} "
                f"have {classes} classes, the blank included"
            )
        self._steps = settings.time_step or steps
        if not 0 < self._steps <= steps:
            raise ShapeError(
                f"the scores {bottom[0].shape} have {steps} steps, but need {max(self._steps, 1)}"
            )
        top[0].reshape(())

    def _lattice(self, bottom: Blobs) -> _Lattice:
        scores = bottom[0].read().reshape(bottom[0].shape[:3])[: self._steps]
        return _lattice(scores, _label_rows(self.labels, bottom[1], scores.shape[2]), self.blank)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        totals = self._lattice(bottom).totals
        for sequence in np.flatnonzero(totals == -np.inf)[:1]:
            self._warn_of_too_few_steps(sequence)
        top[0].overwrite()[...] = -totals.sum(where=totals != -np.inf) / self._divisor(len(totals))

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if not propagate_down[0]:
            return
        factor = loss_weight(top)
        if self.param.loss_param.HasField("normalization"):
            factor /= self._divisor(bottom[0].shape[1])
        dx = bottom[0].overwrite_diff().reshape(bottom[0].shape[:3])
        dx[: self._steps], dx[self._steps :] = factor * _gradient(self._lattice(bottom)), 0

    def _divisor(self, count: int) -> float:
        return self.normalization.divisor(count, count, count)

    def _warn_of_too_few_steps(self, sequence: int) -> None:
        if not self._warned:
            self._warned = True
            logger.warning(
                "%s: no path of %d steps spells the labels of sequence %d, so it adds no loss. "
                "Each label takes a step, and a label that repeats the one before it takes two.",
                *(describe(self.param), self._steps, sequence),
            )


@register("LabelsequenceAccuracy")
class LabelSequenceAccuracyLayer(Layer):
    """The share of sequences whose best path spells their labels.

    The bottoms are scores (N, T, C), and labels (N, L) that are filled up with `blank_label`. The
    top is a scalar, and there is no gradient. From the warp-ctc fork.
    """

    num_bottoms, num_tops = 2, 1
    is_metric = True
    backward_reads_top = False

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.blank = self.param.labelsequence_accuracy_param.blank_label
        self.labels = IndexReader(self, "label")

    def allows_force_backward(self, bottom_index: int) -> bool:
        return False

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        count, _, classes = _sequence_shape(bottom[0], "(sequences, steps, classes)")
        _check_labels(bottom[1], count, self.blank, classes)
        top[0].reshape(())

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        paths = bottom[0].read().reshape(bottom[0].shape[:3]).argmax(2)
        is_new = (np.diff(paths, prepend=self.blank) != 0) & (paths != self.blank)
        labels = _label_rows(self.labels, bottom[1], bottom[0].shape[2])
        right = sum(
            np.array_equal(path[kept], row[row != self.blank])
            for path, kept, row in zip(paths, is_new, labels, strict=True)
        )
        top[0].overwrite()[...] = right / max(len(paths), 1)


def _sequence_shape(scores: Blob, axes: str) -> tuple[int, int, int]:
    if len(scores.shape) < 3 or math.prod(scores.shape[3:]) != 1:
        raise ShapeError(f"the scores have shape {scores.shape}, but must be {axes}")
    return scores.shape[0], scores.shape[1], scores.shape[2]


def _check_labels(labels: Blob, count: int, blank: int, classes: int) -> None:
    require_axes(labels, 1, name="the labels")
    if labels.shape[0] != count:
        raise ShapeError(
            f"the labels have shape {labels.shape}, but need a row for each of {count} sequences"
        )
    if not 0 <= blank < classes:
        raise DefinitionError(f"the blank is {blank}, but the scores have {classes} classes")


def _label_rows(reader: IndexReader, labels: Blob, classes: int) -> Array:
    return reader.read(labels, classes)[0].reshape(labels.shape[0], math.prod(labels.shape[1:]))


def _lattice(scores: Array, labels: Array, blank: int) -> _Lattice:
    shifted = scores.astype(np.float64) - scores.max(2, keepdims=True)
    log_p = shifted - np.log(np.exp(shifted).sum(2, keepdims=True))
    lengths = (labels != blank).sum(1, keepdims=True)
    longest = lengths.max(initial=0)
    blanks_last = np.argsort(labels == blank, axis=1, kind="stable")[:, :longest]
    states = np.full((len(labels), 2 * longest + 1), blank)
    states[:, 1::2] = np.take_along_axis(labels, blanks_last, axis=1)
    places = np.arange(states.shape[1])
    ends = (places == 2 * lengths) | (places == 2 * lengths - 1)
    emitted = np.take_along_axis(log_p, states[None], axis=2)
    arriving = _sweep(emitted, states, places < 2) + emitted
    totals = np.logaddexp.reduce(np.where(ends, arriving[-1], -np.inf), axis=1)
    return _Lattice(log_p, states, ends, arriving, totals)


def _sweep(emitted: Array, states: Array, starts: Array) -> Array:
    """For each step and state, the paths that lead there, without that step's own emission.

    A path stays, moves on by one state, or skips the blank between two different labels.
    """
    skip = np.where(states[:, 2:] != states[:, :-2], 0, -np.inf)
    reached = np.empty_like(emitted)
    reached[0] = np.where(starts, 0, -np.inf)
    for step in range(1, len(emitted)):
        before, now = reached[step - 1] + emitted[step - 1], reached[step]
        now[:, 0] = before[:, 0]
        np.logaddexp(before[:, 1:], before[:, :-1], out=now[:, 1:])
        np.logaddexp(now[:, 2:], before[:, :-2] + skip, out=now[:, 2:])
    return reached


def _gradient(lattice: _Lattice) -> Array:
    """Of each sequence's -log P: the softmax, less the share of the paths that use each class."""
    log_p, states, ends, arriving, totals = lattice
    emitted = np.take_along_axis(log_p, states[None], axis=2)
    leaving = _sweep(emitted[::-1, :, ::-1], states[:, ::-1], ends[:, ::-1])[::-1, :, ::-1]
    shares = np.exp(arriving + leaving - totals[:, None])
    gradient, sequences = np.exp(log_p), np.arange(len(states))
    for place, classes in enumerate(states.T):
        gradient[:, sequences, classes] -= shares[:, :, place]
    return np.where(totals[:, None] == -np.inf, 0, gradient)
