"""Faster R-CNN's region proposals: PVANet's layer, and py-faster-rcnn's Python layer."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from caffelite._kernels import boxes
from caffelite.core.layer import Blobs, Phase
from caffelite.core.registry import register
from caffelite.core.storage import Array, Shape
from caffelite.errors import DataError, DefinitionError, ShapeError
from caffelite.layer_types.forks._common import (
    BoxLayer,
    image_shape,
    require_between,
    require_positive,
)
from caffelite.proto.caffe_pb2 import ProposalParameter


@register("Proposal")
class ProposalLayer(BoxLayer):
    """The best regions that a region proposal network finds in one image. From PVANet.

    For A anchors per cell, the bottoms are scores (1, 2 * A, H, W), of which the second half
    counts; offsets (1, 4 * A, H, W); and the image's height, width and one or two scales.
    The tops are regions (K, 5), with rows (0, x1, y1, x2, y2), and optionally their scores (K,).

    An anchor of size s = x2 - x1 + 1 moves by s * offset[:2], grows by exp(offset[2:]) and is
    clipped to the image. One smaller than `min_size` times the scale gets score 0. The
    `pre_nms_topn` best go through non-maximum suppression until `post_nms_topn` are kept.
    """

    num_bottoms, num_tops = 3, (1, 2)
    shapes_depend_on_values = True
    small_box_score = 0.0
    _score_shape: Shape = ()

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self._adopt(self.param.proposal_param, top)

    def _adopt(self, settings: ProposalParameter, top: Blobs) -> None:
        if not (settings.ratio and settings.scale):
            raise DefinitionError("proposal_param needs at least one ratio and one scale")
        for name in ("feat_stride", "base_size", "pre_nms_topn", "post_nms_topn"):
            require_positive(**{name: getattr(settings, name)})
        require_between(0, math.inf, nms_thresh=settings.nms_thresh)
        self.settings = settings
        self._anchors = _anchors(settings, self._round)
        self.size_tops(top, settings.post_nms_topn)

    @staticmethod
    def _round(value: float) -> float:
        return math.floor(value + 0.5)

    def size_tops(self, top: Blobs, count: int) -> None:
        for blob, row in zip(top, ((5,), self._score_shape), strict=False):
            blob.reshape(count, *row)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        size, count = image_shape(bottom[0], "the scores")[2:], len(self._anchors)
        wanted = (1, 2 * count, *size), (1, 4 * count, *size)
        if (bottom[0].shape, bottom[1].shape) != wanted:
            raise ShapeError(
                f"one image with {count} anchors per cell needs scores {wanted[0]} and offsets "
                f"{wanted[1]}, but the bottoms are {bottom[0].shape} and {bottom[1].shape}"
            )
        if bottom[2].count < 3:
            raise ShapeError(
                f"the third bottom must hold height, width and scale, but has {bottom[2].shape}"
            )

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        settings, info = self.settings, bottom[2].read().ravel()
        if not (np.isfinite(info).all() and info[:2].min() >= 1):
            raise DataError(
                f"the third bottom must hold height, width and scale, not {info.tolist()}"
            )
        scores = bottom[0].read()[0, len(self._anchors) :].transpose(1, 2, 0).reshape(-1, 1)
        regions = self._decode(bottom[1].read()[0])
        np.clip(regions, 0, np.tile(info[1::-1] - 1, 2), out=regions)
        sizes = regions[..., 2:] - regions[..., :2] + 1
        is_large = sizes >= settings.min_size * info[self.scale_indices(len(info))]
        scores = np.where(is_large[..., 0] & is_large[..., 1], scores, self.small_box_score)
        _, kept = boxes.suppress(
            scores,
            regions,
            min_score=-math.inf,
            max_overlap=settings.nms_thresh,
            top_k=settings.pre_nms_topn,
            limit=settings.post_nms_topn,
            pixel=1,
        )
        rows = np.zeros((settings.post_nms_topn if self.like_opencv else len(kept), 6))
        rows[: len(kept), 1:] = np.hstack([regions[kept, 0], scores[kept]])
        self.size_tops(top, len(rows))
        for blob, columns in zip(top, (rows[:, :5], rows[:, 5]), strict=False):
            blob.overwrite()[...] = columns.reshape(blob.shape)

    def _decode(self, offsets: Array) -> Array:
        anchors = self.anchors(*offsets.shape[1:])
        by_anchor = np.ascontiguousarray(offsets.transpose(1, 2, 0), np.float64).reshape(-1, 1, 4)
        return boxes.decode(by_anchor, anchors, None, boxes.Coding.CENTER_SIZE)

    def anchors(self, height: int, width: int) -> Array:
        """Those of all cells, row by row, with x2 and y2 just outside them."""
        across, down = np.meshgrid(np.arange(width), np.arange(height))
        shifts = np.stack([across, down, across, down], axis=-1) * self.settings.feat_stride
        anchors: Array = shifts[:, :, None] + self._anchors
        return anchors.reshape(-1, 4)

    def scale_indices(self, count: int) -> list[int]:
        """Where a third bottom of `count` values has the scales across and down."""
        return [min(3, count - 1), 2]


class PythonProposalLayer(ProposalLayer):
    """Stands in for py-faster-rcnn's `rpn.proposal_layer.ProposalLayer`, with its default settings.

    Unlike Proposal, it drops small boxes, has one image scale, and gives scores (K, 1).
    """

    small_box_score = -math.inf
    _score_shape = (1,)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        given = _parse_numbers(self.param_str)
        if unknown := given.keys() - {"feat_stride", "scales", "ratios"}:
            raise DefinitionError(
                f"param_str has {sorted(unknown)}, which py-faster-rcnn's layer does not. "
                f'Put the module "{self.param.python_param.module}" on PYTHONPATH.'
            )
        stride = given.get("feat_stride", [])
        if len(stride) != 1 or not (stride[0].is_integer() and 1 <= stride[0] < 2**32):
            raise DefinitionError(f"param_str needs a whole feat_stride, but is {self.param_str!r}")
        before, after = (12000, 2000) if self.phase == Phase.TRAIN else (6000, 300)
        settings = ProposalParameter(
            feat_stride=int(stride[0]),
            scale=given.get("scales", (8, 16, 32)),
            ratio=given.get("ratios", (0.5, 1, 2)),
            pre_nms_topn=before,
            post_nms_topn=after,
        )
        self._adopt(settings, top)
        for blob, shape in zip(top, ((1, 5), (1, 1, 1, 1)), strict=False):
            blob.reshape(shape)

    @staticmethod
    def _round(value: float) -> float:
        return round(value)

    def scale_indices(self, count: int) -> list[int]:
        return [2, 2]


def _anchors(settings: ProposalParameter, rounded: Callable[[float], float]) -> Array:
    """The anchors of the first cell, ratio by ratio."""
    for ratio in settings.ratio:
        require_positive(ratio=ratio)
    for scale in settings.scale:
        require_positive(scale=scale)
    widths = [rounded(math.sqrt(settings.base_size**2 / ratio)) for ratio in settings.ratio]
    heights = [rounded(width * ratio) for width, ratio in zip(widths, settings.ratio, strict=True)]
    unscaled = np.array([widths, heights], np.float64).T
    sizes = (unscaled[:, None] * np.array(settings.scale)[:, None]).reshape(-1, 2)
    corners: Array = np.hstack([settings.base_size - sizes, settings.base_size + sizes]) / 2
    return corners


def _parse_numbers(text: str) -> dict[str, Sequence[float]]:
    """A YAML mapping of names to numbers or lists of them, in block or flow style."""
    text = re.sub(r"#.*|!!\S+|^\s*- ", " ", text, flags=re.MULTILINE)
    start, *pairs = re.split(r"""['"]?\b([A-Za-z_]\w*)['"]?\s*:""", text)
    try:
        if start.strip(" \n{"):
            raise ValueError(start)
        return {
            name: [float(word) for word in re.findall(r"[^\s,()\[\]{}]+", value)]
            for name, value in zip(pairs[::2], pairs[1::2], strict=True)
        }
    except ValueError:
        raise DefinitionError(f"param_str must map names to numbers, but is {text!r}") from None
