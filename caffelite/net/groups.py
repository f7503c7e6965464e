"""Groups: the units in which a plan runs its nodes."""

from __future__ import annotations

from dataclasses import replace

from caffelite.core.blob import Blob
from caffelite.core.joined_step import JoinedStep
from caffelite.core.kernel import Site, bind_forward, bind_fused_backward
from caffelite.core.step import Step
from caffelite.core.storage import Storage
from caffelite.net.fusion import Chain
from caffelite.net.node import Node
from caffelite.net.recipe import Recipe


class Group:
    """One node, run as it would be alone."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes, self.head = nodes, nodes[0]
        self.recipes: list[tuple[Storage, Recipe]] = []

    @property
    def forward_step(self) -> Step | None:
        return self.head.forward_step

    @property
    def kernels(self) -> tuple[str, str]:
        """The names of the forward and backward kernels, once they have run."""
        return self.forward_step.kernel if self.forward_step else "", self._backward_kernel()

    def _backward_kernel(self) -> str:
        return self.head.backward_kernel

    def forward(self) -> None:
        self.head.forward()

    def backward(self) -> None:
        for node in reversed(self.nodes):
            if node.needs_backward:
                node.backward()


class FusedGroup(Group):
    """Several layers' work in one step."""

    def __init__(self, chain: Chain) -> None:
        super().__init__(chain.nodes)
        self._chain = chain
        self._forward: Step | None = None
        self._backward: Step | None = None
        self._backward_is_bound = False
        self._stand_ins = chain.stand_ins if chain.deferred else {}
        for blob, stand_in in self._stand_ins.items():
            stand_in.reshape_like(blob)
        for blob in chain.deferred:
            for sources in chain.sources_of(blob):
                blob.data_storage.depend_on(sources)
            recipe = Recipe(chain.writers_of(blob), self._stand_ins)
            self.recipes.append((blob.data_storage, recipe))

    @property
    def forward_step(self) -> Step | None:
        return self._forward

    def _backward_kernel(self) -> str:
        return self._backward.kernel if self._backward else self.head.backward_kernel

    def forward(self) -> None:
        if self._forward is None:
            self._forward = self._bind_forward()
        self._forward()
        for storage, recipe in self.recipes:
            storage.defer(recipe)

    def _bind_forward(self) -> Step:
        step = self._bind_kernel([self._stand_ins.get(blob, blob) for blob in self.head.bottom])
        for blob, stand_in in self._stand_ins.items():
            step.fill_first(stand_in, blob)
        return step

    def _bind_kernel(self, bottom: list[Blob]) -> Step:
        layer, chain = self.head.layer, self._chain
        if chain.series:
            first, *others = chain.series
            return bind_forward(replace(first, bottom=bottom, following=tuple(others)))
        return bind_forward(Site(layer, bottom, [chain.top], chain.epilogue, written=chain.written))

    def backward(self) -> None:
        head = self.head
        if not self._backward_is_bound and all(node.needs_backward for node in self.nodes):
            site = Site(head.layer, head.bottom, head.top, self._chain.epilogue)
            self._backward = bind_fused_backward(site, head.propagate_down)
        self._backward_is_bound = True
        if self._backward is None:
            super().backward()
        else:
            self._backward()


class JoinedGroup(Group):
    """The forward passes of consecutive groups, with their kernels run back to back."""

    def __init__(self, first: Group) -> None:
        super().__init__(first.nodes)
        self._step = JoinedStep()

    def take(self, group: Group) -> bool:
        step = group.forward_step
        # In training, filters are packed in every pass, best just before the kernel reads them.
        if step is None or group.head.needs_backward or not group.head.is_plain:
            return False
        if not self._step.take(step):
            return False
        self.recipes += group.recipes
        return True

    def forward(self) -> None:
        self._step()
        for storage, recipe in self.recipes:
            storage.defer(recipe)


def join(groups: list[Group]) -> list[Group]:
    """Fewer groups with the same forward pass as these, which have all run."""
    joined: list[Group] = []
    for group in groups:
        last = joined[-1] if joined else None
        if not (isinstance(last, JoinedGroup) and last.take(group)):
            fresh = JoinedGroup(group)
            joined.append(fresh if fresh.take(group) else group)
    return joined
