/* Convolution with one filter for each channel, stored as (tap, channel). Vectors run along the channels.
 *
 * A run of neighbouring pixels is summed in registers, one line of the filter at a time, so that each pixel that is
 * loaded serves several taps. Tables of pointers lead to zeros outside the image, which spares the loops any edge.
 */
#include "convolution.h"

enum { LONGEST_RUN = 8, WIDEST = 7, MOST_PIXELS = 2 * (LONGEST_RUN - 1) + WIDEST };

/* Constant wherever it is passed. A filter of any other form has a line of width 1 for each tap. */
typedef struct {
    int width, stride;
} Form;

typedef enum { FORWARD, TO_INPUT, TO_FILTER } Pass;

/* Most images are a multiple of 7 wide. Going back, a run must start where a window does. */
INLINE int run_length(const Form form, const Pass pass) { return pass == TO_INPUT && form.stride == 2 ? 8 : 7; }

INLINE int pixel_count(const Form form, const Pass pass) {
    int last = run_length(form, pass) - 1;
    return pass == TO_INPUT ? (last + form.width - 1) / form.stride + 1 : last * form.stride + form.width;
}

/* The tap that joins place `at` of the run to pixel `pixel` of a line. */
INLINE int tap_between(int at, int pixel, const Form form, const Pass pass) {
    return pass == TO_INPUT ? at + form.width - 1 - pixel * form.stride : pixel - at * form.stride;
}

typedef struct {
    float *weights;
    const float *pixels[MOST_PIXELS];
} Line;

typedef struct {
    /* The results; or dy, for the filter's gradient. */
    float *places[LONGEST_RUN];
    const Line *lines;
    Index line_count, channels;
    const float *bias;
    bool relu;
} Run;

INLINE void weigh(const Run *run, Index channel, Index lanes, const Form form, const Pass pass) {
    Vector sums[LONGEST_RUN], start = run->bias ? load_some(run->bias + channel, lanes) : splat(0);
    UNROLLED_FOR (int at = 0; at < run_length(form, pass); at++) sums[at] = start;
    for (const Line *line = run->lines; line < run->lines + run->line_count; line++) {
        Vector weights[WIDEST];
        UNROLLED_FOR (int tap = 0; tap < form.width; tap++)
            weights[tap] = load_some(line->weights + tap * run->channels + channel, lanes);
        UNROLLED_FOR (int pixel = 0; pixel < pixel_count(form, pass); pixel++) {
            Vector x = load_some(line->pixels[pixel] + channel, lanes);
            UNROLLED_FOR (int at = 0; at < run_length(form, pass); at++) {
                int tap = tap_between(at, pixel, form, pass);
                if (tap >= 0 && tap < form.width) sums[at] = multiply_add(x, weights[tap], sums[at]);
            }
        }
    }
    UNROLLED_FOR (int at = 0; at < run_length(form, pass); at++)
        store_some(run->places[at] + channel, run->relu ? rectify(sums[at]) : sums[at], lanes);
}

/* Here a line's weights are its taps' running sums. */
INLINE void add_to_weights(const Run *run, Index channel, Index lanes, const Form form) {
    Vector dy[LONGEST_RUN];
    UNROLLED_FOR (int at = 0; at < run_length(form, TO_FILTER); at++)
        dy[at] = load_some(run->places[at] + channel, lanes);
    for (const Line *line = run->lines; line < run->lines + run->line_count; line++) {
        Vector sums[WIDEST];
        float *weights = line->weights + channel;
        UNROLLED_FOR (int tap = 0; tap < form.width; tap++) sums[tap] = load_some(weights + tap * run->channels, lanes);
        UNROLLED_FOR (int pixel = 0; pixel < pixel_count(form, TO_FILTER); pixel++) {
            Vector x = load_some(line->pixels[pixel] + channel, lanes);
            UNROLLED_FOR (int at = 0; at < run_length(form, TO_FILTER); at++) {
                int tap = tap_between(at, pixel, form, TO_FILTER);
                if (tap >= 0 && tap < form.width) sums[tap] = multiply_add(x, dy[at], sums[tap]);
            }
        }
        UNROLLED_FOR (int tap = 0; tap < form.width; tap++) store_some(weights + tap * run->channels, sums[tap], lanes);
    }
}

/* The next run's new pixels and its places are fetched meanwhile. They are too many streams for the hardware. */
INLINE void fetch_next(const Run *run, Index channel, const Form form, const Pass pass) {
    const int count = run_length(form, pass), step = pass == TO_INPUT ? count / form.stride : count * form.stride;
    UNROLLED_FOR (int at = 0; at < count; at++)
        __builtin_prefetch((char *)run->places[at] + sizeof(float) * (count * run->channels + channel));
    for (Index line = larger(0, run->line_count - (pass == TO_INPUT ? 1 : form.stride)); line < run->line_count; line++)
        UNROLLED_FOR (int pixel = pixel_count(form, pass) - step; pixel < pixel_count(form, pass); pixel++)
            __builtin_prefetch((char *)run->lines[line].pixels[pixel] +
                               sizeof(float) * (step * run->channels + channel));
}

INLINE void sweep_channels(const Run *arguments, const Form form, const Pass pass) {
    const Run run = *arguments;
    Index channel = 0;
    for (; channel + LANES <= run.channels; channel += LANES) {
        if (form.width > 1 && channel % LINE_FLOATS == 0) fetch_next(&run, channel, form, pass);
        if (pass == TO_FILTER) add_to_weights(&run, channel, LANES, form);
        else weigh(&run, channel, LANES, form, pass);
    }
    if (channel == run.channels) return;
    if (pass == TO_FILTER) add_to_weights(&run, channel, run.channels - channel, form);
    else weigh(&run, channel, run.channels - channel, form, pass);
}

/* One row of what a pass walks along: of the output, or for TO_INPUT of the input. */
typedef struct {
    const Layer *layer;
    Index image, y;
    const float *source, *bias;
    float *places, *weights;
    bool relu;
    /* A pixel of zeros, one that takes what falls outside the image, and room for the lines. */
    float *workspace;
} Row;

/* The output place whose `tap` falls on the input `place`, or -1. */
INLINE Index output_place(const Axis *axis, Index place, Index tap) {
    Index at = place + axis->before - tap * axis->dilation;
    if (axis->stride > 1) at = at % axis->stride ? -1 : at / axis->stride;
    return at;
}

INLINE void sweep_row(const Row *row, const Form form, const Pass pass) {
    const bool back = pass == TO_INPUT;
    const Axis down = row->layer->window.y, across = row->layer->window.x;
    Index channels = row->layer->groups, width = back ? across.input : across.output;
    Index source_height = back ? down.output : down.input, source_width = back ? across.output : across.input;
    float *zeros = row->workspace, *spill = zeros + round_up(channels, LINE_FLOATS);
    float *places = row->places + (row->image * (back ? down.input : down.output) + row->y) * width * channels;
    Line *lines = (Line *)(spill + round_up(channels, LINE_FLOATS));
    Run run = {.lines = lines, .channels = channels, .bias = row->bias, .relu = row->relu};
    for (Index x = back && form.stride == 2 ? -(across.before % 2) : 0; x < width; x += run_length(form, pass)) {
        UNROLLED_FOR (int at = 0; at < run_length(form, pass); at++)
            run.places[at] = x + at >= 0 && x + at < width ? places + (x + at) * channels
                             : pass == TO_FILTER           ? zeros
                                                           : spill;
        run.line_count = 0;
        for (Index turn = 0; turn < down.kernel; turn++) {
            Index r = back ? down.kernel - 1 - turn : turn;
            Index y = back ? output_place(&down, row->y, r) : input_place(&down, row->y, r);
            if (y < 0 || y >= source_height) continue;
            const float *source = row->source + (row->image * source_height + y) * source_width * channels;
            for (Index s = 0; s < across.kernel; s += form.width) {
                Line *line = &lines[run.line_count++];
                line->weights = row->weights + (r * across.kernel + s) * channels;
                UNROLLED_FOR (int pixel = 0; pixel < pixel_count(form, pass); pixel++) {
                    Index at = form.width == 1
                                   ? back ? output_place(&across, x + pixel, s) : input_place(&across, x + pixel, s)
                               : back ? (x + across.before - form.width + 1) / form.stride + pixel
                                      : x * form.stride - across.before + pixel;
                    bool is_used = at >= 0 && at < source_width;
                    line->pixels[pixel] = is_used ? source + at * channels : zeros;
                }
            }
        }
        sweep_channels(&run, form, pass);
    }
}

INLINE void sweep_in_form(const Row *row, const Pass pass) {
    const Axis *across = &row->layer->window.x;
    Index width = across->dilation == 1 ? across->kernel : 0, stride = across->stride;
    if (width == 3 && stride == 1) sweep_row(row, (Form){3, 1}, pass);
    else if (width == 3 && stride == 2) sweep_row(row, (Form){3, 2}, pass);
    else if (width == 5 && stride == 1) sweep_row(row, (Form){5, 1}, pass);
    else if (width == 5 && stride == 2) sweep_row(row, (Form){5, 2}, pass);
    else if (width == 7 && stride == 1) sweep_row(row, (Form){7, 1}, pass);
    else sweep_row(row, (Form){1, 1}, pass);
}

static Index workspace_floats(const Layer *layer) {
    return 2 * round_up(layer->groups, LINE_FLOATS) + tap_count(&layer->window) * sizeof(Line) / sizeof(float);
}

static double row_cycles(const Layer *layer) {
    return (double)layer->window.x.output * (filter_size(layer) / LANES + tap_count(&layer->window));
}

static void convolve_rows(const void *arguments, Range rows, float *workspace) {
    const Convolution *job = arguments;
    Index height = job->layer.window.y.output;
    fill_floats(workspace, 0, job->layer.groups);
    for (Index at = rows.start; at < rows.stop; at++)
        sweep_in_form(&(Row){&job->layer, at / height, at % height, job->x, job->bias, job->y, (float *)job->filter,
                             job->relu, workspace},
                      FORWARD);
}

EXPORTED void singa_depthwise(Context *context, const Convolution *convolution) {
    const Layer *layer = &convolution->layer;
    run_items(context, convolve_rows, convolution, layer->window.batch * layer->window.y.output, row_cycles(layer),
              workspace_floats(layer));
}

typedef struct {
    const ConvolutionGradient *gradient;
    Index tasks;
    /* One filter's worth for each task. */
    float *sums;
} Job;

/* Each row of dy serves both gradients while it is in the cache. */
static void pass_back_part(const void *argument, Index task, float *workspace) {
    const Job *job = argument;
    const ConvolutionGradient *gradient = job->gradient;
    const Layer *layer = &gradient->layer;
    const Axis *down = &layer->window.y;
    Range rows = part_of(up_to(layer->window.batch * down->output), 1, job->tasks, task);
    float *sums = gradient->dfilter ? job->sums + task * filter_size(layer) : NULL;
    if (sums) fill_floats(sums, 0, filter_size(layer));
    fill_floats(workspace, 0, layer->groups);
    for (Index at = rows.start; at < rows.stop; at++) {
        Index image = at / down->output, y = at % down->output;
        Range inputs = part_of(up_to(down->input), 1, down->output, y);
        for (Index row = inputs.start; gradient->dx && row < inputs.stop; row++)
            sweep_in_form(&(Row){layer, image, row, gradient->dy, NULL, gradient->dx, (float *)gradient->filter, false,
                                 workspace},
                          TO_INPUT);
        if (sums)
            sweep_in_form(&(Row){layer, image, y, gradient->x, NULL, (float *)gradient->dy, sums, false, workspace},
                          TO_FILTER);
    }
}

EXPORTED void singa_depthwise_gradient(Context *context, const ConvolutionGradient *gradient) {
    const Layer *layer = &gradient->layer;
    Index rows = layer->window.batch * layer->window.y.output;
    Job job = {gradient, task_count(context, 2 * rows * row_cycles(layer), rows)};
    if (gradient->dfilter) job.sums = take_floats(context, job.tasks * filter_size(layer));
    run_tasks(context, pass_back_part, &job, job.tasks, workspace_floats(layer));
    if (gradient->dfilter) add_partials(context, job.sums, job.tasks, filter_size(layer), gradient->dfilter);
}
