/* The filter is transformed once. Each task then takes a few tiles at a time from start to finish. */
#include "winograd.h"

#define BLOCK_TILES (48)

typedef struct {
    const Winograd *winograd;
    Index tasks, block_tiles;
    /* Packed matrices. Each task has its own sums. */
    Transformed filter, sums;
} Job;

static Transformed packed_matrices(Context *context, Index rows, Index columns, Index copies) {
    Index position_step = spread_step(rows * round_up(columns, PANEL));
    return (Transformed){take_floats(context, copies * POSITIONS * position_step), PANEL, position_step};
}

/* An item is a square block of the filter. */
static void transform_filter_blocks(const void *argument, Range items, float *workspace) {
    const Job *job = argument;
    Index rows = job->winograd->source.channels, blocks = divide_up(rows, PANEL);
    for (Index item = items.start; item < items.stop; item++) {
        Index panel = item / blocks, row = item % blocks * PANEL;
        transform_filter(job->winograd, (Range){row, smaller(row + PANEL, rows)}, panel * PANEL,
                         skip_rows(job->filter, panel * rows + row), workspace);
    }
}

/* An item is one row of one panel. */
static void restore_filter_rows(const void *argument, Range items, float *workspace) {
    const Job *job = argument;
    Index rows = job->winograd->layer->inputs;
    for (Index item = items.start; item < items.stop; item++)
        restore_filter_gradient(job->winograd, (Range){item % rows, item % rows + 1}, item / rows * PANEL,
                                skip_rows(job->sums, item), job->tasks, false);
}

INLINE Upcoming next_position(Transformed matrices, Index position) {
    return (Upcoming){position_of(matrices, (position + 1) % POSITIONS), 1, matrices.position_step, 0};
}

static void convolve_tiles(const void *argument, Index task, float *workspace) {
    const Job *job = argument;
    const Winograd *winograd = job->winograd;
    Index depth = winograd->source.channels, columns = winograd->result.channels;
    Transformed source = transformed(workspace, job->block_tiles, depth), sums = job->sums;
    /* Holds x's transform until each position's product takes its place. */
    Transformed other = transformed(position_of(source, POSITIONS), job->block_tiles, columns);
    if (winograd->x.data) sums.data = position_of(sums, task * POSITIONS);
    Range part = part_of(up_to(winograd->tiles), 1, job->tasks, task);
    for (Range tiles = first_block(part, job->block_tiles, TILE_ROWS); length(tiles); tiles = next_block(part, tiles)) {
        transform_source(winograd, tiles, source);
        if (winograd->x.data) transform_x(winograd, tiles, other);
        for (Index position = 0; position < POSITIONS; position++) {
            if (winograd->x.data)
                multiply(&(Product){
                    .rows = columns, .columns = depth, .depth = length(tiles),
                    .left = transposed(by_rows(position_of(other, position), other.step)),
                    .right = plain(position_of(source, position), source.step),
                    .result = packed(position_of(sums, position), columns, round_up(depth, PANEL)),
                    .accumulate = tiles.start > part.start,
                    .upcoming = {next_position(other, position), next_position(source, position)},
                });
            if (winograd->result.data)
                multiply(&(Product){
                    .rows = length(tiles), .columns = columns, .depth = depth,
                    .left = by_rows(position_of(source, position), source.step),
                    .right = packed(position_of(job->filter, position), depth, round_up(columns, PANEL)),
                    .result = plain(position_of(other, position), other.step),
                    .upcoming = {next_position(job->filter, position)},
                });
        }
        if (winograd->result.data) restore_result(winograd, tiles, up_to(columns), other);
    }
}

void winograd_by_tiles(Context *context, const Winograd *winograd) {
    Index depth = winograd->source.channels, columns = winograd->result.channels;
    Index most_tasks = divide_up(winograd->tiles, TILE_ROWS);
    if (winograd->x.data) most_tasks = smaller(most_tasks, context->threads);
    Job job = {winograd, task_count(context, POSITIONS * product_cycles(winograd->tiles, columns, depth), most_tasks), BLOCK_TILES};
    if (winograd->x.data) job.sums = packed_matrices(context, columns, depth, job.tasks);
    if (winograd->result.data) {
        job.filter = packed_matrices(context, depth, columns, 1);
        run_items(context, transform_filter_blocks, &job, divide_up(columns, PANEL) * divide_up(depth, PANEL),
                  80. * PANEL * TILE_VECTORS, FILTER_WORKSPACE_FLOATS);
    }
    run_tasks(context, convolve_tiles, &job, job.tasks,
              POSITIONS * (transformed(NULL, job.block_tiles, depth).position_step + transformed(NULL, job.block_tiles, columns).position_step));
    if (winograd->x.data)
        run_items(context, restore_filter_rows, &job, divide_up(depth, PANEL) * columns, 80. * TILE_VECTORS * job.tasks, 0);
}
