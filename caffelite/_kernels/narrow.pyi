from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

_Array = np.ndarray[Any, Any]
_Activation = Literal["relu"] | _Array | None

MAX_DEPTH: int
MAX_REACH: int
MAX_PATCH_SPAN: int

class Variant:
    name: str
    format: str
    centre: int
    pair_limit: int
    lanes: int
    def __init__(self, name: str) -> None: ...

def variant_names() -> list[str]: ...

class Filters:
    variant: Variant
    shape: tuple[int, ...]
    def __init__(
        self, variant: Variant, shape: Sequence[int], *, dilated: bool = False
    ) -> None: ...
    def pack(self, weights: _Array) -> None: ...

class Convolve:
    def __init__(
        self,
        x: _Array,
        filters: Filters,
        y: _Array,
        slides: Sequence[Sequence[int]],
        affine: _Array,
        *,
        padding: _Array | None = None,
        input_scale: _Array | None = None,
        residual: tuple[_Array, _Array] | None = None,
        activation: _Activation = None,
    ) -> None: ...
    def __call__(self) -> None: ...

class Separable:
    def __init__(
        self, first: Convolve, depthwise: Convolve, last: Convolve | None = None
    ) -> None: ...
    def __call__(self) -> None: ...

class Transform:
    def __init__(
        self,
        variant: Variant,
        x: _Array,
        y: _Array,
        affine: _Array,
        *,
        residual: tuple[_Array, _Array] | None = None,
        activation: _Activation = None,
    ) -> None: ...
    def __call__(self) -> None: ...

class Pool:
    def __init__(
        self,
        variant: Variant,
        x: _Array,
        y: _Array,
        window: Sequence[Sequence[int]],
        affine: _Array | None = None,
        *,
        average: bool = False,
        zero: _Array | None = None,
    ) -> None: ...
    def __call__(self) -> None: ...

class Lrn:
    def __init__(
        self,
        variant: Variant,
        x: _Array,
        y: _Array,
        decoding: _Array,
        affine: _Array,
        *,
        radius: int,
        bias: float,
        weight: float,
    ) -> None: ...
    def __call__(self) -> None: ...
