import re
import tracemalloc

import h5py
import numpy as np
import pytest

from caffelite.core.blob import Blob
from caffelite.errors import FileError, ShapeError, UsageError
from caffelite.net.weights import load_weights, save_weights, save_weights_hdf5
from caffelite.proto.caffe_pb2 import NetParameter, SolverState

VALUES = [1, 2, 3, 4, 5, 6]
NEW = {"shape": {"dim": [2, 3]}, "data": VALUES}
LEGACY = {"num": 1, "channels": 1, "height": 2, "width": 3, "data": VALUES}
DOUBLE = {"shape": {"dim": [2, 3]}, "double_data": VALUES}


def caffemodel(*layers):
    named = [{"name": name, "blobs": blobs} for name, *blobs in layers]
    return NetParameter(layer=named).SerializeToString()


def blob(*shape, value=0, dtype=np.float32):
    result = Blob(shape, dtype)
    result.data[...], result.diff[...] = value, -value
    return result


def with_a_colliding_fork_field():
    """Number 143 is `input_param` in BVLC Caffe; here it holds what no InputParameter could."""
    layer = NetParameter(layer=[{"name": "fc", "blobs": [NEW]}]).layer[0].SerializeToString()
    layer += b"\xfa\x08\x02\xff\xff"
    return b"\xa2\x06" + bytes([len(layer)]) + layer


@pytest.mark.parametrize(
    "content",
    [
        caffemodel(("fc", NEW)),
        caffemodel(("fc", DOUBLE)),
        NetParameter(layers=[{"name": "fc", "blobs": [LEGACY]}]).SerializeToString(),
        NetParameter(layers=[{"layer": {"name": "fc", "blobs": [LEGACY]}}]).SerializeToString(),
        with_a_colliding_fork_field(),
    ],
    ids=["new", "double", "V1", "V0", "fork"],
)
def test_binary_files_of_every_age(content, tmp_path, caplog):
    (tmp_path / "m").write_bytes(content)
    for source in (content, tmp_path / "m"):
        weights = blob(2, 3)
        load_weights(source, [("fc", [weights]), ("fc", [])])
        assert weights.data.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert not caplog.records


@pytest.mark.parametrize(
    ("blobs", "cause"),
    [([(3, 2)], r"\(2, 3\) in the file, but the net needs \(3, 2\)"), ([(2, 3), (2,)], "needs 2")],
)
def test_a_mismatch_changes_nothing(blobs, cause, in_tmp_path):
    (in_tmp_path / "m").write_bytes(caffemodel(("a", NEW), ("b", NEW)))
    first = blob(2, 3, value=9)
    with pytest.raises(ShapeError, match=f'^m: layer "b": .*{cause}'):
        load_weights("m", [("a", [first]), ("b", [blob(*shape) for shape in blobs])])
    assert (first.data == 9).all()


@pytest.mark.parametrize(
    ("stored", "warning"),
    [
        (["x"], 'Nothing was loaded.*"a", "b".*"x"'),
        (["a", "x"], 'no weights .* for "b"'),
        (["a", "a", "b"], '"a" is ambiguous'),
    ],
)
def test_warnings(stored, warning, caplog):
    layers = [("a", [blob(2, 3)]), ("b", [blob(2, 3)])]
    load_weights(caffemodel(*((name, NEW) for name in stored)), layers)
    (record,) = (record for record in caplog.records if record.levelname == "WARNING")
    assert re.search(warning, record.getMessage())


def test_namesakes_are_matched_in_order():
    first, second = blob(1), blob(1)
    stored = [("a", {"shape": {"dim": [1]}, "data": [value]}) for value in (1, 2)]
    load_weights(caffemodel(*stored), [("a", [first]), ("a", [second])])
    assert (first.data[0], second.data[0]) == (1, 2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (caffemodel(("a", NEW))[:-5], "cut short"),
        (SolverState(iter=5, learned_net="m_iter_5.caffemodel").SerializeToString(), "solverstate"),
        (SolverState(iter=5, learned_net="", history=[NEW]).SerializeToString(), "solverstate"),
        (b'name: "n"\nlayer { }', "net definition"),
        (b"", "empty"),
    ],
)
def test_the_wrong_file(content, cause):
    with pytest.raises(FileError, match=cause):
        load_weights(content, [("a", [blob(2, 3)])])


def test_a_saved_caffemodel_holds_settings_values_and_diffs(tmp_path):
    definition = NetParameter(name="n", layer=[{"name": "a", "type": "T", "blobs": [NEW]}])
    blobs = [blob(2, value=3), blob(value=4, dtype=np.float64)]
    save_weights(tmp_path / "m", definition, [("a", blobs)], diffs=True)
    saved = [
        {"shape": {"dim": [2]}, "data": [3, 3], "diff": [-3, -3]},
        {"shape": {}, "double_data": [4], "double_diff": [-4]},
    ]
    expected = NetParameter(name="n", layer=[{"name": "a", "type": "T", "blobs": saved}])
    assert NetParameter.FromString((tmp_path / "m").read_bytes()) == expected


def sharing_layers(value):
    owner, sharer = blob(2, 3, value=value), blob(2, 3)
    sharer.share_data(owner)
    return [("a", [owner]), ("relu", []), ("a/b", [sharer, blob(value=2 * value)])]


def test_hdf5_stores_a_shared_blob_once_and_is_known_by_content(tmp_path, caplog):
    save_weights_hdf5(tmp_path / "m", sharing_layers(5), diffs=True)
    with h5py.File(tmp_path / "m") as file:
        assert list(file["data/a/b"]) == ["1"]
        assert (file["data/a/0"][...] == 5).all()
        assert file["diff/a/b/1"][()] == -10
    for source in (tmp_path / "m", (tmp_path / "m").read_bytes()):
        layers = sharing_layers(0)
        load_weights(source, layers)
        assert [each.data.max() for each in layers[2][1]] == [5, 10]
    assert not caplog.records


@pytest.mark.parametrize("name", ["a", "a/0", "/b", "b//c", ".", ""])
def test_hdf5_refuses_names_that_it_would_lose(name, tmp_path):
    with pytest.raises(UsageError, match="cannot be stored in HDF5"):
        save_weights_hdf5(tmp_path / "m", [("a", [blob(1)]), (name, [blob(1)])])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("path", "dataset", "cause"),
    [
        ("history/0", {"data": [1.0]}, "solverstate"),
        ("data", {"data": [1.0]}, "no group"),
        ("data/a/0", {"data": [b"x"]}, "not numbers"),
        ("data/a/0", {"shape": (1,), "dtype": "f4", "external": [("other", 0, 4)]}, "other files"),
    ],
)
def test_hdf5_that_holds_no_weights(path, dataset, cause, in_tmp_path):
    with h5py.File("m", "w") as file:
        file.create_dataset(path, **dataset)
    with pytest.raises(FileError, match=cause):
        load_weights("m", [("a", [blob(1)])])


def test_saving_copies_nothing_and_loading_only_the_file(tmp_path):
    layers = [(name, [blob(2**19, value=1)]) for name in "ab"]
    size = 2 * 4 * 2**19
    tracemalloc.start()
    try:
        save_weights(tmp_path / "m", NetParameter(), layers)
        saving = tracemalloc.get_traced_memory()[1]
        load_weights(tmp_path / "m", layers)
        loading = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert saving < 0.1 * size
    assert loading < 1.1 * size


@pytest.mark.parametrize(("value", "warned"), [(np.nan, True), (-np.inf, False)])
def test_nan_weights_load_with_a_warning_but_a_mask_may_be_infinite(value, warned, caplog):
    target = blob(2, 3)
    load_weights(caffemodel(("fc", NEW | {"data": [*VALUES[:5], value]})), [("fc", [target])])
    np.testing.assert_array_equal(target.data[1], [4, 5, value])
    assert ('"fc" in the given weights hold NaNs' in caplog.text) == warned
