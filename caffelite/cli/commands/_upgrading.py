"""What the three upgrade commands share."""

from __future__ import annotations

from collections.abc import Iterable

from google.protobuf import text_format
from google.protobuf.message import Message

from caffelite.cli.flags import Parser
from caffelite.errors import DefinitionError
from caffelite.formats.files import atomic_write
from caffelite.logs import logger
from caffelite.proto.caffe_pb2 import NetParameter


def add_files(parser: Parser, what: str) -> None:
    parser.add_argument("input", help=f"the old {what}")
    parser.add_argument("output", help="where to write the upgraded one; may be the same file")


def refuse_unknown_blocks(nets: Iterable[NetParameter], file: str) -> None:
    """Such blocks are kept in a field of our own, which no other Caffe would read."""
    for block in (block for net in nets for layer in net.layer for block in layer.unknown_block):
        raise DefinitionError(f"{file}: {block.problem}")


def write_text(message: Message, path: str) -> None:
    write(text_format.MessageToString(message, as_utf8=True).encode(), path)


def write(content: bytes, path: str) -> None:
    with atomic_write(path) as temporary:
        temporary.write_bytes(content)
    logger.info("Wrote the upgraded file to %s", path)
