"""Chain: a layer that runs eagerly, with the in-place layers after it that its kernel takes on."""

from __future__ import annotations

from collections.abc import Sequence

from caffelite.core import context
from caffelite.core.epilogue import NO_EPILOGUE, ChannelRange, Epilogue
from caffelite.core.kernel import Site, bind_forward, bind_fused_backward, choose, leaves_recipes
from caffelite.core.layer import binding_key
from caffelite.core.step import Step
from caffelite.errors import run_located
from caffelite.net.node import Node


class Chain:
    """Every blob is stored, since layers that run in place have only one between them."""

    def __init__(self, candidates: Sequence[Node]) -> None:
        """Reshape the first node, and take as many of the others as can be fused with it."""
        head = candidates[0]
        head.update_shapes()
        self.nodes, epilogue = [head], NO_EPILOGUE
        for node in candidates[1:] if context.mode.optimize else ():
            longer = self._extended(epilogue, node)
            if longer is None:
                break
            self.nodes.append(node)
            epilogue = longer
        self._site = Site(head.layer, head.bottom, head.top, epilogue) if epilogue else None
        self._blobs = list(dict.fromkeys(blob for node in self.nodes for blob in node.blobs))
        self._key, self._checked_at = binding_key(self._blobs), context.now
        self.settled_at: int | None = None  # While this is `context.now`, it can run unchecked.
        self._place = head.place
        self._forward: Step | None = None
        self._backward: Step | None = None
        self._backward_is_bound = self._is_idle = False

    def _extended(self, epilogue: Epilogue, node: Node) -> Epilogue | None:
        head = self.nodes[0]
        node.update_shapes()
        stage = node.layer.as_stage(node.bottom, node.top, 0)
        longer = epilogue.then(stage) if stage and not isinstance(stage, ChannelRange) else None
        return (
            longer if longer and choose(Site(head.layer, head.bottom, head.top, longer)) else None
        )

    def is_current(self) -> bool:
        """Whether the mode, the shapes and the blobs' memory are still those it was made for."""
        now = context.now
        if self._checked_at != now and self._key != binding_key(self._blobs):
            return False
        self._checked_at = now
        if not self.nodes[0].layer.shapes_depend_on_values:
            self.settled_at = now
        return True

    @property
    def kernels(self) -> tuple[str, str]:
        """The names of the forward and backward kernels, once they have run."""
        forward, backward = self.nodes[0].kernels
        return (
            self._forward.kernel if self._forward else forward,
            self._backward.kernel if self._backward else backward,
        )

    @property
    def leaves_recipes(self) -> bool:
        return self._site is not None and leaves_recipes(self._site)

    def bound_kernel(self) -> str:
        """The name of the forward kernel that would be bound now."""
        head = self.nodes[0]
        return bind_forward(self._site or Site(head.layer, head.bottom, head.top)).kernel

    def forward(self) -> None:
        if not self._is_idle:
            run_located(self._forward or self._run_forward, self._place)

    def _run_forward(self) -> None:
        head = self.nodes[0]
        if self._site is None:
            head.forward()
            if head.layer.shapes_depend_on_values:
                self._key = binding_key(self._blobs)
            self._is_idle, self._forward = head.has_no_forward_work, head.sole_forward_step
            return
        self._forward = bind_forward(self._site)
        self._forward()

    def backward(self) -> None:
        head = self.nodes[0]
        if not self._backward_is_bound:
            head.run(self._bind_backward)
        if self._backward is not None:
            head.run(self._backward)
            return
        for node in reversed(self.nodes):
            if node.needs_backward:
                node.run(node.backward)

    def _bind_backward(self) -> None:
        if self._site and all(node.needs_backward for node in self.nodes):
            self._backward = bind_fused_backward(self._site, self.nodes[0].propagate_down)
        self._backward_is_bound = True


def may_follow(node: Node, follower: Node) -> bool:
    """Whether the second of two consecutive nodes could be in a chain with the first."""
    return (
        len(node.top) == 1
        and follower.top == follower.bottom[:1] == node.top
        and all(
            each.is_plain and not each.layer.shapes_depend_on_values for each in (node, follower)
        )
    )
