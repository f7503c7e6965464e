"""Stock layers under the names that MobileNet's ports give them."""

from __future__ import annotations

from caffelite.core.registry import register
from caffelite.layer_types.convolution import ConvolutionLayer
from caffelite.layer_types.rectifiers import ReLULayer
from caffelite.proto.caffe_pb2 import LayerParameter


@register("ConvolutionDepthwise")
class ConvolutionDepthwiseLayer(ConvolutionLayer):
    """A Convolution of each channel with a kernel of its own; the weights are (C, 1, kh, kw).

    `num_output` and `group` are ignored.
    """

    def outputs_and_groups(self, channels: int) -> tuple[int, int]:
        return (max(channels, 1),) * 2  # The geometry has the message for no channels.


@register("DepthwiseConvolution")
class DepthwiseConvolutionLayer(ConvolutionLayer):
    """Convolution under another name; it obeys `num_output` and `group`."""


@register("ReLU6")
class ReLU6Layer(ReLULayer):
    """y = min(max(x, 0) + negative_slope * min(x, 0), 6), with the slope in `relu6_param`."""

    ceiling = 6.0
    reads_settings = ("relu_param",)

    def __init__(self, param: LayerParameter) -> None:
        super().__init__(param)
        if param.HasField("relu6_param"):
            self.slope = param.relu6_param.negative_slope
            self.backward_reads_top = self.slope >= 0
