"""pycaffe's `caffe.io`: images for a net's input, and arrays to and from Caffe's messages."""

from caffelite.io.messages import (
    array_to_blobproto,
    array_to_datum,
    arraylist_to_blobprotovector_str,
    blobproto_to_array,
    blobprotovector_str_to_arraylist,
    datum_to_array,
    load_mean,
)
from caffelite.io.pictures import load_image, oversample
from caffelite.io.resampling import resize_image
from caffelite.io.transformer import Transformer
from caffelite.proto import caffe_pb2

__all__ = [
    "Transformer",
    "array_to_blobproto",
    "array_to_datum",
    "arraylist_to_blobprotovector_str",
    "blobproto_to_array",
    "blobprotovector_str_to_arraylist",
    "caffe_pb2",
    "datum_to_array",
    "load_image",
    "load_mean",
    "oversample",
    "resize_image",
]
