/* What each thread that runs tasks keeps for itself: scratch memory and its floating-point mode. */
#ifndef CAFFELITE_THREAD_STATE_H
#define CAFFELITE_THREAD_STATE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Tells whether it has succeeded. */
bool scratch_init(void);

/* At least `bytes` bytes, the calling thread's until it asks again or ends. NULL: out of memory. */
void *reserve_task_scratch(size_t bytes);
void *reserve_shared_scratch(size_t bytes);

/* Denormals cost over 100 cycles each on many CPUs. Returns the mode to restore. */
uint64_t flush_denormals(void);
void restore_float_mode(uint64_t mode);

#endif
