"""What Winograd's rounding does to a trained net's accuracy, and to its saliency maps.

    python -m benchmarks.winograd_ties

On a flat region, such as a black background, a direct convolution gives every pixel the same bits.
Winograd's method rounds by the pixel's place in its tile, so max pooling picks another winner and
ReLU another side of 0. Each net is trained on the demo's Fashion-MNIST sample, from the same
weights and batches, once as usual and once with direct kernels only. It takes about five minutes.
"""

import argparse
import contextlib
import statistics
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import caffelite
from caffelite.cli.demo import files as demo
from caffelite.core import context
from caffelite.simd.convolution_method import Correlation

XAVIER = 'weight_filler { type: "xavier" }'


def small_3x3_net():
    """Two pairs of 3x3 convolutions, of 16 and 32 channels, each pair followed by max pooling."""
    text, bottom = "", "data"
    for number, outputs in enumerate((16, 16, 32, 32), 1):
        top = f"conv{number}"
        text += f"""
            layer {{ name: "{top}" type: "Convolution" bottom: "{bottom}" top: "{top}"
              convolution_param {{ num_output: {outputs} kernel_size: 3 pad: 1 {XAVIER} }} }}
            layer {{ name: "relu{number}" type: "ReLU" bottom: "{top}" top: "{top}" }}"""
        bottom = top if number % 2 else f"pool{number}"
        if bottom != top:
            text += f"""
            layer {{ name: "{bottom}" type: "Pooling" bottom: "{top}" top: "{bottom}"
              pooling_param {{ pool: MAX kernel_size: 2 stride: 2 }} }}"""
    return f"""{text}
        layer {{ name: "ip2" type: "InnerProduct" bottom: "{bottom}" top: "ip2"
          inner_product_param {{ num_output: 10 {XAVIER} }} }}"""


NETS = {
    "LeNet": Path(demo.__file__).with_name("layers.prototxt").read_text(),
    "3x3 net": small_3x3_net(),
}


def direct_kernels():
    return mock.patch.object(Correlation, "best_method", return_value="direct")


@contextlib.contextmanager
def unoptimized():
    """As CAFFELITE_OPTIMIZE=0."""
    context.set_mode(device=None, optimize=False)
    yield
    context.set_mode(device=None, optimize=True)


def train(layers, seed, iterations, database, weights):
    solver = caffelite.get_solver(f"""
        base_lr: 0.02 momentum: 0.9 weight_decay: 0.0005 lr_policy: "poly" power: 1
        max_iter: {iterations} random_seed: {seed} net_param {{
          layer {{ name: "feed" type: "Data" top: "data" top: "label"
            data_param {{ source: "{database}" backend: LMDB batch_size: 32 cursor: SHUFFLING }}
            transform_param {{ scale: {demo.PIXEL_SCALE} }} }}
          {layers}
          layer {{ name: "loss" type: "SoftmaxWithLoss" bottom: "ip2" bottom: "label" top: "loss" }}
        }}""")
    solver.step(iterations)
    solver.net.save(weights)


def deployed(layers, weights, dtype=np.float32):
    head = 'force_backward: true input: "data" input_dim: [100, 1, 28, 28]'
    return caffelite.Net(f"{head}\n{layers}", weights, caffelite.TEST, dtype=dtype)


def accuracy(net, images, labels):
    return 100 * np.mean(net.forward_all(data=images)["ip2"].argmax(axis=1) == labels)


def saliency(net, images, labels):
    """The gradient of each image's true score with respect to its pixels."""
    net.forward(data=images)
    return net.backward(ip2=np.eye(10)[labels])["data"].reshape(len(images), -1).copy()


def report_saliency(layers, weights, images, labels):
    exact = saliency(deployed(layers, weights, np.float64), images, labels)
    settings = {"as usual": contextlib.nullcontext, "direct": direct_kernels}
    for name, setting in (settings | {"OPTIMIZE=0": unoptimized}).items():
        with setting():
            found = saliency(deployed(layers, weights), images, labels)
        errors = np.abs(found - exact).max(axis=1) / np.abs(exact).max(axis=1)
        print(
            f"  saliency {name}, largest error in a map over its largest value in float64: "
            f"median {np.median(errors):.2g}, worst {errors.max():.2g}"
        )


def report_accuracy(usual, direct):
    for name, scores in ("as usual", usual), ("direct", direct):
        each = " ".join(f"{score:.2f}" for score in scores)
        print(
            f"  {name:8}  {statistics.mean(scores):.2f} ± {statistics.stdev(scores):.2f}% ({each})"
        )
    gaps = np.subtract(usual, direct)
    error = statistics.stdev(gaps) / len(gaps) ** 0.5
    print(f"  difference {gaps.mean():+.2f} points, with a standard error of {error:.2f}")


def compare(layers, sample, folder, seeds, iterations):
    images = sample.test_images[:, None] * np.float32(demo.PIXEL_SCALE)
    weights, usual, direct = folder / "weights.caffemodel", [], []
    for seed in range(1, seeds + 1):
        for scores, setting in (direct, direct_kernels), (usual, contextlib.nullcontext):
            with setting():
                train(layers, seed, iterations, folder / "db", weights)
                scores.append(accuracy(deployed(layers, weights), images, sample.test_labels))
    report_accuracy(usual, direct)
    report_saliency(layers, weights, images[:100], sample.test_labels[:100])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--iterations", type=int, default=1500)
    args = parser.parse_args()
    caffelite.set_num_threads(1)
    sample = demo.load_sample()
    print(f"{len(sample.train_labels)} training and {len(sample.test_labels)} test images")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        demo.write_database(folder / "db", sample.train_images[:, None], sample.train_labels)
        for title, layers in NETS.items():
            print(title, flush=True)
            compare(layers, sample, folder, args.seeds, args.iterations)


if __name__ == "__main__":
    main()
