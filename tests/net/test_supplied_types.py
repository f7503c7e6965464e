"""Types that are not built in: registered classes, -import, entry points, and the error."""

import sys
from pathlib import Path

import pytest

import caffelite
from caffelite import dnn
from caffelite.cli import commands, main
from caffelite.core import installed_layers, registry
from caffelite.errors import DefinitionError
from tests.net.prototxt import inputs, layer

MODULE = """
import caffe

class Total(caffe.Layer):
    def reshape(self, bottom, top):
        top[0].reshape(1)

    def forward(self, bottom, top):
        top[0].data[0] = bottom[0].data.sum()

    def backward(self, top, propagate_down, bottom):
        bottom[0].diff[...] = top[0].diff
"""
REGISTERING = MODULE + '\ncaffe.register_layer("TotalLoss", Total)'
FIT = inputs("x", 2, 1) + layer(
    "f", "InnerProduct", "x", "f", "inner_product_param {num_output: 1}"
)
NET = FIT + layer("l", "TotalLoss", "f")


@pytest.fixture(autouse=True)
def _clean_slate(in_tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_from_users", {})
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    installed_layers.offers.cache_clear()
    Path("net.prototxt").write_text(NET)
    yield
    installed_layers.offers.cache_clear()
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]


def install(package, entries):
    folder = Path("site", f"{package}-1.0.dist-info")
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text(f"Name: {package}\nVersion: 1.0\n")
    (folder / "entry_points.txt").write_text(f"[caffelite.layers]\n{entries}\n")
    Path("site", f"{package}.py").write_text(MODULE)
    sys.path.append(str(Path("site").resolve()))


def total_class(**attributes):
    names = {}
    exec(MODULE.replace("import caffe", "import caffelite as caffe"), names)
    return type("Mine", (names["Total"],), attributes)


@pytest.mark.parametrize(
    ("kind", "attributes", "rest", "weight"),
    [
        ("TotalLoss", {}, "", 1),
        ("TotalLoss", {}, "loss_weight: 3", 3),
        ("TotalLoss", {}, "loss_weight: 0", 0),
        ("TotalLoss", {"is_loss": False}, "", 0),
        ("Total", {}, "", 0),
        ("LossOHEM", {"is_loss": True}, "", 1),
    ],
)
def test_a_type_that_ends_in_loss_is_one(kind, attributes, rest, weight):
    caffelite.register_layer(kind, total_class(**attributes))
    net = caffelite.Net(FIT + layer("l", kind, "f", "l", rest), caffelite.TRAIN)
    net.forward()
    net.backward()
    assert net.blob_loss_weights["l"] == weight
    assert net.params["f"][1].diff == 2 * weight


def test_a_class_reads_each_block_apart():
    caffelite.register_layer("Total", total_class())
    blocks = "a_param { size: 1 } loss_param { ignore_label: 255 } b_param { size: 2 } c_param { }"
    assert caffelite.create_layer(f'type: "Total" {blocks}').param_blocks == {
        "a_param": "size: 1",
        "b_param": "size: 2",
        "c_param": "",
        "loss_param": "ignore_label: 255",
    }


@pytest.mark.parametrize("build", [lambda file: caffelite.Net(file, 1), dnn.readNetFromCaffe])
def test_one_error_lists_every_missing_type(build):
    kinds = ["Wibble", "ReLU", "DenseCRF", "Wibble", "Sigmod", "DenseCRF"]
    layers = "".join(layer(f"l{i}", kind, "x", f"y{i}") for i, kind in enumerate(kinds))
    Path("net.prototxt").write_text(inputs("x", 1, 2) + layers)
    with pytest.raises(DefinitionError) as raised:
        build("net.prototxt")
    line = str(raised.value).splitlines()[0]  # A command's log would escape a line break.
    first, others = line.split("The net has 2 more missing type(s): ")
    assert first.startswith("net.prototxt")
    assert 'layer "l0" (Wibble): unknown layer type "Wibble"' in first
    assert others.startswith('"DenseCRF", first in layer "l2". It comes from the DeepLab')
    assert '"Sigmod", first in layer "l4". Did you mean "Sigmoid"?' in others


@pytest.mark.parametrize(
    "flags",
    [
        ["-import", "own_a"],
        ["--import=json, own_a"],
        ["-import", "own_a", "-import", "json"],
        ["-import", "own_b/own_c.py"],
        ["-import", "own_b.own_c"],
    ],
)
def test_the_import_flag_brings_in_a_class(flags, capsys):
    Path("own_b").mkdir()
    for file in ("own_a.py", "own_b/own_c.py"):
        Path(file).write_text(REGISTERING)
    assert main([*flags, "summary", "net.prototxt"]) == 0
    assert "TotalLoss" in capsys.readouterr().out


def test_every_command_has_the_import_flag(capsys):
    for name in commands.names():
        main([name, "-help"])
        assert "--import A,B" in capsys.readouterr().out, name


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("own_absent", "there is no such module"),
        ("own_absent.layers", "there is no such module"),
        ("json.decoder.more", "there is no such module"),
        ("./own_absent", "there is no such module"),
        ("own_absent.py", "no such file"),
        ("json.py", 'Python does not find it as "json". Rename the file.'),
    ],
)
def test_a_module_that_cannot_be_found_gets_a_message(given, message, caplog):
    Path("json.py").write_text(REGISTERING)
    assert main(["summary", "net.prototxt", "-import", given]) == 1
    assert f"-import {given}: {message}" in caplog.text


def test_a_fault_inside_an_imported_module_reaches_its_author():
    Path("own_a.py").write_text("import own_dependency")
    with pytest.raises(ModuleNotFoundError, match="own_dependency"):
        main(["summary", "net.prototxt", "-import", "own_a"])


def test_an_installed_package_supplies_types_but_replaces_none():
    install("own_a", "TotalLoss = own_a:Total\nInnerProduct = own_a:Total")
    assert "TotalLoss" in caffelite.layer_type_list()
    assert "own_a" not in sys.modules
    net = caffelite.Net(FIT + layer("l", "TotalLoss", "f", "l", "own_param { engine: MINE }"), 0)
    net.forward()
    net.backward()
    assert net.params["f"][1].diff == 2
    assert net.layer_dict["l"].param_str == "engine: MINE"

    caffelite.register_layer("TotalLoss", mine := total_class())
    assert type(caffelite.create_layer('type: "TotalLoss"')) is mine


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (["own_0:Absent"], "offers own_0:Absent .* cannot be loaded"),
        (["own_absent:Total"], "cannot be loaded: No module named 'own_absent'"),
        (["own_0"], "not a subclass of caffelite.Layer"),
        (["own_0:Total", "own_1:Total"], "offer both own_.:Total and own_.:Total"),
    ],
)
def test_a_bad_entry_point_is_named_when_a_net_needs_it(targets, message):
    for index, target in enumerate(targets):
        install(f"own_{index}", f"TotalLoss = {target}")
    assert caffelite.Net(FIT, caffelite.TEST).outputs == ["f"]
    with pytest.raises(DefinitionError, match=f'layer "l" .*{message}'):
        caffelite.Net(NET, caffelite.TEST)
