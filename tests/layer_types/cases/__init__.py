"""One table of small, seeded cases for the layers that read no data and hold no convolution.

The references work in float64, mostly element by element, and share no code with the layers.
"""

from tests.layer_types.cases import (
    elementwise,
    flow,
    forks,
    losses,
    more_forks,
    normalization,
    opencv,
    pooling,
    recurrent,
    shapes,
    ssd,
    training,
)
from tests.layer_types.cases.case import Case

__all__ = ["CASES", "Case"]

_STOCK = elementwise, losses, normalization, pooling, recurrent, shapes
_FORKS = forks, more_forks, flow, opencv, ssd, training
CASES = [case for family in (*_STOCK, *_FORKS) for case in family.CASES]
