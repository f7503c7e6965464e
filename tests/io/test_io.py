"""Literal expected values come from pycaffe 1.0 with scikit-image 0.15."""

import numpy as np
import pytest

from caffelite import io
from caffelite.errors import DataError, FileError, ShapeError, UsageError
from caffelite.formats.images import encode_image

SMALL = np.array([[1, 2, 3], [4, 5, 9]], np.float32)[:, :, None]
IMAGE = np.random.default_rng(0).random((4, 5, 3), np.float32)


@pytest.mark.parametrize(
    ("channels", "order", "last_row"),
    [
        (1, 0, [4, 4, 5, 9, 9]),
        (3, 1, [3.45, 3.65, 4.25, 6.2, 6.85]),
        (1, 3, [3.563, 3.666, 4.531, 7.037, 7.768]),
        (2, 0, [4, 5, 5, 9, 9]),
        (2, 1, [4, 4.5, 5, 7, 9]),
    ],
)
def test_enlarging(channels, order, last_row):
    result = io.resize_image(np.repeat(SMALL, channels, 2), (4, 5), order)
    assert (result.shape, result.dtype) == ((4, 5, channels), np.float32)
    np.testing.assert_allclose(result[-1, :, -1], last_row, atol=1e-3)


def test_shrinking_smooths_pictures_but_not_labels():
    image = np.arange(40).reshape(4, 10) ** 2
    expected = [[90.751, 148.013, 223.987], [674.595, 844.364, 1032.845]]
    np.testing.assert_allclose(io.resize_image(image, (2, 3)), expected, atol=2e-3)
    assert np.isin(io.resize_image(image, (2, 3), interp_order=0), image).all()


def test_oversample():
    crops = io.oversample([np.arange(30).reshape(5, 6, 1)] * 2, (2, 3))
    assert crops.shape == (20, 2, 3, 1)
    assert crops[:, 0, 0, 0].tolist() == [0, 3, 18, 21, 7, 2, 5, 20, 23, 9] * 2
    with pytest.raises(ShapeError, match="cannot crop 5 x 5"):
        io.oversample([IMAGE], (5, 5))


@pytest.fixture
def transformer():
    result = io.Transformer({"data": [10, 3, 4, 5]})
    result.set_transpose("data", (2, 0, 1))
    result.set_channel_swap("data", (1, 2, 0))
    result.set_raw_scale("data", 255)
    result.set_mean("data", np.array([10, 20, 30]))
    result.set_input_scale("data", 0.5)
    return result


def test_preprocess_and_back(transformer):
    image = IMAGE.copy()
    x = transformer.preprocess("data", image)
    expected = [(IMAGE[:, :, c] * 255 - mean) / 2 for c, mean in [(1, 10), (2, 20), (0, 30)]]
    np.testing.assert_allclose(x, expected, atol=1e-4)
    np.testing.assert_allclose(transformer.deprocess("data", x[None]), IMAGE, atol=1e-6)
    assert transformer.mean["data"].shape == (3, 1, 1)
    assert transformer.preprocess("data", np.ones((9, 2, 3))).shape == (3, 4, 5)


def test_preprocess_never_changes_its_argument():
    transformer, image = io.Transformer({"data": (1, 3, 4, 5)}), IMAGE.copy()
    transformer.set_raw_scale("data", 2)
    np.testing.assert_array_equal(transformer.preprocess("data", image), 2 * IMAGE)
    np.testing.assert_array_equal(image, IMAGE)


def test_a_mean_image_of_another_size_is_resized_with_a_warning(transformer, caplog):
    transformer.set_mean("data", np.full((1, 3, 8, 8), 7.0))
    np.testing.assert_array_equal(transformer.mean["data"], np.full((3, 4, 5), 7))
    assert "(3, 8, 8)" in caplog.text


def test_transformer_mistakes(transformer):
    with pytest.raises(UsageError, match="not one of the inputs"):
        transformer.set_raw_scale("date", 1)
    with pytest.raises(ShapeError, match=r"shape \(2,\) does not fit"):
        transformer.set_mean("data", [1, 2])
    with pytest.raises(ShapeError, match="3 channels"):
        transformer.set_channel_swap("data", (0, 1, 3))
    with pytest.raises(ShapeError, match="3 axes"):
        transformer.set_transpose("data", (0, 0, 1))
    with pytest.raises(ShapeError, match="number of channels"):
        transformer.preprocess("data", IMAGE[:, :, :1])


def test_blobs_are_stored_as_floats_and_read_as_doubles():
    blob = io.array_to_blobproto(np.array([[1.0, 2.0]]), diff=np.array([[3.0, 4.0]]))
    assert blob == io.caffe_pb2.BlobProto(shape={"dim": [1, 2]}, data=[1, 2], diff=[3, 4])
    assert io.blobproto_to_array(blob).dtype == np.float64
    assert io.blobproto_to_array(blob, return_diff=True).tolist() == [[3, 4]]
    arrays = io.blobprotovector_str_to_arraylist(io.arraylist_to_blobprotovector_str([[1], [[2]]]))
    assert [array.tolist() for array in arrays] == [[1], [[2]]]


def test_datums():
    pixels = np.arange(6, dtype=np.uint8).reshape(3, 1, 2)
    size = {"channels": 3, "height": 1, "width": 2}
    raw = io.caffe_pb2.Datum(data=bytes(range(6)), label=0, **size)
    floats = io.caffe_pb2.Datum(float_data=range(6), **size)
    encoded = io.caffe_pb2.Datum(data=encode_image(pixels.transpose(1, 2, 0), "png"), encoded=True)
    assert io.array_to_datum(pixels, np.int64(0)) == raw
    assert io.array_to_datum(pixels.astype(int)) == floats
    for datum in (raw, floats, encoded):
        np.testing.assert_array_equal(io.datum_to_array(datum), pixels)
    with pytest.raises(DataError, match=r"1\.5"):
        io.array_to_datum(pixels, 1.5)
    with pytest.raises(ShapeError, match="holds 0 values"):
        io.datum_to_array(io.caffe_pb2.Datum(**size))


def test_load_mean(tmp_path):
    (tmp_path / "proto").write_bytes(io.array_to_blobproto(IMAGE[None]).SerializeToString())
    np.save(tmp_path / "mean.npy", IMAGE)
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    for name in ("proto", "mean.npy"):
        np.testing.assert_array_equal(io.load_mean(tmp_path / name), IMAGE)
    with pytest.raises(FileError, match=r"pickled\.npy"):
        io.load_mean(tmp_path / "pickled.npy")
