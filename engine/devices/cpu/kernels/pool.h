/* Threads that share out numbered tasks. */
#pragma once

#include "vector.h"

typedef void Work(const void *job, Index task, Index thread);

/* Calls `work` once for each task, on the caller and up to `threads` - 1 others, and waits for them all. */
void share_out(Index threads, Work *work, const void *job, Index tasks);
