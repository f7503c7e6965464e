"""Layers that read the same in two forks: which meaning a net takes, and when it warns."""

import numpy as np
import pytest

import caffelite
from caffelite.cli import main
from caffelite.core import registry
from caffelite.errors import DefinitionError
from tests.small_nets import inputs, layer


def conv(bottom, top, settings, type="Convolution", outputs=1):
    return layer(type, bottom, top, f"convolution_param {{ num_output: {outputs} {settings} }}")


def edge_net(type="Crop", pad=35, settings=""):
    """HED's first three side outputs."""
    text = inputs(data=(1, 1, 8, 9)) + conv("data", "c0", f"kernel_size: 3 pad: {pad}")
    text += layer("ReLU", "c0", "c0", name="relu") + layer(type, "c0 data", "side0", settings)
    for k in (1, 2):
        text += layer("Pooling", f"c{k - 1}", f"p{k}", "pooling_param { kernel_size: 2 stride: 2 }")
        text += conv(f"p{k}", f"c{k}", "kernel_size: 3 pad: 2 dilation: 2")
        text += conv(f"c{k}", f"up{k}", f"kernel_size: {2 << k} stride: {1 << k}", "Deconvolution")
        text += layer(type, f"up{k} data", f"side{k}", settings)
    return text


def offsets(net):
    return [net.layer_dict[f"side{k}"].offsets[2:] for k in range(3)]


WORKED_OUT = [(34, 34), (35, 35), (36, 36)]


def test_heds_crop_lines_the_maps_up(monkeypatch, caplog):
    assert offsets(caffelite.Net(edge_net(), fork="hed")) == WORKED_OUT
    assert offsets(caffelite.Net(edge_net("AutoCrop"))) == WORKED_OUT
    training = 'layer { type: "ImageLabelmapData" include { phase: TRAIN } }'
    assert offsets(caffelite.Net(edge_net() + training)) == WORKED_OUT
    monkeypatch.setenv("CAFFELITE_FORK", "hed")
    assert offsets(caffelite.Net(edge_net())) == WORKED_OUT
    assert offsets(caffelite.Net(edge_net(settings="crop_param { offset: 1 }"))) == [(1, 1)] * 3
    assert not caplog.text


def test_the_old_type_crop_follows_earlier_crops_and_both_axes():
    text = """input: "data" input_dim: [1, 1, 4, 5]
        layers { name: "wide" type: CONVOLUTION bottom: "data" top: "wide"
                 convolution_param { num_output: 1 kernel_size: 1 pad_h: 3 pad_w: 5 } }
        layers { name: "less" type: CONVOLUTION bottom: "data" top: "less"
                 convolution_param { num_output: 1 kernel_size: 1 pad: 1 } }
        layers { name: "first" type: CROP bottom: "wide" bottom: "less" top: "first" }
        layers { name: "y" type: CROP bottom: "first" bottom: "data" top: "y" }"""
    net, x = caffelite.Net(text), np.arange(20).reshape(1, 1, 4, 5)
    net.params["wide"][0].data[...] = 1
    np.testing.assert_array_equal(net.forward(data=x)["y"], x)


def test_wide_padding_only_suggests_hed(caplog, monkeypatch):
    caffelite.Net(edge_net(pad=1))
    caffelite.Net(edge_net(settings="crop_param {}"))
    assert not caplog.text
    assert offsets(caffelite.Net(edge_net())) == [(0, 0)] * 3
    (record,) = caplog.records
    assert 'layer "side0" (Crop), like 2 more,' in record.message
    assert "CAFFELITE_FORK=hed" in record.message
    monkeypatch.setitem(registry._from_users, "Crop", caffelite.Layer)
    caffelite.Net(edge_net())
    assert len(caplog.records) == 1


@pytest.mark.parametrize(
    ("settings", "reference", "cause"),
    [
        ("kernel_size: 1 stride: 2", "data", r"differ in size by a factor of \[0.5, 0.5\]"),
        ("kernel_size: 2 pad: 2", "data", r"would be \[1.5, 1.5\]"),
        ("kernel_size: 3", "data", r"would be \[-1.0, -1.0\]"),
        ("kernel_size: 1", "other", "different inputs"),
    ],
)
def test_maps_that_cannot_be_lined_up(settings, reference, cause):
    text = inputs(data=(1, 1, 4, 4), other=(1, 1, 2, 2)) + conv("data", "c", settings)
    with pytest.raises(DefinitionError, match=f'line 4: layer "y" .*{cause}'):
        caffelite.Net(text + layer("AutoCrop", f"c {reference}", "y"))


FACE = inputs(data=(2, 3)) + layer(
    "InnerProduct", "data", "fc", "inner_product_param { num_output: 4 }"
)
BARE = FACE + layer("Normalize", "fc", "norm")


def is_normface(net):
    return "norm" not in net.params and net.blobs["norm"].shape == (2, 4, 1, 1)


def test_a_bare_normalize_only_suggests_normface(caplog):
    assert is_normface(caffelite.Net(BARE, fork="normface"))
    assert is_normface(caffelite.Net(FACE + layer("Normalize", "fc", "norm length")))
    assert is_normface(caffelite.Net(FACE + layer("Normalize", "fc", "norm", "normalize_param {}")))
    ssds = FACE + layer("Normalize", "fc", "norm", "norm_param {}")
    assert not is_normface(caffelite.Net(ssds, fork="normface"))
    assert not caplog.text
    assert not is_normface(caffelite.Net(BARE))
    assert 'layer "norm" (Normalize)' in caplog.text
    assert 'fork="normface"' in caplog.text


@pytest.mark.parametrize(
    "sign",
    [
        layer("InnerProduct", "norm", "y", "inner_product_param { num_output: 2 normalize: true }"),
        'layer { type: "LabelSpecificAdd" include { phase: TRAIN } }',
    ],
)
def test_another_layer_of_the_fork_proves_normface(sign, caplog):
    assert is_normface(caffelite.Net(BARE + sign))
    assert not caplog.text


@pytest.mark.parametrize("fork", ["normface", None])
def test_a_weights_file_proves_which_normalize_it_is(fork, tmp_path, caplog):
    caffelite.Net(BARE, fork=fork).save(path := tmp_path / "net.caffemodel")
    caplog.clear()
    for weights in (path, path.read_bytes()):
        assert is_normface(caffelite.Net(BARE, weights=weights)) == bool(fork)
    assert not caplog.text


def test_weights_of_a_net_without_the_layer_prove_nothing(tmp_path):
    caffelite.Net(FACE).save(tmp_path / "net.caffemodel")
    assert not is_normface(caffelite.Net(BARE, weights=tmp_path / "net.caffemodel"))


def detector(heads, classes=2, settings=""):
    """`heads` has each PriorBox's settings, and the boxes per cell that the convolutions have."""
    text = inputs(data=(1, 1, 1, 1))
    for k, (priors, boxes) in enumerate(heads):
        per_box = 4 * (classes if "share_location" in settings else 1)
        text += conv("data", f"conf{k}", "kernel_size: 1", outputs=classes * boxes)
        text += conv("data", f"loc{k}", "kernel_size: 1", outputs=per_box * boxes)
        text += layer("Flatten", f"loc{k}", f"flat{k}")
        text += layer(
            "PriorBox", "data", f"priors{k}", f"prior_box_param {{ img_size: 64 {priors} }}"
        )
    for name, axis in (("flat", 1), ("conf", 1), ("priors", 2)):
        parts = " ".join(f"{name}{k}" for k in range(len(heads)))
        text += layer("Concat", parts, name, f"concat_param {{ axis: {axis} }}")
    settings = f"detection_output_param {{ num_classes: {classes} {settings} }}"
    return text + layer("DetectionOutput", "flat conf priors", "found", settings)


def pixels(text):
    priors = caffelite.Net(text).forward(["priors"])["priors"]
    return (priors[0, 0].reshape(-1, 4) * 64).round(3).tolist()


def test_the_offsets_convolution_proves_faceboxes():
    boxes = pixels(detector([("min_size: [32, 64, 128]", 21), ("min_size: 256", 1)]))
    assert boxes[:2] == [[0.5, 0.5, 31.5, 31.5], [8.5, 0.5, 39.5, 31.5]]
    assert boxes[15:17] == [[24.5, 24.5, 55.5, 55.5], [-15.5, -15.5, 47.5, 47.5]]
    assert boxes[20:] == [[-31.5, -31.5, 95.5, 95.5], [-95.5, -95.5, 159.5, 159.5]]


def test_the_offsets_convolution_proves_textboxes():
    assert pixels(detector([("min_size: 8.5", 2)])) == [
        [27.75, 27.75, 36.25, 36.25],
        [27.75, 59.75, 36.25, 64],
    ]


@pytest.mark.parametrize(("classes", "settings"), [(8, ""), (2, "share_location: false")])
def test_an_ssd_with_a_convolution_of_twice_the_size_stays_ssd(classes, settings):
    assert pixels(detector([("min_size: 8.5", 1)], classes, settings)) == [[28, 28, 36, 36]]


def test_solvers_and_commands_take_the_fork(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net").write_text(BARE + layer("EuclideanLoss", "norm fc", "loss"))
    (tmp_path / "solver").write_text(
        'net: "net" base_lr: 0.1 lr_policy: "fixed" max_iter: 1 test_iter: 1 test_interval: 1'
    )
    for make in (caffelite.get_solver, caffelite.AdamSolver):
        solver = make("solver", fork="normface")
        assert all(map(is_normface, (solver.net, *solver.test_nets)))
    assert main(["train", "-solver", "solver", "-fork", "normface"]) == 0
    assert is_normface(caffelite.Net("net", weights="solver_iter_1.caffemodel"))


def test_an_unknown_fork_is_refused(monkeypatch):
    with pytest.raises(DefinitionError, match=r'fork must be one of hed, faceboxes, .* not "rcf"'):
        caffelite.Net(FACE, fork="rcf")
    monkeypatch.setenv("CAFFELITE_FORK", "rcf")
    with pytest.raises(DefinitionError, match="CAFFELITE_FORK must be one of"):
        caffelite.Net(FACE)
