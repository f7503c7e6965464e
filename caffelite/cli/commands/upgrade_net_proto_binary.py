"""Rewrite an old caffemodel in the present format.

Old files load without this step.
"""

from argparse import Namespace

from caffelite.cli.commands import _upgrading
from caffelite.cli.flags import Parser
from caffelite.errors import located
from caffelite.formats.files import read_bytes
from caffelite.proto.caffe_pb2 import NetParameter
from caffelite.proto.definitions import parse_binary
from caffelite.proto.upgrade import upgrade_net


def add_arguments(parser: Parser) -> None:
    _upgrading.add_files(parser, "caffemodel")


def run(args: Namespace) -> None:
    net = NetParameter()
    with located(file=args.input):
        parse_binary(read_bytes(args.input, "caffemodel"), net, "caffemodel")
        upgrade_net(net)
    _upgrading.write(net.SerializePartialToString(), args.output)
