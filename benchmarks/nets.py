"""The benchmark nets, written with NetSpec. Each reads "data" and ends in "logits"."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import caffelite
from caffelite import layers as L
from caffelite import params as P
from caffelite.proto.caffe_pb2 import NetParameter

Top = Any
NETS: dict[str, Callable[..., NetParameter]] = {}
_MSRA = {"type": "msra"}


def _net(channels: int, default_size: int) -> Callable[[Callable[[Top], Top]], None]:
    def register(body: Callable[[Top], Top]) -> None:
        def build(batch: int, size: int | None = None) -> NetParameter:
            spec, side = caffelite.NetSpec(), size or default_size
            spec.data = L.Input(shape={"dim": [batch, channels, side, side]})
            spec.logits = body(spec.data)
            param = spec.to_proto()
            param.name = body.__name__
            return param

        NETS[body.__name__] = build

    return register


def with_loss(deploy: NetParameter) -> NetParameter:
    """The net with an input "label" and a softmax loss."""
    net = NetParameter()
    net.CopyFrom(deploy)
    batch = net.layer[0].input_param.shape[0].dim[0]
    net.layer.add(name="label", type="Input", top=["label"]).input_param.shape.add(dim=[batch])
    net.layer.add(name="loss", type="SoftmaxWithLoss", bottom=["logits", "label"], top=["loss"])
    return net


def set_unit_statistics(net: caffelite.Net) -> None:
    """Give BatchNorm layers mean 0 and variance 1, which suit the fillers' scale."""
    for layer in net.layers:
        if layer.type == "BatchNorm":
            layer.blobs[1].data[...] = layer.blobs[2].data[...] = 1


def conv(x: Top, outputs: int, kernel: int, stride: int = 1, **more: Any) -> Top:
    more.setdefault("pad", kernel // 2)
    return L.Convolution(
        x, num_output=outputs, kernel_size=kernel, stride=stride, weight_filler=_MSRA, **more
    )


def relu(x: Top) -> Top:
    return L.ReLU(x, in_place=True)


def conv_bn(x: Top, outputs: int, kernel: int, stride: int = 1, group: int = 1) -> Top:
    x = conv(x, outputs, kernel, stride, group=group, bias_term=False)
    return L.Scale(L.BatchNorm(x, in_place=True), bias_term=True, in_place=True)


def separable(x: Top, channels: int, outputs: int, stride: int = 1) -> Top:
    return relu(conv_bn(relu(conv_bn(x, channels, 3, stride, group=channels)), outputs, 1))


def dense(x: Top, outputs: int) -> Top:
    return L.InnerProduct(x, num_output=outputs, weight_filler=_MSRA)


def max_pool(x: Top, kernel: int = 3, stride: int = 2, pad: int = 0) -> Top:
    return L.Pooling(x, pool=P.Pooling.MAX, kernel_size=kernel, stride=stride, pad=pad)


def average(x: Top) -> Top:
    return L.Pooling(x, pool=P.Pooling.AVE, global_pooling=True)


def lrn(x: Top) -> Top:
    return L.LRN(x, local_size=5, alpha=1e-4, beta=0.75)


def three_dense(x: Top) -> Top:
    return dense(relu(dense(relu(dense(x, 4096)), 4096)), 1000)


@_net(3, 227)
def alexnet(x: Top) -> Top:
    x = max_pool(lrn(relu(conv(x, 96, 11, 4, pad=0))))
    x = max_pool(lrn(relu(conv(x, 256, 5, group=2))))
    for outputs, group in ((384, 1), (384, 2), (256, 2)):
        x = relu(conv(x, outputs, 3, group=group))
    return three_dense(max_pool(x))


@_net(3, 224)
def vgg16(x: Top) -> Top:
    for outputs, depth in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(depth):
            x = relu(conv(x, outputs, 3))
        x = max_pool(x, 2)
    return three_dense(x)


_INCEPTION_STAGES = (  # Widths: 1x1, 3x3 reduction, 3x3, 5x5 reduction, 5x5, pool projection.
    [(64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)],
    [
        (192, 96, 208, 16, 48, 64),
        (160, 112, 224, 24, 64, 64),
        (128, 128, 256, 24, 64, 64),
        (112, 144, 288, 32, 64, 64),
        (256, 160, 320, 32, 128, 128),
    ],
    [(256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)],
)


@_net(3, 224)
def googlenet(x: Top) -> Top:
    x = lrn(max_pool(relu(conv(x, 64, 7, 2))))
    x = lrn(relu(conv(relu(conv(x, 64, 1)), 192, 3)))
    for stage in _INCEPTION_STAGES:
        x = max_pool(x)
        for ones, reduce3, threes, reduce5, fives, projection in stage:
            x = L.Concat(
                relu(conv(x, ones, 1)),
                relu(conv(relu(conv(x, reduce3, 1)), threes, 3)),
                relu(conv(relu(conv(x, reduce5, 1)), fives, 5)),
                relu(conv(max_pool(x, 3, 1, 1), projection, 1)),
            )
    return dense(average(x), 1000)


@_net(3, 224)
def resnet50(x: Top) -> Top:
    x = max_pool(relu(conv_bn(x, 64, 7, 2)))
    for width, depth, stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for block in range(depth):
            shortcut = x if block else conv_bn(x, 4 * width, 1, stride)
            x = relu(conv_bn(x, width, 1, 1 if block else stride))
            x = conv_bn(relu(conv_bn(x, width, 3)), 4 * width, 1)
            x = relu(L.Eltwise(shortcut, x))
    return dense(average(x), 1000)


@_net(3, 227)
def squeezenet(x: Top) -> Top:
    x = relu(conv(x, 64, 3, 2, pad=0))
    for stage in ((16, 16), (32, 32), (48, 48, 64, 64)):
        x = max_pool(x)
        for width in stage:
            x = relu(conv(x, width, 1))
            x = L.Concat(relu(conv(x, 4 * width, 1)), relu(conv(x, 4 * width, 3)))
    return average(relu(conv(x, 1000, 1)))


@_net(3, 224)
def mobilenet_v1(x: Top) -> Top:
    x, channels = relu(conv_bn(x, 32, 3, 2)), 32
    for outputs in (64, 128, 128, 256, 256, *[512] * 6, 1024, 1024):
        stride = 2 if 64 < outputs != channels else 1
        x, channels = separable(x, channels, outputs, stride), outputs
    return conv(average(x), 1000, 1)


@_net(3, 224)
def mobilenet_v2(x: Top) -> Top:
    x, channels = relu(conv_bn(x, 32, 3, 2)), 32
    stages = ((16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 1), (96, 3, 2), (160, 3, 2), (320, 1, 1))
    for outputs, depth, stride in stages:
        for block in range(depth):
            wide = channels if outputs == 16 else 6 * channels
            y = relu(conv_bn(relu(conv_bn(x, wide, 1)), wide, 3, 1 if block else stride, wide))
            y = conv_bn(y, outputs, 1)
            x, channels = L.Eltwise(x, y) if block else y, outputs
    return conv(average(relu(conv_bn(x, 1280, 1))), 1000, 1)


def ssd_heads(maps: list[Top], classes: int, kernel: int) -> Top:
    """Four offsets and the class scores, for three boxes at each pixel of each map."""
    heads = (conv(x, 3 * values, kernel) for values in (4, classes) for x in maps)
    return L.Concat(*(L.Flatten(L.Permute(head, order=[0, 2, 3, 1])) for head in heads))


@_net(3, 300)
def mobilenet_ssd(x: Top) -> Top:
    x, channels, maps = relu(conv_bn(x, 32, 3, 2)), 32, []
    for outputs in (64, 128, 128, 256, 256, *[512] * 6, 1024, 1024):
        x, channels = separable(x, channels, outputs, 2 if 64 < outputs != channels else 1), outputs
        maps.append(x)
    maps = [maps[10], x]
    for width in (256, 128, 128, 64):
        maps.append(relu(conv_bn(relu(conv_bn(maps[-1], width, 1)), 2 * width, 3, 2)))
    return ssd_heads(maps, 21, 1)


@_net(3, 320)
def slim_face_ssd(x: Top) -> Top:
    """A MobileNet v1 of a quarter of the width, as small face detectors have."""
    x, channels, maps = separable(relu(conv_bn(x, 8, 3, 2)), 8, 16), 16, []
    for outputs, depth in ((32, 2), (64, 2), (128, 6), (256, 2)):
        for block in range(depth):
            x, channels = separable(x, channels, outputs, 1 if block else 2), outputs
        maps.append(x)
    return ssd_heads(maps[1:], 2, 3)


@_net(3, 224)
def shufflenet_v2(x: Top) -> Top:
    def branch(x: Top, half: int, stride: int) -> Top:
        return relu(conv_bn(conv_bn(relu(conv_bn(x, half, 1)), half, 3, stride, half), half, 1))

    x, channels = max_pool(relu(conv_bn(x, 24, 3, 2))), 24
    for half, depth in ((58, 4), (116, 8), (232, 4)):
        shortcut = relu(conv_bn(conv_bn(x, channels, 3, 2, channels), half, 1))
        x, channels = L.ShuffleChannel(L.Concat(shortcut, branch(x, half, 2)), group=2), 2 * half
        for _ in range(depth - 1):
            kept, changed = L.Slice(x, ntop=2)
            x = L.ShuffleChannel(L.Concat(kept, branch(changed, half, 1)), group=2)
    return conv(average(relu(conv_bn(x, 1024, 1))), 1000, 1)


_EFFICIENTNET_STAGES = (  # Outputs, depth, stride, kernel.
    *((16, 1, 1, 3), (24, 2, 2, 3), (40, 2, 2, 5), (80, 3, 2, 3)),
    *((112, 3, 1, 5), (192, 4, 2, 5), (320, 1, 1, 3)),
)


@_net(3, 224)
def efficientnet_b0(x: Top) -> Top:
    x, channels = L.Swish(conv_bn(x, 32, 3, 2)), 32
    for outputs, depth, stride, kernel in _EFFICIENTNET_STAGES:
        for block in range(depth):
            wide = channels if outputs == 16 else 6 * channels
            y = x if outputs == 16 else L.Swish(conv_bn(x, wide, 1))
            y = L.Swish(conv_bn(y, wide, kernel, 1 if block else stride, wide))
            gates = L.Sigmoid(dense(L.Swish(dense(average(y), channels // 4)), wide))
            y = conv_bn(L.Scale(y, gates, axis=0), outputs, 1)
            x, channels = L.Eltwise(x, y) if block else y, outputs
    return dense(average(L.Swish(conv_bn(x, 1280, 1))), 1000)


@_net(1, 28)
def lenet(x: Top) -> Top:
    x = max_pool(conv(max_pool(conv(x, 20, 5, pad=0), 2), 50, 5, pad=0), 2)
    return dense(relu(dense(x, 500)), 10)


@_net(3, 32)
def cifar10_quick(x: Top) -> Top:
    x = relu(max_pool(conv(x, 32, 5)))
    for outputs in (32, 64):
        x = L.Pooling(relu(conv(x, outputs, 5)), pool=P.Pooling.AVE, kernel_size=3, stride=2)
    return dense(dense(x, 64), 10)


def folded_filters(layer: Any, rest: list[Any]) -> list[Any]:
    """A Convolution's parameters. A BatchNorm and Scale that begin `rest` move into them."""
    arrays = [blob.data for blob in layer.blobs]
    if not rest or rest[0].type != "BatchNorm":
        return arrays
    mean, variance, _, scale, shift = (blob.data for _ in range(2) for blob in rest.pop(0).blobs)
    gain = scale / (variance + 1e-5) ** 0.5
    return [arrays[0] * gain[:, None, None, None], shift - mean * gain]
