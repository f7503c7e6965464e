"""Whole nets in int8 and bfloat16, beside themselves in float32."""

import os

import numpy as np
import pytest

import caffelite
from caffelite._kernels import narrow, runtime
from caffelite.compile import compiler, pieces, program
from caffelite.errors import UsageError
from caffelite.narrow import precision as precision_module
from tests.conftest import unoptimized
from tests.narrow.nets import CLASSIC, MOBILE, NETS, batches_for, error, kernels, output
from tests.net.prototxt import assert_same_values, conv, inputs, layer, make_net
from tests.net.random_nets import RandomNet

# Each of some ten roundings adds up to 0.2% in bfloat16, and about 1.5% in int8.
MOST_ERROR = {"bfloat16": 0.01, "int8": 0.06}
LEAST_ERROR = 1e-4  # float32 stays well below it.
LOSS = inputs("label", 2) + layer("loss", "SoftmaxWithLoss", "y label")

caffelite.get_num_threads()  # Chooses the instruction set, on which the variants depend.
both = pytest.mark.parametrize("precision", MOST_ERROR)
pytestmark = pytest.mark.usefixtures("always_narrow")


def lowered(net, precision, batches=None):
    batches = batches or batches_for(net)
    net.set_precision(precision, net.calibrate(batches) if precision == "int8" else None)
    return net


@pytest.mark.parametrize("name", NETS)
@pytest.mark.parametrize("variant", narrow.variant_names())
def test_every_variant_is_close_to_float32(name, variant, monkeypatch):
    monkeypatch.setattr(precision_module, "variant_names", lambda: [variant])
    monkeypatch.setattr(program, "poison_dead_values", True)
    net, precision = make_net(NETS[name]), variant.partition("_")[0]
    (batch,) = batches_for(net, 1, seed=2)
    exact = output(net, batch)
    assert (
        LEAST_ERROR < error(output(lowered(net, precision), batch), exact) < MOST_ERROR[precision]
    )
    net.set_precision("float32")
    np.testing.assert_array_equal(output(net, batch), exact)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("classic", "a:direct norm:lrn pool:pooling b:direct fc:matrix y:matrix"),
        ("mobile", "stem:direct wide:separable again:separable y:direct"),
        (
            "branches",
            "a:direct left:direct right:direct most:pooling all:concat all_scale:pointwise "
            "mean:pooling mix:eltwise y:direct",
        ),
    ],
)
def test_whole_nets_stay_narrow(name, expected, monkeypatch):
    monkeypatch.setattr(runtime, "num_threads", lambda: 2)
    found = kernels(lowered(make_net(NETS[name]), "bfloat16"))
    del found["x"]
    assert found == dict(pair.replace(":", ":bfloat16 ").split(":") for pair in expected.split())


@pytest.mark.parametrize("seed", range(int(os.environ.get("CAFFELITE_TEST_SEEDS", "12"))))
def test_random_nets_are_close_to_float32(seed, monkeypatch):
    monkeypatch.setattr(program, "poison_dead_values", True)
    net = make_net(RandomNet(np.random.default_rng(seed), training=False).text, seed=seed)
    batch = {name: net.blobs[name].data.copy() for name in net.inputs}
    results = []
    for precision in ("float32", *MOST_ERROR):
        found = lowered(net, precision, [batch]).forward(**batch)
        results.append(np.concatenate([values.ravel() for values in found.values()]))
    for found, most in zip(results[1:], MOST_ERROR.values(), strict=True):
        assert error(found, results[0]) < 3 * most  # They are up to three times as deep.


@both
def test_any_batch_and_image_size_also_in_slices(precision, monkeypatch):
    net, exact = lowered(make_net(MOBILE), precision), make_net(MOBILE)
    monkeypatch.setattr(pieces, "SLICE_BYTES", 20_000)
    for shape in [(1, 8, 1, 1), (6, 8, 11, 7), (2, 8, 40, 3)]:
        for each in (net, exact):
            each.blobs["x"].reshape(*shape)
        (batch,) = batches_for(net, 1)
        assert LEAST_ERROR < error(output(net, batch), output(exact, batch)) < MOST_ERROR[precision]


@both
@pytest.mark.parametrize(
    ("limit", "shape"), [("SLICE_BYTES", (6, 8, 11, 7)), ("TILE_BYTES", (1, 8, 70, 61))]
)
def test_slices_and_tiles_give_what_a_whole_pass_gives(precision, limit, shape, monkeypatch):
    whole, cut = (lowered(make_net(MOBILE), precision) for _ in range(2))
    for net in (whole, cut):
        net.blobs["x"].reshape(*shape)
    (batch,) = batches_for(whole, 1)
    expected, found = output(whole, batch), []
    monkeypatch.setattr(pieces, limit, 40_000)
    monkeypatch.setattr(pieces, "MOST_TILE_WORK", 8)
    monkeypatch.setattr(program, "poison_dead_values", True)
    monkeypatch.setattr(
        compiler, "find_pieces", lambda *a: found.append(pieces.find_pieces(*a)) or found[-1]
    )
    assert_same_values(output(cut, batch), expected)
    assert found[0].count > 1


@both
def test_scripts_see_float32_blobs_and_unchanged_weights(precision):
    net, exact = lowered(make_net(CLASSIC), precision), make_net(CLASSIC)
    (batch,) = batches_for(net, 1)
    asked = net.forward(["b"], **batch)["b"]
    output(exact, batch)
    assert asked.dtype == np.float32
    assert LEAST_ERROR < error(asked, exact.blobs["b"].data) < MOST_ERROR[precision]
    assert_same_values(net.blobs["pool"].data, exact.blobs["pool"].data)
    for name, blobs in net.params.items():
        np.testing.assert_array_equal(blobs[0].data, exact.params[name][0].data)


@both
@pytest.mark.parametrize(
    "settings",
    ["pad_b: 1 pad_r: 1", "pool: AVE pad: 1 ave_pool_padded_area: false", "global_pooling_h: true"],
)
def test_the_forks_pooling_between_narrow_layers(precision, settings):
    text = inputs("x", 2, 8, 9, 7) + conv("a", "x", 64)
    text += layer("pool", "Pooling", "a", rest=f"pooling_param {{ kernel_size: 3 {settings} }}")
    net = make_net(text + conv("y", "pool", 8))
    (batch,) = batches_for(net, 1, seed=2)
    exact = output(net, batch)
    found = output(lowered(net, precision), batch)
    assert LEAST_ERROR < error(found, exact) < MOST_ERROR[precision]


def test_bfloat16_follows_edits_of_the_weights():
    net, exact = lowered(make_net(CLASSIC), "bfloat16"), make_net(CLASSIC)
    (batch,) = batches_for(net, 1)
    output(net, batch)
    for each in (net, exact):
        for name in ("a", "b_scale", "fc_prelu"):
            each.params[name][0].data[...] *= -2
    assert LEAST_ERROR < error(output(net, batch), output(exact, batch)) < MOST_ERROR["bfloat16"]


def test_bfloat16_keeps_an_edge_filter_silent_on_a_flat_image():
    net = make_net(inputs("x", 1, 8, 5, 5) + conv("y", "x", 8, 3, "group: 8 bias_term: false"))
    weights = np.random.default_rng(0).normal(size=(8, 9))
    weights[:, 0] *= 0.01
    weights[:, 4] -= weights.sum(1)
    net.params["y"][0].data.flat = weights
    inside = output(lowered(net, "bfloat16"), {"x": np.ones((1, 8, 5, 5))})[..., 1:-1, 1:-1]
    assert np.abs(inside).max() < 2.0**-12  # One step of the large weights is 2^-8 or more.


def test_int8_clips_what_lies_beyond_the_calibrated_range():
    net = make_net(inputs("x", 1, 4, 1, 1) + conv("y", "x", 4, 1, "bias_term: false"))
    net.params["y"][0].data[..., 0, 0] = np.eye(4)
    lowered(net, "int8", [{"x": np.reshape([-1, 0, 1, 2], (1, 4, 1, 1))}])
    found = output(net, {"x": np.reshape([-1e30, 0, 1e30, np.inf], (1, 4, 1, 1))})
    np.testing.assert_allclose(found.ravel(), [-1, 0, 2, 2], atol=3 / 255)


@pytest.mark.parametrize("passes_before", [0, 3])
@pytest.mark.parametrize(
    ("value", "remark"),
    [(255, "to 255, but was calibrated for"), (-np.inf, "from -inf"), (np.nan, "has a NaN")],
)
def test_int8_says_once_that_an_input_is_beyond_its_range(value, remark, passes_before, caplog):
    net = lowered(make_net(CLASSIC), "int8")
    batches = batches_for(net, 4, seed=2)
    for batch in batches[:passes_before]:
        output(net, batch)
    assert not caplog.text
    batches[3]["x"][1, 2, 3, 4] = value
    for _ in range(40 if passes_before else 1):
        output(net, batches[3])
    assert caplog.text.count('the input "x"') == 1
    assert remark in caplog.text


@both
def test_partial_passes_and_held_weights_say_once_that_they_are_in_float32(precision, caplog):
    net, exact = lowered(make_net(CLASSIC), precision), make_net(CLASSIC)
    (batch,) = batches_for(net, 1)
    narrow_result = output(net, batch)
    assert not caplog.text
    held = [blobs[0].data for blobs in net.params.values()]
    for _ in range(2):
        assert_same_values(output(net, batch), output(exact, batch))
    held.clear()
    for _ in range(2):
        assert_same_values(net.forward(end="b", **batch)["b"], exact.forward(end="b")["b"])
    assert caplog.text.count("a script holds") == caplog.text.count("only some of the layers") == 1
    np.testing.assert_array_equal(output(net, batch), narrow_result)


@pytest.mark.parametrize("method", ["copy_from", "share_with"])
def test_other_weights_are_followed_in_bfloat16_and_refused_in_int8(method, tmp_path):
    other = make_net(CLASSIC, seed=1)
    other.save(tmp_path / "other")
    (batch,) = batches_for(other, 1)
    half, quarter = (lowered(make_net(CLASSIC), name) for name in ("bfloat16", "int8"))
    for net in (half, quarter):
        output(net, batch)
        getattr(net, method)(other if method == "share_with" else tmp_path / "other")
    assert LEAST_ERROR < error(output(half, batch), output(other, batch)) < MOST_ERROR["bfloat16"]
    with pytest.raises(UsageError, match="for other weights"):
        output(quarter, batch)


def test_a_test_net_with_a_loss_is_narrow_until_it_runs_backward(caplog):
    net, exact = (make_net(CLASSIC + LOSS) for _ in range(2))
    batch = batches_for(net, 1)[0] | {"label": [3, 5]}
    net.set_precision("bfloat16")
    found, wanted = (each.forward(["y"], **batch)["y"].copy() for each in (net, exact))
    assert error(found, wanted) > LEAST_ERROR
    net.backward(), exact.backward()
    assert "backward passes need float32" in caplog.text
    assert_same_values(net.params["a"][0].diff, exact.params["a"][0].diff)
    assert_same_values(net.forward(["y"], **batch)["y"], wanted)


@pytest.mark.parametrize(
    ("text", "options", "remark"),
    [
        (CLASSIC.replace('"Dropout"', '"Power"'), {"phase": caffelite.TRAIN}, "training stays in"),
        ("force_backward: true " + CLASSIC, {}, "backward passes stay in float32"),
        (CLASSIC, {"dtype": np.float64}, "stays in float64"),
    ],
    ids=["train", "force_backward", "float64"],
)
def test_a_net_that_needs_its_precision_keeps_it_and_says_so(text, options, remark, caplog):
    net = make_net(text, **options)
    (batch,) = batches_for(net, 1)
    exact = output(net, batch)
    np.testing.assert_array_equal(output(lowered(net, "bfloat16"), batch), exact)
    assert remark in caplog.text
    with pytest.raises(UsageError, match=f"cannot calibrate: .*{remark}"):
        net.calibrate([batch])


def test_passes_that_are_not_compiled_say_once_that_they_are_in_float32(caplog):
    net = make_net(CLASSIC)
    (batch,) = batches_for(net, 1)
    exact = output(net, batch)
    lowered(net, "bfloat16")
    with unoptimized():
        assert_same_values(output(net, batch), exact)
    net.after_forward(lambda index: None)
    for _ in range(2):
        assert_same_values(output(net, batch), exact)
    assert caplog.text.count("CAFFELITE_OPTIMIZE=0") == caplog.text.count("with callbacks") == 1


def test_a_cpu_without_narrow_kernels_runs_float32(monkeypatch):
    monkeypatch.setattr(precision_module, "variant_names", list)
    net = make_net(CLASSIC)
    (batch,) = batches_for(net, 1)
    exact = output(net, batch)
    assert_same_values(output(lowered(net, "int8"), batch), exact)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bf16"], "must be .*not 'bf16'. Did you mean \"bfloat16\""),
        ([np.int8], "must be"),
        (["int8"], "int8 needs a calibration"),
        (["bfloat16", "file"], "for int8 only"),
        (["int8", 3], "must be given as a path"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(UsageError, match=message):
        make_net(CLASSIC).set_precision(*arguments)
