"""The expected texts are what Caffe 1.0's upgrade tools write, unless a case says otherwise."""

import pytest
from google.protobuf import text_format

from caffelite.cli import main
from caffelite.errors import DefinitionError
from caffelite.proto.caffe_pb2 import NetParameter, V1LayerParameter
from caffelite.proto.definitions import load_net, load_solver

V0 = """input: "x" input_dim: [1, 2, 3, 4]
layers { layer { name: "p" type: "padding" pad: 2 } bottom: "x" top: "p" }
layers { layer { name: "c" type: "conv" kernelsize: 3 biasterm: false blobs_lr: 2 }
         bottom: "p" top: "c" }"""
V0_UPGRADED = """
layer { name: "input" type: "Input" top: "x" input_param { shape { dim: [1, 2, 3, 4] } } }
layer { name: "c" type: "Convolution" bottom: "x" top: "c" param { lr_mult: 2 }
        convolution_param { bias_term: false pad: 2 kernel_size: 3 } }"""
UPGRADES = {
    "V0": (V0, V0_UPGRADED),
    "V0 data": (
        'layers { layer { type: "images" meanfile: "m" batchsize: 4 shuffle_images: true } }',
        'layer { type: "ImageData" transform_param { mean_file: "m" }'
        "        image_data_param { batch_size: 4 shuffle: true } }",
    ),
    "V1": (
        'layers { type: DATA param: "w" blobs_lr: [1, 2] weight_decay: [0, 1, 2] relu_param { }'
        '         data_param { scale: 2 source: "x" } transform_param { scale: 3 } }',
        'layer { type: "Data" param { name: "w" lr_mult: 1 decay_mult: 0 }'
        "        param { lr_mult: 2 decay_mult: 1 } param { decay_mult: 2 } relu_param { }"
        '        data_param { source: "x" } transform_param { scale: 2 } }',
    ),
    "V1 of a fork, which Caffe 1.0 cannot read": (
        "layers { type: INTERP interp_param { zoom_factor: 8 } strict_dim: false }",
        'layer { type: "Interp" interp_param { zoom_factor: 8 } }',
    ),
    "BatchNorm": (
        'layer { type: "BatchNorm" param { name: "a" lr_mult: 1 } param { } param { } }',
        'layer { type: "BatchNorm" param { name: "a" lr_mult: 0 decay_mult: 0 }'
        + " param { lr_mult: 0 decay_mult: 0 }" * 2
        + " }",
    ),
    "an input left over": (
        'input: "x" layer { type: "Input" top: "x" } layer { bottom: "x" }',
        'layer { type: "Input" top: "x" } layer { bottom: "x" }',
    ),
}
V1_TYPES = """Accuracy BNLL Concat Convolution Data Dropout EuclideanLoss Flatten
HDF5Data HDF5Output
Im2col ImageData InfogainLoss InnerProduct LRN MultinomialLogisticLoss Pooling ReLU Sigmoid Softmax
SoftmaxWithLoss Split TanH WindowData Eltwise Power SigmoidCrossEntropyLoss HingeLoss MemoryData
ArgMax Threshold DummyData Slice MVN AbsVal Silence ContrastiveLoss Exp Deconvolution"""


def parsed(text):
    return text_format.Parse(text, NetParameter())


@pytest.mark.parametrize("case", UPGRADES)
def test_old_nets(case):
    old, new = UPGRADES[case]
    assert load_net(old).param == parsed(new)


def test_every_v1_type_gets_its_name():
    old = NetParameter(layers=[V1LayerParameter(type=number) for number in range(1, 40)])
    assert [layer.type for layer in load_net(old).param.layer] == V1_TYPES.split()


def test_lines_follow_layers_through_an_upgrade():
    loaded = load_net(V0)
    assert [loaded.line_of(0), loaded.line_of(1)] == [None, 3]


def test_solvers_and_their_inline_nets():
    solver, file = load_solver(f"solver_type: ADAM net_param {{ {V0} }} test_net_param {{ {V0} }}")
    assert (solver.type, solver.HasField("solver_type"), file) == ("Adam", False, None)
    assert solver.net_param == solver.test_net_param[0] == parsed(V0_UPGRADED)
    assert not solver.HasField("train_net_param")
    with pytest.raises(DefinitionError, match="contradicts"):
        load_solver('solver_type: ADAM type: "SGD"')


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("layer { } layers { }", "mixes"),
        ('input: "x" input_dim: [1, 2]', "need 4 input_dim, but the net gives 2"),
        (V0.replace('"conv"', '"relu"'), "reads the padding"),
        (V0.replace('"padding"', '"poool"'), 'Did you mean "pool"'),
    ],
)
def test_contradictions(text, cause):
    with pytest.raises(DefinitionError, match=cause):
        load_net(text)


def test_the_upgrade_commands(in_tmp_path):
    (in_tmp_path / "net").write_text(V0)
    (in_tmp_path / "weights").write_bytes(parsed(V0).SerializeToString())
    (in_tmp_path / "solver").write_text("solver_type: NESTEROV")
    assert main(["upgrade_net_proto_text", "net", "net"]) == 0
    assert main(["upgrade_net_proto_binary", "weights", "weights"]) == 0
    assert main(["upgrade_solver_proto_text", "solver", "solver"]) == 0
    assert parsed((in_tmp_path / "net").read_text()) == parsed(V0_UPGRADED)
    assert NetParameter.FromString((in_tmp_path / "weights").read_bytes()) == parsed(V0_UPGRADED)
    assert (in_tmp_path / "solver").read_text() == 'type: "Nesterov"\n'


def test_a_failed_upgrade_writes_nothing(in_tmp_path):
    (in_tmp_path / "net").write_text("layer { wobble_param { } }")
    assert main(["upgrade_net_proto_text", "net", "out"]) == 1
    assert main(["upgrade_net_proto_binary", "net", "out"]) == 1
    assert not (in_tmp_path / "out").exists()
