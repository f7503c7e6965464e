"""What every layer must do, checked on every case of the table."""

import numpy as np
import pytest

import caffelite
from caffelite import CaffeliteError, GradientChecker
from caffelite.core.registry import built_in_factories
from tests.conftest import unoptimized
from tests.layer_types.cases import CASES

both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def over(cases):
    return pytest.mark.parametrize("case", cases, ids=str)


def has_gradient(case):
    layer, bottom, _ = case.build(np.float32)
    return bool(layer.blobs) or any(map(layer.allows_force_backward, range(len(bottom))))


def keeps_shape(case):
    layer, bottom, top = case.build(np.float32)
    same = bottom and top[0].shape == bottom[0].shape
    return same and case.tops == 1 and not layer.is_loss


DIFFERENTIABLE = list(filter(has_gradient, CASES))
SHAPE_KEEPING = list(filter(keeps_shape, DIFFERENTIABLE))


def assert_within_roundings(actual, expected):
    """A hundred roundings: no case sums more terms than that."""
    tolerance = 100 * np.finfo(actual.dtype).eps
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def assert_forward_is_right(case, layer, bottom, top):
    expected = case.expected(layer, bottom)
    layer.forward(bottom, top)
    for blob, values in zip(top, expected, strict=True):
        assert_within_roundings(blob.data, values)


def run_backward(layer, bottom, top):
    """Backward from seeded diffs. Returns copies of the bottoms' diffs and of the parameters'."""
    wanted = [layer.allows_force_backward(index) for index in range(len(bottom))]
    rng = np.random.default_rng(2)
    for blob in top:
        blob.diff[...] = rng.normal(size=blob.shape)
    layer.backward(top, wanted, bottom)
    learned = [blob for index, blob in enumerate(layer.blobs) if index not in layer.frozen_params]
    return (
        [blob.diff.copy() for blob, flag in zip(bottom, wanted, strict=True) if flag],
        [blob.diff.copy() for blob in learned],
    )


def plain_gradients(case, dtype=np.float32):
    layer, bottom, top = case.build(dtype)
    layer.forward(bottom, top)
    return run_backward(layer, bottom, top)


def assert_same_gradients(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        for diff, wanted in zip(ours, theirs, strict=True):
            assert_within_roundings(diff, wanted)


def test_the_table_covers_every_layer_type():
    tested_elsewhere = {"Input", "DummyData", "Silence", "GradientScaler", "GSL", "Python"}
    tested_elsewhere |= {"Convolution", "Deconvolution", "InnerProduct", "Im2col"}
    tested_elsewhere |= {"PriorBox", "PriorBoxClustered", "Proposal"}
    tested_elsewhere |= {"CenterLoss", "MarginInnerProduct"}  # Their diffs are no gradients.
    computing = {name for name in built_in_factories() if not name.endswith(("Data", "Output"))}
    assert computing - {case.type for case in CASES} <= tested_elsewhere


@over(CASES)
@both_dtypes
def test_forward_matches_the_reference(case, dtype):
    layer, bottom, top = case.build(dtype)
    assert_forward_is_right(case, layer, bottom, top)
    assert {blob.dtype for blob in (*top, *layer.blobs)} == {np.dtype(dtype)}


@over(CASES)
def test_general_float32_forward_needs_no_backward_state(case):
    with unoptimized():
        layer, bottom, top = case.build(np.float32)
        layer.needs_backward = False
        assert_forward_is_right(case, layer, bottom, top)


@over(DIFFERENTIABLE)
@both_dtypes
def test_gradient_matches_finite_differences(case, dtype):
    GradientChecker(1e-2, 1e-3).check_gradient_exhaustive(*case.build(dtype))


@over(DIFFERENTIABLE)
@both_dtypes
def test_backward_overwrites_bottom_diffs_and_adds_to_parameter_diffs(case, dtype):
    layer, bottom, top = case.build(dtype)
    layer.forward(bottom, top)
    bottom_diffs, param_diffs = run_backward(layer, bottom, top)
    doubled = [2 * diff for diff in param_diffs]
    assert_same_gradients(run_backward(layer, bottom, top), (bottom_diffs, doubled))


@over(DIFFERENTIABLE)
@both_dtypes
def test_backward_leaves_alone_what_is_not_asked_for(case, dtype):
    layer, bottom, top = case.build(dtype)
    layer.param_propagate_down = [False] * len(layer.blobs)
    layer.forward(bottom, top)
    for blob in (*top, *bottom, *layer.blobs):
        blob.diff[...] = 7
    layer.backward(top, [False] * len(bottom), bottom)
    assert all((blob.diff == 7).all() for blob in (*top, *bottom, *layer.blobs))


@over(DIFFERENTIABLE)
@both_dtypes
def test_backward_survives_a_reshape_and_reads_the_top_only_if_it_says_so(case, dtype):
    layer, bottom, top = case.build(dtype, top_overwritten=True)
    layer.forward(bottom, top)
    layer.reshape(bottom, top)
    if not (layer.backward_reads_top or layer.shares_bottom_data):
        top[0].data[...] = np.nan
    assert_same_gradients(run_backward(layer, bottom, top), plain_gradients(case, dtype))


@over([case for case in SHAPE_KEEPING if caffelite.create_layer(case.definition).runs_in_place])
@both_dtypes
def test_in_place_alone(case, dtype):
    layer, bottom, top = case.build(dtype, in_place=True)
    assert_forward_is_right(case, layer, bottom, top)
    assert_same_gradients(run_backward(layer, bottom, top), plain_gradients(case, dtype))


@over(SHAPE_KEEPING)
def test_in_place_in_a_net_under_a_layer_that_overwrites_the_top(case):
    layer, bottom, _ = case.build(np.float32)
    names = [f"x{index}" for index in range(len(bottom))]
    shapes = " ".join(f"shape {{ dim: {list(blob.shape)} }}" for blob in bottom)
    net = caffelite.Net(
        f"""force_backward: true
        layer {{ type: "Input" top: {names} input_param {{ {shapes} }} }}
        layer {{ name: "it" bottom: {names} top: "x0" {case.definition} }}
        layer {{ type: "Power" bottom: "x0" top: "x0" power_param {{ shift: -9 }} }}""",
        caffelite.TRAIN,
    )
    for theirs, ours in zip(layer.blobs, net.layer_dict["it"].blobs, strict=True):
        ours.data[...] = theirs.data

    y = net.forward(**{name: blob.data for name, blob in zip(names, bottom, strict=True)})["x0"]
    diffs = net.backward(x0=np.random.default_rng(2).normal(size=y.shape))

    assert_within_roundings(y, case.expected(layer, bottom)[0] - 9)
    with_diffs = [name for index, name in enumerate(names) if layer.allows_force_backward(index)]
    for name, expected in zip(with_diffs, plain_gradients(case)[0], strict=True):
        assert_within_roundings(diffs[name], expected)


@over([case for case in CASES if case.bottoms])
def test_an_empty_batch_runs_or_is_refused(case):
    """A Filter layer that selects nothing hands one to the layers after it."""
    layer, bottom, top = case.build(np.float32)
    for blob in bottom:
        if blob.shape:
            blob.reshape(0, *blob.shape[1:])
    try:
        layer.forward(bottom, top)
    except CaffeliteError as error:
        assert "(0," in str(error) or " 0 " in str(error)
    else:
        run_backward(layer, bottom, top)
        assert all(np.isfinite(blob.data).all() for blob in (*top, *layer.blobs))
        assert not any(blob.diff.any() for blob in layer.blobs)
