"""Guessing from its first bytes what a file is, to word the error after a reader has refused it.

Only Caffe's own kinds and failed downloads are known. A wrong guess is worse than none, so each
pattern is strict, and no Kind decides whether or how a file is read.
"""

from __future__ import annotations

import re
from typing import NamedTuple

HEAD_BYTES = 4096
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"

_DOWNLOAD_AGAIN = "The download probably failed; fetch the file again."
_CHECK_ORDER = "Check the order of the arguments."
_TEXT_START = rb"(?:\xef\xbb\xbf)?\s*"
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x19]")
_VARINT = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
_NAME = rb"[\x00-\x7f][ -~\x80-\xff]{0,127}"  # A short string field, after its tag.


class Kind(NamedTuple):
    name: str
    start: bytes
    """A regular expression for the beginning of such a file."""
    advice: str = ""


EMPTY = Kind("empty", rb"\s*\Z")
HDF5 = Kind("an HDF5 file", re.escape(HDF5_SIGNATURE))
LMDB = Kind("the data file of an LMDB", rb".{16}(?:.{8})?\xde\xc0\xef\xbe")
NET = Kind(
    "a net definition (prototxt text)",
    rb"(?:[^\n]*\n)*?[ \t]*(?:layers?[\s:]*[{<]|input_(?:dim\s*:|shape[\s:]*[{<]))",
    _CHECK_ORDER,
)
SOLVER = Kind(
    "a solver definition (prototxt text)",
    rb"(?:[^\n]*\n)*?[ \t]*(?:(?:train_)?net\s*:\s*[\"']|(?:base_lr|lr_policy|test_iter)\s*:)",
    _CHECK_ORDER,
)
# Protobuf writes fields in the order of their numbers, so each message begins in its own way.
_FIRST_LAYERS = (
    rb"(?:\x1a" + _NAME + rb".{0,200}?)?\xa2\x06" + _VARINT + rb"\x0a",  # Inputs; a layer's name.
    rb"\x12" + _VARINT + rb"(?:[\x12\x1a]" + _NAME + rb"){0,2}\x22" + _NAME + rb"\x28",  # V1.
    rb"\x12" + _VARINT + rb"\x0a" + _VARINT + rb"\x0a" + _NAME + rb"\x12",  # V0.
)
CAFFEMODEL = Kind(
    "a caffemodel (binary weights)",
    rb"(?:\x0a" + _NAME + rb")?(?:" + b"|".join(_FIRST_LAYERS) + rb")",
    _CHECK_ORDER,
)
SOLVERSTATE = Kind(
    "a solverstate (a training snapshot)",
    # The iteration, then the name of the weights, then the history.
    _VARINT.join([rb"\x08", rb"\x12", rb"[ -~\x80-\xff]*(?:\.caffemodel|\x1a", rb"\x2a)"]),
    "Its weights are in the .caffemodel of the same name.",
)
BLOB = Kind(
    "a mean file (one binary blob)",
    _VARINT.join(
        [rb"\x08", rb"\x10", rb"\x18", rb"\x20", rb"[\x2a\x42]"]
    )  # Four sizes, then values.
    + rb"|\x2a[%s]" % re.escape(bytes(range(0, 256, 4))),  # Or first the size of some floats.
)
TEXT = Kind("plain text", _TEXT_START + rb"[!-~]")

_SIGNED = (EMPTY, HDF5, LMDB, Kind("all zeros", rb"\0+\Z", _DOWNLOAD_AGAIN))
_TEXTS = (
    Kind(
        "a Git LFS pointer",
        _TEXT_START + rb"version https://git-lfs",
        "Run `git lfs pull` to fetch the real file.",
    ),
    Kind("a web page", _TEXT_START + rb"<(?i:!doctype html|html|head|body)", _DOWNLOAD_AGAIN),
    Kind(
        "a server's error message",
        _TEXT_START + rb"(?:(?i:[45]\d\d:? [a-z ]+|not found|forbidden|access denied)\s*\Z"
        rb"|<\?xml[^>]*>\s*<Error>)",
        _DOWNLOAD_AGAIN,
    ),
    SOLVER,
    NET,
    TEXT,
)
_BINARIES = (CAFFEMODEL, SOLVERSTATE, BLOB)


def is_text(data: bytes) -> bool:
    """Tells prototxt from a binary message, whose tags and sizes are control characters."""
    return not _CONTROL_BYTE.search(data, 0, HEAD_BYTES)


def kind_of(data: bytes) -> Kind | None:
    head = data[:HEAD_BYTES]
    candidates = _SIGNED + (_TEXTS if is_text(head) else _BINARIES)
    return next((kind for kind in candidates if re.match(kind.start, head, re.DOTALL)), None)


def mismatch(data: bytes, what: str, expected: str | Kind = "", reason: object = "") -> str:
    """Say why `data` failed to serve as `what`, given the format or the kind that was expected.

    The `reason` that a library gave is passed on, unless the file is plainly something else.
    """
    kind = kind_of(data)
    detail = f" ({' '.join(str(reason).split())})" if str(reason) else ""
    if kind is EMPTY:
        return f"the {what} is empty"
    if kind is expected:
        return f"the {what} appears to be cut short or damaged{detail}"
    if kind is None or (kind is TEXT and detail):
        wanted = expected.name if isinstance(expected, Kind) else expected
        other = f"not {wanted}" if wanted else "another kind of file"
        return f"cannot use this as the {what}: it is {other}, or is cut short or damaged{detail}"
    return f"cannot use this as the {what}: it appears to be {kind.name}. {kind.advice}".rstrip()
