"""The message classes of caffe.proto.

They live in a descriptor pool of their own, so another `caffe_pb2` can be imported beside this
one. Building them from the serialized descriptor ties them to no one release of protobuf.
"""

from importlib import resources as _resources

from google.protobuf import descriptor_pool as _descriptor_pool
from google.protobuf.internal import builder as _builder

_schema = _resources.files(__package__).joinpath("caffe.binpb").read_bytes()
DESCRIPTOR = _descriptor_pool.DescriptorPool().AddSerializedFile(_schema)

# The two calls that protoc's own output makes. They give the classes this module, as pickle needs.
_builder.BuildMessageAndEnumDescriptors(DESCRIPTOR, globals())
_builder.BuildTopDescriptorsAndMessages(DESCRIPTOR, __name__, globals())
