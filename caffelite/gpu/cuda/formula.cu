// An element-wise layer. FUNCTION and DERIVATIVE are expressions of `v` and of CONSTANT_COUNT
// constants, traced from the layer's own methods. `count` is in packs.

struct Constants {
    real at[CONSTANT_COUNT];
};

// As in numpy, these pass a NaN on.
DEVICE real larger(real a, real b) { return a > b || isnan(a) ? a : b; }
DEVICE real smaller(real a, real b) { return a < b || isnan(a) ? a : b; }
DEVICE real sign_of(real a) { return a > 0 ? real(1) : a < 0 ? real(-1) : a; }

// y = FUNCTION of x. y may be x.
KERNEL formula_forward(unsigned count, Constants constants, const Pack *x, Pack *y) {
    FOR_EACH(i, count) {
        Pack values = x[i];
        FOR_LANES(k) {
            const real v = values.at[k];
            values.at[k] = FUNCTION;
        }
        y[i] = values;
    }
}

// dx = dy * DERIVATIVE of `known`. dx may be dy.
KERNEL formula_backward(unsigned count, Constants constants, const Pack *known, const Pack *dy,
                        Pack *dx) {
    FOR_EACH(i, count) {
        Pack values = known[i], g = dy[i];
        FOR_LANES(k) {
            const real v = values.at[k];
            g.at[k] *= DERIVATIVE;
        }
        dx[i] = g;
    }
}
