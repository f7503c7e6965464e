"""Batch normalization."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.epilogue import Affine, Stage
from caffelite.core.fillers import make_param
from caffelite.core.footprint import POINT, Footprint
from caffelite.core.kernel import Site
from caffelite.core.layer import Blobs, Layer, Phase
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError, ShapeError
from caffelite.gpu import batch_norm as gpu
from caffelite.layer_types._axes import around, extent, require_axes
from caffelite.narrow import unweighted as narrow
from caffelite.proto.caffe_pb2 import LayerParameter
from caffelite.simd import batch_norm as simd


@register("BatchNorm")
class BatchNormLayer(Layer):
    """y = (x - mean[c]) / sqrt(variance[c] + eps), for x of shape (N, C, ...) or (N).

    There is no learned scale or shift; follow it with a Scale layer. The three blobs, which
    solvers leave alone, are a sum of means (C), a sum of variances (C) and a weight (1).

    With `use_global_stats`, the default in TEST, the statistics are the sums over the weight.
    Otherwise they are the batch's own, and every forward multiplies the blobs by
    `moving_average_fraction` and adds the mean, the unbiased variance and 1.
    """

    num_bottoms = num_tops = 1
    runs_in_place = True
    backward_reads_top = False  # It keeps a copy itself, so that it can still fuse; see `kept_top`.
    frozen_params = frozenset({0, 1, 2})
    has_vendor_weights = True
    kernels = (gpu.STORED, gpu.BATCH, simd.STORED, simd.BATCH, narrow.AFFINE)

    def __init__(self, param: LayerParameter) -> None:
        super().__init__(param)
        settings = param.batch_norm_param
        self.eps, self.fraction = settings.eps, settings.moving_average_fraction
        chosen = settings.HasField("use_global_stats")
        self.use_global_stats = settings.use_global_stats if chosen else self.phase == Phase.TEST
        self.is_pure = self.use_global_stats

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        if not self.eps >= 0:
            raise DefinitionError(f"eps must not be negative: {self.eps:g}")
        if not 0 <= self.fraction <= 1:
            raise DefinitionError(f"moving_average_fraction must be 0 to 1, not {self.fraction:g}")
        self.channels = extent(bottom[0].shape, 1)[1]
        for size in (self.channels, self.channels, 1):
            make_param(self, (size,), None)
        self.inverse_std = Blob(self.channels, self.dtype)  # Of the last batch, for backward.
        self._kept_top = Blob(dtype=self.dtype)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        require_axes(bottom[0], 1)
        if extent(bottom[0].shape, 1)[1] != self.channels:
            raise ShapeError(
                f"the bottom has shape {bottom[0].shape}, but the statistics are for "
                f"{self.channels} channels"
            )
        top[0].reshape_like(bottom[0])
        self._kept_top.reshape_like(bottom[0])  # It takes no memory until it is written.

    @property
    def kept_top(self) -> Blob | None:
        """Where forward leaves a copy of y for backward, if a later layer overwrites the top."""
        is_needed = self.needs_backward and self.copied_tops and not self.use_global_stats
        return self._kept_top if is_needed else None

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        if not bottom[0].count:
            return
        x = around(bottom[0].read(), 1)
        if self.use_global_stats:
            mean, inverse_std = self.global_statistics()
        else:
            mean = _channel_mean(x)
            variance = _channel_mean(np.square(x - self._column(mean)))
            mean, inverse_std = self.learn(mean, variance, x.size // self.channels)
        y = np.subtract(x, self._column(mean), out=around(top[0].overwrite(), 1))
        y *= self._column(inverse_std)
        if self.kept_top:
            around(self.kept_top.overwrite(), 1)[...] = y

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if not (propagate_down[0] and bottom[0].count):
            return
        dy = around(top[0].read_diff(), 1)
        if self.use_global_stats:
            dx = dy * self._column(self.global_statistics()[1])
        else:
            y = around((self.kept_top or top[0]).read(), 1)
            dx = dy - self._column(_channel_mean(dy)) - y * self._column(_channel_mean(dy * y))
            dx *= self._column(self.inverse_std.read())
        around(bottom[0].overwrite_diff(), 1)[...] = dx

    def global_statistics(self) -> tuple[Array, Array]:
        """The stored mean, and 1 / sqrt(variance + eps), in float64."""
        means, variances, weight = (blob.read().astype(np.float64) for blob in self.blobs)
        share = 1 / weight[0] if weight[0] else 0.0
        return means * share, 1 / np.sqrt(variances * share + self.eps)

    def learn(self, mean: Array, variance: Array, samples: int) -> tuple[Array, Array]:
        """Like `global_statistics` for a batch, which is added to the stored sums."""
        unbiased = variance * samples / max(samples - 1, 1)
        for blob, term in zip(self.blobs, (mean, unbiased, np.ones(1, mean.dtype)), strict=True):
            sums = blob.modify()
            sums[...] = self.fraction * sums + term
        self.inverse_std.overwrite()[...] = 1 / np.sqrt(variance + self.eps)
        return mean, self.inverse_std.read()

    def _column(self, per_channel: Array) -> Array:
        return per_channel.astype(self.dtype)[:, None]

    def as_stage(self, bottom: Blobs, top: Blobs, index: int) -> Stage | None:
        return self.stage if self.use_global_stats and len(bottom[0].shape) > 1 else None

    @property
    def stage(self) -> Affine:
        return Affine(tuple(self.blobs), self.coefficients)

    def coefficients(self) -> tuple[Array, Array]:
        """The global statistics as y = scale * x + shift."""
        mean, inverse_std = self.global_statistics()
        return inverse_std, -mean * inverse_std

    def normalizes_batch_with(self, site: Site[Layer]) -> bool:
        """Whether a kernel can take the batch's statistics and apply this site's epilogue.

        Only the normalized values are kept, so only a first stage can be one that learns.
        """
        epilogue, has_channels = site.epilogue, len(site.top[0].shape) > 1
        fits = has_channels and not any(affine.learned for affine in epilogue.affines[1:])
        return not self.use_global_stats and (fits or not epilogue)

    def can_run_backward_through(self, site: Site[Layer]) -> bool:
        """The kernels can also undo an epilogue of at most a Scale that learns, and a ReLU."""
        epilogue, activation = site.epilogue, site.epilogue.activation
        fits = (
            self.kept_top is not None
            and not (epilogue.residual or epilogue.into)
            and len(epilogue.affines) == bool(epilogue.first_learned)
            and not (activation and isinstance(activation.slope, Blob))
        )
        return site.propagate_down[0] and (fits or not epilogue)

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        return POINT


def _channel_mean(values: Array) -> Array:
    mean: Array = values.mean(axis=(0, 2), dtype=np.float64)
    return mean
