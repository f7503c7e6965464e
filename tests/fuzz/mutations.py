"""Ways to damage bytes, text, messages, shapes and arrays. `rng` is a random.Random."""

import io
import math
import re

import h5py
import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

ODD_TOKENS = [*"{}<>[]:,-#'\"\\\n\0é", "1e99", "-1", "9" * 5000, "nan", "x_param", '"\\xff"', "0x"]
ODD_STRINGS = ["", ".", "é", "a/b", "x" * 300, "%s%n{0}", "a\0b", "a\nb"]
FILLERS = ["constant", "gaussian", "uniform", "xavier", "msra", "bilinear", "positive_unitball"]
SMALL = [0, 1, 2, 3, 4, 5, 7, 9, 17]
LARGE = [33, 255, 1000, 46341, 2**16, 2**24 + 1, 2**30, 2**31 - 1, 2**31, 2**32 - 1, 2**63 - 1]
FLOATS = [0, -1, 0.5, 1, 2, 1e-45, 1e-20, 1e9, 2.0**31, 2.0**63, 3e38, math.inf, math.nan]
SIZES = [0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33]

_INTEGER_RANGES = {
    FieldDescriptor.CPPTYPE_INT32: (-(2**31), 2**31 - 1),
    FieldDescriptor.CPPTYPE_UINT32: (0, 2**32 - 1),
    FieldDescriptor.CPPTYPE_INT64: (-(2**63), 2**63 - 1),
    FieldDescriptor.CPPTYPE_UINT64: (0, 2**64 - 1),
}


def with_changed_tokens(text, rng):
    tokens = re.findall(r'"[^"]*"|[\w.]+|\S', text)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(tokens))
        tokens[at : at + rng.randint(0, 1)] = rng.sample(rng.choice([tokens, ODD_TOKENS]), 1)
    return " ".join(tokens).encode()


def with_changed_numbers(text, rng):
    def change(match):
        odd = rng.choice([rng.choice(SMALL), rng.choice(LARGE), odd_float(rng), "x", "[]"])
        return str(odd) if rng.random() < 0.5 else match[0]

    return re.sub(r"-?\d[\d.]*f?", change, text)


def with_changed_bytes(content, rng):
    changed = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(min(len(changed), rng.choice([16, 2**31, 2**31])))  # Often the header.
        changed[at : at + rng.choice([0, 1, 1, 1, 4])] = rng.randbytes(1)
    return bytes(changed[: rng.choice([None, None, None, rng.randrange(len(changed))])])


def with_changed_hdf5(content, rng):
    """Changed bytes, or else a well-formed file in which one dataset is of another kind."""
    if rng.random() < 0.4:
        return with_changed_bytes(content, rng)
    changed, names = io.BytesIO(content), []
    with h5py.File(changed, "r+") as file:
        file.visititems(lambda name, item: names.extend([name] * isinstance(item, h5py.Dataset)))
        name = rng.choice(names)
        shape = file[name].shape
        del file[name]
        if rng.random() < 0.6:
            shape = rng.choice([shape, changed_shape(shape, rng), (*shape[:1], 0, 2**40, 2**40)])
            dtype = rng.choice(["f2", ">f4", "f8", "i1", "u8", "?", "c8", "S3", "f4,f4"])
            file.create_dataset(name, shape, dtype)
        else:
            file[name] = rng.choice(
                [h5py.Empty("f4"), h5py.SoftLink(name), file["/"], "text", *LARGE, odd_float(rng)]
            )
    return changed.getvalue()


def odd_float(rng):
    return rng.choice([1, 1, -1]) * rng.choice(FLOATS)


def change_field(message, rng, words=()):
    """Set, extend or clear one field, at any depth. Fields that are set are the likelier ones."""
    present = [field for field, _ in message.ListFields()]
    field = rng.choice(present if present and rng.random() < 0.5 else message.DESCRIPTOR.fields)
    value = getattr(message, field.name)
    if field in present and rng.random() < 0.1:
        message.ClearField(field.name)
    elif isinstance(value, Message):
        change_field(value, rng, words)
    elif field.message_type:
        change_field(rng.choice(value) if value and rng.random() < 0.8 else value.add(), rng, words)
    elif not hasattr(value, "append"):
        setattr(message, field.name, _odd_value(field, rng, words))
    elif value and rng.random() < 0.6:
        value[rng.randrange(len(value))] = _odd_value(field, rng, words)
    else:
        value.append(_odd_value(field, rng, words))


def _odd_value(field, rng, words):
    if field.enum_type:
        return rng.choice(field.enum_type.values).number
    if field.cpp_type in _INTEGER_RANGES:
        low, high = _INTEGER_RANGES[field.cpp_type]
        sign = rng.choice([1, 1, -1]) if low else 1
        return min(max(sign * rng.choice(rng.choice([SMALL, SMALL, LARGE])), low), high)
    if field.type == field.TYPE_BOOL:
        return rng.random() < 0.5
    if field.type == field.TYPE_BYTES:
        return rng.randbytes(rng.choice(SMALL))
    if field.type == field.TYPE_STRING:
        fitting = FILLERS if field.containing_type.name == "FillerParameter" else words
        return rng.choice(fitting if fitting and rng.random() < 0.8 else ODD_STRINGS)
    return odd_float(rng)


def changed_shape(shape, rng):
    """Another size on one axis, an axis more or fewer, the same count otherwise, or anything."""
    at, size = rng.randrange(len(shape) + 1), rng.choice(SIZES)
    resized = (*shape[:at], size, *shape[at + 1 :])
    return rng.choice(
        [
            *[resized] * 4,
            (*shape[:at], 1, *shape[at:]),
            (*shape[:at], *shape[at + 1 :]),
            tuple(rng.sample(shape, len(shape))),
            tuple(rng.choices(SIZES[:5], k=rng.randrange(7))),
        ]
    )


def shapes_changed_alike(shapes, rng):
    """Sizes that were equal stay equal, so that the shapes often still fit each other."""
    sizes = sorted({size for shape in shapes for size in shape})
    swaps = {size: rng.choice(SIZES) for size in sizes if rng.random() < 0.5}
    return [tuple(swaps.get(size, size) for size in shape) for shape in shapes]


def spoil(array, rng):
    """Put NaNs, infinities or huge indices in a few places, or everywhere."""
    with np.errstate(over="ignore"):
        if rng.random() < 0.2:
            array[...] = odd_float(rng)
        elif array.size:
            for _ in range(rng.randint(1, 3)):
                array.flat[rng.randrange(array.size)] = odd_float(rng)
