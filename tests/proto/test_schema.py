import ast
import copy
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from caffelite.proto import caffe_pb2

PACKAGE = Path(caffe_pb2.__file__).parent
TOOL = Path(__file__).parents[2] / "tools" / "compile_schema.py"


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    folder = tmp_path_factory.mktemp("schema")
    subprocess.run([sys.executable, TOOL, folder], check=True)
    return folder


def declared_names(stubs):
    """Classes and their attributes; the rest of a stub file differs between protoc releases."""
    return {
        (node.name, member.target.id)
        for node in ast.walk(ast.parse(stubs.read_text()))
        if isinstance(node, ast.ClassDef)
        for member in node.body
        if isinstance(member, ast.AnnAssign)
    }


def test_the_committed_descriptor_is_current(fresh):
    committed, expected = (
        FileDescriptorProto.FromString((folder / "caffe.binpb").read_bytes())
        for folder in (PACKAGE, fresh)
    )
    assert committed == expected, "run tools/compile_schema.py"


def test_the_committed_stubs_are_current(fresh):
    committed = declared_names(PACKAGE / "caffe_pb2.pyi")
    assert ("LayerParameter", "convolution_param") in committed
    assert committed == declared_names(fresh / "caffe_pb2.pyi"), "run tools/compile_schema.py"


def test_messages_pickle_and_copy():
    net = caffe_pb2.NetParameter(name="n", layer=[{"name": "a", "phase": caffe_pb2.TEST}])
    assert pickle.loads(pickle.dumps(net)) == net
    assert copy.deepcopy(net.layer[0]) == net.layer[0]


def test_the_default_pool_is_left_to_other_copies_of_the_schema():
    with pytest.raises(KeyError):
        descriptor_pool.Default().FindMessageTypeByName("caffe.NetParameter")
