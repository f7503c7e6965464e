from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import caffelite
from caffelite.errors import ShapeError
from tests.examples.printed import number_after

MODEL = """
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: [1, 4] } } }
layer { name: "prob" type: "InnerProduct" bottom: "data" top: "prob"
        inner_product_param { num_output: 3 } }
"""
WEIGHTS = np.arange(12).reshape(3, 4)


@pytest.fixture
def service(load_example):
    net = caffelite.Net(MODEL)
    net.params["prob"][0].data[...] = WEIGHTS
    net.save("weights")
    Path("net").write_text(MODEL)
    return load_example("serve_threads").Service(Path("net"), Path("weights"), nets=2)


def test_threads_give_the_answers_of_one(run_example, shared_output):
    output = run_example(
        "serve_threads",
        "--output",
        shared_output,
        "--pretraining=100",
        "--threads=3",
        "--requests=30",
    )
    assert number_after("answers:", output) == 0


def test_more_callers_than_nets_each_get_their_own_answer(service):
    random = np.random.default_rng(0)
    requests = [random.integers(10, size=(1 + index % 5, 4)) for index in range(200)]
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(service.classify, requests))
    for request, answer in zip(requests, answers, strict=True):
        np.testing.assert_array_equal(answer, request @ WEIGHTS.T)  # Small whole numbers are exact.


def test_bad_requests_use_up_no_nets(service):
    for _ in range(3):
        with pytest.raises(ShapeError):
            service.classify(np.zeros((2, 5)))
    np.testing.assert_array_equal(service.classify(np.eye(4)), WEIGHTS.T)
