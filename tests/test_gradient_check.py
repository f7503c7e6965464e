import random
import re

import numpy as np
import pytest

import caffelite
from caffelite import Blob, GradientChecker, GradientError, create_layer
from caffelite.errors import UsageError
from tests.layer_types.cases import CASES
from tests.layer_types.cases.case import blob_of

CHECKER = GradientChecker(1e-2, 1e-3)
FORMS = {
    "whole": GradientChecker.check_gradient,
    "exhaustive": GradientChecker.check_gradient_exhaustive,
    "eltwise": GradientChecker.check_gradient_eltwise,
    "single": lambda checker, *args: checker.check_gradient_single(*args, None, 0, 4),
}
every_form = pytest.mark.parametrize("check", FORMS.values(), ids=FORMS)


class Square(caffelite.Layer):
    """y = w * x^2, with a backward that can be made wrong."""

    bottom_error = param_error = 1.0
    forwards = backwards = 0

    def setup(self, bottom, top):
        self.blobs.add_blob(1)
        self.blobs[0].data[...] = 1.5

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        self.forwards += 1
        self.x = bottom[0].data.copy()
        top[0].data[...] = self.blobs[0].data * self.x**2

    def backward(self, top, propagate_down, bottom):
        self.backwards += 1
        self.blobs[0].diff[...] += self.param_error * np.sum(top[0].diff * self.x**2)
        if propagate_down[0]:
            bottom[0].diff[...] = self.bottom_error * top[0].diff * 2 * self.blobs[0].data * self.x


class Noisy(Square):
    def forward(self, bottom, top):
        super().forward(bottom, top)
        top[0].data[...] += np.random.rand() + random.random()  # noqa: NPY002


def square(dtype=np.float32, cls=Square, **attributes):
    layer = cls()
    vars(layer).update(attributes)
    return layer, [blob_of([[1, -0.5, 0.8], [0.6, -1.2, 0.9]], dtype)], [Blob()]


@every_form
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_right_gradient_passes_also_in_place(check, dtype):
    layer, bottom, top = square(dtype)
    check(CHECKER, layer, bottom, top)
    check(CHECKER, layer, bottom, bottom)
    assert len(layer.blobs) == 1


@every_form
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("error", [1.05, np.nan])
@pytest.mark.parametrize(("fault", "name"), [("bottom_error", "bottom"), ("param_error", "blobs")])
def test_a_gradient_5_percent_off_or_nan_fails(check, dtype, error, fault, name):
    with pytest.raises(AssertionError) as caught:
        check(CHECKER, *square(dtype, **{fault: error}))
    assert set(re.findall(r"^  (\w+)\[0\]", str(caught.value), re.M)) == {name}


def test_the_message_gives_the_worst_few_elements_with_both_values():
    with pytest.raises(GradientError) as caught:
        CHECKER.check_gradient_exhaustive(*square(np.float64, bottom_error=np.array([1.1, 2, 1.2])))
    head, *lines = str(caught.value).splitlines()
    assert head.startswith("Square: 6 of 42 gradients are off by more than 0.001")
    assert len(lines) == 5
    element = "index 4 (1, 1)"
    assert (
        f"  bottom[0] {element} = -1.2, for top[0] {element}: analytic -7.2, numeric -3.6"
        in lines[:2]
    )


def test_small_gradients_are_held_to_an_absolute_threshold():
    layer, bottom, top = square(np.float64, bottom_error=1.05)
    bottom[0].data[...] = 0.006  # The error is 0.05 * 3 * 0.006 = 0.0009.
    CHECKER.check_gradient_exhaustive(layer, bottom, top)
    bottom[0].data[...] = 0.007
    with pytest.raises(GradientError):
        CHECKER.check_gradient_exhaustive(layer, bottom, top)


def test_the_elementwise_form_sees_a_backward_that_mixes_elements_up():
    class Mirrored(Square):
        def backward(self, top, propagate_down, bottom):
            super().backward(top, propagate_down, bottom)
            bottom[0].diff[...] = top[0].diff[::-1] * 3 * self.x

    with pytest.raises(GradientError):
        CHECKER.check_gradient_eltwise(*square(cls=Mirrored))


@pytest.mark.parametrize(
    ("form", "backwards", "forwards"),
    [("whole", 1, 16), ("single", 1, 16), ("exhaustive", 6, 21), ("eltwise", 2, 7)],
)
def test_no_pass_is_repeated_per_element(form, backwards, forwards):
    layer, bottom, top = square()
    FORMS[form](CHECKER, layer, bottom, top)
    assert (layer.backwards, layer.forwards) == (backwards, forwards)


@every_form
def test_elements_at_the_kink_are_skipped(check):
    clip = 'type: "Clip" clip_param { min: -1 max: 1 }'
    blobs = [blob_of([0.5, 2, 0, 1.002, -0.995])], [Blob()]
    with pytest.raises(GradientError):
        check(CHECKER, create_layer(clip), *blobs)
    check(GradientChecker(1e-2, 1e-3, kink=1, kink_range=0.01), create_layer(clip), *blobs)


def test_check_bottom_picks_one_bottom_and_keeps_the_parameters():
    CHECKER.check_gradient(*square(bottom_error=2), -2)
    with pytest.raises(GradientError):
        CHECKER.check_gradient(*square(param_error=2), 0)
    maximum = 'type: "Eltwise" eltwise_param { operation: MAX }'
    bottom = [blob_of([1]), blob_of([-1]), blob_of([1])]  # Only bottom 1 is away from the kink.
    CHECKER.check_gradient(create_layer(maximum), bottom, [Blob()], 1)
    with pytest.raises(GradientError, match=r"bottom\[2\]"):
        CHECKER.check_gradient(create_layer(maximum), bottom, [Blob()], check_bottom=2)


@every_form
def test_global_generators_repeat_during_a_check_and_are_put_back(check):
    dropout = create_layer('type: "Dropout"')
    before = random.getstate(), np.random.get_state()[1].tolist(), dropout.random_stream.position  # noqa: NPY002
    check(CHECKER, *square(cls=Noisy))
    check(CHECKER, dropout, *square()[1:])
    after = random.getstate(), np.random.get_state()[1].tolist(), dropout.random_stream.position  # noqa: NPY002
    assert after == before


def contents(blobs):
    return [(blob.data.tobytes(), blob.diff.tobytes()) for blob in blobs]


@pytest.mark.parametrize("type_name", ["BatchNorm", "Scale", "LSTM", "SoftmaxWithLoss"])
@pytest.mark.parametrize("threshold", [1e-2, 0])
def test_everything_is_restored_exactly_whether_it_passes_or_fails(type_name, threshold):
    layer, bottom, top = next(case for case in CASES if case.type == type_name).build(np.float32)
    before = contents([*bottom, *top, *layer.blobs])
    try:
        GradientChecker(1e-2, threshold).check_gradient(layer, bottom, top)
    except GradientError:
        assert threshold == 0
    else:
        assert threshold > 0
    assert contents([*bottom, *top, *layer.blobs]) == before
    assert not any(state.any() for state in layer.snapshot_state().values())


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: GradientChecker(0, 1e-3), "stepsize must be above 0"),
        (lambda: CHECKER.check_gradient(*square(), 1), "check_bottom is 1"),
        (lambda: CHECKER.check_gradient_single(*square(), None, 0, 6), "no element 6"),
        (lambda: CHECKER.check_gradient(create_layer('type: "ArgMax"'), *square()[1:]), "no grad"),
        (
            lambda: CHECKER.check_gradient_eltwise(
                create_layer('type: "Reduction"'), *square()[1:]
            ),
            "not element-wise",
        ),
    ],
)
def test_misuse_is_not_mistaken_for_a_verdict(call, words):
    with pytest.raises(UsageError, match=words):
        call()


@pytest.fixture
def net():
    caffelite.set_random_seed(3)
    net = caffelite.Net(
        f"""
        layer {{ type: "Input" top: ["x", "label"]
                 input_param {{ shape {{ dim: [4, 2, 3, 3] }} shape {{ dim: 4 }} }} }}
        layer {{ name: "norm" type: "BatchNorm" bottom: "x" top: "x" }}
        layer {{ name: "conv" type: "Convolution" bottom: "x" top: "h" param {{ lr_mult: 0 }}
                 convolution_param {{ num_output: 3 kernel_size: 3
                                      weight_filler {{ type: "xavier" }} }} }}
        layer {{ type: "TanH" bottom: "h" top: "h" }}
        layer {{ type: "Dropout" bottom: "h" top: "h" }}
        layer {{ name: "own" type: "Python" bottom: "h" top: "y"
                 python_param {{ module: "{__name__}" layer: "Square" }} }}
        layer {{ type: "Accuracy" bottom: ["y", "label"] top: "accuracy" }}
        layer {{ type: "SoftmaxWithLoss" bottom: ["y", "label"] top: "loss" }}""",
        caffelite.TRAIN,
    )
    net.blobs["x"].data[...] = np.random.default_rng(0).normal(size=(4, 2, 3, 3))
    net.blobs["label"].data[...] = [0, 1, 2, 1]
    return net


def test_a_net_passes_and_then_runs_as_if_it_had_not_been_checked(net):
    watched = [net.blobs["x"], *(blob for blobs in net.params.values() for blob in blobs)]
    before = contents(watched)
    CHECKER.check_gradient_net(net)
    assert contents(watched) == before
    net.forward()
    net.backward()
    assert net.params["conv"][1].diff.any()
    assert not net.params["conv"][0].diff.any()


def test_a_net_check_names_the_layer_at_fault(net):
    net.layer_dict["own"].bottom_error = 1.05
    with pytest.raises(GradientError, match='layer "own"'):
        CHECKER.check_gradient_net(net)
