/* Kernels that move items of any type without changing them. */
#include "kernel.h"
#include "transpose.h"
#include "walk.h"

/* `rows` runs of `bytes` each. */
typedef struct {
    const char *source;
    char *result;
    Index rows, bytes, source_step, result_step;
} Copy;

enum { PIECE_BYTES = 16384 };

static void copy_pieces(const void *arguments, Range pieces, float *workspace) {
    const Copy *copy = arguments;
    Index pieces_a_row = divide_up(copy->bytes, PIECE_BYTES);
    for (Index piece = pieces.start; piece < pieces.stop; piece++) {
        Index row = piece / pieces_a_row, at = piece % pieces_a_row * PIECE_BYTES;
        memcpy(copy->result + row * copy->result_step + at, copy->source + row * copy->source_step + at,
               smaller(PIECE_BYTES, copy->bytes - at));
    }
}

EXPORTED void singa_copy(Context *context, const Copy *copy) {
    run_items(context, copy_pieces, copy, copy->rows * divide_up(copy->bytes, PIECE_BYTES),
              20 + smaller(copy->bytes, PIECE_BYTES) / 8, 0);
}

/* A storage order, as in layouts.py: each of `count` matrices is cut into bands of rows, stored transposed. */
typedef struct {
    Index count, rows, columns, band;
} Layout;

typedef struct {
    const char *source;
    char *result;
    Index item_bytes;
    /* NULL stands for the plain order. At least one is given. */
    const Layout *source_layout, *result_layout;
} Reorder;

static void transpose(const char *source, char *result, Index rows, Index columns, Index item_bytes) {
    enum { BLOCK_COLUMNS = 64 };
    Index quick_rows = item_bytes == sizeof(float) ? rows / 4 * 4 : 0;
    for (Index column = 0; column < columns; column += BLOCK_COLUMNS)
        for (Index row = 0; row < quick_rows; row += 4) {
            const float *corner = (const float *)source + row * columns + column;
            const float *four[] = {corner, corner + columns, corner + 2 * columns, corner + 3 * columns};
            transpose_four_rows(four, smaller(BLOCK_COLUMNS, columns - column), (float *)result + column * rows + row,
                                rows);
        }
    for (Index row = quick_rows; row < rows; row++)
        for (Index column = 0; column < columns; column++) {
            char *to = result + (column * rows + row) * item_bytes;
            const char *item = source + (row * columns + column) * item_bytes;
            if (item_bytes == 4) memcpy(to, item, 4);
            else memcpy(to, item, item_bytes);
        }
}

static void transpose_bands(const void *arguments, Range bands, float *workspace) {
    const Reorder *reorder = arguments;
    const Layout *layout = reorder->source_layout ? reorder->source_layout : reorder->result_layout;
    Index bands_a_matrix = divide_up(layout->rows, layout->band);
    for (Index band = bands.start; band < bands.stop; band++) {
        Index top = band % bands_a_matrix * layout->band, rows = smaller(layout->band, layout->rows - top);
        Index start = (band / bands_a_matrix * layout->rows + top) * layout->columns * reorder->item_bytes;
        transpose(reorder->source + start, reorder->result + start, reorder->source_layout ? layout->columns : rows,
                  reorder->source_layout ? rows : layout->columns, reorder->item_bytes);
    }
}

static void run_bands(Context *context, const Reorder *reorder, const Layout *layout) {
    run_items(context, transpose_bands, reorder, layout->count * divide_up(layout->rows, layout->band),
              (double)layout->band * layout->columns, 0);
}

EXPORTED void singa_reorder(Context *context, const Reorder *reorder) {
    const Layout *before = reorder->source_layout, *after = reorder->result_layout;
    if (!before || !after) {
        run_bands(context, reorder, before ? before : after);
        return;
    }
    Index bytes = before->count * before->rows * before->columns * reorder->item_bytes;
    char *plain = (char *)take_floats(context, divide_up(bytes, sizeof(float)));
    run_bands(context, &(Reorder){reorder->source, plain, reorder->item_bytes, before, NULL}, before);
    run_bands(context, &(Reorder){plain, reorder->result, reorder->item_bytes, NULL, after}, after);
}

/* `count` matrices of 4-byte items. Each is copied, or with `transposes` its rows become the result's columns. */
typedef struct {
    const float *source;
    float *result;
    Index count;
    Walk from, to;
    Index transposes, rows, columns, source_step, result_step;
} Permute;

enum { BAND_ROWS = 16 };

static void permute_bands(const void *arguments, Range bands, float *workspace) {
    const Permute job = *(const Permute *)arguments;
    Index bands_a_matrix = divide_up(job.rows, BAND_ROWS);
    for (Index band = bands.start; band < bands.stop; band++) {
        Index matrix = band / bands_a_matrix, row = band % bands_a_matrix * BAND_ROWS;
        Index stop = smaller(job.rows, row + BAND_ROWS), step = job.source_step;
        const float *source = job.source + offset_of(job.from, matrix);
        float *result = job.result + offset_of(job.to, matrix);
        for (; !job.transposes && row < stop; row++)
            copy_floats(result + row * job.result_step, source + row * step, job.columns);
        for (; row + 4 <= stop; row += 4) {
            const float *first = source + row * step,
                        *four[] = {first, first + step, first + 2 * step, first + 3 * step};
            transpose_four_rows(four, job.columns, result + row, job.result_step);
        }
        for (; row < stop; row++)
            for (Index column = 0; column < job.columns; column++)
                memcpy(result + column * job.result_step + row, source + row * step + column, sizeof(float));
    }
}

EXPORTED void singa_permute(Context *context, const Permute *job) {
    run_items(context, permute_bands, job, job->count * divide_up(job->rows, BAND_ROWS),
              60. + smaller(job->rows, BAND_ROWS) * job->columns / 2, 0);
}
