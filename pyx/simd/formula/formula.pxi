# Reads a formula for C. It is a sequence of (operation, operands, constant), as in terms.h.

cdef extern from "simd/formula/terms.h" nogil:
    enum Operation "operation":
        OP_INPUT

    enum:
        MOST_TERMS

    struct Term "term":
        Operation operation
        int operands[3]
        float constant

    struct Formula "formula":
        const Term *terms
        int count


cdef tuple OPERATIONS = (
    "input", "constant", "add", "subtract", "multiply", "divide", "negative", "absolute", "sign",
    "maximum", "minimum", "sqrt", "exp", "expm1", "log", "log1p", "tanh", "greater",
    "greater_equal", "less", "less_equal", "bitwise_and", "where",
)


cdef Formula formula_of(Call call, formula, int inputs) except *:
    if not 0 < len(formula) <= MOST_TERMS:
        raise UsageError(f"a formula has from 1 to {MOST_TERMS} terms, not {len(formula)}")
    cdef Term *terms = <Term *>call.allocate(len(formula) * sizeof(Term))
    for index, (operation, operands, constant) in enumerate(formula):
        operands = (*operands, 0, 0, 0)[:3]
        bound = {"input": inputs, "constant": 1}.get(operation, index)
        if operation not in OPERATIONS or not 0 <= min(operands) <= max(operands) < bound:
            raise UsageError(f"term {index} of a formula cannot be {operation} of {operands}")
        terms[index].operation = <Operation><int>OPERATIONS.index(operation)
        terms[index].operands, terms[index].constant = operands, constant
    return Formula(terms, len(formula))
