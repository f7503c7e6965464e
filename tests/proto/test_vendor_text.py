"""Prototxts as vendors' forks, OpenCV's users and Windows users write them."""

import logging

import pytest

import caffelite
from caffelite.core import registry
from caffelite.errors import DefinitionError
from caffelite.proto.definitions import load_layer, load_net, load_solver
from caffelite.proto.flat_settings import flat_settings

PLAIN = 'NET layer { LAYER name: "c" type: "Convolution" convolution_param { BLOCK pad: 1 } }'


def filled(net="", layer="", block=""):
    return PLAIN.replace("NET", net).replace("LAYER", layer).replace("BLOCK", block)


def test_vendors_settings_are_skipped_and_logged_once(caplog):
    caplog.set_level(logging.INFO, "caffelite")
    text = filled(
        "default_forward_type: FLOAT16, mem_param { exclude_blob: ['}'] } richness: - 1;",
        'engine: "MKL2017" forward_math: FLOAT quantization_param < scale_in: [1, 2] >',
        "engine: MKLDNN conv_algos_override: '1,1,1'",
    )
    assert load_net(text).param == load_net(filled()).param
    (record,) = caplog.records
    assert record.levelname == "INFO"
    assert "engine, forward_math, mem_param, quantization_param, richness" in record.message
    assert load_solver("richness: 5 max_iter: 3 solver_data_type: FLOAT16")[0].max_iter == 3


def test_lines_keep_their_numbers_after_a_skipped_setting():
    with pytest.raises(DefinitionError, match="line 4:"):
        load_net("mem_param {\n a: 1\n}\nforce_backward: 7")


@pytest.mark.parametrize("place", ["net", "layer", "block"])
@pytest.mark.parametrize("field", ["colour: 3", "colour_param { hue: [1, 2] }"])
def test_an_unknown_field_is_an_error_or_if_lenient_a_warning(place, field, caplog):
    text = filled(**{place: field})
    with pytest.raises(DefinitionError, match="colour"):
        caffelite.create_layer(load_net(text).param.layer[0])
    layer = caffelite.create_layer(load_net(text, lenient=True).param.layer[0])
    assert layer.param.convolution_param.pad == [1]
    assert "line 1" in caplog.text
    assert caplog.text.count('no field "colour') == 1


def test_flat_settings_come_from_every_block():
    text = filled("", "a: -1 any_param { b: [2, - 3] inner { c: 'x y' } b: YES }", "d: 4")
    assert flat_settings(load_net(text, lenient=True).param.layer[0]) == {
        "pad": ["1"],
        "a": ["-1"],
        "b": ["2", "-3", "YES"],
        "c": ["x y"],
        "d": ["4"],
    }


@pytest.mark.parametrize("sizes", ["kernel_size: [4, 7]", "kernel_size: 4 pad: 1 kernel_size: 7"])
def test_pooling_sizes_may_repeat(sizes):
    settings = load_layer(f"pooling_param {{ {sizes} stride: 02 }}").pooling_param
    assert (settings.kernel_size_3d, settings.stride, settings.stride_3d) == ([4, 7], 2, [])


@pytest.mark.parametrize(
    "block",
    [
        "flip_param { flip_width: 1.50  # kept }\n }",
        'resample_param { type: "bilinear" }',
        "quantization_param { bits: 8 }",
        "detection_output_param { num_classes: 2 clip: 1 }",
        "relu_param { engine: MKLDNN }",
    ],
)
def test_a_registered_class_gets_its_own_block_as_it_was_typed(block, monkeypatch):
    monkeypatch.setitem(registry._from_users, "Flip", caffelite.Layer)
    for text in (f'{block} type: "Flip"', f'layer {{ name: "f" type: "Flip" {block} }}'):
        assert caffelite.create_layer(text).param_str == block.partition("{")[2][:-1].strip()


@pytest.mark.parametrize("path", [r"lists\train.txt", r"D:\\data\new", r"runs\01", r"a\x41"])
def test_a_backslash_that_changes_a_path_gets_a_warning(path, caplog):
    load_layer(f'type: "Data"\n data_param {{ source: "{path}" }}')
    load_solver(f'snapshot_prefix: "{path}"')
    assert f'line 2: in source: "{path}", the backslash' in caplog.text
    assert "in snapshot_prefix" in caplog.text


def test_a_backslash_that_makes_a_path_unreadable_is_named(caplog):
    with pytest.raises(DefinitionError, match="line 1"):
        load_solver(r'net: "runs\2017"')
    assert r"the backslash of \2" in caplog.text


def test_escapes_that_are_meant_pass_in_silence(caplog):
    layer = load_layer(
        r'data_param { source: "D:\\caf\303\251\\train" } python_param { param_str: "a\nb" }'
    )
    assert layer.data_param.source == "D:\\café\\train"
    assert not caplog.text
