"""Threads, forks and memory, as servers meet them."""

import gc
import multiprocessing
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from caffelite.errors import UsageError
from tests.net.prototxt import conv, inputs, layer, make_net

TEXT = (
    inputs("data", 1, 3, 24, 24)
    + conv("a", "data", 16)
    + conv("b", "a", 16)
    + layer("bn", "BatchNorm", "b")
    + layer("out", "Eltwise", "a bn")
)
IMAGES = np.random.default_rng(0).normal(size=(24, 1, 3, 24, 24))


def expected():
    net = make_net(TEXT)
    return [net.forward(data=image)["out"].copy() for image in IMAGES]


def test_one_net_per_thread_on_shared_weights():
    weights, local = make_net(TEXT), threading.local()

    def serve(image):
        if not hasattr(local, "net"):
            local.net = make_net(TEXT, seed=1)
            local.net.share_with(weights)
        return local.net.forward(data=image)["out"]

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(serve, IMAGES)), expected())


def test_threads_that_pass_their_inputs_can_share_one_net():
    net = make_net(TEXT)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda image: net.forward(data=image)["out"], IMAGES))
    np.testing.assert_array_equal(results, expected())


def test_a_second_thread_that_relies_on_the_blobs_is_refused():
    net, errors = make_net(TEXT), []

    def intrude(index):
        with ThreadPoolExecutor(1) as pool:
            errors.append(pool.submit(net.forward).exception())

    net.before_forward(intrude)
    net.forward()
    assert isinstance(errors[0], UsageError)
    assert "another thread" in str(errors[0])


def in_another_thread(action):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(action).result()


def test_a_thread_whose_input_another_has_replaced_is_refused():
    net = make_net(TEXT)

    def serve(image):
        net.blobs["data"].data[...] = image
        return net.forward()["out"]

    net.blobs["data"].data[...] = IMAGES[0]
    in_another_thread(lambda: serve(IMAGES[1]))
    with pytest.raises(UsageError, match="mixed up"):
        net.forward()
    np.testing.assert_array_equal(serve(IMAGES[0]), expected()[0])


def test_threads_that_take_turns_may_read_the_shape_fill_the_input_and_keep_views():
    net, results = make_net(TEXT), []
    net.blobs["data"].data[...] = IMAGES[0]
    in_another_thread(lambda: net.blobs["data"].data.shape)
    results.append(net.forward()["out"].copy())

    in_another_thread(lambda: np.copyto(net.blobs["data"].data, IMAGES[1]))
    results.append(net.forward()["out"].copy())

    view = net.blobs["data"].data
    in_another_thread(lambda: net.forward(data=IMAGES[3]))
    view[...] = IMAGES[2]
    results.append(net.forward()["out"])
    np.testing.assert_array_equal(results, expected()[:3])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.posix("fork")
def test_a_forked_child_runs_the_parents_net():
    net, context = make_net(TEXT), multiprocessing.get_context("fork")
    net.forward()
    queue = context.Queue()
    child = context.Process(target=lambda: queue.put(net.forward(data=IMAGES[1])["out"].copy()))
    child.start()
    np.testing.assert_array_equal(queue.get(timeout=60), expected()[1])
    child.join()


def test_memory_stays_flat_while_sizes_change():
    net, rng = make_net(TEXT), np.random.default_rng(0)

    def traced_after(calls):
        for _ in range(calls):
            net.blobs["data"].reshape(1, 3, *rng.integers(3, 25, size=2))
            net.forward()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        warm = traced_after(200)
        assert traced_after(1000) - warm < 50_000  # A leak of 50 bytes a call would show.
    finally:
        tracemalloc.stop()


def test_deleting_a_net_frees_its_memory_without_the_collector():
    gc.disable()
    try:
        net = make_net(TEXT)
        net.forward()
        blobs = [*net.blobs.values(), *(blob for each in net.layers for blob in each.blobs)]
        storages = [weakref.ref(blob.data_storage) for blob in blobs]
        del net, blobs
        assert [storage() for storage in storages] == [None] * len(storages)
    finally:
        gc.enable()
