"""What a table of smooth functions cannot show: ties, randomness, state and shared memory."""

import logging
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import caffelite
from caffelite import GradientChecker
from caffelite.errors import DefinitionError, ShapeError, UsageError
from caffelite.proto.arrays import array_to_blob
from tests import small_nets
from tests.layer_types.alone import Alone
from tests.layer_types.cases import CASES

both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture(autouse=True)
def seeded():
    caffelite.set_random_seed(5)


def random(*shape):
    return np.random.default_rng(0).uniform(0.5, 2, shape)


# Kinks, ties and extremes


@both_dtypes
@pytest.mark.parametrize(
    ("definition", "x", "slopes"),
    [
        ('type: "ReLU" relu_param { negative_slope: 0.25 }', [0], [0.25]),
        ('type: "AbsVal"', [0], [0]),
        ('type: "Clip" clip_param { min: -1 max: 2 }', [-1.5, -1, 2, 2.5], [0, 1, 1, 0]),
        ('type: "Power" power_param { power: 3 }', [0], [0]),
        ('type: "Swish"', [-1000, 0, 1000], [0, 0.5, 1]),
        ('type: "BNLL"', [-1000, 1000], [0, 1]),
        ('type: "Sigmoid"', [-1000, 1000], [0, 0]),
        ('type: "ELU"', [-1000, 1000], [0, 1]),
    ],
)
def test_slopes_at_kinks_and_far_out(definition, x, slopes, dtype):
    run = Alone(definition, x, dtype=dtype)
    assert np.isfinite(run.forward()).all()
    assert_array_equal(run.backward(1), slopes)


@both_dtypes
def test_eltwise_max_ties_go_to_bottom_1_and_then_to_the_earlier_one(dtype):
    inputs = [1, 1, 0], [1, 0, 1], [1, 1, 1]
    run = Alone('type: "Eltwise" eltwise_param { operation: MAX }', *inputs, dtype=dtype)
    run.forward()
    run.backward(1)
    assert [blob.diff.tolist() for blob in run.bottom] == [[0, 1, 0], [1, 0, 1], [0, 0, 0]]


def test_eltwise_product_has_a_gradient_at_zero_even_if_told_to_divide():
    run = Alone('type: "Eltwise" eltwise_param { operation: PROD stable_prod_grad: false }', 0, 3)
    run.forward()
    assert run.backward(2) == 6


@pytest.mark.parametrize(("top_k", "indices"), [(1, [3]), (3, [3, 1, 0])])
def test_argmax_puts_the_higher_index_first_at_a_tie(top_k, indices):
    run = Alone(f'type: "ArgMax" argmax_param {{ top_k: {top_k} }}', [[2, 5, 1, 5]])
    assert run.forward().tolist() == [[indices]]


@pytest.mark.parametrize(
    ("scores", "label", "accuracy"),
    [([1, 1], 0, 0), ([1, 1], 1, 1), ([np.nan, 0], 0, 0), ([np.nan, 0], 1, 0), ([0, 1], 9, 0)],
)
def test_accuracy_at_ties_nans_and_with_no_labels(scores, label, accuracy):
    run = Alone('type: "Accuracy" accuracy_param { ignore_label: 9 }', [scores], [label])
    assert run.forward() == accuracy


@both_dtypes
def test_max_pooling_gives_a_tie_to_the_first_place(dtype):
    definition = 'type: "Pooling" pooling_param { kernel_size: 2 }'
    run = Alone(definition, np.ones((1, 1, 2, 3)), tops=2, dtype=dtype)
    run.forward()
    assert run.top[1].data.ravel().tolist() == [0, 1]
    assert run.backward(1).ravel().tolist() == [1, 1, 0, 0, 0, 0]


def test_mvn_of_a_constant_is_zero_with_a_finite_gradient():
    run = Alone('type: "MVN" mvn_param { eps: 0.5 }', np.full((1, 1, 2), 3))
    assert not run.forward().any()
    assert run.backward([[[[1], [0]]]]).ravel().tolist() == [1, -1]


# Losses


@pytest.mark.parametrize(("setting", "weight"), [("", 1), ("loss_weight: 3", 3)])
def test_a_loss_alone_has_its_weight_in_the_diff_and_not_in_the_data(setting, weight):
    run = Alone(f'type: "EuclideanLoss" {setting}', [[3]], [[1]])
    assert run.forward() == 2
    assert run.backward() == 2 * weight


@both_dtypes
def test_softmax_loss_is_finite_for_an_impossible_label(dtype):
    run = Alone('type: "SoftmaxWithLoss"', [[1000, -1000]], [1], dtype=dtype)
    assert run.forward() == pytest.approx(126 * math.log(2))
    assert run.backward().tolist() == [[1, -1]]


@pytest.mark.parametrize("loss", ["SoftmaxWithLoss", "SigmoidCrossEntropyLoss"])
def test_ignored_positions_add_nothing_even_if_they_hold_nan(loss):
    settings = "loss_param { ignore_label: -1 normalization: VALID }"
    run = Alone(f'type: "{loss}" {settings}', [[np.nan]], [[-1]])
    assert run.forward() == 0
    assert run.backward() == 0


def test_sigmoid_loss_keeps_its_precision_when_it_is_tiny():
    run = Alone('type: "SigmoidCrossEntropyLoss"', [[30]], [[1]])
    assert run.forward() == pytest.approx(math.exp(-30), rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("loss", "labels", "words"),
    [
        ("SoftmaxWithLoss", [0.5], "label 0.5 is not a whole number"),
        ("SigmoidCrossEntropyLoss", [[1, -1]], "target -1 is not from 0 to 1"),
    ],
)
def test_doubtful_labels_warn_once(loss, labels, words, caplog):
    run = Alone(f'name: "xent" type: "{loss}"', [[0, 0]], labels)
    with caplog.at_level(logging.WARNING, "caffelite"):
        run.forward()
        run.forward()
    (message,) = caplog.messages
    assert words in message
    assert "xent" in message


def test_infogain_matrix_from_a_file(tmp_path):
    scores, labels, matrix = random(4, 3), [0, 2, 1, 2], random(1, 1, 3, 3)
    path = tmp_path / "H.binaryproto"
    path.write_bytes(array_to_blob(matrix.astype(np.float32)).SerializeToString())
    source = f'source: "{path.as_posix()}"'
    run = Alone(f'type: "InfogainLoss" infogain_loss_param {{ {source} }}', scores, labels)
    assert run.forward() == Alone('type: "InfogainLoss"', scores, labels, matrix).forward()


# Randomness


@both_dtypes
@pytest.mark.parametrize(
    ("definition", "kept_value"),
    [
        ("phase: TRAIN dropout_param { dropout_ratio: 0.75 }", 4),
        ("phase: TRAIN dropout_param { dropout_ratio: 0.75 scale_train: false }", 1),
        ("phase: TEST dropout_param { dropout_ratio: 0.75 sample_weights_test: true }", 4),
    ],
)
def test_dropout_draws_a_new_mask_per_pass_and_backward_uses_it(definition, kept_value, dtype):
    run = Alone(f'type: "Dropout" {definition}', np.ones((10, 10, 10, 10)), dtype=dtype)
    first, second = run.forward(), run.forward()
    assert set(first.flat) == {0, kept_value}
    # Four standard deviations of a share of 10,000 draws are below 0.02.
    assert (first > 0).mean() == pytest.approx(1 / 4, abs=0.02)
    assert (first * second > 0).mean() == pytest.approx(1 / 16, abs=0.02)
    assert_array_equal(run.backward(1), second)


STOCHASTIC = 'type: "Pooling" pooling_param { pool: STOCHASTIC kernel_size: 2 stride: 2 }'


@both_dtypes
def test_stochastic_pooling_draws_in_proportion_and_backward_follows(dtype):
    x = np.tile([[0, 1], [3, 4]], (1, 1, 100, 100))
    run = Alone(STOCHASTIC, x, dtype=dtype)
    y = run.forward()
    shares = np.bincount(y.astype(int).ravel()) / y.size
    assert_allclose(shares, [0, 1 / 8, 0, 3 / 8, 4 / 8], atol=0.02)
    assert shares[0] == 0
    assert_array_equal(run.backward(1), x == y.repeat(2, axis=2).repeat(2, axis=3))
    assert (run.forward() != y).any()


@pytest.mark.parametrize("phase", ["TRAIN", "TEST"])
def test_stochastic_pooling_of_zeros_is_zero(phase):
    run = Alone(f"phase: {phase} {STOCHASTIC}", np.zeros((1, 2, 3, 3)))
    assert_array_equal(run.forward(), np.zeros((1, 2, 2, 2)))


@both_dtypes
@pytest.mark.parametrize("definition", ['type: "Dropout"', STOCHASTIC])
def test_random_layers_pass_the_gradient_check(definition, dtype):
    run = Alone(definition, 100 * random(2, 2, 3, 4), dtype=dtype)  # No step changes a draw.
    GradientChecker(1e-2, 1e-3).check_gradient_exhaustive(run.layer, run.bottom, run.top)


def test_dummy_data_refills_random_tops_and_leaves_constant_ones_to_scripts():
    fillers = 'data_filler { type: "uniform" } data_filler { value: 3 }'
    run = Alone(f'type: "DummyData" dummy_data_param {{ shape {{ dim: 4 }} {fillers} }}', tops=2)
    assert run.top[1].data.tolist() == [3] * 4
    run.top[1].data[0] = 8
    assert (run.forward() != run.forward()).all()
    assert run.top[1].data.tolist() == [8, 3, 3, 3]


# State


@both_dtypes
def test_batch_norm_sums_become_the_statistics_of_a_test_layer(dtype):
    x = random(3, 2, 4)
    train = Alone(
        'type: "BatchNorm" batch_norm_param { moving_average_fraction: 0.5 }', x, dtype=dtype
    )
    train.forward()
    train.bottom[0].data[...] *= 2
    train.forward()
    mean, variance = x.mean(axis=(0, 2)), x.var(axis=(0, 2), ddof=1)
    for blob, expected in zip(train.layer.blobs, (2.5 * mean, 4.5 * variance, 1.5), strict=True):
        assert_allclose(blob.data, expected, rtol=1e-6)

    test = Alone('type: "BatchNorm" phase: TEST', x, dtype=dtype)
    for theirs, ours in zip(train.layer.blobs, test.layer.blobs, strict=True):
        ours.data[...] = theirs.data
    expected = (x - mean[:, None] * 5 / 3) / np.sqrt(3 * variance[:, None] + 1e-5)
    assert_allclose(test.forward(), expected, atol=1e-5)


@pytest.fixture(params=["LSTM", "RNN"])
def recurrent(request):
    case = next(case for case in CASES if case.type == request.param)
    layer, bottom, top = case.build(np.float64)
    bottom[1].data[...] = 1
    return layer, bottom, top


def test_recurrent_state_carries_a_sequence_over_passes(recurrent):
    layer, (x, cont), top = recurrent
    start, steps = layer.snapshot_state(), x.data.copy()
    layer.forward([x, cont], top)
    whole = top[0].data.copy()

    layer.restore_state(start)
    x.reshape(1, *x.shape[1:])
    cont.reshape(1, 2)
    for step, expected in zip(steps, whole, strict=True):
        x.data[0] = step
        layer.forward([x, cont], top)
        assert_allclose(top[0].data[0], expected, rtol=1e-12)


def test_recurrent_state_of_another_shape_is_refused(recurrent):
    with pytest.raises(ShapeError, match=r"\(9, 9\)"):
        recurrent[0].restore_state({"state": np.zeros((9, 9))})


def test_recurrent_backward_needs_a_forward(recurrent):
    layer, bottom, top = recurrent
    with pytest.raises(UsageError, match="needs a forward"):
        layer.backward(top, [True, False], bottom)


# Memory, and layers in a net


@pytest.mark.parametrize("type_name", ["Split", "Flatten", "Reshape", "Dropout", "GradientScaler"])
def test_identities_share_their_bottoms_memory(type_name):
    settings = "phase: TEST reshape_param { shape { dim: -1 } }"
    run = Alone(f'type: "{type_name}" {settings}', random(2, 3, 4))
    run.forward()
    assert np.shares_memory(run.top[0].data, run.bottom[0].data)
    shares_diff = np.shares_memory(run.top[0].diff, run.bottom[0].diff)
    assert shares_diff == (type_name in ("Flatten", "Reshape"))


def net_on(shape, layers):
    source = f'layer {{ type: "Input" top: "x" input_param {{ shape {{ dim: {shape} }} }} }}'
    return caffelite.Net(f"force_backward: true {source} {layers}", caffelite.TEST)


def test_reshape_then_flatten_passes_the_gradient():
    net = net_on(
        [2, 6],
        """layer { type: "Reshape" bottom: "x" top: "r" reshape_param { shape { dim: [0,2,3] } } }
        layer { type: "Flatten" bottom: "r" top: "y" }""",
    )
    net.forward()
    assert_allclose(net.backward(y=random(2, 6))["x"], random(2, 6), rtol=1e-7)


@pytest.mark.parametrize("identity", ["Dropout", "GradientScaler", "Split"])
def test_an_in_place_layer_after_an_identity_spares_its_bottom(identity):
    net = net_on(
        [2],
        f"""layer {{ type: "{identity}" bottom: "x" top: "y" }}
        layer {{ type: "ReLU" bottom: "y" top: "y" }}""",
    )
    assert net.forward(x=np.array([-1, 2]))["y"].tolist() == [0, 2]
    assert net.blobs["x"].data.tolist() == [-1, 2]


@pytest.mark.parametrize(
    "source",
    [
        'type: "Parameter" parameter_param { shape { dim: 2 } }',
        'type: "DummyData" dummy_data_param { shape { dim: 2 } }',
    ],
)
def test_an_in_place_layer_does_not_wear_down_a_constant(source):
    net = caffelite.Net(
        f"""layer {{ top: "y" {source} }}
        layer {{ type: "Power" bottom: "y" top: "y" power_param {{ shift: 1 }} }}""",
        caffelite.TEST,
    )
    net.forward()
    assert net.forward()["y"].tolist() == [1, 1]


def test_filter_resizes_the_layers_after_it_on_every_pass():
    net = net_on(
        [3, 2, 2],
        """layer { type: "Input" top: "keep" input_param { shape { dim: 3 } } }
        layer { type: "Filter" bottom: "x" bottom: "keep" top: "some" }
        layer { type: "Reshape" bottom: "some" top: "r" reshape_param { shape { dim: [0,-1] } } }
        layer { type: "AbsVal" bottom: "r" top: "y" }""",
    )
    x = -np.arange(1, 13).reshape(3, 2, 2)
    for keep in np.array([[0, 1, 0], [0, 0, 0], [1, 1, 1], [1, 0, 1]]):
        assert_array_equal(net.forward(x=x, keep=keep)["y"], -x[keep > 0].reshape(-1, 4))
        net.blobs["y"].diff[...] = 1
        assert_array_equal(net.backward()["x"], np.sign(x) * keep[:, None, None])


def test_silence_hides_an_output_and_zeroes_its_diff():
    net = net_on([2], 'layer { type: "Silence" bottom: "x" }')
    net.blobs["x"].diff[...] = 5
    assert net.forward() == {}
    assert net.backward()["x"].tolist() == [0, 0]


def test_a_fused_backward_leaves_caffes_diff_in_an_out_of_place_batch_norms_top():
    net = net_on(
        [2, 3, 2, 2],
        """layer { name: "norm" type: "BatchNorm" bottom: "x" top: "y" phase: TRAIN }
        layer { type: "Scale" bottom: "y" top: "y" scale_param { filler { value: 3 } } }""",
    )
    dy = random(2, 3, 2, 2)
    net.forward(x=-dy)
    net.backward(y=dy)
    assert_allclose(net.blobs["y"].diff, 3 * dy, rtol=1e-6)


@pytest.mark.parametrize(
    ("type", "tops", "settings"),
    [
        ("Split", "x", ""),
        ("Split", "x y", ""),
        ("Flatten", "x", ""),
        ("Reshape", "x", "reshape_param { shape { dim: [0, -1] } }"),
    ],
)
def test_sharing_in_place_keeps_an_input_that_has_grown(type, tops, settings):
    text = small_nets.inputs(x=(1, 2)) + small_nets.layer(type, "x", tops, settings, "it")
    net = caffelite.Net(text)
    net.blobs["x"].reshape(1, 3)
    outputs = net.forward(x=[[3, 4, 5]])
    assert [outputs[name].tolist() for name in tops.split()] == [[[3, 4, 5]]] * len(outputs)


@pytest.mark.parametrize("value", ["false", "off", "No"])
def test_any_way_of_saying_no_forbids_python_layers(value, monkeypatch):
    monkeypatch.setenv("CAFFELITE_PYTHON_LAYERS", value)
    with pytest.raises(DefinitionError, match=f"CAFFELITE_PYTHON_LAYERS={value} forbids"):
        caffelite.create_layer('type: "Python" python_param { module: "json" layer: "L" }')
