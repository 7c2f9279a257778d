/* The matrix product that all convolutions come down to, on one thread and over blocks that fit its caches. */
#pragma once

#include "kernel.h"

/* The tile of the result that stays in registers. */
enum { TILE_ROWS = 6, PANEL = TILE_VECTORS * LANES };

/* The left factor is read one number at a time, so it can lie in memory in any way. Element (i, k) is at
 * i * row_step + k * depth_step, or, when there are tables, at row_offsets[i] + depth_offsets[k]. */
typedef struct {
    const float *data;
    Index row_step, depth_step;
    const Index *row_offsets, *depth_offsets;
} Left;

INLINE Left by_rows(const float *data, Index row_step) { return (Left){data, row_step, 1, NULL, NULL}; }

INLINE Left transposed(Left left) {
    return (Left){left.data, left.depth_step, left.row_step, left.depth_offsets, left.row_offsets};
}

/* The right factor or the result, from row `top` and column `left` on.
 *
 * A plain matrix has its rows `step` apart. A packed one, with no step, is cut into panels of PANEL columns, the
 * last maybe narrower, each of which is stored whole before the next. Filters are kept that way.
 */
typedef struct {
    float *data;
    Index step, height, width, top, left;
} Matrix;

INLINE Matrix plain(const float *data, Index step) { return (Matrix){.data = (float *)data, .step = step}; }

INLINE Matrix packed(const float *data, Index height, Index width) {
    return (Matrix){.data = (float *)data, .height = height, .width = width};
}

/* In a packed matrix, `left` must be where a panel starts. */
INLINE Matrix from(Matrix matrix, Index top, Index left) {
    matrix.top += top;
    matrix.left += left;
    return matrix;
}

typedef struct {
    float *data;
    Index step;
} Panel;

INLINE Panel panel_at(const Matrix *matrix, Index column) {
    column += matrix->left;
    if (matrix->step) return (Panel){matrix->data + matrix->top * matrix->step + column, matrix->step};
    Index step = smaller(PANEL, matrix->width - column);
    return (Panel){matrix->data + column * matrix->height + matrix->top * step, step};
}

/* Memory that will be wanted next: `rows` runs of `floats` each. A product fetches it into the cache bit by bit. */
typedef struct {
    const float *data;
    Index rows, floats, step;
} Upcoming;

enum { MOST_UPCOMING = 3 };

/* result = left * right, plus the bias or, with `accumulate`, what the result held; then ReLU if asked.
 *
 * Rows of `right` are read in whole vectors, so its last one needs LANES floats of any content after it.
 */
typedef struct {
    Index rows, columns, depth;
    Left left;
    Matrix right, result;
    const float *bias;
    bool accumulate, relu;
    Upcoming upcoming[MOST_UPCOMING];
} Product;

void multiply(const Product *product);

/* How a product is shared among tasks: in parts of its rows, of its columns and of its depth. */
typedef struct {
    Index rows, columns, depth;
} Grid;

/* Cuts `sizes` into at most `most` parts each way, for one of `copies` such products. */
Grid plan_grid(const Context *context, Grid sizes, Grid most, Index copies);

INLINE double product_cycles(double rows, double columns, double depth) { return rows * columns * depth / (2 * LANES); }
