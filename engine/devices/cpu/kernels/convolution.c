/* y = patches * filter. */
#include "patches.h"

/* A block of the filter stays in the second-level cache while blocks of pixels pass it. */
enum { BLOCK_PIXELS = 48, BLOCK_DEPTH = 512, FILTER_BLOCK_FLOATS = 64 * 1024 };

typedef struct {
    const Convolution *convolution;
    Patches patches;
    Grid grid;
} Job;

static Upcoming filter_block(const Convolution *convolution, Index group, Range outputs, Range depth) {
    Matrix filter = from(group_filter(&convolution->layer, convolution->filter, group), depth.start, 0);
    if (length(outputs) < PANEL) return (Upcoming){0};
    return (Upcoming){panel_at(&filter, outputs.start).data, length(outputs) / PANEL, length(depth) * PANEL,
                      filter.height * PANEL};
}

/* With few pixels, as for one sample, waiting for each block of the filter would take much of the time. */
static void convolve_block(const Job *job, Index group, Range all_pixels, Range outputs, Range depth,
                           Upcoming next_filter, float *workspace) {
    const Convolution *convolution = job->convolution;
    const Layer *layer = &convolution->layer;
    Index first_output = group * layer->outputs + outputs.start;
    Matrix y = plain(convolution->y, layer->groups * layer->outputs);
    for (Range pixels = first_block(all_pixels, BLOCK_PIXELS, TILE_ROWS); length(pixels);
         pixels = next_block(all_pixels, pixels)) {
        multiply(&(Product){
            .rows = length(pixels),
            .columns = length(outputs),
            .depth = length(depth),
            .left = patch_block(&job->patches, group, pixels, depth, workspace),
            .right = from(group_filter(layer, convolution->filter, group), depth.start, outputs.start),
            .result = from(y, pixels.start, first_output),
            .bias = convolution->bias ? convolution->bias + first_output : NULL,
            .accumulate = depth.start > 0,
            .relu = convolution->relu && depth.stop == patch_length(layer),
            .upcoming = {patch_block_source(&job->patches, group, next_block(all_pixels, pixels), depth),
                         pixels.stop == all_pixels.stop ? next_filter : (Upcoming){0}},
        });
    }
}

static void convolve_part(const void *argument, Index task, float *workspace) {
    const Job *job = argument;
    const Layer *layer = &job->convolution->layer;
    Grid grid = job->grid;
    Index group = task / grid.columns / grid.rows;
    Range pixels = part_of(up_to(output_pixels(&layer->window)), 2, grid.rows, task / grid.columns % grid.rows);
    Range all_outputs = part_of(up_to(layer->outputs), PANEL, grid.columns, task % grid.columns);
    Range patch = up_to(patch_length(layer)), first_depth = first_block(patch, BLOCK_DEPTH, LINE_FLOATS);
    Index widest =
        FILTER_BLOCK_FLOATS / (length(pixels) <= 4 * BLOCK_PIXELS ? 2 : 1) / length(first_depth) / PANEL * PANEL;
    for (Range outputs = first_block(all_outputs, widest, PANEL); length(outputs);
         outputs = next_block(all_outputs, outputs))
        for (Range depth = first_depth; length(depth); depth = next_block(patch, depth)) {
            bool is_last = depth.stop == patch.stop;
            Upcoming next = filter_block(job->convolution, group, is_last ? next_block(all_outputs, outputs) : outputs,
                                         is_last ? first_depth : next_block(patch, depth));
            convolve_block(job, group, pixels, outputs, depth, length(pixels) >= 2 * TILE_ROWS ? next : (Upcoming){0},
                           workspace);
        }
}

EXPORTED void singa_convolution(Context *context, const Convolution *convolution) {
    const Layer *layer = &convolution->layer;
    Grid sizes = {output_pixels(&layer->window), layer->outputs, patch_length(layer)};
    Grid most = {divide_up(sizes.rows, TILE_ROWS), divide_up(sizes.columns, PANEL), 1};
    Job job = {convolution, prepare_patches(context, layer, convolution->x, false),
               plan_grid(context, sizes, most, layer->groups)};
    run_tasks(context, convolve_part, &job, layer->groups * job.grid.rows * job.grid.columns,
              patch_block_floats(BLOCK_PIXELS, smaller(sizes.depth, BLOCK_DEPTH)));
}
