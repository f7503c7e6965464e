"""Sizes past which input is refused before memory is taken. All lie well above real use."""

import math
from collections.abc import Sequence

from caffelite.errors import LimitError, ShapeError

MAX_PROTOTXT_BYTES = 64 * 2**20
MAX_PROTOTXT_NESTING = 32
MAX_LAYERS = 100_000
MAX_AXES = 32  # Caffe's limit, and numpy 1's.
MAX_BLOB_COUNT = 2**31 - 1  # Caffe's limit, so every blob that we save opens there.
MAX_IMAGE_PIXELS = 2**27
MAX_SAMPLER_TRIALS = 10_000  # Of one batch_sampler for one image; SSD uses 50.
MAX_FILE_BYTES = 2**31 - 1  # Of any file read whole; protobuf's limit for one message.


def require_blob_shape(shape: Sequence[int], what: str = "a blob") -> None:
    """Refuse a shape that no blob can have. `what` names the thing that would have it."""
    if len(shape) > MAX_AXES:
        raise LimitError(f"{what} may have {MAX_AXES} axes, not {len(shape)}")
    if min(shape, default=0) < 0:
        raise ShapeError(f"{what} has a negative dimension in its shape {tuple(shape)}")
    # Zeros are left out: beside one, the other dimensions could overflow an index unnoticed.
    extent = math.prod(filter(None, shape))
    if extent > MAX_BLOB_COUNT:
        raise LimitError(
            f"{what} of shape {tuple(shape)} spans {extent:,} values, "
            f"past the limit of {MAX_BLOB_COUNT:,} that a blob may hold"
        )
