"""A setting that parses is applied, refused by name, or reported as idle."""

import pytest

from caffelite import create_layer
from caffelite.errors import DefinitionError
from tests.fuzz.samples import SAMPLES


@pytest.mark.parametrize(
    ("type", "settings", "message"),
    [
        ("SoftmaxWithLoss", "softmaxloss_param { ignore_label: 255 }", "Write loss_param"),
        ("SoftmaxWithLoss", 'softmaxloss_param { weight_source: "w" }', "class_weighting"),
        ("BatchNorm", "batch_norm_param { update_global_stats: true }", "update_global_stats"),
        ("InfogainLoss", "loss_param { weight_by_label_freqs: true }", "weight_by_label_freqs"),
        ("ImageData", "image_data_param { label_type: PIXEL }", "image_data_param.label_type"),
        ("ImageData", "data_param { cursor: SHUFFLING }", "data_param.cursor"),
        ("MemoryData", "transform_param { resize_param { height: 3 } }", "resize_param"),
    ],
)
def test_a_forks_setting_that_is_not_applied_is_refused(type, settings, message):
    with pytest.raises(DefinitionError, match=f'layer "it" .*{message}'):
        create_layer(f'name: "it" type: "{type}" {settings}')


@pytest.mark.parametrize(
    ("type", "settings", "message"),
    [
        ("Accuracy", "loss_param { ignore_label: 255 }", "which reads accuracy_param"),
        ("EuclideanLoss", "loss_param { normalize: false }", "loss_param has no effect"),
        ("PReLU", "relu_param { negative_slope: 0.1 }", "which reads prelu_param"),
        ("Input", "transform_param { mean_value: 104 }", "transform_param has no effect"),
        ("Convolution", "padding_param { pad_beg: 1 }", "padding_param has no effect"),
        ("SoftmaxWithLoss", "loss_param { class_weighting: 2 }", "without weight_by_label_freqs"),
        ("Scale", "scale_param { filler { std: 0.1 } }", "is constant and ignores std"),
        ("DummyData", "dummy_data_param { data_filler { max: 2 } }", "ignores max"),
    ],
)
def test_a_setting_that_caffe_ignores_gets_a_warning(type, settings, message, caplog):
    create_layer(f'name: "it" type: "{type}" {settings}')
    assert f'layer "it" ({type})' in caplog.text
    assert message in caplog.text


def test_settings_that_apply_or_change_nothing_pass_in_silence(caplog):
    for cases in SAMPLES.values():
        for case in cases:
            create_layer(case.definition)
    create_layer('type: "BatchNorm" batch_norm_param { update_global_stats: false } relu_param {}')
    create_layer('type: "gradientscaler" gradient_scaler_param { alpha: 1 }')
    assert not caplog.text
