"""Runs one layer on arrays."""

from caffelite import Blob, create_layer
from tests.layer_types.cases.case import blob_of


def set_up(definition, arrays, dtype="float32", tops=1):
    layer, bottom = create_layer(definition), [blob_of(array, dtype) for array in arrays]
    top = [Blob() for _ in range(tops)]
    layer.setup(bottom, top)
    return layer, bottom, top


def forward(definition, *arrays, dtype="float32", tops=1):
    """The one top, or a list of them."""
    layer, bottom, top = set_up(definition, arrays, dtype, tops)
    layer.forward(bottom, top)
    assert all(blob.dtype == dtype for blob in top)
    return top[0].data if tops == 1 else [blob.data for blob in top]
