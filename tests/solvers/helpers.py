"""Small training problems, and ways to run them in other processes."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np

import caffelite
from caffelite.cli import main
from caffelite.cli.demo import files as demo
from caffelite.net.weights_binary import binary_layers

TRAIN = [sys.executable, "-m", "caffelite", "train", "-solver", "solver.prototxt"]

REGRESSION = """
name: "Regression"
layer { name: "feed" type: "DummyData" top: "x" top: "y" dummy_data_param {
  shape { dim: 4 dim: 3 } shape { dim: 4 dim: 2 }
  data_filler { type: "gaussian" } data_filler { type: "gaussian" } } }
layer { name: "fit" type: "InnerProduct" bottom: "x" top: "fit"
  param { lr_mult: 1 } param { lr_mult: 2 decay_mult: 0.5 }
  inner_product_param { num_output: 2 weight_filler { type: "xavier" } } }
layer { name: "misfit" type: "EuclideanLoss" bottom: "fit" bottom: "y" top: "loss" }
"""

# Everything that draws random numbers or has a position, and statistics too.
RESTLESS = """
layer { name: "feed" type: "Data" top: "data" top: "label"
  data_param { source: "db" backend: LMDB batch_size: 5 cursor: SHUFFLING rand_skip: 9 }
  transform_param { crop_size: 8 mirror: true scale: 0.01 } }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
  convolution_param { num_output: 4 kernel_size: 3 weight_filler { type: "xavier" } } }
layer { name: "norm" type: "BatchNorm" bottom: "conv" top: "conv" }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "drop" type: "Dropout" bottom: "conv" top: "conv" }
layer { name: "turn" type: "GradientScaler" bottom: "conv" top: "turned"
  gradient_scaler_param { max_iter: 50 upper_bound: 0.1 } }
layer { name: "fit" type: "InnerProduct" bottom: "turned" top: "fit"
  inner_product_param { num_output: 3 weight_filler { type: "xavier" } } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fit" bottom: "label" top: "loss" }
"""
RESTLESS_SETTINGS = """
    type: "Adam" momentum: 0.9 base_lr: 0.01 average_loss: 7 iter_size: 2
    lr_policy: "plateau" gamma: 0.7 plateau_winsize: [9, 6, 11, 20, 20]
    test_iter: 2 test_interval: 10
"""


def definition(settings="", net=REGRESSION):
    """A solver's text, with some defaults for the settings that are not given."""
    defaults = {"base_lr": 0.1, "lr_policy": '"fixed"', "random_seed": 1, "snapshot_prefix": '"m"'}
    rest = " ".join(f"{k}: {v}" for k, v in defaults.items() if f"{k}:" not in settings)
    return f"{settings} {rest}\nnet_param {{ {net} }}"


def make_solver(settings="", net=REGRESSION, **keywords):
    return caffelite.get_solver(definition(settings, net), **keywords)


def write_solver(settings="", net=REGRESSION):
    Path("solver.prototxt").write_text(definition(settings, net))


def write_database(count=23, classes=3):
    """The database that RESTLESS reads."""
    images = np.random.default_rng(0).integers(256, size=(count, 1, 10, 10), dtype=np.uint8)
    demo.write_database(Path("db"), images, np.arange(count) % classes)


def weights_of(net):
    return np.concatenate([blob.data.ravel() for blobs in net.params.values() for blob in blobs])


def weights_in(path):
    layers = binary_layers(Path(path).read_bytes())
    return np.concatenate([a.read().ravel() for layer in layers for a in layer.arrays.values()])


def files_here(folder="."):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def command(line):
    """Run a command line in this process, and return its exit status."""
    return main(line.split())


def _heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextlib.contextmanager
def started(words, **variables):
    """A child whose stderr and stdout are one pipe. It does not outlive the block."""
    root = str(Path(caffelite.__file__).parents[1])
    environment = os.environ | {"PYTHONPATH": root, "CAFFELITE_NUM_THREADS": "1"}
    environment |= {"GLOG_minloglevel": "0", **variables}
    with subprocess.Popen(
        words,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=environment,
        # A test run in the background ignores Ctrl-C, and children would inherit that.
        preexec_fn=_heed_ctrl_c if os.name == "posix" else None,
    ) as child:
        try:
            yield child
        finally:
            child.kill()


def read_until(child, text):
    lines = []
    for line in child.stdout:
        lines.append(line)
        if text in line:
            return "".join(lines)
    raise AssertionError(f"the process ended without {text!r}:\n{''.join(lines)}")


def finish(child, status=0):
    """The rest of the output. `status` None stands for any failure."""
    output = child.communicate(timeout=120)[0]
    assert child.returncode != 0 if status is None else child.returncode == status, output[-3000:]
    return output


def run(words, status=0, **variables):
    with started(words, **variables) as child:
        return finish(child, status)
