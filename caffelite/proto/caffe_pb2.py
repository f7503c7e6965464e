"""The message classes of caffe.proto.

They live in a descriptor pool of their own, so another `caffe_pb2` can be imported beside this
one. Building them from the serialized descriptor ties them to no one release of protobuf.
"""

import pkgutil as _pkgutil

from google.protobuf import descriptor_pool as _descriptor_pool
from google.protobuf import message_factory as _message_factory
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper as _EnumTypeWrapper

_schema = _pkgutil.get_data(__name__, "caffe.binpb")  # importlib.resources is slow to import.
DESCRIPTOR = _descriptor_pool.DescriptorPool().AddSerializedFile(_schema)

# Not protobuf's `builder`: in the pure Python implementation, it fills the default pool as well.
for _name, _message in DESCRIPTOR.message_types_by_name.items():
    globals()[_name] = _message_factory.GetMessageClass(_message)
    globals()[_name].__module__ = __name__  # Where pickle looks for the class.
    for _nested in _message.nested_types:  # protobuf 4.22 crashes on one that has no class yet.
        setattr(globals()[_name], _nested.name, _message_factory.GetMessageClass(_nested))
    # Converters read the descriptors by the private names that protoc gives them.
    globals()[f"_{_name.upper()}"] = _message
    globals().update((f"_{_name}_{each.name}".upper(), each) for each in _message.enum_types)

for _name, _enum in DESCRIPTOR.enum_types_by_name.items():
    globals()[_name] = _EnumTypeWrapper(_enum)
    globals()[f"_{_name.upper()}"] = _enum
    globals().update((value.name, value.number) for value in _enum.values)
