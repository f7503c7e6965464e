"""SSD's loss."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from caffelite._kernels import boxes
from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError
from caffelite.layer_types._loss import LossLayer, Normalization, loss_weight
from caffelite.layer_types.forks import _ssd
from caffelite.layer_types.forks._common import (
    require_between,
    require_numbers,
    require_positive,
    zero_diffs,
)
from caffelite.layer_types.forks._ssd import Truths
from caffelite.proto.caffe_pb2 import MultiBoxLossParameter as Settings

_GREATEST_LOSS = -math.log(np.finfo(np.float32).tiny)  # Of one softmax, as in Caffe.


class _Bottoms(NamedTuple):
    offsets: Array  # (N, P, L, 4)
    scores: Array  # (N, P, C)
    priors: Array  # (P, 4)
    variances: Array  # (P, 4)
    truths: Truths


class _Positives(NamedTuple):
    """A value for each pair of a prior and the truth that it is matched with."""

    image: Array
    prior: Array
    variant: Array  # Which of the prior's L boxes.
    truth: Array

    @property
    def in_offsets(self) -> tuple[Array, Array, Array]:
        return self.image, self.prior, self.variant


class _Terms(NamedTuple):
    """What counts in the loss of one batch. Backward holds it fixed."""

    positives: _Positives
    residuals: Array  # (positives, 4)
    counted: Array  # (N, P): whose class loss counts.
    classes: Array  # Of those priors,
    class_losses: Array  # and their losses.
    divisor: float


@register("MultiBoxLoss")
class MultiBoxLossLayer(LossLayer):
    """(`loc_weight` * location losses + class losses) / the number of matched priors. From SSD.

    The bottoms are offsets (N, P * L * 4), with L = 1 if `share_location` or else `num_classes`;
    scores (N, P * `num_classes`); priors (1, 2, P * 4); and AnnotatedData's true boxes.

    Each true box takes the free prior that overlaps it most. With PER_PREDICTION, every other
    prior takes its best box if they overlap by `overlap_threshold`. These positives have a location
    loss, between their offsets and those that DetectionOutput would decode to the box, and a class
    loss. MAX_NEGATIVE mining adds, for each positive of an image, the `neg_pos_ratio` highest class
    losses of priors that overlap every box by less than `neg_overlap`.

    Backward holds the matching and the mining fixed. As in the fork, a term is left out of the
    value if its `propagate_down` is false, and with `encode_variance_in_target` the offsets' diff
    is not divided by the variance.
    """

    num_bottoms = 4
    reads_settings = ("loss_param",)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.settings = settings = self.param.multibox_loss_param
        require_positive(num_classes=settings.num_classes)
        require_between(0, 1e9, neg_pos_ratio=settings.neg_pos_ratio)
        require_numbers(
            loc_weight=settings.loc_weight,
            overlap_threshold=settings.overlap_threshold,
            neg_overlap=settings.neg_overlap,
            nms_threshold=settings.nms_param.nms_threshold,
        )
        if settings.conf_loss_type == Settings.SOFTMAX:
            last = settings.num_classes - 1 - settings.map_object_to_agnostic
            require_between(0, last, background_label_id=settings.background_label_id)
        self._check_mining()
        self._normalization = Normalization.from_param(self.param.loss_param)

    def _check_mining(self) -> None:
        settings = self.settings
        mines, kind = settings.mining_type != Settings.NONE, settings.mining_type
        if settings.HasField("do_neg_mining") and settings.do_neg_mining != mines:
            raise DefinitionError(
                f"do_neg_mining contradicts mining_type {Settings.MiningType.Name(kind)}; "
                "remove do_neg_mining"
            )
        if mines and not settings.share_location:
            raise DefinitionError("mining needs share_location; without it, set mining_type: NONE")
        if kind == Settings.HARD_EXAMPLE:
            require_positive(sample_size=settings.sample_size)

    def allows_force_backward(self, bottom_index: int) -> bool:
        return bottom_index < 2

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        classes, count = self.settings.num_classes, _ssd.count_priors(bottom[2].shape)
        variants = 1 if self.settings.share_location else classes
        per_prior = ("offsets", bottom[0], variants * 4), ("scores", bottom[1], classes)
        _ssd.require_per_prior(count, per_prior)
        _ssd.require_rows(bottom[3], "true boxes", _ssd.TRUTH_COLUMNS)
        num = bottom[0].shape[0]
        self._offsets_shape, self._scores_shape = (num, count, variants, 4), (num, count, classes)
        self._terms: _Terms | None = None
        top[0].reshape(())

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._terms = terms = self._assess(self._read(bottom))
        location = self.settings.loc_weight * self._location_losses(terms.residuals).sum()
        parts = location, terms.class_losses.sum(dtype=np.float64)
        wanted = self.param.propagate_down or (True, True)
        total = sum(part for part, flag in zip(parts, wanted, strict=False) if flag)
        top[0].overwrite()[...] = total / terms.divisor

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        terms = self._terms or self._assess(self._read(bottom))
        weight = loss_weight(top) / terms.divisor
        zero_diffs(bottom, propagate_down)
        if propagate_down[0]:
            is_smooth = self.settings.loc_loss_type == Settings.SMOOTH_L1
            slopes = terms.residuals.clip(-1, 1) if is_smooth else terms.residuals
            diff = bottom[0].modify_diff().reshape(self._offsets_shape)
            diff[terms.positives.in_offsets] = weight * self.settings.loc_weight * slopes
        if propagate_down[1]:
            scores = bottom[1].read().reshape(self._scores_shape)[terms.counted]
            is_target = terms.classes[:, None] == np.arange(self.settings.num_classes)
            diff = bottom[1].modify_diff().reshape(self._scores_shape)
            diff[terms.counted] = weight * (self._probabilities(scores) - is_target)

    def _read(self, bottom: Blobs) -> _Bottoms:
        settings, (num, count, classes) = self.settings, self._scores_shape
        any_label = settings.map_object_to_agnostic and settings.share_location
        truths = Truths.read(
            bottom[3],
            background=settings.background_label_id,
            images=num,
            **{} if any_label else {"classes": classes},
        )
        priors, variances = bottom[2].read()[0].reshape(2, count, 4)
        return _Bottoms(
            bottom[0].read().reshape(self._offsets_shape),
            bottom[1].read().reshape(self._scores_shape),
            priors,
            variances,
            truths if settings.use_difficult_gt else truths.select(~truths.difficult),
        )

    def _assess(self, batch: _Bottoms) -> _Terms:
        settings, (num, count, _) = self.settings, self._scores_shape
        positives, greatest_overlaps = self._match(batch)
        residuals = self._residuals(batch, positives)
        classes = np.full((num, count), settings.background_label_id)
        classes[positives.image, positives.prior] = (
            settings.background_label_id + 1
            if settings.map_object_to_agnostic
            else batch.truths.labels[positives.truth]
        )
        losses = self._class_losses(batch.scores, classes)
        if settings.mining_type == Settings.MAX_NEGATIVE:
            counted = self._mine_negatives(batch, positives, losses, greatest_overlaps)
        elif settings.mining_type == Settings.HARD_EXAMPLE:
            counted = self._mine_all(batch, positives, losses, residuals, greatest_overlaps)
            kept = counted[positives.image, positives.prior]
            positives, residuals = _Positives(*(each[kept] for each in positives)), residuals[kept]
        else:
            counted = np.ones((num, count), bool)
        divisor = self._normalization.divisor(num, num * count, len(residuals))
        return _Terms(positives, residuals, counted, classes[counted], losses[counted], divisor)

    # Matching

    def _match(self, batch: _Bottoms) -> tuple[_Positives, Array]:
        """Also each prior's greatest overlap, (N, P), which is NaN if it must not be mined."""
        settings, truths = self.settings, batch.truths
        is_bipartite = settings.match_type == Settings.BIPARTITE
        threshold = math.inf if is_bipartite else settings.overlap_threshold
        greatest, pairs = np.full(batch.scores.shape[:2], np.nan), [np.empty((2, 0), np.intp)]
        for image, candidates, rivals in self._contests(batch):
            crosses: Any = np.zeros(len(candidates), bool)
            if settings.ignore_cross_boundary_bbox:
                crosses = _is_outside(candidates).any(1)
                candidates = np.where(crosses[:, None], 0, candidates)  # Empty boxes match none.
            matches, overlaps = boxes.match(candidates, truths.boxes[rivals], threshold)
            greatest[image] = np.where(crosses, np.nan, overlaps)
            matched = np.flatnonzero(matches >= 0)
            pairs.append(np.stack([matched, rivals[matches[matched]]]))
        prior, truth = np.hstack(pairs)
        variant = np.zeros_like(truth) if settings.share_location else truths.labels[truth]
        return _Positives(truths.images[truth], prior, variant, truth), greatest

    def _contests(self, batch: _Bottoms) -> Iterator[tuple[int, Array, Array]]:
        """An image, P boxes, and the indices of the truths that compete for them."""
        priors = batch.priors.astype(np.float64)
        for image in np.unique(batch.truths.images).tolist():
            rivals = np.flatnonzero(batch.truths.images == image)
            if self.settings.use_prior_for_matching:
                yield image, priors, rivals
            elif self.settings.share_location:
                yield image, self._predicted(batch, image)[:, 0], rivals
            else:
                predicted, labels = self._predicted(batch, image), batch.truths.labels[rivals]
                for label in np.unique(labels):
                    yield image, predicted[:, label], rivals[labels == label]

    def _predicted(self, batch: _Bottoms, image: int) -> Array:
        variances = None if self.settings.encode_variance_in_target else batch.variances
        return boxes.decode(batch.offsets[image], batch.priors, variances, self.settings.code_type)

    # The two losses

    def _residuals(self, batch: _Bottoms, positives: _Positives) -> Array:
        settings, offsets = self.settings, batch.offsets[positives.in_offsets]
        priors, variances = batch.priors[positives.prior], batch.variances[positives.prior]
        targets = boxes.encode(batch.truths.boxes[positives.truth], priors, settings.code_type)
        in_target = settings.encode_variance_in_target
        residuals = (offsets - targets) / variances if in_target else offsets - targets / variances
        if settings.bp_inside:
            if not settings.use_prior_for_matching:
                scales = None if in_target else variances
                priors = boxes.decode(offsets[:, None], priors, scales, settings.code_type)[:, 0]
            residuals[_is_outside(priors)] = 0
        return np.asarray(residuals)

    def _location_losses(self, residuals: Array) -> Array:
        losses, size = residuals**2 / 2, abs(residuals)
        if self.settings.loc_loss_type == Settings.SMOOTH_L1:
            losses = np.where(size < 1, losses, size - 0.5)
        return np.asarray(losses.sum(1))

    def _class_losses(self, scores: Array, classes: Array) -> Array:
        last = self.settings.num_classes - 1
        own = np.take_along_axis(scores, np.minimum(classes, last)[..., None], 2)[..., 0]
        if self.settings.conf_loss_type == Settings.LOGISTIC:
            softplus = np.maximum(scores, 0) + np.log(1 + np.exp(-abs(scores)))
            # Here the background may lack a score of its own.
            return np.asarray(np.einsum("npc->np", softplus) - np.where(classes > last, 0, own))
        highest = scores.max(2)
        sums = np.einsum("npc->np", np.exp(scores - highest[..., None]))
        return np.asarray(np.minimum(np.log(sums) + (highest - own), _GREATEST_LOSS))

    def _probabilities(self, scores: Array) -> Array:
        if self.settings.conf_loss_type == Settings.LOGISTIC:
            return np.asarray(1 / (1 + np.exp(-scores)))
        powers = np.exp(scores - scores.max(1, keepdims=True))
        return np.asarray(powers / powers.sum(1, keepdims=True))

    # Mining. Both kinds return which priors count, (N, P).

    def _mine_negatives(
        self, batch: _Bottoms, positives: _Positives, losses: Array, greatest_overlaps: Array
    ) -> Array:
        counted = np.zeros(losses.shape, bool)
        counted[positives.image, positives.prior] = True
        is_negative = ~counted & (greatest_overlaps < self.settings.neg_overlap)
        # In float32, ten times a ratio of 0.7 is 7 and not just below.
        quotas = counted.sum(1).astype(np.float32) * np.float32(self.settings.neg_pos_ratio)
        for image, ranking in enumerate(np.where(is_negative, losses, -np.inf)):
            counted[image, self._hardest(batch, image, ranking, int(quotas[image]))] = True
        return counted

    def _mine_all(
        self,
        batch: _Bottoms,
        positives: _Positives,
        losses: Array,
        residuals: Array,
        greatest_overlaps: Array,
    ) -> Array:
        rankings = np.where(np.isnan(greatest_overlaps), -np.inf, losses)
        rankings[positives.image, positives.prior] += self._location_losses(residuals)
        rankings[np.isnan(rankings)] = np.inf  # A diverged net must not get a loss of 0.
        counted = np.zeros(losses.shape, bool)
        for image, ranking in enumerate(rankings):
            counted[image, self._hardest(batch, image, ranking, self.settings.sample_size)] = True
        return counted

    def _hardest(self, batch: _Bottoms, image: int, ranking: Array, count: int) -> Array:
        settings, nms = self.settings, self.settings.nms_param
        if not (settings.HasField("nms_param") and nms.nms_threshold > 0):
            return boxes.mine(ranking, count)
        priors = batch.priors[:, None].astype(np.float64)
        return boxes.suppress(
            ranking[:, None],
            priors if settings.use_prior_for_nms else self._predicted(batch, image),
            min_score=-math.inf,
            max_overlap=nms.nms_threshold,
            top_k=nms.top_k if nms.HasField("top_k") else -1,
            limit=count,
        )[1]


def _is_outside(corners: Array) -> Array:
    return (corners < 0) | (corners > 1)
