"""The layers that feed a net: from databases, image files, HDF5 files or a script's arrays."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from caffelite.core import context
from caffelite.core.blob import real_array
from caffelite.core.layer import Blobs, Layer, Phase, describe
from caffelite.core.registry import register
from caffelite.core.storage import Array, Shape
from caffelite.data import augmentation
from caffelite.data.augmentation import Augmentation
from caffelite.data.hdf5_source import Hdf5Source
from caffelite.data.image_sources import DatumSource, ImageFileSource
from caffelite.data.order import Batch, Deal, Pending, Source, stored_count
from caffelite.data.prefetch import Prefetcher
from caffelite.data.transform import Transform
from caffelite.data.window_source import WindowSource
from caffelite.errors import DefinitionError, ShapeError, UsageError, located
from caffelite.logs import logger

_MOVED_TO_TRANSFORM = ("scale", "mean_file", "crop_size", "mirror")


class _FeedLayer(Layer):
    """Fills its tops with one batch after another, and can go back to any of them."""

    num_bottoms = 0
    position = 0  # The records that passes have consumed, on all ranks together.
    _batch_size: int
    _shapes: list[Shape]

    def _take_batch_size(self, batch_size: int) -> None:
        if batch_size < 1:
            raise DefinitionError("batch_size must be 1 or more")
        self._batch_size = batch_size

    def _batch(self, deal: Deal) -> Batch:
        raise NotImplementedError

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        for blob, shape in zip(top, self._shapes, strict=False):
            blob.reshape(shape)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        ranks = (context.rank, context.rank_count) if self.phase == Phase.TRAIN else (0, 1)
        deal = Deal(self.position, self._batch_size, self.random_stream.shared_key(), *ranks)
        try:
            batch = self._batch(deal)
        except Exception:
            self.position += deal.round_size  # A faulty batch must not block those after it.
            raise
        self.position += deal.round_size
        if (shapes := [array.shape for array in batch]) != self._shapes:
            self._shapes = shapes
            self.shape_tops(bottom, top)
        for blob, array in zip(top, batch, strict=False):
            if isinstance(array, Pending):
                array.write(blob.overwrite())
            else:
                blob.assign(array)

    def snapshot_state(self) -> dict[str, Array]:
        return {"position": np.array(self.position, np.int64)}

    def restore_state(self, state: dict[str, Array]) -> None:
        self.position = stored_count(state, "position")


class _FileFeedLayer(_FeedLayer):
    """Reads its batches from files, ahead of the net if that takes long."""

    def _open_source(self) -> Source:
        raise NotImplementedError

    def _settings(self) -> Any:
        """The layer's own parameter block."""
        raise NotImplementedError

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self._settings()
        if not settings.source:
            raise DefinitionError("source is missing: it names the data to read")
        self._take_batch_size(settings.batch_size)
        source = self._open_source()
        # As in Caffe, the first record shapes the tops, and every layer's depth is in data_param.
        first = source.batch(Deal(0, 1, self.random_stream.shared_key()))
        self._shapes = [(self._batch_size, *array.shape[1:]) for array in first]
        self._prefetcher = Prefetcher(source, self.param.data_param.prefetch)
        self.position = 0
        logger.info("output data size: %s", ",".join(map(str, self._shapes[0])))

    def _batch(self, deal: Deal) -> Batch:
        return self._prefetcher.batch(deal)

    def _transform(self) -> Transform:
        self._warn_of_ignored(*_MOVED_TO_TRANSFORM)
        training = self.phase == Phase.TRAIN
        return Transform(self.param.transform_param, self.dtype, training=training)

    def _warn_of_ignored(self, *names: str) -> None:
        for name in filter(self._settings().HasField, names):
            logger.warning(
                "%s: %s has no effect here, as in Caffe; move it to transform_param",
                describe(self.param),
                name,
            )


@register("Data")
class DataLayer(_FileFeedLayer):
    """Images (N, C, H, W) and labels (N) from the Datums of an LMDB or a LevelDB, in key order.

    data = (pixel - mean) * scale, augmented, cropped and mirrored as `transform_param` says. The
    label top is optional. With `cursor: SHUFFLING`, each epoch has an order of its own.
    """

    num_tops = (1, 2)
    shapes_depend_on_values = True
    reads_settings: ClassVar[tuple[str, ...]] = (
        "transform_param",
        "data_param.cursor",
        *augmentation.SETTINGS,
    )
    _watches_labels = False

    def _settings(self) -> Any:
        return self.param.data_param

    def _open_source(self) -> Source:
        settings, changes = self.param.data_param, Augmentation(self.param.transform_param)
        self._source = DatumSource(settings, changes, self._transform(), self._forced_color())
        self._watches_labels = 1 in self.scored_tops
        return self._source

    def _forced_color(self) -> bool | None:
        transform = self.param.transform_param
        if transform.force_color and transform.force_gray:
            raise DefinitionError("transform_param has force_color and force_gray; keep one")
        if self.param.data_param.force_encoded_color and not transform.force_color:
            logger.warning(
                "%s: force_encoded_color has no effect, as in Caffe; set force_color in "
                "transform_param",
                describe(self.param),
            )
        return transform.force_color if transform.force_color or transform.force_gray else None

    def _batch(self, deal: Deal) -> Batch:
        batch = super()._batch(deal)
        if self._watches_labels and self._source.unlabelled:
            self._watches_labels = False
            logger.warning(
                "%s: %s has no label, so the loss takes it for class 0. Give each Datum a label, "
                "as in array_to_datum(image, label).",
                *(describe(self.param), self._source.unlabelled),
            )
        return batch


@register("ImageData")
class ImageDataLayer(_FileFeedLayer):
    """Images (N, C, H, W), in BGR order, and labels from a list of lines `path label...`.

    data = (pixel - mean) * scale, after resizing, augmenting, cropping and mirroring. The labels
    are (N) for one number on each line and (N, K) for K of them; their top is optional.
    """

    num_tops = (1, 2)
    shapes_depend_on_values = True
    # `data_param` is for `prefetch`.
    reads_settings = ("transform_param", "data_param", *augmentation.SETTINGS)

    def _settings(self) -> Any:
        return self.param.image_data_param

    def _open_source(self) -> Source:
        settings, transform = self.param.image_data_param, self.param.transform_param
        if transform.force_gray if settings.is_color else transform.force_color:
            logger.warning(
                "%s: force_gray and force_color have no effect here, as in Caffe; set is_color in "
                "image_data_param",
                describe(self.param),
            )
        return ImageFileSource(settings, Augmentation(transform), self._transform())


@register("WindowData")
class WindowDataLayer(_FileFeedLayer):
    """Random windows (N, C, crop_size, crop_size) and labels (N) from R-CNN's window file.

    data = (warped pixel - mean) * scale, and 0 outside the image. The last floor(N * fg_fraction)
    windows have overlap >= fg_threshold; the others have overlap < bg_threshold, and label 0.
    """

    num_tops = 2
    reads_settings = ("transform_param", "data_param")  # The second for `prefetch`.

    def _settings(self) -> Any:
        return self.param.window_data_param

    def _open_source(self) -> Source:
        self._warn_of_ignored("mean_file", "crop_size", "mirror")
        return WindowSource(self.param.window_data_param, self.param.transform_param, self.dtype)


@register("HDF5Data")
class Hdf5DataLayer(_FileFeedLayer):
    """top[i] = the next N rows of the dataset named like that top, from a list of HDF5 files."""

    num_tops = (1, None)
    reads_settings = ("transform_param", "data_param")  # The second for `prefetch`.

    def _settings(self) -> Any:
        return self.param.hdf5_data_param

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        if len(self.param.top) != len(top):
            raise DefinitionError(f"its {len(top)} top(s) need names, which select the datasets")
        super().configure(bottom, top)

    def _open_source(self) -> Source:
        if self.param.transform_param.ListFields():
            raise DefinitionError("HDF5Data applies no transform_param; use a Scale layer after it")
        return Hdf5Source(self.param.hdf5_data_param, self.param.top, self.dtype)


@register("MemoryData")
class MemoryDataLayer(_FeedLayer):
    """data (N, C, H, W) and labels = the next N rows of the arrays given to `set_input_arrays`.

    As in Caffe, the labels are (N) until the first pass and (N, 1, 1, 1) from then on.
    """

    num_tops = 2
    shapes_depend_on_values = True
    _arrays: tuple[Array, ...] = ()
    reads_settings = ("transform_param",)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.memory_data_param
        self._take_batch_size(param.batch_size)
        self._row_shape = param.channels, param.height, param.width
        if 0 in self._row_shape:
            raise DefinitionError(
                f"channels, height and width must be 1 or more, not {self._row_shape}"
            )
        self._shapes = [(param.batch_size, *self._row_shape), (param.batch_size,)]

    def set_arrays(self, data: ArrayLike, labels: ArrayLike) -> None:
        """Feed these rows, from the first on. Arrays are not copied, so later edits count."""
        with located(layer=describe(self.param)):
            data, labels = real_array(data, "data"), real_array(labels, "labels")
            self._check_shapes(data.shape, labels.shape)
        if self._arrays:  # The first arrays carry on from a restored snapshot.
            self.position = 0
        elif self.param.transform_param.ListFields():
            logger.warning(
                "%s: transform_param does not apply to arrays, as in Caffe", describe(self.param)
            )
        self._arrays = data, labels

    def _check_shapes(self, data: Shape, labels: Shape) -> None:
        if data[1:] != self._row_shape:
            raise ShapeError(f"data has shape {data}, but each row must be {self._row_shape}")
        if labels[:1] != data[:1] or math.prod(labels[1:]) != 1:
            raise ShapeError(f"labels has shape {labels}, but {data[0]} rows need one label each")
        if data[0] == 0 or data[0] % self._batch_size:
            raise ShapeError(f"{data[0]} rows are no multiple of batch_size {self._batch_size}")

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        if not self._arrays:
            raise UsageError("it has no data; call net.set_input_arrays(data, labels) first")
        super().forward_cpu(bottom, top)

    def _batch(self, deal: Deal) -> Batch:
        data, labels = self._arrays
        rows = np.array(deal.places()) % len(data)
        return [data[rows], labels[rows].reshape(-1, 1, 1, 1)]
