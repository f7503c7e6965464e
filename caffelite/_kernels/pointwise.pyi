from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Activation: TypeAlias = tuple[_Array, float]

class _Call:
    def __call__(self) -> None: ...

class Transform(_Call):
    def __init__(
        self,
        x: _Array,
        y: _Array,
        *,
        normalize: tuple[_Array, _Array] | None = None,
        kept: _Array | None = None,
        scale: _Array | None = None,
        shift: _Array | None = None,
        residual: _Array | None = None,
        activation: _Activation | None = None,
    ) -> None: ...

class Gradient(_Call):
    def __init__(
        self,
        dy: _Array,
        dx: _Array,
        *,
        gate: _Array | None = None,
        activation: _Activation | None = None,
        scale: _Array | None = None,
        plus: tuple[_Array, _Array, _Array] | None = None,
    ) -> None: ...

class ChannelSums(_Call):
    def __init__(
        self,
        dy: _Array,
        z: _Array,
        sums: _Array,
        *,
        gate: _Array | None = None,
        activation: _Activation | None = None,
        center: _Array | None = None,
        negative_part: bool = False,
    ) -> None: ...

class Combine(_Call):
    def __init__(
        self,
        operation: str,
        inputs: list[_Array],
        y: _Array,
        *,
        weights: Sequence[float] | None = None,
        winners: _Array | None = None,
        activation: _Activation | None = None,
    ) -> None: ...

class WinnerGradient(_Call):
    def __init__(self, dy: _Array, winners: _Array, dx: _Array, number: int) -> None: ...
