/* dfilter = transpose(patches) * dy. When the filter is too small to share out, tasks take slices of the pixels,
 * and their partial sums are added afterwards. */
#include "patches.h"

enum { BLOCK_PIXELS = 128, BLOCK_ROWS = 288, BLOCK_OUTPUTS = 256 };

typedef struct {
    const ConvolutionGradient *gradient;
    Patches patches;
    Grid grid;
    float *sums;
    Index dy_floats;
} Job;

static Matrix pack_panels(const float *source, Index step, Index rows, Index columns, float *to) {
    for (Index row = 0; row < rows; row++, source += step)
        for (Index column = 0; column < columns; column += LANES) {
            Index panel = column / PANEL * PANEL;
            store(to + panel * rows + row * PANEL + (column - panel), load_some(source + column, columns - column));
        }
    return packed(to, rows, round_up(columns, PANEL));
}

static void sum_block(const Job *job, Index group, Range rows, Range outputs, Range slice, Matrix sums,
                      float *workspace) {
    const Layer *layer = &job->gradient->layer;
    const float *dy = job->gradient->dy + group * layer->outputs + outputs.start;
    Index step = layer->groups * layer->outputs;
    for (Range pixels = first_block(slice, BLOCK_PIXELS, 1); length(pixels); pixels = next_block(slice, pixels)) {
        Range next = next_block(slice, pixels);
        multiply(&(Product){
            .rows = length(rows),
            .columns = length(outputs),
            .depth = length(pixels),
            .left = transposed(patch_block(&job->patches, group, pixels, rows, workspace + job->dy_floats)),
            .right = pack_panels(dy + pixels.start * step, step, length(pixels), length(outputs), workspace),
            .result = from(sums, rows.start, outputs.start),
            .accumulate = pixels.start > slice.start,
            .upcoming = {{dy + next.start * step, length(next), length(outputs), step},
                         patch_block_source(&job->patches, group, next, rows)},
        });
    }
}

static void sum_part(const void *argument, Index task, float *workspace) {
    const Job *job = argument;
    const Layer *layer = &job->gradient->layer;
    Grid grid = job->grid;
    Pixel place = pixel_at(task, grid.columns, grid.rows);
    Index slice = place.image / layer->groups, group = place.image % layer->groups;
    Range pixels = part_of(up_to(output_pixels(&layer->window)), 1, grid.depth, slice);
    Range all_outputs = part_of(up_to(layer->outputs), PANEL, grid.columns, place.y);
    Range all_rows = part_of(up_to(patch_length(layer)), TILE_ROWS, grid.rows, place.x);
    Matrix sums = group_filter(layer, job->sums + slice * filter_size(layer), group);
    for (Range outputs = first_block(all_outputs, BLOCK_OUTPUTS, PANEL); length(outputs);
         outputs = next_block(all_outputs, outputs))
        for (Range rows = first_block(all_rows, BLOCK_ROWS, TILE_ROWS); length(rows); rows = next_block(all_rows, rows))
            sum_block(job, group, rows, outputs, pixels, sums, workspace);
}

EXPORTED void singa_filter_gradient(Context *context, const ConvolutionGradient *gradient) {
    const Layer *layer = &gradient->layer;
    Grid sizes = {patch_length(layer), layer->outputs, output_pixels(&layer->window)};
    Grid most = {divide_up(sizes.rows, TILE_ROWS), divide_up(sizes.columns, PANEL),
                 divide_up(sizes.depth, BLOCK_PIXELS)};
    Grid grid = plan_grid(context, sizes, most, layer->groups);
    Index pixels = smaller(sizes.depth, BLOCK_PIXELS);
    Job job = {gradient, prepare_patches(context, layer, gradient->x, true), grid, gradient->dfilter,
               pixels * smaller(round_up(sizes.columns, PANEL), BLOCK_OUTPUTS)};
    if (grid.depth > 1) job.sums = take_floats(context, grid.depth * filter_size(layer));
    run_tasks(context, sum_part, &job, layer->groups * grid.rows * grid.columns * grid.depth,
              job.dy_floats + patch_block_floats(pixels, smaller(sizes.rows, BLOCK_ROWS)));
    if (grid.depth > 1) add_partials(context, job.sums, grid.depth, filter_size(layer), gradient->dfilter);
}
