"""The names that scripts import from `caffe._caffe`, pycaffe's compiled module."""

from caffelite import *  # noqa: F403
from caffelite import __version__ as __version__
from caffelite.core.blob import BlobVec as BlobVec

# Where pycaffe has a vector type of its own, caffelite gives a list.
BoolVec = DtypeVec = IntVec = LayerVec = NetVec = RawBlobVec = StringVec = list
