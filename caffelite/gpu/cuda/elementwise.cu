// Passes over arrays of one shape. `count` is in packs, and a result may be one of the operands.

// y = factor * x.
KERNEL multiple(unsigned count, real factor, const Pack *x, Pack *y) {
    FOR_EACH(i, count) {
        Pack v = x[i];
        FOR_LANES(k) v.at[k] *= factor;
        y[i] = v;
    }
}

// y = a_factor * a + b_factor * b.
KERNEL weighted_sum(unsigned count, real a_factor, const Pack *a, real b_factor, const Pack *b,
                    Pack *y) {
    FOR_EACH(i, count) {
        Pack u = a[i], v = b[i];
        FOR_LANES(k) u.at[k] = a_factor * u.at[k] + b_factor * v.at[k];
        y[i] = u;
    }
}

// y = a * b.
KERNEL product(unsigned count, const Pack *a, const Pack *b, Pack *y) {
    FOR_EACH(i, count) {
        Pack u = a[i], v = b[i];
        FOR_LANES(k) u.at[k] *= v.at[k];
        y[i] = u;
    }
}

// y = max(best, x), or NaN if either is, where x is operand number `index` and `best` the maximum
// of those before it. The optional `winners` is written for index 1, which wins a tie, and
// updated for later ones, which do not.
KERNEL maximum(unsigned count, const Pack *best, const Pack *x, int index, Pack *y, int *winners) {
    FOR_EACH(i, count) {
        Pack u = best[i], v = x[i];
        FOR_LANES(k) {
            if (winners && index == 1) winners[i * WIDTH + k] = v.at[k] >= u.at[k];
            if (winners && v.at[k] > u.at[k]) winners[i * WIDTH + k] = index;
            if (v.at[k] > u.at[k] || isnan(v.at[k])) u.at[k] = v.at[k];
        }
        y[i] = u;
    }
}

// dx = dy where the winner is `index`, and 0 elsewhere.
KERNEL winners_share(unsigned count, const Pack *dy, const int *winners, int index, Pack *dx) {
    FOR_EACH(i, count) {
        Pack g = dy[i];
        FOR_LANES(k) if (winners[i * WIDTH + k] != index) g.at[k] = 0;
        dx[i] = g;
    }
}

DEVICE unsigned scramble(unsigned h) {
    h = (h ^ h >> 16) * 0x85ebca6bu;
    h = (h ^ h >> 13) * 0xc2b2ae35u;
    return h ^ h >> 16;
}

// y = x * scale where the hash of key and index reaches the threshold, and x * 0 elsewhere.
// It is the CPU's mask, bit for bit.
KERNEL dropout(unsigned count, uint64 key, unsigned threshold, real scale, const Pack *x, Pack *y) {
    const unsigned low = key, high = key >> 32;
    FOR_EACH(i, count) {
        Pack v = x[i];
        FOR_LANES(k) {
            const unsigned hash = scramble(scramble(i * WIDTH + k + low) ^ high);
            v.at[k] *= hash >= threshold ? scale : real(0);
        }
        y[i] = v;
    }
}
