/* Batch norm with its skip connection and activation, in two passes over memory each way. */
#include "batch_norm.h"

#include "formula.h"
#include "maths.h"

/* Any other activation is a formula. */
enum { NONE, RELU, SILU, HARD_SWISH };

INLINE Vector activated(Vector x, const int activation) {
    if (activation == SILU) return x * sigmoid(x);
    if (activation == HARD_SWISH) return x * clamp(x * (1.f / 6) + 0.5f, 0, 1);
    return activation == RELU ? rectify(x) : x;
}

INLINE Vector slope_of(Vector x, const int activation) {
    if (activation == SILU) {
        Vector gate = sigmoid(x);
        return gate + x * gate * (1 - gate);
    }
    Vector gate = clamp(x * (1.f / 6) + 0.5f, 0, 1);
    return gate + only((gate > 0) & (gate < 1), x * (1.f / 6));
}

/* Per-channel vectors in a workspace, padded to whole vectors. */
typedef struct {
    float *mean, *inverse_deviation, *scale, *bias;
} Channels;

enum { CHANNEL_VECTORS = sizeof(Channels) / sizeof(float *) };

INLINE Channels channels_in(const Norm *norm, float *workspace) {
    Index step = padded(norm->channels);
    return (Channels){workspace, workspace + step, workspace + 2 * step, workspace + 3 * step};
}

static Channels prepare_channels(const Norm *norm, float *workspace) {
    Channels channels = channels_in(norm, workspace);
    for (Index at = 0; at < norm->channels; at += LANES) {
        Index count = norm->channels - at;
        Vector inverse = 1 / square_root(load_some(norm->variance + at, count) + (float)norm->epsilon);
        store(channels.mean + at, load_some(norm->mean + at, count));
        store(channels.inverse_deviation + at, inverse);
        store(channels.scale + at, inverse * load_some(norm->weight + at, count));
        store(channels.bias + at, norm->bias ? load_some(norm->bias + at, count) : splat(0));
    }
    return channels;
}

INLINE Vector centred(const Channels *channels, const float *x, Index at, Index count) {
    return load_some(x + at, count) - load(channels->mean + at);
}

INLINE Vector normalized(const Channels *channels, const float *x, Index at, Index count) {
    return centred(channels, x, at, count) * load(channels->scale + at) + load(channels->bias + at);
}

INLINE void write_mask(uint8_t *row, Index at, Index count, Integers positive) {
    unsigned bits = bits_of(positive) & (count < LANES ? (1u << count) - 1 : ~0u);
    uint8_t *byte = row + (at >> 3);
    *byte = LANES == 4 && at & 4 ? *byte | bits << 4 : bits;
    if (LANES == 16 && count > 8) byte[1] = bits >> 8;
}

INLINE Vector masked(Vector gradient, const uint8_t *row, Index at, Index count) {
    const uint8_t *byte = row + (at >> 3);
    unsigned bits = LANES == 4 ? *byte >> (at & 4) : *byte;
    if (LANES == 16 && count > 8) bits |= byte[1] << 8;
    return only(condition_of(bits), gradient);
}

/* How many rows go through a formula together. */
INLINE Index formula_rows(const Norm *norm) { return larger(1, 4 * BLOCK / norm->channels); }

INLINE double row_cycles(const Norm *norm, const Formula *formula) {
    return 8 + (double)norm->channels / LANES * (8 + (formula ? formula->cycles : 0));
}

/* Sums are taken about the first row, so that a large mean does not swamp the variance. */
void add_moments(const void *job, Range rows, float *sums, float *workspace) {
    const Moments moments = *(const Moments *)job;
    float *squares = sums + padded(moments.channels);
    for (Index row = rows.start; row < rows.stop; row += 4) {
        /* The first row adds nothing, so it can stand in for those past the end. */
        const float *four[4];
        UNROLLED_FOR (int i = 0; i < 4; i++)
            four[i] = moments.x + (row + i < rows.stop ? row + i : 0) * moments.channels;
        for (Index at = 0; at < moments.channels; at += LANES) {
            Index count = moments.channels - at;
            Vector shift = load_some(moments.x + at, count), sum = splat(0), square = splat(0);
            UNROLLED_FOR (int i = 0; i < 4; i++) {
                Vector term = load_some(four[i] + at, count) - shift;
                sum += term;
                square += term * term;
            }
            add_some(sums + at, sum, LANES);
            add_some(squares + at, square, LANES);
        }
    }
}

void store_moments(const void *job, const double *totals) {
    const Moments *moments = job;
    for (Index at = 0; at < moments->channels; at++) {
        double offset = totals[at] / moments->rows;
        double variance = totals[padded(moments->channels) + at] / moments->rows - offset * offset;
        moments->mean[at] = (float)(moments->x[at] + offset);
        moments->variance[at] = variance < 0 ? 0 : (float)variance;
    }
}

EXPORTED void singa_moments(Context *context, const Moments *moments) {
    sum_columns(context, &(ColumnSums){.rows = moments->rows,
                                       .width = 2 * padded(moments->channels),
                                       .job = moments,
                                       .cycles_a_row = 4 + moments->channels / 2,
                                       .add_rows = add_moments,
                                       .finish = store_moments});
}

typedef struct {
    Norm norm;
    const float *skip;
    float *y;
    uint8_t *mask;
    Index built_in;
    const Formula *activation;
} Normalize;

/* The input lies in memory, and many short rows hide from the hardware that it is read in order. */
enum { AHEAD_BYTES = 2048 };

INLINE void fetch_ahead(const float *place) { __builtin_prefetch((const char *)place + AHEAD_BYTES); }

INLINE void normalize_vector(const Normalize *normalize, const Channels *channels, Index row, Index at, Index count,
                             const int activation) {
    Index start = row * normalize->norm.channels;
    fetch_ahead(normalize->norm.x + start + at);
    fetch_ahead(normalize->y + start + at);
    Vector y = normalized(channels, normalize->norm.x + start, at, count);
    if (normalize->skip) y += load_some(normalize->skip + start + at, count);
    if (activation == RELU && normalize->mask)
        write_mask(normalize->mask + row * mask_bytes(&normalize->norm), at, count, y > 0);
    store_some(normalize->y + start + at, activated(y, activation), count);
}

INLINE void normalize_with(const Normalize *arguments, Channels channels, Range rows, const int activation) {
    const Normalize normalize = *arguments;
    Index width = normalize.norm.channels, whole = width / LANES * LANES;
    for (Index row = rows.start; row < rows.stop; row++) {
        for (Index at = 0; at < whole; at += LANES) normalize_vector(&normalize, &channels, row, at, LANES, activation);
        if (whole < width) normalize_vector(&normalize, &channels, row, whole, width - whole, activation);
    }
}

static void normalize_rows(const Normalize *normalize, Channels channels, Range rows) {
    UNROLLED_FOR (int activation = NONE; activation <= HARD_SWISH; activation++)
        if (normalize->built_in == activation) normalize_with(normalize, channels, rows, activation);
}

static void normalize_part(const void *arguments, Range part, float *workspace) {
    const Normalize *normalize = arguments;
    const Norm *norm = &normalize->norm;
    Channels channels = prepare_channels(norm, workspace);
    if (!normalize->activation) {
        normalize_rows(normalize, channels, part);
        return;
    }
    float **slots = make_slots(normalize->activation, workspace + CHANNEL_VECTORS * padded(norm->channels));
    run_setup(normalize->activation, slots, BLOCK);
    for (Range rows = first_block(part, formula_rows(norm), 1); length(rows); rows = next_block(part, rows)) {
        normalize_rows(normalize, channels, rows);
        apply_in_place(normalize->activation, slots, normalize->y + rows.start * norm->channels,
                       length(rows) * norm->channels);
    }
}

EXPORTED void singa_normalize(Context *context, const Normalize *normalize) {
    const Norm *norm = &normalize->norm;
    run_items(context, normalize_part, normalize, norm->rows, row_cycles(norm, normalize->activation),
              CHANNEL_VECTORS * padded(norm->channels) +
                  (normalize->activation ? formula_floats(normalize->activation) : 0));
}

typedef struct {
    Norm norm;
    const float *dy, *more_dy;
    const uint8_t *mask;
    float *passed, *sum, *weighted_sum;
    Index built_in;
    const Formula *slope;
} NormalizeSums;

static void prepare_sums(const void *job, float *workspace) {
    prepare_channels(&((const NormalizeSums *)job)->norm, workspace);
}

/* `slopes`, if given, start at the first of the rows. */
INLINE void add_gradient_vectors(const NormalizeSums *job, const Channels *channels, Range rows, Index at, Index count,
                                 const float *slopes, float *sums, const int activation) {
    Index width = job->norm.channels;
    Vector sum = splat(0), weighted_sum = splat(0);
    for (Index row = rows.start, start = row * width; row < rows.stop; row++, start += width) {
        __builtin_prefetch((const char *)(job->dy + start + at) + 8 * width * sizeof(float) + AHEAD_BYTES);
        __builtin_prefetch((const char *)(job->norm.x + start + at) + 8 * width * sizeof(float) + AHEAD_BYTES);
        Vector gradient = load_some(job->dy + start + at, count), x = centred(channels, job->norm.x + start, at, count);
        if (job->more_dy) gradient += load_some(job->more_dy + start + at, count);
        if (job->mask) gradient = masked(gradient, job->mask + row * mask_bytes(&job->norm), at, count);
        if (activation) gradient *= slope_of(x * load(channels->scale + at) + load(channels->bias + at), activation);
        else if (slopes) gradient *= load_some(slopes + (row - rows.start) * width + at, count);
        sum += gradient;
        weighted_sum += gradient * x;
        if (job->passed) store_some(job->passed + start + at, gradient, count);
    }
    add_some(sums + at, sum, LANES);
    add_some(sums + padded(width) + at, weighted_sum, LANES);
}

/* Four rows at a time, so that sums need not wait for their own stores. */
INLINE void add_gradient_rows(const NormalizeSums *arguments, Channels channels, Range rows, const float *slopes,
                              float *sums, const int activation) {
    const NormalizeSums job = *arguments;
    Index width = job.norm.channels, whole = width / LANES * LANES;
    for (Index row = rows.start; row < rows.stop; row += 4, slopes = slopes ? slopes + 4 * width : NULL) {
        Range four = {row, smaller(row + 4, rows.stop)};
        for (Index at = 0; at < whole; at += LANES)
            add_gradient_vectors(&job, &channels, four, at, LANES, slopes, sums, activation);
        if (whole < width) add_gradient_vectors(&job, &channels, four, whole, width - whole, slopes, sums, activation);
    }
}

static void add_gradients(const void *argument, Range run, float *sums, float *workspace) {
    const NormalizeSums *job = argument;
    const Norm *norm = &job->norm;
    Channels channels = channels_in(norm, workspace);
    if (!job->slope) {
        if (job->built_in == SILU) add_gradient_rows(job, channels, run, NULL, sums, SILU);
        else if (job->built_in == HARD_SWISH) add_gradient_rows(job, channels, run, NULL, sums, HARD_SWISH);
        else add_gradient_rows(job, channels, run, NULL, sums, NONE);
        return;
    }
    workspace += CHANNEL_VECTORS * padded(norm->channels);
    float **slots = make_slots(job->slope, workspace), *slopes = workspace + formula_floats(job->slope);
    run_setup(job->slope, slots, BLOCK);
    for (Range rows = first_block(run, formula_rows(norm), 1); length(rows); rows = next_block(run, rows)) {
        Normalize again = {.norm = *norm, .y = slopes};
        again.norm.x += rows.start * norm->channels;
        normalize_rows(&again, channels, up_to(length(rows)));
        apply_in_place(job->slope, slots, slopes, length(rows) * norm->channels);
        add_gradient_rows(job, channels, rows, slopes, sums, NONE);
    }
}

static void store_gradient_sums(const void *argument, const double *totals) {
    const NormalizeSums *job = argument;
    const Norm *norm = &job->norm;
    for (Index at = 0; at < norm->channels; at++) {
        job->sum[at] = (float)totals[at];
        job->weighted_sum[at] =
            (float)(totals[padded(norm->channels) + at] / __builtin_sqrt(norm->variance[at] + norm->epsilon));
    }
}

EXPORTED void singa_normalize_sums(Context *context, const NormalizeSums *job) {
    const Norm *norm = &job->norm;
    Index slope_floats = job->slope ? formula_floats(job->slope) + formula_rows(norm) * norm->channels : 0;
    sum_columns(context, &(ColumnSums){.rows = norm->rows,
                                       .width = 2 * padded(norm->channels),
                                       .job = job,
                                       .cycles_a_row = row_cycles(norm, job->slope),
                                       .workspace_floats = CHANNEL_VECTORS * padded(norm->channels) + slope_floats,
                                       .prepare = prepare_sums,
                                       .add_rows = add_gradients,
                                       .finish = store_gradient_sums});
}

Index pass_back_floats(const Norm *norm) { return (CHANNEL_VECTORS + 2) * padded(norm->channels); }

void pass_back_norm(const void *arguments, Range rows, float *workspace) {
    const NormalizeGradient gradient = *(const NormalizeGradient *)arguments;
    Index width = gradient.norm.channels;
    Channels channels = prepare_channels(&gradient.norm, workspace);
    float *offsets = workspace + CHANNEL_VECTORS * padded(width), *slopes = offsets + padded(width);
    for (Index at = 0; at < width; at += LANES) {
        Vector weighted_sum = load_some(gradient.weighted_sum + at, width - at);
        store(offsets + at, load_some(gradient.sum + at, width - at) / (float)gradient.count);
        store(slopes + at, weighted_sum * load(channels.inverse_deviation + at) / (float)gradient.count);
    }
    for (Index row = rows.start; row < rows.stop; row++)
        for (Index at = 0; at < width; at += LANES) {
            Index count = width - at, start = row * width;
            Vector dy = load_some(gradient.dy + start + at, count);
            if (gradient.mask) dy = masked(dy, gradient.mask + row * mask_bytes(&gradient.norm), at, count);
            Vector through_moments =
                centred(&channels, gradient.norm.x + start, at, count) * load(slopes + at) + load(offsets + at);
            store_some(gradient.dx + start + at, (dy - through_moments) * load(channels.scale + at), count);
        }
}

EXPORTED void singa_normalize_gradient(Context *context, const NormalizeGradient *gradient) {
    const Norm *norm = &gradient->norm;
    run_items(context, pass_back_norm, gradient, norm->rows, row_cycles(norm, NULL), pass_back_floats(norm));
}
