/* Convolution with one filter for each channel, stored as (tap, channel). Vectors run along the channels. */
#include "convolution.h"

enum { VECTORS_AT_ONCE = 4 };

/* One pixel's channels, and the weights that they are multiplied by. */
typedef struct {
    const float *pixel, *weights;
} Term;

typedef struct {
    const ConvolutionGradient *gradient;
    Index tasks;
    /* One filter's worth for each task. */
    float *sums;
} SumJob;

INLINE void add_terms(const Term *terms, Index count, const float *bias, bool relu, float *result, Index channel,
                      Index lanes, const int vectors) {
    Vector sums[VECTORS_AT_ONCE];
    UNROLLED_FOR (int j = 0; j < vectors; j++) sums[j] = bias ? load_some(bias + channel + j * LANES, lanes) : splat(0);
    for (const Term *term = terms; term < terms + count; term++)
        UNROLLED_FOR (int j = 0; j < vectors; j++) {
            Index at = channel + j * LANES;
            sums[j] += load_some(term->pixel + at, lanes) * load_some(term->weights + at, lanes);
        }
    UNROLLED_FOR (int j = 0; j < vectors; j++)
        store_some(result + channel + j * LANES, relu ? rectify(sums[j]) : sums[j], lanes);
}

static void weigh_pixel(const Term *terms, Index count, const float *bias, bool relu, float *result, Index channels) {
    Index channel = 0;
    for (; channel + VECTORS_AT_ONCE * LANES <= channels; channel += VECTORS_AT_ONCE * LANES)
        add_terms(terms, count, bias, relu, result, channel, LANES, VECTORS_AT_ONCE);
    for (; channel < channels; channel += LANES)
        add_terms(terms, count, bias, relu, result, channel, channels - channel, 1);
}

/* The input pixels under an output pixel's window. Returns how many there are. */
static Index terms_under(const Layer *layer, Pixel pixel, const float *x, const float *filter, Term *terms) {
    const Axis *down = &layer->window.y, *across = &layer->window.x;
    Index count = 0;
    for (Index r = 0; r < down->kernel; r++)
        for (Index s = 0; s < across->kernel; s++) {
            Index row = input_place(down, pixel.y, r), column = input_place(across, pixel.x, s);
            if (is_inside(down, row) && is_inside(across, column))
                terms[count++] =
                    (Term){x + ((pixel.image * down->input + row) * across->input + column) * layer->groups,
                           filter + (r * across->kernel + s) * layer->groups};
        }
    return count;
}

/* The output place whose `tap` falls on the input `place`, or -1. */
INLINE Index output_place(const Axis *axis, Index place, Index tap) {
    Index at = place + axis->before - tap * axis->dilation;
    if (axis->stride > 1) at = at % axis->stride ? -1 : at / axis->stride;
    return at >= 0 && at < axis->output ? at : -1;
}

/* The output pixels whose windows cover an input pixel. */
static Index terms_over(const Layer *layer, Pixel pixel, const float *dy, const float *filter, Term *terms) {
    const Axis *down = &layer->window.y, *across = &layer->window.x;
    Index count = 0;
    for (Index r = 0; r < down->kernel; r++) {
        Index row = output_place(down, pixel.y, r);
        for (Index s = 0; row >= 0 && s < across->kernel; s++) {
            Index column = output_place(across, pixel.x, s);
            if (column >= 0)
                terms[count++] =
                    (Term){dy + ((pixel.image * down->output + row) * across->output + column) * layer->groups,
                           filter + (r * across->kernel + s) * layer->groups};
        }
    }
    return count;
}

static void convolve_part(const void *arguments, Range pixels, float *workspace) {
    const Convolution *convolution = arguments;
    const Layer *layer = &convolution->layer;
    Index height = layer->window.y.output, width = layer->window.x.output;
    Pixel pixel = pixel_at(pixels.start, height, width);
    Term *terms = (Term *)workspace;
    for (Index at = pixels.start; at < pixels.stop; at++, pixel = next_pixel(pixel, height, width)) {
        Index count = terms_under(layer, pixel, convolution->x, convolution->filter, terms);
        weigh_pixel(terms, count, convolution->bias, convolution->relu, convolution->y + at * layer->groups,
                    layer->groups);
    }
}

static void pass_back_part(const void *arguments, Range pixels, float *workspace) {
    const ConvolutionGradient *gradient = arguments;
    const Layer *layer = &gradient->layer;
    Index height = layer->window.y.input, width = layer->window.x.input;
    Pixel pixel = pixel_at(pixels.start, height, width);
    Term *terms = (Term *)workspace;
    for (Index at = pixels.start; at < pixels.stop; at++, pixel = next_pixel(pixel, height, width)) {
        Index count = terms_over(layer, pixel, gradient->dy, gradient->filter, terms);
        weigh_pixel(terms, count, NULL, false, gradient->dx + at * layer->groups, layer->groups);
    }
}

/* Here each term's weights are its tap's running sums. */
INLINE void add_to_weights(const Term *terms, Index count, const float *dy, Index channel, Index lanes,
                           const int vectors) {
    Vector incoming[VECTORS_AT_ONCE];
    UNROLLED_FOR (int j = 0; j < vectors; j++) incoming[j] = load_some(dy + channel + j * LANES, lanes);
    for (const Term *term = terms; term < terms + count; term++) {
        const float *pixel = term->pixel + channel;
        float *sums = (float *)term->weights + channel;
        UNROLLED_FOR (int j = 0; j < vectors; j++)
            add_some(sums + j * LANES, load_some(pixel + j * LANES, lanes) * incoming[j], lanes);
    }
}

static void sum_part(const void *argument, Index task, float *workspace) {
    const SumJob *job = argument;
    const ConvolutionGradient *gradient = job->gradient;
    const Layer *layer = &gradient->layer;
    Index height = layer->window.y.output, width = layer->window.x.output, channels = layer->groups;
    Range pixels = part_of(up_to(output_pixels(&layer->window)), 1, job->tasks, task);
    Pixel pixel = pixel_at(pixels.start, height, width);
    Term *terms = (Term *)workspace;
    float *sums = job->sums + task * filter_size(layer);
    fill_floats(sums, 0, filter_size(layer));
    for (Index at = pixels.start; at < pixels.stop; at++, pixel = next_pixel(pixel, height, width)) {
        Index count = terms_under(layer, pixel, gradient->x, sums, terms), channel = 0;
        const float *dy = gradient->dy + at * channels;
        for (; channel + VECTORS_AT_ONCE * LANES <= channels; channel += VECTORS_AT_ONCE * LANES)
            add_to_weights(terms, count, dy, channel, LANES, VECTORS_AT_ONCE);
        for (; channel < channels; channel += LANES) add_to_weights(terms, count, dy, channel, channels - channel, 1);
    }
}

static double pixel_cycles(const Layer *layer) {
    return (double)filter_size(layer) / LANES + 4 * tap_count(&layer->window);
}
static Index term_floats(const Layer *layer) { return tap_count(&layer->window) * sizeof(Term) / sizeof(float); }

EXPORTED void singa_depthwise(Context *context, const Convolution *convolution) {
    const Layer *layer = &convolution->layer;
    run_items(context, convolve_part, convolution, output_pixels(&layer->window), pixel_cycles(layer),
              term_floats(layer));
}

EXPORTED void singa_depthwise_gradient(Context *context, const ConvolutionGradient *gradient) {
    const Layer *layer = &gradient->layer;
    if (gradient->dfilter) {
        Index pixels = output_pixels(&layer->window), tasks = task_count(context, pixels * pixel_cycles(layer), pixels);
        SumJob job = {gradient, tasks, take_floats(context, tasks * filter_size(layer))};
        run_tasks(context, sum_part, &job, tasks, term_floats(layer));
        add_partials(context, job.sums, tasks, filter_size(layer), gradient->dfilter);
    }
    if (gradient->dx)
        run_items(context, pass_back_part, gradient, input_pixels(&layer->window), pixel_cycles(layer),
                  term_floats(layer));
}
