"""The packages of the `examples` extra are large, so stand-ins give the images and the layout."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import caffelite
from caffelite.cli.demo.files import load_sample
from tests.examples.printed import number_after


class Photographs:
    """Noise in which only the right-hand fifth has any blue."""

    def __getattr__(self, name):
        photograph = np.random.default_rng(0).integers(1, 256, (40, 200, 3), np.uint8)
        photograph[:, :160, 2] = 0
        return lambda: photograph


def clothes_for_digits():
    sample = load_sample()
    return sample.test_images[:300].reshape(300, -1).astype(float), sample.test_labels[:300]


@pytest.fixture(autouse=True)
def stand_ins(monkeypatch):
    first_two_axes = SimpleNamespace(fit_transform=lambda features: features[:, :2])
    modules = {
        "mlxtend.data": SimpleNamespace(mnist_data=clothes_for_digits),
        "skimage": SimpleNamespace(data=Photographs()),
        "sklearn.manifold": SimpleNamespace(TSNE=lambda random_state: first_two_axes),
    }
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)


@pytest.fixture
def example(load_example):
    return load_example("domain_adaptation")


def test_both_nets_learn_the_source_and_are_drawn(run_example):
    output = run_example("domain_adaptation", "--output=out", "--iterations=150", "--seeds", 5)

    for name in ("without reversal", "with reversal"):
        assert number_after(f"seed 5, {name}: source", output) > 40  # Chance is 10%.
    for picture in ("out/samples.png", "out/features.png"):
        with Image.open(picture) as image:
            assert image.format == "PNG"


def test_held_out_digits_and_backgrounds_stay_out_of_training(example):
    digits = np.zeros((100, 3, 28, 28), np.uint8)
    training, held_out = example.make_domains(digits, np.arange(100), seed=0)

    assert sorted([*training.source_labels, *held_out.labels]) == list(range(100))
    assert not training.target[:, 2].any()
    assert held_out.target[:, 2].all()


@pytest.mark.parametrize(("reversal", "adapts"), [(0, False), (1, True)])
def test_target_images_shape_the_features_only_through_the_reversal(
    example, monkeypatch, reversal, adapts
):
    def unclipped(settings):
        """Clipping scales the step by the norm of all gradients, the domain head's included."""
        settings.ClearField("clip_gradients")
        return caffelite.SGDSolver(settings)

    monkeypatch.setattr(caffelite, "get_solver", unclipped)
    training, _ = example.make_domains(*example.load_digits(), seed=0)
    one, other = (
        example.train(data, reversal, iterations=3, seed=0).params["conv1"][0].data
        for data in (training, training._replace(target=255 - training.target))
    )
    # Without reversal only rounding is left, and 1e-6 is a hundred units of the last place.
    assert (np.abs(one - other).max() > 1e-6) == adapts


def test_without_its_packages_it_says_what_to_install(run_example, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlxtend.data", None)
    with pytest.raises(SystemExit, match=r"mlxtend.*pip install .caffelite\[examples\]"):
        run_example("domain_adaptation")
