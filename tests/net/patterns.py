"""Small nets made of the patterns that are fused, and what their blobs must hold."""

from tests.conftest import unoptimized
from tests.net.prototxt import conv, inputs, layer, make_net

STEM = inputs("data", 2, 3, 6, 7) + conv("x", "data", 8)
SCALE = "scale_param { bias_term: true }"
IN_PLACE = (
    STEM
    + conv("c", "x", 20)
    + layer("bn", "BatchNorm", "c", "c")
    + layer("scale", "Scale", "c", "c", SCALE)
    + layer("relu", "ReLU", "c", "c")
)
OUT_OF_PLACE = (
    STEM
    + conv("c", "x", 20)
    + layer("bn", "BatchNorm", "c")
    + layer("scale", "Scale", "bn", "bn", SCALE)
    + layer("relu", "PReLU", "bn")
)
RESIDUAL = (
    STEM + conv("c", "x", 8) + layer("sum", "Eltwise", "x c") + layer("relu", "ReLU", "sum", "sum")
)
CONCAT = (
    STEM
    + conv("a", "x", 5)
    + layer("relu", "ReLU", "a", "a")
    + conv("b", "x", 18, 1)
    + layer("all", "Concat", "a x b")
)
WIDE = STEM + layer("pool", "Pooling", "x", rest="pooling_param { kernel_size: 1 }")
EXPAND = conv("wide", "pool", 20, 1) + layer("relu", "ReLU", "wide", "wide")
DEPTHWISE = conv("each", "wide", 20, 3, "group: 20") + layer("bn", "BatchNorm", "each")
PROJECT = conv("narrow", "bn", 8, 1)
SEPARABLE = WIDE + EXPAND + DEPTHWISE + PROJECT
BOTTLENECK = SEPARABLE + layer("sum", "Eltwise", "pool narrow")
FROM_INPUT = STEM + layer("bn", "BatchNorm", "x")
SEPARABLE_FROM_INPUT = STEM + conv("each", "x", 8, 5, "group: 8") + conv("narrow", "each", 3, 1)


def reference(text):
    with unoptimized():
        net = make_net(text)
        net.forward()
        return {name: blob.data.copy() for name, blob in net.blobs.items()}
