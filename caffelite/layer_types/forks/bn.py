"""Batch normalization with its scale and shift built in: two kinds of BN, and NVCaffe's."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.epilogue import Affine
from caffelite.core.fillers import make_param
from caffelite.core.footprint import POINT, Footprint
from caffelite.core.layer import BlobCount, Blobs, Layer, Phase
from caffelite.core.registry import register, register_variant
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError
from caffelite.layer_types._axes import around
from caffelite.layer_types.forks._common import channel_count, require_between
from caffelite.narrow import unweighted as narrow
from caffelite.proto.caffe_pb2 import BNParameter, LayerParameter
from caffelite.simd import batch_norm as simd

_SEGNET_FIELDS = {"bn_mode", "scale_filler", "shift_filler"}
_PSPNET_FIELDS = {"slope_filler", "bias_filler", "frozen", "momentum", "eps"}


@register("BN")
def bn_layer(param: LayerParameter) -> Layer:
    """y = scale[c] * (x - mean[c]) / sqrt(variance[c] + eps) + shift[c]. Blobs are (1, C, 1, 1).

    SegNet's kind is marked by `bn_mode`, `scale_filler` or `shift_filler`, and has the blobs
    scale and shift. LEARN uses the batch's statistics in both phases, and can give them as second
    and third tops; INFERENCE computes scale * x + shift.

    PSPNet's kind has the blobs slope, bias, mean and variance. In TRAIN, unless `frozen`, it uses
    the batch's statistics and sets stored = `momentum` * stored + (1 - `momentum`) * batch.
    A `frozen` layer learns nothing.
    """
    given = {field.name for field, _ in param.bn_param.ListFields()}
    if given & _SEGNET_FIELDS and given & _PSPNET_FIELDS:
        raise DefinitionError(
            f"bn_param mixes SegNet's {sorted(given & _SEGNET_FIELDS)} "
            f"with PSPNet's {sorted(given & _PSPNET_FIELDS)}"
        )
    if given & _SEGNET_FIELDS or len(param.top) > 1:
        return SegNetBNLayer(param)
    return FrozenBNLayer(param) if param.bn_param.frozen else PSPNetBNLayer(param)


class BNLayer(Layer):
    """What the kinds share. Statistics are float64 arrays of shape (C,)."""

    has_vendor_weights = True
    num_bottoms = 1
    num_tops: BlobCount = 1
    runs_in_place = True
    backward_reads_top = False
    uses_batch: bool
    eps: float
    scale_and_shift_indices = 0, 1
    kernels = (simd.BN_STORED, simd.BN_BATCH, narrow.AFFINE)

    def stored_statistics(self) -> tuple[Array, Array]:
        """The mean and the variance, for a layer that does not use the batch's."""
        raise NotImplementedError

    def record(self, mean: Array, variance: Array, top: Blobs) -> None:
        """Do whatever this kind does with a batch's statistics."""

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        # Of the last forward, for backward. They take no memory until they are written.
        self.normalized = Blob(dtype=self.dtype)
        self.inverse_std = Blob(channel_count(bottom[0]), self.dtype)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        channel_count(bottom[0], self.blobs)
        for blob in (top[0], self.normalized):
            blob.reshape_like(bottom[0])
        for blob in top[1:]:
            blob.reshape_like(self.blobs[0])

    @property
    def keeps_normalized(self) -> bool:
        return self.needs_backward and (self.uses_batch or self.learning[0])

    @property
    def learning(self) -> list[bool]:
        """Whether the scale and the shift need gradients."""
        return list(map(self.learns, self.scale_and_shift_indices))

    @property
    def scale_and_shift_blobs(self) -> tuple[Blob, ...]:
        return tuple(self.blobs[index] for index in self.scale_and_shift_indices)

    def _vector(self, index: int) -> Array:
        return self.blobs[index].read().astype(np.float64).ravel()

    def _column(self, per_channel: Array) -> Array:
        return per_channel.astype(self.dtype)[:, None]

    def _stored(self) -> tuple[Array, Array]:
        """The stored mean, and 1 / sqrt(variance + eps)."""
        mean, variance = self.stored_statistics()
        return mean, 1 / np.sqrt(variance + self.eps)

    def learn(self, top: Blobs, mean: Array, variance: Array, samples: int) -> tuple[Array, Array]:
        """Like `_stored`, for a batch."""
        if samples:
            self.record(mean, variance, top)
        self.inverse_std.overwrite()[...] = 1 / np.sqrt(variance + self.eps)
        return mean, self.inverse_std.read()

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x = around(bottom[0].read(), 1)
        if self.uses_batch:
            samples = x.shape[0] * x.shape[2]
            mean = _channel_sum(x) / samples
            variance = _channel_sum(np.square(x - self._column(mean))) / samples
            mean, inverse_std = self.learn(top, mean, variance, samples)
        else:
            mean, inverse_std = self._stored()
        z = (x - self._column(mean)) * self._column(inverse_std)
        if self.keeps_normalized:
            around(self.normalized.overwrite(), 1)[...] = z
        scale, shift = map(self._column, self.scale_and_shift())
        around(top[0].overwrite(), 1)[...] = scale * z + shift

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        dy, z = around(top[0].read_diff(), 1), around(self.normalized.read(), 1)
        sums = _channel_sum(dy * z), _channel_sum(dy)
        for index, total in zip(self.scale_and_shift_indices, sums, strict=True):
            if self.learns(index):
                self.blobs[index].modify_diff().ravel()[...] += total
        if not propagate_down[0]:
            return
        if self.uses_batch:
            along, level = (self._column(total / (z.shape[0] * z.shape[2])) for total in sums)
            dy = dy - level - z * along
        inverse_std = self.inverse_std.read() if self.uses_batch else self._stored()[1]
        factor = self._column(self.scale_and_shift()[0] * inverse_std)
        np.multiply(dy, factor, out=around(bottom[0].overwrite_diff(), 1))

    def scale_and_shift(self) -> tuple[Array, Array]:
        scale, shift = map(self._vector, self.scale_and_shift_indices)
        return scale, shift

    def coefficients(self) -> tuple[Array, Array]:
        """The layer as y = scale * x + shift, if it does not use the batch's statistics."""
        (mean, inverse_std), (scale, shift) = self._stored(), self.scale_and_shift()
        return scale * inverse_std, shift - mean * scale * inverse_std

    def as_stage(self, bottom: Blobs, top: Blobs, index: int) -> Affine | None:
        return None if self.uses_batch or self.keeps_normalized else self.stage

    @property
    def stage(self) -> Affine:
        return Affine(tuple(self.blobs), self.coefficients)

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        return POINT


class SegNetBNLayer(BNLayer):
    def __init__(self, param: LayerParameter) -> None:
        super().__init__(param)
        self.uses_batch = param.bn_param.bn_mode == BNParameter.LEARN
        self.is_pure = not self.uses_batch
        self.eps = 1e-9 if self.uses_batch else 0
        self.num_tops = (1, 3) if self.uses_batch else 1

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        super().configure(bottom, top)
        for filler in (self.param.bn_param.scale_filler, self.param.bn_param.shift_filler):
            make_param(self, (1, channel_count(bottom[0]), 1, 1), filler)

    def stored_statistics(self) -> tuple[Array, Array]:
        return np.zeros(self.blobs[0].count), np.ones(self.blobs[0].count)

    def record(self, mean: Array, variance: Array, top: Blobs) -> None:
        for blob, values in zip(top[1:], (mean, variance), strict=False):
            blob.overwrite()[0, :, 0, 0] = values


class PSPNetBNLayer(BNLayer):
    frozen_params = frozenset({2, 3})

    def __init__(self, param: LayerParameter) -> None:
        super().__init__(param)
        self.uses_batch = self.phase == Phase.TRAIN and not param.bn_param.frozen
        self.is_pure = not self.uses_batch

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        super().configure(bottom, top)
        settings, shape = self.param.bn_param, (1, channel_count(bottom[0]), 1, 1)
        self.eps = settings.eps
        require_between(0, math.inf, eps=self.eps)
        require_between(0, 1, momentum=settings.momentum)
        make_param(self, shape, settings.slope_filler)
        make_param(self, shape, settings.bias_filler)
        make_param(self, shape, None)
        make_param(self, shape, None, default=1 if settings.frozen else 0)

    def stored_statistics(self) -> tuple[Array, Array]:
        return self._vector(2), self._vector(3)

    def record(self, mean: Array, variance: Array, top: Blobs) -> None:
        _blend(self.blobs[2:], (mean, variance), self.param.bn_param.momentum)


class FrozenBNLayer(PSPNetBNLayer):
    frozen_params = frozenset(range(4))

    def learns(self, param_index: int) -> bool:
        return False


def _has_scale_and_bias(param: LayerParameter) -> bool:
    settings = param.batch_norm_param
    return settings.scale_bias or any(map(settings.HasField, ("scale_filler", "bias_filler")))


@register_variant("BatchNorm", "NVCaffe", _has_scale_and_bias)
class ScaledBatchNormLayer(BNLayer):
    """BatchNorm and Scale in one layer. It has `scale_bias`, `scale_filler` or `bias_filler`.

    The blobs are mean (C), variance (C), one unused value, scale (C) and bias (C). Without
    `use_global_stats` it uses the batch's statistics. With f = `moving_average_fraction`, it then
    sets stored = f * stored + (1 - f) * batch. The first batch replaces statistics that are all 0.
    """

    frozen_params = frozenset({0, 1, 2})
    scale_and_shift_indices = 3, 4
    reads_settings = tuple(
        f"batch_norm_param.{name}" for name in ("scale_bias", "scale_filler", "bias_filler")
    )

    def __init__(self, param: LayerParameter) -> None:
        super().__init__(param)
        self.settings = settings = param.batch_norm_param
        stated = settings.HasField("use_global_stats")
        self.is_pure = settings.use_global_stats if stated else self.phase == Phase.TEST
        self.uses_batch, self.eps = not self.is_pure, settings.eps

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        super().configure(bottom, top)
        settings, shape = self.settings, (channel_count(bottom[0]),)
        require_between(0, math.inf, eps=self.eps)
        require_between(0, 1, moving_average_fraction=settings.moving_average_fraction)
        make_param(self, shape, None)
        make_param(self, shape, None)
        make_param(self, (1,), None, default=1)
        scale_filler = settings.scale_filler if settings.HasField("scale_filler") else None
        make_param(self, shape, scale_filler, default=1)
        make_param(self, shape, settings.bias_filler)

    def stored_statistics(self) -> tuple[Array, Array]:
        return self._vector(0), self._vector(1)

    def record(self, mean: Array, variance: Array, top: Blobs) -> None:
        has_history = any(blob.read().any() for blob in self.blobs[:2])
        _blend(
            self.blobs[:2], (mean, variance), self.settings.moving_average_fraction * has_history
        )


def _blend(stored: Blobs, batch: Sequence[Array], kept_share: float) -> None:
    for blob, values in zip(stored, batch, strict=True):
        old = blob.modify().ravel()
        old[...] = kept_share * old + (1 - kept_share) * values


def _channel_sum(values: Array) -> Array:
    total: Array = values.sum(axis=(0, 2), dtype=np.float64)
    return total
