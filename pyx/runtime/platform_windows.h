/* platform.h for 64-bit Windows, which has one calling convention. */
#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#include <malloc.h>
#include <windows.h>

typedef SRWLOCK mutex;
#define MUTEX_INITIALIZER SRWLOCK_INIT
static inline void mutex_lock(mutex *lock) { AcquireSRWLockExclusive(lock); }
static inline void mutex_unlock(mutex *lock) { ReleaseSRWLockExclusive(lock); }

typedef CONDITION_VARIABLE condition;
#define CONDITION_INITIALIZER CONDITION_VARIABLE_INIT
static inline void condition_broadcast(condition *event) { WakeAllConditionVariable(event); }

static inline void condition_wait(condition *event, mutex *lock)
{
    SleepConditionVariableSRW(event, lock, INFINITE, 0);
}

typedef DWORD thread_result;

/* Windows starts a thread of its own for each Ctrl-C, so there is nothing to block. */
static inline bool start_thread(thread_result (*run)(void *), void *argument)
{
    HANDLE thread = CreateThread(NULL, 0, run, argument, 0, NULL);
    if (thread)
        CloseHandle(thread);
    return thread != NULL;
}

static inline void yield_thread(void) { SwitchToThread(); }

static inline bool call_after_fork(void (*in_child)(void))
{
    (void)in_child; /* No process ever forks. */
    return true;
}

static inline int64_t monotonic_nanoseconds(void)
{
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);
    return (int64_t)(ticks.QuadPart * (1e9 / per_second.QuadPart));
}

static inline void *aligned_allocate(size_t alignment, size_t bytes)
{
    return _aligned_malloc(bytes, alignment);
}

static inline void aligned_free(void *block) { _aligned_free(block); }

/* Fiber-local storage is per thread too, and unlike thread-local storage it has destructors. */
typedef DWORD thread_block;
static inline void *thread_block_get(thread_block key) { return FlsGetValue(key); }
static inline bool thread_block_set(thread_block key, void *block) { return FlsSetValue(key, block); }

static inline bool thread_block_init(thread_block *key)
{
    return (*key = FlsAlloc(aligned_free)) != FLS_OUT_OF_INDEXES;
}

static inline size_t page_size(void)
{
    SYSTEM_INFO info;
    GetSystemInfo(&info);
    return info.dwPageSize;
}

static inline void discard_pages(void *first, size_t bytes)
{
    if (VirtualAlloc(first, bytes, MEM_RESET, PAGE_READWRITE))
        VirtualUnlock(first, bytes); /* Pages that were not locked leave the working set. */
}
