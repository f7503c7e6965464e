import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import caffelite

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def load_example(monkeypatch, in_tmp_path):
    """Gives a script's names, without running its main()."""
    monkeypatch.syspath_prepend(EXAMPLES)
    threads = caffelite.get_num_threads()
    yield lambda name: SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))
    caffelite.set_num_threads(threads)


@pytest.fixture
def run_example(load_example, monkeypatch, capfd):
    """Runs a script with these arguments, and gives all that it and its children printed."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return "".join(capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def shared_output(tmp_path_factory):
    """The examples that start from the demo's model then train it only once."""
    return tmp_path_factory.mktemp("output")
