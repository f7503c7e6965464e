"""What OpenCV needs of an exported detector."""

import cv2
import onnx
import onnxruntime
import pytest

import caffelite
from tests.closeness import assert_close
from tests.export.runtime import normal
from tests.small_nets import inputs, layer, save_random_model, ssd

IMAGE = normal(1, 3, 24, 32).astype("float32")
YOLO = """yolo_detection_output_param {
    num_classes: 1 num_box: 1 biases: [1, 1] confidence_threshold: 2 }"""


def test_opencv_4_runs_an_ssd_up_to_its_last_layer(tmp_path):
    files, names = save_random_model(ssd(), tmp_path), ["loc", "scores", "priors"]
    caffelite.export_onnx(*files, tmp_path / "cut.onnx", outputs=names)
    theirs = cv2.dnn.readNetFromONNX(str(tmp_path / "cut.onnx"))
    theirs.setInput(IMAGE)
    ours = caffelite.Net(*files).forward(names, data=IMAGE)
    for name, values in zip(names, theirs.forward(names), strict=True):
        assert_close(values, ours[name])


@pytest.mark.parametrize(
    "text",
    [
        ssd(detection="keep_top_k: 5 confidence_threshold: 2"),
        inputs(data=IMAGE.shape)
        + layer("Concat", "data data", "map")
        + layer("YoloDetectionOutput", "map", "found", YOLO),
    ],
    ids=["SSD", "YOLO"],
)
def test_no_tensor_is_empty_when_nothing_is_detected(text, tmp_path):
    """OpenCV 5.0 would crash on one."""
    caffelite.export_onnx(*save_random_model(text, tmp_path), tmp_path / "net.onnx")
    model = onnx.load(tmp_path / "net.onnx")
    inner = [name for node in model.graph.node[:-1] for name in node.output]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    rows, *others = session.run(None, {"data": IMAGE})
    assert rows.ravel().tolist() == [0] + [-1] * 6
    assert [name for name, values in zip(inner, others, strict=True) if not values.size] == []
