"""examples/detect_faces.py, with a detector that sees a face wherever the photo is red."""

import runpy
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import caffelite
from tests.small_nets import inputs, layer

EXAMPLE = Path(__file__).parents[2] / "examples" / "detect_faces.py"

DETECTOR = (
    inputs(data=(1, 3, 300, 300))
    + layer("Pooling", "data", "cells", "pooling_param { pool: AVE kernel_size: 150 stride: 150 }")
    + layer("Convolution", "cells", "loc", "convolution_param { num_output: 4 kernel_size: 1 }")
    + layer("Convolution", "cells", "conf", "convolution_param { num_output: 2 kernel_size: 1 }")
    + layer("Softmax", "conf", "prob")
    + layer("Permute", "prob", "scores", "permute_param { order: [0, 2, 3, 1] }")
    + layer("PriorBox", "cells data", "priors", "prior_box_param { min_size: 150 }")
    + layer(
        "DetectionOutput",
        "loc scores priors",
        "out",
        "detection_output_param { num_classes: 2 keep_top_k: 9 }",
    )
)


def test_it_draws_the_box_in_the_photos_own_pixels(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("net.prototxt").write_text(DETECTOR)
    net = caffelite.Net(DETECTOR)
    net.params["conf"][0].data[1, 2] = 1
    net.save("net.caffemodel")
    photo = np.zeros((40, 80, 3), np.uint8)
    photo[:20, 40:, 0] = 255
    Image.fromarray(photo).save("in.png")
    monkeypatch.setattr(sys, "argv", ["", "net.prototxt", "net.caffemodel", "in.png", "out.png"])

    runpy.run_path(str(EXAMPLE), run_name="__main__")

    assert capsys.readouterr().out == "1.00 at [40, 0, 80, 20]\n"
    with Image.open("out.png") as marked:
        assert [marked.getpixel((x, 10)) for x in (39, 40, 41)] == [
            (0, 0, 0),
            (0, 255, 0),
            (255, 0, 0),
        ]
