/* What every kernel is written against: scratch space, and work cut into tasks.
 *
 * A kernel is a function of a context and of one struct, whose fields are all 8 bytes wide and are listed in the
 * same order in lowering/. It first runs dry, only to learn how much scratch it takes, so it may touch tensors
 * only in its tasks. How work is cut depends on the sizes and the thread count alone, and no two tasks write one
 * number, so the bits do not depend on which thread takes which task.
 */
#pragma once

#include "vector.h"

#define EXPORTED __attribute__((visibility("default")))

enum { LINE_FLOATS = 16 };

typedef struct {
    Index threads;
    bool dry;
    char *scratch;
    Index taken_bytes, most_bytes;
    const char *failure;
} Context;

/* `workspace` is the running thread's own, and starts with arbitrary content. */
typedef void Task(const void *job, Index task, float *workspace);

/* Scratch that lasts until the kernel returns. */
float *take_floats(Context *context, Index count);

/* Returns when all `count` tasks are done. */
void run_tasks(Context *context, Task *task, const void *job, Index count, Index workspace_floats);

/* How many tasks to cut work of about so many processor cycles into: at most `most`, and at least 1. */
Index task_count(const Context *context, double cycles, Index most);

INLINE Index smaller(Index first, Index second) { return first < second ? first : second; }
INLINE Index larger(Index first, Index second) { return first > second ? first : second; }
INLINE Index divide_up(Index total, Index unit) { return (total + unit - 1) / unit; }
INLINE Index round_up(Index total, Index unit) { return divide_up(total, unit) * unit; }

/* An odd number of cache lines, so that rows this far apart do not crowd into a few cache sets. */
INLINE Index spread_step(Index floats) { return (divide_up(floats, LINE_FLOATS) | 1) * LINE_FLOATS; }

typedef struct {
    Index start, stop;
} Range;

INLINE Index length(Range range) { return range.stop - range.start; }
INLINE Range up_to(Index stop) { return (Range){0, stop}; }

/* One of `parts` nearly equal parts, cut at multiples of `unit`. */
INLINE Range part_of(Range whole, Index unit, Index parts, Index part) {
    Index units = divide_up(length(whole), unit);
    return (Range){whole.start + units * part / parts * unit,
                   smaller(whole.stop, whole.start + units * (part + 1) / parts * unit)};
}

/* For walking a range in blocks of nearly equal size, none longer than `longest`, a multiple of `unit`:
 *     for (Range block = first_block(whole, longest, unit); length(block); block = next_block(whole, block))
 */
INLINE Range first_block(Range whole, Index longest, Index unit) {
    if (length(whole) <= longest) return whole;
    Index size = round_up(divide_up(length(whole), divide_up(length(whole), longest)), unit);
    return (Range){whole.start, whole.start + size};
}

INLINE Range next_block(Range whole, Range block) {
    return (Range){block.stop, smaller(whole.stop, block.stop + length(block))};
}

/* For work that is simply a loop over independent items. */
typedef void Items(const void *arguments, Range items, float *workspace);

void run_items(Context *context, Items *items, const void *arguments, Index count, double cycles_an_item,
               Index workspace_floats);
