import caffelite
from caffelite.core import context
from caffelite.core.randomness import RandomStream


def test_seeding_starts_every_stream_again():
    caffelite.set_random_seed(5)
    stream = RandomStream()
    keys = [stream.next_key() for _ in range(3)]
    caffelite.set_random_seed(5)
    assert [stream.next_key() for _ in range(3)] == keys
    caffelite.set_random_seed(5)
    assert RandomStream().next_key() == keys[0]


def test_keys_differ_by_seed_layer_rank_and_pass(monkeypatch):
    keys = []
    for seed in (0, 1):
        for rank in (0, 1):
            monkeypatch.setattr(context, "rank", rank)
            caffelite.set_random_seed(seed)
            keys += [s.next_key() for s in (RandomStream(), RandomStream()) for _ in range(2)]
    assert len(set(keys)) == 16


def test_a_position_carries_a_stream_into_another_process():
    stream = RandomStream()
    stream.next_key()
    position, draw = stream.position, stream.next_generator().random()
    caffelite.set_random_seed(99)
    resumed = RandomStream()
    resumed.position = position
    assert resumed.next_generator().random() == draw
