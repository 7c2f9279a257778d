#include "product.h"

/* Upcoming memory is fetched a few lines at a time, between stretches of this many steps of a tile. */
enum { STRETCH = 32 };

typedef struct {
    const float *next;
    Index lines_a_stretch, floats_left, rows_left;
    Upcoming current;
    const Upcoming *later;
} Fetcher;

INLINE Fetcher start_fetching(const Product *product) {
    Fetcher fetcher = {.later = product->upcoming};
    Index lines = 0;
    for (const Upcoming *upcoming = product->upcoming; upcoming < product->upcoming + MOST_UPCOMING; upcoming++) {
        fetcher.rows_left += upcoming->rows;
        lines += upcoming->rows * divide_up(upcoming->floats, LINE_FLOATS);
    }
    Index tiles = divide_up(product->rows, TILE_ROWS) * divide_up(product->columns, PANEL);
    fetcher.lines_a_stretch = divide_up(lines, tiles * divide_up(product->depth, STRETCH));
    return fetcher;
}

INLINE bool start_next_row(Fetcher *fetcher) {
    if (!fetcher->rows_left--) return false;
    while (!fetcher->current.rows) fetcher->current = *fetcher->later++;
    fetcher->next = fetcher->current.data;
    fetcher->floats_left = fetcher->current.floats;
    fetcher->current.data += fetcher->current.step;
    fetcher->current.rows--;
    return true;
}

INLINE void fetch_some(Fetcher *fetcher) {
    for (Index line = fetcher->lines_a_stretch; line > 0; line--) {
        if (fetcher->floats_left <= 0 && !start_next_row(fetcher)) {
            fetcher->lines_a_stretch = 0;
            return;
        }
        __builtin_prefetch(fetcher->next, 0, 2);
        fetcher->next += LINE_FLOATS;
        fetcher->floats_left -= LINE_FLOATS;
    }
}

/* These stop compilers from rearranging the rows' addresses in ways that run out of registers. */
INLINE Index opaque_index(Index index) {
    __asm__("" : "+r"(index));
    return index;
}

INLINE const float *opaque_pointer(const float *pointer) {
    __asm__("" : "+r"(pointer));
    return pointer;
}

/* A constant wherever it is passed, so that each shape of tile gets its own loop, with its sums in registers. */
typedef struct {
    int height, vectors;
    bool tabled;
} Shape;

typedef Vector Sums[TILE_ROWS][TILE_VECTORS];

INLINE void add_term(Sums sums, const float *const *rows, Index offset, const float *right, const Shape shape) {
    Vector factors[TILE_VECTORS];
    UNROLLED_FOR (int j = 0; j < shape.vectors; j++) factors[j] = load(right + j * LANES);
    UNROLLED_FOR (int i = 0; i < shape.height; i++) {
        Vector number = splat(rows[i][offset]);
        UNROLLED_FOR (int j = 0; j < shape.vectors; j++) sums[i][j] = multiply_add(number, factors[j], sums[i][j]);
    }
}

INLINE void sum_tile(Sums sums, const Product *product, Index row, Panel right, Fetcher *fetcher, const Shape shape) {
    const Left left = product->left;
    const float *rows[TILE_ROWS];
    UNROLLED_FOR (int i = 0; i < shape.height; i++) {
        rows[i] = opaque_pointer(left.data + (shape.tabled ? left.row_offsets[row + i] : (row + i) * left.row_step));
        UNROLLED_FOR (int j = 0; j < shape.vectors; j++) sums[i][j] = splat(0);
    }
    const Index *offsets = left.depth_offsets;
    for (Index rest = product->depth, offset = 0; rest > 0; rest -= STRETCH) {
        fetch_some(fetcher);
        const float *stop = right.data + smaller(rest, STRETCH) * right.step;
        do {
            add_term(sums, rows, shape.tabled ? *offsets++ : offset, right.data, shape);
            offset = opaque_index(offset + left.depth_step);
            right.data += right.step;
        } while (right.data != stop);
    }
}

/* `last_count` is how many lanes of each row's last vector exist. */
INLINE void store_tile(Sums sums, const Product *product, Index column, Panel result, Index last_count,
                       const Shape shape) {
    const float *addend = product->accumulate ? result.data : product->bias ? product->bias + column : NULL;
    Index addend_step = product->accumulate ? result.step : 0;
    if (addend) {
        UNROLLED_FOR (int i = 0; i < shape.height; i++, addend += addend_step)
            UNROLLED_FOR (int j = 0; j < shape.vectors; j++)
                sums[i][j] += load_some(addend + j * LANES, j < shape.vectors - 1 ? LANES : last_count);
    }
    if (product->relu) {
        UNROLLED_FOR (int i = 0; i < shape.height; i++)
            UNROLLED_FOR (int j = 0; j < shape.vectors; j++) sums[i][j] = rectify(sums[i][j]);
    }
    UNROLLED_FOR (int i = 0; i < shape.height; i++, result.data += result.step)
        UNROLLED_FOR (int j = 0; j < shape.vectors; j++)
            store_some(result.data + j * LANES, sums[i][j], j < shape.vectors - 1 ? LANES : last_count);
}

INLINE Index panel_distance(const Matrix *matrix) { return matrix->step ? PANEL : PANEL * matrix->height; }

/* Tiles of one shape, taken in the order in which the result lies in memory. */
INLINE void multiply_tiles(const Product *product, Range rows, Range columns, Fetcher *fetcher, const Shape shape) {
    const Panel first_right = panel_at(&product->right, columns.start),
                first_result = panel_at(&product->result, columns.start);
    const Index right_distance = panel_distance(&product->right), result_distance = panel_distance(&product->result);
    const Index panels = divide_up(length(columns), PANEL), last_count = length(columns) - (shape.vectors - 1) * LANES;
    for (Index row = rows.start, panel = 0; row < rows.stop && panel < panels;) {
        Panel right = {first_right.data + panel * right_distance, first_right.step};
        Panel result = {first_result.data + panel * result_distance + row * first_result.step, first_result.step};
        UNROLLED_FOR (int i = 0; i < shape.height; i++)
            UNROLLED_FOR (int at = 0; at < shape.vectors * LANES; at += LINE_FLOATS)
                __builtin_prefetch(result.data + i * result.step + at, 1);
        Sums sums;
        sum_tile(sums, product, row, right, fetcher, shape);
        if (last_count >= LANES) store_tile(sums, product, columns.start + panel * PANEL, result, LANES, shape);
        else store_tile(sums, product, columns.start, result, last_count, shape);

        if (product->result.step) {
            if (++panel == panels) panel = 0, row += shape.height;
        } else if ((row += shape.height) == rows.stop) row = rows.start, panel++;
    }
}

INLINE void multiply_rows(const Product *product, Range columns, Fetcher *fetcher, const int vectors,
                          const bool tabled) {
    /* Tiles of under four rows wait for their own sums, so 8 rows go better as 4 + 4 than as 6 + 2. */
    Index rows = product->rows, tall = rows / 6 * 6;
    if (tall && (rows - tall) / 2 == 1) tall -= 6;
    Index middling = tall + (rows - tall) / 4 * 4, even = rows / 2 * 2;
    if (tall) multiply_tiles(product, up_to(tall), columns, fetcher, (Shape){6, vectors, tabled});
    if (middling > tall)
        multiply_tiles(product, (Range){tall, middling}, columns, fetcher, (Shape){4, vectors, tabled});
    if (even > middling)
        multiply_tiles(product, (Range){middling, even}, columns, fetcher, (Shape){2, vectors, tabled});
    if (rows > even) multiply_tiles(product, (Range){even, rows}, columns, fetcher, (Shape){1, vectors, tabled});
}

INLINE void multiply_by_width(const Product *product, Range columns, Fetcher *fetcher, const bool tabled) {
    if (length(columns) > PANEL - LANES) multiply_rows(product, columns, fetcher, TILE_VECTORS, tabled);
#if TILE_VECTORS == 4
    else if (length(columns) > 2 * LANES) multiply_rows(product, columns, fetcher, 3, tabled);
    else if (length(columns) > LANES) multiply_rows(product, columns, fetcher, 2, tabled);
#endif
    else multiply_rows(product, columns, fetcher, 1, tabled);
}

/* `columns` are whole panels, or one narrow one. */
static __attribute__((noinline)) void multiply_columns(const Product *product, Range columns, Fetcher *fetcher) {
    if (product->left.depth_offsets) multiply_by_width(product, columns, fetcher, true);
    else multiply_by_width(product, columns, fetcher, false);
}

void multiply(const Product *product) {
    Fetcher fetcher = start_fetching(product);
    Index whole = product->columns / PANEL * PANEL;
    if (whole) multiply_columns(product, up_to(whole), &fetcher);
    if (whole < product->columns) multiply_columns(product, (Range){whole, product->columns}, &fetcher);
}
