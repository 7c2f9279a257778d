/* Sums down the rows of a matrix: in float32 over a short run of rows, and in double from run to run. */
#pragma once

#include "kernel.h"

typedef struct {
    Index rows, width;
    double cycles_a_row;
    const void *job;
    Index workspace_floats;
    /* Optional. Called once in each task, before its rows. */
    void (*prepare)(const void *job, float *workspace);
    /* Adds the terms of some rows to `width` sums. */
    void (*add_rows)(const void *job, Range rows, float *sums, float *workspace);
    void (*finish)(const void *job, const double *totals);
} ColumnSums;

void sum_columns(Context *context, const ColumnSums *sums);

INLINE Index padded(Index channels) { return round_up(channels, LINE_FLOATS); }
