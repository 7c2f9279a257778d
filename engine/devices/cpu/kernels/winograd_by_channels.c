/* Many tiles are transformed first. Each task then takes a block of channels, and transforms its piece of the filter
 * just before use, so the whole transformed filter, four times the size of the filter, never goes to memory. */
#include "winograd.h"

enum { MOST_TILES = 132, BLOCK_DEPTH = 128, BLOCK_CHANNELS = 64, BLOCK_INPUTS = 48 };

typedef struct {
    const Winograd *winograd;
    Range tiles;
    Transformed source, x;
    Index tile_parts, channel_parts;
} Job;

INLINE Transformed panels(float *data, Index rows) { return (Transformed){data, PANEL, spread_step(rows * PANEL)}; }
INLINE Index panel_floats(Index rows) { return POSITIONS * panels(NULL, rows).position_step; }

static void transform_tiles(const void *argument, Range rows, float *workspace) {
    const Job *job = argument;
    Range tiles = {job->tiles.start + rows.start, job->tiles.start + rows.stop};
    transform_source(job->winograd, tiles, skip_rows(job->source, rows.start));
    if (job->winograd->x.data) transform_x(job->winograd, tiles, skip_rows(job->x, rows.start));
}

INLINE Upcoming block_at(Transformed matrices, Index position, Index rows, Range columns) {
    return (Upcoming){position_of(matrices, position) + columns.start, position < POSITIONS ? rows : 0, length(columns),
                      matrices.step};
}

static void convolve_block(const void *argument, Index task, float *workspace) {
    const Job *job = argument;
    const Winograd *winograd = job->winograd;
    Range tiles = part_of(job->tiles, TILE_ROWS, job->tile_parts, task % job->tile_parts),
          all_depth = up_to(winograd->source.channels);
    Range channels = part_of(up_to(winograd->result.channels), PANEL, job->channel_parts, task / job->tile_parts);
    Transformed source = skip_rows(job->source, tiles.start - job->tiles.start);
    Transformed filter = panels(workspace + FILTER_WORKSPACE_FLOATS, BLOCK_DEPTH * BLOCK_CHANNELS / PANEL);
    Transformed products = transformed(position_of(filter, POSITIONS), length(tiles), BLOCK_CHANNELS);
    for (Range depth = first_block(all_depth, BLOCK_DEPTH, PANEL); length(depth);
         depth = next_block(all_depth, depth)) {
        Index width = round_up(length(channels), PANEL);
        for (Index column = 0; column < width; column += PANEL)
            transform_filter(winograd, depth, channels.start + column,
                             skip_rows(filter, column / PANEL * length(depth)), workspace);
        for (Index position = 0; position < POSITIONS; position++)
            multiply(&(Product){
                .rows = length(tiles),
                .columns = length(channels),
                .depth = length(depth),
                .left = by_rows(position_of(source, position) + depth.start, source.step),
                .right = packed(position_of(filter, position), length(depth), width),
                .result = plain(position_of(products, position), products.step),
                .accumulate = depth.start > 0,
                .upcoming = {block_at(filter, position + 1, 1, up_to(length(depth) * width)),
                             block_at(source, position + 1, length(tiles), depth)},
            });
    }
    restore_result(winograd, tiles, channels, products);
}

static void sum_filter_block(const void *argument, Index task, float *workspace) {
    const Job *job = argument;
    const Layer *layer = job->winograd->layer;
    Index blocks = divide_up(layer->outputs, BLOCK_CHANNELS), tiles = length(job->tiles);
    Range inputs = part_of(up_to(layer->inputs), BLOCK_INPUTS, divide_up(layer->inputs, BLOCK_INPUTS), task / blocks);
    Range outputs = part_of(up_to(layer->outputs), PANEL, blocks, task % blocks);
    Transformed sums = panels(workspace, length(inputs) * divide_up(length(outputs), PANEL));
    for (Index position = 0; position < POSITIONS; position++)
        multiply(&(Product){
            .rows = length(inputs),
            .columns = length(outputs),
            .depth = tiles,
            .left = transposed(by_rows(position_of(job->x, position) + inputs.start, job->x.step)),
            .right = plain(position_of(job->source, position) + outputs.start, job->source.step),
            .result = packed(position_of(sums, position), length(inputs), round_up(length(outputs), PANEL)),
            .upcoming = {block_at(job->x, position + 1, tiles, inputs),
                         block_at(job->source, position + 1, tiles, outputs)},
        });
    for (Index output = outputs.start; output < outputs.stop; output += PANEL, sums = skip_rows(sums, length(inputs)))
        restore_filter_gradient(job->winograd, inputs, output, sums, 1, job->tiles.start > 0);
}

static Transformed take_transformed(Context *context, Index rows, Index columns) {
    return transformed(take_floats(context, POSITIONS * position_floats(rows, columns)), rows, columns);
}

void winograd_by_channels(Context *context, const Winograd *winograd) {
    const Layer *layer = winograd->layer;
    Range all = up_to(winograd->tiles);
    Job job = {winograd, first_block(all, MOST_TILES, TILE_ROWS)};
    Index most_tiles = length(job.tiles);
    job.channel_parts = divide_up(winograd->result.channels, BLOCK_CHANNELS);
    job.source = take_transformed(context, most_tiles, winograd->source.channels);
    if (winograd->x.data) job.x = take_transformed(context, most_tiles, winograd->x.channels);
    for (; length(job.tiles); job.tiles = next_block(all, job.tiles)) {
        run_items(context, transform_tiles, &job, length(job.tiles), 100. * winograd->source.channels / LANES, 0);
        job.tile_parts =
            smaller(divide_up(context->threads, job.channel_parts), divide_up(length(job.tiles), 2 * TILE_ROWS));
        if (winograd->result.data)
            run_tasks(context, convolve_block, &job, job.channel_parts * job.tile_parts,
                      FILTER_WORKSPACE_FLOATS + panel_floats(BLOCK_DEPTH * BLOCK_CHANNELS / PANEL) +
                          POSITIONS * position_floats(most_tiles, BLOCK_CHANNELS));
        if (winograd->x.data)
            run_tasks(context, sum_filter_block, &job,
                      divide_up(layer->inputs, BLOCK_INPUTS) * divide_up(layer->outputs, BLOCK_CHANNELS),
                      panel_floats(BLOCK_INPUTS * BLOCK_CHANNELS / PANEL));
    }
}
