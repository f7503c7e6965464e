// What all kernels share. It is put before each source, after definitions of `real` and WIDTH.
//
// Arrays are dense, in Caffe's layout, and hold fewer than 2^31 values, so an unsigned index
// cannot overflow in a grid-stride loop. A pointer called optional may be null. Unless a kernel
// says otherwise, it overwrites its results, and they overlap none of its operands.

#define KERNEL extern "C" __global__ void
#define DEVICE __device__ __forceinline__

typedef unsigned long long uint64;

constexpr unsigned WARP = 32, WHOLE_WARP = 0xffffffffu;

// Deals the numbers below `count` to teams of consecutive threads; a team is 1 thread or a warp.
#define FOR_EACH_IN_TEAMS(i, count, team)                                            \
    for (unsigned i = (blockIdx.x * blockDim.x + threadIdx.x) / (team); i < (count); \
         i += gridDim.x * blockDim.x / (team))
#define FOR_EACH(i, count) FOR_EACH_IN_TEAMS(i, count, 1)

// WIDTH consecutive values, which one instruction loads. WIDTH is 4 only if every run of values
// that a kernel treats alike starts at a multiple of 4.
struct alignas(sizeof(real) * WIDTH) Pack {
    real at[WIDTH];
};
#define FOR_LANES(k) for (unsigned k = 0; k < WIDTH; ++k)

template <class T> DEVICE T team_sum(T value, unsigned team) {
    for (unsigned bit = team / 2; bit; bit /= 2) value += __shfl_xor_sync(WHOLE_WARP, value, bit);
    return value;
}

// Reductions. Each group of terms is summed by `parts` consecutive blocks, and the block that
// finishes last adds up the parts. The order of additions is fixed, so results repeat exactly.

struct Sums {
    double first, second;
};

// `partials` has room for each block's Sums, and `arrivals` has a zero for each group, which is
// zero again afterwards. With one part, neither is touched.
#define REDUCTION unsigned parts, double *partials, unsigned *arrivals
#define GROUP (blockIdx.x / parts)
#define FOR_EACH_TERM_IN_TEAMS(i, count, team)                                               \
    for (unsigned i = (blockIdx.x % parts * blockDim.x + threadIdx.x) / (team); i < (count); \
         i += parts * blockDim.x / (team))
#define FOR_EACH_TERM(i, count) FOR_EACH_TERM_IN_TEAMS(i, count, 1)
// All threads must reach this. It is true in one thread per group, whose `sums` are the totals.
#define HOLDS_TOTALS(sums) reduce_group(sums, parts, partials, arrivals)

// The result is in thread 0.
DEVICE Sums block_sum(Sums sums) {
    __shared__ Sums of_warp[WARP];
    sums = {team_sum(sums.first, WARP), team_sum(sums.second, WARP)};
    if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = sums;
    __syncthreads();
    if (threadIdx.x == 0)
        for (unsigned warp = 1; warp < blockDim.x / WARP; ++warp) {
            sums.first += of_warp[warp].first;
            sums.second += of_warp[warp].second;
        }
    return sums;
}

DEVICE bool reduce_group(Sums &sums, unsigned parts, volatile double *partials,
                         unsigned *arrivals) {
    __shared__ bool is_last;
    sums = block_sum(sums);
    if (parts == 1) return threadIdx.x == 0;
    if (threadIdx.x == 0) {
        partials[2 * blockIdx.x] = sums.first;
        partials[2 * blockIdx.x + 1] = sums.second;
        __threadfence();  // The part is visible before it is counted,
        is_last = atomicAdd(&arrivals[GROUP], 1u) == parts - 1;
        __threadfence();  // and the others' parts are read only after they have been.
    }
    __syncthreads();
    if (!is_last) return false;
    sums = {0, 0};
    for (unsigned part = threadIdx.x; part < parts; part += blockDim.x) {
        sums.first += partials[2 * (GROUP * parts + part)];
        sums.second += partials[2 * (GROUP * parts + part) + 1];
    }
    sums = block_sum(sums);
    if (threadIdx.x == 0) arrivals[GROUP] = 0;
    return threadIdx.x == 0;
}
