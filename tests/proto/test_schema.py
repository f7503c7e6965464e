import ast
import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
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


@pytest.mark.parametrize("implementation", ["upb", "python"])
def test_another_copy_of_the_schema_can_use_the_default_pool(implementation):
    script = """if True:
        import pickle
        from google.protobuf import descriptor_pb2, descriptor_pool
        from caffelite.proto import caffe_pb2
        other = descriptor_pb2.FileDescriptorProto(
            name="fork.proto", package="caffe", message_type=[{"name": "NetParameter"}]
        )
        descriptor_pool.Default().AddSerializedFile(other.SerializeToString())
        state = caffe_pb2.NetState(phase=caffe_pb2.Phase.Value("TRAIN"))
        assert pickle.loads(pickle.dumps(state)) == state
    """
    environment = os.environ | {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": implementation}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 0
