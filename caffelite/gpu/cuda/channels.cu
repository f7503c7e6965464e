// Passes over arrays of shape (outer, channels, inner), with operands that vary by channel.
// `count` and `inner` are in packs.

// y = min(x < 0 ? slope * x : x, ceiling). The slope is slopes[c * slope_step] if there are
// slopes. With slope 1 and an infinite ceiling, it changes nothing.
#define ACTIVATION const real *slopes, unsigned slope_step, real slope, real ceiling
#define SLOPE(c) (slopes ? slopes[(c) * slope_step] : slope)

// NaN comes through, and a slope of 0 gives 0 even at minus infinity.
DEVICE real activate(real x, real slope, real ceiling) {
    const real y = x < 0 ? (slope == 0 ? real(0) : slope * x) : x;
    return y > ceiling ? ceiling : y;
}

// The gradient below the activation. The optional `gate` is positive where its input was.
DEVICE Pack gated(const Pack *dy, const Pack *gate, unsigned i, real slope, real ceiling) {
    Pack g = dy[i];
    if (!gate) return g;
    const Pack value = gate[i];
    FOR_LANES(k) {
        const bool saturated = !isinf(ceiling) && !(value.at[k] < ceiling);
        g.at[k] *= saturated ? real(0) : value.at[k] > 0 ? real(1) : slope;
    }
    return g;
}

// Where the j-th pack of a channel is.
DEVICE unsigned pack_of_channel(unsigned j, unsigned c, unsigned channels, unsigned inner) {
    return (j / inner * channels + c) * inner + j % inner;
}

// In this order, each stage optional:
//   z = (x - mean[c]) * inverse_std[c];  kept = z;  z = z * scale[c] + bias[c];
//   z = z * folded[c] + folded[channels + c];  y = activation(z + residual).
// y has `y_channels` channels, of which those from `y_offset` on are written. y may be x.
KERNEL transform(unsigned count, unsigned channels, unsigned inner, const Pack *x, const real *mean,
                 const real *inverse_std, Pack *kept, const real *scale, const real *bias,
                 const real *folded, const Pack *residual, ACTIVATION, Pack *y, unsigned y_channels,
                 unsigned y_offset) {
    FOR_EACH(i, count) {
        const unsigned row = i / inner, item = row / channels, c = row % channels;
        Pack z = x[i];
        if (mean) FOR_LANES(k) z.at[k] = (z.at[k] - mean[c]) * inverse_std[c];
        const Pack input = z;
        if (scale) FOR_LANES(k) z.at[k] *= scale[c];
        if (bias) FOR_LANES(k) z.at[k] += bias[c];
        if (folded) FOR_LANES(k) z.at[k] = z.at[k] * folded[c] + folded[channels + c];
        if (residual) {
            const Pack other = residual[i];
            FOR_LANES(k) z.at[k] += other.at[k];
        }
        FOR_LANES(k) z.at[k] = activate(z.at[k], SLOPE(c), ceiling);
        if (kept) kept[i] = input;
        y[i + (item * (y_channels - channels) + y_offset) * inner] = z;
    }
}

// dx = scale[c] * the gated dy; `scale` is optional. dx may be dy.
KERNEL gradient(unsigned count, unsigned channels, unsigned inner, const Pack *dy, const Pack *gate,
                ACTIVATION, const real *scale, Pack *dx) {
    FOR_EACH(i, count) {
        const unsigned c = i / inner % channels;
        Pack g = gated(dy, gate, i, SLOPE(c), ceiling);
        if (scale) FOR_LANES(k) g.at[k] *= scale[c];
        dx[i] = g;
    }
}

// One group per channel. With g the gated dy, and u = x, or min(x, 0) with `negative_part`:
//   sums[c] += the sum of g;  products[c] += the sum of g * u;
//   means[c] and means[channels + c] = the same two as means.
// x and the three results are optional.
KERNEL channel_sums(REDUCTION, unsigned count, unsigned channels, unsigned inner, const Pack *dy,
                    const Pack *gate, ACTIVATION, const Pack *x, unsigned negative_part, real *sums,
                    real *products, real *means) {
    const unsigned c = GROUP, packs = count / channels;
    Sums total = {0, 0};
    FOR_EACH_TERM(j, packs) {
        const unsigned i = pack_of_channel(j, c, channels, inner);
        const Pack g = gated(dy, gate, i, SLOPE(c), ceiling), u = x ? x[i] : Pack{};
        real sum = 0, product = 0;  // Double arithmetic is slow on most GPUs: once per pack.
        FOR_LANES(k) {
            sum += g.at[k];
            product += g.at[k] * (negative_part && u.at[k] > 0 ? real(0) : u.at[k]);
        }
        total.first += sum;
        total.second += product;
    }
    if (!HOLDS_TOTALS(total)) return;
    if (sums) sums[c] += total.first;
    if (products) products[c] += total.second;
    if (means) {
        means[c] = total.first / (packs * WIDTH);
        means[channels + c] = total.second / (packs * WIDTH);
    }
}

// One group per channel. Writes the batch's mean and 1 / sqrt(variance + eps), and adds the mean,
// the unbiased variance and 1 to Caffe's three decaying sums.
KERNEL batch_statistics(REDUCTION, unsigned count, unsigned channels, unsigned inner, const Pack *x,
                        double eps, double fraction, real *mean, real *inverse_std, real *mean_sum,
                        real *variance_sum, real *weight_sum) {
    const unsigned c = GROUP, packs = count / channels;
    // Distances from one of the values: squares of the values themselves would cancel.
    const real origin = x[c * inner].at[0];
    Sums total = {0, 0};
    FOR_EACH_TERM(j, packs) {
        const Pack values = x[pack_of_channel(j, c, channels, inner)];
        real sum = 0, squares = 0;
        FOR_LANES(k) {
            const real distance = values.at[k] - origin;
            sum += distance;
            squares += distance * distance;
        }
        total.first += sum;
        total.second += squares;
    }
    if (!HOLDS_TOTALS(total)) return;
    const double samples = packs * WIDTH, offset = total.first / samples;
    const double spread = total.second / samples - offset * offset;
    const double variance = spread < 0 ? 0 : spread;
    mean[c] = origin + offset;
    inverse_std[c] = 1 / sqrt(variance + eps);
    mean_sum[c] = fraction * mean_sum[c] + (origin + offset);
    variance_sum[c] = fraction * variance_sum[c] + variance * samples / max(samples - 1, 1.0);
    if (c == 0) *weight_sum = fraction * *weight_sum + 1;
}

// With g the gated dy and `means` from channel_sums: dz = scale[c] * g, and
// dx = scale[c] * inverse_std[c] * (g - mean(g) - z * mean(g * z)).
// `scale` and dz are optional. Either result may be dy.
KERNEL batch_norm_gradient(unsigned count, unsigned channels, unsigned inner, const Pack *dy,
                           const Pack *gate, ACTIVATION, const Pack *z, const real *means,
                           const real *inverse_std, const real *scale, Pack *dz, Pack *dx) {
    FOR_EACH(i, count) {
        const unsigned c = i / inner % channels;
        const real gain = scale ? scale[c] : real(1), factor = gain * inverse_std[c];
        const Pack normalized = z[i];
        Pack g = gated(dy, gate, i, SLOPE(c), ceiling), below;
        FOR_LANES(k) {
            below.at[k] = factor * (g.at[k] - means[c] - normalized.at[k] * means[channels + c]);
            g.at[k] *= gain;
        }
        if (dz) dz[i] = g;
        dx[i] = below;
    }
}
