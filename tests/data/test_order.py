"""A batch depends on its position and the seed, and on nothing else."""

import numpy as np
import pytest

import caffelite
from caffelite.core import context
from caffelite.data import prefetch
from caffelite.errors import FileError
from tests.data.helpers import (
    BACKENDS,
    KINDS,
    assert_same,
    labels,
    make_net,
    picture,
    random_net,
    take,
    write_source,
)

every_kind = pytest.mark.parametrize("kind", KINDS)


@every_kind
@pytest.mark.parametrize("batch", [1, 3, 7, 16])
def test_records_come_in_order_and_wrap_in_mid_batch(kind, batch, both_ways):
    write_source(kind, 7)
    expected = np.arange(8 * batch) % 7
    data, numbers = take(make_net(kind, batch), 8)
    np.testing.assert_array_equal(numbers, expected)
    np.testing.assert_array_equal(data, [picture(number) for number in expected])


@every_kind
def test_each_shuffled_epoch_has_every_record_once_in_a_new_order(kind):
    write_source(kind, 20)
    data, numbers = take(make_net(kind, 6, shuffle=True), 10)
    epochs = numbers.reshape(3, 20)
    np.testing.assert_array_equal(np.sort(epochs), [range(20)] * 3)
    assert len({tuple(epoch) for epoch in (*epochs, range(20))}) == 4
    np.testing.assert_array_equal(data, [picture(int(number)) for number in numbers])


@pytest.mark.parametrize("kind", [*BACKENDS, "images"])
def test_rand_skip_starts_anywhere_below_its_value(kind):
    write_source(kind, 9)
    runs = {tuple(labels(make_net(kind, 2, "rand_skip: 3", seed=seed), 2)) for seed in range(12)}
    assert runs == {(0, 1, 2, 3), (1, 2, 3, 4), (2, 3, 4, 5)}


@every_kind
def test_prefetching_changes_nothing_but_the_seed_does(kind, monkeypatch):
    write_source(kind, 11)
    expected = take(random_net(kind, 4), 7)
    assert labels(random_net(kind, 4, seed=2), 7) != expected[1].tolist()
    monkeypatch.setattr(prefetch, "SLOW_BATCH_SECONDS", 0)  # The thread takes over in mid-run.
    assert_same(take(random_net(kind, 4), 7), expected)


@every_kind
def test_a_late_seed_rules_what_follows_and_keeps_the_position(kind, both_ways):
    write_source(kind, 11)
    net = random_net(kind, 4, seed=5)
    take(net, 2)
    caffelite.set_random_seed(1)
    continued = take(net, 3)
    assert_same(continued, [array[8:] for array in take(random_net(kind, 4, seed=1), 5)])


@every_kind
@pytest.mark.parametrize("shuffle", [False, True])
def test_resuming_continues_after_what_was_consumed(kind, shuffle, both_ways):
    write_source(kind, 11)
    net = random_net(kind, 4, shuffle=shuffle)
    take(net, 7)
    state, stream = net.layers[0].snapshot_state(), net.layers[0].random_stream.position
    expected = take(net, 4)

    for resumed in (net, random_net(kind, 4, shuffle=shuffle, seed=99)):
        resumed.layers[0].random_stream.position = stream
        resumed.layers[0].restore_state(state)
        assert_same(take(resumed, 4), expected)


@every_kind
def test_resuming_far_into_a_run_with_another_batch_size(kind):
    write_source(kind, 10)
    net = make_net(kind, 3)
    net.layers[0].restore_state({"position": np.array(10**15 + 8)})
    assert labels(net) == [8, 9, 0]


@pytest.mark.parametrize("position", [-1, 0.5, [1, 2], 2**63 - 1])
def test_damaged_position(position):
    write_source("lmdb", 2)
    with pytest.raises(FileError, match="damaged"):
        make_net("lmdb", 1).layers[0].restore_state({"position": np.array(position)})


@every_kind
@pytest.mark.parametrize("shuffle", [False, True])
def test_three_ranks_see_what_one_process_sees_crops_included(kind, shuffle, monkeypatch):
    write_source(kind, 11)
    whole = take(random_net(kind, 6, shuffle=shuffle), 5)
    monkeypatch.setattr(context, "rank_count", 3)
    for rank in range(3):
        monkeypatch.setattr(context, "rank", rank)
        share = take(random_net(kind, 2, shuffle=shuffle), 5)
        assert_same(share, [array[rank::3] for array in whole])
        assert labels(make_net(kind, 2, phase=caffelite.TEST), 2) == [0, 1, 2, 3]
