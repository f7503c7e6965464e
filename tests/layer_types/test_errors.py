"""Bad settings, shapes, labels and indices give caffelite's own errors, with the numbers."""

import contextlib
import math

import numpy as np
import pytest
from google.protobuf.descriptor import FieldDescriptor

from caffelite import Blob, CaffeliteError, create_layer
from caffelite.errors import DataError, DefinitionError, LimitError, ShapeError
from caffelite.proto.definitions import load_layer
from tests.layer_types.alone import Alone
from tests.layer_types.cases import CASES

X = (2, 3, 4, 5)
NUMBER = 2**31 - 1

# Type, parameter block, bottom shapes, words of the message; and the number of tops if not 1.
REFUSED = [
    ("Accuracy", "accuracy_param { top_k: 4 }", [(2, 3), (2,)], "3 classes, not 4"),
    ("Accuracy", "", [(2, 3), (2, 3)], "not a one-hot vector"),
    ("ArgMax", "argmax_param { top_k: 6 axis: 3 }", [X], "5 values searched, not 6"),
    ("BatchNorm", "batch_norm_param { eps: -1 }", [X], "eps must not be negative: -1"),
    ("BatchNorm", "batch_norm_param { moving_average_fraction: 2 }", [X], "0 to 1, not 2"),
    ("BatchReindex", "", [X, (2, 1)], "indices has shape (2, 1)"),
    ("Bias", "", [X, (4,)], "shape (4,) does not match the bottom (2, 3, 4, 5) from axis 1"),
    ("Clip", "clip_param { min: 2 max: 1 }", [X], "min 2 is above max 1"),
    ("Clip", "", [X], "both a min and a max"),
    ("Concat", "", [X, (2, 3, 4, 6)], "bottom 1 has shape (2, 3, 4, 6)"),
    ("Concat", "concat_param { axis: 1 concat_dim: 1 }", [X], "not both"),
    ("ContrastiveLoss", "", [(2, 3), (2, 3), (3,)], "labels have shape (3,)"),
    ("Crop", "crop_param { offset: 1 }", [X, X], "offset (0, 0, 1, 1) does not fit"),
    ("Crop", "crop_param { offset: [0,0,0] }", [X, X], "3 offsets for 2"),
    ("Crop", "", [X, (2, 3)], "same number of axes"),
    ("Dropout", "dropout_param { dropout_ratio: 1 }", [X], "below 1, not 1"),
    ("DummyData", "", [], "shape is given 0 times for 1"),
    ("DummyData", "dummy_data_param { num: 1 shape {} }", [], "either shape, or num"),
    ("Eltwise", "", [X, (2, 3)], "bottom 1 has shape (2, 3)"),
    ("Eltwise", "eltwise_param { coeff: 1 }", [X, X], "not 1 for 2"),
    ("Eltwise", "eltwise_param { operation: PROD coeff: [1,1] }", [X, X], "not PROD"),
    ("Embed", "embed_param { num_output: 2 }", [X], "input_dim 0"),
    ("Embed", f"embed_param {{ num_output: 2 input_dim: {NUMBER} }}", [X], "a blob may hold"),
    ("EuclideanLoss", "", [(2, 3), (3, 2)], "(2, 3) and (3, 2)"),
    ("EuclideanLoss", "euclidean_loss_param { type: L2sqrt }", [X, X], "not implemented"),
    ("Exp", "exp_param { base: 0 }", [X], "or -1 for e, not 0"),
    ("Filter", "", [X, (2, 2)], "a single value per item"),
    ("Filter", "", [X, X, (2,)], "2, not 1"),
    ("Filter", 'bottom: ["a", "keep"] top: "a"', [X, (2,)], "cannot run in place"),
    ("Flatten", "flatten_param { axis: 3 end_axis: 1 }", [X], "end_axis 1 comes before axis 3"),
    ("GradientScaler", "gradient_scaler_param { lower_bound: 2 }", [X], "lower_bound 2"),
    ("GradientScaler", "gradient_scaler_param { alpha: -1 }", [X], "at least 0, not -1"),
    ("GradientScaler", "gradient_scaler_param { max_iter: 0 }", [X], "at least 1, not 0"),
    ("InfogainLoss", "", [(2, 3), (2,)], "third bottom"),
    ("InfogainLoss", "", [(2, 3), (2,), (2, 2)], "3 x 3 matrix, not shape (2, 2)"),
    ("Input", "input_param { shape {} shape {} }", [], "2 times for 3", 3),
    ("Log", "log_param { base: 1 }", [X], "base 1"),
    ("LRN", "lrn_param { local_size: 4 }", [X], "odd, not 4"),
    ("LRN", "", [(2, 3)], "needs 4 axes"),
    ("LSTM", "", [X, (2, 3)], "num_output of at least 1"),
    ("LSTM", "recurrent_param { num_output: 2 }", [X, (2,)], "cont has shape (2,)"),
    ("LSTM", "recurrent_param { num_output: 2 }", [X, (2, 3), (2, 3)], "must begin with (3,)"),
    ("LSTMUnit", "", [(1, 2, 3), (1, 2, 3), (1, 2)], "(1, 2, 12)", 2),
    ("MVN", "", [(1, 2, 3, 4, 5)], "0 to 4 axes"),
    ("Pooling", "", [X], "needs kernel_size"),
    ("Pooling", "pooling_param { kernel_h: 2 }", [X], "it has kernel_h"),
    ("Pooling", "pooling_param { kernel_size: 2 stride: 0 }", [X], "stride (0, 0)"),
    ("Pooling", "pooling_param { kernel_size: 2 pad: 2 }", [X], "pad (2, 2)"),
    ("Pooling", "pooling_param { kernel_size: 7 }", [X], "size (4, 5) is too small"),
    ("Pooling", "pooling_param { global_pooling: true stride: 2 }", [X], "takes no kernel"),
    ("Pooling", "pooling_param { kernel_size: 2 pad: 1 pool: STOCHASTIC }", [X], "takes no pad"),
    ("Pooling", "pooling_param { kernel_size: 2 pool: AVE }", [X], "takes 1 top", 2),
    ("PReLU", "", [(3,)], "at least 2 axes"),
    ("Reshape", "reshape_param { shape { dim: [7,-1] } }", [X], "120 values"),
    ("Reshape", "reshape_param { shape { dim: [-1,-1] } }", [X], "one -1"),
    ("Reshape", "reshape_param { shape { dim: [0,0] } }", [(3,)], "has no axis"),
    ("Reshape", "reshape_param { axis: 3 num_axes: 2 }", [X], "axis 3 and num_axes 2"),
    (
        "RNN",
        "recurrent_param { num_output: 2 expose_hidden: true }",
        [X, (2, 3), X],
        "(1, 3, 2)",
        2,
    ),
    ("Scale", "scale_param { num_axes: 4 }", [X], "-1 to 3"),
    ("Slice", "", [X], "2 tops cannot share the 3 entries", 2),
    ("Slice", "slice_param { slice_point: 4 }", [X], "[4] must rise", 2),
    ("Slice", "slice_param { slice_point: [1,2] }", [X], "need 1 slice_point, not 2", 2),
    ("Softmax", "softmax_param { axis: 4 }", [X], "axis 4 is out of range"),
    ("SoftmaxWithLoss", "loss_param { weight_by_label_freqs: true }", [(2, 3), (2,)], "0 entries"),
    ("SPP", "", [X], "1 to 16, not 0"),
    ("SPP", "spp_param { pyramid_height: 3 }", [X], "(4, 5) cannot be cut into 4 bins"),
    ("Tile", "", [X], "at least 1, not 0"),
    ("Tile", f"tile_param {{ tiles: {NUMBER} }}", [X], "a blob may hold"),
]


@pytest.mark.parametrize("row", REFUSED, ids=lambda row: f"{row[0]}-{row[3]}")
def test_refused_at_set_up(row):
    type_name, settings, shapes, words, tops = (*row, 1)[:5]
    with pytest.raises((DefinitionError, ShapeError, LimitError)) as caught:
        Alone(f'name: "it" type: "{type_name}" {settings}', *map(np.zeros, shapes), tops=tops)
    assert words in str(caught.value)
    assert f'layer "it" ({type_name})' in str(caught.value)


@pytest.mark.parametrize("index", [3, -1, 1e30, math.nan, math.inf])
@pytest.mark.parametrize(
    ("definition", "shapes"),
    [
        ('type: "SoftmaxWithLoss"', [(2, 3)]),
        ('type: "HingeLoss"', [(2, 3)]),
        ('type: "MultinomialLogisticLoss"', [(2, 3)]),
        ('type: "Accuracy"', [(2, 3)]),
        ('type: "ContrastiveLoss"', [(2, 3), (2, 3)]),
        ('type: "BatchReindex"', [(3, 2)]),
        ('type: "Embed" embed_param { input_dim: 3 num_output: 2 }', []),
    ],
)
def test_a_bad_label_or_index_is_named_and_the_layer_stays_usable(definition, shapes, index):
    run = Alone(definition, *map(np.ones, shapes), [0, index])
    with pytest.raises(DataError) as caught:
        run.forward()
    assert f"{float(np.float32(index)):.9g} at position 1" in str(caught.value)
    run.bottom[-1].data[1] = 1
    assert np.isfinite(run.forward()).all()


@pytest.mark.parametrize(
    "definition",
    [
        'type: "BatchNorm"',
        'type: "Bias"',
        'type: "PReLU"',
        'type: "Scale"',
    ],
)
def test_other_channels_than_the_parameters_have_are_refused(definition):
    run = Alone(definition, np.ones(X))
    run.bottom[0].reshape(2, 7, 4, 5)
    with pytest.raises(ShapeError, match=r"\(2, 7, 4, 5\)"):
        run.forward()


INTEGERS = [0, 1, 2, 3, 5, -1, -2, -5, NUMBER, -NUMBER - 1, 2**32 - 1, 2**63 - 1]
REALS = [0, 1, -1, 0.5, 1e-45, 3e38, -3e38, math.inf, -math.inf, math.nan]


def mutate(message, rng):
    """Give one field of a message, or of a message inside it, an extreme value."""
    fields = [field for field in message.DESCRIPTOR.fields if field.type != field.TYPE_STRING]
    field = fields[rng.integers(len(fields))]
    current = getattr(message, field.name)
    if field.message_type:
        return mutate(current, rng)
    values = {FieldDescriptor.TYPE_FLOAT: REALS, FieldDescriptor.TYPE_BOOL: [False, True]}
    choices = values.get(field.type, INTEGERS)
    value = choices[rng.integers(len(choices))]
    with contextlib.suppress(ValueError):  # Not a value of this field's type.
        if hasattr(current, "append"):
            current.append(value)
        else:
            setattr(message, field.name, value)
    return None


def extreme_variant(case, rng):
    param, bottom = load_layer(case.definition), case.inputs(rng.choice([np.float32, np.float64]))
    blocks = [value for field, value in param.ListFields() if field.name.endswith("_param")]
    for block in blocks * rng.integers(3):
        mutate(block, rng)
    if not blocks or rng.random() < 0.4:
        shape = rng.integers(0, 4, rng.integers(6))
        for blob in bottom if rng.random() < 0.5 else bottom[: rng.integers(2)]:
            blob.reshape(shape)
    return param, bottom


def is_small(blobs):
    return sum(blob.count for blob in blobs) < 10_000


@pytest.mark.parametrize("type_name", sorted({case.type for case in CASES}))
def test_extreme_settings_and_shapes_give_a_result_or_our_own_error(type_name, rounds=60):
    cases, rng, ran = (
        [case for case in CASES if case.type == type_name],
        np.random.default_rng(0),
        0,
    )
    for attempt in range(rounds):
        case = cases[attempt % len(cases)]
        param, bottom = extreme_variant(case, rng)
        top = [Blob() for _ in range(case.tops)]
        with contextlib.suppress(CaffeliteError):
            layer = create_layer(param)
            layer.setup(bottom, top)
            if is_small([*top, *layer.blobs]):
                layer.forward(bottom, top)
                layer.backward(top, [True] * len(bottom), bottom)
                ran += 1
    assert ran
