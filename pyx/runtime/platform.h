/* All that the compiled code asks of the operating system. Kernels never include it.
 *
 * Each system's header defines these, with the meaning of their namesakes in POSIX:
 *
 *     mutex, MUTEX_INITIALIZER, mutex_lock, mutex_unlock
 *     condition, CONDITION_INITIALIZER, condition_wait, condition_broadcast
 *     yield_thread, monotonic_nanoseconds, page_size
 *     aligned_allocate (NULL: out of memory), aligned_free
 *
 * and these. One that returns a bool tells whether it has succeeded.
 *
 *     start_thread       Runs a function that returns a `thread_result`. Nobody joins the thread,
 *                        and no signal is delivered to it.
 *     thread_block_init  Makes a `thread_block` name one pointer per thread, at first NULL, which
 *                        goes to aligned_free when its thread ends. With _get and _set.
 *     call_after_fork    Registers a function for each forked child to call.
 *     discard_pages      Gives whole pages back. They stay usable, with unspecified contents. */
#ifndef CAFFELITE_PLATFORM_H
#define CAFFELITE_PLATFORM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#include "runtime/platform_windows.h"
#else
#include "runtime/platform_posix.h"
#endif

#endif
