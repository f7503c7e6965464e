// Runs a grid on one host thread. A fiber runs CUDA threads one after another until one of them
// waits at a barrier; the next fiber then carries on. Kernels without barriers need one fiber.
#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

struct uint3 { unsigned x, y, z; };
uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr int kMaxThreads = 1024, kWarp = 32, kStackBytes = 256 << 10;

struct Fiber {
    jmp_buf state;  // Switching with swapcontext would cost a system call.
    bool started, busy;
    int thread;
};

struct Barrier {
    int expected, arrived;
    unsigned generation;
};

Fiber fibers[kMaxThreads], *current;
jmp_buf scheduler;
Barrier block_barrier, warp_barriers[kMaxThreads / kWarp];
unsigned long long exchanged[kMaxThreads];
int threads, threads_started;
unsigned long long progress;
bool reversed;
const char* failure;
void (*kernel)(void**);
void** kernel_arguments;

void become(int thread) {
    current->thread = thread;
    unsigned row = thread / blockDim.x;
    threadIdx = {thread % blockDim.x, row % blockDim.y, row / blockDim.y};
}

void yield() {
    if (!_setjmp(current->state)) _longjmp(scheduler, 1);
}

void release_if_complete(Barrier& barrier) {
    ++progress;
    if (barrier.arrived == barrier.expected) barrier.arrived = 0, ++barrier.generation;
}

void wait_at(Barrier& barrier) {
    unsigned generation = barrier.generation;
    ++barrier.arrived;
    release_if_complete(barrier);
    while (barrier.generation == generation) yield();
    become(current->thread);
}

void leave(Barrier& barrier) {
    --barrier.expected;
    release_if_complete(barrier);
}

void fiber_main() {
    for (;; yield()) {
        current->busy = true;
        while (threads_started < threads) {
            int order = threads_started++;
            become(reversed ? threads - 1 - order : order);
            kernel(kernel_arguments);
            leave(block_barrier);
            leave(warp_barriers[current->thread / kWarp]);
        }
        current->busy = false;
    }
}

void resume(Fiber& fiber) {
    static void* stacks[kMaxThreads];
    current = &fiber;
    if (_setjmp(scheduler)) return;
    if (current->started) _longjmp(current->state, 1);
    current->started = true;
    void*& stack = stacks[current - fibers];
    if (!stack) stack = malloc(kStackBytes);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {.ss_sp = stack, .ss_size = kStackBytes};
    makecontext(&context, fiber_main, 0);
    setcontext(&context);
}

void abandon_block(const char* reason) {
    failure = reason;
    threads_started = threads;
    block_barrier.expected = 0;
    for (Fiber& fiber : fibers) fiber.started = fiber.busy = false;
}

// Odd blocks downwards, then even ones upwards: a GPU promises no order, so no block may count on
// either neighbour having run, or on block 0 being the first.
unsigned block_at(unsigned turn, unsigned blocks) {
    unsigned odd = blocks / 2;
    return turn < odd ? 2 * (odd - turn) - 1 : 2 * (turn - odd);
}

void run_block() {
    // The order of threads alternates, so that a missing barrier shows whichever way it points.
    reversed = !reversed;
    threads_started = 0;
    block_barrier = {threads};
    for (int first = 0; first < threads; first += kWarp)
        warp_barriers[first / kWarp] = {threads - first < kWarp ? threads - first : kWarp};
    int used = 0;
    while (threads_started < threads) resume(fibers[used++]);
    while (block_barrier.expected > 0) {
        unsigned long long before = progress;
        for (int i = 0; i < used; ++i)
            if (fibers[i].busy) resume(fibers[i]);
        if (progress == before) abandon_block("deadlock: threads wait at different barriers");
    }
}

}  // namespace

void __syncthreads() { wait_at(block_barrier); }

// Called by code built with -fsanitize=alignment. A GPU faults where x86 would not.
extern "C" void __ubsan_handle_type_mismatch_v1(void*, void*) {
    abandon_block("misaligned address");
    _longjmp(scheduler, 1);
}

namespace emulator {

int lane() { return current->thread % kWarp; }

unsigned long long exchange(unsigned long long bits, int source_lane) {
    int thread = current->thread, warp = thread / kWarp;
    exchanged[thread] = bits;
    wait_at(warp_barriers[warp]);
    bits = exchanged[warp * kWarp + source_lane % kWarp];
    wait_at(warp_barriers[warp]);
    return bits;
}

const char* run_grid(const unsigned* extents, void (*body)(void**), void** arguments) {
    gridDim = {extents[0], extents[1], extents[2]};
    blockDim = {extents[3], extents[4], extents[5]};
    threads = blockDim.x * blockDim.y * blockDim.z;
    kernel = body, kernel_arguments = arguments, failure = nullptr;
    for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z)
        for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y)
            for (unsigned turn = 0; turn < gridDim.x && !failure; ++turn) {
                blockIdx.x = block_at(turn, gridDim.x);
                run_block();
            }
    return failure;
}

}  // namespace emulator
