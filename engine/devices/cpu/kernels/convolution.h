/* What the convolution kernels share.
 *
 * A group's filter is a packed matrix with a column for each output channel, and a row for each (tap, input
 * channel). The input values that one output pixel sees, in that order, are its patch.
 */
#pragma once

#include "product.h"
#include "window.h"

typedef struct {
    Window window;
    /* Channels in and out of one group. */
    Index groups, inputs, outputs;
} Layer;

typedef struct {
    Layer layer;
    const float *x, *filter, *bias;
    float *y;
    Index relu;
} Convolution;

/* `dx` and `dfilter` are NULL when they are not wanted, and `x` comes with `dfilter`. */
typedef struct {
    Layer layer;
    const float *dy, *x, *filter;
    float *dx, *dfilter;
} ConvolutionGradient;

INLINE Index patch_length(const Layer *layer) { return tap_count(&layer->window) * layer->inputs; }
INLINE Index filter_size(const Layer *layer) { return layer->groups * patch_length(layer) * layer->outputs; }

INLINE Matrix group_filter(const Layer *layer, const float *filter, Index group) {
    return packed(filter + group * patch_length(layer) * layer->outputs, patch_length(layer), layer->outputs);
}

INLINE bool keeps_places(const Axis *axis) {
    return axis->kernel == 1 && axis->stride == 1 && axis->input == axis->output;
}

/* Each patch is one input pixel, and they come in order. Dense layers are like this. */
INLINE bool is_pointwise(const Layer *layer) {
    return keeps_places(&layer->window.y) && keeps_places(&layer->window.x);
}

/* Part of the filter's transpose, packed in whole panels. Its rows are the `outputs`. Its columns are the
 * `columns` of all (tap, input channel) whose channel is among `inputs`. */
Matrix transpose_filter(const Layer *layer, Matrix filter, Range inputs, Range columns, Range outputs, float *to);

/* total = the sum of `count` arrays of `size` floats, which follow each other. */
void add_partials(Context *context, const float *partials, Index count, Index size, float *total);
