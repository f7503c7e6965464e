// Pools (planes, rows.size, columns.size) into (planes, rows.windows, columns.windows).
// A window that lies wholly outside the image gives 0, has index -1, and passes no gradient.

struct Axis {
    unsigned size, windows, kernel, stride, pad;
};

struct Span {
    unsigned start, length;
    real divisor;  // Of an average: padding counts, an overhang beyond it does not.
};

DEVICE Span window_span(Axis axis, unsigned window) {
    const long long size = axis.size, start = (long long)window * axis.stride - axis.pad;
    const long long stop = min(start + axis.kernel, size + axis.pad), first = max(start, 0ll);
    const long long length = max(min(stop, size) - first, 0ll);
    return {unsigned(first), unsigned(length), real(max(stop - start, 1ll))};
}

// The windows that cover a position.
#define FOR_WINDOWS_OVER(window, axis, position)                                                \
    for (unsigned padded = (position) + axis.pad,                                               \
                  window = padded < axis.kernel ? 0 : (padded - axis.kernel) / axis.stride + 1, \
                  stop = min(padded / axis.stride + 1, axis.windows);                           \
         window < stop; ++window)

// One output's window, whose pixels a team shares.
struct Window {
    Span down, across;
    unsigned plane_start, width;

    __device__ Window(unsigned output, Axis rows, Axis columns) {
        const unsigned line = output / columns.windows;
        down = window_span(rows, line % rows.windows);
        across = window_span(columns, output % columns.windows);
        plane_start = line / rows.windows * rows.size * columns.size;
        width = columns.size;
    }

    // Calls visit(h * width + w), in ascending order, for this thread's share.
    template <class Visit> __device__ void for_each_pixel(unsigned team, Visit visit) const {
        const unsigned corner = down.start * width + across.start;
        if (team == 1) {
            for (unsigned h = 0; h < down.length; ++h)
                for (unsigned w = 0; w < across.length; ++w) visit(corner + h * width + w);
        } else {
            for (unsigned j = threadIdx.x % team; j < down.length * across.length; j += team)
                visit(corner + j / across.length * width + j % across.length);
        }
    }
};

struct Best {
    real value;
    int index;

    // NaN beats any number, and among equals the first wins.
    __device__ void consider(real other, int other_index) {
        const bool tied = other == value || (isnan(other) && isnan(value));
        const bool wins = tied ? other_index < index : isnan(other) || other > value;
        if (other_index >= 0 && (index < 0 || wins)) value = other, index = other_index;
    }
};

// `indices` and `mask`, both optional, get h * W + w of each maximum.
KERNEL max_pool(unsigned outputs, unsigned team, Axis rows, Axis columns, const real *x, real *y,
                int *indices, real *mask) {
    FOR_EACH_IN_TEAMS(i, outputs, team) {
        const Window window(i, rows, columns);
        Best best = {0, -1};
        const real *plane = x + window.plane_start;
        window.for_each_pixel(team, [&](unsigned at) { best.consider(plane[at], at); });
        for (unsigned bit = team / 2; bit; bit /= 2) {
            const real value = __shfl_xor_sync(WHOLE_WARP, best.value, bit);
            const int index = __shfl_xor_sync(WHOLE_WARP, best.index, bit);
            best.consider(value, index);
        }
        if (threadIdx.x % team) continue;
        y[i] = best.value;
        if (indices) indices[i] = best.index;
        if (mask) mask[i] = best.index;
    }
}

KERNEL average_pool(unsigned outputs, unsigned team, Axis rows, Axis columns, const real *x,
                    real *y) {
    FOR_EACH_IN_TEAMS(i, outputs, team) {
        const Window window(i, rows, columns);
        real sum = 0, lost = 0;  // Kahan's sum: a plain one drops small terms in global pooling.
        window.for_each_pixel(team, [&](unsigned at) {
            const real term = x[window.plane_start + at] - lost, next = sum + term;
            lost = isinf(next) ? real(0) : (next - sum) - term;
            sum = next;
        });
        sum = team_sum(sum, team);
        if (threadIdx.x % team == 0) y[i] = sum / (window.down.divisor * window.across.divisor);
    }
}

// Each input gathers from its windows, so nothing is added atomically. With `indices` it is the
// gradient of max_pool, and they are only compared; without, that of average_pool.
KERNEL pool_gradient(unsigned inputs, Axis rows, Axis columns, const real *dy, const int *indices,
                     real *dx) {
    FOR_EACH(i, inputs) {
        const unsigned line = i / columns.size, w = i % columns.size;
        const unsigned plane = line / rows.size, h = line % rows.size;
        real sum = 0;
        FOR_WINDOWS_OVER(row, rows, h) FOR_WINDOWS_OVER(column, columns, w) {
            const unsigned output = (plane * rows.windows + row) * columns.windows + column;
            if (!indices)
                sum += dy[output] /
                       (window_span(rows, row).divisor * window_span(columns, column).divisor);
            else if (indices[output] == int(h * columns.size + w))
                sum += dy[output];
        }
        dx[i] = sum;
    }
}
