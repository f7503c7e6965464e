"""The same calls on caffelite.dnn and on cv2.dnn."""

import pickle
import shutil
import sys
import threading
from pathlib import Path

import cv2
import numpy as np
import pytest

import caffelite
from caffelite import dnn
from caffelite.errors import FileError, ShapeError, UsageError
from tests.dnn.pairs import CONV, assert_same_array, assert_same_forward, both, noise
from tests.small_nets import inputs, layer, save_random_model, ssd

BRANCHING = (
    inputs(data=(1, 3, 8, 8))
    + layer("Convolution", "data", "conv", CONV)
    + layer("Scale", "conv", "conv", "scale_param { bias_term: true }", name="scale")
    + layer("ReLU", "conv", "conv", name="relu")
    + layer("Slice", "conv", "left right", name="slice")
    + layer("Sigmoid", "left", "a", name="twin")
    + layer("TanH", "left", "b", name="twin")
    + layer("Reshape", "right", "line", "reshape_param { shape { dim: -1 } }")
    + layer("Eltwise", "a b", "sum")
    + layer("Silence", "sum", "", name="silence")
)


@pytest.fixture
def nets(tmp_path):
    pair = both(BRANCHING, tmp_path)
    for net in pair:
        net.setInput(noise(2, 3, 9, 7))
    return pair


def test_layers_are_listed_as_in_opencv(nets):
    ours, theirs = nets
    assert ours.getLayerNames() == theirs.getLayerNames()
    assert ours.getUnconnectedOutLayersNames() == theirs.getUnconnectedOutLayersNames()
    np.testing.assert_array_equal(*(net.getUnconnectedOutLayers() for net in nets), strict=True)
    for name in (*theirs.getLayerNames(), "data", "left"):
        assert ours.getLayerId(name) == theirs.getLayerId(name)
    assert (ours.getLayer(2).name, ours.getLayer("scale").type) == ("scale", "Scale")
    assert not ours.empty()


def test_forward_gives_each_layers_own_value(nets):
    ours, theirs = nets
    theirs.enableFusion(False)  # Else it gives a fused layer the value of its successor.
    assert_same_forward(nets)
    for name in ours.getLayerNames():
        assert_same_forward(nets, name)
    names = ["relu", "conv", "sum", "scale", "conv"]
    results = ours.forward(names)
    assert isinstance(results, tuple)
    for name, result in zip(names, results, strict=True):
        assert_same_array(result, theirs.forward(name))
    assert results[1].min() < 0


def test_a_convolution_is_one_layer_per_top_and_goes_by_its_name(tmp_path):
    text = inputs(data=(1, 3, 8, 8)) + layer("TanH", "data", "squashed", name="tanh")
    nets = both(text + layer("Convolution", "data squashed", "p q", CONV, name="conv"), tmp_path)
    for net in nets:
        assert net.getLayerNames() == ("tanh", "p", "q")
        assert net.getUnconnectedOutLayersNames() == ("p", "q")
        net.setInput(noise(1, 3, 8, 8))
    assert_same_forward(nets)
    assert_same_forward(nets, "p")
    assert_same_array(nets[0].forward("conv"), nets[1].forward("p"))


def test_the_default_forward_is_one_pass_of_the_whole_plan(nets, monkeypatch):
    engine, spans = nets[0]._builder.engine({}), []
    monkeypatch.setattr(engine, "forward", lambda *span, **_: spans.append(span))
    nets[0].forward()
    nets[0].forward("line")
    nets[0].forward("relu")
    whole = (0, len(engine.nodes) - 1)
    assert spans == [whole, whole, (0, 3)]


def test_results_and_inputs_are_copies(tmp_path):
    text = inputs(x=(1, 2)) + layer("Power", "x", "x", "power_param { shift: 1 }", name="add")
    net, x = dnn.readNetFromCaffe(text.encode()), np.zeros((1, 2), np.float32)
    net.setInput(x)
    x += 10
    first, again = net.forward(), net.forward()
    net.setInput(x)
    assert [y.tolist() for y in (net.forward(), first, again)] == [[[11, 11]], [[1, 1]], [[1, 1]]]


def test_set_input_by_name_with_scale_and_mean(tmp_path):
    nets = both(inputs(p=(1, 3, 2, 2), q=(1, 3, 2, 2)) + layer("Eltwise", "p q", "y"), tmp_path)
    for net in nets:
        net.setInput(np.arange(12, dtype=np.uint8).reshape(1, 3, 2, 2), "q", 0.5, (1, 2, 3))
        net.setInput(noise(1, 3, 2, 2))
        net.setPreferableBackend(dnn.DNN_BACKEND_OPENCV)
        net.setPreferableTarget(dnn.DNN_TARGET_CPU)
    assert_same_forward(nets)
    assert nets[0].getPerfProfile()[0] > 0


def test_a_definition_without_input_shapes(tmp_path):
    conv = layer("Convolution", "data", "conv", CONV)
    _, caffemodel = save_random_model(inputs(data=(1, 3, 8, 8)) + conv, tmp_path)
    (tmp_path / "bare.prototxt").write_text(f'input: "data"\n{conv}')
    nets = [m.readNet(str(tmp_path / "bare.prototxt"), caffemodel) for m in (dnn, cv2.dnn)]
    assert nets[0].getLayerNames() == ("conv",)
    for net in nets:
        net.setInput(noise(1, 3, 5, 6))
    assert_same_forward(nets)


def test_weights_are_read_and_set_in_loose_shapes(nets):
    for ours, theirs in zip(*(net.getLayer(1).blobs for net in nets), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    for net in nets:
        net.getLayer(net.getLayerId("conv")).blobs = [noise(4, 3, 3, 3)]
        net.getLayer(net.getLayerId("scale")).blobs = [noise(1, 4), noise(4, 1)]
    assert_same_forward(nets)


@pytest.mark.parametrize("threshold", [0.4, 0.8, 2])
def test_detections_go_by_score_and_are_padded_with_zero_rows(threshold, tmp_path):
    nets = both(ssd(detection=f"keep_top_k: 20 confidence_threshold: {threshold}"), tmp_path)
    for net in nets:
        net.setInput(noise(2, 3, 24, 32))
    assert_same_forward(nets)
    assert nets[0].getFLOPS((1, 3, 24, 32)) == nets[1].getFLOPS((1, 3, 24, 32))


def test_proposals_are_padded_with_zero_rows(tmp_path):
    text = inputs(scores=(1, 4, 3, 3), offsets=(1, 8, 3, 3), info=(1, 3))
    settings = "proposal_param { ratio: 1 scale: [2, 4] post_nms_topn: 30 min_size: 1 }"
    nets = both(text + layer("Proposal", "scores offsets info", "rois", settings), tmp_path)
    for net in nets:
        net.setInput(np.abs(noise(1, 4, 3, 3)), "scores")
        net.setInput(noise(1, 8, 3, 3) / 10, "offsets")
        net.setInput(np.array([[48, 48, 1]], np.float32), "info")
    ours, theirs = (net.forward() for net in nets)
    assert ours.shape == theirs.shape == (30, 5)
    assert ours[0].any()
    assert not ours[-1].any()


def test_every_way_to_name_the_files(tmp_path):
    prototxt, caffemodel = save_random_model(BRANCHING, tmp_path)
    text, weights = Path(prototxt).read_bytes(), np.fromfile(caffemodel, np.uint8)
    renamed = tmp_path / "deploy.prototxt.txt"
    renamed.write_bytes(text)
    for net in (
        dnn.readNet(renamed, caffemodel),
        dnn.readNet(caffemodel, str(renamed)),
        dnn.readNet(model=caffemodel, config=prototxt, framework="Caffe"),
        dnn.readNet(caffemodel, prototxt, None),
        dnn.readNet(shutil.copy(caffemodel, tmp_path / "model.bin"), renamed),
        dnn.readNet(prototxt, weights),
        dnn.readNet("caffe", weights, text),
        dnn.readNet("caffe", bufferModel=weights, bufferConfig=text),
        dnn.readNet(framework="caffe", bufferModel=weights, bufferConfig=text),
        dnn.readNetFromCaffe(bytearray(text), weights),
        dnn.readNetFromCaffe(prototxt=prototxt, caffeModel=caffemodel),
        dnn.readNetFromCaffe(bufferProto=text, bufferModel=weights),
    ):
        expected = cv2.dnn.readNet(prototxt, caffemodel).getLayer(1).blobs[0]
        np.testing.assert_array_equal(net.getLayer(1).blobs[0], expected)
    assert not dnn.readNetFromCaffe(prototxt, "").getLayer(1).blobs[0].any()


def test_mistakes_are_explained(tmp_path):
    prototxt, caffemodel = save_random_model(BRANCHING, tmp_path)
    net = dnn.readNet(prototxt, caffemodel)
    for call, error, message in [
        (lambda: dnn.readNetFromCaffe(caffemodel, prototxt), FileError, "net.caffemodel"),
        (lambda: dnn.readNetFromCaffe("a: b"), FileError, "no such file"),
        (lambda: dnn.readNet(prototxt, caffemodel, "darknet"), UsageError, "darknet"),
        (lambda: dnn.readNetFromCaffe(), UsageError, "prototxt"),
        (lambda: dnn.readNetFromCaffe(prototxt, b""), FileError, "weights file is empty"),
        (lambda: dnn.readNet("caffe", np.uint8([]), BRANCHING.encode()), FileError, "empty"),
        (lambda: dnn.readNetFromCaffe(b"base_lr: 0.1"), FileError, "a solver definition"),
        (lambda: net.getParam("conv", 2), UsageError, r"has 2 blob\(s\)"),
        (lambda: net.forward(outputs="relu"), UsageError, "a name or a list of names"),
        (lambda: net.forward(), UsageError, "call setInput"),
        (lambda: net.setInput(noise(1), "image"), UsageError, r"inputs are \['data'\]"),
        (lambda: net.setInput(None), UsageError, "real numbers"),
        (lambda: net.forward("relu1"), UsageError, 'no layer called "relu1".*"relu"'),
        (lambda: net.getLayer(-1), UsageError, "from 1 to 9"),
        (lambda: setattr(net.getLayer(1), "blobs", [noise(5)]), ShapeError, r"\(4, 3, 3, 3\)"),
        (lambda: (net.setInput(noise(1, 8, 8, 3)), net.forward()), ShapeError, 'layer "conv"'),
    ]:
        with pytest.raises(error, match=message) as caught:
            call()
        for each in (caught.value, pickle.loads(pickle.dumps(caught.value))):
            assert isinstance(each, error) and isinstance(each, cv2.error)
            assert each.msg == str(caught.value)
    net.setInput(noise(1, 3, 8, 8))
    assert net.forward().shape == (1, 2, 6, 6)


def test_each_thread_gets_the_result_of_its_own_input():
    net = dnn.readNetFromCaffe((inputs(x=(1, 1)) + layer("AbsVal", "x", "y")).encode())
    all_set, results = threading.Barrier(3), {}

    def work(value):
        net.setInput([[value]])
        all_set.wait(timeout=30)
        results[value] = net.forward().item()

    threads = [threading.Thread(target=work, args=(value,)) for value in (1, 2, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {1: 1, 2: 2, 3: 3}


def leaves(nested):
    """The arrays in nested tuples, each with its place."""
    if not isinstance(nested, tuple):
        return {(): nested}
    return {(i, *at): leaf for i, item in enumerate(nested) for at, leaf in leaves(item).items()}


@pytest.mark.parametrize(
    "call",
    [
        'forwardAndRetrieve(["slice", "relu", "silence"])',
        'forward(None, "slice")',
        'forward(outputBlobs=None, outputName="slice")',
        'forward(outputName="slice")',
        'forward(outBlobNames=["slice", "sum"])',
        'forward(np.array(["sum", "relu"]))',
        "forward([])",
        'getParam(layerName="conv", numParam=1)',
        "getParam(layer=2)",
        "getLayersShapes((3, 3, 8, 10))",
        "getLayersShapes(netInputShapes=[(3, 3, 8, 10)])",
    ],
)
def test_calls_that_give_arrays(call, nets):
    ours, theirs = (leaves(eval(f"net.{call}", {"net": net, "np": np})) for net in nets)
    assert ours.keys() == theirs.keys()
    for place, array in ours.items():
        assert_same_array(array, theirs[place])
    assert_same_forward(nets)


@pytest.mark.parametrize(
    "call",
    [
        "getLayerTypes()",
        'getLayersCount("ReLU"), net.getLayersCount("__NetInputLayer__"), net.getLayersCount("")',
        'getLayer(0).name, net.getLayer(0).type, net.getLayer(0).blobs, net.getLayerId("_input")',
        'getLayer(0).outputNameToIndex("data"), net.getLayer(0).outputNameToIndex("im_info")',
        'getLayer(layerName="slice").outputNameToIndex("right"), net.getLayer(1).preferableTarget',
        "getFLOPS((2, 3, 9, 8)), net.getFLOPS(netInputShapes=[(1, 3, 5, 5)])",
        "getFLOPS(1, (2, 3, 9, 8)), net.getFLOPS(netInputShape=(1, 3, 5, 5), layerId=5)",
        "getMemoryConsumption((2, 3, 9, 8)), net.getMemoryConsumption(1, (1, 3, 5, 5))",
        'enableFusion(False), net.enableWinograd(useWinograd=False), net.setHalideScheduler("")',
    ],
)
def test_calls_that_give_facts(call, nets):
    ours, theirs = (eval(f"net.{call}", {"net": net}) for net in nets)
    assert ours == theirs


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Convolution", CONV.replace("}", "group: 2 }")),
        ("Deconvolution", CONV),
        ("InnerProduct", "inner_product_param { num_output: 5 }"),
        ("Pooling", "pooling_param { kernel_size: 3 stride: 2 }"),
        ("Pooling", "pooling_param { pool: AVE kernel_h: 3 kernel_w: 2 }"),
        ("Pooling", "pooling_param { pool: AVE global_pooling: true }"),
        ("LRN", ""),
        ("LRN", "lrn_param { norm_region: WITHIN_CHANNEL local_size: 3 }"),
        ("Power", "power_param { power: 2 }"),
        ("MVN", "mvn_param { normalize_variance: false }"),
        *((kind, "") for kind in ("AbsVal", "BatchNorm", "BNLL", "Dropout", "ELU", "Exp", "Log")),
        *((kind, "") for kind in ("MVN", "Power", "PReLU", "ReLU6", "Softmax", "Swish")),
    ],
)
def test_operations_are_counted_as_in_opencv(kind, settings, tmp_path):
    ours, theirs = both(inputs(x=(1, 6, 7, 11)) + layer(kind, "x", "y", settings), tmp_path)
    assert ours.getFLOPS((2, 6, 7, 11)) == theirs.getFLOPS((2, 6, 7, 11))


def test_one_blob_is_set_and_the_inputs_are_renamed(nets):
    for net in nets:
        net.setParam("conv", 1, noise(4, 1))
        net.setParam(layer=2, numParam=0, blob=noise(1, 4))
        net.setInputsNames(["image"])
        net.setInput(noise(1, 3, 8, 8), name="image")
    assert_same_forward(nets)


def test_the_layers_share_the_time_of_the_last_pass(nets, monkeypatch):
    net = nets[0]
    assert net.getPerfProfile()[0] == 0
    before = net.forward()
    total, times = net.getPerfProfile()
    assert times.shape == (len(net.getLayerNames()),)
    assert times[0] > 0 and times.min() >= 0 and times.sum() == pytest.approx(total)

    monkeypatch.setattr(net._builder.engine({}), "profile", None)  # Once is enough.
    net.forward("relu")
    total, times = net.getPerfProfile()
    assert times[:3].sum() == pytest.approx(total) and not times[3:].any()
    np.testing.assert_array_equal(net.forward(), before)


def test_the_time_is_in_the_ticks_of_this_systems_opencv(nets, monkeypatch):
    nets[0].forward()
    monkeypatch.setattr(cv2, "getTickFrequency", lambda: 1e9)
    nanoseconds, _ = nets[0].getPerfProfile()
    monkeypatch.setattr(cv2, "getTickFrequency", lambda: 1e7)  # As on Windows.
    ticks, times = nets[0].getPerfProfile()
    assert ticks == pytest.approx(nanoseconds / 100, abs=1) and times.sum() == pytest.approx(ticks)


def test_other_formats_and_names_go_to_opencv(tmp_path):
    files = save_random_model(inputs(x=(1, 3)) + layer("TanH", "x", "y"), tmp_path)
    caffelite.export_onnx(*files, path := tmp_path / "net.onnx")
    for loaded in (
        dnn.readNet(path),
        dnn.readNet(str(path), None, "onnx"),
        dnn.readNet("onnx", np.fromfile(path, np.uint8)),
        dnn.readNetFromONNX(str(path)),
    ):
        assert type(loaded) is cv2.dnn.Net
        loaded.setInput(noise(1, 3))
        assert_same_array(loaded.forward(), np.tanh(noise(1, 3)))
    assert type(dnn.ClassificationModel(str(path))) is cv2.dnn.ClassificationModel
    assert not hasattr(dnn, "readNetFromNothing")


def test_without_opencv_they_say_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(UsageError, match="needs OpenCV"):
        dnn.readNet("net.onnx")
    with pytest.raises(AttributeError, match="needs OpenCV"):
        dnn.readNetFromONNX("net.onnx")
