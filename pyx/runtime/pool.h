/* The thread pool. runtime.h has the contract of parallel_for. */
#ifndef CAFFELITE_POOL_H
#define CAFFELITE_POOL_H

#include <stdbool.h>

#include "runtime/runtime.h"

/* Call once, before anything else. Tells whether it has succeeded. */
bool pool_init(void);

/* `threads` counts the caller, and is from 1 to MAX_THREADS. Workers start when first needed. */
void pool_resize(int threads);
int pool_size(void);

int pool_run(task_fn run, const void *job, int64_t tasks, size_t scratch_bytes);

#endif
