"""Random views of a picture with boxes: `expand_param`, `batch_sampler` and `emit_constraint`.

Boxes and windows are (x1, y1, x2, y2), as fractions of the picture that they lie in.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from caffelite._kernels import boxes
from caffelite.core.storage import Array
from caffelite.data.augmentation.common import LARGE, require_rising
from caffelite.data.augmentation.resizing import WHOLE
from caffelite.formats.image_decoding import check_pixel_count
from caffelite.limits import MAX_SAMPLER_TRIALS
from caffelite.proto.caffe_pb2 import BatchSampler, EmitConstraint, ExpansionParameter

_MAX_EXPANSION = 1000


class Region(NamedTuple):
    """Whole pixels, counted from a picture's corner. It may reach beyond the picture."""

    top: int
    left: int
    height: int
    width: int

    def as_window(self, height: int, width: int) -> Array:
        """In a picture of this size."""
        corners = self.left, self.top, self.left + self.width, self.top + self.height
        window: Array = np.array(corners, float) / np.array([width, height] * 2)
        return window

    def part(self, window: Array) -> Region:
        """Offset and size are truncated, but at least one pixel is left."""
        x1, y1, x2, y2 = window.tolist()
        top, height = int(y1 * self.height), max(int((y2 - y1) * self.height), 1)
        left, width = int(x1 * self.width), max(int((x2 - x1) * self.width), 1)
        return Region(self.top + top, self.left + left, height, width)


class Expansion:
    def __init__(self, param: ExpansionParameter) -> None:
        require_rising(0, 1, param, "prob")
        require_rising(1, _MAX_EXPANSION, param, "max_expand_ratio")
        self._param = param

    def canvas(self, height: int, width: int, generator: np.random.Generator) -> Region:
        """Around a picture of this size."""
        if self._param.max_expand_ratio == 1 or generator.random() >= self._param.prob:
            return Region(0, 0, height, width)
        ratio = generator.uniform(1, self._param.max_expand_ratio)
        high, wide = int(height * ratio), int(width * ratio)
        check_pixel_count(high, wide, "expanded image")
        top, left = (generator.random(2) * (high - height, wide - width)).astype(int).tolist()
        return Region(-top, -left, high, wide)


def _object_coverage(windows: Array, truths: Array) -> Array:
    return boxes.intersections(windows, truths) / boxes.areas(truths)


def _sample_coverage(windows: Array, truths: Array) -> Array:
    return _object_coverage(truths, windows).T


# In the order in which they count: only the first that a constraint names does.
_MEASURES: dict[str, Callable[[Array, Array], Array]] = {
    "jaccard_overlap": boxes.overlaps,
    "sample_coverage": _sample_coverage,
    "object_coverage": _object_coverage,
}


class _Sampler:
    def __init__(self, param: BatchSampler) -> None:
        require_rising(1 / LARGE, 1, param.sampler, "min_scale", "max_scale")
        require_rising(1 / LARGE, LARGE, param.sampler, "min_aspect_ratio", "max_aspect_ratio")
        require_rising(0, MAX_SAMPLER_TRIALS, param, "max_trials")
        shape, self._trials = param.sampler, param.max_trials
        self._least = np.array([[shape.min_scale], [shape.min_aspect_ratio]])
        self._spans = np.array([[shape.max_scale], [shape.max_aspect_ratio]]) - self._least
        self._most_hits = param.max_sample if param.HasField("max_sample") else None
        limits = {field.name: value for field, value in param.sample_constraint.ListFields()}
        self._constraints = [
            (measure, limits.get(f"min_{name}", -np.inf), limits.get(f"max_{name}", np.inf))
            for name, measure in _MEASURES.items()
            if limits.keys() & {f"min_{name}", f"max_{name}"}
        ][:1]

    def hits(self, truths: Array, generator: np.random.Generator) -> Array:
        """All trials are drawn at once; the first hits among them are those of a loop."""
        draws = generator.random((4, self._trials))
        scale, ratio = self._least + draws[:2] * self._spans
        root = np.sqrt(ratio).clip(scale, 1 / scale)
        sizes = np.minimum([scale * root, scale / root], 1)
        corners = draws[2:] * (1 - sizes)
        windows = np.vstack([corners, corners + sizes]).T
        for measure, least, most in self._constraints:
            values = measure(windows, truths)
            windows = windows[((values >= least) & (values <= most)).any(1)]
        return windows[: self._most_hits]


class Samplers:
    def __init__(self, params: Sequence[BatchSampler]) -> None:
        self._samplers = [_Sampler(param) for param in params if param.use_original_image]

    def window(self, truths: Array, generator: np.random.Generator) -> Array:
        """One of all samplers' hits, or else the whole picture. The truths must have an area."""
        hits = [hit for sampler in self._samplers for hit in sampler.hits(truths, generator)]
        return hits[generator.integers(len(hits))] if hits else WHOLE


class Cutter:
    """Moves boxes into a window, and says which of them stay."""

    def __init__(self, constraint: EmitConstraint | None) -> None:
        if constraint is not None:
            require_rising(0, 1, constraint, "emit_overlap")
        self._constraint = constraint

    def cut(self, truths: Array, window: Array) -> tuple[Array, Array]:
        moved = boxes.within(truths, window)
        clipped = moved.clip(0, 1)
        areas, constraint = boxes.areas(clipped), self._constraint
        stays = areas > 0
        if constraint is not None and constraint.emit_type == EmitConstraint.CENTER:
            stays &= (abs(moved[:, :2] + moved[:, 2:] - 1) <= 1).all(1)
        elif constraint is not None:
            stays &= areas > constraint.emit_overlap * boxes.areas(moved)
        return clipped, stays
