"""Memory that a solver's net saves, since its passes come in a known order.

In a residual block, some blobs are of no more use once the sum, or its gradient, has been taken.
These take turns in a few rooms, and are computed again if a script asks for them. And filters that
change after every pass are packed into one workspace, just before they are used.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from caffelite.core import context
from caffelite.core.blob import Blob
from caffelite.core.buffers import Workspace
from caffelite.core.kernel import Site, leaves_recipes
from caffelite.core.storage import Room, Storage
from caffelite.net.chain import Chain, may_follow
from caffelite.net.node import Node

LEAST_BYTES = 2**18  # Smaller blobs keep their own memory.
_MOST_OTHER_PASSES = 1  # `solve` ends with one.


class _Stay(NamedTuple):
    """When a Storage is in use. Time counts the layers forward, and then on through backward."""

    blob: Blob
    is_diff: bool
    storage: Storage
    first: int
    last: int

    @property
    def is_current(self) -> bool:
        return self.storage is (self.blob.diff_storage if self.is_diff else self.blob.data_storage)


class TrainingMemory:
    """Rooms keep any order of passes right. But another order costs copies, so it ends this."""

    def __init__(self, nodes: Sequence[Node], progress: context.Progress) -> None:
        self._nodes, self._progress = nodes, progress
        self._stays: list[_Stay] | None = None
        self._rooms: list[Room] = []
        self._other_passes = 0
        self._has_ended = False

    def before_training_pass(self, *, is_observed: bool, weights_change: bool) -> None:
        """A whole forward and backward pass follow, which overwrite all that is in the rooms."""
        is_plain = context.mode.optimize and context.mode.device is None and not is_observed
        if not is_plain or any(room.has_cost_a_copy for room in self._rooms):
            self._end()
        elif not self._has_ended:
            if self._stays is None and weights_change and not _shares_weights(self._nodes):
                self._set_workspace(Workspace())
            if self._stays is None or not all(stay.is_current for stay in self._stays):
                self._move_in()
            for stay in self._stays or ():
                if stay.is_diff:  # Or the forward pass would copy aside what its recipe needs.
                    stay.storage.fill_zero()

    def before_other_pass(self) -> None:
        if self._stays is not None:
            self._other_passes += 1
            if self._other_passes > _MOST_OTHER_PASSES:
                self._end()

    def _move_in(self) -> None:
        self._move_out()
        groups = _in_turns(list(_find_stays(self._nodes)))
        self._stays = [stay for group in groups for stay in group]
        self._rooms = [Room(max(stay.storage.capacity for stay in group)) for group in groups]
        for room, group in zip(self._rooms, groups, strict=True):
            for stay in group:
                stay.blob.unbind()
                stay.storage.fill_zero()
                stay.storage.move_to(room)

    def _move_out(self) -> None:
        for stay in self._stays or ():
            stay.blob.unbind()
            stay.storage.move_to(None)
        self._stays, self._rooms = None, []

    def _end(self) -> None:
        self._has_ended = True
        self._move_out()
        if self._progress.workspace is not None:
            self._set_workspace(None)

    def _set_workspace(self, workspace: Workspace | None) -> None:
        self._progress.workspace = workspace
        for node in self._nodes:
            for blob in node.layer.blobs if node.needs_backward else ():
                blob.unbind()
                blob.data_storage.derived.clear()


def _shares_weights(nodes: Sequence[Node]) -> bool:
    """Then one packing serves several layers."""
    storages = [blob.data_storage for node in nodes for blob in node.layer.blobs]
    return len(set(storages)) < len(storages)


def _find_stays(nodes: Sequence[Node]) -> Iterator[_Stay]:
    writers: dict[Blob, list[int]] = defaultdict(list)
    for index, node in enumerate(nodes):
        for blob in node.top:
            writers[blob].append(index)
    users = Counter(each for blob in writers for each in (blob.data_storage, blob.diff_storage))
    end = 2 * len(nodes)
    for index, node in enumerate(nodes):
        if node.in_place or not _is_trained(node):
            continue
        if not leaves_recipes(Site(node.layer, node.bottom, node.top)):
            continue
        for blob, wanted in zip(node.bottom, node.propagate_down, strict=True):
            first, *later = writers[blob]
            if not (wanted and _is_trained(nodes[first]) and nodes[first].layer.is_pure):
                continue
            if later and not _is_one_repeatable_chain(nodes, later):
                continue
            stays = [_Stay(blob, True, blob.diff_storage, end - index, end - first)]
            if later:
                stays.append(_Stay(blob, False, blob.data_storage, first, index))
            if all(users[s.storage] == 1 and s.storage.nbytes >= LEAST_BYTES for s in stays):
                yield from stays


def _is_trained(node: Node) -> bool:
    return node.needs_backward and node.is_plain and any(node.propagate_down)


def _is_one_repeatable_chain(nodes: Sequence[Node], indices: list[int]) -> bool:
    run = list(nodes[indices[0] : indices[-1] + 1])
    if len(run) > len(indices) or not all(_is_trained(n) and len(n.bottom) == 1 for n in run):
        return False
    if len(run) < 2 or not all(may_follow(*pair) for pair in pairwise(run)):
        return False
    chain = Chain(run)
    return chain.nodes == run and chain.leaves_recipes


def _in_turns(stays: list[_Stay]) -> list[list[_Stay]]:
    """As few groups as can be, in which no stays overlap. One stay alone would save nothing."""
    groups: list[list[_Stay]] = []
    for stay in sorted(stays, key=lambda each: each.first):
        if free := next((group for group in groups if group[-1].last < stay.first), None):
            free.append(stay)
        else:
            groups.append([stay])
    return [group for group in groups if len(group) > 1]
