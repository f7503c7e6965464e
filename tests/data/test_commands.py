import gzip
import os
from pathlib import Path

import numpy as np
import pytest

import caffelite
from caffelite.cli import main
from caffelite.logs import logger
from caffelite.proto.caffe_pb2 import BlobProto
from tests.data.helpers import (
    BACKENDS,
    datum,
    feed,
    idx,
    make_net,
    picture,
    read_database,
    take,
    write_database,
    write_image,
    write_images,
    write_mean,
)

every_backend = pytest.mark.parametrize("backend", BACKENDS)


@pytest.fixture(autouse=True)
def _keep_log_level():
    level = logger.level
    yield
    logger.setLevel(level)


def run(line):
    assert main(line.split()) == 0


@pytest.fixture
def refusal(caplog):
    """The message of a command that must fail and leave nothing behind."""

    def run_failing(line):
        before = set(Path().rglob("*"))
        assert main(line.split()) == 1
        assert set(Path().rglob("*")) == before
        return caplog.records[-1].getMessage()

    return run_failing


@every_backend
@pytest.mark.parametrize("flags", ["", "-encoded", "-encode_type bmp", "-check_size"])
def test_convert_imageset(backend, flags, caplog):
    write_images(3)
    run(f"convert_imageset {flags} -backend {backend} ./ list.txt db")
    records = read_database("db", backend)
    assert list(records) == [b"00000000_0.png", b"00000001_1.png", b"00000002_2.png"]
    first = records[b"00000000_0.png"]
    assert first.encoded == ("encode" in flags)
    assert (first.data == Path("0.png").read_bytes()) == (flags == "-encoded")
    data, labels = take(make_net(backend, 3))
    np.testing.assert_array_equal(data, [picture(number) for number in range(3)])
    assert labels.tolist() == [0, 1, 2]
    assert {"A total of 3 images.", "Processed 3 files."} <= set(caplog.messages)


@pytest.mark.parametrize("encoded", ["", "-encoded"])
@pytest.mark.parametrize(
    ("flags", "shape"), [("-gray", (1, 6, 7)), ("-resize_height 2 -resize_width 3", (3, 2, 3))]
)
def test_convert_imageset_changes_images_as_told(encoded, flags, shape):
    write_images(1)
    run(f"convert_imageset {flags} {encoded} ./ list.txt db")
    assert take(make_net("lmdb", 1))[0].shape == (1, *shape)


def test_convert_imageset_shuffles_images_with_their_labels():
    write_images(30)
    run("convert_imageset -shuffle ./ list.txt db")
    data, labels = take(make_net("lmdb", 30))
    assert sorted(labels) == list(range(30)) != labels.tolist()
    np.testing.assert_array_equal(data, [picture(int(label)) for label in labels])


def test_convert_imageset_skips_unreadable_images_with_warnings(caplog):
    write_images(4)
    os.remove("0.png")
    Path("2.png").write_text("<html>")
    run("convert_imageset ./ list.txt db")
    assert list(read_database("db")) == [b"00000001_1.png", b"00000003_3.png"]
    for fact in ('line 1 of "list.txt"', "2.png", "web page", "2 of 4 images were skipped"):
        assert fact in caplog.text


def test_convert_imageset_with_a_path_too_long_for_a_key():
    path = "/".join(["folder" * 30] * 3) + "/a.png"
    write_image(path, picture(0))
    Path("list.txt").write_text(f"{path} 1\n{path} 2\n")
    run("convert_imageset ./ list.txt db")
    assert [record.label for record in read_database("db").values()] == [1, 2]


@pytest.mark.parametrize(
    ("lines", "arguments", "fact"),
    [
        ("0.png 1", "./ list.txt old", '"old" exists already'),
        ("0.png 1", "./ list.txt missing/db", "does not exist"),
        ("0.png 1", ". list.txt db", 'write "./"'),
        ("0.png 1", "-resize_width 3 ./ list.txt db", "both"),
        ("0.png 1", "-encode_type doc ./ list.txt db", "png or jpg"),
        ("0.png 1\n0.png 0.5", "./ list.txt db", 'line 2 of "list.txt" has the label 0.5'),
        ("0.png 2147483648", "./ list.txt db", "2147483648"),
        ("0.png 1 2", "./ list.txt db", "2 labels"),
        ("gone.png 1", "./ list.txt db", "none of the 1 images"),
        ("0.png 1\nbig.png 1", "-check_size ./ list.txt db", "3 x 9 x 9"),
    ],
)
def test_convert_imageset_refuses(lines, arguments, fact, refusal):
    write_images(1)
    write_image("big.png", picture(1, (3, 9, 9)))
    Path("old").mkdir()
    Path("list.txt").write_text(lines)
    assert fact in refusal(f"convert_imageset {arguments}")


@every_backend
def test_compute_image_mean(backend, caplog):
    images = [picture(number) for number in range(69)] + [picture(69).astype(np.float32) / 8]
    write_database(map(datum, images), backend)
    run(f"compute_image_mean -backend {backend} db mean.binaryproto")
    blob = BlobProto.FromString(Path("mean.binaryproto").read_bytes())
    assert (blob.num, blob.channels, blob.height, blob.width) == (1, 3, 6, 7)
    expected = np.mean(images, axis=0, dtype=np.float64)
    np.testing.assert_array_equal(blob.data, expected.astype(np.float32).ravel())
    assert f"mean_value channel [2]: {expected[2].mean():g}" in caplog.messages


def test_compute_image_mean_over_mixed_sizes(refusal):
    write_database([datum(picture(0)), datum(picture(1, (3, 1, 7)))])
    assert '"00000001" of "db" is 3 x 1 x 7' in refusal("compute_image_mean db mean.binaryproto")


IMAGES, LABELS = idx(picture(0, (3, 4, 5))), idx(np.array([7, 0, 9], np.uint8))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_convert_mnist_data(pack):
    Path("images").write_bytes(pack(IMAGES))
    Path("labels").write_bytes(pack(LABELS))
    run("convert_mnist_data images labels db")
    assert list(read_database("db")) == [b"00000000", b"00000001", b"00000002"]
    data, labels = take(make_net("lmdb", 3))
    np.testing.assert_array_equal(data, picture(0, (3, 4, 5))[:, None])
    assert labels.tolist() == [7, 0, 9]


@pytest.mark.parametrize(
    ("images", "fact"),
    [
        (LABELS, "this is the label file"),
        (IMAGES[:-1], "holds 59"),
        (IMAGES[:9], "cut short"),
        (gzip.compress(IMAGES)[:-3], "cut short"),
        (IMAGES[:4] + b"\xff" * 12, "limit"),
        (idx(picture(0, (2, 4, 5))), "2 images, but"),
        (b"<html>", "web page"),
    ],
    ids=range(7),
)
def test_convert_mnist_data_refuses(images, fact, refusal):
    Path("images").write_bytes(images)
    Path("labels").write_bytes(LABELS)
    assert fact in refusal("convert_mnist_data images labels db")


def write_cifar():
    for number, name in enumerate([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]):
        record = bytes([number]) + picture(number, (3, 32, 32)).tobytes()
        Path(f"{name}.bin").write_bytes(record * 2)


@every_backend
def test_convert_cifar_data(backend):
    write_cifar()
    run(f"convert_cifar_data . . {backend}")
    train, test = (read_database(f"cifar10_{p}_{backend}", backend) for p in ("train", "test"))
    assert [record.label for record in train.values()] == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    assert list(test) == [b"00000", b"00001"]
    assert test[b"00001"].SerializeToString() == datum(picture(5, (3, 32, 32)), 5)


def test_convert_cifar_data_makes_both_databases_or_neither(refusal):
    write_cifar()
    os.truncate("test_batch.bin", 5000)
    assert "test_batch.bin" in refusal("convert_cifar_data . . lmdb")


def write_model(first_layer, weights):
    Path("net.prototxt").write_text(f"""{first_layer}
        layer {{ name: "fc" type: "InnerProduct" bottom: "data" top: "fc"
                 inner_product_param {{ num_output: {len(weights)} }} }}""")
    net = caffelite.Net("net.prototxt", caffelite.TEST)
    net.params["fc"][0].data[...] = weights
    net.save("net.caffemodel")


def test_extract_features(refusal):
    write_images(5)
    write_model(feed("images", 2), np.eye(4, 126))
    command = "extract_features net.caffemodel net.prototxt"
    assert '"fc"' in refusal(f"{command} fc1 a 2 lmdb")
    assert "of its own" in refusal(f"{command} fc,data a,./a 2 lmdb")

    run(f"{command} fc,data a,b 2 lmdb CPU")

    features, images = read_database("a"), read_database("b")
    assert list(features) == list(images) == [b"%010d" % number for number in range(4)]
    for number, (row, image) in enumerate(zip(features.values(), images.values(), strict=True)):
        assert (row.channels, row.height, row.width, image.height, image.width) == (4, 1, 1, 6, 7)
        assert list(row.float_data) == picture(number).ravel()[:4].tolist()
        assert list(image.float_data) == picture(number).ravel().tolist()


@pytest.fixture
def colour_model():
    """Its three scores are the averages of its three channels."""
    first = (
        'layer { name: "in" type: "Input" top: "data" input_param { shape { dim: [4,3,2,2] } } }'
    )
    write_model(first, np.repeat(np.eye(3), 4, axis=1) / 4)
    write_image("a.png", np.tile(np.array([51, 204, 102], np.uint8)[:, None, None], (1, 5, 5)))
    Path("names.txt").write_bytes(b"\xef\xbb\xbffirst\r\nsecond one\r\nthird\r\n\r\n")
    write_mean(np.tile(np.array([0, 200, 0])[:, None, None], (1, 8, 8)))
    np.save("mean.npy", np.tile(np.array([0, 200, 0])[:, None, None], (1, 2, 2)))
    return "classify net.prototxt net.caffemodel"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", {"1": 204, "2": 102, "0": 51}),
        ("-rgb -oversample -images_dim 4,4", {"1": 204, "0": 102, "2": 51}),
        ("-labels names.txt -top 1 -raw_scale 1", {"second one": 0.8}),
        ("-mean_value 1 -input_scale 2 -top 1", {"1": 406}),
        ("-mean_value 0,200,0", {"2": 102, "0": 51, "1": 4}),
        ("-mean_file mean.binaryproto", {"2": 102, "0": 51, "1": 4}),
        ("-mean_file mean.npy", {"2": 102, "0": 51, "1": 4}),
    ],
)
def test_classify(colour_model, flags, expected, capsys):
    run(f"{colour_model} a.png {flags}")
    heading, *lines = capsys.readouterr().out.splitlines()
    assert heading == "---------- Prediction for a.png ----------"
    assert lines == [f'{score:.4f} - "{name}"' for name, score in expected.items()]


def test_classify_answers_for_the_readable_images_and_still_fails(colour_model, refusal, capsys):
    assert "1 of 2 images" in refusal(f"{colour_model} gone.png a.png")
    assert "Prediction for a.png" in capsys.readouterr().out


def test_classify_with_labels_or_a_mean_that_do_not_fit(colour_model, refusal):
    Path("names.txt").write_text("one\ntwo\n")
    write_mean(np.zeros((1, 2, 2)))
    assert "2 classes, but the net has 3" in refusal(f"{colour_model} a.png -labels names.txt")
    assert "1 x 2 x 2" in refusal(f"{colour_model} a.png -mean_file mean.binaryproto")
