"""One model under caffelite.dnn and under cv2.dnn."""

import cv2
import numpy as np

from caffelite import dnn
from caffelite.proto.arrays import array_to_blob
from caffelite.proto.caffe_pb2 import NetParameter
from tests.closeness import assert_close
from tests.small_nets import save_random_model

CONV = "convolution_param { num_output: 4 kernel_size: 3 }"


def both(text, folder):
    files = save_random_model(text, folder)
    return dnn.readNetFromCaffe(*files), cv2.dnn.readNetFromCaffe(*files)


def caffemodel(**weights):
    layers = [{"name": n, "blobs": list(map(array_to_blob, a))} for n, a in weights.items()]
    return NetParameter(layer=layers).SerializeToString()


def both_with(text, **weights):
    """With these arrays for the layers of these names, whether or not Caffe would take them."""
    files = [text.encode(), *([caffemodel(**weights)] if weights else [])]
    buffers = [np.frombuffer(content, np.uint8) for content in files]
    return dnn.readNetFromCaffe(*buffers), cv2.dnn.readNetFromCaffe(*buffers)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def assert_same_array(ours, theirs):
    assert ours.dtype == theirs.dtype
    assert_close(ours, theirs)


def assert_same_forward(nets, *arguments):
    assert_same_array(*(net.forward(*arguments) for net in nets))


def assert_same_output(nets, blob):
    for net in nets:
        net.setInput(blob)
    assert_same_forward(nets)
