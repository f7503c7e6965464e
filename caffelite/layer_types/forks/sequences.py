"""The layers of the text readers CTPN and CRNN."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array, Shape
from caffelite.errors import ShapeError
from caffelite.layer_types._axes import require_axes
from caffelite.layer_types.forks._common import require_positive, zero_diffs
from caffelite.layer_types.recurrent import LSTMLayer
from caffelite.proto.caffe_pb2 import LayerParameter
from caffelite.simd import copies


@register("Lstm")
class PlainLstmLayer(LSTMLayer):
    """The LSTM of CTPN and CRNN, from x (T, N, ...) to h (T, N, H), with H = `num_output`.

    It computes what LSTM does, but its parameters are W_x, W_h and b, in this order, and every
    forward starts from zeros. With a second bottom of T * N values, 0 where a sequence starts and
    1 elsewhere, the state carries over instead. A positive `clipping_threshold` limits the diffs of
    the gates at each step.
    """

    reads_settings = ()
    parameter_order = ("input", "hidden", "bias")

    def __init__(self, param: LayerParameter) -> None:
        super().__init__(param)
        self.settings, self._exposed = param.lstm_param, 0
        self.num_bottoms, self.num_tops = (1, 2), 1
        if param.lstm_param.clipping_threshold > 0:
            self.dz_limit = param.lstm_param.clipping_threshold

    def check_cont(self, bottom: Blobs, shape: Shape) -> None:
        if len(bottom) > 1 and bottom[1].count != math.prod(shape):
            raise ShapeError(f"the second bottom has shape {bottom[1].shape}, but needs {shape}")

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        super().shape_tops(bottom, top)
        self._ones, self._zeros = (
            Blob(top[0].shape[:2], self.dtype),
            Blob(self.state.shape, self.dtype),
        )
        self._ones.overwrite().fill(1)

    def cont(self, bottom: Blobs) -> Blob:
        return bottom[1] if len(bottom) > 1 else self._ones

    def initial_state(self, bottom: Blobs) -> Blobs:
        return [self.state if len(bottom) > 1 else self._zeros]


@register("ContinuationIndicator")
class ContinuationIndicatorLayer(Layer):
    """An LSTM's cont of shape (`time_step`, `batch_size`): 0 in the first row and 1 elsewhere.

    It has no bottom. From the warp-ctc fork.
    """

    num_bottoms, num_tops = 0, 1
    is_pure = True
    kernels = (copies.CONSTANT,)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.continuation_indicator_param
        require_positive(time_step=settings.time_step, batch_size=settings.batch_size)
        top[0].reshape(settings.time_step, settings.batch_size)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        top[0].overwrite()[...] = self.constant(bottom)

    def constant(self, bottom: Blobs) -> Array:
        settings = self.param.continuation_indicator_param
        column = (np.arange(settings.time_step) > 0).astype(self.dtype)[:, None]
        return np.broadcast_to(column, (settings.time_step, settings.batch_size))


@register("CTCGreedyDecoder")
class CTCGreedyDecoderLayer(Layer):
    """Reads a label sequence from scores (T, N, C). The top (N, T, 1, 1) is filled up with -1.

    It takes each step's best class, merges repeats unless `ctc_merge_repeated` is false, and drops
    `blank_index`, which is 0 by default; a negative one means the last class. From CRNN.

    In another fork, a second bottom (T, N) ends each sequence at its first 0 after step 0. The
    blank is then the last class by default.
    """

    num_bottoms, num_tops = (1, 2), 1
    backward_reads_top = False
    is_pure = True
    reads_settings = ("ctc_decoder_param",)

    def allows_force_backward(self, bottom_index: int) -> bool:
        return False

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        require_axes(bottom[0], 3, name="the scores, (steps, streams, classes),")
        steps, streams, classes, *rest = shape = bottom[0].shape
        settings = self.param.ctc_decoder_param
        stated = settings.blank_index if settings.HasField("blank_index") else 1 - len(bottom)
        self.blank = stated if stated >= 0 else classes - 1
        if math.prod(rest) != 1 or not 0 <= self.blank < classes:
            raise ShapeError(f"the scores {shape} must be (T, N, C), with the blank {self.blank}")
        for marks in bottom[1:]:
            if marks.shape[:2] != shape[:2] or marks.count != steps * streams:
                raise ShapeError(
                    f"the second bottom has shape {marks.shape}, but must mark the {shape[:2]} "
                    "steps and streams. Comparing with labels is not built in."
                )
        top[0].reshape(streams, steps, 1, 1)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        best = bottom[0].read().reshape(bottom[0].shape[:3]).argmax(2)
        kept = best != self.blank
        if self.param.ctc_decoder_param.ctc_merge_repeated:
            kept[1:] &= best[1:] != best[:-1]
        for marks in bottom[1:]:
            kept[1:] &= np.logical_and.accumulate(marks.read().reshape(best.shape)[1:] != 0)
        y = top[0].overwrite()[:, :, 0, 0]
        y.fill(-1)
        y[np.arange(len(best)) < kept.sum(0)[:, None]] = best.T[kept.T]

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        zero_diffs(bottom, propagate_down)
