/* A convolution's gradients, straight from those of the max pooling after it.
 *
 * Only each window's winner has a gradient, and behind a ReLU only about half of those. So the winners are listed, and
 * each adds its multiple of a patch to the filter's gradient, and of a filter to the input's.
 */
#include "convolution.h"

enum { MOST_ALONG = 13, MOST_DOWN = 7 };

typedef struct {
    /* Its dy is the pooled one. */
    ConvolutionGradient gradient;
    Window pooling;
    const uint16_t *winners;
} PooledGradient;

typedef struct {
    float factor;
    int32_t offset;
} Term;

typedef struct {
    const PooledGradient *arguments;
    /* An image is copied, with its padding. A filter has a row of whole vectors for each row of its window. */
    Index image_row, image_floats, filter_row, filter_floats, tasks;
    float *filters, *sums;
} Job;

INLINE void add_vectors(const Term *terms, Index count, const float *source, Index source_step, float *to, Index step,
                        const int vectors) {
    Vector sums[MOST_ALONG];
    UNROLLED_FOR (int j = 0; j < vectors; j++) sums[j] = splat(0);
    for (const Term *term = terms; term < terms + count; term++) {
        Vector factor = splat(term->factor);
        const float *own = source + term->offset;
        UNROLLED_FOR (int j = 0; j < vectors; j++) sums[j] += factor * load(own + j * source_step);
    }
    UNROLLED_FOR (int j = 0; j < vectors; j++) store(to + j * step, load(to + j * step) + sums[j]);
}

/* Adds the terms' multiples of `rows` rows of whole vectors. Rows of one vector go together, to have several sums. */
static void add_patches(const Term *terms, Index count, const float *source, Index source_row, float *to, Index to_row,
                        Index rows, Index vectors) {
    if (vectors == 1 && rows <= MOST_DOWN) {
        UNROLLED_FOR (int size = 1; size <= MOST_DOWN; size++)
            if (rows == size) add_vectors(terms, count, source, source_row, to, to_row, size);
        return;
    }
    for (Index row = 0; row < rows; row++, source += source_row, to += to_row)
        for (Range part = first_block(up_to(vectors), MOST_ALONG, 1); length(part);
             part = next_block(up_to(vectors), part))
            UNROLLED_FOR (int size = 1; size <= MOST_ALONG; size++)
                if (length(part) == size)
                    add_vectors(terms, count, source + part.start * LANES, LANES, to + part.start * LANES, LANES, size);
}

/* Between the packed filter and the job's form of it. Going back, the tasks' sums are added up. */
INLINE void move_filters(const Job *job, Range outputs, const bool back) {
    const ConvolutionGradient *gradient = &job->arguments->gradient;
    const Layer *layer = &gradient->layer;
    Matrix filter = group_filter(layer, back ? gradient->dfilter : gradient->filter, 0);
    Index run = layer->window.x.kernel * layer->inputs;
    for (Index output = outputs.start; output < outputs.stop; output++) {
        Panel panel = panel_at(&filter, output / PANEL * PANEL);
        float *own = (back ? job->sums : job->filters) + output * job->filter_floats;
        if (!back) fill_floats(own, 0, job->filter_floats);
        for (Index task = 1; back && task < job->tasks; task++)
            add_floats(own, own + task * layer->outputs * job->filter_floats, job->filter_floats);
        for (Index row = 0; row < layer->window.y.kernel; row++)
            for (Index at = 0; at < run; at++) {
                float *stored = panel.data + (row * run + at) * panel.step + output % PANEL;
                if (back) *stored = own[row * job->filter_row + at];
                else own[row * job->filter_row + at] = *stored;
            }
    }
}

static void unpack_filters(const void *job, Range outputs, float *workspace) { move_filters(job, outputs, false); }
static void pack_sums(const void *job, Range outputs, float *workspace) { move_filters(job, outputs, true); }

INLINE void move_image(const Job *job, float *stored, float *padded, const bool back) {
    const Layer *layer = &job->arguments->gradient.layer;
    Index floats = layer->window.x.input * layer->inputs;
    padded += layer->window.y.before * job->image_row + layer->window.x.before * layer->inputs;
    for (Index row = 0; row < layer->window.y.input; row++, stored += floats, padded += job->image_row)
        copy_floats(back ? stored : padded, back ? padded : stored, floats);
}

static Index pooled_pixels(const PooledGradient *arguments) {
    return arguments->pooling.y.output * arguments->pooling.x.output;
}

/* Lists hold one spare term, as each is written before it is known to count. */
static Index workspace_floats(const Job *job) {
    const PooledGradient *arguments = job->arguments;
    Index outputs = arguments->gradient.layer.outputs, taps = tap_count(&arguments->pooling),
          pixels = pooled_pixels(arguments);
    return 2 * job->image_floats + 2 * (taps * (outputs + 1) + pixels + 1) + 2 * taps + pixels;
}

static void pass_back_images(const void *argument, Index task, float *workspace) {
    const Job job = *(const Job *)argument;
    const ConvolutionGradient *gradient = &job.arguments->gradient;
    const Layer *layer = &gradient->layer;
    const Window *window = &layer->window, *pooling = &job.arguments->pooling;
    Index outputs = layer->outputs, taps = tap_count(pooling), pixels = pooled_pixels(job.arguments);
    Index rows = window->y.kernel, vectors = job.filter_row / LANES;
    Index down = window->y.stride * job.image_row, across = window->x.stride * layer->inputs;
    float *x = workspace, *dx = x + job.image_floats;
    Term *by_tap = (Term *)(dx + job.image_floats), *by_output = by_tap + taps * (outputs + 1);
    int32_t *counts = (int32_t *)(by_output + pixels + 1), *tap_offsets = counts + taps, *corners = tap_offsets + taps;
    for (Index tap = 0; tap < taps; tap++)
        tap_offsets[tap] = tap / pooling->x.kernel * down + tap % pooling->x.kernel * across;
    for (Index at = 0; at < pixels; at++)
        corners[at] =
            at / pooling->x.output * pooling->y.stride * down + at % pooling->x.output * pooling->x.stride * across;
    float *sums = gradient->dfilter ? job.sums + task * outputs * job.filter_floats : NULL;
    if (sums) fill_floats(sums, 0, outputs * job.filter_floats);
    fill_floats(x, 0, job.image_floats);

    Range images = part_of(up_to(window->batch), 1, job.tasks, task);
    for (Index image = images.start; image < images.stop; image++) {
        const float *dy = gradient->dy + image * pixels * outputs;
        const uint16_t *winners = job.arguments->winners + image * pixels * outputs;
        Index first = image * window->y.input * window->x.input * layer->inputs;
        if (sums) move_image(&job, (float *)gradient->x + first, x, false);
        for (Index output = 0; sums && output < outputs; output++) {
            Index count = 0;
            for (Index pixel = 0, at = output; pixel < pixels; pixel++, at += outputs) {
                by_output[count] = (Term){dy[at], corners[pixel] + tap_offsets[winners[at]]};
                count += dy[at] != 0;
            }
            if (count)
                add_patches(by_output, count, x, job.image_row, sums + output * job.filter_floats, job.filter_row, rows,
                            vectors);
        }
        if (!gradient->dx) continue;
        fill_floats(dx, 0, job.image_floats);
        for (Index pixel = 0; pixel < pixels; pixel++, dy += outputs, winners += outputs) {
            memset(counts, 0, taps * sizeof *counts);
            for (Index output = 0; output < outputs; output++) {
                Index tap = winners[output];
                by_tap[tap * (outputs + 1) + counts[tap]] = (Term){dy[output], output * job.filter_floats};
                counts[tap] += dy[output] != 0;
            }
            for (Index tap = 0; tap < taps; tap++)
                if (counts[tap])
                    add_patches(by_tap + tap * (outputs + 1), counts[tap], job.filters, job.filter_row,
                                dx + corners[pixel] + tap_offsets[tap], job.image_row, rows, vectors);
        }
        move_image(&job, gradient->dx + first, dx, true);
    }
}

static Index padded_side(const Axis *axis) {
    return axis->before + larger(axis->input, input_place(axis, axis->output - 1, axis->kernel - 1) + 1);
}

/* For one group, without dilation, before pooling that has no padding and stays within its input. */
EXPORTED void singa_pooled_gradient(Context *context, const PooledGradient *arguments) {
    const ConvolutionGradient *gradient = &arguments->gradient;
    const Layer *layer = &gradient->layer;
    const Window *window = &layer->window;
    Job job = {arguments, .image_row = padded_side(&window->x) * layer->inputs,
               .filter_row = round_up(window->x.kernel * layer->inputs, LANES)};
    job.image_floats = round_up(padded_side(&window->y) * job.image_row + LANES, LINE_FLOATS);
    job.filter_floats = window->y.kernel * job.filter_row;
    double cycles = (double)output_pixels(&arguments->pooling) * layer->outputs * (4 + job.filter_floats / LANES);
    job.tasks = task_count(context, cycles, smaller(window->batch, context->threads));
    if (gradient->dfilter) job.sums = take_floats(context, job.tasks * layer->outputs * job.filter_floats);
    if (gradient->dx) {
        job.filters = take_floats(context, layer->outputs * job.filter_floats);
        run_items(context, unpack_filters, &job, layer->outputs, 2. * job.filter_floats, 0);
    }
    run_tasks(context, pass_back_images, &job, job.tasks, workspace_floats(&job));
    if (gradient->dfilter) run_items(context, pack_sums, &job, layer->outputs, 2. * job.filter_floats, 0);
}
