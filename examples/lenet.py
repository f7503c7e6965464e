"""Train LeNet on all of Fashion-MNIST, and plot its curves.

    python examples/lenet.py

The script writes the two definitions and leaves the rest to the command line. It prints each
command, so you can edit a definition in the output folder and repeat the command there.

Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research.
"""

from __future__ import annotations

import argparse
import importlib.util
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import caffelite as caffe
from caffelite import layers as L

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
DATABASES = {
    "train_lmdb": ("train-images-idx3-ubyte", "train-labels-idx1-ubyte"),
    "test_lmdb": ("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"),
}

SOLVER = """\
train_net: "train.prototxt"
test_net: "test.prototxt"
max_iter: {iterations}
random_seed: 1

# The rate falls in a straight line, to zero at max_iter.
base_lr: 0.02
lr_policy: "poly"
power: 1
momentum: 0.9
weight_decay: 0.0005

display: 100
average_loss: 100
test_interval: {test_interval}
test_iter: {test_batches}
test_initialization: false
snapshot_prefix: "lenet"
"""


def define_net(database: str, batch: int) -> caffe.NetSpec:
    filler = {"weight_filler": {"type": "xavier"}}
    n = caffe.NetSpec()
    n.data, n.label = L.Data(
        source=database,
        backend="LMDB",
        batch_size=batch,
        transform_param={"scale": 1 / 256},
        ntop=2,
    )
    n.conv1 = L.Convolution(n.data, num_output=20, kernel_size=5, **filler)
    n.pool1 = L.Pooling(n.conv1, pool="MAX", kernel_size=2, stride=2)
    n.conv2 = L.Convolution(n.pool1, num_output=50, kernel_size=5, **filler)
    n.pool2 = L.Pooling(n.conv2, pool="MAX", kernel_size=2, stride=2)
    n.ip1 = L.InnerProduct(n.pool2, num_output=500, **filler)
    n.relu1 = L.ReLU(n.ip1, in_place=True)
    n.ip2 = L.InnerProduct(n.relu1, num_output=10, **filler)
    n.loss = L.SoftmaxWithLoss(n.ip2, n.label)
    return n


def write_definitions(folder: Path, iterations: int, test_batches: int) -> None:
    test_net = define_net("test_lmdb", batch=100)
    test_net.accuracy = L.Accuracy(test_net.ip2, test_net.label)
    (folder / "test.prototxt").write_text(str(test_net.to_proto()))
    (folder / "train.prototxt").write_text(str(define_net("train_lmdb", batch=64).to_proto()))
    solver = SOLVER.format(
        iterations=iterations, test_interval=max(1, iterations // 10), test_batches=test_batches
    )
    (folder / "solver.prototxt").write_text(solver)


def find_file(folder: Path, name: str) -> str:
    for path in (folder / name, folder / f"{name}.gz"):
        if path.is_file():
            return str(path.resolve())
    raise SystemExit(
        f"{folder} has neither {name} nor {name}.gz. On Debian or Ubuntu, run\n"
        "  sudo apt install dataset-fashion-mnist\n"
        "Elsewhere, get the four files from https://github.com/zalandoresearch/fashion-mnist "
        "and name their folder with --data."
    )


def run_command(folder: Path, *words: str) -> None:
    print("$ caffelite", shlex.join(words), flush=True)
    if status := subprocess.call([sys.executable, "-m", "caffelite", *words], cwd=folder):
        raise SystemExit(status)  # The command has said why.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=DEBIAN_FOLDER, help="holds the four files")
    parser.add_argument("--output", type=Path, default=Path("example-output/lenet"))
    parser.add_argument("--iterations", type=int, default=5000, help="batches of 64 images")
    parser.add_argument("--test-batches", type=int, default=100, help="batches of 100 images")
    args = parser.parse_args()

    # Whatever is missing should show now, and not after the training.
    if not importlib.util.find_spec("matplotlib"):
        raise SystemExit('The curves need matplotlib: pip install "caffelite[examples]"')
    sources = {db: [find_file(args.data, name) for name in DATABASES[db]] for db in DATABASES}

    args.output.mkdir(parents=True, exist_ok=True)
    write_definitions(args.output, args.iterations, args.test_batches)
    for database, files in sources.items():
        shutil.rmtree(args.output / database, ignore_errors=True)  # That of an earlier run.
        run_command(args.output, "convert_mnist_data", *files, database)
    run_command(args.output, "train", "-solver", "solver.prototxt", "-log_dir", ".")
    newest_log = max(args.output.glob("caffelite.INFO.*")).name
    run_command(args.output, "plot", newest_log, "-output", "curves.png")
    print(f"The weights, the log and curves.png are in {args.output}")


if __name__ == "__main__":
    main()
