"""A net's choice of a lower precision, and what its kernels need in order to be bound."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from caffelite._kernels.narrow import Variant, variant_names
from caffelite.core.blob import Blob
from caffelite.core.kernel import Site
from caffelite.core.layer import Layer
from caffelite.core.step import Step
from caffelite.core.storage import Form, Shape, Storage
from caffelite.narrow.encoding import Encoding, Range, Tensor
from caffelite.simd.images import as_image

if TYPE_CHECKING:
    from caffelite.narrow.filters import RoundedFilters

NAMES = ("float32", "bfloat16", "int8")


@dataclass(frozen=True)
class Precision:
    """It lasts until the next `set_precision`, and so do the filters that it has rounded."""

    name: str
    ranges: Mapping[Layer, Sequence[Range | None]] = field(default_factory=dict)  # Per bottom.
    float32_layers: frozenset[Layer] = frozenset()
    filters: dict[object, RoundedFilters] = field(default_factory=dict)

    def variant(self) -> Variant | None:
        """The fastest kernels that this CPU has for it."""
        names = [name for name in variant_names() if name.startswith(self.name)]
        return Variant(names[-1]) if names else None


class Narrowing:
    """One program's use of a precision: its kernels, and the encodings of its values."""

    def __init__(self, precision: Precision, variant: Variant) -> None:
        self.variant, self.filters, self.name = variant, precision.filters, precision.name
        self.dtype = np.dtype(variant.format)
        self.widened: dict[Layer, int] = {}  # See `cost.pays`.
        self._ranges: dict[tuple[Storage, Shape], Range] = {}

    def set_range(self, blob: Blob, found: Range) -> None:
        if found.fits(blob.shape[1]):
            self._ranges[blob.data_storage, blob.shape] = found

    def can_encode(self, blob: Blob) -> bool:
        is_known = self.name == "bfloat16" or (blob.data_storage, blob.shape) in self._ranges
        return is_known and len(blob.shape) > 1

    def encoding(self, blob: Blob) -> Encoding:
        """Of the blob's narrow elements, whether they are stored or only rounded on the way."""
        if self.name == "bfloat16":
            return Encoding.plain(blob.shape[1])
        return Encoding.of_bytes(self._ranges[blob.data_storage, blob.shape], blob.shape[1])

    def read(self, step: Step, blob: Blob) -> Tensor:
        return self._tensor(step.read(blob, Form.CHANNELS_LAST), blob)

    def write(self, step: Step, site: Site[Any]) -> Tensor:
        """The site's top, or its channels in the top of a Concat."""
        (top,), into = site.top, site.epilogue.into
        whole = into.blob if into else top
        tensor = self._tensor(step.overwrite(whole, Form.CHANNELS_LAST), whole)
        return tensor.part(into.offset, top.shape[1]) if into else tensor

    def _tensor(self, array: Any, blob: Blob) -> Tensor:
        is_narrow = array.dtype == self.dtype
        encoding = self.encoding(blob) if is_narrow else Encoding.plain(blob.shape[1])
        return Tensor(as_image(array), encoding)


def narrowing_of(site: Site[Any]) -> Narrowing:
    if site.narrowing is None:
        raise TypeError("a narrow kernel is bound only in a program with a lower precision")
    return site.narrowing
