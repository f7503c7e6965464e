// Local response normalization of (N, C, H, W): y = x * base ^ -beta, where
// base = k + alpha_over_n * the sum of x^2 over a window that is cut off at the edges.

struct Axis {
    unsigned size, stride, radius;
};

// The window spans two axes. Across channels, the first has size 1.
#define FOR_NEIGHBOURS(j, i, axis)                                                           \
    for (unsigned at = (i) / axis.stride % axis.size,                                        \
                  j = (i) - min(at, axis.radius) * axis.stride,                              \
                  last = (i) + min(axis.size - 1 - at, axis.radius) * axis.stride;           \
         j <= last; j += axis.stride)

DEVICE real window_sum(const real *values, unsigned i, Axis outer, Axis inner, bool squared) {
    real sum = 0;
    FOR_NEIGHBOURS(line, i, outer) FOR_NEIGHBOURS(j, line, inner)
        sum += squared ? values[j] * values[j] : values[j];
    return sum;
}

KERNEL lrn_forward(unsigned count, Axis outer, Axis inner, real k, real alpha_over_n, real beta,
                   const real *x, real *y) {
    FOR_EACH(i, count)
        y[i] = x[i] * pow(k + alpha_over_n * window_sum(x, i, outer, inner, true), -beta);
}

// The first half of backward: dx = dy * base ^ -beta, and ratios = dx * x / base.
KERNEL lrn_direct_gradient(unsigned count, Axis outer, Axis inner, real k, real alpha_over_n,
                           real beta, const real *x, const real *dy, real *dx, real *ratios) {
    FOR_EACH(i, count) {
        const real base = k + alpha_over_n * window_sum(x, i, outer, inner, true);
        const real direct = dy[i] * pow(base, -beta);
        dx[i] = direct;
        ratios[i] = direct * x[i] / base;
    }
}

// The second half: dx -= factor * x * the window's sum of ratios.
KERNEL lrn_neighbour_gradient(unsigned count, Axis outer, Axis inner, real factor, const real *x,
                              const real *ratios, real *dx) {
    FOR_EACH(i, count) dx[i] -= factor * x[i] * window_sum(ratios, i, outer, inner, false);
}
