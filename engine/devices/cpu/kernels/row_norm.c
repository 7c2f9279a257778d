/* Layer norm and RMS norm of each row, with the scale and the bias, in one pass over memory each way. */
#include "column_sums.h"
#include "softmax.h"

/* Backward, `result` is dx, and it may be `dy` or `skip`. */
typedef struct {
    const float *x, *weight, *bias, *dy, *skip;
    float *result, *dweight, *dbias;
    Index rows, channels, centres;
    double epsilon;
} RowNorm;

typedef struct {
    float mean, scale;
} Moments;

/* Runs its body for each vector of a row, with `count` a constant for all but a short last one. */
#define FOR_VECTORS(width, ...)                                                                                        \
    {                                                                                                                  \
        Index at = 0;                                                                                                  \
        for (const Index count = LANES; at + LANES <= (width); at += LANES) { __VA_ARGS__; }                           \
        const Index count = (width) - at;                                                                              \
        if (count) { __VA_ARGS__; }                                                                                    \
    }

INLINE Moments moments_of(const RowNorm *job, const float *x) {
    Vector sum = splat(0), squares = splat(0);
    if (job->centres) FOR_VECTORS(job->channels, sum += only(first_lanes(count), load_some(x + at, count) - x[0]))
    float mean = job->centres ? x[0] + sum_of_lanes(sum) / job->channels : 0;
    FOR_VECTORS(job->channels, Vector centred = only(first_lanes(count), load_some(x + at, count) - mean);
                squares += centred * centred)
    return (Moments){mean, 1 / sqrtf(sum_of_lanes(squares) / job->channels + (float)job->epsilon)};
}

static void normalize_rows(const void *arguments, Range rows, float *workspace) {
    const RowNorm job = *(const RowNorm *)arguments;
    for (Index row = rows.start; row < rows.stop; row++) {
        const float *x = job.x + row * job.channels;
        float *y = job.result + row * job.channels;
        Moments own = moments_of(&job, x);
        FOR_VECTORS(job.channels,
                    Vector scaled = (load_some(x + at, count) - own.mean) * own.scale * load_some(job.weight + at, count);
                    store_some(y + at, job.bias ? scaled + load_some(job.bias + at, count) : scaled, count))
    }
}

static void pass_back_rows(const void *arguments, Range rows, float *sums, float *workspace) {
    const RowNorm job = *(const RowNorm *)arguments;
    float *bias_sums = sums + padded(job.channels);
    for (Index start = rows.start * job.channels; start < rows.stop * job.channels; start += job.channels) {
        const float *x = job.x + start, *dy = job.dy + start;
        Moments own = moments_of(&job, x);
        Vector plain = splat(0), along = splat(0);
        FOR_VECTORS(job.channels, Vector slope = load_some(dy + at, count);
                    Vector tilted = slope * (load_some(x + at, count) - own.mean) * own.scale;
                    Vector weight = load_some(job.weight + at, count); plain += slope * weight; along += tilted * weight;
                    add_some(sums + at, tilted, LANES); add_some(bias_sums + at, slope, LANES))
        float shift = job.centres ? sum_of_lanes(plain) / job.channels : 0;
        float tilt = sum_of_lanes(along) / job.channels * own.scale;
        FOR_VECTORS(job.channels, Vector scaled = load_some(dy + at, count) * load_some(job.weight + at, count);
                    Vector dx = (scaled - shift - (load_some(x + at, count) - own.mean) * tilt) * own.scale;
                    store_some(job.result + start + at, job.skip ? dx + load_some(job.skip + start + at, count) : dx, count))
    }
}

static void store_sums(const void *arguments, const double *totals) {
    const RowNorm *job = arguments;
    for (Index at = 0; at < job->channels; at++) {
        if (job->dweight) job->dweight[at] = (float)totals[at];
        if (job->dbias) job->dbias[at] = (float)totals[padded(job->channels) + at];
    }
}

EXPORTED void singa_row_norm(Context *context, const RowNorm *job) {
    if (!job->dy) run_items(context, normalize_rows, job, job->rows, 60. + job->channels, 0);
    else
        sum_columns(context, &(ColumnSums){.rows = job->rows,
                                           .width = 2 * padded(job->channels),
                                           .job = job,
                                           .cycles_a_row = 100 + 2 * job->channels,
                                           .add_rows = pass_back_rows,
                                           .finish = store_sums});
}
