import importlib
import subprocess
import sys

import pytest

import caffelite
from caffelite.alias import caffe_alias


def test_submodules_are_the_same_objects_and_keep_their_names():
    with caffe_alias(), caffe_alias():
        assert importlib.import_module("caffe") is caffelite
        for name in ("proto.caffe_pb2", "io", "coord_map"):
            module = importlib.import_module(f"caffe.{name}")
            assert module is sys.modules[f"caffelite.{name}"]
            assert module.__spec__.name == module.__name__ == f"caffelite.{name}"
        with pytest.raises(ModuleNotFoundError, match=r"caffe\.nothing"):
            importlib.import_module("caffe.nothing")


def test_a_real_caffe_gets_its_name_back():
    script = """if True:
        import sys, types
        from caffelite.alias import caffe_alias
        real = sys.modules["caffe"] = types.ModuleType("caffe")
        with caffe_alias():
            import caffe.io
            assert caffe is not real
        assert sys.modules["caffe"] is real and "caffe.io" not in sys.modules
    """
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_installing_outlasts_a_temporary_alias():
    script = """if True:
        import sys, caffelite
        from caffelite.alias import caffe_alias
        assert "caffe" not in sys.modules
        with caffe_alias():
            caffelite.install_as_caffe()
        from caffe import layers
        from caffe.proto import caffe_pb2
        assert layers is caffelite.layers and caffe_pb2 is caffelite.io.caffe_pb2
        import PIL
        assert PIL.Image.open
    """
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
