"""What loss layers have in common."""

from __future__ import annotations

from dataclasses import dataclass

from caffelite.core.blob import Blob
from caffelite.core.layer import BlobCount, Blobs, Layer, Phase, describe
from caffelite.errors import DefinitionError, ShapeError
from caffelite.logs import logger
from caffelite.proto.caffe_pb2 import LossParameter


class LossLayer(Layer):
    """Its first top is a scalar. The top's data is unweighted, and its diff holds the weight."""

    num_bottoms: BlobCount = 2
    num_tops: BlobCount = 1
    is_loss = True
    backward_reads_top = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        stated = self.param.loss_weight
        top[0].overwrite_diff().fill(stated[0] if stated else self.default_loss_weight)
        if not (stated or self.default_loss_weight) and self.phase == Phase.TRAIN:
            logger.warning(
                "%s has no loss_weight, which in its fork means 0. So it trains nothing.",
                describe(self.param),
            )

    def allows_force_backward(self, bottom_index: int) -> bool:
        return bottom_index == 0

    @property
    def ignore_label(self) -> int | None:
        settings = self.param.loss_param
        return settings.ignore_label if settings.HasField("ignore_label") else None


def loss_weight(top: Blobs) -> float:
    return float(top[0].read_diff())


def batch_size(blob: Blob) -> int:
    """The divisor of a mean over the batch, which is 1 for an empty one."""
    return max(blob.shape[0], 1) if blob.shape else 1


def require_paired(first: Blob, second: Blob) -> None:
    """The two blobs must match element for element; their axes after the first may differ."""
    if first.shape[:1] != second.shape[:1] or first.count != second.count:
        raise ShapeError(
            f"the bottoms have shapes {first.shape} and {second.shape}, but need the same batch "
            "size and the same number of values"
        )


@dataclass(frozen=True)
class Normalization:
    """What a sum of losses is divided by."""

    mode: int
    fixed: float  # For PRE_FIXED, which comes from R-FCN's fork.

    @classmethod
    def from_param(cls, param: LossParameter, default: int = LossParameter.VALID) -> Normalization:
        mode = default
        if param.HasField("normalization"):
            mode = param.normalization
        elif param.HasField("normalize"):
            mode = LossParameter.VALID if param.normalize else LossParameter.BATCH_SIZE
        if not param.pre_fixed_normalizer > 0:
            raise DefinitionError(
                f"pre_fixed_normalizer must be positive, not {param.pre_fixed_normalizer:g}"
            )
        return cls(mode, param.pre_fixed_normalizer)

    def divisor(self, batch: int, positions: int, counted: int) -> float:
        """Never below 1, so a batch whose labels are all ignored has loss 0."""
        by_mode: dict[int, float] = {
            LossParameter.FULL: positions,
            LossParameter.VALID: counted,
            LossParameter.BATCH_SIZE: batch,
            LossParameter.NONE: 1,
            LossParameter.PRE_FIXED: self.fixed,
        }
        return max(float(by_mode[self.mode]), 1.0)

    def fixed_divisor(self, batch: int, positions: int, *, ignores: bool) -> float | None:
        """The divisor, or None if it takes counting the labels that are not ignored."""
        if ignores and self.mode == LossParameter.VALID:
            return None
        return self.divisor(batch, positions, positions)
