"""Running layer by layer, and looking at weights between passes, cause no needless work."""

import copy
import gc
import pickle

import numpy as np
import pytest

from caffelite.core.storage import Storage
from tests.net.patterns import IN_PLACE, RESIDUAL, reference
from tests.net.plans import hidden
from tests.net.prototxt import assert_same_values, make_net


def calls_of(monkeypatch, method):
    calls, real = [], getattr(Storage, method)
    monkeypatch.setattr(Storage, method, lambda *args: calls.append(args) or real(*args))
    return calls


def look_at_weights(net):
    return [blob.data.shape for blobs in net.params.values() for blob in blobs]


def versions(net):
    return [blob.data_storage.version() for blobs in net.params.values() for blob in blobs]


def test_layer_by_layer_converts_only_what_the_script_reads(monkeypatch):
    net, expected = make_net(RESIDUAL), reference(RESIDUAL)
    net.forward()
    swaps = calls_of(monkeypatch, "_swap")
    for name in net.layer_dict:
        results = net.forward(start=name, end=name)
    ((top, values),) = results.items()
    assert [call[0] for call in swaps] == [net.blobs[k].data_storage for k in ("data", top)]
    assert_same_values(values, expected[top])


@pytest.mark.parametrize(
    "take",
    [
        lambda r: r["x"],
        lambda r: r.get("x"),
        lambda r: r.pop("x"),
        lambda r: r.popitem()[1],
        lambda r: r.setdefault("x"),
        lambda r: next(iter(r.values())),
        lambda r: dict(r.items())["x"],
        lambda r: dict(r)["x"],
        lambda r: {**r}["x"],
        lambda r: (lambda x: x)(**r),
        lambda r: r.copy()["x"],
        lambda r: (r | {})["x"],
        lambda r: ({} | r)["x"],
        lambda r: r.update(y=1) or r["x"],
        lambda r: copy.copy(r)["x"],
        lambda r: copy.deepcopy(r)["x"],
        lambda r: pickle.loads(pickle.dumps(r))["x"],
        lambda r: eval(repr(r), {"array": lambda values, **_: np.array(values), "float32": 0})["x"],
    ],
)
def test_the_results_of_a_partial_pass_serve_as_any_dict(take):
    net = make_net(IN_PLACE)
    results = net.forward(end=[k for k, tops in net.top_names.items() if tops == ["x"]][-1])
    assert isinstance(results, dict)
    assert (len(results), "x" in results) == (1, True)
    assert net.blobs["x"].data_storage.is_only_channels_last
    with np.printoptions(threshold=10**6):
        assert_same_values(take(results), reference(IN_PLACE)["x"])


def test_a_result_that_is_read_late_is_the_live_view_that_it_would_have_been():
    net, twin = make_net(RESIDUAL), make_net(RESIDUAL)
    end = next(k for k, tops in net.top_names.items() if tops == ["x"])
    late, at_once = net.forward(end=end), twin.forward(end=end)["x"]
    for each in net, twin:
        each.blobs["data"].data[...] *= 2
        each.forward()
        each.blobs["data"].reshape(5, *each.blobs["data"].shape[1:])
        each.forward()
    assert at_once.any()
    np.testing.assert_array_equal(late["x"], at_once)


def test_results_that_are_dropped_let_their_blobs_be_hidden():
    net = make_net(RESIDUAL)
    for name in net.layer_dict:
        net.forward(start=name, end=name)
    assert "x" in hidden(net)


def test_looking_at_weights_soon_costs_no_packing_and_no_copy(monkeypatch):
    net = make_net(RESIDUAL)
    for _ in range(3):
        look_at_weights(net)
        net.forward()
    before, copies = versions(net), calls_of(monkeypatch, "_duplicate")
    look_at_weights(net)
    net.forward()
    assert (versions(net), copies) == (before, [])


def test_a_write_among_many_looks_is_noticed_and_hidden_blobs_keep_their_values():
    net, twin = make_net(RESIDUAL), make_net(RESIDUAL)
    for _ in range(3):
        look_at_weights(net)
        net.forward()
    for each in net, twin:
        for blobs in each.params.values():
            blobs[0].data.flat[0] += 1
    assert_same_values(net.blobs["x"].data, reference(RESIDUAL)["x"])
    np.testing.assert_equal(net.forward(blobs=["x"]), twin.forward(blobs=["x"]))


def test_the_copies_of_weights_go_when_the_looks_end():
    def storages():
        gc.collect()
        return sum(type(each) is Storage for each in gc.get_objects())

    net = make_net(RESIDUAL)
    net.forward()
    before = storages()
    for _ in range(3):
        look_at_weights(net)
        net.forward()
    assert storages() > before
    net.forward()
    assert storages() == before
