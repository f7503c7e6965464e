"""Plan: a net's nodes as regions, which are compiled, and chains, which run eagerly."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence

from caffelite.core import context
from caffelite.core import storage as storage_module
from caffelite.core.blob import Blob
from caffelite.core.kernel import kernels_of
from caffelite.errors import LimitError
from caffelite.narrow.precision import Precision
from caffelite.net.chain import Chain, may_follow
from caffelite.net.node import Node
from caffelite.net.region import Region, can_compile


class Plan:
    def __init__(
        self, nodes: Sequence[Node], outputs: Collection[Blob], precision: Precision | None = None
    ) -> None:
        self._nodes, self._precision = nodes, precision
        self._last_use = {blob: index for index, node in enumerate(nodes) for blob in node.bottom}
        self._last_use.update(dict.fromkeys(outputs, len(nodes)))
        self._chain_ends = list(range(1, len(nodes) + 1))  # Where a chain from each node must stop.
        for index in reversed(range(len(nodes) - 1)):
            if may_follow(nodes[index], nodes[index + 1]):
                self._chain_ends[index] = self._chain_ends[index + 1]
        self._chains: dict[tuple[int, int], Chain] = {}
        self._compilable = [node for node in nodes if can_compile(node)]
        self.leased: set[Node] | None = None  # Those whose parameters a script holds.
        self._leases_checked_at: object = None
        self._regions: dict[int, Region] = {}  # By the index of the first node.

    def forward(self, span: range, keep: Collection[Blob] = ()) -> list[Chain]:
        """Run the nodes with these indices. Returns the chains that ran."""
        chains = []
        try:
            for part in self.parts(span):
                if isinstance(part, Chain):
                    part.forward()
                    chains.append(part)
                elif part.forward(keep):
                    self._unbind(part)
        except LimitError:
            self._chains.clear()  # Memory may have run out, and their steps hold the large buffers.
            raise
        return chains

    def forward_one(self, index: int) -> None:
        chain = self._chains.get((index, index + 1))
        if chain is None or chain.settled_at != context.now:
            chain = self._chain(index, index + 1)
        chain.forward()

    def parts(self, span: range) -> Iterator[Region | Chain]:
        """Each is reshaped when it is reached, since its shapes may depend on earlier values.

        Only a whole pass is compiled: a partial one has to leave the other blobs as they are.
        """
        is_whole = len(span) == len(self._nodes) and context.mode.optimize
        regions, index = self.regions() if is_whole else {}, span.start
        while index < span.stop:
            region = regions.get(index)
            part = region if region and not region.declines() else self._chain(index, span.stop)
            yield part
            index += len(part.nodes)

    def _chain(self, start: int, stop: int) -> Chain:
        stop = min(stop, self._chain_ends[start])
        chain = self._chains.get((start, stop))
        if not (chain and chain.is_current()) or self._nodes[start].layer.shapes_depend_on_values:
            chain = self._chains[start, stop] = Chain(self._nodes[start:stop])
        return chain

    def release_spare_pages(self) -> None:
        for region in self._regions.values():
            region.release_spare_pages()

    def _unbind(self, region: Region) -> None:
        """Eager steps would keep the buffers of blobs that are hidden again."""
        nodes = set(region.nodes)
        self._chains = {key: c for key, c in self._chains.items() if nodes.isdisjoint(c.nodes)}
        for node in region.nodes:
            node.invalidate()

    def regions(self) -> dict[int, Region]:
        """A layer whose parameter a script holds runs eagerly: a replay could not undo an edit."""
        now = context.now, storage_module.latest_watched_version
        # Taking a lease changes `now`, but nothing tells us when one ends, so those are polled.
        if self.leased or now != self._leases_checked_at:
            leased = {
                node
                for node in self._compilable
                for blob in node.layer.blobs
                if not blob.data_storage.watch()
            }
            if leased != self.leased:
                self._regions = dict(self._find_regions(set(self._compilable) - leased))
            self.leased, self._leases_checked_at = leased, now
        return self._regions

    def _find_regions(self, eligible: set[Node]) -> Iterator[tuple[int, Region]]:
        for node, follower in itertools.pairwise(self._nodes):
            if node not in eligible and kernels_of(node.layer) and may_follow(node, follower):
                eligible.discard(follower)  # It is better off in that node's chain.
        runs = itertools.groupby(enumerate(self._nodes), lambda item: item[1] in eligible)
        for run in (list(run) for is_eligible, run in runs if is_eligible):
            (start, _), (last, _), nodes = run[0], run[-1], [node for _, node in run]
            tops = [blob for node in nodes for blob in node.top]
            needed = {blob for blob in tops if self._last_use.get(blob, last) > last}
            computed = (b for node in nodes if not node.layer.shares_bottom_data for b in node.top)
            # In float32 and with nothing to hide, a chain is as good.
            if self._precision or not needed.issuperset(computed):
                region = self._regions.get(start)
                if region is None or len(region.nodes) != len(nodes):
                    region = Region(nodes, needed, self._precision)
                yield start, region
