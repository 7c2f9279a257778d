/* The patches' gradient is dy * transpose(filter). Unless patches are single pixels, it is then added to the pixels
 * that they came from, so a task owns some channels of whole images. */
#include "patches.h"

enum { BLOCK_PIXELS = 48, BLOCK_DEPTH = 512, BLOCK_COLUMNS = 1024, FILTER_BLOCK_FLOATS = 64 * 1024 };

typedef struct {
    const ConvolutionGradient *gradient;
    Grid grid;
    Index widest, filter_floats;
} Job;

typedef struct {
    Index group;
    Range pixels, inputs;
} Part;

static void clear_image(const Layer *layer, float *dx, Index image, Range channels) {
    Index pixels = layer->window.y.input * layer->window.x.input, step = layer->groups * layer->inputs;
    dx += image * pixels * step + channels.start;
    if (length(channels) == step) fill_floats(dx, 0, pixels * step);
    else
        for (Index pixel = 0; pixel < pixels; pixel++) fill_floats(dx + pixel * step, 0, length(channels));
}

static void pass_back_block(const Job *job, Part part, Range columns, Range outputs, float *workspace) {
    const ConvolutionGradient *gradient = job->gradient;
    const Layer *layer = &gradient->layer;
    Index dy_step = layer->groups * layer->outputs, image_pixels = layer->window.y.output * layer->window.x.output;
    const float *dy = gradient->dy + part.group * layer->outputs + outputs.start;
    Range channels = {part.group * layer->inputs + part.inputs.start, part.group * layer->inputs + part.inputs.stop};
    Matrix filter = group_filter(layer, gradient->filter, part.group);
    Product product = {.columns = length(columns),
                       .depth = length(outputs),
                       .right = transpose_filter(layer, filter, part.inputs, columns, outputs, workspace)};
    for (Range pixels = first_block(part.pixels, BLOCK_PIXELS, TILE_ROWS); length(pixels);
         pixels = next_block(part.pixels, pixels)) {
        product.rows = length(pixels);
        product.left = by_rows(dy + pixels.start * dy_step, dy_step);
        product.upcoming[0] =
            (Upcoming){dy + pixels.stop * dy_step, length(next_block(part.pixels, pixels)), length(outputs), dy_step};
        if (is_pointwise(layer)) {
            Matrix dx = plain(gradient->dx, layer->groups * layer->inputs);
            product.result = from(dx, pixels.start, channels.start + columns.start);
            product.accumulate = outputs.start > 0;
            multiply(&product);
            continue;
        }
        product.result = plain(workspace + job->filter_floats, spread_step(length(columns)));
        multiply(&product);
        if (columns.start == 0 && outputs.start == 0)
            for (Index image = divide_up(pixels.start, image_pixels); image * image_pixels < pixels.stop; image++)
                clear_image(layer, gradient->dx, image, channels);
        scatter_patches(layer, gradient->dx, channels, pixels, columns, product.result);
    }
}

static Index pixel_unit(const Layer *layer) {
    return is_pointwise(layer) ? 2 : layer->window.y.output * layer->window.x.output;
}

static void pass_back_part(const void *argument, Index task, float *workspace) {
    const Job *job = argument;
    const Layer *layer = &job->gradient->layer;
    Grid grid = job->grid;
    Part part = {
        task / grid.columns / grid.rows,
        part_of(up_to(output_pixels(&layer->window)), pixel_unit(layer), grid.rows, task / grid.columns % grid.rows),
        part_of(up_to(layer->inputs), PANEL, grid.columns, task % grid.columns),
    };
    Range patch = up_to(tap_count(&layer->window) * length(part.inputs)), all_outputs = up_to(layer->outputs);
    for (Range columns = first_block(patch, job->widest, PANEL); length(columns); columns = next_block(patch, columns))
        for (Range outputs = first_block(all_outputs, BLOCK_DEPTH, PANEL); length(outputs);
             outputs = next_block(all_outputs, outputs))
            pass_back_block(job, part, columns, outputs, workspace);
}

EXPORTED void singa_input_gradient(Context *context, const ConvolutionGradient *gradient) {
    const Layer *layer = &gradient->layer;
    Grid sizes = {output_pixels(&layer->window), patch_length(layer), layer->outputs};
    Grid most = {divide_up(sizes.rows, pixel_unit(layer)), divide_up(layer->inputs, PANEL), 1};
    Index depth = length(first_block(up_to(layer->outputs), BLOCK_DEPTH, PANEL));
    Index widest =
        smaller(FILTER_BLOCK_FLOATS / depth / PANEL * PANEL, smaller(BLOCK_COLUMNS, round_up(sizes.columns, PANEL)));
    Job job = {gradient, plan_grid(context, sizes, most, layer->groups), widest, widest * depth};
    run_tasks(context, pass_back_part, &job, layer->groups * job.grid.rows * job.grid.columns,
              job.filter_floats + (is_pointwise(layer) ? 0 : BLOCK_PIXELS * spread_step(widest)));
}
