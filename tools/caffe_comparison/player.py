"""Runs a saved trial forward and backward, with either Caffe or caffelite.

Real Caffe's interpreter runs this file as a script, so it must stay valid Python 3.6.
"""

import sys
from pathlib import Path

import numpy as np

FEED_PREFIX = "feed_"


def play(caffe, folder):
    """Every blob's data and diff, and every parameter's, after one pass in each direction."""
    with np.load(str(folder / "inputs.npz")) as archive:
        inputs = dict(archive)
    net = caffe.Net(str(folder / "net.prototxt"), int(inputs.pop("phase")))
    state = np.random.RandomState(0)  # Its numbers are the same in every release of numpy.
    for name, blobs in net.params.items():
        if not name.startswith(FEED_PREFIX):
            _randomise(blobs, net.layer_dict[name].type, state)
    for name, values in inputs.items():
        net.blobs[name].data[...] = values
    net.forward()
    results = {"data " + name: blob.data.copy() for name, blob in net.blobs.items()}
    for name in net.outputs:
        if net.blob_loss_weights[name]:
            net.blobs[name].diff[...] = state.normal(size=net.blobs[name].data.shape)
    net.backward()
    results.update(("diff " + name, blob.diff.copy()) for name, blob in net.blobs.items())
    for name, blobs in net.params.items():
        for index, blob in enumerate(blobs):
            results[f"param {name} {index}"] = blob.data.copy()
            results[f"param diff {name} {index}"] = blob.diff.copy()
    return results


def _randomise(blobs, layer_type, state):
    for blob in blobs:
        shape = blob.data.shape
        if layer_type == "BatchNorm":
            blob.data[...] = state.uniform(0.5, 2, shape)
        else:
            blob.data[...] = state.normal(size=shape) / np.sqrt(np.prod(shape[1:]))


if __name__ == "__main__":
    import caffe

    for argument in sys.argv[1:]:
        np.savez(str(Path(argument) / "caffe.npz"), **play(caffe, Path(argument)))
