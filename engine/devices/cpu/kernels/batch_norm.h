/* The pieces of batch norm that other kernels build on. */
#pragma once

#include "column_sums.h"

typedef struct {
    Index rows, channels;
    const float *x, *mean, *variance, *weight, *bias;
    double epsilon;
} Norm;

/* A row of a ReLU's mask has a bit for each channel. */
INLINE Index mask_bytes(const Norm *norm) { return divide_up(norm->channels, 8); }

typedef struct {
    const float *x;
    float *mean, *variance;
    Index rows, channels;
} Moments;

/* The two halves of a `ColumnSums` whose job is a `Moments`. */
void add_moments(const void *job, Range rows, float *sums, float *workspace);
void store_moments(const void *job, const double *totals);

typedef struct {
    Norm norm;
    const float *dy;
    const uint8_t *mask;
    const float *sum, *weighted_sum;
    float *dx;
    Index count;
} NormalizeGradient;

/* Some rows of a `NormalizeGradient`, and the workspace that they need. */
void pass_back_norm(const void *arguments, Range rows, float *workspace);
Index pass_back_floats(const Norm *norm);
