"""The face layers, whose diffs follow their forks and are on purpose not gradients."""

import math

import numpy as np
import pytest

import caffelite
from caffelite.errors import CaffeliteError
from tests.closeness import assert_close
from tests.layer_types.forks.alone import forward, set_up
from tests.small_nets import inputs, layer

both_dtypes = pytest.mark.parametrize("dtype", ["float32", "float64"])
MARGINS = ["SINGLE", "DOUBLE", "TRIPLE", "QUADRUPLE"]


def draw(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def both_passes(definition, arrays, weights, dy, dtype):
    """The parameter's diff starts at 1, so that overwriting it shows."""
    layer, bottom, top = set_up(definition, arrays, dtype)
    layer.blobs[0].data[...], layer.blobs[0].diff[...] = weights, 1
    layer.forward(bottom, top)
    top[0].diff[...] = dy
    layer.backward(top, [True, False][: len(bottom)], bottom)
    return top[0].data, bottom[0].diff, layer.blobs[0].data, layer.blobs[0].diff - 1


def margin(settings):
    return f"""type: "MarginInnerProduct" margin_inner_product_param {{
        num_output: 3 weight_filler {{ type: "xavier" }} {settings} }}"""


@both_dtypes
def test_center_loss_moves_each_center_towards_its_members(dtype):
    x, centers = [[1, 2], [3, 6], [0, 5]], [[1, 1], [9, 9], [2, 5]]
    definition = 'type: "CenterLoss" loss_weight: 0.5 center_loss_param { num_output: 3 }'

    loss, dx, _, d_centers = both_passes(definition, [x, [0, 0, 2]], centers, 0.5, dtype)

    assert_close(loss, (1 + 4 + 25 + 4) / 6)
    assert_close(dx, np.array([[0, 1], [2, 5], [-2, 0]]) * 0.5 / 3)
    assert_close(d_centers, [[-2 / 3, -6 / 3], [0, 0], [2 / 2, 0]])


def test_center_loss_without_a_weight_trains_nothing_and_says_so(caplog):
    centers = layer("CenterLoss", "x c", "l", "center_loss_param { num_output: 2 }")
    net = caffelite.Net(inputs(x=(2, 3), c=(2,)) + centers, caffelite.TRAIN)
    assert net.blob_loss_weights["l"] == 0
    assert "no loss_weight" in caplog.text


def with_margin(x, row, m):
    """|x| * psi, and SphereFace's stand-in for its gradient, from the angle itself."""
    length = math.hypot(*x)
    angle = math.acos(x @ row / length)
    k = math.floor(m * angle / math.pi)
    psi = (-1) ** k * math.cos(m * angle) - 2 * k
    a = (-1) ** k * m * math.sin(m * angle) / math.sin(angle)
    b = (psi - a * math.cos(angle)) / length
    return length * psi, (a * row + b * x) / math.hypot(a, b)


@both_dtypes
@pytest.mark.parametrize("kind", MARGINS)
def test_margin_inner_product_at_every_angle(kind, dtype):
    x, weights, dy, classes = draw(40, 2), draw(3, 2), draw(40, 3), np.arange(40) % 3
    unit = weights / np.linalg.norm(weights, axis=1, keepdims=True)
    y, dx = x @ unit.T, dy @ unit
    for n, c in enumerate(classes):
        value, slope = with_margin(x[n], unit[c], MARGINS.index(kind) + 1)
        y[n, c] = (value + 2 * y[n, c]) / 3
        dx[n] += dy[n, c] * ((slope + 2 * unit[c]) / 3 - unit[c])

    results = both_passes(margin(f"type: {kind} base: 2"), [x, classes], weights, dy, dtype)

    for actual, expected in zip(results, (y, dx, unit, dy.T @ x), strict=True):
        assert_close(actual, expected)


@pytest.mark.parametrize("kind", MARGINS)
def test_margin_inner_product_is_finite_for_zeros_and_parallels(kind):
    x, weights = [[0, 0], [2, 0], [-2, 0], [1, 1]], [[3, 0], [0, 0], [0, 1]]
    results = both_passes(margin(f"type: {kind}"), [x, [0, 0, 0, 1]], weights, 1, "float32")
    assert all(np.isfinite(result).all() for result in results)
    m = MARGINS.index(kind) + 1
    assert_close(results[0][:3, 0], [0, 2, 2 * ((1 - 2 * m) - 1) / 2])


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        (margin("base: 12 gamma: 1 iteration: 1 lambda_min: 2.5"), [4, 3, 2.5]),
        (
            """type: "LabelSpecificAdd" label_specific_add_param {
            bias_base: -0.25 bias_gamma: -0.125 bias_min: -0.5625 iteration: 1 }""",
            [-0.375, -0.5, -0.5625],
        ),
    ],
    ids=["lambda", "bias"],
)
def test_a_schedule_moves_with_each_pass_and_goes_on_after_a_snapshot(definition, expected):
    seen, state = [], None
    for _ in expected:
        layer, bottom, top = set_up(f"phase: TRAIN {definition}", [draw(2, 3), [0, 1]], tops=2)
        if state:
            layer.restore_state(state)
        layer.forward(bottom, top)
        seen.append(top[1].data.item())
        state = layer.snapshot_state()
    assert seen == expected


@both_dtypes
@pytest.mark.parametrize("phase", ["TRAIN", "TEST"])
def test_normalize_scales_the_stored_weights_only_in_training(phase, dtype):
    x, weights, dy = draw(4, 5), draw(3, 5), draw(4, 3)
    unit = weights / np.sqrt((weights**2).sum(1, keepdims=True) + 1e-6)
    definition = f"""type: "InnerProduct" phase: {phase}
        inner_product_param {{ num_output: 3 normalize: true bias_filler {{ value: 2 }} }}"""

    results = both_passes(definition, [x], weights, dy, dtype)

    stored = unit if phase == "TRAIN" else weights
    for actual, expected in zip(
        results, (x @ unit.T + 2, dy @ unit, stored, dy.T @ x), strict=True
    ):
        assert_close(actual, expected)


@pytest.mark.parametrize(
    "definition",
    [
        layer("CenterLoss", "x c", "y", "loss_weight: 0.5 center_loss_param { num_output: 3 }"),
        layer("InnerProduct", "x", "y", "inner_product_param { num_output: 3 normalize: true }"),
        f'layer {{ name: "y" bottom: ["x", "c"] top: "y" {margin("type: SINGLE")} }}',
    ],
    ids=["centers", "normalize", "no margin"],
)
def test_the_features_get_the_true_gradient(definition):
    """GradientChecker would check the parameter's diff too, which is none."""
    text = "force_backward: true\n" + inputs(x=(4, 5), c=(4,)) + definition
    net, x = caffelite.Net(text, caffelite.TEST, dtype="float64"), draw(4, 5)
    net.params["y"][0].data[...], dy = draw(3, 5), draw(*net.blobs["y"].shape)

    def objective(features):
        return (net.forward(x=features, c=[2, 0, 2, 1])["y"] * dy).sum()

    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    slopes = [(objective(x + step) - objective(x - step)) / 2e-6 for step in steps]
    objective(x)
    net.blobs["y"].diff[...] = dy
    assert_close(net.backward()["x"].ravel(), slopes, 1e-7)


FACE_NET = f"""
layer {{ type: "DummyData" top: ["x", "class"] dummy_data_param {{
        shape {{ dim: [6, 4] }} shape {{ dim: 6 }}
        data_filler {{ type: "gaussian" }} data_filler {{ value: 1 }} }} }}
layer {{ name: "unit" type: "InnerProduct" bottom: "x" top: "f" inner_product_param {{
        num_output: 4 normalize: true weight_filler {{ type: "xavier" }} }} }}
layer {{ name: "angle" bottom: ["f", "class"] top: "y" {margin("type: DOUBLE base: 9 gamma: 1")} }}
layer {{ type: "SoftmaxWithLoss" bottom: ["y", "class"] top: "loss" }}
layer {{ name: "centers" type: "CenterLoss" bottom: ["f", "class"] top: "spread" loss_weight: 0.1
        center_loss_param {{ num_output: 3 }} }}"""


def test_neither_testing_nor_resuming_changes_what_a_face_net_learns(tmp_path):
    def solver(settings=""):
        return caffelite.get_solver(
            f"""base_lr: 0.1 lr_policy: "fixed" momentum: 0.9 random_seed: 1 {settings}
            snapshot_prefix: "{(tmp_path / "face").as_posix()}" net_param {{ {FACE_NET} }}"""
        )

    plain, tested, resumed = solver(), solver("test_iter: 2 test_interval: 1"), solver()
    plain.step(3)
    plain.snapshot()
    resumed.restore(str(tmp_path / "face_iter_3.solverstate"))
    for each in (plain, tested, resumed):
        each.step(6 - each.iter)

    for name, blobs in plain.net.params.items():
        assert blobs[0].data.any()
        for other in (tested, resumed):
            np.testing.assert_array_equal(other.net.params[name][0].data, blobs[0].data)


@pytest.mark.parametrize(
    ("definition", "labels", "message"),
    [
        (margin(""), [0, 3], r"label 3 at position 1 is out of range \(0 to 2\)"),
        (margin(""), [0, 1, 2], r"need 2 labels.*\(3,\)"),
        (margin("base: -1"), [0, 1], "base must be at least 0, not -1"),
        ('type: "MarginInnerProduct"', [0, 1], "num_output must be a positive"),
        ('type: "CenterLoss" center_loss_param { num_output: 2 }', [0, 2], "label 2 at position 1"),
        ('type: "CenterLoss" center_loss_param { num_output: 2 }', [0], r"\(2, 3\).*1 labels"),
        ('type: "LabelSpecificAdd" phase: TRAIN', [-1, 0], "label -1 at position 0"),
    ],
)
def test_bad_settings_and_labels_are_named(definition, labels, message):
    with pytest.raises(CaffeliteError, match=message):
        forward(definition, draw(2, 3), labels)


def test_normalize_refuses_transposed_weights():
    settings = "inner_product_param { num_output: 2 normalize: true transpose: true }"
    with pytest.raises(CaffeliteError, match="normalize does not go with transpose"):
        forward(f'type: "InnerProduct" {settings}', draw(2, 3))
