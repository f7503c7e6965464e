"""The commands, and `dnn`."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from caffelite import dnn
from caffelite.cli import main
from tests.narrow.nets import error, output, unit
from tests.net.prototxt import dense, inputs, layer, make_net

BODY = unit("a", "x", 16) + unit("b", "a", 16, 1) + dense("y", "b", 5)
DEPLOY = inputs("x", 10, 3, 8, 8) + BODY
IMAGES = " ".join(f"{index}.png" for index in range(10))
MODEL = "deploy weights -mean_value 128 -input_scale 0.01"


@pytest.fixture(autouse=True)
def files(in_tmp_path, always_narrow, monkeypatch):
    monkeypatch.setattr("caffelite.cli.commands.calibrate._TIMING_SECONDS", 0)
    Path("deploy").write_text(DEPLOY)
    make_net(DEPLOY).save("weights")
    rng = np.random.default_rng(0)
    for name in IMAGES.split():
        Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).save(name)


def command(line):
    return main(line.split())


def test_calibrate_reports_and_classify_uses_its_file(capsys, caplog):
    Path("broken.png").write_text("no image")
    assert command(f"calibrate {MODEL} broken.png {IMAGES} -output c") == 0
    report = capsys.readouterr().out
    assert "on 2 image(s) kept aside" in report
    assert 0 < float(re.search(r"^y +([\d.]+)% +\d of 2$", report, re.M)[1]) < 5
    assert re.search(r"Layers left in float32: .+\nSpeed-up here: [\d.]+ times", report)
    assert "broken.png" in caplog.text
    assert "Wrote c, from 8 image(s)" in caplog.text
    scores = []
    for flags in ("", "-precision int8 -calibration c", "-calibration c", "-precision bfloat16"):
        assert command(f"classify {MODEL} 0.png {flags}") == 0
        lines = sorted(re.findall(r'(\S+) - "(\d)"', capsys.readouterr().out), key=lambda m: m[1])
        scores.append(np.array([float(score) for score, _ in lines]))
    assert all(0 < error(found, scores[0]) < 0.05 for found in scores[1:])


def test_time_summary_and_test_take_a_precision(capsys, caplog):
    assert command(f"calibrate {MODEL} 0.png -output c") == 0
    assert "the one image it was made from" in capsys.readouterr().out
    source = layer("data", "DummyData", "", "x label", "dummy_data_param { %s }")
    shapes = "shape { dim: [2, 3, 8, 8] } shape { dim: 2 } data_filler { value: 1 }"
    Path("val").write_text(source % shapes + BODY + layer("loss", "SoftmaxWithLoss", "y label"))
    for line in (
        "time -iterations 1 -model deploy",
        "time -iterations 1 -model val",
        "summary deploy",
    ):
        assert command(f"{line} -precision int8 -calibration c") == 0
        assert "int8 direct" in capsys.readouterr().out
    for flags in ("", "-calibration c"):
        assert command(f"test -model val -weights weights -iterations 1 {flags}") == 0
    exact, found = map(float, re.findall(r"Loss: (\S+)", caplog.text))
    assert 0 < abs(found / exact - 1) < 0.1
    assert "float32" not in caplog.text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"calibrate {MODEL} -output {IMAGES}", '"0.png" looks like an input'),
        (f"calibrate {MODEL} 0.png -output weights", '"weights" looks like an input'),
        (f"calibrate {MODEL} nothing.png -output c", "none of the 1 images could be read"),
        (f"classify {MODEL} 0.png -precision int8", "needs -calibration"),
        (f"classify {MODEL} 0.png -precision half", "invalid choice"),
        (f"classify {MODEL} 0.png -calibration deploy", "deploy: .*calibration file"),
    ],
)
def test_mistakes_get_one_message(line, message, capsys, caplog):
    assert command(line) == 1
    assert re.search(message, caplog.text + capsys.readouterr().err)


@pytest.mark.parametrize("has_shape", [True, False])
def test_dnn_nets_have_the_same_two_methods(has_shape):
    Path("deploy").write_text(DEPLOY if has_shape else 'input: "x"' + BODY)
    x = np.random.default_rng(0).normal(size=(2, 3, 8, 8)).astype(np.float32)
    plain = make_net(inputs("x", *x.shape) + BODY)
    exact = output(plain, {"x": x})
    dnn.readNetFromCaffe("deploy", "weights").calibrate({"x": x} for _ in range(2)).save("c")
    for arguments in (["bfloat16"], ["int8", "c"]):
        net = dnn.readNetFromCaffe("deploy", "weights")
        net.set_precision(*arguments)
        net.setInput(x)
        plain.set_precision(*arguments)
        np.testing.assert_array_equal(net.forward(), output(plain, {"x": x}))
        assert 0 < error(net.forward(), exact) < 0.05
