/* A caller posts its job in a free slot and works on it; idle workers help with any posted job.
 * A job ends when its tasks are done, not when every worker has turned up, so a worker that is
 * asleep, descheduled or was never started delays nothing. */
#include "runtime/pool.h"

#include <stdatomic.h>
#include <string.h>

#include "runtime/platform.h"
#include "runtime/thread_state.h"

enum {
    SLOTS = 8,                  /* Jobs at one time. Further callers work alone. */
    SPIN_NANOSECONDS = 1000000, /* Bridges the gap between two passes; waking takes 10-100 us. */
    PAUSES_PER_YIELD = 64,
};

/* One thread's share of a job. Its owner takes tasks from the front and the others from the back,
 * so that from layer to layer a core mostly meets the part of the image that is in its cache. */
struct share {
    _Alignas(CACHE_LINE) _Atomic int64_t unclaimed;
    _Atomic int64_t front, back;
};

struct job {
    task_fn run;
    const void *arguments;
    size_t scratch_bytes;
};

/* A thread may read `job` only while it holds a claimed task, which keeps the slot from reuse. */
struct slot {
    _Alignas(CACHE_LINE) atomic_bool taken;
    atomic_int share_count;
    struct job job;
    _Alignas(CACHE_LINE) _Atomic int64_t unfinished;
    atomic_int status;
    struct share shares[MAX_THREADS];
};

static atomic_int wanted_threads = 1;

/* A forked child has none of the workers, and starts again from `fresh_signals` and zeros. */
static struct slot slots[SLOTS];
static struct signals {
    _Alignas(CACHE_LINE) atomic_uint jobs_posted;
    _Alignas(CACHE_LINE) atomic_int sleepers;
    atomic_int staffed_for; /* The size for which workers were last started. */
    int workers;
    mutex lock;
    condition job_posted, resized;
} pool;
static const struct signals fresh_signals = {
    .lock = MUTEX_INITIALIZER,
    .job_posted = CONDITION_INITIALIZER,
    .resized = CONDITION_INITIALIZER,
};

/* Spins politely: with more threads than cores, the one that is waited for gets to run. */
static void relax(unsigned round)
{
    if (round % PAUSES_PER_YIELD == 0)
        yield_thread();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static bool claim(struct share *share, bool own, int64_t *task)
{
    if (share->unclaimed <= 0 || share->unclaimed-- <= 0)
        return false;
    *task = own ? share->front++ : --share->back;
    return true;
}

static void *start_scratch(const struct job *job)
{
    void *scratch = reserve_task_scratch(job->scratch_bytes);
    if (scratch)
        memset(scratch, 0, job->scratch_bytes < CACHE_LINE ? job->scratch_bytes : CACHE_LINE);
    return scratch;
}

static void work_on(struct slot *slot, int thread)
{
    int share_count = slot->share_count;
    int64_t finished = 0, task;
    void *scratch = NULL;
    for (int i = 0; i < share_count; i++) {
        int owner = (thread + i) % share_count;
        while (claim(&slot->shares[owner], owner == thread, &task)) {
            if (finished++ == 0 && !(scratch = start_scratch(&slot->job)))
                slot->status = KERNEL_OUT_OF_MEMORY;
            if (scratch)
                slot->job.run(slot->job.arguments, task, scratch);
        }
    }
    if (finished)
        slot->unfinished -= finished;
}

static void wait_for_job(unsigned seen)
{
    int64_t until = monotonic_nanoseconds() + SPIN_NANOSECONDS;
    for (unsigned round = 1; round % PAUSES_PER_YIELD || monotonic_nanoseconds() < until; round++) {
        if (pool.jobs_posted != seen)
            return;
        relax(round);
    }
    mutex_lock(&pool.lock);
    pool.sleepers++;
    while (pool.jobs_posted == seen)
        condition_wait(&pool.job_posted, &pool.lock);
    pool.sleepers--;
    mutex_unlock(&pool.lock);
}

static void wait_until_wanted(int thread)
{
    if (thread < wanted_threads)
        return;
    mutex_lock(&pool.lock);
    while (thread >= wanted_threads)
        condition_wait(&pool.resized, &pool.lock);
    mutex_unlock(&pool.lock);
}

static thread_result worker_main(void *number)
{
    int thread = (int)(intptr_t)number;
    flush_denormals();
    for (;;) {
        wait_until_wanted(thread);
        unsigned seen = pool.jobs_posted;
        for (struct slot *slot = slots; slot < slots + SLOTS; slot++)
            if (slot->taken)
                work_on(slot, thread);
        wait_for_job(seen);
    }
    return 0;
}

/* If the system refuses a thread, the others do its share; the next resize tries again. */
static void start_workers(int threads)
{
    mutex_lock(&pool.lock);
    while (pool.workers + 1 < threads &&
           start_thread(worker_main, (void *)(intptr_t)(pool.workers + 1)))
        pool.workers++;
    pool.staffed_for = threads;
    mutex_unlock(&pool.lock);
}

static struct slot *take_slot(void)
{
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++)
        if (!atomic_exchange(&slot->taken, true))
            return slot;
    return NULL;
}

static void post(struct slot *slot, struct job job, int64_t tasks, int share_count)
{
    slot->job = job;
    atomic_store_explicit(&slot->status, KERNEL_OK, memory_order_relaxed);
    atomic_store_explicit(&slot->unfinished, tasks, memory_order_relaxed);
    atomic_store_explicit(&slot->share_count, share_count, memory_order_relaxed);
    for (int i = 0; i < share_count; i++) {
        struct share *share = &slot->shares[i];
        int64_t front = tasks * i / share_count, back = tasks * (i + 1) / share_count;
        atomic_store_explicit(&share->front, front, memory_order_relaxed);
        atomic_store_explicit(&share->back, back, memory_order_relaxed);
        atomic_store_explicit(&share->unclaimed, back - front, memory_order_release);
    }
    pool.jobs_posted++;
    if (pool.sleepers) {
        mutex_lock(&pool.lock);
        condition_broadcast(&pool.job_posted);
        mutex_unlock(&pool.lock);
    }
}

static int run_shared(struct slot *slot, struct job job, int64_t tasks, int threads)
{
    if (pool.staffed_for != threads)
        start_workers(threads);
    post(slot, job, tasks, tasks < threads ? (int)tasks : threads);
    work_on(slot, 0);
    for (unsigned round = 1; slot->unfinished; round++)
        relax(round);
    int status = slot->status;
    slot->taken = false;
    return status;
}

static int run_alone(struct job job, int64_t tasks)
{
    void *scratch = start_scratch(&job);
    if (!scratch)
        return KERNEL_OUT_OF_MEMORY;
    for (int64_t task = 0; task < tasks; task++)
        job.run(job.arguments, task, scratch);
    return KERNEL_OK;
}

int pool_run(task_fn run, const void *arguments, int64_t tasks, size_t scratch_bytes)
{
    struct job job = {run, arguments, scratch_bytes};
    int threads = wanted_threads;
    struct slot *slot = threads > 1 && tasks > 1 ? take_slot() : NULL;
    uint64_t mode = flush_denormals();
    int status = slot ? run_shared(slot, job, tasks, threads) : run_alone(job, tasks);
    restore_float_mode(mode);
    return status;
}

void pool_resize(int threads)
{
    mutex_lock(&pool.lock);
    wanted_threads = threads;
    pool.staffed_for = 0;
    condition_broadcast(&pool.resized);
    mutex_unlock(&pool.lock);
}

int pool_size(void) { return wanted_threads; }

static void forget_parents_threads(void)
{
    memcpy(&pool, &fresh_signals, sizeof pool);
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++)
        if (slot->taken)
            memset(slot, 0, sizeof *slot);
}

bool pool_init(void)
{
    forget_parents_threads();
    return scratch_init() && call_after_fork(forget_parents_threads);
}
