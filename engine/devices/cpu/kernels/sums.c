/* Sums over rows, and of the squares of everything. */
#include "column_sums.h"
#include "types.h"

typedef struct {
    const float *x;
    float *sums;
    Index rows, channels;
} RowSum;

static void add_rows(const void *job, Range rows, float *sums, float *workspace) {
    const RowSum sum = *(const RowSum *)job;
    for (Range few = first_block(rows, 8, 1); length(few); few = next_block(rows, few))
        for (Index at = 0; at < sum.channels; at += LANES) {
            Vector total = splat(0);
            for (Index row = few.start; row < few.stop; row++)
                total += load_some(sum.x + row * sum.channels + at, sum.channels - at);
            add_some(sums + at, total, LANES);
        }
}

static void store_sums(const void *job, const double *totals) {
    const RowSum *sum = job;
    for (Index at = 0; at < sum->channels; at++) sum->sums[at] = (float)totals[at];
}

EXPORTED void singa_sum_rows(Context *context, const RowSum *sum) {
    sum_columns(context, &(ColumnSums){.rows = sum->rows,
                                       .width = padded(sum->channels),
                                       .job = sum,
                                       .cycles_a_row = 2 + sum->channels / 4,
                                       .add_rows = add_rows,
                                       .finish = store_sums});
}

typedef struct {
    const void *items;
    Index type, size;
} Tensor;

typedef struct {
    const Tensor *tensors;
    Index tensor_count;
    float *total;
} Total;

typedef struct {
    const Total *total;
    Index size, tasks;
    double *partials;
} Job;

enum { RUN = 1024 };

static float sum_run(const float *values, Index count) {
    Vector sums[4] = {{0}};
    for (Index start = 0; start < count; start += 4 * LANES)
        UNROLLED_FOR (int j = 0; j < 4; j++) {
            Index at = start + j * LANES;
            Vector term = at < count ? load_some(values + at, count - at) : splat(0);
            sums[j] += term * term;
        }
    return sum_of_lanes(sums[0] + sums[1] + sums[2] + sums[3]);
}

/* A task's part is counted along all the tensors, laid end to end. */
static void total_part(const void *argument, Index task, float *workspace) {
    const Job *job = argument;
    Range part = part_of(up_to(job->size), RUN, job->tasks, task);
    double sum = 0;
    for (const Tensor *tensor = job->total->tensors; part.stop > 0; tensor++) {
        Index stop = smaller(part.stop, tensor->size);
        for (Index at = larger(part.start, 0); at < stop; at += RUN) {
            Index count = smaller(RUN, stop - at);
            if (tensor->type != FLOAT32) widen(tensor->items, tensor->type, at, count, workspace);
            sum += sum_run(tensor->type == FLOAT32 ? (const float *)tensor->items + at : workspace, count);
        }
        part = (Range){part.start - tensor->size, part.stop - tensor->size};
    }
    job->partials[task] = sum;
}

static void store_total(const void *argument, Index task, float *workspace) {
    const Job *job = argument;
    double sum = 0;
    for (Index part = 0; part < job->tasks; part++) sum += job->partials[part];
    *job->total->total = (float)sum;
}

EXPORTED void singa_total(Context *context, const Total *total) {
    Job job = {.total = total};
    for (Index at = 0; at < total->tensor_count; at++) job.size += total->tensors[at].size;
    job.tasks = task_count(context, job.size / 4, divide_up(job.size, RUN));
    job.partials = (double *)take_floats(context, 2 * job.tasks);
    run_tasks(context, total_part, &job, job.tasks, RUN);
    run_tasks(context, store_total, &job, 1, 0);
}
