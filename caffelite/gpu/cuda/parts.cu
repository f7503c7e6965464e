// Copies between a whole array and a dense part of it. With `to_whole` the part is read, and the
// rest of the whole stays as it is; otherwise the part is written.

// The part is `length` packs from `start` on, in each row of `whole_length` packs.
KERNEL copy_rows(unsigned count, unsigned length, unsigned whole_length, unsigned start,
                 unsigned to_whole, const Pack *source, Pack *target) {
    FOR_EACH(i, count) {
        const unsigned place = i / length * whole_length + start + i % length;
        target[to_whole ? place : i] = source[to_whole ? i : place];
    }
}

// The part is a box that begins at `start`. For each of its axes, from the last to the first,
// `axes` holds its size and the whole's stride. With the strides in another order, it transposes.
KERNEL copy_box(unsigned count, unsigned rank, const unsigned *axes, unsigned start,
                unsigned to_whole, const real *source, real *target) {
    FOR_EACH(i, count) {
        unsigned place = start, rest = i;
        for (unsigned axis = 0; axis < rank; ++axis) {
            place += rest % axes[2 * axis] * axes[2 * axis + 1];
            rest /= axes[2 * axis];
        }
        target[to_whole ? place : i] = source[to_whole ? i : place];
    }
}
