#include "column_sums.h"

enum { RUN_ROWS = 128 };

typedef struct {
    const ColumnSums *sums;
    Index tasks;
    double *partials;
} Job;

static void sum_part(const void *argument, Index task, float *workspace) {
    const Job *job = argument;
    const ColumnSums *sums = job->sums;
    Range part = part_of(up_to(sums->rows), 1, job->tasks, task);
    double *totals = job->partials + task * sums->width;
    float *run_sums = workspace, *own = workspace + sums->width;
    memset(totals, 0, sums->width * sizeof *totals);
    if (sums->prepare) sums->prepare(sums->job, own);
    for (Range rows = first_block(part, RUN_ROWS, 1); length(rows); rows = next_block(part, rows)) {
        fill_floats(run_sums, 0, sums->width);
        sums->add_rows(sums->job, rows, run_sums, own);
        for (Index at = 0; at < sums->width; at++) totals[at] += run_sums[at];
    }
}

static void finish(const void *argument, Index task, float *workspace) {
    const Job *job = argument;
    Index width = job->sums->width;
    for (Index part = 1; part < job->tasks; part++)
        for (Index at = 0; at < width; at++) job->partials[at] += job->partials[part * width + at];
    job->sums->finish(job->sums->job, job->partials);
}

void sum_columns(Context *context, const ColumnSums *sums) {
    Index tasks = task_count(context, sums->rows * sums->cycles_a_row, divide_up(sums->rows, 16));
    Job job = {sums, tasks, (double *)take_floats(context, 2 * tasks * sums->width)};
    run_tasks(context, sum_part, &job, tasks, sums->width + sums->workspace_floats);
    run_tasks(context, finish, &job, 1, 0);
}
