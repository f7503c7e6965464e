// Losses and Accuracy. Scores are (outer, classes, inner), with one label per (outer, inner).
// Every sum is one group. `loss_weight` is the top's diff.

// A label whose whole part is `ignored` does not count; NaN ignores none.
DEVICE bool is_ignored(real label, double ignored) { return trunc(label) == ignored; }

// `alarms` holds two words, zero until something is noted. The earliest position stays.
enum Alarm { REFUSED, DOUBTED };

DEVICE void note(uint64 *alarms, Alarm alarm, unsigned position, real value) {
    atomicMax(&alarms[alarm], uint64(~position) << 32 | unsigned(__float_as_int(value)));
}

// A class below `classes`, or -1 for a label that is ignored or out of range. `alarms` is optional.
DEVICE int class_at(const real *labels, unsigned position, unsigned classes, double ignored,
                    uint64 *alarms) {
    const real label = labels[position], whole = trunc(label);
    if (alarms && fabs(label) > fabs(whole)) note(alarms, DOUBTED, position, label);
    if (is_ignored(label, ignored)) return -1;
    if (whole >= 0 && double(whole) < classes) return int(whole);
    if (alarms) note(alarms, REFUSED, position, label);
    return -1;
}

DEVICE unsigned first_score(unsigned position, unsigned classes, unsigned inner) {
    return position / inner * classes * inner + position % inner;
}

// A `divisor` of 0 stands for the number of labels that count.
DEVICE double divisor_for(double divisor, double counted) {
    return divisor ? divisor : max(counted, 1.0);
}

// `counted` is read only if the divisor is 0.
DEVICE real gradient_factor(const real *loss_weight, double divisor, const double *counted) {
    return *loss_weight / divisor_for(divisor, divisor ? 0 : *counted);
}

KERNEL count_labels(REDUCTION, unsigned count, const real *labels, double ignored,
                    double *counted) {
    Sums total = {0, 0};
    FOR_EACH_TERM(i, count) total.first += !is_ignored(labels[i], ignored);
    if (HOLDS_TOTALS(total)) *counted = total.first;
}

// loss = -sum of weights[label] * log(max(p[label], FLT_MIN)) / divisor; `weights` is optional.
KERNEL class_loss(REDUCTION, unsigned positions, unsigned classes, unsigned inner, const real *p,
                  const real *labels, double ignored, double divisor, const real *weights,
                  uint64 *alarms, real *loss) {
    const real smallest = 1.17549435082228750797e-38;
    Sums total = {0, 0};
    FOR_EACH_TERM(i, positions) {
        const int label = class_at(labels, i, classes, ignored, alarms);
        if (label < 0) continue;
        const real chosen = p[first_score(i, classes, inner) + label * inner];
        const real term = -log(chosen < smallest ? smallest : chosen);
        total.first += weights ? weights[label] * term : term;
        total.second += 1;
    }
    if (HOLDS_TOTALS(total)) *loss = total.first / divisor_for(divisor, total.second);
}

// The gradient of class_loss by the scores, of which p is the softmax.
KERNEL class_loss_gradient(unsigned count, unsigned classes, unsigned inner, const real *p,
                           const real *labels, double ignored, double divisor,
                           const double *counted, const real *weights, const real *loss_weight,
                           real *dx) {
    const real factor = gradient_factor(loss_weight, divisor, counted);
    FOR_EACH(i, count) {
        const unsigned row = i / inner, position = row / classes * inner + i % inner;
        const int label = class_at(labels, position, classes, ignored, nullptr);
        const real error = p[i] - real(int(row % classes) == label);
        dx[i] = label < 0 ? real(0) : error * (weights ? weights[label] : real(1)) * factor;
    }
}

// The share of labels that fewer than `top_k` classes come before; of equal scores the later
// class comes first, and a NaN counts against the label. The optional `tallies` has two counters
// per class, to which its hits and its labels are added.
KERNEL accuracy(REDUCTION, unsigned positions, unsigned team, unsigned classes, unsigned inner,
                const real *scores, const real *labels, double ignored, unsigned top_k,
                uint64 *alarms, unsigned *tallies, real *share) {
    Sums total = {0, 0};
    FOR_EACH_TERM_IN_TEAMS(i, positions, team) {
        const int label = class_at(labels, i, classes, ignored, alarms);
        if (label < 0) continue;
        const real *row = scores + first_score(i, classes, inner), own = row[label * inner];
        unsigned behind = 0;
        for (unsigned c = threadIdx.x % team; c < classes; c += team)
            behind += int(c) > label ? row[c * inner] < own : row[c * inner] <= own;
        const bool hit = classes - team_sum(behind, team) < top_k;
        if (threadIdx.x % team) continue;
        total.first += hit;
        total.second += 1;
        if (tallies) {
            atomicAdd(&tallies[2 * label], unsigned(hit));
            atomicAdd(&tallies[2 * label + 1], 1u);
        }
    }
    if (HOLDS_TOTALS(total)) *share = total.first / max(total.second, 1.0);
}

// Turns the tallies into shares, and sets them to zero for the next batch.
KERNEL class_accuracies(unsigned classes, unsigned *tallies, real *shares) {
    FOR_EACH(c, classes) {
        shares[c] = double(tallies[2 * c]) / max(tallies[2 * c + 1], 1u);
        tallies[2 * c] = tallies[2 * c + 1] = 0;
    }
}

DEVICE real softplus(real x) { return (x < 0 ? real(0) : x) + log1p(exp(-fabs(x))); }

// loss = the cross-entropy of sigmoid(x) and the targets, over the divisor.
KERNEL sigmoid_loss(REDUCTION, unsigned count, const real *x, const real *targets, double ignored,
                    double divisor, uint64 *alarms, real *loss) {
    Sums total = {0, 0};
    FOR_EACH_TERM(i, count) {
        const real target = targets[i];
        if (is_ignored(target, ignored)) continue;
        if (!(target >= 0 && target <= 1)) note(alarms, DOUBTED, i, target);
        total.first += (1 - target) * softplus(x[i]) + target * softplus(-x[i]);
        total.second += 1;
    }
    if (HOLDS_TOTALS(total)) *loss = total.first / divisor_for(divisor, total.second);
}

KERNEL sigmoid_loss_gradient(unsigned count, const real *x, const real *targets, double ignored,
                             double divisor, const double *counted, const real *loss_weight,
                             real *dx) {
    const real factor = gradient_factor(loss_weight, divisor, counted);
    FOR_EACH(i, count) {
        const real error = 1 / (1 + exp(-x[i])) - targets[i];
        dx[i] = is_ignored(targets[i], ignored) ? real(0) : error * factor;
    }
}

// loss = the sum of (a - b)^2, over the divisor.
KERNEL euclidean_loss(REDUCTION, unsigned count, const real *a, const real *b, double divisor,
                      real *loss) {
    Sums total = {0, 0};
    FOR_EACH_TERM(i, count) total.first += (a[i] - b[i]) * (a[i] - b[i]);
    if (HOLDS_TOTALS(total)) *loss = total.first / divisor;
}

// da and db are optional.
KERNEL euclidean_loss_gradient(unsigned count, const real *a, const real *b, double divisor,
                               const real *loss_weight, real *da, real *db) {
    const real factor = 2 * *loss_weight / divisor;
    FOR_EACH(i, count) {
        const real g = factor * (a[i] - b[i]);
        if (da) da[i] = g;
        if (db) db[i] = -g;
    }
}
