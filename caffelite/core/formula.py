"""Traces a numpy expression into a list of terms, from which the CPU and the GPU make kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.lib.mixins import NDArrayOperatorsMixin


class Term(NamedTuple):
    operation: str  # "input", "constant", or the name of a numpy function.
    operands: tuple[int, ...] = ()  # Earlier terms. For an input, its own number.
    constant: float = 0.0


def trace(function: Callable[..., Any], inputs: int = 1) -> list[Term]:
    """The terms of `function`, whose value is the last one's."""
    terms = [Term("input", (index,)) for index in range(inputs)]
    result = function(*(Traced(terms, index) for index in range(inputs)))
    last = _index_of(result, terms)
    return terms[: last + 1]


class Traced(NDArrayOperatorsMixin):
    """Stands in for an array, and writes down what is done to it."""

    def __init__(self, terms: list[Term], index: int) -> None:
        self.terms, self.index = terms, index

    def _apply(self, function: Callable[..., Any], operands: Any, options: Any) -> Any:
        if options:
            return NotImplemented
        indices = tuple(_index_of(operand, self.terms) for operand in operands)
        self.terms.append(Term(function.__name__, indices))
        return Traced(self.terms, len(self.terms) - 1)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        return self._apply(ufunc, operands, options) if method == "__call__" else NotImplemented

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        return self._apply(function, operands, options)


def _index_of(operand: Traced | float, terms: list[Term]) -> int:
    if isinstance(operand, Traced):
        return operand.index
    terms.append(Term("constant", constant=float(operand)))
    return len(terms) - 1
