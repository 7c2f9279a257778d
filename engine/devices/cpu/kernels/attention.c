/* Attention, a block of queries at a time, so that the weights never leave the cache. A task owns one sample's key and
 * value, and the heads that share them. */
#include "product.h"
#include "softmax.h"
#include "transpose.h"

/* Forward, `y` and the optional `totals` are written. Backward, they are read, and `dpacked` is written. */
typedef struct {
    const float *packed, *lengths, *mask;
    float *y, *totals;
    const float *dy;
    float *dpacked;
    Index samples, steps, heads, groups, width, causal, mask_sample_step, mask_row_step;
} Attention;

enum { BLOCK_QUERIES = 48 };

INLINE Index channels(const Attention *job) { return (job->heads + 2 * job->groups) * job->width; }
INLINE Index panels_floats(const Attention *job) { return round_up(job->steps, PANEL) * round_up(job->width, PANEL); }
INLINE Index scores_step(const Attention *job) { return spread_step(job->steps); }

static Index visible_keys(const Attention *job, Index sample) {
    float count = job->lengths ? job->lengths[sample] : job->steps;
    return count >= 1 ? (count < job->steps ? (Index)count : job->steps) : 1;
}

/* Returns the factor that the row's scores still need. With a mask they are scaled first, as a row that is wholly
 * hidden must lose its largest score exactly. */
static float add_mask(const Attention *job, float *line, Index sample, Index row, Index count) {
    const float scale = 1 / sqrtf(job->width);
    if (!job->mask) return scale;
    const float *mask = job->mask + sample * job->mask_sample_step + row * job->mask_row_step;
    for (Index at = 0; at < count; at += LANES)
        store(line + at, load(line + at) * scale + load_some(mask + at, count - at));
    return 1;
}

static Matrix pack_rows(const float *rows, Index step, Index count, Index width, float *to) {
    for (Index row = 0; row < count; row++)
        for (Index at = 0; at < width; at += LANES)
            store(to + at / PANEL * PANEL * count + row * PANEL + at % PANEL,
                  load_some(rows + row * step + at, width - at));
    return packed(to, count, round_up(width, PANEL));
}

/* The last row is repeated up to a whole vector. */
static Matrix pack_transposed(const float *rows, Index step, Index count, Index width, float *to) {
    for (Index row = 0; row < round_up(count, LANES); row += 4) {
        const float *four[4];
        UNROLLED_FOR (int i = 0; i < 4; i++) four[i] = rows + smaller(row + i, count - 1) * step;
        transpose_four_rows(four, width, to + row / PANEL * PANEL * width + row % PANEL, PANEL);
    }
    return packed(to, width, round_up(count, PANEL));
}

INLINE void product(Index rows, Index columns, Index depth, Left left, Matrix right, Matrix result, bool accumulate,
                    Upcoming first, Upcoming second) {
    multiply(
        &(Product){rows, columns, depth, left, right, result, .accumulate = accumulate, .upcoming = {first, second}});
}

/* A head's short runs lie too far apart for the hardware to fetch ahead. These are the next group's, from `place`. */
INLINE Upcoming next_runs(const Attention *job, const float *place, Index group, Range rows, Index step) {
    return group + 1 < job->groups ? (Upcoming){place + rows.start * step + job->width, length(rows), job->width, step}
                                   : (Upcoming){0};
}

static void attend(const void *arguments, Range items, float *workspace) {
    const Attention *job = arguments;
    const Index step = channels(job), width = job->width, out = job->heads * width, pitch = scores_step(job);
    float *scores = workspace + 2 * panels_floats(job);
    for (Index item = items.start; item < items.stop; item++) {
        Index sample = item / job->groups, group = item % job->groups, all = visible_keys(job, sample);
        const float *own = job->packed + sample * job->steps * step, *key = own + out + group * width;
        Matrix keys = pack_transposed(key, step, all, width, workspace);
        Matrix values = pack_rows(key + job->groups * width, step, all, width, workspace + panels_floats(job));
        for (Index head = group * job->heads / job->groups; head < (group + 1) * job->heads / job->groups; head++)
            for (Range rows = first_block(up_to(job->steps), BLOCK_QUERIES, TILE_ROWS); length(rows);
                 rows = next_block(up_to(job->steps), rows)) {
                Index seen = job->causal ? smaller(all, rows.stop) : all;
                float *y = job->y + (sample * job->steps + rows.start) * out + head * width, inverses[BLOCK_QUERIES];
                product(length(rows), round_up(seen, LANES), width,
                        by_rows(own + rows.start * step + head * width, step), keys, plain(scores, pitch), false,
                        next_runs(job, key, group, rows, step),
                        next_runs(job, key + job->groups * width, group, rows, step));
                for (Index row = 0; row < length(rows); row++) {
                    float *line = scores + row * pitch;
                    Index count = job->causal ? smaller(seen, rows.start + row + 1) : seen;
                    float scale = add_mask(job, line, sample, rows.start + row, count);
                    float top = largest_of(line, count) * scale, total = exponentiate(line, count, scale, top, line);
                    fill_floats(line + count, 0, seen - count);
                    inverses[row] = 1 / total;
                    if (job->totals)
                        job->totals[(sample * job->heads + head) * job->steps + rows.start + row] = top + logf(total);
                }
                product(length(rows), width, seen, by_rows(scores, pitch), values, plain(y, out), false,
                        next_runs(job, own + head * width, group, rows, step),
                        next_runs(job, y - rows.start * out, group, rows, out));
                for (Index row = 0; row < length(rows); row++)
                    scale_floats(y + row * out, y + row * out, inverses[row], width);
            }
    }
}

/* Turns scores into weights, and the weights' gradients into the scores'. */
static void weigh_row(const Attention *job, float *weights, float *slopes, Index sample, Index row, Index seen,
                      float total, const float *y, const float *dy) {
    const Index count = job->causal ? smaller(seen, row + 1) : seen;
    const float scale = 1 / sqrtf(job->width), factor = add_mask(job, weights, sample, row, count);
    Vector sum = splat(0);
    for (Index at = 0; at < job->width; at += LANES)
        sum += load_some(y + at, job->width - at) * load_some(dy + at, job->width - at);
    float mean = sum_of_lanes(sum);
    Index at = 0;
    for (; at < count; at += LANES) {
        Integers inside = first_lanes(count - at);
        Vector weight = only(inside, exponential(load(weights + at) * factor - total));
        store(weights + at, weight);
        store(slopes + at, only(inside, weight * (load(slopes + at) - mean) * scale));
    }
    for (; at < seen; at += LANES) store(weights + at, splat(0)), store(slopes + at, splat(0));
}

static void pass_back(const void *arguments, Range items, float *workspace) {
    const Attention *job = arguments;
    const Index step = channels(job), width = job->width, out = job->heads * width, pitch = scores_step(job);
    const Index size = panels_floats(job), dense = round_up(width, LANES);
    float *key_sums = workspace + 3 * size, *value_sums = key_sums + size, *block = value_sums + size;
    float *weights = block + BLOCK_QUERIES * round_up(width, PANEL), *slopes = weights + BLOCK_QUERIES * pitch;
    for (Index item = items.start; item < items.stop; item++) {
        Index sample = item / job->groups, group = item % job->groups, all = visible_keys(job, sample);
        Index first = sample * job->steps * step, key = first + out + group * width, value = key + job->groups * width;
        Matrix keys_across = pack_transposed(job->packed + key, step, all, width, workspace);
        Matrix values_across = pack_transposed(job->packed + value, step, all, width, workspace + size);
        Matrix keys = pack_rows(job->packed + key, step, all, width, workspace + 2 * size);
        fill_floats(key_sums, 0, job->steps * dense), fill_floats(value_sums, 0, job->steps * dense);
        for (Index head = group * job->heads / job->groups; head < (group + 1) * job->heads / job->groups; head++)
            for (Range rows = first_block(up_to(job->steps), BLOCK_QUERIES, TILE_ROWS); length(rows);
                 rows = next_block(up_to(job->steps), rows)) {
                Index seen = job->causal ? smaller(all, rows.stop) : all, count = length(rows);
                Range own = up_to(count);
                Index query = first + rows.start * step + head * width;
                Index result = (sample * job->steps + rows.start) * out + head * width;
                const float *dy = job->dy + result, *totals = job->totals + (sample * job->heads + head) * job->steps;
                product(count, round_up(seen, LANES), width, by_rows(job->packed + query, step), keys_across,
                        plain(weights, pitch), false, next_runs(job, job->packed + key, group, rows, step),
                        next_runs(job, job->packed + value, group, rows, step));
                product(count, round_up(seen, LANES), width, by_rows(dy, out), values_across, plain(slopes, pitch),
                        false, next_runs(job, job->packed + query, group, own, step),
                        next_runs(job, dy, group, own, out));
                for (Index row = 0; row < count; row++)
                    weigh_row(job, weights + row * pitch, slopes + row * pitch, sample, rows.start + row, seen,
                              totals[rows.start + row], job->y + result + row * out, dy + row * out);
                product(count, width, seen, by_rows(slopes, pitch), keys, plain(job->dpacked + query, step), false,
                        next_runs(job, job->y + result, group, own, out),
                        next_runs(job, job->dpacked + query, group, own, step));
                product(seen, width, count, transposed(by_rows(slopes, pitch)),
                        pack_rows(job->packed + query, step, count, width, block), plain(key_sums, dense), true,
                        next_runs(job, job->dpacked + key, group, rows, step), (Upcoming){0});
                product(seen, width, count, transposed(by_rows(weights, pitch)),
                        pack_rows(dy, out, count, width, block), plain(value_sums, dense), true,
                        next_runs(job, job->dpacked + value, group, rows, step), (Upcoming){0});
            }
        for (Index row = 0; row < job->steps; row++) {
            copy_floats(job->dpacked + key + row * step, key_sums + row * dense, width);
            copy_floats(job->dpacked + value + row * step, value_sums + row * dense, width);
        }
    }
}

EXPORTED void singa_attention(Context *context, const Attention *job) {
    double cycles = job->heads / job->groups * product_cycles(job->steps, job->steps, 3 * job->width);
    Index blocks = BLOCK_QUERIES * (2 * scores_step(job) + round_up(job->width, PANEL));
    run_items(context, job->dy ? pass_back : attend, job, job->samples * job->groups, cycles,
              (job->dy ? 5 : 2) * panels_floats(job) + blocks);
}

/* `y` may be `x`. `sign` is -1 to turn backwards. */
typedef struct {
    const float *x, *cosines, *sines;
    float *y;
    Index rows, steps, channels, turned, width;
    double sign;
} Rotation;

static void rotate_rows(const void *arguments, Range rows, float *workspace) {
    const Rotation job = *(const Rotation *)arguments;
    const Index half = job.width / 2;
    for (Index row = rows.start; row < rows.stop; row++) {
        const float *x = job.x + row * job.channels;
        float *y = job.y + row * job.channels;
        for (Index at = 0; at < half; at += LANES) {
            Index angle = row % job.steps * half + at, count = half - at;
            Vector cosine = load_some(job.cosines + angle, count);
            Vector sine = load_some(job.sines + angle, count) * (float)job.sign;
            for (Index place = at; place < job.turned; place += job.width) {
                Vector first = load_some(x + place, count), second = load_some(x + place + half, count);
                store_some(y + place, first * cosine - second * sine, count);
                store_some(y + place + half, second * cosine + first * sine, count);
            }
        }
        if (x != y) copy_floats(y + job.turned, x + job.turned, job.channels - job.turned);
    }
}

EXPORTED void singa_rotate(Context *context, const Rotation *job) {
    run_items(context, rotate_rows, job, job->rows, 20. + job->channels / 2, 0);
}
