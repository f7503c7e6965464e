#ifndef CAFFELITE_UPDATE_H
#define CAFFELITE_UPDATE_H

#include "simd/kernel.h"

enum rule { SGD, NESTEROV, ADAGRAD, RMSPROP, ADADELTA, ADAM };

/* One task: `count` consecutive elements of one parameter. No two arrays overlap. */
struct piece {
    void *weights, *diff, *history, *second_history; /* Only AdaDelta and Adam have a second. */
    int64_t count;
    double lr_mult, decay_mult;
};

/* What may change from one iteration to the next. */
struct factors {
    double rate, gradient_scale, weight_decay, momentum, momentum2, delta;
};

struct update_job {
    const struct piece *pieces;
    int64_t piece_count;
    const struct factors *factors;
    enum rule rule;
    int l1, is_double;
};

/* In one pass over memory, with r = rate * lr_mult and d = weight_decay * decay_mult:
 *     g = gradient_scale * diff + d * (l1 ? sign(w) : w);  u = rule(g);  diff = u;  w -= u.
 * rules.h has each rule, and what it does to the history. A NaN in the diff reaches w. */
DECLARE_KERNEL(int, apply_update, (const struct update_job *job));

/* sums[i] = the sum of the squares of piece i's diff. It adds in double, in a fixed order, so it
 * neither overflows for floats nor depends on the thread count. */
struct squares_job {
    const struct piece *pieces;
    int64_t piece_count;
    double *sums;
    int is_double;
};
DECLARE_KERNEL(int, sum_squares, (const struct squares_job *job));

#endif
