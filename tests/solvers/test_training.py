import gc
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import caffelite
from caffelite.errors import DefinitionError, DivergenceError, ShapeError, UsageError
from caffelite.proto import caffe_pb2
from caffelite.proto.definitions import load_solver
from tests.kernels.naive_update import HISTORIES, naive_step
from tests.solvers.helpers import REGRESSION, definition, files_here, make_solver, weights_of


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("norm", ["L1", "L2"])
@pytest.mark.parametrize("rule", HISTORIES)
def test_least_squares_follows_the_naive_rule(rule, norm, dtype):
    """With decay, multipliers, clipping and iter_size at once. All settings are exact in binary."""
    momentum = 0 if rule in ("AdaGrad", "RMSProp") else 0.875
    solver = make_solver(
        f'type: "{rule}" momentum: {momentum} momentum2: 0.75 rms_decay: 0.75 delta: 0.0625 '
        f'base_lr: 0.125 weight_decay: 0.25 regularization_type: "{norm}" '
        "iter_size: 2 clip_gradients: 2.5",
        dtype=dtype,
    )
    net, batches = solver.net, []
    net.after_forward(
        lambda i: i or batches.append([net.blobs[k].data.astype(float) for k in "xy"])
    )
    params = [blob.data.astype(float) for blob in net.params["fit"]]
    history = [[np.zeros_like(p)] * HISTORIES[rule] for p in params]
    solver.step(6)

    clipped = []
    for t in range(1, 7):
        errors = [(x, x @ params[0].T + params[1] - y) for x, y in batches[2 * t - 2 : 2 * t]]
        sums = [sum(e.T @ x for x, e in errors) / 4, sum(e.sum(0) for _, e in errors) / 4]
        scale = min(1, 2.5 / np.sqrt(sum((s**2).sum() for s in sums)))
        clipped.append(scale < 1)
        rate = 0.125 * (np.sqrt(1 - 0.75**t) / (1 - momentum**t) if rule == "Adam" else 1)
        for i, (lr_mult, decay_mult) in enumerate([(1, 1), (2, 0.5)]):
            pull = np.sign(params[i]) if norm == "L1" else params[i]
            g = sums[i] * scale / 2 + 0.25 * decay_mult * pull
            step, history[i] = naive_step(
                rule, g, history[i], rate * lr_mult, momentum, 0.75, 1 / 16
            )
            params[i] = params[i] - step

    assert any(clipped)
    tolerance = 100 * np.finfo(dtype).eps  # Some dozen roundings in each of six steps.
    for blob, expected in zip(net.params["fit"], params, strict=True):
        np.testing.assert_allclose(blob.data, expected, tolerance, tolerance)
    np.testing.assert_allclose(net.params["fit"][1].diff, step, tolerance, tolerance)


@pytest.mark.parametrize("rule", HISTORIES)
def test_get_solver_gives_the_class_of_the_type(rule):
    solver = make_solver(f'type: "{rule}"')
    assert type(solver) is getattr(caffelite, f"{rule}Solver")
    assert rule in repr(solver)


def test_a_class_runs_its_own_rule_and_says_so(caplog):
    solver = caffelite.SGDSolver(definition('type: "Adam"'))
    solver.step(2)
    plain = make_solver()
    plain.step(2)
    np.testing.assert_array_equal(weights_of(solver.net), weights_of(plain.net))
    assert 'asks for type "Adam", but SGDSolver runs SGD' in caplog.text


def test_text_bytes_messages_and_paths_give_the_same_solver():
    text = definition()
    Path("solver.prototxt").write_text(text)
    message, results = load_solver(text)[0], []
    for source in (text, text.encode(), message, "solver.prototxt", Path("solver.prototxt")):
        solver = caffelite.get_solver(source)
        solver.step(2)
        results.append(weights_of(solver.net).tobytes())
    assert len(set(results)) == 1
    assert message == load_solver(text)[0]


def test_apply_update_after_passes_of_ones_own_is_a_step():
    automatic = make_solver("momentum: 0.9")
    automatic.step(3)
    manual = make_solver("momentum: 0.9")
    for _ in range(3):
        manual.net.clear_param_diffs()
        manual.net.forward()
        manual.net.backward()
        manual.apply_update()
    assert manual.iter == 3
    np.testing.assert_array_equal(weights_of(manual.net), weights_of(automatic.net))


def test_callbacks_come_before_the_pass_and_before_the_update():
    solver, seen = make_solver(), []
    weights = solver.net.params["fit"][0]
    before = weights.data.copy()

    def replace_gradient():
        seen.append(("ready", solver.iter, weights.diff.any()))
        weights.diff[...] = 1

    solver.add_callback(
        lambda: seen.append(("start", solver.iter, weights.diff.any())), replace_gradient
    )
    solver.step(2)
    assert seen == [
        ("start", 0, False),
        ("ready", 0, True),
        ("start", 1, False),
        ("ready", 1, True),
    ]
    np.testing.assert_allclose(weights.data, before - 0.2, atol=1e-6)


def test_edits_of_param_apply_and_are_checked():
    solver = make_solver('lr_policy: "step" stepsize: 1 gamma: 0.5')
    solver.step(1)
    solver.param.base_lr = 0
    before = weights_of(solver.net)
    solver.step(1)
    np.testing.assert_array_equal(weights_of(solver.net), before)
    solver.param.stepsize = 0
    with pytest.raises(DefinitionError, match="stepsize"):
        solver.step(1)


def test_a_frozen_parameter_stays_exactly_as_it_is():
    net = REGRESSION.replace("lr_mult: 1", "lr_mult: 0")
    solver = make_solver('type: "Adam" weight_decay: 1', "force_backward: true" + net)
    weights, bias = solver.net.params["fit"]
    before = weights.data.copy()
    solver.step(3)
    np.testing.assert_array_equal(weights.data, before)
    assert bias.data.all()
    assert not weights.diff.any()


def test_the_update_follows_parameters_into_another_nets_memory():
    solver, other = make_solver(), caffelite.Net(REGRESSION, caffelite.TRAIN)
    solver.step(1)
    solver.net.share_with(other)
    before = weights_of(other)
    solver.step(1)
    assert (weights_of(other) != before).all()


def test_a_parameter_resized_under_the_solver_is_refused():
    solver = make_solver()
    solver.net.params["fit"][1].reshape(7)
    with pytest.raises(ShapeError, match=r'"fit".*\(7,\).*\(2,\)'):
        solver.apply_update()


def test_log_lines_are_caffes(log):
    make_solver(
        "max_iter: 2 display: 2 test_iter: 1 test_interval: 2 test_compute_loss: true "
        'lr_policy: "multistep" stepvalue: 1 gamma: 0.5'
    ).solve()
    lines = [re.sub(r"\d+\.\d+(e-\d+)?", "X", line) for line in log.messages]
    lines = [re.sub(r"\S+s/2", "Xs/2", line) for line in lines]
    test = ["Test loss: X", "    Test net output #0: loss = X (* 1 = X loss)"]
    assert lines[lines.index("Solving Regression") :] == [
        "Solving Regression",
        "Learning Rate Policy: multistep",
        *("Iteration 0, Testing net (#0)", *test),
        "Iteration 0 (0 iter/s, Xs/2 iters), loss = X",
        "    Train net output #0: loss = X (* 1 = X loss)",
        "Iteration 0, lr = X",
        "MultiStep Status: Iteration 1, step = 1",
        "Snapshotting to binary proto file m_iter_2.caffemodel",
        "Snapshotting solver state to binary proto file m_iter_2.solverstate",
        "Iteration 2, loss = X",
        *("Iteration 2, Testing net (#0)", *test),
        "Optimization Done.",
    ]


def test_the_loss_shown_is_the_mean_of_a_window(log):
    solver, losses = make_solver("display: 1 average_loss: 3"), []
    for _ in range(5):
        solver.step(1)
        losses.append(float(solver.net.blobs["loss"].data))
    shown = [float(x) for x in re.findall(r"iters\), loss = (\S+)", log.text)]
    assert shown == pytest.approx([np.mean(losses[max(i - 2, 0) : i + 1]) for i in range(5)], 1e-5)


def test_a_test_reports_the_mean_over_its_batches_with_the_trained_weights(log):
    solver, losses = make_solver("test_iter: 3 test_interval: 2 test_initialization: false"), []
    (net,) = solver.test_nets
    net.after_forward(lambda i: i == 2 and losses.append(float(net.blobs["loss"].data)))
    solver.step(3)
    (shown,) = re.findall(r"Test net output #0: loss = (\S+)", log.text)
    assert len(losses) == 3
    assert float(shown) == pytest.approx(np.mean(losses), 1e-5)
    np.testing.assert_array_equal(weights_of(net), weights_of(solver.net))


def test_test_nets_come_in_caffes_order_with_their_states():
    staged = 'layer { name: "extra" type: "ReLU" bottom: "fit" top: "r" include { stage: "s" } }'
    Path("file.prototxt").write_text(REGRESSION.replace('"misfit"', '"from_file"'))
    solver = make_solver(
        'test_net: "file.prototxt" test_iter: [1, 1, 1] test_interval: 1 '
        f"test_net_param {{ {REGRESSION.replace('misfit', 'inline')} }} "
        'test_state {} test_state {} test_state { stage: "s" }',
        REGRESSION + staged,
    )
    last_layers = [list(net.layer_dict)[-1] for net in (solver.net, *solver.test_nets)]
    assert last_layers == ["misfit", "inline", "from_file", "extra"]


def test_the_weights_field_fine_tunes():
    base = make_solver("random_seed: 9").net
    base.save("base.caffemodel")
    solver = make_solver('weights: "base.caffemodel"')
    np.testing.assert_array_equal(weights_of(solver.net), weights_of(base))


def test_nets_outlive_their_solver_which_does_not_pickle():
    solver = make_solver()
    with pytest.raises(TypeError, match="snapshot"):
        pickle.dumps(solver)
    net = solver.net
    del solver
    gc.collect()
    assert net.forward()["loss"] > 0


@pytest.mark.parametrize("count", [-1, 2**31])
def test_an_impossible_number_of_steps_is_refused(count):
    with pytest.raises(UsageError, match=str(count)):
        make_solver().step(count)


def test_divergence_names_iteration_and_layer_and_overwrites_nothing():
    make_solver("max_iter: 30 snapshot: 10").solve()
    before = files_here()
    solver = make_solver("max_iter: 30 snapshot: 10 base_lr: 1e6")
    with pytest.raises(DivergenceError, match=r'"misfit".*iteration \d: the loss is inf'):
        solver.solve()
    assert files_here() == before
    assert np.isfinite(weights_of(solver.net)).all()


def test_divergence_is_traced_to_one_of_several_layers_in_place():
    chain = """
    layer { name: "before" type: "ReLU" bottom: "fit" top: "fit" }
    layer { name: "root" type: "Power" bottom: "fit" top: "fit"
      power_param { shift: -99 power: 0.5 } }
    layer { name: "after" type: "TanH" bottom: "fit" top: "fit" }
    layer { name: "misfit" """
    with pytest.raises(DivergenceError, match=r'"root".*iteration 0: the loss is nan'):
        make_solver(net=REGRESSION.replace('layer { name: "misfit"', chain)).step(1)


def test_weights_spoiled_by_the_last_update_are_not_saved():
    solver = make_solver("max_iter: 1")
    solver.add_callback(lambda: None, lambda: solver.net.params["fit"][0].diff.fill(np.nan))
    with pytest.raises(DivergenceError, match=r'"fit".*iteration 1.*weights'):
        solver.solve()
    assert not files_here()
    with pytest.raises(DivergenceError, match=r'"fit".*loss is nan.*weights'):
        solver.step(1)


@pytest.mark.parametrize(("edited", "expected"), [(6, 6), (12, 12), (2, 6)])
def test_solve_obeys_an_edit_of_max_iter(edited, expected):
    solver = make_solver("max_iter: 9")
    solver.add_callback(lambda: solver.iter == 5 and setattr(solver.param, "max_iter", edited), int)
    solver.solve()
    assert solver.iter == expected
    assert f"m_iter_{expected}.solverstate" in files_here()


def test_the_solver_message_is_a_real_one():
    assert isinstance(make_solver("max_iter: 7").param, caffe_pb2.SolverParameter)
