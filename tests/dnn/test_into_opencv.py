"""Programs written for OpenCV 4 give its results under `caffelite run`, with no Caffe importer.

`make test-opencv5` names a folder that holds OpenCV 5. Without one, OpenCV 4 plays its part, with
the importer taken away.
"""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import cv2
import numpy as np
import pytest

import caffelite
from tests.small_nets import inputs, layer, save_random_model, ssd
from tests.systems import write_command

STRIPPED_OPENCV = """
import os, sys
folder = os.path.dirname(__file__)
sys.path.remove(folder)
del sys.modules["cv2"]
import cv2
sys.path.insert(0, folder)
del cv2.dnn.readNetFromCaffe, cv2.dnn.shrinkCaffeModel, cv2.dnn.DNN_BACKEND_HALIDE
"""
HEAD = """
import json, cv2, numpy as np
image = cv2.imread("photo.png")
def show(*values):
    print(json.dumps(values, default=lambda array: array.tolist()))
"""
# A package that its users cannot edit, with a command and a __main__.
LIBRARY = """
from cv2.dnn import readNetFromCaffe
def main():
    for weights in ("net.caffemodel", "half.caffemodel"):
        net = readNetFromCaffe("detector/net.prototxt", f"detector/{weights}")
        net.setPreferableBackend(cv2.dnn.DNN_BACKEND_OPENCV)
        net.setInput(cv2.dnn.blobFromImage(image, 0.01, (32, 24), (104, 177, 123)))
        show(net.forward(), cv2.dnn.DNN_BACKEND_HALIDE)
"""
PROGRAMS = {
    "own_crop": """
        class Crop:
            def __init__(self, params, blobs):
                pass
            def getMemoryShapes(self, inputs):
                return [inputs[1]]
            def forward(self, inputs):
                return [inputs[0][:, :, 1:-1, 2:]]

        net = cv2.dnn.readNet("crop/net.caffemodel", "crop/net.prototxt", None)
        cv2.dnn_registerLayer("Crop", Crop)
        net.setInput(cv2.dnn.blobFromImage(image, 1.0, (7, 6)))
        show(net.forward(), isinstance(net, cv2.dnn.Net), isinstance(net, cv2.dnn_Net))
        cv2.dnn_unregisterLayer("Crop")
    """,
    "models_of_two_formats": """
        from cv2.dnn import ClassificationModel as Classifier

        detector = cv2.dnn_DetectionModel("detector/net.caffemodel", "detector/net.prototxt")
        detector.setInputScale(0.01).setInputSwapRB(True)
        show(*detector.detect(image, confThreshold=0.6), isinstance(detector, cv2.dnn_Model))
        for files in (["scores/net.onnx"], ["scores/net.prototxt", "scores/net.caffemodel"]):
            for model in (Classifier(*files), Classifier(cv2.dnn.readNet(*files))):
                model.setInputParams(0.01, (6, 6))
                show(*model.classify(image), model.predict(image), isinstance(model, cv2.dnn.Model))
    """,
    "errors": """
        for files in (["absent.prototxt", "absent.caffemodel"], ["absent.onnx"]):
            try:
                cv2.dnn.readNet(*files)
            except cv2.error:
                show(1)
        net = cv2.dnn.readNetFromCaffe("scores/net.prototxt", "scores/net.caffemodel")
        net.setInput(np.zeros((1, 5, 6, 6), np.float32))
        try:
            net.forward()
        except cv2.error as error:
            show(len(error.msg) > 0)
    """,
    "spawned_worker": """
        import library, multiprocessing
        if __name__ == "__main__":
            worker = multiprocessing.get_context("spawn").Process(target=library.main)
            worker.start()
            worker.join()
    """,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("programs")
    for name in ("detector", "crop", "scores", "library", "bin", "stripped"):
        (root / name).mkdir()
    pixels = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    cv2.imwrite(str(root / "photo.png"), pixels)

    detector = ssd(detection="keep_top_k: 20 confidence_threshold: 0.4 clip: 1")
    _, weights = save_random_model(detector, root / "detector")
    cv2.dnn.shrinkCaffeModel(weights, root / "detector/half.caffemodel")
    image = inputs(data=(1, 3, 6, 6))
    pooled = image + layer("Pooling", "data", "small", "pooling_param { kernel_size: 3 }")
    save_random_model(pooled + layer("Crop", "data small", "cut"), root / "crop")
    scores = image + layer("InnerProduct", "data", "fc", "inner_product_param { num_output: 5 }")
    caffelite.export_onnx(*save_random_model(scores, root / "scores"), root / "scores/net.onnx")

    for name, body in PROGRAMS.items():
        (root / f"{name}.py").write_text(HEAD + textwrap.dedent(body))
    (root / "library/__init__.py").write_text(HEAD + LIBRARY)
    (root / "library/__main__.py").write_text("from . import main\nmain()")
    (root / "stripped/cv2.py").write_text(STRIPPED_OPENCV)
    write_command(root / "bin/detect", "-m library")
    return root


def python(folder, *words, with_importer=False):
    opencv = (
        [] if with_importer else [os.environ.get("CAFFELITE_TEST_OPENCV5", folder / "stripped")]
    )
    paths = [*opencv, Path(caffelite.__file__).parent.parent]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
    }
    done = subprocess.run(
        [sys.executable, *words], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_same_results(ours, expected):
    assert expected
    for line, expected_line in zip(ours.splitlines(), expected.splitlines(), strict=True):
        for value, wanted in zip(json.loads(line), json.loads(expected_line), strict=True):
            assert np.shape(value) == np.shape(wanted)
            np.testing.assert_allclose(value, wanted, rtol=1e-4, atol=1e-4)


@pytest.fixture(scope="module")
def detections(folder):
    return python(folder, "-m", "library", with_importer=True)


@pytest.mark.parametrize("program", ["own_crop", "models_of_two_formats", "errors"])
def test_a_script(program, folder):
    expected = python(folder, f"{program}.py", with_importer=True)
    assert_same_results(python(folder, "-m", "caffelite", "run", f"{program}.py"), expected)


@pytest.mark.parametrize("words", ["-m library", "detect", "spawned_worker.py"])
def test_a_package_however_it_is_started(words, folder, detections):
    assert_same_results(python(folder, "-m", "caffelite", "run", *words.split()), detections)


def test_only_the_call_changes_opencv_and_other_formats_stay_its_own(folder, detections):
    script = """if True:
        import caffelite, caffelite.dnn, cv2
        Net = cv2.dnn.Net
        assert not hasattr(cv2.dnn, "readNetFromCaffe")
        caffelite.install_into_opencv()
        caffelite.install_into_opencv()
        assert type(cv2.dnn.readNet("scores/net.onnx")) is Net and cv2.dnn.Net().empty()
        assert type(cv2.dnn.readNet("scores/net.prototxt")) is caffelite.dnn.Net

        class Mine(cv2.dnn.ClassificationModel):
            def best(self):
                self.setInputSize(6, 6)
                return super().classify(library.image)[0]

        import library
        ours, theirs = Mine("scores/net.prototxt", "scores/net.caffemodel"), Mine("scores/net.onnx")
        assert ours.best() == theirs.best() and isinstance(ours, cv2.dnn.Model)
        library.main()
    """
    assert_same_results(python(folder, "-c", script), detections)


def test_an_opencv_with_an_importer_is_left_alone():
    before = dict(vars(cv2.dnn)), dict(vars(cv2))
    caffelite.install_into_opencv()
    assert (vars(cv2.dnn), vars(cv2)) == before
