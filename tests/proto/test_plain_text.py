"""The quick reader gives what protobuf's parser gives, or nothing."""

import numpy as np
import pytest
from google.protobuf import text_format

from caffelite.proto.caffe_pb2 import NetParameter
from caffelite.proto.plain_text import parse_plain

NET = """name: 'a # "b"' input: "x" input_dim: 1 input_dim: 0  # layer { name: "no" }
layer { name: "conv" type: "Convolution" bottom: "x" top: "y" phase: TEST
  param { lr_mult: 1e-3 decay_mult: -0.5 } param: { lr_mult: 2. } loss_weight: 3
  convolution_param { num_output: 16 kernel_size: 3 bias_term: false axis: -1 weight_filler {} }
}

layers
{ type: RELU }"""


def test_plain_text_is_read_with_the_lines_of_its_layers():
    net = NetParameter()
    assert parse_plain(NET, net) == [2, 8]
    assert net == text_format.Parse(NET, NetParameter())


@pytest.mark.parametrize(
    "text",
    [
        'name: "a" name: "b"',
        'name: "a" "b"',
        r'name: "a\n"',
        "name: a",
        "name { }",
        "input_dim: 010",
        "input_dim: 1_0",
        "input_dim: 1.5",
        "input_dim: 99999999999",
        'input_dim: "1"',
        "input_dim: [1, 2]",
        "input_dim 1",
        "force_backward: 1",
        "state { } state { }",
        "state: 1",
        "state { phase: SOON }",
        "layer { } }",
        "layer { ",
        "layer { new_param { } }",
        "layer { pooling_param { stride: -1 } }",
    ],
)
def test_anything_else_is_left_to_the_full_parser(text):
    net = NetParameter()
    assert parse_plain(f'input: "x" {text}', net) is None
    assert net == NetParameter()


def test_no_damaged_text_is_read_otherwise_than_by_protobuf():
    rng, accepted = np.random.default_rng(0), 0
    for _ in range(2000):
        start = rng.integers(len(NET))
        insert = rng.choice(["", *"\n\r\t\f #\"'{}:,-+.0e1_fx"])
        text, net = NET[:start] + insert + NET[start + rng.integers(3) :], NetParameter()
        if parse_plain(text, net) is not None:
            accepted += 1
            assert net == text_format.Parse(text, NetParameter()), text
    assert accepted > 100
