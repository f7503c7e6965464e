import re
from pathlib import Path

import pytest
from PIL import Image

from caffelite.cli import main
from caffelite.cli.commands._training_log import read_curves
from tests.solvers.helpers import command, write_solver

pytestmark = pytest.mark.usefixtures("in_tmp_path")

# In Caffe 1.0's format, then in that of 2015; the run is resumed from iteration 100.
LOG = """\
I0314 09:26:53.589793  7426 solver.cpp:330] Iteration 0, Testing net (#0)
I0314 09:26:53.589793  7426 solver.cpp:397]     Test net output #0: top-1[a] = 0.125
I0314 09:26:53.589793  7426 solver.cpp:397]     Test net output #1: loss = 2.3 (* 2 = 4.6 loss)
I0314 09:26:53.589793  7426 solver.cpp:397]     Test net output #2: per_class = 0.1
I0314 09:26:53.589793  7426 solver.cpp:397]     Test net output #3: per_class = 0.2
I0314 09:26:53.589793  7426 solver.cpp:330] Iteration 0, Testing net (#1)
I0314 09:26:53.589793  7426 solver.cpp:397]     Test net output #0: top-1[a] = 0.25
I0314 09:26:53.589793  7426 solver.cpp:218] Iteration 0 (-nan iter/s, 0.1s/100 iters), loss = 4.5
I0314 09:26:53.589793  7426 solver.cpp:237]     Train net output #0: loss = 2.25 (* 2 = 4.5 loss)
I0314 09:26:53.589793  7426 sgd_solver.cpp:105] Iteration 0, lr = 1e-05
I0314 09:26:53.589793  7426 sgd_solver.cpp:46] MultiStep Status: Iteration 50, step = 1
I0314 09:26:53.589793  7426 solver.cpp:218] Iteration 100 (9 iter/s, 11s/100 iters), loss = -nan
I0314 09:26:53.589793 17426 solver.cpp:189] Iteration 100, loss = 1.5
"""


def test_curves_of_caffes_log():
    assert read_curves(LOG.splitlines()) == {
        ("score", "test top-1[a]"): {0: 0.125},
        ("loss", "test loss"): {0: 2.3},
        ("score", "test #1 top-1[a]"): {0: 0.25},
        ("loss", "train loss"): {0: 4.5, 100: 1.5},
        ("learning rate", "rate"): {0: 1e-5},
    }


def test_our_own_log_is_drawn():
    write_solver("max_iter: 4 display: 2 test_iter: 1 test_interval: 4")
    assert command("train -solver solver.prototxt -log_dir logs") == 0
    (log,) = Path("logs").glob("caffelite.INFO.*")
    curves = read_curves(log.read_text().splitlines())
    assert {label: list(points) for (_, label), points in curves.items()} == {
        "test loss": [0, 4],
        "train loss": [0, 2, 4],
        "rate": [0, 2],
    }
    assert main(["plot", str(log)]) == 0
    with Image.open(f"{log}.png") as picture:
        assert picture.format == "PNG"


def test_names_stay_text():
    for name in ("_first", "second"):
        Path(name).write_text(LOG.replace("top-1[a]", r"$\bad{$ <b>"))
    assert command("plot _first second -output out.svg") == 0
    drawing = Path("out.svg").read_text()
    assert r"_first: test $\bad{$ &lt;b&gt;" in drawing
    assert "<b>" not in drawing


@pytest.mark.parametrize(
    ("line", "message"),
    [("plot empty", "empty: .*stderr"), ("plot log -output log", "must end in")],
)
def test_bad_input(line, message, caplog):
    Path("empty").write_text("nothing\n")
    Path("log").write_text(LOG)
    assert command(line) == 1
    assert re.search(message, caplog.text)
    assert sorted(path.name for path in Path().iterdir()) == ["empty", "log"]
