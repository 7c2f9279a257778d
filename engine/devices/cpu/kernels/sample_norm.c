/* Normalisations that look at one sample, or one row, at a time. */
#include "kernel.h"
#include "maths.h"

/* Forward, `first` is x and `scales` are written. Backward, `first` is dy and `second` is y. */
typedef struct {
    const float *first, *second;
    float *scales, *result;
    Index samples, pixels, groups, group_channels;
    double epsilon;
} Standardize;

INLINE Index group_start(const Standardize *job, Index item, Index pixel) {
    return ((item / job->groups * job->pixels + pixel) * job->groups + item % job->groups) * job->group_channels;
}

/* The mean over one sample's group of (a - shift) * (b - shift), or of a - shift when there is no b. */
static float group_mean(const Standardize *job, Index item, const float *a, const float *b, float shift) {
    Index start = group_start(job, item, 0), width = job->group_channels;
    double total = 0;
    for (Index pixel = 0; pixel < job->pixels; pixel++, start += job->groups * width) {
        Vector sum = splat(0);
        for (Index at = 0; at < width; at += LANES) {
            Vector term = load_some(a + start + at, width - at) - shift;
            if (b) term *= load_some(b + start + at, width - at) - shift;
            sum += only(lane_numbers() < (int32_t)smaller(width - at, LANES), term);
        }
        total += sum_of_lanes(sum);
    }
    return (float)(total / (job->pixels * width));
}

/* result = scale * (first - shift - slope * second). */
static void write_group(const Standardize *job, Index item, float scale, float shift, float slope) {
    Index start = group_start(job, item, 0), width = job->group_channels;
    for (Index pixel = 0; pixel < job->pixels; pixel++, start += job->groups * width)
        for (Index at = 0; at < width; at += LANES) {
            Vector term = load_some(job->first + start + at, width - at) - shift;
            if (job->second) term -= slope * load_some(job->second + start + at, width - at);
            store_some(job->result + start + at, term * scale, width - at);
        }
}

static void standardize_groups(const void *arguments, Range items, float *workspace) {
    const Standardize *job = arguments;
    for (Index item = items.start; item < items.stop; item++) {
        float shift = job->first[group_start(job, item, 0)];
        float mean = shift + group_mean(job, item, job->first, NULL, shift);
        job->scales[item] = 1 / sqrtf(group_mean(job, item, job->first, job->first, mean) + (float)job->epsilon);
        write_group(job, item, job->scales[item], mean, 0);
    }
}

static void pass_back_groups(const void *arguments, Range items, float *workspace) {
    const Standardize *job = arguments;
    for (Index item = items.start; item < items.stop; item++)
        write_group(job, item, job->scales[item], group_mean(job, item, job->first, NULL, 0),
                    group_mean(job, item, job->first, job->second, 0));
}

EXPORTED void singa_standardize(Context *context, const Standardize *job) {
    run_items(context, job->second ? pass_back_groups : standardize_groups, job, job->samples * job->groups,
              job->pixels * (20. + job->group_channels), 0);
}

typedef struct {
    const float *x;
    float *y;
    Index rows, channels, before, after;
} ChannelWindowSum;

static void sum_windows(const void *arguments, Range rows, float *padded_row) {
    const ChannelWindowSum job = *(const ChannelWindowSum *)arguments;
    fill_floats(padded_row, 0, job.before + job.channels + job.after + LANES);
    for (Index row = rows.start; row < rows.stop; row++) {
        copy_floats(padded_row + job.before, job.x + row * job.channels, job.channels);
        for (Index at = 0; at < job.channels; at += LANES) {
            Vector sum = splat(0);
            for (Index shift = 0; shift <= job.before + job.after; shift++) sum += load(padded_row + at + shift);
            store_some(job.y + row * job.channels + at, sum, job.channels - at);
        }
    }
}

EXPORTED void singa_channel_window_sum(Context *context, const ChannelWindowSum *job) {
    Index span = job->before + job->after;
    run_items(context, sum_windows, job, job->rows, 20. + job->channels * (span + 4) / LANES,
              span + job->channels + LANES);
}

/* Forward, `source` is x and there is no `y`. Backward, `source` is dy. */
typedef struct {
    const float *source, *y;
    float *result;
    Index rows, channels;
} LogSoftmax;

static void log_softmax_rows(const void *arguments, Range rows, float *workspace) {
    const LogSoftmax job = *(const LogSoftmax *)arguments;
    for (Index row = rows.start; row < rows.stop; row++) {
        const float *x = job.source + row * job.channels;
        float largest = x[0];
        for (Index at = 1; at < job.channels; at++) largest = x[at] > largest ? x[at] : largest;
        Vector sum = splat(0);
        for (Index at = 0; at < job.channels; at += LANES) {
            Index count = smaller(job.channels - at, LANES);
            sum += only(lane_numbers() < (int32_t)count, exponential(load_some(x + at, count) - largest));
        }
        Vector log_sum = logarithm(splat(sum_of_lanes(sum)));
        for (Index at = 0; at < job.channels; at += LANES)
            store_some(job.result + row * job.channels + at, load_some(x + at, job.channels - at) - largest - log_sum,
                       job.channels - at);
    }
}

static void log_softmax_gradient_rows(const void *arguments, Range rows, float *workspace) {
    const LogSoftmax job = *(const LogSoftmax *)arguments;
    for (Index start = rows.start * job.channels; start < rows.stop * job.channels; start += job.channels) {
        Index stop = start + job.channels;
        Vector sum = splat(0);
        for (Index at = start; at < stop; at += LANES) sum += load_some(job.source + at, stop - at);
        float total = sum_of_lanes(sum);
        for (Index at = start; at < stop; at += LANES) {
            Vector probabilities = exponential(load_some(job.y + at, stop - at));
            store_some(job.result + at, load_some(job.source + at, stop - at) - probabilities * total, stop - at);
        }
    }
}

EXPORTED void singa_log_softmax(Context *context, const LogSoftmax *job) {
    run_items(context, job->y ? log_softmax_gradient_rows : log_softmax_rows, job, job->rows, 50. + 4 * job->channels,
              0);
}
