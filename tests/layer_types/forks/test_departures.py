"""What the tables of cases cannot show: state, NaNs, and diffs that are no gradient."""

import numpy as np

from tests.layer_types.forks.alone import forward, set_up

LSTM = 'type: "Lstm" lstm_param {{ num_output: 1 weight_filler {{ value: 1 }} {} }}'.format
STEPS = np.ones((2, 1, 1))


def two_passes(*arrays):
    layer, bottom, top = set_up(LSTM(""), arrays)
    layer.forward(bottom, top)
    first = top[0].data.copy()
    layer.forward(bottom, top)
    return np.concatenate([first, top[0].data])


def test_lstm_carries_its_state_over_only_with_a_second_bottom():
    whole = forward(LSTM(""), np.ones((4, 1, 1)))
    np.testing.assert_allclose(two_passes(STEPS, [1, 1]), whole)
    np.testing.assert_allclose(two_passes(STEPS), whole[[0, 1, 0, 1]])


def test_lstm_clips_the_diffs_of_its_gates():
    layer, bottom, top = set_up(LSTM("clipping_threshold: 0.25"), [STEPS[:1]])
    layer.forward(bottom, top)
    top[0].diff[...] = 100
    layer.backward(top, [True], bottom)
    assert layer.blobs[2].diff.tolist() == [0.25, 0, 0.25, 0.25]
    assert bottom[0].diff.item() == 0.75


def test_flow_warp_fills_what_leaves_the_map_or_is_no_number():
    x, flow = [[[[1, 2, 3]]]], [[[[1.5, np.nan, 1]], [[0, 0, 0]]]]
    assert forward('type: "FlowWarp"', x, flow).ravel().tolist() == [2.5, 0, 0]
    y = forward('type: "FlowWarp" flow_warp_param { fill_value: NOT_A_NUMBER }', x, flow)
    np.testing.assert_array_equal(y.ravel(), [2.5, np.nan, np.nan])


def test_a_norm_of_0_has_the_gradient_0():
    layer, bottom, top = set_up('type: "ChannelNorm"', [np.zeros((1, 2, 1, 1))])
    layer.forward(bottom, top)
    top[0].diff[...] = bottom[0].diff[...] = 1
    layer.backward(top, [True], bottom)
    assert not bottom[0].diff.any()


def test_a_misspelt_setting_of_an_opencv_type_gets_a_warning(caplog):
    assert forward('type: "HardSigmoid" any_param { alpha: -1 betta: 1 }', [0.25]) == 0.25
    assert "betta has no effect; it reads alpha, beta" in caplog.text
