// SSD's Normalize, of (N, channels, inner): y = scale * x / sqrt(the sum of x^2 + eps).

// An image has `norms` sums: one, or one for each of `inner`. There are 1 or `channels` scales.
struct Layout {
    unsigned channels, inner, norms, scales;
};
#define NORM_OF(i) ((i) / (layout.channels * layout.inner) * layout.norms + (i) % layout.norms)
#define SCALE_OF(i) scale[(i) / layout.inner % layout.scales]

// What all values under one norm need: its inverse, and for backward, if there is a dy,
// the sum of scale * dy * x over the norm's square.
struct Factors {
    real inverse, projection;
};
#define MEASURED Layout layout, real eps, const real *x, const real *scale, const real *dy
#define ADD_TERM(sums, i)                                     \
    {                                                         \
        sums.first += x[i] * x[i];                            \
        if (dy) sums.second += SCALE_OF(i) * dy[i] * x[i];    \
    }

DEVICE Factors factors_of(double squares, double products) {
    return {real(1 / sqrt(squares)), real(products / squares)};
}

// `count` is the number of norms.
KERNEL measure_pixels(unsigned count, unsigned team, MEASURED, Factors *factors) {
    FOR_EACH_IN_TEAMS(norm, count, team) {
        const unsigned lane = threadIdx.x % team, inner = layout.inner;
        const unsigned first = norm / inner * layout.channels * inner + norm % inner;
        struct { real first, second; } sums = {0, 0};
        for (unsigned c = lane; c < layout.channels; c += team) ADD_TERM(sums, first + c * inner)
        const real squares = team_sum(sums.first, team), products = team_sum(sums.second, team);
        if (lane == 0) factors[norm] = factors_of(squares + eps, products);
    }
}

// One group per image.
KERNEL measure_images(REDUCTION, MEASURED, Factors *factors) {
    const unsigned length = layout.channels * layout.inner;
    Sums sums = {0, 0};
    FOR_EACH_TERM(j, length) ADD_TERM(sums, GROUP * length + j)
    if (HOLDS_TOTALS(sums)) factors[GROUP] = factors_of(sums.first + eps, sums.second);
}

KERNEL normalize(unsigned count, Layout layout, const real *x, const real *scale,
                 const Factors *factors, real *y) {
    FOR_EACH(i, count) y[i] = x[i] * factors[NORM_OF(i)].inverse * SCALE_OF(i);
}

KERNEL normalize_gradient(unsigned count, Layout layout, const real *x, const real *scale,
                          const real *dy, const Factors *factors, real *dx) {
    FOR_EACH(i, count) {
        const Factors own = factors[NORM_OF(i)];
        dx[i] = (SCALE_OF(i) * dy[i] - x[i] * own.projection) * own.inverse;
    }
}

// One group per scale, of `terms` values. It adds to the scales' diff.
KERNEL scale_gradient(REDUCTION, unsigned terms, Layout layout, const real *x, const real *dy,
                      const Factors *factors, real *diff) {
    const unsigned inner = layout.inner;
    Sums sums = {0, 0};
    FOR_EACH_TERM(j, terms) {
        const unsigned i = (j / inner * layout.scales + GROUP) * inner + j % inner;
        sums.first += dy[i] * x[i] * factors[NORM_OF(i)].inverse;
    }
    if (HOLDS_TOTALS(sums)) diff[GROUP] += sums.first;
}
