/* Max pooling joined to the batch norm after it: pooled pixels pass from one to the other while in cache. */
#include "batch_norm.h"
#include "pooling.h"

enum { BLOCK_FLOATS = 4096 };

static double pixel_cycles(const Pooling *pooling) {
    return (double)(tap_count(&pooling->window) + 1) * (4 + pooling->channels / 2);
}

typedef struct {
    Pooling pooling;
    Moments moments;
} PooledMoments;

static void pool_first_pixel(const void *job, Index task, float *workspace) {
    max_pool_pixels(&((const PooledMoments *)job)->pooling, up_to(1));
}

static void add_pooled_moments(const void *argument, Range pixels, float *sums, float *workspace) {
    const PooledMoments *job = argument;
    max_pool_pixels(&job->pooling, (Range){larger(pixels.start, 1), pixels.stop});
    add_moments(&job->moments, pixels, sums, workspace);
}

static void store_pooled_moments(const void *job, const double *totals) {
    store_moments(&((const PooledMoments *)job)->moments, totals);
}

EXPORTED void singa_pooled_moments(Context *context, const PooledMoments *job) {
    /* Every task takes its sums about this pixel. */
    run_tasks(context, pool_first_pixel, job, 1, 0);
    sum_columns(context, &(ColumnSums){.rows = job->moments.rows,
                                       .width = 2 * padded(job->moments.channels),
                                       .job = job,
                                       .cycles_a_row = pixel_cycles(&job->pooling),
                                       .add_rows = add_pooled_moments,
                                       .finish = store_pooled_moments});
}

typedef struct {
    Pooling pooling;
    NormalizeGradient gradient;
} PooledGradient;

static Index block_pixels(const Norm *norm) { return larger(8, BLOCK_FLOATS / norm->channels); }

static void unpool_part(const void *argument, Range part, float *workspace) {
    const PooledGradient *job = argument;
    const Norm *norm = &job->gradient.norm;
    for (Range pixels = first_block(part, block_pixels(norm), 1); length(pixels); pixels = next_block(part, pixels)) {
        NormalizeGradient block = job->gradient;
        block.norm.x += pixels.start * norm->channels;
        block.dy += pixels.start * norm->channels;
        if (block.mask) block.mask += pixels.start * mask_bytes(norm);
        block.dx = workspace + pass_back_floats(norm);
        pass_back_norm(&block, up_to(length(pixels)), workspace);
        unpool_pixels(&job->pooling, pixels, block.dx);
    }
}

EXPORTED void singa_pooled_normalize_gradient(Context *context, const PooledGradient *job) {
    const Norm *norm = &job->gradient.norm;
    run_items(context, unpool_part, job, norm->rows, pixel_cycles(&job->pooling),
              pass_back_floats(norm) + block_pixels(norm) * norm->channels);
}
