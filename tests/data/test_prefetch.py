import gc
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from caffelite.data import prefetch
from caffelite.data.order import Deal
from caffelite.errors import DataError, FileError
from tests.data.helpers import (
    BACKENDS,
    KINDS,
    assert_same,
    feed,
    in_forked_child,
    labels,
    make_net,
    numbered,
    random_net,
    take,
    write_database,
    write_source,
)


def prefetch_threads():
    return {thread for thread in threading.enumerate() if thread.name == "caffelite-prefetch"}


class Recorder:
    """A source that tells when each batch is built."""

    def __init__(self):
        self.built = threading.Semaphore(0)
        self.calls = []

    def batch(self, deal):
        self.calls.append((deal.position, threading.current_thread() is threading.main_thread()))
        self.built.release()
        return [deal.position]


def test_slow_sources_get_a_thread_that_works_ahead(monkeypatch):
    monkeypatch.setattr(prefetch, "SLOW_BATCH_SECONDS", 0)
    source = Recorder()
    prefetcher = prefetch.Prefetcher(source, depth=2)
    assert [prefetcher.batch(Deal(position, 1)) for position in range(4)] == [[0], [1], [2], [3]]
    assert all(source.built.acquire(timeout=60) for _ in range(6))
    assert source.calls == [(position, position < 3) for position in range(6)]


@pytest.mark.parametrize(("slow_seconds", "depth"), [(3600, 4), (0, 0)])
def test_quick_sources_and_a_depth_of_zero_get_no_thread(slow_seconds, depth, monkeypatch):
    monkeypatch.setattr(prefetch, "SLOW_BATCH_SECONDS", slow_seconds)
    source = Recorder()
    prefetcher = prefetch.Prefetcher(source, depth)
    for position in range(9):
        prefetcher.batch(Deal(position, 1))
    assert source.calls == [(position, True) for position in range(9)]


def test_parallel_decoding_keeps_the_order_and_raises_the_first_fault():
    assert prefetch.decode_all(int, "31415926", threads=3) == [3, 1, 4, 1, 5, 9, 2, 6]
    with pytest.raises(ValueError, match="'a'"):
        prefetch.decode_all(int, "12a4b", threads=3)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_error_comes_at_its_own_batch_and_the_next_one_follows(backend, both_ways):
    write_database([*numbered(5), b"\xff\xff", *numbered(8)[6:]], backend)
    net = make_net(backend, 2)
    for _ in range(2):
        assert labels(net, 2) == [0, 1, 2, 3]
        with pytest.raises(DataError, match=r'"feed".*"00000005" of "db"'):
            net.forward()
        assert labels(net) == [6, 7]


def test_an_image_that_goes_missing_is_named_with_its_line(both_ways):
    write_source("images", 3)
    os.remove("1.png")
    net = make_net("images", 1)
    assert labels(net) == [0]
    with pytest.raises(FileError, match=r'1\.png.*line 2 of "list\.txt"'):
        net.forward()
    assert labels(net) == [2]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.posix("/dev/fd")
def test_dropping_the_net_ends_its_thread_and_closes_its_files(backend, both_ways):
    write_database([*numbered(2), b"\xff", b"\xff"], backend)  # One error is never collected.
    gc.collect()
    before = prefetch_threads(), set(os.listdir("/dev/fd"))
    gc.disable()  # So a reference cycle would show.
    try:
        net = make_net(backend, 1)
        assert labels(net, 2) == [0, 1]
        with pytest.raises(DataError):
            net.forward()
        del net
        assert (prefetch_threads(), set(os.listdir("/dev/fd"))) == before
    finally:
        gc.enable()
    assert os.listdir(tempfile.gettempdir()) == []


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_interpreter_exits_with_a_net_at_work(backend):
    write_source(backend, 5)
    script = f"""if True:
        import caffelite, caffelite.data.prefetch
        caffelite.data.prefetch.SLOW_BATCHES_TO_START = 0
        net = caffelite.Net({feed(backend, 2000)!r}, caffelite.TRAIN)
        net.forward()"""
    paths = os.pathsep.join(map(os.path.abspath, sys.path))
    environment = {**os.environ, "TMPDIR": tempfile.gettempdir(), "PYTHONPATH": paths}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=environment, capture_output=True, timeout=120, check=False)
    assert (done.returncode, done.stderr) == (0, b"")
    assert os.listdir(tempfile.gettempdir()) == []


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.posix("fork")
def test_parent_and_forked_child_both_carry_on(kind, both_ways):
    write_source(kind, 11)
    expected = [array[4:] for array in take(random_net(kind, 4), 8)]
    nets = [random_net(kind, 4)]
    take(nets[0])

    def carry_on():
        assert_same(take(nets.pop(), 7), expected)
        assert labels(make_net(kind, 2)) == [0, 1]

    in_forked_child(carry_on)
    carry_on()


@pytest.mark.parametrize("kind", KINDS)
def test_a_later_change_of_directory_is_harmless(kind, both_ways):
    write_source(kind, 6)
    net = make_net(kind, 3)
    Path("elsewhere").mkdir()
    os.chdir("elsewhere")
    assert labels(net, 4) == [0, 1, 2, 3, 4, 5] * 2
