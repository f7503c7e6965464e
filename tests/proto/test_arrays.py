import struct

import numpy as np
import pytest

from caffelite.errors import FileError, LimitError, ShapeError
from caffelite.proto.arrays import array_to_blob, blob_to_array, decode_blob, read_blob_file
from caffelite.proto.caffe_pb2 import BlobProto, NetParameter


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(), (2, 0), (3,), (5, 40, 2)], ids=str)
def test_arrays_agree_with_protobufs_own_fields(shape, dtype):
    data = np.asarray(np.random.default_rng(0).random(shape[::-1]), dtype).T
    prefix = "double_" if dtype is np.float64 else ""
    values = {f"{prefix}data": data.ravel().tolist(), f"{prefix}diff": (-data).ravel().tolist()}
    message = BlobProto(shape={"dim": shape}, **values)

    assert array_to_blob(data, -data) == message
    assert blob_to_array(message).shape == shape
    np.testing.assert_array_equal(blob_to_array(message), data)
    np.testing.assert_array_equal(blob_to_array(message, diff=True), -data)


def test_values_may_come_unpacked_or_in_several_runs():
    first = BlobProto(shape={"dim": [4]}, data=[1, 2]).SerializeToString()
    unpacked = b"\x2d" + struct.pack("<f", 4)
    encoded = first + BlobProto(data=[3]).SerializeToString() + unpacked
    assert decode_blob(encoded).array().tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("dims", "error"),
    [([3], ShapeError), ([-1, -2], ShapeError), ([1] * 33, LimitError), ([0, 2**62], LimitError)],
)
def test_a_shape_that_does_not_fit_its_values(dims, error):
    with pytest.raises(error, match="stored blob"):
        blob_to_array(BlobProto(shape={"dim": dims}, data=[1, 2]))


@pytest.mark.parametrize(
    ("name", "code"), [("FLOAT16", "<f2"), ("FLOAT", "<f4"), ("DOUBLE", "<f8")]
)
def test_raw_values_of_each_precision(name, code):
    values = np.array([[0.1, -65504, 6e-8]], code)
    message = BlobProto(shape={"dim": [1, 3]}, raw_data_type=name, raw_data=values.tobytes())
    message.MergeFrom(BlobProto(raw_diff_type="FLOAT", raw_diff=bytes(12)))
    assert blob_to_array(message).dtype == (np.float64 if name == "DOUBLE" else np.float32)
    np.testing.assert_array_equal(blob_to_array(message), values)
    assert blob_to_array(message, diff=True).tolist() == [[0, 0, 0]]


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({}, FileError, "raw_data_type is missing"),
        ({"raw_data_type": "INT"}, FileError, "raw_data_type is INT"),
        ({"raw_data_type": "FLOAT16"}, ShapeError, "needs 2 values, but holds 4"),
    ],
)
def test_raw_values_that_cannot_be_read(fields, error, message):
    with pytest.raises(error, match=message):
        blob_to_array(BlobProto(shape={"dim": [2]}, raw_data=bytes(8), **fields))


def test_mean_files(tmp_path):
    path = tmp_path / "mean"
    whole = BlobProto(num=1, channels=2, height=1, width=1, data=[5, 6]).SerializeToString()
    path.write_bytes(whole)
    assert read_blob_file(path).tolist() == [[[[5]], [[6]]]]
    weights = NetParameter(name="n", layer=[{"name": "a"}]).SerializeToString()
    for content, cause in [(whole[:-3], "cut short"), (weights, "a caffemodel"), (b"", "empty")]:
        path.write_bytes(content)
        with pytest.raises(FileError, match=cause):
            read_blob_file(path)
