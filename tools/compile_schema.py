"""Regenerate the serialized descriptor and the type stubs from caffelite/proto/caffe.proto.

Both are committed, so that installing caffelite needs no protoc. Usage: compile_schema.py [FOLDER]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet

PACKAGE = Path(__file__).resolve().parents[1] / "caffelite" / "proto"
STUB_HEADER = """\
# Generated from caffe.proto by tools/compile_schema.py. Do not edit.
# mypy: ignore-errors
# ruff: noqa
# fmt: off
"""


def compile_schema(destination: Path) -> None:
    """Write caffe.binpb and caffe_pb2.pyi into `destination`."""
    with tempfile.TemporaryDirectory() as folder:
        descriptors = Path(folder, "descriptors")
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={PACKAGE}"]
        outputs = [f"--descriptor_set_out={descriptors}", f"--pyi_out={folder}"]
        subprocess.run([*protoc, *outputs, "caffe.proto"], check=True)
        (schema,) = FileDescriptorSet.FromString(descriptors.read_bytes()).file
        stubs = Path(folder, "caffe_pb2.pyi").read_text(encoding="utf-8")
    (destination / "caffe.binpb").write_bytes(schema.SerializeToString())
    (destination / "caffe_pb2.pyi").write_text(STUB_HEADER + stubs, encoding="utf-8")


if __name__ == "__main__":
    compile_schema(Path(sys.argv[1]) if len(sys.argv) > 1 else PACKAGE)
