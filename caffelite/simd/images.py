"""Views of a step's buffers as the (N, H, W, C) images that the kernels take."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from caffelite.core.blob import Blob
from caffelite.core.storage import HOST, Array, Form

_LEAST_PLANE = 16  # Smaller ones would not fill a vector.


def as_image(array: Array) -> Array:
    """A channels-last array of any rank, or some of its channels. A 1-D blob has one channel."""
    if array.ndim == 4:
        return array
    return array.reshape(len(array), 1, -1, array.shape[-1] if array.ndim > 1 else 1)


def as_row(array: Array) -> Array:
    """A contiguous array as one long pixel, which fills every vector whatever the channel count."""
    return array.reshape(1, 1, 1, -1)


@dataclass(frozen=True)
class Layout:
    """How a step sees all its blobs, which have one shape."""

    form: Form
    view: Callable[[Array], Array]

    def __call__(self, access: Callable[[Blob, Form], Array], blob: Blob) -> Array:
        """`access` is a method of the step, such as `step.read`."""
        return self.view(access(blob, self.form))

    def optional(self, access: Callable[[Blob, Form], Array], blob: Blob | None) -> Array | None:
        return self(access, blob) if blob else None


IMAGES = Layout(Form.CHANNELS_LAST, as_image)


def layout_at_hand(*blobs: Blob) -> Layout:
    """For work in which channels play no part: whichever form spares a conversion."""
    return Layout(max(blob.form for blob in blobs), as_row)


def has_planes_at_hand(blob: Blob) -> bool:
    """Whether to work in Caffe's layout, for a step whose results are the same in both."""
    return blob.data_storage.holds(HOST) and math.prod(blob.shape[2:]) >= _LEAST_PLANE
