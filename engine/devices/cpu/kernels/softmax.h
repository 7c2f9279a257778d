/* The passes over a row that a softmax takes. */
#pragma once

#include "kernel.h"
#include "maths.h"

INLINE Integers first_lanes(Index count) { return lane_numbers() < (int32_t)smaller(count, LANES); }

INLINE float largest_of(const float *row, Index count) {
    Vector tops = splat(row[0]);
    Index at = 0;
    for (; at + LANES <= count; at += LANES) tops = maximum(tops, load(row + at));
    if (at < count) tops = maximum(tops, choose(first_lanes(count - at), load_some(row + at, count - at), tops));
    float top = tops[0];
    UNROLLED_FOR (int lane = 1; lane < LANES; lane++) top = tops[lane] > top ? tops[lane] : top;
    return top;
}

/* Returns the sum of exp(scale * row - shift), and writes those terms to `to` unless that is NULL. */
INLINE float exponentiate(const float *row, Index count, float scale, float shift, float *to) {
    Vector sum = splat(0);
    Index at = 0;
    for (; at + LANES <= count; at += LANES) {
        Vector terms = exponential(load(row + at) * scale - shift);
        if (to) store(to + at, terms);
        sum += terms;
    }
    if (at < count) {
        Vector terms = only(first_lanes(count - at), exponential(load_some(row + at, count - at) * scale - shift));
        if (to) store_some(to + at, terms, count - at);
        sum += terms;
    }
    return sum_of_lanes(sum);
}

INLINE void scale_floats(float *to, const float *from, float factor, Index count) {
    for (Index at = 0; at < count; at += LANES) store_some(to + at, load_some(from + at, count - at) * factor, count - at);
}
