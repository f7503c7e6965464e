"""The data layers for segmentation and edges. Three forks have one each, for the same lists."""

from __future__ import annotations

import math
from typing import Any

from caffelite.core.layer import Phase
from caffelite.core.registry import register
from caffelite.data.label_map_source import LabelMapSource, Recipe, Size
from caffelite.data.lists import read_image_list
from caffelite.data.order import Source
from caffelite.data.pair_lists import Pair, read_pair_list
from caffelite.data.transform import Mean
from caffelite.errors import DataError, DefinitionError
from caffelite.formats.label_maps import decode_edges
from caffelite.layer_types.data import _FileFeedLayer
from caffelite.layer_types.forks._common import require_positive
from caffelite.proto.caffe_pb2 import ImageDataParameter


class _LabelMapLayer(_FileFeedLayer):
    num_tops: int | tuple[int, int] = 2
    shapes_depend_on_values = True

    def _settings(self) -> Any:
        return self.param.image_data_param

    def _recipe(self, **steps: Any) -> Recipe:
        transform = self.param.transform_param
        if not math.isfinite(transform.scale):
            raise DefinitionError(f"scale must be a finite number, not {transform.scale}")
        new_size = _size(self._settings(), "new")
        return Recipe(Mean(transform, self.dtype), transform.scale, new_size=new_size, **steps)

    def _transform_steps(self) -> dict[str, Any]:
        """The crop and the mirror of `transform_param`."""
        self._warn_of_ignored("scale", "mean_file", "crop_size", "mirror")
        transform = self.param.transform_param
        crop = _size(transform, "crop")
        if crop and transform.crop_size:
            raise DefinitionError("give crop_size, or crop_height and crop_width, but not both")
        return {
            "crop": (transform.crop_size,) * 2 if transform.crop_size else crop,
            "crops_at_random": self.phase == Phase.TRAIN,
            "mirror": transform.mirror,
        }

    def _source_of_pairs(self, recipe: Recipe) -> Source:
        settings = self._settings()
        pairs = read_pair_list(settings.source, settings.root_folder, "label map")
        return LabelMapSource(pairs, settings, recipe, self.dtype)


@register("ImageSegData")
class ImageSegDataLayer(_LabelMapLayer):
    """DeepLab's images (N, C, H, W), labels (N, 1, H, W) and sizes (N, 1, 1, 2), from a list.

    The last two tops are optional. With `label_type: PIXEL`, a line is `image label_map`. With
    IMAGE, the default, it is `image number`, and that number fills the labels. With NONE it is
    `image`, and `ignore_label` fills them. See [label maps](data.md#label-maps).

    Both are resized to `new_height` x `new_width`, and then by one of `scale_factors`. If smaller
    than the crop, they are padded below and to the right, with the mean and `ignore_label`. The
    crop is random in TRAIN and central in TEST. A size is the image's before the factor, but at
    most the crop's.
    """

    num_tops = (1, 3)
    reads_settings = (
        *("image_data_param", "image_data_param.ignore_label", "image_data_param.label_type"),
        *("transform_param", "transform_param.scale_factors", "data_param"),
        *("transform_param.crop_height", "transform_param.crop_width"),
    )

    def _open_source(self) -> Source:
        settings, factors = self.param.image_data_param, self.param.transform_param.scale_factors
        for factor in factors:
            require_positive(scale_factors=factor)
        recipe = self._recipe(
            factors=list(factors), pad_label=settings.ignore_label, **self._transform_steps()
        )
        if settings.label_type == ImageDataParameter.PIXEL:
            return self._source_of_pairs(recipe)
        pairs, fills = _images_and_fills(settings)
        return LabelMapSource(pairs, settings, recipe, self.dtype, fills)


@register("DenseImageData")
class DenseImageDataLayer(_LabelMapLayer):
    """SegNet's images (N, C, H, W) and labels (N, 1, H, W), from lines `image label_map`.

    Both are resized to `new_height` x `new_width`. The block's own `crop_height`, `crop_width` and
    `mirror` act at random in both phases; `transform_param` gives only the mean and the scale.
    ENet's `label_divide_factor` makes the labels that many times smaller. See
    [label maps](data.md#label-maps).
    """

    reads_settings = ("dense_image_data_param.label_divide_factor", "transform_param", "data_param")

    def _settings(self) -> Any:
        return self.param.dense_image_data_param

    def _open_source(self) -> Source:
        settings, transform = self._settings(), self.param.transform_param
        if transform.mirror or transform.crop_size:
            raise DefinitionError(
                "transform_param may not have mirror or crop_size here. Put mirror, crop_height "
                "and crop_width in dense_image_data_param."
            )
        require_positive(label_divide_factor=settings.label_divide_factor)
        self._warn_of_ignored("mean_file")
        recipe = self._recipe(
            crop=_size(settings, "crop"),
            label_stride=settings.label_divide_factor,
            mirror=settings.mirror,
            mean_fits_crop=True,
        )
        return self._source_of_pairs(recipe)


@register("ImageLabelmapData")
class ImageLabelmapDataLayer(_LabelMapLayer):
    """HED's images (N, C, H, W) and edges (N, 1, H, W), from lines `image edge_map`.

    An edge is 1 where the map's grey is 128 or more, and 0 elsewhere. Both are resized to
    `new_height` x `new_width`, and cropped and mirrored as `transform_param` says. This layer
    selects the fork `hed`. See [label maps](data.md#label-maps).
    """

    reads_settings = ("image_data_param", "transform_param", "data_param")

    def _open_source(self) -> Source:
        return self._source_of_pairs(self._recipe(decode=decode_edges, **self._transform_steps()))


def _size(settings: Any, prefix: str) -> Size | None:
    height, width = getattr(settings, f"{prefix}_height"), getattr(settings, f"{prefix}_width")
    if bool(height) != bool(width):
        raise DefinitionError(
            f"{prefix}_height is {height} and {prefix}_width is {width}; set both, or neither"
        )
    return (height, width) if height else None


def _images_and_fills(settings: ImageDataParameter) -> tuple[list[Pair], list[float]]:
    """No label maps are read, though the lists of DeepLab's test nets may name them."""
    if settings.label_type == ImageDataParameter.NONE:
        pairs = read_pair_list(settings.source, settings.root_folder, "label map", optional=True)
        return pairs, [settings.ignore_label] * len(pairs)
    try:
        listed = read_image_list(settings.source, settings.root_folder)
    except DataError as error:
        error.args = (f"{error.args[0]} For a list with label maps, set label_type: PIXEL.",)
        raise
    pairs = [Pair(path, "", listed.place(index)) for index, path in enumerate(listed.paths)]
    return pairs, listed.labels[:, 0].tolist()
