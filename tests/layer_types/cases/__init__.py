"""One table of small, seeded cases for the stock layers that read no data and hold no convolution.

The references work in float64, mostly element by element, and share no code with the layers.
"""

from tests.layer_types.cases import elementwise, losses, normalization, pooling, recurrent, shapes
from tests.layer_types.cases.case import Case

__all__ = ["CASES", "Case"]

CASES = [
    case
    for family in (elementwise, losses, normalization, pooling, recurrent, shapes)
    for case in family.CASES
]
