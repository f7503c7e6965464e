"""A plan: some consecutive nodes as a list of groups, rebuilt when what it assumed has changed."""

from __future__ import annotations

from caffelite.core import context
from caffelite.core.blob import Blob
from caffelite.core.layer import binding_key
from caffelite.core.storage import Storage
from caffelite.net.fusion import Chain, Fuser, ScriptInterest
from caffelite.net.groups import FusedGroup, Group, join
from caffelite.net.node import Node


class Segment:
    """Nodes whose shapes all follow from what is known before the first of them runs."""

    def __init__(self, nodes: list[Node], span: range, inputs: list[Blob] | None) -> None:
        self.groups: list[Group] = []
        self.deferred: list[Storage] = []
        self._joined: list[Group] | None = None
        self._passes = 0  # With these groups.
        self._all_nodes, self._span, self._inputs = nodes, span, inputs
        self._nodes = nodes[span.start : span.stop]
        self._blobs = list(dict.fromkeys(blob for node in self._nodes for blob in node.blobs))
        self._key: object = None
        self._interest = ScriptInterest()
        self._answers = self._interest.answers()
        self._checked_at: int | None = None

    def forward(self) -> None:
        self.prepare()
        if self._passes == 1:  # Its steps are bound now, and the sizes may be here to stay.
            self._joined = join(self.groups)
        for group in self._joined or self.groups:
            group.head.run(group.forward)
        self._passes += 1

    def prepare(self) -> None:
        """Reshape and regroup, if need be."""
        now = context.now
        if self._checked_at == now:
            return
        if not self.has_current_shapes() or self._answers != self._interest.answers():
            self._key = None
            for node in self._nodes:
                if node.is_stale:
                    node.run(node.reshape)
            self._regroup()
            self._key = binding_key(self._blobs)
        _, leased = self._answers
        self._checked_at = None if leased else now  # The end of a lease does not move the clock.

    def has_current_shapes(self) -> bool:
        return self._checked_at == context.now or self._key == binding_key(self._blobs)

    def _regroup(self) -> None:
        inputs = None if self._inputs is None else {blob.data_storage for blob in self._inputs}
        fuser = Fuser(self._all_nodes, self._span, inputs)
        chains = fuser.chains() if context.mode.optimize else [Chain([n]) for n in self._nodes]
        self.groups = [FusedGroup(c) if c.is_fused else Group(c.nodes) for c in chains]
        self.deferred = [blob.data_storage for chain in chains for blob in chain.deferred]
        self._joined, self._passes = None, 0
        self._interest = fuser.interest
        self._answers = fuser.interest.answers()


class DynamicSegment(Segment):
    """A single node whose shapes may change with every pass."""

    def prepare(self) -> None:
        self._nodes[0].run(self._nodes[0].reshape)
        self.groups, self._passes = [Group(self._nodes)], 0

    def has_current_shapes(self) -> bool:
        return not self._nodes[0].is_stale


class Plan:
    """The forward and backward passes over the nodes with indices in `span`.

    `inputs` are the net's. A plan for a partial pass is given None, and then defers nothing.
    """

    def __init__(self, nodes: list[Node], span: range, inputs: list[Blob] | None) -> None:
        self.segments: list[Segment] = []
        start = span.start
        for index in span:
            if nodes[index].layer.shapes_depend_on_values:
                if start < index:
                    self.segments.append(Segment(nodes, range(start, index), inputs))
                self.segments.append(DynamicSegment(nodes, range(index, index + 1), None))
                start = index + 1
        if start < span.stop:
            self.segments.append(Segment(nodes, range(start, span.stop), inputs))

    def forward(self) -> None:
        self.forget_deferred()
        for segment in self.segments:
            segment.forward()

    def backward(self) -> None:
        """Valid after this plan's own forward, while `has_current_shapes`."""
        for segment in reversed(self.segments):
            for group in reversed(segment.groups):
                group.head.run(group.backward)

    def has_current_shapes(self) -> bool:
        return all(segment.has_current_shapes() for segment in self.segments)

    def forget_deferred(self) -> None:
        for segment in self.segments:
            for storage in segment.deferred:
                storage.forget_recipe()

    def settle_deferred(self) -> None:
        for segment in self.segments:
            for storage in segment.deferred:
                storage.settle()
