"""`caffelite run` with modules and commands. test_net_commands.py runs scripts."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.systems import write_command

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def run(*words, **variables):
    command = [sys.executable, "-m", "caffelite", "run", *words]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_a_module_gets_its_own_flags():
    Path("tool.py").write_text("import sys, caffe\nprint(__name__, caffe.__name__, sys.argv[1:])")
    assert run("-m", "tool", "-m", "--help").stdout == "__main__ caffelite ['-m', '--help']\n"


def test_a_command_gets_caffe_its_arguments_and_its_exit_status():
    Path("bin").mkdir()
    Path("main.py").write_text(
        "import sys, caffe\nprint(caffe.__name__, sys.argv[1:])\nsys.exit(7)"
    )
    write_command(Path("bin/tool"), "main.py")
    done = run("tool", "-h", PATH=f"{Path('bin').resolve()}{os.pathsep}{os.environ['PATH']}")
    assert (done.returncode, done.stdout) == (7, "caffelite ['-h']\n")


def test_another_sitecustomize_still_runs_in_a_child():
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("mark = 'theirs'")
    paths = [str(Path("site").resolve()), *filter(None, [os.environ.get("PYTHONPATH")])]
    code = "import caffe, sitecustomize; print(sitecustomize.mark)"
    python = Path(sys.executable)
    done = run(python.name, "-c", code, PATH=str(python.parent), PYTHONPATH=os.pathsep.join(paths))
    assert (done.stdout, done.stderr) == ("theirs\n", "")


def test_libraries_load_at_the_scripts_import_and_bring_what_pycaffe_brings():
    Path("script.py").write_text("""if True:
        import sys
        assert not {"cv2", "numpy", "PIL", "google.protobuf"} & sys.modules.keys()
        import caffe, PIL, google.protobuf
        print(PIL.Image.open.__name__, google.protobuf.text_format.Merge.__name__)
    """)
    done = run("script.py")
    assert done.stdout == "open Merge\n", done.stderr


@pytest.mark.parametrize("words", ["absent", "absent.py", "-m absent", "-m absent.part"])
def test_a_missing_program_is_named_without_a_traceback(words):
    done = run(*words.split())
    assert done.returncode == 1
    assert "absent" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("folder", [".", "../elsewhere"])
def test_a_script_in_a_forks_checkout_finds_the_forks_own_modules(folder, monkeypatch):
    files = {
        "python/caffe/__init__.py": "from ._caffe import Net",
        "python/caffe/io.py": "raise SystemExit('caffelite has this module')",
        "python/caffe/model_libs.py": """if True:
            from caffe import layers as L
            assert len > 0  # True in Python 2.
            SIZES = list(xrange(len("ab")))
        """,
        "python/caffe/extras/__init__.py": "from ..proto import caffe_pb2",
        "examples/ssd/train.py": """if True:
            from caffe.model_libs import *
            from caffe import extras
            import builtins, caffe.io
            print(SIZES, *xrange(1), hasattr(builtins, "xrange"), extras.caffe_pb2.TEST)
            import caffe.nothing
        """,
    }
    for name, text in files.items():
        Path("fork", name).parent.mkdir(parents=True, exist_ok=True)
        Path("fork", name).write_text(text)
    script = Path("fork/examples/ssd/train.py").resolve()
    Path("elsewhere").mkdir()
    monkeypatch.chdir(Path("fork", folder))
    done = run(os.path.relpath(script))
    assert done.stdout == "[0, 1] 0 False 1\n"
    assert "No module named 'caffe.nothing'" in done.stderr
