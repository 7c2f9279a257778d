/* The pieces of pooling that other kernels build on. */
#pragma once

#include "window.h"

/* For a gradient, `source` is dy and `result` is dx. */
typedef struct {
    Window window;
    Index channels;
    const float *source;
    float *result;
    uint16_t *winners;
    /* The padding that an average's divisor counts, on each side. */
    Index counted_top, counted_bottom, counted_left, counted_right;
} Pooling;

/* Max pooling of some pixels of the result. */
void max_pool_pixels(const Pooling *pooling, Range pixels);

/* Its gradient from some pixels, whose dy is given apart. The windows must tile the input. */
void unpool_pixels(const Pooling *pooling, Range pixels, const float *dy);
