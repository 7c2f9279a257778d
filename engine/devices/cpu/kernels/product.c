#include "product.h"

typedef struct {
    const float *rows[TILE_ROWS];
    Index height;
} Strip;

typedef struct {
    Panel right, result;
    const float *bias;
    Index width;
} Columns;

/* Without this, GCC may keep the sums in memory, at less than half the speed. */
INLINE Vector in_register(Vector vector) {
#if !defined(__clang__) && (defined(USES_AVX512) || defined(USES_AVX2) || defined(USES_SSE2))
    __asm__("" : "+v"(vector));
#endif
    return vector;
}

/* `height`, `vectors` and `tabled` are constants wherever this is called, so each call becomes its own loop. */
INLINE void multiply_tile(const Product *product, const Strip *strip, const Columns *columns, Index row,
                          const int height, const int vectors, const bool tabled) {
    const Index result_step = columns->result.step, right_step = columns->right.step;
    const Index depth = product->depth, depth_step = product->left.depth_step;
    const Index *offsets = product->left.depth_offsets;
    const float *right = columns->right.data, *rows[TILE_ROWS];
    float *result = columns->result.data + row * result_step;
    Vector sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED for (int i = 0; i < height; i++) {
        rows[i] = strip->rows[i];
        UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = splat(0);
        UNROLLED for (int j = 0; j < vectors * LANES; j += LINE_FLOATS) __builtin_prefetch(result + i * result_step + j, 1);
    }

    _Pragma("GCC unroll 2") for (Index k = 0; k < depth; k++, right += right_step) {
        Index offset = tabled ? offsets[k] : k * depth_step;
        Vector factors[TILE_VECTORS];
        UNROLLED for (int j = 0; j < vectors; j++) factors[j] = in_register(load(right + j * LANES));
        UNROLLED for (int i = 0; i < height; i++) {
            Vector number = splat(rows[i][offset]);
            UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = in_register(sums[i][j] + number * factors[j]);
        }
    }

    const bool accumulate = product->accumulate, relu = product->relu;
    const Index valid_rows = strip->height, width = columns->width;
    UNROLLED for (int j = 0; j < vectors; j++) {
        Index count = j < vectors - 1 ? LANES : width - j * LANES;
        Vector bias = columns->bias ? load_some(columns->bias + j * LANES, count) : splat(0);
        UNROLLED for (int i = 0; i < height; i++) {
            if (i == height - 1 && i == valid_rows) break;
            float *to = result + i * result_step + j * LANES;
            Vector sum = sums[i][j] + (accumulate ? load_some(to, count) : bias);
            store_some(to, relu ? rectify(sum) : sum, count);
        }
    }
}

INLINE void multiply_by_height(const Product *product, const Strip *strip, const Columns *columns, Index row,
                               const int vectors, const bool tabled) {
    if (strip->height > 4) multiply_tile(product, strip, columns, row, 6, vectors, tabled);
    else if (strip->height > 2) multiply_tile(product, strip, columns, row, 4, vectors, tabled);
    else multiply_tile(product, strip, columns, row, 2, vectors, tabled);
}

INLINE void multiply_by_width(const Product *product, const Strip *strip, const Columns *columns, Index row,
                              const bool tabled) {
    if (columns->width > PANEL - LANES) multiply_by_height(product, strip, columns, row, TILE_VECTORS, tabled);
#if TILE_VECTORS == 4
    else if (columns->width > 2 * LANES) multiply_by_height(product, strip, columns, row, 3, tabled);
    else if (columns->width > LANES) multiply_by_height(product, strip, columns, row, 2, tabled);
#endif
    else multiply_by_height(product, strip, columns, row, 1, tabled);
}

static void multiply_strip(const Product *product, const Strip *strip, const Columns *columns, Index row) {
    if (product->left.depth_offsets) multiply_by_width(product, strip, columns, row, true);
    else multiply_by_width(product, strip, columns, row, false);
}

/* A strip that is short of rows repeats its last one. */
INLINE Strip strip_at(const Product *product, Index row) {
    const Left *left = &product->left;
    Strip strip = {.height = smaller(TILE_ROWS, product->rows - row)};
    UNROLLED for (int i = 0; i < TILE_ROWS; i++) {
        Index at = smaller(row + i, product->rows - 1);
        strip.rows[i] = left->data + (left->row_offsets ? left->row_offsets[at] : at * left->row_step);
    }
    return strip;
}

INLINE Columns columns_at(const Product *product, Index column) {
    return (Columns){panel_at(&product->right, column), panel_at(&product->result, column),
                     product->bias ? product->bias + column : NULL, smaller(PANEL, product->columns - column)};
}

typedef struct {
    Upcoming rest;
    Index done, lines_a_tile;
} Fetcher;

INLINE Fetcher start_fetching(Upcoming upcoming, Index tiles) {
    Index lines = upcoming.rows * divide_up(upcoming.floats, LINE_FLOATS);
    return (Fetcher){upcoming, 0, lines ? divide_up(lines, tiles) : 0};
}

INLINE void fetch_some(Fetcher *fetcher) {
    for (Index line = 0; line < fetcher->lines_a_tile && fetcher->rest.rows; line++) {
        __builtin_prefetch(fetcher->rest.data + fetcher->done, 0, 2);
        fetcher->done += LINE_FLOATS;
        if (fetcher->done >= fetcher->rest.floats) {
            fetcher->done = 0;
            fetcher->rest.data += fetcher->rest.step;
            fetcher->rest.rows--;
        }
    }
}

/* Tiles are taken in the order in which the result lies in memory. */
void multiply(const Product *product) {
    Index strips = divide_up(product->rows, TILE_ROWS), panels = divide_up(product->columns, PANEL);
    Fetcher first = start_fetching(product->upcoming[0], strips * panels);
    Fetcher second = start_fetching(product->upcoming[1], strips * panels);
    if (product->result.step) {
        for (Index row = 0; row < product->rows; row += TILE_ROWS) {
            Strip strip = strip_at(product, row);
            for (Index column = 0; column < product->columns; column += PANEL) {
                Columns columns = columns_at(product, column);
                fetch_some(&first), fetch_some(&second);
                multiply_strip(product, &strip, &columns, row);
            }
        }
        return;
    }
    for (Index column = 0; column < product->columns; column += PANEL) {
        Columns columns = columns_at(product, column);
        for (Index row = 0; row < product->rows; row += TILE_ROWS) {
            Strip strip = strip_at(product, row);
            fetch_some(&first), fetch_some(&second);
            multiply_strip(product, &strip, &columns, row);
        }
    }
}

/* The longest task's arithmetic, its reading of both factors, and its partial result if the depth is cut. */
static double task_cycles(Grid sizes, Grid grid) {
    double rows = divide_up(sizes.rows, grid.rows), depth = divide_up(sizes.depth, grid.depth);
    double columns = length(part_of(up_to(sizes.columns), PANEL, grid.columns, 0));
    columns = larger(columns, divide_up(sizes.columns, grid.columns));
    return product_cycles(rows, columns, depth) + 0.5 * (rows + columns) * depth + (grid.depth > 1) * rows * columns;
}

Grid plan_grid(const Context *context, Grid sizes, Grid most, Index copies) {
    double cycles = copies * product_cycles(sizes.rows, round_up(sizes.columns, LANES), sizes.depth);
    Index wanted = divide_up(task_count(context, cycles, INT32_MAX), copies);
    Grid best = {1, 1, 1};
    double best_cycles = 1e300;
    for (Index depth = 1; depth <= smaller(wanted, most.depth); depth++) {
        for (Index columns = 1; columns <= smaller(wanted / depth, most.columns); columns++) {
            Grid grid = {smaller(wanted / (depth * columns), most.rows), columns, depth};
            Index tasks = copies * grid.rows * columns * depth;
            /* Threads end about half a task apart. */
            double estimate = (divide_up(tasks, context->threads) + 0.5) * task_cycles(sizes, grid);
            if (estimate < best_cycles) best = grid, best_cycles = estimate;
        }
    }
    return best;
}
