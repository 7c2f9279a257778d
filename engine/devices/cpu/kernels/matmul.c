/* The batched product of factors with any strides, on the register tiles that convolutions use. */
#include "convolution.h"
#include "elementwise.h"
#include "transpose.h"

typedef struct {
    const float *data;
    Index row_step, column_step;
    Walk batch;
} Factor;

typedef struct {
    Index batches;
    Grid sizes;
    Factor left, right;
    float *result;
    /* Optional. It runs over each block of the result as soon as that is whole, and still in the cache. */
    const Elementwise *epilogue;
    /* Optional. The sums start from it, and it may be the result. */
    const float *addend;
} MatMul;

typedef struct {
    const MatMul *matmul;
    Grid grid;
    float *sums;
    Index right_floats, left_floats;
} Job;

/* A block of the right factor stays in the second-level cache while blocks of rows pass it. */
enum { BLOCK_ROWS = 48, BLOCK_DEPTH = 256, BLOCK_COLUMNS = 256 };

/* Lays `rows` x `columns` of a factor out with its rows `step` apart. Each row may be filled up to a whole vector. */
static void copy_block(const float *from, const Factor *factor, Index rows, Index columns, float *to, Index step) {
    Index column = 0;
    if (factor->column_step == 1) {
        for (Index row = 0; row < rows; row++)
            for (Index at = 0; at < columns; at += LANES)
                store(to + row * step + at, load_some(from + row * factor->row_step + at, columns - at));
        return;
    }
    for (; factor->row_step == 1 && column + 4 <= columns; column += 4) {
        const float *first = from + column * factor->column_step;
        const float *four[] = {first, first + factor->column_step, first + 2 * factor->column_step,
                               first + 3 * factor->column_step};
        transpose_four_rows(four, rows, to + column, step);
    }
    for (; column < columns; column++)
        for (Index row = 0; row < rows; row++)
            to[row * step + column] = from[row * factor->row_step + column * factor->column_step];
}

static Matrix pack_right(const float *from, const Factor *factor, Index depth, Index columns, float *to) {
    for (Index column = 0; column < columns; column += PANEL)
        copy_block(from + column * factor->column_step, factor, depth, smaller(PANEL, columns - column),
                   to + column * depth, PANEL);
    return packed(to, depth, round_up(columns, PANEL));
}

/* Rows are read where they lie. A transposed factor would touch a page for every step, so its block is copied. */
static Left left_block(const float *from, const Factor *factor, Index rows, Index depth, float *to) {
    if (factor->column_step <= 1) return (Left){from, factor->row_step, factor->column_step};
    Factor swapped = {.row_step = factor->column_step, .column_step = factor->row_step};
    copy_block(from, &swapped, depth, rows, to, BLOCK_ROWS);
    return transposed(by_rows(to, BLOCK_ROWS));
}

static Upcoming upcoming_left(const float *from, const Factor *factor, Index rows, Index depth) {
    if (factor->column_step == 1) return (Upcoming){from, rows, depth, factor->row_step};
    return rows && factor->row_step == 1 ? (Upcoming){from, depth, rows, factor->column_step} : (Upcoming){0};
}

static void finish_block(Evaluator *evaluator, Index first, Index rows, Index columns, Index step) {
    if (columns == step) evaluate_span(evaluator, (Range){first, first + rows * step});
    else
        for (Index row = 0; row < rows; row++, first += step) evaluate_span(evaluator, (Range){first, first + columns});
}

static void multiply_part(const void *argument, Index task, float *workspace) {
    const Job *job = argument;
    const MatMul *matmul = job->matmul;
    const Factor *a = &matmul->left, *b = &matmul->right;
    Grid grid = job->grid, sizes = matmul->sizes;
    Index matrix = task / grid.columns / grid.rows, batch = matrix % matmul->batches;
    Range all_rows = part_of(up_to(sizes.rows), 2, grid.rows, task / grid.columns % grid.rows);
    Range all_columns = part_of(up_to(sizes.columns), PANEL, grid.columns, task % grid.columns);
    Range slice = part_of(up_to(sizes.depth), 1, grid.depth, matrix / matmul->batches);
    const float *left = a->data + offset_of(a->batch, batch), *right = b->data + offset_of(b->batch, batch);
    Index first = matrix * sizes.rows * sizes.columns;
    bool copies = matmul->addend && matmul->addend != matmul->result;
    Evaluator evaluator = {0};
    if (matmul->epilogue)
        evaluator = start_evaluating(matmul->epilogue, workspace + job->right_floats + job->left_floats);

    for (Range columns = first_block(all_columns, BLOCK_COLUMNS, PANEL); length(columns);
         columns = next_block(all_columns, columns))
        for (Range depth = first_block(slice, BLOCK_DEPTH, LINE_FLOATS); length(depth);
             depth = next_block(slice, depth)) {
            Matrix panels = pack_right(right + depth.start * b->row_step + columns.start * b->column_step, b,
                                       length(depth), length(columns), workspace);
            const float *band = left + depth.start * a->column_step;
            for (Range rows = first_block(all_rows, BLOCK_ROWS, TILE_ROWS); length(rows);
                 rows = next_block(all_rows, rows)) {
                Range next = next_block(all_rows, rows);
                for (Index row = rows.start; copies && depth.start == slice.start && row < rows.stop; row++) {
                    Index at = first + row * sizes.columns + columns.start;
                    copy_floats(job->sums + at, matmul->addend + at, length(columns));
                }
                multiply(&(Product){
                    .rows = length(rows),
                    .columns = length(columns),
                    .depth = length(depth),
                    .left = left_block(band + rows.start * a->row_step, a, length(rows), length(depth),
                                       workspace + job->right_floats),
                    .right = panels,
                    .result = from(plain(job->sums + first, sizes.columns), rows.start, columns.start),
                    .accumulate = matmul->addend || depth.start > slice.start,
                    .upcoming = {upcoming_left(length(next) ? band + next.start * a->row_step : band, a, length(next),
                                               length(depth))},
                });
                if (matmul->epilogue && depth.stop == slice.stop)
                    finish_block(&evaluator, first + rows.start * sizes.columns + columns.start, length(rows),
                                 length(columns), sizes.columns);
            }
        }
}

EXPORTED void singa_matmul(Context *context, const MatMul *matmul) {
    Grid sizes = matmul->sizes;
    Grid most = {divide_up(sizes.rows, TILE_ROWS), divide_up(sizes.columns, PANEL),
                 matmul->epilogue || matmul->addend ? 1 : divide_up(sizes.depth, BLOCK_DEPTH)};
    Grid grid = plan_grid(context, sizes, most, matmul->batches);
    Index depth = smaller(sizes.depth, BLOCK_DEPTH), size = matmul->batches * sizes.rows * sizes.columns;
    Job job = {matmul, grid, matmul->result, depth * smaller(round_up(sizes.columns, PANEL), BLOCK_COLUMNS),
               depth * BLOCK_ROWS};
    if (grid.depth > 1) job.sums = take_floats(context, grid.depth * size);
    run_tasks(context, multiply_part, &job, matmul->batches * grid.rows * grid.columns * grid.depth,
              job.right_floats + job.left_floats + (matmul->epilogue ? formula_floats(&matmul->epilogue->formula) : 0));
    if (grid.depth > 1) add_partials(context, job.sums, grid.depth, size, matmul->result);
}
