import shutil
from xml.etree import ElementTree

import pytest

from caffelite import draw
from caffelite.cli import main
from caffelite.errors import MissingExtraError
from caffelite.proto.caffe_pb2 import TEST, TRAIN, NetParameter

NET = """
layer { name: "train" type: "Data" top: "x" include { phase: TRAIN } }
layer { name: "test" type: "Input" top: "x" exclude { phase: TRAIN } }
layer { name: "conv" type: "Convolution" bottom: "x" top: "y"
        convolution_param { num_output: 7 kernel_h: 3 kernel_w: 5 } }
"""
ODD_NAME = '<b>a</b>:"]; x -> y \\N &amp; {é|}\\'
ODD_NET = NetParameter(layer=[{"name": ODD_NAME, "type": "T", "top": [ODD_NAME]}])


@pytest.mark.parametrize(
    ("phase", "feeds"), [(None, ["train", "test"]), (TRAIN, ["train"]), (TEST, ["test"])]
)
def test_a_phase_has_its_own_layers(phase, feeds):
    graph = draw.get_pydot_graph(NET, phase=phase)
    labels = [node.get_label().strip('"').split("\\n") for node in graph.get_nodes()]
    assert sorted(label[0] for label in labels) == sorted([*feeds, "conv", "x", "y"])
    assert ["conv", "(Convolution)", "kernel size: 3 x 5", "stride: 1", "pad: 0"] in labels
    assert [edge.get_label() for edge in graph.get_edges()] == [None] * (len(feeds) + 1) + ["7"]


def test_names_are_only_ever_quoted_labels():
    source = draw.draw_net(ODD_NET, ext="dot").decode()
    assert source.count(r'"<b>a</b>:\"]; x -> y \\N &amp;amp; {é|}\\') == 2
    assert "layer0 -> blob0" in source


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_shows_names_as_they_are():
    drawing = ElementTree.fromstring(draw.draw_net(ODD_NET, ext="svg"))
    texts = [element.text for element in drawing.iterfind(".//{*}text")]
    assert sorted(texts) == ["(T)", ODD_NAME, ODD_NAME]


def test_without_graphviz_only_source_can_be_written(in_tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(in_tmp_path))
    (in_tmp_path / "net").write_text(NET)
    with pytest.raises(MissingExtraError, match="graphviz"):
        draw.draw_net_to_file(NET, "net.png")
    assert main(["draw_net", "net", "net.dot", "--rankdir", "TB", "--phase=test"]) == 0
    assert (in_tmp_path / "net.dot").read_bytes() == draw.draw_net(NET, "TB", "dot", TEST)
    assert not (in_tmp_path / "net.png").exists()
