"""Every layer that has device kernels, against its CPU twin."""

import re

import numpy as np
import pytest

import caffelite
from caffelite.core.kernel import Target
from caffelite.core.registry import built_in_factories
from caffelite.errors import DataError
from tests.gpu.helpers import (
    ROOT,
    assert_agrees_with_cpu,
    assert_same,
    both_dtypes,
    is_on_device,
    kernels_of,
    on_cpu,
)
from tests.layer_types.alone import Alone
from tests.layer_types.cases import CASES, Case
from tests.layer_types.cases.case import labels, normal, spaced, uniform

VIEWS = {"Flatten", "Reshape"}  # They have nothing to run in either pass.
DEVICE_TYPES = VIEWS | {
    name
    for name, layer in built_in_factories().items()
    if any(kernel.target is Target.GPU for kernel in getattr(layer, "kernels", ()))
}


def case(kind, settings, *bottoms, **options):
    return Case(kind, settings, list(bottoms), None, **options)


def few_values(*shape):
    return lambda rng: rng.integers(3, size=shape)


# Large enough for sums in several parts, for warps that share a loop, and for grid strides.
LARGER = [
    case("BatchNorm", "", normal(3, 2, 40, 36)),
    case("BatchNorm", "", normal(5, 3, 23, 19)),
    case("BatchNorm", "", normal(37, 5)),
    case("Scale", "scale_param { bias_term: true }", normal(3, 2, 40, 36)),
    case("Scale", "scale_param { axis: 0 }", normal(2, 3, 37, 35), normal(2, 3)),
    case("Bias", "", normal(2, 3, 71, 67)),
    case("PReLU", "", spaced(3, 2, 40, 36)),
    case("PReLU", "prelu_param { channel_shared: true }", spaced(3, 2, 41, 37)),
    case("ReLU6", "", spaced(4, 5, 8)),
    case("ReLU6", "relu6_param { negative_slope: -0.5 }", spaced(4, 5, 9)),
    case("Dropout", "dropout_param { dropout_ratio: 0.3 }", normal(5, 7, 24, 24)),
    case("Dropout", "dropout_param { dropout_ratio: 0.8 }", normal(5, 7, 23, 23)),
    case("GradientScaler", "", normal(3, 5)),
    case("Eltwise", "eltwise_param { operation: MAX }", *[few_values(4, 8)] * 3),
    case("Eltwise", "eltwise_param { operation: PROD }", *[normal(4, 8)] * 3),
    case("Pooling", "pooling_param { global_pooling: true }", few_values(2, 3, 9, 11), tops=2),
    case("Pooling", "pooling_param { pool: AVE global_pooling: true }", normal(2, 3, 37, 41)),
    case("Pooling", "pooling_param { kernel_size: 6 stride: 5 pad: 2 }", few_values(1, 2, 14, 15)),
    case("Pooling", "pooling_param { pool: AVE kernel_size: 7 stride: 3 pad: 3 }", (1, 2, 14, 15)),
    case("Pooling", "pooling_param { kernel_size: 1 stride: 2147483647 }", normal(1, 2, 3, 4)),
    case("LRN", "lrn_param { local_size: 4294967295 alpha: 1e9 }", normal(2, 7, 3, 4)),
    case("Concat", "", normal(2, 1, 4), normal(2, 3, 4), normal(2, 2, 4)),
    case("Permute", "permute_param { order: [0, 2, 3, 1] }", normal(2, 21, 19, 17)),
    case("Normalize", "", normal(2, 3, 41, 37)),
    case("Normalize", "norm_param { across_spatial: false }", normal(3, 70, 1, 2)),
    case("Normalize", "norm_param { across_spatial: false channel_shared: false }", (2, 3, 41, 37)),
    case("SoftmaxWithLoss", "", normal(2, 5, 31, 33), labels(5, 2, 31, 33)),
    case("SoftmaxWithLoss", "loss_param { ignore_label: 1 }", (2, 5, 1500), labels(5, 2, 1500)),
    case("SigmoidCrossEntropyLoss", "", normal(3, 1100), uniform(0, 1, 3, 1100)),
    case("EuclideanLoss", "", normal(3, 7000), normal(3, 7000)),
    case("Accuracy", "accuracy_param { top_k: 30 }", few_values(50, 70), labels(70, 50), tops=2),
    case("Accuracy", "accuracy_param { ignore_label: 0 }", (2, 4, 900), labels(4, 2, 900)),
    case("InnerProduct", "inner_product_param { num_output: 5 }", normal(3, 2, 7)),
    case("InnerProduct", "inner_product_param { num_output: 5 transpose: true }", normal(3, 2, 7)),
    case("InnerProduct", "inner_product_param { num_output: 4 axis: 2 }", normal(3, 2, 7)),
    case("InnerProduct", "inner_product_param { num_output: 1 bias_term: false }", normal(1, 7)),
]


def has_device_kernels(each):
    """A fork's meaning of a name, or its extra settings, may leave a layer on the host."""
    layer = each.build(np.float32)[0]
    is_listed = any(kernel.target is Target.GPU for kernel in layer.kernels)
    return each.type in VIEWS or (is_listed and getattr(layer, "has_kernels", True))


DEVICE_CASES = [*filter(has_device_kernels, CASES), *LARGER]


def can_run_in_place(each):
    layer, bottom, top = each.build(np.float32)
    return layer.runs_in_place and len(top) == 1 and top[0].shape == bottom[0].shape


@pytest.mark.parametrize("case", DEVICE_CASES, ids=str)
@both_dtypes
def test_runs_on_the_device_and_agrees_with_the_cpu(case, dtype):
    kernels = kernels_of(*case.build(dtype))
    assert all(map(is_on_device, kernels[:1] if case.type in VIEWS else kernels)), kernels
    assert_agrees_with_cpu(case, dtype)


@pytest.mark.parametrize("case", list(filter(can_run_in_place, DEVICE_CASES)), ids=str)
def test_in_place(case):
    assert_agrees_with_cpu(case, np.float32, in_place=True)


@pytest.mark.parametrize("case", [each for each in CASES if each not in DEVICE_CASES], ids=str)
def test_other_layers_run_on_the_host(case):
    assert_agrees_with_cpu(case, np.float32)


def test_every_device_layer_has_a_case():
    elsewhere = {"Convolution", "Deconvolution", "GSL"}
    assert {each.type for each in DEVICE_CASES} == DEVICE_TYPES - elsewhere


def test_the_docs_list_the_device_layers():
    page = (ROOT / "docs/gpu.md").read_text()
    section = page.split("## Layers on the device")[1].split("\n## ")[0]
    rows = [line.split("|")[1] for line in section.splitlines() if line.startswith("|")]
    assert set(re.findall(r"`(\w+)`", " ".join(rows))) == DEVICE_TYPES


SPECIAL = np.resize([np.nan, 1, np.inf, -np.inf, -2, 0, 3, 0.5, 1, 2, -1, 4, 1], (1, 2, 6, 7))


@pytest.mark.parametrize(
    "definition",
    [
        'type: "ReLU"',
        'type: "ReLU6"',
        'type: "PReLU"',
        'type: "Sigmoid"',
        'type: "Clip" clip_param { min: -1 max: 1 }',
        'type: "Pooling" pooling_param { kernel_size: 2 }',
        'type: "Pooling" pooling_param { global_pooling: true }',
        'type: "Pooling" pooling_param { pool: AVE kernel_h: 1 kernel_w: 3 }',
    ],
)
def test_nan_and_infinity_come_through(definition):
    ours = Alone(definition, SPECIAL).forward()
    with on_cpu():
        assert_same([ours], [Alone(definition, SPECIAL).forward()])


def test_batch_statistics_survive_a_large_mean():
    x = np.float32(1e4 + np.random.default_rng(0).normal(size=(4, 2, 30, 30)))
    centred = x - x.mean((0, 2, 3), np.float64, keepdims=True)
    expected = centred / centred.std((0, 2, 3), keepdims=True)
    # The mean is stored in float32, whose values are 1e-3 apart there.
    np.testing.assert_allclose(Alone('type: "BatchNorm"', x).forward(), expected, atol=1e-3)


@pytest.mark.parametrize("kind", ["SoftmaxWithLoss", "Accuracy"])
@pytest.mark.parametrize("label", [3, -1, 3e9, -1e30, np.inf, np.nan])
def test_a_bad_label_is_reported_as_on_the_cpu_when_a_result_is_read(kind, label):
    def message():
        alone = Alone(f'name: "judge" type: "{kind}"', np.zeros((4, 3)), [0, 2, label, 7])
        with pytest.raises(DataError, match=r"judge.*position 2") as caught:
            alone.forward()
        alone.bottom[1].data[2:] = 1
        assert np.isfinite(alone.forward())
        return str(caught.value)

    ours = message()
    with on_cpu():
        assert ours == message()


def test_a_bad_label_passes_no_gradient():
    alone = Alone('type: "SoftmaxWithLoss"', np.zeros((2, 2)), [1e9, 0])
    alone.layer.forward(alone.bottom, alone.top)
    with pytest.raises(DataError):
        alone.backward()
    np.testing.assert_array_equal(alone.bottom[0].diff, [[0, 0], [-0.25, 0.25]])


@pytest.mark.parametrize(
    ("kind", "second", "warning"),
    [
        ("SoftmaxWithLoss", [0, 1.5], "label 1.5 is not a whole number"),
        ("SigmoidCrossEntropyLoss", [[0, 1], [255, 1]], "target 255 is not from 0 to 1"),
    ],
)
def test_doubtful_labels_give_one_warning(kind, second, warning, caplog):
    alone = Alone(f'type: "{kind}"', np.zeros((2, 2)), second)
    alone.forward()
    alone.forward()
    assert caplog.text.count(warning) == 1


def test_dropout_draws_a_new_mask_in_each_pass():
    caffelite.set_random_seed(1)
    alone = Alone('type: "Dropout" phase: TRAIN', np.ones(256))
    first, second = alone.forward(), alone.forward()
    assert (first != second).any()
    np.testing.assert_array_equal(alone.backward(1), second)
