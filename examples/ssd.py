"""Train a small SSD from JPEG and Pascal VOC files, as one would on real photographs.

    python examples/ssd.py

It draws a data set of shapes, runs `caffelite convert_annoset` and `caffelite train`, checks the
logged mean average precision against a computation of its own, and draws some detections.
"""

from __future__ import annotations

import argparse
import functools
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from _shapes import CLASSES, write_data_set
from PIL import Image, ImageDraw

import caffelite as caffe
from caffelite import layers as L
from caffelite import params as P
from caffelite.proto.caffe_pb2 import SolverParameter

SIDE, MEAN, SCALE = 96, 128, 1 / 64
TEST_BATCH = 10
NUM_CLASSES = len(CLASSES) + 1  # With the background, which is label 0.
BACKBONE = {  # Channels and stride. A name ends in the side of its map.
    "map48": (16, 2),
    "early24": (32, 2),
    "map24": (32, 1),
    "early12": (48, 2),
    "map12": (48, 1),
    "early6": (64, 2),
    "map6": (64, 1),
    "map3": (64, 2),
}
PRIOR_SIZES = {"map12": (14, 24), "map6": (32, 46), "map3": (60, 84)}  # In pixels of the input.
PRIORS_PER_CELL = 4  # Two squares, a wide box and a tall one.


class Box(NamedTuple):
    image: Path
    name: str
    corners: np.ndarray  # In pixels.
    score: float = 1


# The net


def data_layer(database: str, training: bool) -> tuple[Any, Any]:
    resize = {"height": SIDE, "width": SIDE}
    transform = {"mean_value": MEAN, "scale": SCALE, "resize_param": resize}
    samplers = []
    if training:
        resize["interp_mode"] = ["LINEAR", "AREA", "CUBIC"]
        transform |= {
            "mirror": True,
            "distort_param": {
                "brightness_prob": 0.5,
                "brightness_delta": 32,
                "hue_prob": 0.5,
                "hue_delta": 18,
                "contrast_prob": 0.5,
                "contrast_lower": 0.6,
                "contrast_upper": 1.4,
            },
            "expand_param": {"prob": 0.3, "max_expand_ratio": 1.5},
            "emit_constraint": {"emit_type": "CENTER"},
        }
        window = {"min_scale": 0.6, "min_aspect_ratio": 0.75, "max_aspect_ratio": 1.33}
        covering = {"sampler": window, "sample_constraint": {"min_object_coverage": 0.9}}
        samplers = [{"max_sample": 1}, {**covering, "max_sample": 2, "max_trials": 20}]
    source = {"source": database, "backend": "LMDB", "batch_size": 16 if training else TEST_BATCH}
    return L.AnnotatedData(
        data_param=source, transform_param=transform, batch_sampler=samplers, ntop=2
    )


def add_detector(n: caffe.NetSpec) -> None:
    """From `n.data` to offsets, scores and priors. Layers with weights get names to match by."""
    convolution, top = functools.partial(L.Convolution, kernel_size=3, pad=1), n.data
    for name, (channels, stride) in BACKBONE.items():
        settings = {"stride": stride, "bias_term": False, "weight_filler": {"type": "xavier"}}
        n[f"{name}_conv"] = top = convolution(top, num_output=channels, **settings)
        n[f"{name}_norm"] = top = L.BatchNorm(top, moving_average_fraction=0.95, in_place=True)
        n[f"{name}_scale"] = top = L.Scale(top, bias_term=True, in_place=True)
        n[name] = top = L.ReLU(top, in_place=True)
    for part, values in (("offsets", 4), ("scores", NUM_CLASSES)):
        for name in PRIOR_SIZES:
            n[f"{name}_{part}"] = convolution(
                n[name],
                num_output=PRIORS_PER_CELL * values,
                weight_filler={"type": "gaussian", "std": 0.01},
            )
        heads = (L.Permute(n[f"{name}_{part}"], order=[0, 2, 3, 1]) for name in PRIOR_SIZES)
        n[part] = L.Concat(*map(L.Flatten, heads))
    shapes = {"aspect_ratio": 1.6, "variance": [0.1, 0.1, 0.2, 0.2]}
    priors = (
        L.PriorBox(n[name], n.data, min_size=small, max_size=large, **shapes)
        for name, (small, large) in PRIOR_SIZES.items()
    )
    n.priors = L.Concat(*priors, axis=2)


def define_net(purpose: str) -> caffe.NetSpec:
    """For "train", "test" or "deploy"."""
    n, coding = caffe.NetSpec(), {"num_classes": NUM_CLASSES, "code_type": P.PriorBox.CENTER_SIZE}
    if purpose == "deploy":
        n.data = L.Input(shape={"dim": [1, 3, SIDE, SIDE]})
    else:
        n.data, n.label = data_layer(f"{purpose}_lmdb", training=purpose == "train")
    add_detector(n)
    if purpose == "train":
        n.loss = L.MultiBoxLoss(n.offsets, n.scores, n.priors, n.label, **coding)
        return n
    chances = L.Softmax(L.Reshape(n.scores, shape={"dim": [0, -1, NUM_CLASSES]}), axis=2)
    limits = {"confidence_threshold": 0.01, "keep_top_k": 50, "nms_param": {"nms_threshold": 0.45}}
    n.detections = L.DetectionOutput(n.offsets, L.Flatten(chances), n.priors, **coding, **limits)
    if purpose == "test":
        n.mAP = L.DetectionEvaluate(n.detections, n.label, num_classes=NUM_CLASSES)
    return n


# Training, through the command line


def command(folder: Path, line: str) -> str:
    """Returns the log, and shows its lines on progress as they come."""
    print(f"$ caffelite {line}", flush=True)
    words, log = [sys.executable, "-m", "caffelite", *line.split(), "-minloglevel=0"], ""
    with subprocess.Popen(words, cwd=folder, stderr=subprocess.PIPE, encoding="utf-8") as process:
        for entry in process.stderr:
            log += entry
            if re.search(r"Iteration.*, loss =|Test net output", entry):
                print(" ", entry.partition("] ")[2].strip(), flush=True)
    if process.returncode:
        sys.exit(log[-2000:])
    return log


def train(folder: Path, iterations: int, test_images: int, seed: int) -> float:
    """Returns the mAP that is logged last."""
    for part in ("train", "test"):
        shutil.rmtree(folder / f"{part}_lmdb", ignore_errors=True)  # Of an earlier run.
        flags = "-anno_type detection -label_map_file labels.prototxt -encoded"
        command(folder, f"convert_annoset {flags} ./ {part}.txt {part}_lmdb")
    for purpose in ("train", "test", "deploy"):
        (folder / f"{purpose}.prototxt").write_text(str(define_net(purpose).to_proto()))
    solver = SolverParameter(
        train_net="train.prototxt",
        test_net=["test.prototxt"],
        snapshot_prefix="ssd",
        type="Adam",
        base_lr=0.004,
        momentum=0.9,
        lr_policy="cosine",
        max_iter=iterations,
        display=300,  # At max_iter, a display would move BatchNorm's statistics after the snapshot.
        average_loss=20,
        random_seed=seed,
        test_iter=[test_images // TEST_BATCH],
        test_interval=iterations,
        test_initialization=False,
        eval_type="detection",
        ap_version="MaxIntegral",
    )
    (folder / "solver.prototxt").write_text(str(solver))
    log = command(folder, "train -solver solver.prototxt")
    (folder / "train.log").write_text(log, "utf-8")
    return float(re.findall(r"Test net output #0: mAP = (\S+)", log)[-1])


# The same score again, from the files, with neither the database nor DetectionEvaluate


def detect(net: caffe.Net, path: Path) -> list[Box]:
    image = Image.open(path)
    blob = caffe.dnn.blobFromImage(np.asarray(image), SCALE, (SIDE, SIDE), (MEAN,) * 3, swapRB=True)
    rows = net.forward(data=blob)["detections"][0, 0]
    return [
        Box(path, CLASSES[int(label) - 1], np.multiply(corners, image.size * 2), score)
        for _, label, score, *corners in rows.tolist()
        if label > 0
    ]


def true_boxes(path: Path) -> list[Box]:
    return [
        Box(path, item.findtext("name"), np.array([int(each.text) for each in item.find("bndbox")]))
        for item in ElementTree.parse(path.with_suffix(".xml")).iterfind("object")
    ]


def overlap(a: Box, b: Box) -> float:
    sides = np.minimum(a.corners[2:], b.corners[2:]) - np.maximum(a.corners[:2], b.corners[:2])
    common = sides.clip(0).prod()
    return common / (sum((box.corners[2:] - box.corners[:2]).prod() for box in (a, b)) - common)


def average_precision(found: list[Box], truths: list[Box]) -> float:
    """Of one class, as Pascal VOC has defined it since 2010."""
    taken, precisions, gains = set(), [], []
    for box in sorted(found, key=lambda box: -box.score):
        near = [
            (overlap(box, truth), i) for i, truth in enumerate(truths) if truth.image == box.image
        ]
        best, index = max(near, default=(0, None))
        gains.append(best >= 0.5 and index not in taken)
        taken |= {index} if best >= 0.5 else set()
        precisions.append(len(taken) / len(gains))
    return sum(max(precisions[rank:]) for rank, gain in enumerate(gains) if gain) / len(truths)


def draw(found: list[Box], paths: list[Path], destination: Path) -> None:
    sheet = Image.new("RGB", (4 * 200, 2 * 170), "white")
    for index, path in enumerate(paths[:8]):
        image = Image.open(path)
        pen = ImageDraw.Draw(image)
        for box in (box for box in found if box.image == path and box.score > 0.5):
            pen.rectangle(box.corners.tolist(), outline="white")
            label = f"{box.name} {box.score:.2f}"
            pen.text(box.corners[:2] + 2, label, "white", stroke_width=1, stroke_fill="black")
        sheet.paste(image, (index % 4 * 200, index // 4 * 170))
    sheet.save(destination)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, default=Path("example-output/ssd"))
    parser.add_argument("--iterations", type=int, default=2500)
    parser.add_argument("--images", type=int, default=2000, help="to train on; a fifth more test")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    tests = max(args.images // 5 // TEST_BATCH, 1) * TEST_BATCH
    paths = write_data_set(args.output, {"train": args.images, "test": tests}, args.seed)["test"]
    logged = train(args.output, args.iterations, tests, args.seed)

    weights = args.output / f"ssd_iter_{args.iterations}.caffemodel"
    net = caffe.Net(args.output / "deploy.prototxt", caffe.TEST, weights=weights)
    found = [box for path in paths for box in detect(net, path)]
    truths = [box for path in paths for box in true_boxes(path)]
    precisions = [
        average_precision(
            *([box for box in boxes if box.name == name] for boxes in (found, truths))
        )
        for name in CLASSES
    ]
    print(f"On {tests} test images with {len(truths)} shapes:")
    print(f"  mAP in the log:     {logged:.4f}")
    print(f"  mAP from the files: {np.mean(precisions):.4f}")
    draw(found, paths, args.output / "detections.png")
    print(f"The model and detections.png are in {args.output}")


if __name__ == "__main__":
    main()
