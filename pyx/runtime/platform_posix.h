/* platform.h for Linux and macOS. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

typedef pthread_mutex_t mutex;
#define MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER
static inline void mutex_lock(mutex *lock) { pthread_mutex_lock(lock); }
static inline void mutex_unlock(mutex *lock) { pthread_mutex_unlock(lock); }

typedef pthread_cond_t condition;
#define CONDITION_INITIALIZER PTHREAD_COND_INITIALIZER
static inline void condition_wait(condition *event, mutex *lock) { pthread_cond_wait(event, lock); }
static inline void condition_broadcast(condition *event) { pthread_cond_broadcast(event); }

typedef void *thread_result;

static inline bool start_thread(thread_result (*run)(void *), void *argument)
{
    sigset_t all, previous; /* A thread inherits the mask of the one that starts it. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (started)
        pthread_detach(thread);
    return started;
}

static inline void yield_thread(void) { sched_yield(); }

static inline bool call_after_fork(void (*in_child)(void))
{
    return pthread_atfork(NULL, NULL, in_child) == 0;
}

static inline int64_t monotonic_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline void *aligned_allocate(size_t alignment, size_t bytes)
{
    void *block;
    return posix_memalign(&block, alignment, bytes) ? NULL : block;
}

static inline void aligned_free(void *block) { free(block); }

typedef pthread_key_t thread_block;
static inline bool thread_block_init(thread_block *key) { return !pthread_key_create(key, free); }
static inline void *thread_block_get(thread_block key) { return pthread_getspecific(key); }

static inline bool thread_block_set(thread_block key, void *block)
{
    return pthread_setspecific(key, block) == 0;
}

static inline size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

static inline void discard_pages(void *first, size_t bytes)
{
#ifdef __APPLE__
    madvise(first, bytes, MADV_FREE); /* There, MADV_DONTNEED keeps the contents. */
#else
    madvise(first, bytes, MADV_DONTNEED);
#endif
}
