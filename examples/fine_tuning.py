"""Fine-tune a trained model on a few images, then rebuild it to scan wider pictures.

    python examples/fine_tuning.py

The model knows Fashion-MNIST's ten kinds of article, and learns a shop's five departments. Weights
are matched to layers by name: a layer that keeps its name keeps its weights, and one with a new
name starts from its filler. The warning about "departments" and "ip2" says just that.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from _demo_model import Array, demo_model
from google.protobuf import text_format
from numpy.typing import NDArray

import caffelite as caffe
from caffelite.proto.caffe_pb2 import LayerParameter, NetParameter, SolverParameter

SIDE = 28
STRIDE = 4  # LeNet's two poolings each halve the picture.
LABELLED = 25

DEPARTMENTS = np.array(["shirts", "trousers/dresses", "outerwear", "shoes", "bags"])
# By the old label: T-shirt, trouser, pullover, dress, coat, sandal, shirt, sneaker, bag, boot.
DEPARTMENT_OF = np.array([0, 1, 2, 1, 2, 3, 0, 3, 4, 3])

Labels = NDArray[np.int64]


def replace_head(path: Path) -> NetParameter:
    """The last layer gets a new name and size, and learns ten times as fast as the rest."""
    definition = text_format.Parse(path.read_text(), NetParameter())
    head = next(layer for layer in definition.layer if layer.name == "ip2")
    head.name = "departments"
    head.inner_product_param.num_output = len(DEPARTMENTS)
    for param in head.param:
        param.lr_mult *= 10
    return definition


def for_training(deploy: NetParameter) -> NetParameter:
    """Arrays take the place of the input, and a loss that of the softmax."""
    feed = LayerParameter(name="feed", type="MemoryData", top=["data", "label"])
    text_format.Parse(
        f"batch_size: {LABELLED} channels: 1 height: {SIDE} width: {SIDE}", feed.memory_data_param
    )
    loss = LayerParameter(
        name="loss", type="SoftmaxWithLoss", bottom=["ip2", "label"], top=["loss"]
    )
    return NetParameter(layer=[feed, *deploy.layer[1:-1], loss])


def train(
    deploy: NetParameter, weights: Path | None, images: Array, labels: Labels, iterations: int
) -> caffe.Net:
    solver = caffe.get_solver(
        SolverParameter(
            net_param=for_training(deploy),
            base_lr=0.003,
            lr_policy="fixed",
            momentum=0.9,
            random_seed=1,
        )
    )
    if weights:
        solver.net.copy_from(weights)
    solver.net.set_input_arrays(images, labels)
    solver.step(iterations)
    net = caffe.Net(deploy, caffe.TEST)
    net.share_with(solver.net)
    return net


def accuracy(net: caffe.Net, images: Array, labels: Labels) -> float:
    net.blobs["data"].reshape(100, 1, SIDE, SIDE)
    return float(np.mean(net.forward_all(data=images)["prob"].argmax(axis=1) == labels))


def make_convolutional(deploy: NetParameter, net: caffe.Net) -> tuple[NetParameter, caffe.Net]:
    """An InnerProduct is a Convolution whose kernel covers its whole bottom.

    The weights are the same numbers in the same order, so only their shape changes.
    """
    definition = NetParameter(layer=deploy.layer)
    for layer in definition.layer:
        if layer.type == "InnerProduct":
            layer.type = "Convolution"
            layer.convolution_param.num_output = layer.inner_product_param.num_output
            layer.convolution_param.kernel_size.append(net.blobs[layer.bottom[0]].height)
            layer.ClearField("inner_product_param")
    scanner = caffe.Net(definition, caffe.TEST)
    for name, blobs in scanner.params.items():
        for new, old in zip(blobs, net.params[name], strict=True):
            new.data[...] = old.data.reshape(new.shape)
    return definition, scanner


def read_strip(scanner: caffe.Net, images: Array) -> Array:
    """Sets the images side by side, and gives the probabilities of each from a single pass."""
    strip = np.concatenate(images, axis=-1)[None]
    scanner.blobs["data"].reshape(*strip.shape)
    windows = scanner.forward(data=strip)["prob"][0, :, 0].T  # A row for every STRIDE pixels.
    return windows[:: SIDE // STRIDE]


def save(definition: NetParameter, net: caffe.Net, stem: Path) -> None:
    stem.with_suffix(".prototxt").write_text(str(definition))
    net.save(stem.with_suffix(".caffemodel"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, default=Path("example-output/fine_tuning"))
    parser.add_argument("--iterations", type=int, default=100, help="of each training")
    parser.add_argument("--pretraining", type=int, default=500, help="iterations for the model")
    args = parser.parse_args()

    model = demo_model(args.output, args.pretraining)
    images, labels = model.images, DEPARTMENT_OF[model.labels]
    known, held_out = (images[:LABELLED], labels[:LABELLED]), (images[LABELLED:], labels[LABELLED:])

    deploy = replace_head(model.definition)
    fresh = train(deploy, None, *known, args.iterations)
    tuned = train(deploy, model.weights, *known, args.iterations)
    print(f"Trained on {LABELLED} images, tested on {len(labels) - LABELLED:,} others:")
    print(f"  from random weights: {accuracy(fresh, *held_out):.1%}")
    print(f"  fine-tuned:          {accuracy(tuned, *held_out):.1%}")
    save(deploy, tuned, args.output / "departments")

    definition, scanner = make_convolutional(deploy, tuned)
    save(definition, scanner, args.output / "scanner")
    scanned = read_strip(scanner, images[-5:])
    difference = np.abs(scanned - tuned.forward_all(data=images[-5:])["prob"]).max()
    print("A strip of:", ", ".join(DEPARTMENTS[labels[-5:]]))
    print("  reads as:", ", ".join(DEPARTMENTS[scanned.argmax(axis=1)]))
    print(f"  largest difference from the net before surgery: {difference:.1e}")
    print(f"Both models are in {args.output}")


if __name__ == "__main__":
    main()
