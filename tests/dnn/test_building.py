"""Files that OpenCV runs although Caffe would not, and weights that a script supplies."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import caffelite
from caffelite import dnn
from caffelite.dnn.opencv import displaced
from caffelite.errors import DataError, DefinitionError, FileError, ShapeError
from caffelite.proto.caffe_pb2 import SolverState
from tests.dnn.pairs import CONV, assert_same_output, both_with, caffemodel, noise
from tests.small_nets import inputs, layer, save_random_model

FC = "inner_product_param { num_output: 2 }"
BODY = layer("Convolution", "x", "conv", CONV) + layer("InnerProduct", "conv", "fc", FC)
WEIGHTS = {"conv": [noise(4, 3, 3, 3), noise(4)], "fc": [noise(2, 36), noise(2)]}
IMAGE = noise(2, 3, 5, 5)


@pytest.mark.parametrize(
    "stated", [(1, 1, 1, 1), (0, 0, 0, 0), (1, 3, 9, 9), (1, 3, -1, -1), (1, 5, 5, 3)], ids=str
)
def test_the_input_shapes_the_net_whatever_the_prototxt_says(stated):
    nets = both_with(inputs(x=stated) + BODY, **WEIGHTS)
    np.testing.assert_array_equal(*(net.getParam("fc") for net in nets), strict=True)
    for net in nets:
        net.setParam("conv", 1, noise(4, 1))
    assert_same_output(nets, IMAGE)


def test_a_wrong_first_input_is_blamed_and_spoils_nothing():
    nets = both_with(inputs(x=(1, 3, 5, 5)) + BODY, **WEIGHTS)
    nets[0].setInput(noise(1, 5, 5, 3))
    with pytest.raises(ShapeError, match=r'layer "conv".*channels'):
        nets[0].forward()
    assert_same_output(nets, IMAGE)


@pytest.mark.parametrize(
    ("kind", "settings", "shapes"),
    [
        ("Convolution", CONV, [(4, 3, 3, 3)]),
        ("Convolution", CONV, [(4, 3, 3, 3), (1, 4)]),
        ("Convolution", CONV.replace("}", "bias_term: false }"), [(4, 3, 3, 3), (4,)]),
        ("Deconvolution", CONV, [(3, 4, 3, 3)]),
        ("InnerProduct", FC, [(2, 3, 5, 5), (2,)]),
        ("Scale", "", [(1, 3, 1, 1)]),
        ("Scale", "scale_param { bias_term: true }", [(3,)]),
        ("PReLU", "", [(1, 3, 1, 1)]),
        ("PReLU", "", [(1,)]),
        ("BatchNorm", "", [(3,), (3,)]),
    ],
)
def test_weights_in_shapes_that_only_opencv_takes(kind, settings, shapes):
    text = inputs(x=IMAGE.shape) + layer(kind, "x", "y", settings)
    assert_same_output(both_with(text, y=[abs(noise(*shape)) for shape in shapes]), IMAGE)


def test_weights_the_wrong_way_round_are_refused(tmp_path):
    (path := tmp_path / "turned.caffemodel").write_bytes(caffemodel(fc=[noise(36, 2), noise(2)]))
    net = dnn.readNetFromCaffe(('input: "x"' + BODY).encode(), path)
    net.setInput(IMAGE)
    with pytest.raises(ShapeError, match=r'turned.caffemodel: layer "fc".*\(36, 2\).*\(2, 36\)'):
        net.forward()


@pytest.mark.parametrize(
    ("body", "weights", "error", "message"),
    [
        (layer("Rellu", "x", "y"), {}, DefinitionError, r'a.prototxt.*"y".*unknown layer type'),
        (layer("MatMul", "x", "y"), {}, DefinitionError, r'a.prototxt.*"y".*cannot run it'),
        (BODY, {"fc": [noise(5, 36), noise(5)]}, ShapeError, r'a.caffemodel.*"fc".*\(5, 36\)'),
        (BODY, {"conv": [noise(5, 3, 3, 3), noise(5)]}, ShapeError, r'a.caffemodel.*"conv".*\(5, '),
    ],
)
def test_faults_that_no_input_cures_are_reported_by_reading(
    body, weights, error, message, tmp_path, monkeypatch
):
    files = tmp_path / "a.prototxt", tmp_path / "a.caffemodel"
    files[0].write_text(inputs(x=IMAGE.shape) + body)
    files[1].write_bytes(caffemodel(**WEIGHTS | weights))
    with pytest.raises(error, match=message):
        dnn.readNetFromCaffe(*files)

    monkeypatch.setitem(displaced, "readNet", cv2.dnn.readNet)  # As install_into_opencv does.
    net = dnn.readNetFromCaffe(*files)
    net.setInput(IMAGE)
    with pytest.raises(error, match=message):
        net.forward()


@pytest.mark.parametrize(
    ("kind", "block", "kept", "setting"),
    [
        ("Softmax", "softmax", "", "log_softmax: 1"),
        ("Softmax", "extra", "", "axis: 2"),
        ("LRN", "lrn", "local_size: 3", "bias: 2"),
        ("LRN", "lrn", "local_size: 3", "norm_by_size: 0"),
        ("ReLU6", "relu6", "", "max_value: 1"),
        ("Interp", "interp", "zoom_factor: 2", "half_pixel_centers: 1"),
    ],
)
def test_an_unknown_setting_is_skipped_only_if_opencv_skips_it(kind, block, kept, setting, caplog):
    def nets(extra):
        settings = f"{block}_param {{ {kept} {extra} }}"
        return both_with('input: "x"' + layer(kind, "x", "y", settings))

    assert_same_output(skipping := nets("colour: 1"), IMAGE)
    assert "colour" in caplog.text or block in caplog.text
    ours, theirs = nets(setting)
    for net in (ours, theirs):
        net.setInput(IMAGE)
    assert not np.allclose(theirs.forward(), skipping[1].forward())
    with pytest.raises(DefinitionError, match=f'"y".*OpenCV applies {setting.split(":")[0]} '):
        ours.forward()


@pytest.mark.parametrize("conv", [WEIGHTS["conv"], WEIGHTS["conv"][:1]], ids=["exact", "refitted"])
def test_the_loaders_warnings_name_the_file(conv, tmp_path, caplog):
    (path := tmp_path / "partial.caffemodel").write_bytes(caffemodel(conv=conv))
    net = dnn.readNetFromCaffe((inputs(x=IMAGE.shape) + BODY).encode(), path)
    net.setInput(IMAGE)
    net.forward()
    assert f'no weights in {path} for "fc"' in caplog.text


def test_a_top_may_repeat_its_bottoms_name_without_running_in_place():
    pool = "pooling_param { kernel_size: 2 stride: 2 }"
    text = (
        inputs(x=IMAGE.shape)
        + layer("Pooling", "x", "x", pool, name="pool")
        + layer("TanH", "x", "side")
        + layer("ReLU", "x", "x", name="relu")
        + layer("Sigmoid", "x", "x", name="sigmoid")
        + layer("Eltwise", "x side", "sum")
    )
    assert_same_output(both_with(text), IMAGE)


def test_empty_weights_are_called_so_in_either_order():
    text = (inputs(x=IMAGE.shape) + BODY).encode()
    for arguments in [(text, b""), (b"", text), ("caffe", b"", text)]:
        with pytest.raises(FileError, match="weights file is empty"):
            dnn.readNet(*arguments)


def test_the_files_may_go_once_they_are_read(tmp_path):
    files = save_random_model(inputs(x=IMAGE.shape) + BODY, tmp_path)
    nets = [module.readNetFromCaffe(*files) for module in (dnn, cv2.dnn)]
    for file in files:
        Path(file).unlink()
    assert_same_output(nets, IMAGE)


@pytest.mark.parametrize("in_file", [[], ["conv"], ["conv", "fc"]], ids=str)
@pytest.mark.parametrize("assigns", [False, True])
def test_only_weights_never_loaded_or_assigned_get_a_warning(in_file, assigns, caplog):
    text = inputs(x=(1, 1, 1, 1)) + BODY
    net, _ = both_with(text, **{name: WEIGHTS[name] for name in in_file})
    missing = [name for name in WEIGHTS if name not in in_file]
    if assigns or not missing:
        for name in missing:
            net.getLayer(name).blobs = WEIGHTS[name]
        assert_same_output([net, both_with(text, **WEIGHTS)[1]], IMAGE)
        assert "weights" not in " ".join(r.message for r in caplog.records if r.levelname != "INFO")
    else:
        net.setInput(IMAGE)
        net.forward(), net.forward()
        assert caplog.text.count("never loaded or assigned") == 1
        assert f'layer "{missing[0]}"' in caplog.text


@pytest.mark.parametrize("types", [[], ["InnerProduct"]], ids=str)
def test_shrinking_writes_what_opencv_writes(types, tmp_path):
    prototxt, weights = save_random_model(inputs(x=IMAGE.shape) + BODY, tmp_path)
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    dnn.shrinkCaffeModel(weights, ours, types)
    cv2.dnn.shrinkCaffeModel(weights, theirs, types)
    assert ours.read_bytes() == theirs.read_bytes()
    assert ours.stat().st_size < Path(weights).stat().st_size
    assert_same_output([m.readNetFromCaffe(prototxt, ours) for m in (dnn, cv2.dnn)], IMAGE)
    with pytest.raises(FileError, match=r"net\.prototxt"):
        dnn.shrinkCaffeModel(prototxt, ours)


def test_shrinking_refuses_a_weight_that_would_become_infinite(tmp_path):
    net = caffelite.Net(inputs(x=IMAGE.shape) + BODY)
    net.params["fc"][1].data[0] = 7e4
    net.save(whole := tmp_path / "whole")
    with pytest.raises(DataError, match=r'whole: layer "fc" has the weight 70000'):
        dnn.shrinkCaffeModel(whole, tmp_path / "half")
    assert not (tmp_path / "half").exists()


@pytest.mark.parametrize("history", [[], [{"data": [1.0]}]], ids=["no history", "history"])
def test_shrinking_takes_no_other_message_for_an_old_caffemodel(history, tmp_path):
    state = SolverState(iter=3, learned_net="a.caffemodel", history=history)
    (path := tmp_path / "state").write_bytes(state.SerializeToString())
    with pytest.raises(FileError, match="state: cannot use this as the weights file"):
        dnn.shrinkCaffeModel(path, tmp_path / "half")
