/* Sums and maxima of a formula, over the middle axis of (outer, reduced, inner).
 *
 * A long axis is cut into slices, whose results are then combined in double. That bounds the rounding error, and
 * gives threads something to share.
 */
#include <math.h>

#include "elementwise.h"

typedef struct {
    Elementwise terms;
    Index is_maximum, outer, reduced, inner;
    float *result;
} Reduce;

typedef struct {
    const Reduce *reduce;
    Index slices;
    float *partials;
} Job;

enum { SLICE_VECTORS = 1024 };

/* The formula's elements in order, up to `stop`. */
typedef struct {
    Evaluator evaluator;
    Index next, stop, block, left;
    const float *values;
} Stream;

/* Takes up to `*count` elements, and says how many it took. */
INLINE const float *take_some(Stream *stream, Index *count) {
    if (!stream->left) {
        stream->left = smaller(stream->block, stream->stop - stream->next);
        stream->values = evaluate_block(&stream->evaluator, stream->next, stream->left);
        stream->next += stream->left;
    }
    *count = smaller(*count, stream->left);
    stream->left -= *count, stream->values += *count;
    return stream->values - *count;
}

INLINE Vector combine(Vector total, Vector term, const bool is_maximum) {
    return is_maximum ? choose(term == term, maximum(total, term), term) : total + term;
}

INLINE float fold_along(Stream *stream, Index length, const bool is_maximum) {
    Vector neutral = splat(is_maximum ? -INFINITY : 0), total = neutral;
    for (Index count; (count = length); length -= count) {
        const float *values = take_some(stream, &count);
        Index at = 0;
        for (; at + LANES <= count; at += LANES) total = combine(total, load(values + at), is_maximum);
        if (at < count) {
            Vector rest = choose(lane_numbers() < (int32_t)(count - at), load_some(values + at, count - at), neutral);
            total = combine(total, rest, is_maximum);
        }
    }
    if (!is_maximum) return sum_of_lanes(total);
    float top = total[0];
    UNROLLED_FOR (int lane = 1; lane < LANES; lane++) top = top > total[lane] ? top : total[lane];
    return bits_of(total != total) ? NAN : top;
}

INLINE void fold_rows(Stream *stream, Index rows, Index inner, float *totals, const bool is_maximum) {
    fill_floats(totals, is_maximum ? -INFINITY : 0, inner);
    for (Index row = 0; row < rows; row++)
        for (Index column = 0, count; (count = inner - column); column += count) {
            const float *values = take_some(stream, &count);
            for (Index at = 0; at < count; at += LANES) {
                float *total = totals + column + at;
                Vector term = load_some(values + at, count - at);
                store_some(total, combine(load_some(total, count - at), term, is_maximum), count - at);
            }
        }
}

INLINE Index first_row(const Job *job, Index item) {
    if (job->slices == 1) return item * job->reduce->reduced;
    return item / job->slices * job->reduce->reduced + job->reduce->reduced * (item % job->slices) / job->slices;
}

static void fold_slices(const void *argument, Range items, float *workspace) {
    const Job *job = argument;
    const Reduce *reduce = job->reduce;
    Index inner = reduce->inner;
    Stream stream = {start_evaluating(&reduce->terms, workspace), first_row(job, items.start) * inner,
                     first_row(job, items.stop) * inner, block_length(&reduce->terms)};
    for (Index item = items.start; item < items.stop; item++) {
        Index rows = first_row(job, item + 1) - first_row(job, item);
        float *totals = job->partials + item * inner;
        if (inner == 1)
            *totals = reduce->is_maximum ? fold_along(&stream, rows, true) : fold_along(&stream, rows, false);
        else if (reduce->is_maximum) fold_rows(&stream, rows, inner, totals, true);
        else fold_rows(&stream, rows, inner, totals, false);
    }
}

static void join_slices(const void *argument, Range results, float *workspace) {
    const Job *job = argument;
    Index inner = job->reduce->inner;
    for (Index at = results.start; at < results.stop; at++) {
        const float *partial = job->partials + at / inner * job->slices * inner + at % inner;
        double total = *partial;
        for (Index slice = 1; slice < job->slices; slice++) {
            float term = partial[slice * inner];
            total = !job->reduce->is_maximum ? total + term : term > total || term != term ? term : total;
        }
        job->reduce->result[at] = (float)total;
    }
}

EXPORTED void singa_reduce(Context *context, const Reduce *reduce) {
    Index rows = reduce->outer * reduce->reduced, results = reduce->outer * reduce->inner;
    double cycles = evaluation_cycles(&reduce->terms) + 20. * (reduce->inner == 1 ? reduce->outer : rows);
    Index for_threads = divide_up(task_count(context, cycles, divide_up(rows, 8)), reduce->outer);
    Index for_rounding = divide_up(reduce->reduced, SLICE_VECTORS * (reduce->inner == 1 ? LANES : 1));
    Job job = {reduce, smaller(larger(for_threads, for_rounding), reduce->reduced), reduce->result};
    if (job.slices > 1) job.partials = take_floats(context, job.slices * results);
    Index items = reduce->outer * job.slices;
    run_items(context, fold_slices, &job, items, cycles / items, formula_floats(&reduce->terms.formula));
    if (job.slices > 1) run_items(context, join_slices, &job, results, 30 + 2 * job.slices, 0);
}
