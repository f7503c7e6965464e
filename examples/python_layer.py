"""Write a layer in Python, check its gradient, and train a net with it.

    python examples/python_layer.py

The layer is Snake, a periodic activation from "Neural Networks Fail to Learn Periodic Functions and
How to Fix It" (Ziyin, Hartwig and Ueda, 2020). The net fits a wave with it.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence

import numpy as np

import caffelite as caffe

Blobs = Sequence[caffe.Blob]


class Snake(caffe.Layer):
    """y = x + sin(a * x)^2 / a, for x of shape (N, C), with a learned frequency a per channel.

    `param_str` is the frequency to start from.
    """

    runs_in_place = False  # Backward needs x, so a net must not let y overwrite it.

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.blobs.add_blob(bottom[0].shape[1])
        self.blobs[0].data[...] = float(self.param_str or 1)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape_like(bottom[0])

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x, a = bottom[0].data, self.blobs[0].data
        top[0].data[...] = x + np.sin(a * x) ** 2 / a

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        x, a, dy = bottom[0].data, self.blobs[0].data, top[0].diff
        # A parameter's diff adds up over passes; a bottom's is overwritten.
        dy_da = x * np.sin(2 * a * x) / a - (np.sin(a * x) / a) ** 2
        self.blobs[0].diff[...] += np.sum(dy * dy_da, axis=0)
        if propagate_down[0]:
            bottom[0].diff[...] = dy * (1 + np.sin(2 * a * x))


class FaultySnake(Snake):
    """Forgets the gradient of the term `x`, to show what the checker says about a mistake."""

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        super().backward(top, propagate_down, bottom)
        bottom[0].diff[...] -= top[0].diff


# The net imports this file by name, from sys.path, as `caffelite train` would.
SOLVER = """
type: "Adam"  base_lr: 0.02  momentum: 0.9  lr_policy: "poly"  power: 1  random_seed: 1
net_param {
  layer { name: "points" type: "Input" top: "x" top: "y" input_param { shape { dim: [128, 1] } } }
  layer { name: "hidden" type: "InnerProduct" bottom: "x" top: "hidden"
          inner_product_param { num_output: 16 weight_filler { type: "xavier" }
                                bias_filler { type: "gaussian" } } }
  layer { name: "snake" type: "Python" bottom: "hidden" top: "hidden"
          python_param { module: "python_layer" layer: "Snake" param_str: "3" } }
  layer { name: "fit" type: "InnerProduct" bottom: "hidden" top: "fit"
          inner_product_param { num_output: 1 } }
  layer { name: "loss" type: "EuclideanLoss" bottom: "fit" bottom: "y" top: "loss" }
}
"""


def check_gradient(layer: caffe.Layer) -> None:
    """In float64, central differences are good enough for a tight threshold."""
    x = caffe.Blob((4, 3), np.float64)
    x.data[...] = np.random.default_rng(0).normal(size=x.shape)
    checker = caffe.GradientChecker(stepsize=1e-5, threshold=1e-7)
    try:
        checker.check_gradient_exhaustive(layer, [x], [caffe.Blob()])
    except caffe.GradientError as error:
        print(f"{type(layer).__name__} fails the check: {error}")
    else:
        print(f"{type(layer).__name__} passes the check.")


def fit_wave(iterations: int) -> None:
    solver = caffe.get_solver(f"max_iter: {iterations} {SOLVER}")
    x = np.linspace(-3, 3, 128)[:, None]
    before = float(solver.net.forward(x=x, y=np.sin(4 * x))["loss"])
    solver.step(iterations)  # The inputs keep the values just given.
    after = float(solver.net.forward()["loss"])
    print(f"Fitting sin(4x): the loss falls from {before:.2g} to {after:.2g}")
    frequencies = solver.net.params["snake"][0].data
    print(f"The frequencies now range from {frequencies.min():.2f} to {frequencies.max():.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--iterations", type=int, default=1000)
    args = parser.parse_args()

    check_gradient(Snake())
    check_gradient(FaultySnake())
    fit_wave(args.iterations)


if __name__ == "__main__":
    main()
