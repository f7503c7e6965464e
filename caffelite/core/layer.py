"""Layer: the base of built-in layers and of users' Python layers alike."""

from __future__ import annotations

import contextlib
import enum
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from caffelite.core import context
from caffelite.core.blob import Blob, BlobVec
from caffelite.core.epilogue import ChannelRange, Stage
from caffelite.core.footprint import Footprint
from caffelite.core.kernel import Kernels, Site, bind_backward, bind_forward
from caffelite.core.randomness import RandomStream
from caffelite.core.step import Step
from caffelite.core.storage import Array, Shape
from caffelite.errors import (
    DefinitionError,
    ShapeError,
    UsageError,
    located,
)
from caffelite.proto.arrays import blob_to_array
from caffelite.proto.caffe_pb2 import LayerParameter

Blobs = Sequence[Blob]
BlobCount = int | tuple[int, int | None]  # Exactly; or at least and at most.


class Phase(enum.IntEnum):
    """A number, as in BVLC Caffe, that prints as its name, as in py-faster-rcnn's fork."""

    TRAIN = 0
    TEST = 1

    def __str__(self) -> str:
        return self.name


def describe(param: LayerParameter) -> str:
    """How messages name a layer."""
    return f'layer "{param.name}" ({param.type})' if param.name else f"{param.type} layer"


class Layer:
    """Computes top blobs from bottom blobs, and their gradients in the other direction.

    A Python layer overrides `setup`, `reshape`, `forward` and `backward`, as in pycaffe.

    A built-in layer leaves those alone and writes `configure`, `shape_tops`, `forward_cpu` and
    `backward_cpu`. One that has to be fast also lists its `kernels`.
    """

    # What the net needs to know. One that depends on the definition is set in `__init__`.
    num_bottoms: BlobCount = (0, None)
    num_tops: BlobCount = (0, None)
    one_top_per_bottom = False
    is_loss = False  # The first top is optional, and has a loss weight.
    default_loss_weight = 1.0  # That weight, if the definition states none.
    is_metric = False  # It rates its first bottom against labels, so an export leaves it out.
    is_input = False  # The tops are the net's inputs.
    runs_in_place = False  # Both passes are right if top[i] is bottom[i]; else the net copies.
    backward_reads_top = True  # So the net keeps a copy if a later layer overwrites a top.
    shares_bottom_data = False  # The tops are bottom[0]'s memory; in place, it changes nothing.
    shapes_depend_on_values = False  # So it reshapes on every pass.
    frozen_params: ClassVar[frozenset[int]] = frozenset()  # Statistics: solvers leave them alone.
    has_vendor_weights = False  # Files may hold them in another form: see net/weights_vendors.py.
    # The tops follow from the bottoms and parameters alone: no random draws, no state, no files.
    # Only such a layer is compiled, because a hidden blob is computed by running it again.
    is_pure = False
    kernels: ClassVar[Kernels] = ()  # In order of preference, so those for a GPU come first.

    # A built-in layer reads the block that is named after its type. It lists any other block here,
    # and as "block.field" each field that a fork has added and that it applies.
    reads_settings: ClassVar[tuple[str, ...]] = ()
    # Blocks that a fork's layer of this name obeys and this one cannot; by "block.field", advice.
    refuses_settings: ClassVar[Mapping[str, str]] = {}

    # Set by the net before `setup`: the tops that a later layer overwrites. A layer that shares
    # memory with a top only to save a copy, or fills it only once, must not do so for these.
    copied_tops: frozenset[int] = frozenset()
    scored_tops: frozenset[int] = frozenset()  # Likewise: those on which a loss layer depends.

    param: LayerParameter
    type: str
    phase: Phase
    param_str: str
    param_blocks: dict[str, str]  # Of a registered class: each `..._param` block's text, by name.
    blobs: BlobVec
    dtype: np.dtype[Any]
    needs_backward: bool  # If false, nothing need be kept for a backward pass.
    param_propagate_down: list[bool]  # Missing entries are true.
    progress: context.Progress
    random_stream: RandomStream
    _description: str  # Kept apart from `param`, a name that Python layers take for themselves.
    _is_configured = False
    _param_shapes: list[Shape]
    _alone: dict[object, Step]
    _alone_key: object

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        # Here and not in __init__, which Python layers replace without calling it.
        self = super().__new__(cls)
        self.blobs, self.dtype = BlobVec(), np.dtype(np.float32)
        self.needs_backward, self.param_propagate_down = True, []
        self.progress, self.random_stream = context.Progress(), RandomStream()
        self._param_shapes, self._alone, self._alone_key = [], {}, None
        self.adopt_definition(LayerParameter(type="Python"))
        return self

    def __init__(self, param: LayerParameter | None = None) -> None:
        if param is not None:
            self.adopt_definition(param)

    def __init_subclass__(cls) -> None:
        if "setup" in vars(cls):
            cls.setup = _taking_dtype(cls.setup)  # type: ignore[method-assign]
        if "forward" in vars(cls):  # A Python layer: nothing is known of what it does.
            for name in ("runs_in_place", "shapes_depend_on_values"):
                setattr(cls, name, vars(cls).get(name, True))

    def adopt_definition(self, param: LayerParameter) -> None:
        self.param, self.type, self.phase = param, param.type, Phase(param.phase)
        self.param_str = self.param_str_ = param.python_param.param_str
        self._description = describe(param)

    def __repr__(self) -> str:
        name = self.param.name if isinstance(self.param, LayerParameter) else ""
        return f"<{type(self).__name__} {name!r}, params {[blob.shape for blob in self.blobs]}>"

    # pycaffe's life cycle

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        """Check the definition, make the parameters and shape the tops. Called once."""
        _require_blobs(bottom, top)
        _take_dtype(self, bottom, top)
        with located(layer=self._description):
            self._check_blobs(bottom, top)
            self.blobs.clear()
            self.configure(bottom, top)
            self._is_configured = True
            self._param_shapes = [blob.shape for blob in self.blobs]
            self._load_embedded_params()
            self.shape_tops(bottom, top)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        """Shape the tops to suit the bottoms."""
        with located(layer=self._description):
            if not self._is_configured and self.has_own_method("configure"):
                raise UsageError("call setup(bottom, top) first")
            shapes = [blob.shape for blob in self.blobs]
            if self._param_shapes and shapes != self._param_shapes:
                raise ShapeError(f"its parameters are {shapes}, but must be {self._param_shapes}")
            self.shape_tops(bottom, top)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        """Compute the tops' data."""
        if self.shapes_depend_on_values:
            self._alone_key = None
        self._run_alone(bottom, top, None, bind_forward)

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        """Overwrite the diffs of the chosen bottoms, and add to those of the parameters."""
        if len(propagate_down) != len(bottom):
            raise UsageError(f"{len(propagate_down)} propagate_down for {len(bottom)} bottoms")
        which = (tuple(propagate_down), tuple(self.param_propagate_down))
        self._run_alone(bottom, top, which, lambda site: bind_backward(site, which[0]))

    def _run_alone(
        self, bottom: Blobs, top: Blobs, which: object, bind: Callable[[Site[Layer]], Step]
    ) -> None:
        """Outside a net, run the very step that a net would bind."""
        with located(layer=self._description):
            _require_blobs(bottom, top)
            if self._alone_key != binding_key((*bottom, *top, *self.blobs)):
                self._check_blobs(bottom, top)
                self.reshape(bottom, top)
                self._alone = {}
            if which not in self._alone:
                self._alone[which] = bind(Site(self, bottom, top))
            self._alone[which]()
            self._alone_key = binding_key((*bottom, *top, *self.blobs))

    def _load_embedded_params(self) -> None:
        """A definition may carry its parameters' values, as a caffemodel does."""
        arrays = [blob_to_array(proto) for proto in self.param.blobs]
        if arrays and [array.size for array in arrays] != [blob.count for blob in self.blobs]:
            shapes = [array.shape for array in arrays]
            raise ShapeError(f"its definition holds blobs {shapes}, not {self._param_shapes}")
        for blob, array in zip(self.blobs, arrays, strict=False):
            blob.overwrite()[...] = array.reshape(blob.shape)

    def _check_blobs(self, bottom: Blobs, top: Blobs) -> None:
        _check_count("bottom", len(bottom), self.num_bottoms)
        _check_count("top", len(top), self.num_tops)
        if self.one_top_per_bottom and len(top) != len(bottom):
            raise DefinitionError(f"needs one top per bottom, not {len(top)} for {len(bottom)}")
        if not self.runs_in_place and any(blob in bottom for blob in top):
            raise UsageError("outside a net, this layer needs a top that is not its bottom")

    # The mathematics, for subclasses

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        """Read and check `self.param`, and append any parameters to `self.blobs`."""

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        """Check the bottoms' shapes and set the tops'. It may run at any time between passes."""

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        pass

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        pass

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        """Used in GPU mode if a subclass overrides it."""

    def backward_gpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        """Used in GPU mode if a subclass overrides it."""

    def allows_force_backward(self, bottom_index: int) -> bool:
        """False for a bottom that has no gradient, such as a label."""
        return True

    def learns(self, param_index: int) -> bool:
        """Whether backward has to compute this parameter's gradient."""
        flags = self.param_propagate_down
        return param_index >= len(flags) or flags[param_index]

    def snapshot_state(self) -> dict[str, Array]:
        """What a resumed run needs besides parameters and `random_stream`: a position, say."""
        return {}

    def restore_state(self, state: dict[str, Array]) -> None:
        """Go back to a `snapshot_state`, after `random_stream` has. It comes from a file."""

    # What the compiler asks

    def as_stage(self, bottom: Blobs, top: Blobs, index: int) -> Stage | None:
        """This layer's forward as a stage for the producer of `bottom[index]`, if it is one.

        When `needs_backward`, the layer's own backward must still work afterwards.
        """
        return None

    def parts(self, bottom: Blobs, top: Blobs) -> Sequence[tuple[Blob, ChannelRange]]:
        """Each of its blobs that equals some channels of another, with those channels."""
        return ()

    def reads_values_of(self, bottom_index: int) -> bool:
        """False for a bottom that gives only its shape."""
        return True

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        """What an output reads along the batch axis or a spatial one. None means all of it.

        With an answer, the layer may be run on a slice of the batch or on a tile of the image.
        """
        return None

    @classmethod
    def has_own_method(cls, method: str) -> bool:
        return getattr(cls, method) is not getattr(Layer, method)


def binding_key(blobs: Blobs) -> object:
    """Equal at two moments if steps bound to these blobs at the first are good at the second."""
    return context.mode, [blob.revision for blob in blobs]


def _require_blobs(bottom: object, top: object) -> None:
    for name, blobs in (("bottom", bottom), ("top", top)):
        if not isinstance(blobs, Sequence):
            raise UsageError(f"{name} must be a list of Blobs, not {type(blobs).__name__}")
        for index, blob in enumerate(blobs):
            if not isinstance(blob, Blob):
                raise UsageError(f"{name}[{index}] must be a Blob, not {type(blob).__name__}")


def _take_dtype(layer: Layer, bottom: Blobs, top: Blobs) -> None:
    """Parameters and tops take the dtype of the first bottom."""
    for first in (*bottom, *top)[:1]:
        layer.dtype = layer.blobs.dtype = first.dtype
        for blob in top:
            blob.adopt_dtype(first.dtype)


def _taking_dtype(setup: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(setup)
    def wrapper(self: Layer, bottom: Blobs, top: Blobs) -> None:
        # Tests of Python layers often pass None, or stand-ins of their own, for blobs.
        with contextlib.suppress(UsageError):
            _require_blobs(bottom, top)
            _take_dtype(self, bottom, top)
        setup(self, bottom, top)

    return wrapper


def _check_count(kind: str, count: int, allowed: BlobCount) -> None:
    least, most = (allowed, allowed) if isinstance(allowed, int) else allowed
    if count < least or (most is not None and count > most):
        bounds = f"at least {least}" if most is None else f"{least} to {most}"
        wanted = least if least == most else bounds
        raise DefinitionError(f"takes {wanted} {kind} blob(s), but has {count}")
