#include "kernel.h"

#include "pool.h"

/* In a sanitized build, each piece of scratch is followed by a gap that it is an error to touch. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { GAP_BYTES = 256 };
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)0)
enum { GAP_BYTES = 0 };
#endif

/* Below the first, handing a task to another core costs more than it saves. Above the second, a thread gets several
 * tasks, so that a slow core's work can be taken over. */
enum { SHORTEST_TASK_CYCLES = 6000, LONG_TASK_CYCLES = 500000, MOST_TASKS_A_THREAD = 8 };

static Index bytes_for(Index floats) { return round_up(floats * (Index)sizeof(float), 128) + GAP_BYTES; }

float *take_floats(Context *context, Index count) {
    Index start = context->taken_bytes;
    context->taken_bytes += bytes_for(count);
    context->most_bytes = larger(context->most_bytes, context->taken_bytes);
    if (context->dry) return NULL;
    ASAN_POISON_MEMORY_REGION(context->scratch + start, bytes_for(count));
    ASAN_UNPOISON_MEMORY_REGION(context->scratch + start, count * sizeof(float));
    return (float *)(context->scratch + start);
}

typedef struct {
    Task *task;
    const void *job;
    char *workspaces;
    Index workspace_bytes;
} Tasks;

static void run_task(const void *job, Index task, Index thread) {
    const Tasks *tasks = job;
    tasks->task(tasks->job, task, (float *)(tasks->workspaces + thread * tasks->workspace_bytes));
}

void run_tasks(Context *context, Task *task, const void *job, Index count, Index workspace_floats) {
    Index mark = context->taken_bytes, threads = count > 1 ? context->threads : 1;
    for (Index thread = 0; thread < threads; thread++) take_floats(context, workspace_floats);
    if (!context->dry)
        share_out(threads, run_task, &(Tasks){task, job, context->scratch + mark, bytes_for(workspace_floats)}, count);
    context->taken_bytes = mark;
}

Index task_count(const Context *context, double cycles, Index most) {
    Index threads = context->threads, count = smaller((Index)(cycles / SHORTEST_TASK_CYCLES), threads);
    if (threads > 1 && count == threads)
        count *= larger(1, smaller((Index)(cycles / LONG_TASK_CYCLES) / threads, MOST_TASKS_A_THREAD));
    if (count > most) count = most > threads ? most / threads * threads : most;
    return larger(count, 1);
}

typedef struct {
    Items *items;
    const void *arguments;
    Index count, tasks;
} Loop;

static void run_part(const void *job, Index task, float *workspace) {
    const Loop *loop = job;
    loop->items(loop->arguments, part_of(up_to(loop->count), 1, loop->tasks, task), workspace);
}

void run_items(Context *context, Items *items, const void *arguments, Index count, double cycles_an_item,
               Index workspace_floats) {
    Loop loop = {items, arguments, count, task_count(context, count * cycles_an_item, count)};
    run_tasks(context, run_part, &loop, loop.tasks, workspace_floats);
}
