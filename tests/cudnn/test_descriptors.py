"""Descriptors against the real library, which needs no GPU for them."""

import copy
import ctypes
import pickle

import numpy as np
import pytest

import cudnn_ctypes
from cudnn_ctypes import (
    ActivationDescriptor,
    ConvolutionDescriptor,
    CudnnError,
    FilterDescriptor,
    LRNDescriptor,
    PoolingDescriptor,
    TensorDescriptor,
)
from cudnn_ctypes._native.libraries import cudnn

REPRS = {
    "TensorDescriptor(shape=(2, 3, 6, 4), dtype=float32, strides=(72, 24, 4, 1))": (
        lambda: TensorDescriptor((2, 3, 6, 4))
    ),
    "TensorDescriptor(shape=(2, 3, 6, 4), dtype=bfloat16, strides=(72, 1, 12, 3))": (
        lambda: TensorDescriptor((2, 3, 6, 4), "bfloat16", layout="NHWC")
    ),
    "TensorDescriptor(shape=(2, 1, 6, 4), dtype=float64, strides=(72, 24, 4, 1))": (
        lambda: TensorDescriptor(np.array([2, 1, 6, 4]), float, [72, 24, 4, 1])
    ),
    "FilterDescriptor(shape=(4, 3, 5, 2), dtype=float16, layout=NHWC)": (
        lambda: FilterDescriptor((4, 3, 5, 2), np.float16, layout="NHWC")
    ),
    "ConvolutionDescriptor(pad=(1, 2), stride=(3, 3), dilation=(4, 5), groups=6, math=FMA_MATH)": (
        lambda: ConvolutionDescriptor((1, 2), 3, (4, 5), 6)
    ),
    "ConvolutionDescriptor(pad=(1,), stride=(2,), dilation=(1,), groups=1, math=FMA_MATH)": (
        lambda: ConvolutionDescriptor([1], 2)
    ),
    "PoolingDescriptor(window=(3, 2), mode='average_with_padding', pad=(1, 1), stride=(3, 2))": (
        lambda: PoolingDescriptor((3, 2), "average_with_padding", pad=1)
    ),
    "ActivationDescriptor(mode='elu', coefficient=0.5)": lambda: ActivationDescriptor("elu", 0.5),
    "LRNDescriptor(size=3, alpha=0.5, beta=0.25, k=1.0)": lambda: LRNDescriptor(3, 0.5, 0.25, 1),
}
every_kind = pytest.mark.parametrize("make", REPRS.values(), ids=[text[:12] for text in REPRS])


def test_version_is_cudnn_9():
    assert cudnn_ctypes.version() // 10000 == 9


@pytest.mark.parametrize("text", REPRS)
def test_repr_shows_the_settings(text):
    assert repr(REPRS[text]()) == text


def test_properties_come_from_the_library():
    tensor = TensorDescriptor((2, 3, 6, 4))
    ints = ctypes.c_int * 3
    cudnn.cudnnSetTensorNdDescriptor(tensor, 1, 3, ints(5, 6, 7), ints(50, 8, 1))
    assert (tensor.shape, tensor.strides, tensor.dtype) == ((5, 6, 7), (50, 8, 1), np.float64)


@every_kind
def test_closing_twice_is_harmless_and_use_afterwards_is_an_error(make):
    with make() as descriptor:
        assert descriptor.pointer
    descriptor.close()
    assert repr(descriptor) == f"{type(descriptor).__name__}(closed)"
    for use in (lambda: descriptor.pointer, descriptor.__enter__, descriptor._describe):
        with pytest.raises(ValueError, match="is closed"):
            use()


@every_kind
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_a_descriptor_cannot_get_a_second_owner(make, duplicate):
    with pytest.raises(TypeError, match="cannot be copied"):
        duplicate(make())


def output_shape(x, w, *settings):
    return ConvolutionDescriptor(*settings).output_shape(TensorDescriptor(x), FilterDescriptor(w))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (((2, 3, 6, 4), (4, 3, 3, 3), 0, 2), (2, 4, 2, 1)),
        (((64, 96, 27, 27), (256, 48, 5, 5), 2, 1, 1, 2), (64, 256, 27, 27)),
        (((1, 2, 9, 9), (3, 2, 3, 2), (0, 1), (1, 2), (3, 1)), (1, 3, 3, 5)),
        (((1, 2, 9), (3, 2, 3), 1, 2), (1, 3, 5)),
        (((1, 2, 4, 5, 6), (3, 2, 2, 2, 2), 1, 2), (1, 3, 3, 3, 4)),
    ],
)
def test_output_shape(arguments, expected):
    assert output_shape(*arguments) == expected


def test_pooling_rounds_its_output_size_down():
    pooling = PoolingDescriptor(3, stride=2)
    assert pooling.output_shape(TensorDescriptor((1, 2, 32, 33))) == (1, 2, 15, 16)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: TensorDescriptor((2, 0, 6, 4)), "from 1 to 2147483647, not 0"),
        (lambda: TensorDescriptor((2**32 + 2, 1, 1, 1)), "not 4294967298"),
        (lambda: TensorDescriptor((2**16, 2**15, 1, 1)), "number of elements .* not 2147483648"),
        (lambda: TensorDescriptor((1,) * 9), "rank .* from 2 to 8, not 9"),
        (lambda: TensorDescriptor((2, 3), strides=(2, 1)), "would overlap"),
        (lambda: TensorDescriptor((2, 3), strides=(3, -1)), "not -1"),
        (lambda: TensorDescriptor((2, 3), strides=(3,)), "1 entries, but there are 2 axes"),
        (lambda: TensorDescriptor((3, 3), strides=(2**30, 1)), "extent of shape"),
        (lambda: TensorDescriptor((2, 3), np.int8), "dtype must be one of"),
        (lambda: TensorDescriptor((2, 3), ">f4"), "dtype must be one of"),
        (lambda: FilterDescriptor((2, 3, 1, 1), layout="CHWN"), "layout must be one of"),
        (lambda: ConvolutionDescriptor(pad=-1), "pad must be from 0"),
        (lambda: ConvolutionDescriptor(stride=0), "stride must be from 1"),
        (lambda: ConvolutionDescriptor(groups=0), "groups must be from 1"),
        (lambda: ConvolutionDescriptor((1, 1), (1, 1, 1)), "3 entries, but there are 2 axes"),
        (lambda: output_shape((2, 3, 6, 4), (4, 2, 3, 3)), "has 3 channels, but .* need 2"),
        (lambda: output_shape((2, 4, 6, 4), (3, 2, 3, 3), 0, 1, 1, 2), "3 filters cannot be split"),
        (lambda: output_shape((2, 3, 6, 4), (4, 3, 3, 5), 0, 2), "over 5 elements, .* only 4"),
        (lambda: output_shape((2, 3, 6, 4), (4, 3, 3)), "differ in rank"),
        (lambda: output_shape((2, 3, 6), (4, 3, 3), (1, 1)), "has 2 spatial axes"),
        (lambda: output_shape((2, 3, 6, 4), (4, 3, 3, 3), 2**30), "size 6 with pad 1073741824"),
        (lambda: PoolingDescriptor(3, pad=3), "smaller than the window"),
        (lambda: PoolingDescriptor(3, "mean"), "mode must be one of"),
        (lambda: ActivationDescriptor("elu", float("nan")), "must be finite"),
        (lambda: LRNDescriptor(17), "from 1 to 16, not 17"),
    ],
)
def test_bad_values_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_library_error_carries_function_status_and_explanation():
    with pytest.raises(
        CudnnError, match=r"cudnnSetLRNDescriptor\(LRNDescriptor, 5,.*BAD_PARAM"
    ) as e:
        LRNDescriptor(k=0)
    for error in (e.value, pickle.loads(pickle.dumps(e.value))):
        assert (error.function, error.status) == ("cudnnSetLRNDescriptor", 2000)
        assert error.explanation and error.explanation in str(error)


def test_an_integer_that_ctypes_would_wrap_never_reaches_the_library():
    with pytest.raises(ValueError, match=r"cudnnSetConvolutionGroupCount .* not 4294967298"):
        cudnn.cudnnSetConvolutionGroupCount(ConvolutionDescriptor(), 2**32 + 2)
