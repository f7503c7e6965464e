"""The rules by which layers join a group that runs as one kernel. No script may be able to tell."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from caffelite.core import context
from caffelite.core.blob import Blob
from caffelite.core.epilogue import NO_EPILOGUE, ChannelRange, Epilogue
from caffelite.core.kernel import Site, choose
from caffelite.core.storage import Storage
from caffelite.net.node import Node

_MAX_DEFERRED = 8  # Per epilogue. Each recipe calls the one before it.
_MAX_SERIES = 3  # Chains that a layer is shown at once.


@dataclass
class Chain:
    """Consecutive nodes, each feeding the next. The first does the work of all."""

    nodes: list[Node]
    epilogue: Epilogue = NO_EPILOGUE
    deferred: list[Blob] = field(default_factory=list)  # Tops that are never stored.
    written: frozenset[int] = frozenset()  # Bottoms that their producers write into the top.
    series: list[Site[Any]] = field(default_factory=list)  # If it is made of several chains.
    stand_ins: dict[Blob, Blob] = field(default_factory=dict)  # A net's input, and its copy.

    @classmethod
    def of_series(cls, chains: list[Chain]) -> Chain:
        between = [chain.top for chain in chains[:-1]]
        return cls(
            [node for chain in chains for node in chain.nodes],
            deferred=[*(blob for chain in chains for blob in chain.deferred), *between],
            series=[chain.link for chain in chains],
            stand_ins=chains[0].stand_ins,
        )

    @property
    def is_fused(self) -> bool:
        return bool(self.epilogue or self.written or self.series)

    @property
    def link(self) -> Site[Any]:
        return Site(self.nodes[0].layer, self.nodes[0].bottom, [self.top], self.epilogue)

    @property
    def top(self) -> Blob:
        return self.nodes[-1].top[0]

    def writers_of(self, blob: Blob) -> list[Node]:
        return [node for node in self.nodes if node.top[0] is blob]

    def sources_of(self, blob: Blob) -> tuple[list[Storage], list[Storage]]:
        """The activations and the parameters that a blob is computed from."""
        writers = self.writers_of(blob)
        bottoms = [self.stand_ins.get(b, b) for n in writers for b in n.bottom if b is not blob]
        params = [param for node in writers for param in node.layer.blobs]
        return [b.data_storage for b in bottoms], [param.data_storage for param in params]


def _feeds(chain: Chain, following: Chain) -> bool:
    """Whether the two would make links of a series."""
    heads = chain.nodes[0], following.nodes[0]
    return (
        all(len(head.bottom) == len(head.top) == 1 and head.is_plain for head in heads)
        and heads[1].bottom[0] is chain.top
        and not chain.epilogue.into
    )


class ScriptInterest:
    """Remembers which Storages a plan asked about, so as to notice when an answer changes."""

    def __init__(self) -> None:
        self._activations: list[Storage] = []
        self._params: list[Storage] = []

    def touches(self, activations: list[Storage], params: list[Storage]) -> bool:
        self._activations += activations
        self._params += params
        return any(s.inspected or s.leased for s in activations) or any(s.leased for s in params)

    def answers(self) -> tuple[list[Storage], list[Storage]]:
        """The Storages that bar deferral for good, and those that do while a lease lives."""
        inspected = [s for s in self._activations if s.inspected]
        leased = [s for s in (*self._activations, *self._params) if s.leased]
        return inspected, leased


class Fuser:
    """Groups the nodes with indices in `span`, whose shapes are current.

    `inputs` holds the memory that scripts fill between passes; None forbids all deferral.
    """

    def __init__(self, nodes: list[Node], span: range, inputs: set[Storage] | None) -> None:
        self.interest = ScriptInterest()
        self._nodes, self._span, self._inputs = nodes, span, inputs
        self._written: dict[int, set[int]] = defaultdict(set)
        self._uncopied = set(inputs or ()) if context.mode.device is None else set()

    def chains(self) -> list[Chain]:
        singles, chains = self._single_chains(), []
        start = 0
        while start < len(singles):
            series = self._series(singles[start : start + _MAX_SERIES])
            chains.append(Chain.of_series(series) if len(series) > 1 else series[0])
            start += len(series)
        return chains

    def _series(self, chains: list[Chain]) -> list[Chain]:
        """The first chain, and those after it whose work its layer takes on too."""
        count = 1
        while count < len(chains) and _feeds(chains[count - 1], chains[count]):
            count += 1
        if count > 1:
            first, *others = (chain.link for chain in chains[:count])
            count = count if choose(replace(first, following=tuple(others))) else 1
        may_defer = all(self._may_defer(a, b.nodes[0]) for a, b in pairwise(chains[:count]))
        return chains[: count if may_defer else 1]

    def _single_chains(self) -> list[Chain]:
        chains: list[Chain] = []
        index = self._span.start
        while index in self._span:
            chain = Chain([self._nodes[index]], written=frozenset(self._written[index]))
            index += 1
            while self._absorb_reader(chain, index):
                index += 1
            chains.append(chain)
        return chains

    def _absorb_reader(self, chain: Chain, next_index: int) -> bool:
        """Give the chain its reader's work; return whether the chain has grown by that node."""
        last = chain.nodes[-1]
        if len(last.top) != 1 or 0 not in last.readers or not last.is_plain:
            return False
        index, position = last.readers[0]
        reader = self._nodes[index]
        if index not in self._span or len(reader.top) != 1 or not reader.is_plain:
            return False
        stage = reader.layer.as_stage(reader.bottom, reader.top, position)
        epilogue = stage and chain.epilogue.then(stage)
        if not epilogue:
            return False
        if isinstance(stage, ChannelRange):  # Its owner runs later, and copies what is missing.
            if not reader.in_place and self._try(chain, reader, epilogue, chain.top):
                self._written[index].add(position)
            return False
        if index != next_index or not self._try(chain, reader, epilogue, reader.top[0]):
            return False
        chain.nodes.append(reader)
        return True

    def _try(self, chain: Chain, reader: Node, epilogue: Epilogue, top: Blob) -> bool:
        head = chain.nodes[0]
        if not choose(Site(head.layer, head.bottom, [top], epilogue)):
            return False
        if reader.top[0] is not chain.top:  # In place hides nothing, and may always fuse.
            if not self._may_defer(chain, reader):
                return False
            chain.deferred.append(chain.top)
        chain.epilogue = epilogue
        return True

    def _may_defer(self, chain: Chain, reader: Node) -> bool:
        if self._inputs is None or any(
            n.needs_backward or not n.layer.is_pure for n in (*chain.nodes, reader)
        ):
            return False
        if len(chain.deferred) == _MAX_DEFERRED:
            return False
        if chain.nodes[0].in_place or reader.in_place:  # A source of the recipe would be lost.
            return False
        self._copy_input(chain)
        activations, params = chain.sources_of(chain.top)
        if not self._inputs.isdisjoint(activations):
            return False
        return not self.interest.touches([chain.top.data_storage, *activations], params)

    def _copy_input(self, chain: Chain) -> None:
        """A script overwrites an input before the next pass, so recipes start from a copy of it.

        On a CPU that takes the place of the input's change of layout. Only one chain gets a copy.
        """
        head = chain.nodes[0]
        if len(head.bottom) == 1 and head.bottom[0].data_storage in self._uncopied:
            self._uncopied.remove(head.bottom[0].data_storage)
            chain.stand_ins = {head.bottom[0]: head.input_copy}
