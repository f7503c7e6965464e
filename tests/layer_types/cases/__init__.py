"""One table of small, seeded cases for the layers that read no data and hold no convolution.

The references work in float64, mostly element by element, and share no code with the layers.
"""

from tests.layer_types.cases import (
    elementwise,
    forks,
    losses,
    normalization,
    pooling,
    recurrent,
    shapes,
)
from tests.layer_types.cases.case import Case

__all__ = ["CASES", "Case"]

CASES = [
    case
    for family in (elementwise, forks, losses, normalization, pooling, recurrent, shapes)
    for case in family.CASES
]
