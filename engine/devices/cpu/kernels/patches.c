#include "patches.h"

enum { MOST_DIRECT_CHANNELS = 24 };

typedef struct {
    Window from, to;
    Index channels, tasks;
    const float *x;
    float *padded;
} Padding;

static void pad_rows(const void *job, Index task, float *workspace) {
    const Padding *padding = job;
    const Window *from = &padding->from, *to = &padding->to;
    Index row_floats = from->x.input * padding->channels, padded_floats = to->x.input * padding->channels;
    Range rows = part_of(up_to(to->batch * to->y.input), 1, padding->tasks, task);
    for (Index row = rows.start; row < rows.stop; row++) {
        Index image = row / to->y.input, y = row % to->y.input - from->y.before;
        float *padded = padding->padded + row * padded_floats;
        fill_floats(padded, 0, padded_floats);
        if (is_inside(&from->y, y))
            copy_floats(padded + from->x.before * padding->channels,
                        padding->x + (image * from->y.input + y) * row_floats, row_floats);
    }
}

/* The same windows over an input that includes its padding. */
static Axis with_padding(Axis axis) {
    axis.input = axis.before + larger(axis.input, input_place(&axis, axis.output - 1, axis.kernel - 1) + 1);
    axis.before = 0;
    return axis;
}

/* Windows that are dilated or far apart skip most of a wide padding, which is then not worth making. */
static bool padding_is_mostly_read(const Window *window) {
    double padded = (double)window->batch * with_padding(window->y).input * with_padding(window->x).input;
    return padded <= input_pixels(window) + (double)output_pixels(window) * tap_count(window);
}

static Patches direct_patches(Context *context, const Layer *layer, const float *x) {
    const Window *window = &layer->window;
    Patches patches = {*layer, x, DIRECT};
    Window padded = {window->batch, with_padding(window->y), with_padding(window->x)};
    if (input_pixels(&padded) == input_pixels(window)) return patches;
    Index channels = layer->groups * layer->inputs, size = input_pixels(&padded) * channels;
    Padding padding = {*window,  padded,
                       channels, task_count(context, size, padded.batch * padded.y.input),
                       x,        take_floats(context, size)};
    run_tasks(context, pad_rows, &padding, padding.tasks, 0);
    patches.layer.window = padded;
    patches.x = padding.padded;
    return patches;
}

Patches prepare_patches(Context *context, const Layer *layer, const float *x, bool by_columns) {
    Index channels = layer->groups * layer->inputs;
    /* A column of rows that are a multiple of 512 bytes apart falls into too few cache sets. */
    if (is_pointwise(layer)) return (Patches){*layer, x, by_columns && channels % 128 == 0 ? GATHERED : IN_PLACE};
    if (layer->inputs <= MOST_DIRECT_CHANNELS && padding_is_mostly_read(&layer->window))
        return direct_patches(context, layer, x);
    return (Patches){*layer, x, GATHERED};
}

static Left direct_block(const Patches *patches, Index group, Range pixels, Range columns, Index *tables) {
    const Layer *layer = &patches->layer;
    const Axis *y = &layer->window.y, *x = &layer->window.x;
    Index channels = layer->groups * layer->inputs, *corners = tables, *taps = tables + length(pixels);
    Pixel pixel = pixel_at(pixels.start, y->output, x->output);
    for (Index at = 0; at < length(pixels); at++, pixel = next_pixel(pixel, y->output, x->output))
        corners[at] = ((pixel.image * y->input + pixel.y * y->stride) * x->input + pixel.x * x->stride) * channels;
    /* (Kernel row, kernel column, channel) count up as (image, row, column) do. */
    Pixel tap = pixel_at(columns.start, x->kernel, layer->inputs);
    for (Index at = 0; at < length(columns); at++, tap = next_pixel(tap, x->kernel, layer->inputs))
        taps[at] = (tap.image * y->dilation * x->input + tap.y * x->dilation) * channels + tap.x;
    return (Left){.data = patches->x + group * layer->inputs, .row_offsets = corners, .depth_offsets = taps};
}

/* Columns of a patch that lie side by side in a row of the input, `offset` floats from the window's left edge. */
typedef struct {
    Index kernel_row, offset, count;
} Run;

static Run run_at(const Layer *layer, Range channels, Index column, Index stop) {
    const Axis *x = &layer->window.x;
    Index all_channels = layer->groups * layer->inputs;
    Pixel tap = pixel_at(column, x->kernel, length(channels));
    Index joined_taps = length(channels) == all_channels && x->dilation == 1 ? x->kernel - tap.y : 1;
    return (Run){tap.image, tap.y * x->dilation * all_channels + channels.start + tap.x,
                 smaller(stop - column, joined_taps * length(channels) - tap.x)};
}

/* Moves one pixel's run between the image and the block, leaving out what lies in the padding. */
INLINE void move_run(const Window *window, Index channels, float *image, Pixel pixel, Run run, float *block,
                     const bool gathering) {
    Index row_floats = window->x.input * channels, row = input_place(&window->y, pixel.y, run.kernel_row);
    Index start = input_place(&window->x, pixel.x, 0) * channels + run.offset;
    Range inside = {larger(0, -start), is_inside(&window->y, row) ? smaller(run.count, row_floats - start) : 0};
    if (gathering && length(inside) < run.count) fill_floats(block, 0, run.count);
    if (length(inside) <= 0) return;
    float *place = image + ((pixel.image * window->y.input + row) * row_floats + start + inside.start);
    if (gathering) copy_floats(block + inside.start, place, length(inside));
    else add_floats(place, block + inside.start, length(inside));
}

/* A pixel moves several runs in its turn, because neighbours' runs overlap, and reading part of what was only just
 * written is slow. */
INLINE void move_block(const Layer *layer, float *image, Range channels, Range pixels, Range columns, Matrix block,
                       const bool gathering) {
    enum { MOST_RUNS = 16 };
    const Window window = layer->window;
    for (Index column = columns.start; column < columns.stop;) {
        Run runs[MOST_RUNS];
        float *first = block.data + (column - columns.start);
        Index count = 0;
        for (; count < MOST_RUNS && column < columns.stop; column += runs[count++].count)
            runs[count] = run_at(layer, channels, column, columns.stop);
        Pixel pixel = pixel_at(pixels.start, window.y.output, window.x.output);
        for (Index row = 0; row < length(pixels); row++, pixel = next_pixel(pixel, window.y.output, window.x.output))
            for (Index run = 0, at = row * block.step; run < count; at += runs[run++].count)
                move_run(&window, layer->groups * layer->inputs, image, pixel, runs[run], first + at, gathering);
    }
}

Left patch_block(const Patches *patches, Index group, Range pixels, Range columns, float *workspace) {
    const Layer *layer = &patches->layer;
    Range channels = {group * layer->inputs, (group + 1) * layer->inputs};
    if (patches->way == DIRECT) return direct_block(patches, group, pixels, columns, (Index *)workspace);
    if (patches->way == IN_PLACE) {
        Index step = layer->groups * layer->inputs;
        return by_rows(patches->x + pixels.start * step + channels.start + columns.start, step);
    }
    Matrix block = plain(workspace, spread_step(length(columns)));
    move_block(layer, (float *)patches->x, channels, pixels, columns, block, true);
    return by_rows(workspace, block.step);
}

Upcoming patch_block_source(const Patches *patches, Index group, Range pixels, Range columns) {
    const Layer *layer = &patches->layer;
    if (!is_pointwise(layer)) return (Upcoming){0};
    Index step = layer->groups * layer->inputs;
    const float *start = patches->x + pixels.start * step + group * layer->inputs + columns.start;
    return (Upcoming){start, length(pixels), length(columns), step};
}

void scatter_patches(const Layer *layer, float *dx, Range channels, Range pixels, Range columns, Matrix block) {
    move_block(layer, dx, channels, pixels, columns, block, false);
}
