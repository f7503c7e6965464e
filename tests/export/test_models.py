"""What is exported of a whole net, the check, the command, and failures."""

import sys

import numpy as np
import pytest

import caffelite
from caffelite.cli import main
from caffelite.errors import (
    CaffeliteError,
    DefinitionError,
    FileError,
    MissingExtraError,
    UsageError,
)
from caffelite.export.converters import conversion
from caffelite.layer_types.activations import TanHLayer
from tests.export.runtime import Exported, normal
from tests.small_nets import inputs, layer, save_random_model

DENSE = "inner_product_param { num_output: 4 }"
CLASSIFIER = (
    inputs(data=(1, 2, 3, 3))
    + layer("InnerProduct", "data", "fc", DENSE)
    + layer("TanH", "fc", "fc", name="tanh")
    + layer("Softmax", "fc", "prob")
)


class Doubling(caffelite.Layer):
    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        top[0].data[...] = 2 * bottom[0].data


WITH_PYTHON = CLASSIFIER + layer(
    "Python", "prob", "twice", f'python_param {{ module: "{__name__}" layer: "Doubling" }}'
)


def test_inputs_and_outputs_have_the_blobs_names_and_a_free_batch(tmp_path):
    exported = Exported(CLASSIFIER, tmp_path)
    assert exported.inputs == {"data": ["batch", 2, 3, 3]}
    assert exported.outputs == {"prob": ["batch", 4]}


def test_a_chosen_blob_is_taken_after_its_in_place_layers(tmp_path):
    exported = Exported(CLASSIFIER, tmp_path, outputs=["fc", "prob"])
    assert list(exported.outputs) == ["fc", "prob"]
    exported.assert_matches_net(data=normal(5, 2, 3, 3))


def test_an_output_in_place_on_an_input_gets_a_name_of_its_own(tmp_path):
    exported = Exported(inputs(x=(1, 2)) + layer("ReLU", "x", "x", name="relu"), tmp_path)
    assert (list(exported.inputs), list(exported.outputs)) == (["x"], ["x_1"])


def test_losses_give_way_to_predictions_and_data_layers_to_inputs(tmp_path):
    memory = "memory_data_param { batch_size: 2 channels: 3 height: 1 width: 1 }"
    text = layer("MemoryData", "", "data label", memory) + layer(
        "InnerProduct", "data", "fc", DENSE
    )
    text += layer("SoftmaxWithLoss", "fc label", "loss") + layer("Accuracy", "fc label", "hits")
    exported = Exported(text, tmp_path, check=True)
    assert (exported.inputs, exported.outputs) == (
        {"data": ["batch", 3, 1, 1]},
        {"fc": ["batch", 4]},
    )


def test_a_silenced_blob_is_the_output_if_there_is_no_other(tmp_path):
    exported = Exported(CLASSIFIER + layer("Silence", "prob", "", name="end"), tmp_path)
    assert list(exported.outputs) == ["prob"]


def test_dummy_data_is_the_input_if_there_is_no_other(tmp_path):
    text = layer("DummyData", "", "x", "dummy_data_param { shape { dim: [1, 3] } }")
    Exported(text + layer("TanH", "x", "y"), tmp_path).assert_matches_net(x=normal(2, 3))


def reshaped(dims):
    return inputs(x=(1, 6)) + layer(
        "Reshape", "x", "y", f"reshape_param {{ shape {{ dim: {dims} }} }}"
    )


def test_a_reshape_that_spells_out_the_batch_size_is_freed(tmp_path):
    exported, x = Exported(reshaped([1, 2, 3]), tmp_path, check=True), normal(4, 6).astype("f")
    np.testing.assert_array_equal(exported.session.run(None, {"x": x})[0], x.reshape(4, 2, 3))


def test_a_reshape_that_folds_the_batch_does_as_in_caffe_and_is_reported(tmp_path, caplog):
    Exported(reshaped([1, -1, 3]), tmp_path).assert_matches_net(x=normal(4, 6))
    assert 'layer "y" (Reshape) fixes the first dimension' in caplog.text


def test_a_net_that_takes_one_batch_size_keeps_it_and_says_why(tmp_path, caplog):
    assert Exported(reshaped([3, 2]), tmp_path, check=True).inputs == {"x": [1, 6]}
    assert "stays fixed" in caplog.text
    assert 'layer "y" (Reshape)' in caplog.text


def test_input_shapes_replace_the_definitions(tmp_path):
    text = inputs(x=(1, 1, 4, 4)) + layer("Pooling", "x", "y", "pooling_param { kernel_size: 2 }")
    exported = Exported(text, tmp_path, input_shapes={"x": (1, 1, 9, 5)})
    assert exported.outputs == {"y": ["batch", 1, 8, 4]}


def test_the_part_before_a_python_layer_can_be_exported(tmp_path):
    Exported(WITH_PYTHON, tmp_path, outputs=["prob"]).assert_matches_net(data=normal(2, 2, 3, 3))


SAMPLING = layer("Dropout", "prob", "y", "dropout_param { sample_weights_test: true }")


@pytest.mark.parametrize(
    ("text", "options", "error", "message"),
    [
        (WITH_PYTHON, {}, DefinitionError, r'net.prototxt:5: layer "twice" \(Python\).*prob'),
        (CLASSIFIER + SAMPLING, {}, DefinitionError, r'layer "y" \(Dropout\).*at random'),
        (CLASSIFIER, {"outputs": ["prop"]}, UsageError, 'no blob called "prop".*"prob"'),
        (CLASSIFIER, {"input_shapes": {"x": [1]}}, UsageError, r"inputs are \['data'\]"),
        (CLASSIFIER, {"input_shapes": {"data": [1.5]}}, UsageError, "whole numbers"),
        (CLASSIFIER, {"check_inputs": {"x": [1]}}, UsageError, r"inputs are \['data'\]"),
        (inputs(x=(1,)), {}, DefinitionError, "nothing to export"),
    ],
    ids=range(7),
)
def test_a_failure_is_explained_and_leaves_the_folder_as_it_was(
    text, options, error, message, tmp_path
):
    files, folder = save_random_model(text, tmp_path), tmp_path / "out"
    folder.mkdir()
    (folder / "old.onnx").write_text("old")
    for name in ("old.onnx", "new.onnx"):
        with pytest.raises(error, match=message):
            caffelite.export_onnx(*files, folder / name, **options)
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [("old.onnx", "old")]


def test_the_check_catches_a_wrong_conversion(tmp_path, monkeypatch):
    files = save_random_model(CLASSIFIER, tmp_path)
    assert 0 <= caffelite.export_onnx(*files, tmp_path / "a.onnx", check=True)["prob"] < 1e-4
    monkeypatch.setitem(conversion._converters, TanHLayer, lambda _, at: at.x.op("Tanh") * 1.01)
    with pytest.raises(CaffeliteError, match='"prob" differs'):
        caffelite.export_onnx(*files, tmp_path / "b.onnx", check=True)
    assert not (tmp_path / "b.onnx").exists()


def test_the_check_tells_a_tipped_tie_from_a_wrong_value(tmp_path, monkeypatch):
    text = inputs(x=(1, 2)) + layer("TanH", "x", "t") + layer("ArgMax", "t", "y")

    def check(factor):
        factors = np.array([factor, 1])
        monkeypatch.setitem(
            conversion._converters, TanHLayer, lambda _, at: at.x.op("Tanh") * factors
        )
        return caffelite.export_onnx(text, None, tmp_path / "a.onnx", check_inputs={"x": [[1, 1]]})

    assert check(1 + 1e-6) == {"y": 0}
    with pytest.raises(CaffeliteError, match='"t" differs'):
        check(1.01)


def test_a_missing_folder_and_a_missing_extra(tmp_path, monkeypatch):
    with pytest.raises(FileError, match="does not exist"):
        caffelite.export_onnx(CLASSIFIER, None, tmp_path / "nowhere" / "net.onnx")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(MissingExtraError, match=r"\[onnx\]"):
        caffelite.export_onnx(CLASSIFIER, None, tmp_path / "net.onnx")


def test_the_command(tmp_path, caplog):
    command = ["export", *save_random_model(CLASSIFIER, tmp_path), str(tmp_path / "net.onnx")]
    np.savez(tmp_path / "inputs.npz", data=normal(3, 2, 3, 3))
    (tmp_path / "wrong.npz").write_text("<html></html>")

    assert main([*command, "--check_inputs", str(tmp_path / "wrong.npz")]) == 1
    assert main([*command, "--shape", "1,2"]) == 1
    assert not (tmp_path / "net.onnx").exists()

    assert main([*command, "--check", "--outputs", "fc", "--shape", "data=2,2,3,3"]) == 0
    assert main([*command, "--check_inputs", str(tmp_path / "inputs.npz")]) == 0
    assert 'matches "fc"' in caplog.text
    assert 'matches "prob"' in caplog.text
    assert (tmp_path / "net.onnx").exists()
