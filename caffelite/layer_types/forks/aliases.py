"""Other layers under the names that OpenCV also accepts."""

from __future__ import annotations

from caffelite.core.registry import register
from caffelite.layer_types.forks.prior_box import PriorBoxLayer
from caffelite.layer_types.forks.rescale import NormalizeLayer
from caffelite.layer_types.rectifiers import PReLULayer
from caffelite.layer_types.softmax import SoftmaxLayer
from caffelite.layer_types.split import SplitLayer

register("SoftMax")(SoftmaxLayer)
register("NormalizeBBox")(NormalizeLayer)
register("PriorBoxClustered")(PriorBoxLayer)


@register("ChannelsPReLU")
class ChannelsPReLULayer(PReLULayer):
    """PReLU under another name. From OpenCV."""

    reads_settings = ("prelu_param",)


@register("Identity")
class IdentityLayer(SplitLayer):
    """y = x. Any shape. From OpenCV."""

    num_tops = 1
