"""Small nets that reach every narrow kernel, and ways to run them."""

import numpy as np

from caffelite.net.net import engine_of
from tests.net.prototxt import conv, dense, inputs, layer


def relu(name, settings=""):
    return layer(f"{name}_relu", "ReLU", name, name, settings)


def unit(name, bottom, outputs, kernel=3, more=""):
    return (
        conv(name, bottom, outputs, kernel, more)
        + layer(f"{name}_scale", "Scale", name, name, "scale_param { bias_term: true }")
        + relu(name)
    )


def pool(name, bottom, settings="pool: MAX kernel_size: 3 stride: 2"):
    return layer(name, "Pooling", bottom, rest=f"pooling_param {{ {settings} }}")


CLASSIC = (
    inputs("x", 2, 3, 19, 17)
    + unit("a", "x", 24, 5)
    + layer("norm", "LRN", "a", rest="lrn_param { alpha: 0.5 }")
    + pool("pool", "norm")
    + unit("b", "pool", 16, 3, "group: 2")
    + dense("fc", "b", 40)
    + layer("fc_prelu", "PReLU", "fc", "fc")
    + layer("drop", "Dropout", "fc", "fc")
    + dense("y", "fc", 12)
)
MOBILE = (
    inputs("x", 1, 8, 96, 10)
    + unit("stem", "x", 16, 1)
    + unit("wide", "stem", 48, 1)
    + conv("deep", "wide", 48, 3, "group: 48")
    + layer("deep_relu", "ReLU6", "deep", "deep")
    + conv("thin", "deep", 16, 1)
    + layer("sum", "Eltwise", "stem thin")
    + unit("again", "sum", 24, 1)
    + unit("halved", "again", 24, 5, "group: 24 stride: 2")
    + conv("y", "halved", 32, 1)
)
BRANCHES = (
    inputs("x", 3, 8, 9, 9)
    + conv("a", "x", 16, 1)
    + relu("a", "relu_param { negative_slope: 0.25 }")
    + unit("left", "a", 12, 1)
    + unit("right", "a", 32, 3, "group: 8 dilation: 2").replace("pad: 1", "pad: 2")
    + pool("most", "a", "pool: MAX kernel_size: 3 pad: 1")
    + layer("all", "Concat", "left right most a")
    + layer("all_scale", "Scale", "all", "all")
    + relu("all")
    + pool("mean", "all", "pool: AVE kernel_size: 3 pad: 1")
    + layer("mix", "Eltwise", "all mean", rest="eltwise_param { coeff: 2 coeff: -1 }")
    + conv("y", "mix", 20, 1)
)
INTERRUPTED = (
    inputs("x", 4, 8, 21)
    + conv("a", "x", 16, 3, "stride: 2")
    + layer("tanh", "TanH", "a", "a")
    + conv("a_again", "a", 16, 1, top="a")
    + layer("flat", "Flatten", "a")
    + dense("y", "flat", 16)
)
NETS = {"classic": CLASSIC, "mobile": MOBILE, "branches": BRANCHES, "interrupted": INTERRUPTED}


def batches_for(net, count=8, seed=1):
    rng = np.random.default_rng(seed)
    return [{"x": rng.normal(size=net.blobs["x"].shape).astype(np.float32)} for _ in range(count)]


def output(net, batch):
    return net.forward(**batch)["y"].copy()


def error(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


def kernels(net):
    """Of each layer that starts an op, by name."""
    times = engine_of(net).profile(1, backward=False)
    return {each.node.name: each.forward_kernel for each in times if each.timed}
