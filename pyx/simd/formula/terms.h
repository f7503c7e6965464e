/* An element-wise function, as the list of operations that core/formula.py traces from a layer. */
#ifndef CAFFELITE_TERMS_H
#define CAFFELITE_TERMS_H

#include "simd/kernel.h"

/* In the order of OPERATIONS in formula.pxi. They follow numpy's, to a few units in the last place.
 * Truth is 1 or 0. */
enum operation {
    OP_INPUT, OP_CONSTANT, OP_ADD, OP_SUBTRACT, OP_MULTIPLY, OP_DIVIDE, OP_NEGATIVE, OP_ABSOLUTE,
    OP_SIGN, OP_MAXIMUM, OP_MINIMUM, OP_SQRT, OP_EXP, OP_EXPM1, OP_LOG, OP_LOG1P, OP_TANH,
    OP_GREATER, OP_GREATER_EQUAL, OP_LESS, OP_LESS_EQUAL, OP_AND, OP_WHERE,
};

enum { MOST_TERMS = 40 };

/* The operands are the numbers of earlier terms, or 0 if unused. OP_INPUT's says which input. */
struct term {
    enum operation operation;
    int operands[3];
    float constant;
};

/* Its value is that of the last term. */
struct formula {
    const struct term *terms;
    int count;
};

#endif
