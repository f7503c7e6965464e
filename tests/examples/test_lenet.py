import gzip
import sys
from pathlib import Path

import pytest
from PIL import Image

from caffelite.cli.demo.files import load_sample
from tests.data.helpers import idx
from tests.examples.printed import number_after


def test_it_learns_from_plain_and_gzipped_files_and_plots(run_example):
    sample = load_sample()
    Path("train-images-idx3-ubyte").write_bytes(idx(sample.train_images))
    Path("train-labels-idx1-ubyte").write_bytes(idx(sample.train_labels))
    Path("t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(sample.test_images[:100])))
    Path("t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(sample.test_labels[:100])))
    Path("out/train_lmdb").mkdir(parents=True)  # As an earlier run leaves it.

    output = run_example("lenet", "--data=.", "--output=out", "--iterations=60", "--test-batches=1")

    assert number_after("accuracy =", output) > 0.5  # Chance is 0.1.
    assert Path("out/lenet_iter_60.caffemodel").is_file()
    with Image.open("out/curves.png") as curves:
        assert curves.format == "PNG"


def test_without_data_it_says_what_to_install(run_example):
    with pytest.raises(SystemExit, match="apt install dataset-fashion-mnist"):
        run_example("lenet", "--data=nowhere", "--output=out")
    assert not Path("out").exists()


def test_without_matplotlib_it_says_so_before_training(run_example, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(SystemExit, match=r"pip install .caffelite\[examples\]"):
        run_example("lenet")
