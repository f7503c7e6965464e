"""The scanner of raw Datums against protobuf."""

import numpy as np
import pytest

from caffelite._kernels.raw_datum import raw_image
from caffelite.proto.caffe_pb2 import Datum


def serialized(**fields):
    return Datum(**fields).SerializeToString()


IMAGE = serialized(channels=2, height=1, width=130, data=bytes(range(130)) * 2)


def as_protobuf_reads(record):
    datum = Datum.FromString(record)
    assert not datum.encoded
    label = datum.label if datum.HasField("label") else None
    return datum.data, (datum.channels, datum.height, datum.width), label


@pytest.mark.parametrize(
    "record",
    [
        IMAGE,
        IMAGE + serialized(label=0, encoded=False),
        serialized(label=-(2**31)) + IMAGE,
        serialized(width=7, data=b"earlier", label=1) + IMAGE + serialized(label=300),
    ],
    ids=["no label", "label 0", "negative label first", "repeated fields"],
)
def test_fields_come_in_any_order_and_the_last_counts(record):
    assert raw_image(record) == as_protobuf_reads(record)


@pytest.mark.parametrize(
    "ending", [{"encoded": True}, {"float_data": [1]}, {"width": 129}, {"height": -1}], ids=str
)
def test_any_other_datum_is_left_to_protobuf(ending):
    assert raw_image(IMAGE + serialized(**ending)) is None


def test_whatever_it_makes_of_a_damaged_record_protobuf_makes_too():
    rng = np.random.default_rng(0)
    whole = serialized(channels=1, height=2, width=2, data=b"abcd", label=-5, encoded=False)
    accepted = 0
    for _ in range(3000):
        record = bytearray(whole[: rng.integers(8, 2 * len(whole))])
        record[rng.integers(len(record))] = rng.integers(256)
        if found := raw_image(bytes(record)):
            assert found == as_protobuf_reads(bytes(record))
            accepted += 1
    assert 300 < accepted < 2700
