// Convolution without cuDNN. The window slides over the *image* and has one position per pixel
// of the *grid*. A tap at p * stride - pad + t * dilation outside the image reads 0.

struct Axis {
    unsigned image, grid, kernel, stride, pad, dilation;
};

// The pixel that a tap reads, or -1.
DEVICE int pixel_of(Axis axis, unsigned position, unsigned tap) {
    const uint64 pixel = uint64(position) * axis.stride + uint64(tap) * axis.dilation - axis.pad;
    return pixel < axis.image ? int(pixel) : -1;
}

// The position at which a tap reads a pixel, or -1.
DEVICE int position_of(Axis axis, unsigned pixel, unsigned tap) {
    const uint64 reach = uint64(tap) * axis.dilation;
    if (reach > pixel + axis.pad) return -1;
    const unsigned distance = pixel + axis.pad - unsigned(reach), position = distance / axis.stride;
    return position * axis.stride == distance && position < axis.grid ? int(position) : -1;
}

// Any number of axes, given from the last to the first. One image (channels, pixels) has the
// columns (channels, taps, positions).

KERNEL image_to_columns(unsigned count, unsigned rank, const Axis *axes, unsigned pixels,
                        unsigned taps, unsigned positions, const real *image, real *columns) {
    FOR_EACH(i, count) {
        unsigned position = i % positions, tap = i / positions % taps;
        unsigned place = i / positions / taps * pixels, stride = 1;
        int pixel = 0;
        for (unsigned a = 0; a < rank && pixel >= 0; ++a) {
            const Axis axis = axes[a];
            pixel = pixel_of(axis, position % axis.grid, tap % axis.kernel);
            place += pixel * stride;
            position /= axis.grid, tap /= axis.kernel, stride *= axis.image;
        }
        columns[i] = pixel < 0 ? real(0) : image[place];
    }
}

// Each pixel becomes the sum of the entries that image_to_columns copies it to.
KERNEL columns_to_image(unsigned count, unsigned rank, const Axis *axes, unsigned pixels,
                        unsigned taps, unsigned positions, const real *columns, real *image) {
    FOR_EACH(i, count) {
        real sum = 0;
        for (unsigned t = 0; t < taps; ++t) {
            unsigned pixel = i % pixels, tap = t;
            unsigned place = (i / pixels * taps + t) * positions, stride = 1;
            int position = 0;
            for (unsigned a = 0; a < rank && position >= 0; ++a) {
                const Axis axis = axes[a];
                position = position_of(axis, pixel % axis.image, tap % axis.kernel);
                place += position * stride;
                pixel /= axis.image, tap /= axis.kernel, stride *= axis.grid;
            }
            if (position >= 0) sum += columns[place];
        }
        image[i] = sum;
    }
}

// Depthwise, on two axes: image and grid are (N, channels, ., .), the weights (channels, ., .).

// Each value of the target sums its taps of the source: the grid from the image, or the reverse.
template <bool TO_GRID>
DEVICE void depthwise(unsigned count, unsigned channels, Axis rows, Axis columns,
                      const real *source, const real *weights, real *target) {
    const auto size = [](Axis axis, bool of_grid) { return of_grid ? axis.grid : axis.image; };
    const auto reached = [](Axis axis, unsigned from, unsigned tap) {
        return TO_GRID ? pixel_of(axis, from, tap) : position_of(axis, from, tap);
    };
    const unsigned height = size(rows, TO_GRID), width = size(columns, TO_GRID);
    const unsigned source_height = size(rows, !TO_GRID), source_width = size(columns, !TO_GRID);
    FOR_EACH(i, count) {
        const unsigned line = i / width, plane = line / height;
        const real *filter = weights + plane % channels * rows.kernel * columns.kernel;
        const real *values = source + plane * source_height * source_width;
        real sum = 0;
        for (unsigned r = 0; r < rows.kernel; ++r) {
            const int h = reached(rows, line % height, r);
            for (unsigned s = 0; s < columns.kernel && h >= 0; ++s) {
                const int w = reached(columns, i % width, s);
                if (w >= 0) sum += filter[r * columns.kernel + s] * values[h * source_width + w];
            }
        }
        target[i] = sum;
    }
}

KERNEL depthwise_to_grid(unsigned count, unsigned channels, Axis rows, Axis columns,
                         const real *image, const real *weights, real *grid) {
    depthwise<true>(count, channels, rows, columns, image, weights, grid);
}

KERNEL depthwise_to_image(unsigned count, unsigned channels, Axis rows, Axis columns,
                          const real *grid, const real *weights, real *image) {
    depthwise<false>(count, channels, rows, columns, grid, weights, image);
}

// One group per weight, to which the sum of image * grid over `terms` = N * positions is added.
KERNEL depthwise_add_to_weights(REDUCTION, unsigned terms, unsigned channels, Axis rows,
                                Axis columns, const real *image, const real *grid, real *weights) {
    const unsigned s = GROUP % columns.kernel, r = GROUP / columns.kernel % rows.kernel;
    const unsigned c = GROUP / columns.kernel / rows.kernel;
    Sums total = {0, 0};
    FOR_EACH_TERM(j, terms) {
        const unsigned column = j % columns.grid, row = j / columns.grid % rows.grid;
        const unsigned plane = j / columns.grid / rows.grid * channels + c;
        const int h = pixel_of(rows, row, r), w = pixel_of(columns, column, s);
        if (h >= 0 && w >= 0)
            total.first += image[(plane * rows.image + h) * columns.image + w] *
                           grid[(plane * rows.grid + row) * columns.grid + column];
    }
    if (HOLDS_TOTALS(total)) weights[GROUP] += total.first;
}
