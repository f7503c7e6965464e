"""One example, given where several are expected, must not be scored row by row in silence."""

import numpy as np
import pytest

import caffelite
from caffelite.errors import ShapeError
from tests.small_nets import inputs, layer, save_random_model

SCORE = layer("InnerProduct", "data", "score", "inner_product_param { num_output: 2 }")


@pytest.mark.parametrize("method", ["forward_all", "forward_backward_all"])
@pytest.mark.parametrize(
    ("blob", "array", "warns"),
    [
        ((1, 3, 5, 5), (3, 5, 5), True),
        ((3, 3, 5, 5), (3, 5, 5), True),
        ((1, 1, 5, 5), (5, 5), True),
        ((1, 4), (4,), True),
        ((1, 3, 5, 5), (3, 3, 5, 5), False),
        ((1, 1, 5, 5), (7, 5, 5), False),  # Grey images need no channel axis.
        ((1, 1), (7,), False),
    ],
    ids=str,
)
def test_forward_all(method, blob, array, warns, caplog):
    net = caffelite.Net("force_backward: true\n" + inputs(data=blob) + SCORE)
    getattr(net, method)(data=np.ones(array))
    assert caplog.text.count("add the batch axis") == warns
    assert not warns or (str(array) in caplog.text and str(blob) in caplog.text)


def classifier(channels, folder):
    return caffelite.Classifier(
        *save_random_model(inputs(data=(1, channels, 6, 6)) + SCORE, folder)
    )


@pytest.mark.parametrize(("channels", "shape"), [(3, (8, 9, 3)), (1, (8, 9))], ids=str)
def test_predict_refuses_a_bare_image(channels, shape, tmp_path):
    with pytest.raises(ShapeError, match=r"shape \(8, 9.*predict\(\[image\]\)"):
        classifier(channels, tmp_path).predict(np.ones(shape))


@pytest.mark.parametrize(
    ("shape", "warns"), [((8, 9, 1), True), ((8, 9, 3), True), ((2, 8, 9), False)], ids=str
)
def test_predict_warns_where_a_grey_net_could_take_it_for_a_stack(shape, warns, tmp_path, caplog):
    scores = classifier(1, tmp_path).predict(np.ones(shape), oversample=False)
    assert len(scores) == shape[0]
    assert ("predict([image])" in caplog.text) == warns
