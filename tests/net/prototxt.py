"""Short ways to write nets in tests."""

import numpy as np

import caffelite
from tests import small_nets
from tests.closeness import assert_close


def layer(name, kind, bottoms="", tops=None, rest=""):
    """For tests that go by layer names. The top is called after the layer."""
    return small_nets.layer(kind, bottoms, name if tops is None else tops, rest, name)


def inputs(name, *dims):
    return small_nets.inputs(**{name: [int(dim) for dim in dims]})


def dense(name, bottom, outputs, rest="", top=None):
    settings = f"inner_product_param {{ num_output: {outputs} }} {rest}"
    return layer(name, "InnerProduct", bottom, top, settings)


def conv(name, bottom, outputs, kernel=3, more="", top=None):
    settings = f"num_output: {outputs} kernel_size: {kernel} pad: {kernel // 2} {more}"
    return layer(name, "Convolution", bottom, top, f"convolution_param {{ {settings} }}")


def make_net(text, phase=caffelite.TEST, seed=0, **options):
    """A net with well-scaled random parameters and inputs, and no lease on any of them."""
    net = caffelite.Net(text, phase, **options)
    rng = np.random.default_rng(seed)
    for each in net.layers:
        for blob in each.blobs:
            fan_in = blob.count // blob.shape[0] if blob.shape else 1
            values = rng.normal(0, fan_in**-0.5, blob.shape)
            blob.data[...] = values if fan_in > 1 else rng.uniform(0.5, 1.5, blob.shape)
    for name in net.inputs:
        net.blobs[name].data[...] = rng.normal(size=net.blobs[name].shape)
    return net


def assert_same_values(got, want, what="", tolerance=1e-4):
    """Of blobs that a whole net has computed. Reordered float32 sums stay well inside this."""
    assert_close(got, want, tolerance, floor=1e-6, what=what)
