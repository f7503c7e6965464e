import gc

import pytest

from cudnn_ctypes._native.resource import Resource


class Owned(Resource):
    def __init__(self, released, address, *needs):
        super().__init__(address, *needs)
        self._release_with(released.append)


def test_a_resource_is_released_once():
    released = []
    with Owned(released, 1) as resource:
        assert released == []
    resource.close()
    del resource
    assert released == [1]


def test_closing_releases_the_dependents_first():
    released = []
    first = Owned(released, 1)
    third = Owned(released, 3, Owned(released, 2, first))
    first.close()
    assert released == [3, 2, 1]
    with pytest.raises(ValueError, match="is closed"):
        Owned(released, 4, third)


def test_even_in_a_garbage_cycle_the_dependents_go_first():
    released = []
    cycle = [Owned(released, 1)]
    cycle += [Owned(released, 2, cycle[0]), cycle]
    del cycle
    gc.collect()
    gc.collect()
    assert released == [2, 1]
