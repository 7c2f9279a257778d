/* The filter is transformed once. Each task then takes a few tiles at a time from start to finish. */
#include "winograd.h"

enum { BLOCK_TILES = 48 };

typedef struct {
    const Winograd *winograd;
    Index tasks;
    /* Packed matrices. Each task has its own sums. */
    Transformed filter, sums;
} Job;

/* Each position's products go where the previous position's source was, which is still in the cache. */
typedef struct {
    Transformed products, source, x;
} Workspace;

static Workspace lay_out(const Winograd *winograd, float *workspace) {
    Transformed products =
        transformed(workspace, BLOCK_TILES, larger(winograd->source.channels, winograd->result.channels));
    Transformed source = products;
    source.data = position_of(products, 1);
    return (Workspace){products, source,
                       transformed(position_of(source, POSITIONS), BLOCK_TILES, winograd->x.channels)};
}

static Index workspace_floats(const Winograd *winograd) {
    Index widest = larger(winograd->source.channels, winograd->result.channels);
    Index x_floats = winograd->x.data ? POSITIONS * position_floats(BLOCK_TILES, winograd->x.channels) : 0;
    return (POSITIONS + 1) * position_floats(BLOCK_TILES, widest) + x_floats;
}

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

/* A position's share of one run of memory. */
INLINE Upcoming share_of(Upcoming run, Index position) {
    Index floats = run.floats / POSITIONS;
    return run.rows ? (Upcoming){run.data + position * floats, 1, floats, 0} : run;
}

static void convolve_block(const Job *job, Workspace space, Transformed sums, Range part, Range tiles) {
    const Winograd *winograd = job->winograd;
    Index depth = winograd->source.channels, columns = winograd->result.channels;
    Upcoming next_source = pixels_of_tiles(winograd, &winograd->source, next_block(part, tiles));
    Upcoming next_x = pixels_of_tiles(winograd, &winograd->x, next_block(part, tiles));
    Upcoming result = pixels_of_tiles(winograd, &winograd->result, tiles);
    transform_source(winograd, tiles, space.source);
    if (winograd->x.data) transform_x(winograd, tiles, space.x);
    for (Index position = 0; position < POSITIONS; position++) {
        if (winograd->x.data)
            multiply(&(Product){
                .rows = columns,
                .columns = depth,
                .depth = length(tiles),
                .left = transposed(by_rows(position_of(space.x, position), space.x.step)),
                .right = plain(position_of(space.source, position), space.source.step),
                .result = packed(position_of(sums, position), columns, round_up(depth, PANEL)),
                .accumulate = tiles.start > part.start,
                .upcoming = {next_position(space.x, position), next_position(space.source, position),
                             share_of(next_x, position)},
            });
        if (winograd->result.data)
            multiply(&(Product){
                .rows = length(tiles),
                .columns = columns,
                .depth = depth,
                .left = by_rows(position_of(space.source, position), space.source.step),
                .right = packed(position_of(job->filter, position), depth, round_up(columns, PANEL)),
                .result = plain(position_of(space.products, position), space.products.step),
                .upcoming = {next_position(job->filter, position), share_of(next_source, position),
                             share_of(result, position)},
            });
    }
    if (winograd->result.data) restore_result(winograd, tiles, up_to(columns), space.products);
}

static void convolve_part(const void *argument, Index task, float *workspace) {
    const Job *job = argument;
    Transformed sums = job->sums;
    if (sums.data) sums.data = position_of(sums, task * POSITIONS);
    Range part = part_of(up_to(job->winograd->tiles), 2, job->tasks, task);
    for (Range tiles = first_block(part, BLOCK_TILES, TILE_ROWS); length(tiles); tiles = next_block(part, tiles))
        convolve_block(job, lay_out(job->winograd, workspace), sums, part, tiles);
}

void winograd_by_tiles(Context *context, const Winograd *winograd) {
    Index depth = winograd->source.channels, columns = winograd->result.channels;
    /* Every task reads the whole filter, so there are more tasks than threads only if each gets a full block. */
    Index most_tasks = smaller(context->threads, divide_up(winograd->tiles, TILE_ROWS));
    if (!winograd->x.data) most_tasks = larger(most_tasks, winograd->tiles / BLOCK_TILES);
    Job job = {winograd, task_count(context, POSITIONS * product_cycles(winograd->tiles, columns, depth), most_tasks)};
    if (winograd->x.data) job.sums = packed_matrices(context, columns, depth, job.tasks);
    if (winograd->result.data) {
        job.filter = packed_matrices(context, depth, columns, 1);
        run_items(context, transform_filter_blocks, &job, divide_up(columns, PANEL) * divide_up(depth, PANEL),
                  80. * PANEL * TILE_VECTORS, FILTER_WORKSPACE_FLOATS);
    }
    run_tasks(context, convolve_part, &job, job.tasks, workspace_floats(winograd));
    if (winograd->x.data)
        run_items(context, restore_filter_rows, &job, divide_up(depth, PANEL) * columns, 80. * TILE_VECTORS * job.tasks,
                  0);
}
