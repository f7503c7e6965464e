/* The interpreter of formulas. Each term runs over several vectors, which repays its dispatch. */
#ifndef CAFFELITE_EVALUATE_H
#define CAFFELITE_EVALUATE_H

#include "simd/formula/terms.h"
#include "simd/vector_math.h"

enum { FORMULA_VECTORS = 24 }; /* At most, in one evaluation. */

INLINE vec truth(ivec mask) { return vec_keep(mask, vec_splat(1)); }
INLINE vec absolute(vec x) { return (vec)((uvec)x & 0x7fffffff); }
INLINE vec or_bits(vec a, vec b) { return (vec)((uvec)a | (uvec)b); }
INLINE vec with_sign_of(vec x, vec size) { return or_bits(size, (vec)((uvec)x & 0x80000000)); }
INLINE vec sign(vec x) { return or_bits(truth(x > 0) - truth(x < 0), vec_either_nan(x, x)); }

/* Near 0 the subtraction would lose digits, and Taylor's series needs few terms. */
INLINE vec exp_minus_one(vec x)
{
    vec series = vec_splat(1.0f / 40320);
    static const float terms[] = {1.0f / 5040, 1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f};
    UNROLL for (int i = 0; i < 6; i++) series = series * x + terms[i];
    return vec_select(absolute(x) < 0.5f, series * x * x + x, vec_exp(x) - 1);
}

INLINE vec logarithm(vec x)
{
    return vec_select(x > 0, vec_log(x), vec_select(x == 0, vec_splat(-INFINITY), vec_splat(NAN)));
}

/* The second term gives back what the rounding of 1 + x took. */
INLINE vec log_of_one_plus(vec x)
{
    vec sum = 1 + x;
    return logarithm(sum) + vec_keep(absolute(x) < 1, (x - (sum - 1)) / sum);
}

INLINE vec hyperbolic_tangent(vec x)
{
    vec e = exp_minus_one(2 * vec_min(vec_splat(10), absolute(x))); /* From 10 on, it is 1. */
    return with_sign_of(x, e / (e + 2));
}

/* A term's values. A constant has only one, so `mask` clears any index. */
struct values {
    const vec *at;
    int mask;
};

INLINE void evaluate_term(const struct term *term, const struct values known[], vec *to, int count)
{
    const struct values first = known[term->operands[0]], second = known[term->operands[1]],
                        third = known[term->operands[2]];
#define EACH(operation, result)                                                                    \
    case operation:                                                                                \
        for (int i = 0; i < count; i++) {                                                          \
            UNUSED vec a = first.at[i & first.mask], b = second.at[i & second.mask];               \
            to[i] = result;                                                                        \
        }                                                                                          \
        break;
    switch (term->operation) {
        EACH(OP_ADD, a + b)
        EACH(OP_SUBTRACT, a - b)
        EACH(OP_MULTIPLY, a * b)
        EACH(OP_DIVIDE, a / b)
        EACH(OP_NEGATIVE, -a)
        EACH(OP_ABSOLUTE, absolute(a))
        EACH(OP_SIGN, sign(a))
        EACH(OP_MAXIMUM, or_bits(vec_max(a, b), vec_either_nan(a, b)))
        EACH(OP_MINIMUM, or_bits(vec_min(a, b), vec_either_nan(a, b)))
        EACH(OP_SQRT, vec_sqrt(a))
        EACH(OP_EXP, vec_exp(a))
        EACH(OP_EXPM1, exp_minus_one(a))
        EACH(OP_LOG, logarithm(a))
        EACH(OP_LOG1P, log_of_one_plus(a))
        EACH(OP_TANH, hyperbolic_tangent(a))
        EACH(OP_GREATER, truth(a > b))
        EACH(OP_GREATER_EQUAL, truth(a >= b))
        EACH(OP_LESS, truth(a < b))
        EACH(OP_LESS_EQUAL, truth(a <= b))
        EACH(OP_AND, truth((a != 0) & (b != 0)))
        EACH(OP_WHERE, vec_select(a != 0, b, third.at[i & third.mask]))
    default:
        break;
    }
#undef EACH
}

/* result[i] = formula(inputs[0][i], inputs[1][i]) for i < count. The result may be an input. */
static void evaluate_formula(struct formula formula, const vec *const inputs[2], vec *result,
                             int count)
{
    vec room[MOST_TERMS * FORMULA_VECTORS], *unused = room;
    struct values known[MOST_TERMS];
    for (int t = 0; t < formula.count; t++) {
        const struct term *term = formula.terms + t;
        if (term->operation == OP_INPUT) {
            known[t] = (struct values){inputs[term->operands[0]], -1};
        } else if (term->operation == OP_CONSTANT) {
            *unused = vec_splat(term->constant);
            known[t] = (struct values){unused++, 0};
        } else {
            vec *to = t == formula.count - 1 ? result : unused;
            evaluate_term(term, known, to, count);
            known[t] = (struct values){to, -1};
            unused += count;
        }
    }
    const struct values last = known[formula.count - 1];
    for (int i = 0; i < count && last.at != result; i++)
        result[i] = last.at[i & last.mask];
}

#endif
