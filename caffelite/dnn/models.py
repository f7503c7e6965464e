"""OpenCV's Model classes: a net together with its preprocessing, and the reading of its output."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from caffelite.core.storage import Array
from caffelite.dnn.images import as_image, blobFromImage
from caffelite.dnn.net import Net
from caffelite.dnn.opencv import methods_raise_cv2_error, opencvs_own, raises_cv2_error
from caffelite.dnn.reading import Request, readNet
from caffelite.errors import ShapeError, UsageError

_Self = TypeVar("_Self", bound="Model")

_IM_INFO = "im_info"  # The second input of Faster R-CNN and R-FCN: height, width and scale.
_IM_INFO_SCALE = 1.6  # OpenCV's choice, whatever the image.


def is_caffe_model(model: Any = None, config: Any = None, *_: Any, **named: Any) -> bool:
    """Whether these arguments of a Model's constructor are for caffelite."""
    source = named.get("network", model)
    if source is None or hasattr(source, "setInput"):
        return isinstance(source, Net)
    return not Request(source, config, "").is_for_opencv()


@methods_raise_cv2_error
class Model:
    """`Model(network)`, or `Model(model, config)` with the files that `readNet` takes.

    For another framework's model, the result is OpenCV's object. Setters return the model.
    """

    @raises_cv2_error
    def __new__(cls, *arguments: Any, **named: Any) -> Any:
        if cls.__module__ != __name__ or is_caffe_model(*arguments, **named):
            return super().__new__(cls)
        return opencvs_own(cls.__name__, "a model that is not Caffe's")(*arguments, **named)

    def __init__(
        self, model: Any = None, config: Any = None, *, network: Net | None = None
    ) -> None:
        net = network or (model if isinstance(model, Net) else readNet(model, config))
        if not isinstance(net, Net):
            raise UsageError(f"a subclass of caffelite's {Model.__name__} needs a Caffe model")
        self._net = net
        self._output_names: Sequence[str] = net.getUnconnectedOutLayersNames()
        self._has_im_info = net.getLayer(0).outputNameToIndex(_IM_INFO) != -1
        outline = net._outline
        shape = outline.stated_shapes.get(outline.input_names[0], ()) if outline.input_names else ()
        self._size: Sequence[int] = (shape[3], shape[2]) if len(shape) == 4 else (0, 0)
        self._scale: ArrayLike = 1.0
        self._mean: ArrayLike | None = None
        self._swap = self._crop = False

    def setInputParams(
        self,
        scale: float = 1.0,
        size: Sequence[int] | None = None,
        mean: ArrayLike | None = None,
        swapRB: bool = False,
        crop: bool = False,
    ) -> None:
        """Set all of `blobFromImage`'s arguments. Without a `size`, the model keeps its own."""
        self._scale, self._mean, self._swap, self._crop = scale, mean, swapRB, crop
        if size is not None and any(size):
            self._size = size

    def setInputSize(
        self: _Self, size: Any = None, height: Any = None, *, width: Any = None
    ) -> _Self:
        """`setInputSize((width, height))` or `setInputSize(width, height)`."""
        self._size = size if height is None else (size if width is None else width, height)
        return self

    def setInputMean(self: _Self, mean: ArrayLike) -> _Self:
        self._mean = mean
        return self

    def setInputScale(self: _Self, scale: ArrayLike) -> _Self:
        """One factor, or one per channel."""
        self._scale = scale
        return self

    def setInputCrop(self: _Self, crop: bool) -> _Self:
        self._crop = crop
        return self

    def setInputSwapRB(self: _Self, swapRB: bool) -> _Self:
        self._swap = swapRB
        return self

    def setOutputNames(self: _Self, outNames: Sequence[str]) -> _Self:
        self._output_names = tuple(outNames)
        return self

    def setPreferableBackend(self: _Self, backendId: int) -> _Self:
        """Does nothing."""
        return self

    def setPreferableTarget(self: _Self, targetId: int) -> _Self:
        """Does nothing."""
        return self

    def enableWinograd(self: _Self, useWinograd: bool) -> _Self:
        """Does nothing."""
        return self

    def predict(self, frame: ArrayLike, outs: object = None) -> tuple[Array, ...]:
        """The net's outputs for one image."""
        if self._size is None or not any(self._size):
            raise UsageError("the prototxt states no size for the input: call setInputSize")
        blob = blobFromImage(frame, self._scale, self._size, self._mean, self._swap, self._crop)
        self._net.setInput(blob)
        if self._has_im_info:
            self._net.setInput([[*blob.shape[2:], _IM_INFO_SCALE]], _IM_INFO)
        return self._net.forward(list(self._output_names))

    def _only_output(self, frame: ArrayLike) -> Array:
        if len(self._output_names) > 1:
            raise UsageError(
                f"a {type(self).__name__} needs one output, but the net has {self._output_names}. "
                "Choose one with setOutputNames."
            )
        return Model.predict(self, frame)[0]


@methods_raise_cv2_error
class ClassificationModel(Model):
    """A Model whose output is one score per class."""

    _applies_softmax = False

    def setEnableSoftmaxPostProcessing(self, enable: bool) -> ClassificationModel:
        """For a net that does not end in a Softmax."""
        self._applies_softmax = bool(enable)
        return self

    def getEnableSoftmaxPostProcessing(self) -> bool:
        return self._applies_softmax

    def classify(self, frame: ArrayLike) -> tuple[int, float]:
        """The best class and its score."""
        scores = self._only_output(frame).ravel()
        best = int(scores.argmax())
        score = 1 / np.exp(scores - scores[best]).sum() if self._applies_softmax else scores[best]
        return best, float(score)


@methods_raise_cv2_error
class DetectionModel(Model):
    """A Model whose outputs have DetectionOutput's rows."""

    _across_classes = False

    def setNmsAcrossClasses(self, value: bool) -> DetectionModel:
        """As in OpenCV, it has no effect on a net that suppresses its own boxes."""
        self._across_classes = bool(value)
        return self

    def getNmsAcrossClasses(self) -> bool:
        return self._across_classes

    def detect(
        self, frame: ArrayLike, confThreshold: float = 0.5, nmsThreshold: float = 0.0
    ) -> tuple[Any, Any, Any]:
        """Class ids, scores, and (x, y, width, height) boxes in pixels; or three empty tuples."""
        image = as_image(frame)
        outputs = Model.predict(self, image)
        if any(output.shape[-1] != 7 for output in outputs):
            shapes = [output.shape for output in outputs]
            raise ShapeError(f"the net must end in a DetectionOutput's rows of 7, not in {shapes}")
        rows = np.concatenate([output.reshape(-1, 7) for output in outputs])
        rows = rows[rows[:, 2] >= np.float32(confThreshold)]
        if not len(rows):
            return (), (), ()
        size = self._size if self._has_im_info else image.shape[1::-1]
        return rows[:, 1].astype(np.int32), rows[:, 2].copy(), _rectangles(rows[:, 3:], size)


def _rectangles(corners: Array, size: Sequence[int]) -> NDArray[np.int32]:
    """Boxes that span no more than two units are taken to be fractions of the image's size."""
    pixels, sides = corners.astype(np.int32), np.array(size, np.int32)
    are_fractions = (pixels[:, 2:] - pixels[:, :2] < 2).any(axis=1)
    pixels[are_fractions] = corners[are_fractions] * np.tile(sides, 2).astype(np.float32)
    origins = pixels[:, :2].clip(0, sides - 1)
    extents = (pixels[:, 2:] - pixels[:, :2] + 1).clip(1, sides - origins)
    return np.hstack([origins, extents])


@methods_raise_cv2_error
class KeypointsModel(Model):
    """A Model whose output is a map per point and one for the background, or a list of points."""

    def estimate(self, frame: ArrayLike, thresh: float = 0.5) -> Array:
        """Each point's (x, y) in the image, or (-1, -1) if its map never exceeds `thresh`."""
        image = as_image(frame)
        output = self._only_output(image)
        if output.ndim == 3:
            return output[0, :, :2].copy()
        maps = _maps(output)[:-1]
        flat = maps.reshape(len(maps), maps.shape[1] * maps.shape[2])
        rows, columns = np.divmod(flat.argmax(axis=1), maps.shape[2])
        zoom = np.array(image.shape[1::-1], np.float32) / np.array(maps.shape[:0:-1], np.float32)
        points: Array = np.stack([columns, rows], axis=1).astype(np.float32) * zoom
        points[flat.max(axis=1) <= np.float32(thresh)] = -1
        return points


@methods_raise_cv2_error
class SegmentationModel(Model):
    """A Model whose first output is a map of scores per class."""

    def segment(self, frame: ArrayLike, mask: object = None) -> NDArray[np.uint8]:
        """The best class of each pixel, at the size of the net's output."""
        return np.asarray(_maps(Model.predict(self, frame)[0]).argmax(axis=0), np.uint8)


def _maps(output: Array) -> Array:
    if output.ndim != 4:
        raise ShapeError(f"the net's output must have shape (1, C, H, W), not {output.shape}")
    return np.asarray(output[0])
