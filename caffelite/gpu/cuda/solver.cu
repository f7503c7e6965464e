// The solver's work on all parameters at once. Each block takes whole pieces from a table.

struct Piece {
    real *weights, *diff, *first_history, *second_history;  // Null where there is none.
    double lr_mult, decay_mult;
    uint64 count;
};

struct Factors {
    double rate, gradient_scale, weight_decay, momentum, momentum2, delta, clip_norm;
};

enum Rule { SGD, NESTEROV, ADAGRAD, RMSPROP, ADADELTA, ADAM };

#define FOR_EACH_VALUE(i, piece) for (unsigned i = threadIdx.x; i < piece.count; i += blockDim.x)

// Sets every diff to zero.
KERNEL clear_diffs(unsigned count, const Piece *pieces) {
    for (unsigned p = blockIdx.x; p < count; p += gridDim.x) {
        const Piece piece = pieces[p];
        FOR_EACH_VALUE(i, piece) piece.diff[i] = 0;
    }
}

// The L2 norm of all diffs together. One group.
KERNEL gradient_norm(REDUCTION, unsigned count, const Piece *pieces, double *norm) {
    Sums total = {0, 0};
    for (unsigned p = blockIdx.x; p < count; p += gridDim.x) {
        const Piece piece = pieces[p];
        FOR_EACH_VALUE(i, piece) total.first += double(piece.diff[i]) * piece.diff[i];
    }
    if (HOLDS_TOTALS(total)) *norm = sqrt(total.first);
}

// The step for gradient g, with h and s the histories. RMSProp's decay is m2, and Adam's
// correction for bias is part of the rate.
DEVICE real step(Rule rule, real g, real rate, real m, real m2, real delta, real &h, real &s) {
    const real before = h;
    switch (rule) {
    case SGD:
    case NESTEROV:
        h = m * before + rate * g;
        return rule == SGD ? h : (1 + m) * h - m * before;
    case ADAGRAD:
    case RMSPROP:
        h = rule == ADAGRAD ? before + g * g : m2 * before + (1 - m2) * g * g;
        return rate * g / (sqrt(h) + delta);
    case ADADELTA:
        h = m * before + (1 - m) * g * g;
        g *= sqrt((s + delta) / (h + delta));
        s = m * s + (1 - m) * g * g;
        return rate * g;
    default:
        h = m * before + (1 - m) * g;
        s = m2 * s + (1 - m2) * g * g;
        return rate * h / (sqrt(s) + delta);
    }
}

// Scales the gradients, further down if the optional `norm` exceeds clip_norm; adds the decay;
// updates histories and weights; and leaves the step in the diff. Does nothing if the optional
// `diverged` is set.
KERNEL update(unsigned count, const Piece *pieces, Rule rule, unsigned l1, Factors f,
              const double *norm, const unsigned *diverged) {
    if (diverged && *diverged) return;
    const real scale = f.gradient_scale * (norm && *norm > f.clip_norm ? f.clip_norm / *norm : 1.0);
    const real m = f.momentum, m2 = f.momentum2, delta = f.delta;
    for (unsigned p = blockIdx.x; p < count; p += gridDim.x) {
        const Piece piece = pieces[p];
        const real rate = f.rate * piece.lr_mult, decay = f.weight_decay * piece.decay_mult;
        FOR_EACH_VALUE(i, piece) {
            const real w = piece.weights[i];
            const real g = scale * piece.diff[i] + decay * (l1 ? real((w > 0) - (w < 0)) : w);
            real h = piece.first_history[i], s = piece.second_history ? piece.second_history[i] : h;
            const real u = step(rule, g, rate, m, m2, delta, h, s);
            piece.first_history[i] = h;
            if (piece.second_history) piece.second_history[i] = s;
            piece.diff[i] = u;
            piece.weights[i] = w - u;
        }
    }
}

// losses[entry] += weight * the sum of a top, and sets `diverged` unless that is finite. One group.
KERNEL add_loss(REDUCTION, unsigned count, const real *top, double weight, unsigned entry,
                double *losses, unsigned *diverged) {
    Sums total = {0, 0};
    FOR_EACH_TERM(i, count) total.first += top[i];
    if (!HOLDS_TOTALS(total)) return;
    losses[entry] += weight * total.first;
    if (isnan(losses[entry]) || isinf(losses[entry])) *diverged = 1;
}
