"""Telling from its first bytes what a file appears to be, in order to explain a failure."""

from __future__ import annotations

import re
from typing import NamedTuple

HEAD_BYTES = 4096

_DOWNLOAD_AGAIN = "The download probably failed; fetch the file again."
_CHECK_ORDER = "Check the order of the arguments."
_VARINT = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
_TEXT_START = rb"(?:\xef\xbb\xbf)?\s*"
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x19]")


class Kind(NamedTuple):
    name: str
    start: bytes
    """A regular expression for the beginning of such a file."""
    advice: str = ""


EMPTY = Kind("empty", rb"\s*\Z")
HDF5 = Kind("an HDF5 file", rb"\x89HDF\r\n\x1a\n")
LMDB = Kind("the data file of an LMDB", rb".{16}\xde\xc0\xef\xbe")
NPY = Kind("a NumPy .npy file", rb"\x93NUMPY")
IMAGE = Kind("an image", rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0")
NET = Kind(
    "a net definition (prototxt text)",
    rb"(?:[^\n]*\n)*?[ \t]*(?:layers?[\s:]*[{<]|input\s*:)",
    _CHECK_ORDER,
)
SOLVER = Kind(
    "a solver definition (prototxt text)",
    rb"(?:[^\n]*\n)*?[ \t]*(?:net|train_net|base_lr|lr_policy|max_iter|test_iter)\s*:",
    _CHECK_ORDER,
)
# Protobuf writes fields in the order of their numbers, so each message begins in its own way.
CAFFEMODEL = Kind("a caffemodel (binary weights)", rb"[\x0a\x12\x1a]|\xa2\x06", _CHECK_ORDER)
SOLVERSTATE = Kind(
    "a solverstate (a training snapshot)",
    rb"\x08" + _VARINT + rb"\x12",
    "Its weights are in the .caffemodel of the same name.",
)
BLOB = Kind("a mean file (one binary blob)", rb"\x08" + _VARINT + rb"\x10|[\x2a\x3a\x42]")

_SIGNED = (
    EMPTY,
    HDF5,
    IMAGE,
    Kind("UTF-16 text", rb"\xff\xfe|\xfe\xff|(?:[\t-~]\0){8}", "Save it as UTF-8."),
    Kind("all zeros", rb"\0+\Z", _DOWNLOAD_AGAIN),
    Kind(
        "an archive or compressed file",
        rb"PK\x03\x04|\x1f\x8b|BZh\d|\xfd7zXZ|7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd|.{257}ustar",
        "Unpack it first.",
    ),
    NPY,
    Kind("a Python pickle", rb"\x80[\x02-\x05]"),
    Kind("a MATLAB file", rb"MATLAB \d"),
    LMDB,
)
_TEXTS = (
    Kind(
        "a Git LFS pointer",
        _TEXT_START + rb"version https://git-lfs",
        "Run `git lfs pull` to fetch the real file.",
    ),
    Kind("a web page", _TEXT_START + rb"<(?i:!doctype|html|head|body|\?xml|!--)", _DOWNLOAD_AGAIN),
    Kind(
        "a server's error message",
        _TEXT_START + rb"(?i:[45]\d\d:? [a-z ]+|not found|forbidden|access denied)\s*\Z",
        _DOWNLOAD_AGAIN,
    ),
    Kind("rich text (RTF)", rb"\{\\rtf", "Save it as plain text."),
    Kind("JSON", _TEXT_START + rb'\{\s*"'),
    SOLVER,
    NET,
)
TEXT = Kind("plain text", rb"")
_BINARIES = (CAFFEMODEL, SOLVERSTATE, BLOB)


def is_text(data: bytes) -> bool:
    return not _CONTROL_BYTE.search(data, 0, HEAD_BYTES)


def kind_of(data: bytes) -> Kind | None:
    head = data[:HEAD_BYTES]
    candidates = _SIGNED + ((*_TEXTS, TEXT) if is_text(head) else _BINARIES)
    return next((kind for kind in candidates if re.match(kind.start, head, re.DOTALL)), None)


def mismatch(data: bytes, what: str, expected: str | Kind = "") -> str:
    """Say why `data` failed to serve as `what`, given the format or the kind that was expected."""
    kind = kind_of(data)
    if kind is EMPTY:
        return f"the {what} is empty"
    if kind is expected or (kind is None and not expected):
        return f"the {what} appears to be cut short or damaged"
    if kind is None:
        return f"the {what} is not {expected if isinstance(expected, str) else expected.name}"
    return f"cannot use this as the {what}: it appears to be {kind.name}. {kind.advice}".rstrip()
